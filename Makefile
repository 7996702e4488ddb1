PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: run test validate bench docs

run: $(READY)  ## a filter, an eigenvalue and the Nile record, each beside its exact answer
	$(BIN)/python examples/main_job.py

test: $(READY)  ## lint, types, tests, and the manual with its examples
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mkdocs build --strict --quiet
	$(BIN)/python -c "from moran.engine.native.entry import entry; entry()"
	$(BIN)/pytest -q -n 2

validate: $(READY)  ## the long statistical checks; writes validation/report/
	$(BIN)/python -m validation

bench: $(READY)  ## speed and memory; installs the peers in environments of their own
	$(BIN)/python -m benchmarks

docs: $(READY)  ## the manual, served on this machine
	$(BIN)/mkdocs serve

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
