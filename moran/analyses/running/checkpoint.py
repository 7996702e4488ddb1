"""What is saved of a call: the outcomes of its finished jobs, and the journals of the others."""

import os
import time
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import xarray as xr

from moran.analyses.common.outcome import Outcome
from moran.analyses.running.monitor import Journal
from moran.io.checkpoint_file import read_checkpoint, write_checkpoint
from moran.io.packing import variables_as_tree, variables_from_tree
from moran.warnings import CheckpointWarning, MoranWarning, warn_caller

INTERVAL = 60.0  # seconds between writes


class Checkpoint:
    """The file at `path`, if there is one, and what has been done since it was written.

    Args:
        path: Of the file.
        identity: All that determines the result but the seed, by the words for it in messages.
        seed: The call's seed.
        seed_given: If not, the file's own seed takes its place.
    """

    def __init__(
        self, path: Path, identity: Mapping[str, Any], seed: int, seed_given: bool
    ) -> None:
        self.path, self.seed = Path(os.path.realpath(path)), seed
        self.outcomes: dict[int, Outcome] = {}
        self.journals: dict[int, Journal] = {}
        self._identity = dict(identity)
        self._changed, self._warned, self._written = False, False, time.monotonic()
        if self.path.is_dir() or not os.access(self.path.parent, os.W_OK | os.X_OK):
            raise ValueError(
                f"checkpoint must name a file in a folder that exists and can be written to, but "
                f"is {str(path)!r}"
            )
        if self.path.exists():
            self._load(seed_given)

    def refusal(self, reason: object) -> ValueError:
        return ValueError(
            f"the checkpoint {str(self.path)!r} {reason}. It has been left as it is: give another "
            "path, or delete it to start again."
        )

    def note_journal(self, job: int, journal: Journal) -> None:
        self.journals[job], self._changed = journal, True

    def note_outcome(self, job: int, outcome: Outcome) -> None:
        self.journals.pop(job, None)
        self.outcomes[job], self._changed = outcome, True

    def save_if_due(self) -> None:
        if time.monotonic() - self._written >= INTERVAL:
            self.save()

    def save(self) -> None:
        """A failed write must not cost the run, which may yet finish."""
        if not self._changed:
            return
        self._changed, seed = False, str(self.seed)
        tree = {
            "identity": self._identity,
            "seed": seed,
            "outcomes": {job: _as_tree(outcome) for job, outcome in self.outcomes.items()},
            "journals": self.journals.copy(),
        }
        labels = {name: self._identity[name] for name in ("call", "versions")}
        try:
            write_checkpoint(self.path, tree, labels | {"seed": seed})
        except OSError as error:
            self._changed, first, self._warned = True, not self._warned, True
            if first:
                warn_caller(
                    CheckpointWarning(
                        f"the checkpoint {str(self.path)!r} could not be written ({error}). Any "
                        "earlier one is intact. The run goes on, and will try again."
                    )
                )
        except BaseException:  # such as Ctrl-C, after which it is saved again
            self._changed = True
            raise
        self._written = time.monotonic()

    def _load(self, seed_given: bool) -> None:
        try:
            tree = read_checkpoint(self.path)
        except ValueError as error:
            raise self.refusal(error) from error
        theirs, ours = tree["identity"] | {"seed": tree["seed"]}, dict(self._identity)
        if seed_given:
            ours["seed"] = str(self.seed)
        for name, value in ours.items():
            if theirs.get(name) != value:
                values = f"{theirs.get(name)} there, and {value} here"
                detail = "" if str(value).startswith("digest") else f": {values}"
                raise self.refusal(f"is from a run that differs in {name}{detail}")
        self.seed = int(tree["seed"])
        self.outcomes = {int(job): _from_tree(own) for job, own in tree["outcomes"].items()}
        self.journals = {int(job): journal for job, journal in tree["journals"].items()}


def _as_tree(outcome: Outcome) -> dict[str, Any]:
    dataset = outcome.dataset
    return {
        "variables": variables_as_tree(dataset.variables),
        "coords": list(dataset.coords),
        "attrs": dataset.attrs,
        "parameters": {name: v for name, v in outcome.parameters.items() if isinstance(v, Real)},
        "warnings": [[type(warning).__name__, str(warning)] for warning in outcome.warnings],
        "chosen": dict(outcome.chosen),
        "log_masses": variables_as_tree(outcome.log_masses),
        "apart": list(outcome.apart),
    }


def _from_tree(tree: Mapping[str, Any]) -> Outcome:
    variables = variables_from_tree(tree["variables"])
    coords = {name: variables.pop(name) for name in tree["coords"]}
    kinds = {kind.__name__: kind for kind in MoranWarning.__subclasses__()}
    return Outcome(
        xr.Dataset(variables, coords, tree["attrs"]),
        tree["parameters"],
        [kinds.get(kind, MoranWarning)(text) for kind, text in tree["warnings"]],
        tree["chosen"],
        variables_from_tree(tree["log_masses"]),
        tree["apart"],
    )
