"""Time one peer on one workload, and print the result as JSON."""

import argparse
import json
from importlib import import_module

from benchmarks.harness import PEERS, best_of_three
from benchmarks.workloads import WORKLOADS, record

parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
parser.add_argument("peer", choices=PEERS)
parser.add_argument("workload", choices=WORKLOADS)
parser.add_argument("n_particles", type=int)
parser.add_argument("n_steps", type=int, help="Euler steps in all")
case = parser.parse_args()

work = WORKLOADS[case.workload]
if case.n_particles < 1 or case.n_steps < 1 or case.n_steps % work.substeps:
    parser.error(f"n_particles must be positive, and n_steps a multiple of {work.substeps}")
driver = import_module(f"benchmarks.peers.with_{case.peer}")
run = driver.build(work, record(work, case.n_steps), case.n_particles)
print(json.dumps(best_of_three(run, case.n_particles * case.n_steps)._asdict()))
