"""Smoothing an AR(1) signal, against the linear-cost smoother of particles at equal error."""

import json
import time
from typing import Any

import numpy as np
from scipy import stats

import moran
from benchmarks.harness import ask_peer, markdown_table
from discretization import exact

CASES = (1000, 1000), (10_000, 100), (10_000, 1000), (100_000, 200)  # particles, and readings
MEMORY, SIGMA, NOISE = 0.9, 0.5, 1.0
SIGNAL = moran.Diffusion(lambda x: (MEMORY - 1) * x, SIGMA, stats.norm())
READINGS = moran.Readings.gaussian(lambda x: x, NOISE)


def _peer(ys: np.ndarray, n: int, runs: int) -> list:
    case = {
        "ys": ys.tolist(),
        "memory": MEMORY,
        "sigma": SIGMA,
        "noise": NOISE,
        "n": n,
        "runs": runs,
    }
    return json.loads(ask_peer("particles", "smoother", case)[-1])


def _ours(data: tuple, n: int, runs: int, **options: Any) -> list:
    def run(seed: int) -> tuple[float, np.ndarray]:
        start = time.perf_counter()
        found = moran.smooth(
            SIGNAL, READINGS, data, t_start=0, dt=1, n_particles=n, seed=seed, **options
        )
        return time.perf_counter() - start, found.x_mean.values

    return [run(seed) for seed in range(runs + 1)][1:]


def report(cases: tuple[tuple[int, int], ...] = CASES) -> str:
    rows = []
    for n, length in cases:
        times, costs = np.arange(length), []
        data = times, moran.synthetic_data(SIGNAL, READINGS, times, dt=1, seed=0).y.values
        linear = exact.LinearModel(MEMORY - 1, SIGMA, 0.0, 1.0)
        truth = exact.kalman_smoother(linear, 1.0, NOISE, data, t_start=0, dt=1).x_mean.values
        runs = int(np.clip(3e7 // (n * length), 3, 20))
        for name, found in {
            "particles, backward Metropolis": _peer(data[1], n, runs),
            'moran, method="backward"': _ours(data, n, runs, method="backward"),
            "moran, default": _ours(data, n, runs),
        }.items():
            seconds, means = zip(*found)
            error = float(np.mean((np.array(means) - truth) ** 2))
            costs.append(min(seconds) * error)
            rows.append([name, n, length, min(seconds) * 1e3, error * n, costs[0] / costs[-1]])
    header = ["Smoother", "N", "Readings", "ms", "N x squared error", "Speed at equal error"]
    return (
        "Smoothed means of an AR(1) signal. The last column compares time multiplied by mean "
        "squared error. Our times include standard errors, which the peer does not give."
        f"\n\n{markdown_table(header, rows)}"
    )
