"""What a user waits for that is not particle-steps. Each figure comes from a fresh process."""

import os
import subprocess
import sys
import tempfile

from benchmarks.harness import ROOT, markdown_table

PRELUDE = """
import time
began = time.perf_counter()
import numpy as np, moran
imported = time.perf_counter()
def small(**options):
    model = moran.FeynmanKac(moran.Diffusion(lambda x: -x, 1.0, 0.0), lambda x: x * x)
    return moran.simulate(model, **{"t_end": 1, "dt": 0.1, "n_particles": 100, **options})
def seconds(call):
    began = time.perf_counter()
    call()
    return time.perf_counter() - began
"""
FIRST = "print(seconds(small))"
CASES = {
    "`import moran`": "print(imported - began)",
    "A new small model to its first result, in a new process": FIRST,
    "The same tiny call again (median)": "small(); print(np.median([seconds(small) for _ in range(99)]))",
    "A tiny filter again (median)": """
signal, gauge = moran.Diffusion(lambda x: -x, 1.0, 0.0), moran.Readings.gaussian(lambda x: x, 1.0)
call = lambda: moran.particle_filter(signal, gauge, ([1, 2], [0, 1]), t_start=0, dt=0.1, n_particles=100)
call(); print(np.median([seconds(call) for _ in range(99)]))
""",
    "Compiling 100 dimensions, with sines and a dense, state-dependent noise": """
small()
mixing = np.random.default_rng(0).normal(size=(100, 100)) / 10
drift = lambda x: (np.roll(x, -1) - np.roll(x, 2)) * np.sin(np.roll(x, 1)) - x
model = moran.Diffusion(drift, lambda x: mixing * np.cos(x[0]), np.ones(100))
print(seconds(lambda: moran.simulate(model, 0.1, dt=0.1, n_particles=100, compile=True)))
""",
    "From Ctrl-C to the exception, with 10^7 particles": """
import signal, threading
small()
sent = []
threading.Timer(2, lambda: (sent.append(time.perf_counter()), signal.raise_signal(signal.SIGINT))).start()
try:
    small(t_end=1e4, n_particles=10**7)
except KeyboardInterrupt:
    print(time.perf_counter() - sent[0])
""",
}


def measure(code: str, **environment: str) -> float:
    """The number that `code` prints, after `PRELUDE`, in a process of its own."""
    command = [sys.executable, "-c", PRELUDE + code]
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | environment, check=True, stdout=subprocess.PIPE
    )
    return float(done.stdout)


def report() -> str:
    with tempfile.TemporaryDirectory() as empty:
        rows = [
            ["The very first use, which compiles the engine", measure(FIRST, NUMBA_CACHE_DIR=empty)]
        ]
    measure(FIRST)
    rows += [[name, measure(code)] for name, code in CASES.items()]
    return markdown_table(["", "seconds"], rows)
