"""What `keep="paths"` costs in time and memory, with a report at every step."""

import subprocess
import sys

from benchmarks.driver import time_moran
from benchmarks.harness import PRINT_PEAK, ROOT, markdown_table

RUN = """
from benchmarks.driver import runner
runner("volatility", {n}, {steps}, keep="paths")()
"""


def report(particle_steps: int = 50_000_000, long_run: int = 100_000) -> str:
    rows = []
    for name in ("volatility", "kushner"):
        for n in (1000, 10_000, 100_000):
            steps = particle_steps // n
            plain, kept = (time_moran(name, n, steps, keep=keep)[0] for keep in (None, "paths"))
            rows.append([name, n, steps, plain, kept, kept / plain])
    script = RUN.format(n=10_000, steps=long_run) + PRINT_PEAK
    peak = float(subprocess.check_output([sys.executable, "-c", script], cwd=ROOT))
    header = ["Workload", "N", "Steps", "Summaries", "With paths", "Ratio"]
    return (
        f"Nanoseconds per particle-step.\n\n{markdown_table(header, rows)}\n\n"
        f"With 10,000 particles over {long_run:,} steps of the volatility filter, the whole process "
        f"peaks at {peak:,.0f} MiB."
    )
