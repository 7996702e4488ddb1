"""Run the benchmarks, or those named, and print their reports as Markdown."""

import argparse
import pkgutil
import warnings
from importlib import import_module

import benchmarks
import moran
from benchmarks.harness import hardware

modules = {
    found.name: import_module(f"benchmarks.{found.name}")
    for found in pkgutil.iter_modules(benchmarks.__path__)
    if not found.ispkg and found.name != "__main__"
}
topics = {name: module for name, module in modules.items() if hasattr(module, "report")}
parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("topics", nargs="*", metavar="topic", help=f"any of {', '.join(topics)}")
chosen = parser.parse_args().topics or topics
if unknown := set(chosen) - set(topics):
    parser.error(f"no topic {unknown.pop()!r}; choose from {', '.join(topics)}")

warnings.simplefilter("ignore", moran.ReliabilityWarning)  # long records have outliers
print(f"Measured on {hardware()}.")
for name in chosen:
    print(f"\n## {name}\n\n{topics[name].report()}", flush=True)
