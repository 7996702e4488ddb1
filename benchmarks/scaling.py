"""How time and memory grow with the particles, the steps and the threads."""

from benchmarks.driver import time_moran
from benchmarks.harness import PRINT_PEAK, markdown_table
from benchmarks.latency import measure

SIZES = [(100, 1_000_000), (1_000, 100_000), (10_000, 10_000), (100_000, 1_000)]
SIZES += [(1_000_000, 100), (10_000_000, 10), (10_000_000, 100)]
RUN = """
small(n_particles={n}, t_end={steps} * 0.1)
"""


def report() -> str:
    rows = []
    for n, steps in SIZES:
        one, two = (time_moran("kushner", n, steps, threads=k).ns_per_particle_step for k in (1, 2))
        rows.append([f"{n:,}", steps, one, two, one / two])
    peaks = [
        [f"{n:,}", steps, measure(RUN.format(n=n, steps=steps) + PRINT_PEAK)]
        for n, steps in [(1_000, 1_000), (1_000, 1_000_000), (10_000_000, 100)]
    ]
    return "\n\n".join(
        [
            "Nanoseconds per particle-step on `kushner`:",
            markdown_table(["N", "steps", "1 thread", "2 threads", "speed-up"], rows),
            "Peak memory of the whole process, for a scalar model with selection:",
            markdown_table(["N", "steps", "MiB"], peaks),
        ]
    )
