"""How soon the Nile model's maximum is reached, from guesses 10 times off in each direction.

A fit is judged by the exact log-likelihood at its estimate. pypomp's iterated filtering has no rule
for stopping, so it is given a ladder of settings, and credited with the quickest one that works.
"""

import json
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.harness import ask_peer, markdown_table
from validation.problems.fitting import (
    CLOSE,
    NILE_GUESSES,
    NILE_PEAK,
    fit_nile,
    nile_flows,
    nile_log_likelihood,
)

# Particles, iterations, and the first and last steps of the log-parameters' random walk.
LADDER = [
    (300, 100, 0.1, 0.002),
    (300, 200, 0.05, 0.005),
    (1000, 200, 0.05, 0.001),
    (1000, 400, 0.05, 0.001),
    (2000, 400, 0.05, 0.001),
]
Fits = list[dict[str, Any]]  # the first is the one that compiles


def with_moran(guesses: Sequence[dict[str, float]], **options: Any) -> Fits:
    fits = []
    for seed, guess in enumerate([guesses[0], *guesses]):
        began = time.perf_counter()
        estimate = fit_nile(guess, seed=seed, **options)["estimate"].to_series().to_dict()
        fits.append({"estimate": estimate, "seconds": time.perf_counter() - began})
    return fits


def with_pypomp(guesses: Sequence[dict[str, float]], ladder: Sequence[tuple]) -> list[Fits]:
    first, *readings = nile_flows().tolist()
    case = {"first": first, "readings": readings, "guesses": guesses, "settings": ladder}
    return [json.loads(line) for line in ask_peer("jax", "fit_with_pypomp", case)[-len(ladder) :]]


def _row(name: str, fits: Fits) -> list[Any]:
    top = nile_log_likelihood(**NILE_PEAK)
    gaps = np.array([top - nile_log_likelihood(**each["estimate"]) for each in fits[1:]])
    seconds = float(np.median([each["seconds"] for each in fits[1:]]))
    close = f"{np.sum(gaps <= CLOSE)} of {len(gaps)}"
    return [name, close, float(np.median(gaps)), float(gaps.max()), seconds, fits[0]["seconds"]]


def report(repeats: int = 2, ladder: Sequence[tuple] = LADDER) -> str:
    guesses = NILE_GUESSES * repeats
    ours = [
        _row("moran", with_moran(guesses)),
        _row(f"moran, atol={CLOSE}", with_moran(guesses, atol=CLOSE)),
    ]
    theirs = [
        _row(f"pypomp, {n:,} particles, {iterations} iterations", fits)
        for (n, iterations, *_), fits in zip(ladder, with_pypomp(guesses, ladder))
    ]
    header = ["Fit", f"Within {CLOSE}", "Median gap", "Largest gap", "Seconds", "First call"]
    verdicts = [_verdict(gap, ours[0], theirs) for gap in (CLOSE, ours[0][3])]
    note = "moran's times include the covariance and a check of convergence; pypomp's have neither."
    return f"{markdown_table(header, ours + theirs)}\n\n{' '.join(verdicts)} {note}"


def _verdict(gap: float, ours: list[Any], theirs: list[list[Any]]) -> str:
    if reached := [row for row in theirs if row[3] <= gap]:
        row, opening = min(reached, key=lambda row: row[4]), "pypomp's quickest setting to come"
    else:
        row, opening = max(theirs, key=lambda row: row[4]), "pypomp's longest setting did not come"
    return (
        f"{opening} within {gap:.2g} in every fit{'' if reached else ', and'} took "
        f"{row[4] / ours[4]:.1f} times as long as moran's defaults "
        f"({row[5] / ours[5]:.1f} times on a first call)."
    )
