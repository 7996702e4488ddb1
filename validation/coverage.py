"""Do the error bars hold? Repeat one call under default settings, over many seeds."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from validation.findings import Bounded

SEEDS = range(1000)
SIZES = (1_000, 10_000)
LEAST, MOST, MOST_WITHHELD = 0.92, 0.98, 0.02
FEWEST_GIVEN, MOST_MISSED = 0.1, 0.025  # fewer bars show no coverage, but few of all runs may miss
REACH = {"se": 1.96, "error": 1.0}  # how many of each kind of bar make a 95% interval
Truths = Mapping[str, tuple[str, Any, Any]]  # label: variable, index, exact value(s)


def coverage(
    name: str,
    call: Callable[..., xr.Dataset],
    truths: Truths,
    *,
    bar: str = "se",
    hard: bool = False,
    sizes: Sequence[int | None] = SIZES,
) -> Iterator[Bounded]:
    """How often the bars cover, and how often they are NaN.

    Args:
        name: Begins the title of each finding.
        call: Takes `seed` and `n_particles`.
        truths: An index may pick several entries, which are then counted together.
        bar: "se", or "error" for a bound, which may cover more often than `MOST`.
        hard: Whether any number of bars may be NaN. The others must still cover.
        sizes: The numbers of particles; None leaves the choice to the call.
    """
    for n in sizes:
        options = {} if n is None else {"n_particles": n}
        runs = [_errors_and_bars(call, truths, bar, seed=seed, **options) for seed in SEEDS]
        for label, found in zip(truths, zip(*runs)):
            title = f"{name}, {label}" if n is None else f"{name}, N = {n:,}, {label}"
            errors, bars = np.moveaxis(found, 1, 0)
            missed, withheld = np.mean(np.abs(errors) > REACH[bar] * bars), np.isnan(bars).mean()
            if hard and 1 - withheld < FEWEST_GIVEN:
                yield Bounded(f"{title}: {withheld:.1%} NaN; missed", missed, most=MOST_MISSED)
                continue
            slack = _noise_of_fewer_runs(1 - withheld) if hard else 0.0
            covered, most = 1 - missed / (1 - withheld), MOST + slack if bar == "se" else np.inf
            if hard:
                yield Bounded(f"{title}: {withheld:.1%} NaN; covered", covered, LEAST - slack, most)
            else:
                yield Bounded(f"{title}: covered", covered, LEAST, most)
                yield Bounded(f"{title}: NaN", withheld, most=MOST_WITHHELD)


def _noise_of_fewer_runs(given: float) -> float:
    """Twice what a coverage's standard error gains when only this share of the runs count."""
    return 2 * np.sqrt(0.95 * 0.05 / len(SEEDS)) * (1 / np.sqrt(given) - 1)


def _errors_and_bars(
    call: Callable[..., xr.Dataset], truths: Truths, bar: str, **options: Any
) -> list[tuple[Any, Any]]:
    with warnings.catch_warnings(record=True, action="always") as issued:
        variables = call(**options).variables
    found = [
        (variables[name].values[index] - truth, variables[f"{name}_{bar}"].values[index])
        for name, index, truth in truths.values()
    ]
    if any(np.any(np.isnan(error) & ~np.isnan(bars)) for error, bars in found):
        raise AssertionError(f"an estimate is NaN, but its bar is not, with {options}")
    if any(np.isnan(bars).any() for _, bars in found) and not issued:
        raise AssertionError(f"a bar is NaN without a warning, with {options}")
    return found
