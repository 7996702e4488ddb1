"""The cost of one jump, against Gillespie's direct method written by hand in Numba.

Both run the same paths' law on one thread. The library's time is that of a whole warm call.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

import moran
from benchmarks.harness import best_of_three, hardware, markdown_table

SPECIES = 100
_NEXT = np.roll(np.eye(SPECIES, dtype=int), 1, axis=1)
RING_CHANGES = np.concatenate([_NEXT, _NEXT.T]) - np.tile(np.eye(SPECIES, dtype=int), (2, 1))


def predation(x: Any) -> Any:
    return [x[0], 0.005 * x[0] * x[1], 0.6 * x[1]]


@numba.njit
def _predation(x: Any, out: Any) -> None:
    out[0], out[1], out[2] = x[0], 0.005 * x[0] * x[1], 0.6 * x[1]


def ring(x: Any) -> Any:
    """Each species turns into the next at a rate of second order, and into the last of first."""
    return np.concatenate([0.1 * x * np.roll(x, -1, 0), x])


@numba.njit
def _ring(x: Any, out: Any) -> None:
    for k in range(SPECIES - 1):
        out[k] = 0.1 * x[k] * x[k + 1]
    out[SPECIES - 1] = 0.1 * x[SPECIES - 1] * x[0]
    for k in range(SPECIES):
        out[SPECIES + k] = x[k]


@numba.njit
def _gillespie(
    fill: Any, touched: Any, amounts: Any, initial: Any, n: int, t_end: float, rng: Any
) -> int:
    rates, jumps = np.empty(len(touched)), 0
    for _ in range(n):
        x, t = initial.copy(), 0.0
        while True:
            fill(x, rates)
            total = rates.sum()
            if total == 0 or (t := t + rng.standard_exponential() / total) > t_end:
                break
            share, k = rng.random() * total, 0
            while share >= rates[k] and k < len(rates) - 1:
                share, k = share - rates[k], k + 1
            x[touched[k, 0]] += amounts[k, 0]
            x[touched[k, 1]] += amounts[k, 1]
            jumps += 1
    return jumps


def _row(
    name: str, rates: Callable, fill: Any, changes: np.ndarray, initial: Any, n: int, t_end: float
) -> list[Any]:
    touched = np.argsort(changes == 0, axis=1, kind="stable")[:, :2].copy()
    amounts = np.take_along_axis(changes, touched, 1).astype(float)

    def by_hand() -> float:
        start, rng = np.array(initial, float), np.random.default_rng(1)
        return _gillespie(fill, touched, amounts, start, n, t_end, rng)

    def library() -> float:
        process = moran.JumpProcess(rates, changes, initial)
        result = moran.simulate(process, t_end, n_particles=n, threads=1, seed=1)
        return float(result.log_z[-1])

    jumps = int(by_hand())
    ours, theirs = (best_of_three(run, jumps).ns_per_particle_step for run in (library, by_hand))
    return [name, jumps, ours, theirs, ours / theirs]


def report(scale: float = 1.0) -> str:
    """A Markdown table; `scale` multiplies the number of particles."""
    small = np.array([[1, 0], [-1, 1], [0, -1]])
    rows = [
        _row("3 reactions", predation, _predation, small, [120, 200], int(10_000 * scale), 10.0),
        _row("200 reactions", ring, _ring, RING_CHANGES, [5] * SPECIES, int(2000 * scale), 4.0),
    ]
    header = ["Network", "Jumps", "moran, ns a jump", "Numba by hand, ns a jump", "Share"]
    return f"{markdown_table(header, rows)}\n\nOne thread of {hardware()}.\n"
