"""The four particle measures, each against its own limit, and sums along paths."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

import moran
from discretization import exact
from validation.cases import THREE_STATES
from validation.findings import Bounded, Finding, Order, problem
from validation.repeats import average


@problem(quick=True)
def four_measures() -> Iterator[Finding]:
    """A chain on three states with G = (1, 0.7, 0.4), over ten steps; 24 runs of 10,000 particles.

    The population tends to eta_n. Ancestral lines and the backward model tend to the path law Q_n,
    and what each slot holds tends to the McKean measure of the accept-reject kernel.
    """
    stays = np.zeros((3, 3))
    stays[0, 0] = 1
    on_paths = {
        "P(X_3 = 0)": exact.smoothed_marginals(THREE_STATES, 10).eta[3, 0],
        "visits to 0": exact.path_expectation(THREE_STATES, 10, [1, 0, 0]),
        "steps from 0 to 0": exact.path_expectation(THREE_STATES, 10, pair=stays),
    }
    slots = exact.mckean_marginal(THREE_STATES, 3, 4, selection="moran", epsilon=1.0)
    limits = {
        "population: P(X_10 = 0)": exact.exact_flow(THREE_STATES, 10).eta[-1, 0],
        "complete tree: P(X_3 = 0, X_4 = 0)": slots[0, 0],
        "complete tree: P(X_3 = 2, X_4 = 0)": slots[2, 0],
        **{
            f"{of}: {name}": v
            for of in ("ancestral lines", "backward model")
            for name, v in on_paths.items()
        },
    }
    runs = []
    for seed in range(24):
        rule, keep = moran.selection.Moran(1.0), ["tree", "paths", "backward"]
        run = moran.simulate(THREE_STATES, 10, keep=keep, selection=rule, seed=seed, threads=1)
        x = run.x.values
        found = [x[10] == 0, (x[3] == 0) & (x[4] == 0), (x[3] == 2) & (x[4] == 0)]
        for paths in (moran.ancestral_lines(run), run.x_backward):
            at_0 = paths.values == 0
            found += [at_0[3], at_0.sum(axis=0), (at_0[1:] & at_0[:-1]).sum(axis=0)]
        runs.append(np.mean(found, axis=1))
    for (name, limit), values in zip(limits.items(), np.transpose(runs)):
        yield average(name, values, limit)


@problem(quick=False)
def paths_under_every_rule() -> Iterator[Finding]:
    """The same chain's visits to 0 in steps 0 to 10, along weighted lines and backward paths."""
    limit = exact.path_expectation(THREE_STATES, 10, [1, 0, 0])
    for rule in moran.selection.RULES:
        lines, backward = [], []
        for seed in range(40):
            run = moran.simulate(
                THREE_STATES, 10, keep=["paths", "backward"], selection=rule, seed=seed
            )
            visits = (moran.ancestral_lines(run) == 0).sum("time")
            lines.append(float(visits.weighted(visits.weight).mean()))
            backward.append(float((run.x_backward == 0).sum("time").mean()))
        yield average(f"{rule}: ancestral lines", np.array(lines), limit)
        yield average(f"{rule}: backward model", np.array(backward), limit)


@problem(quick=False)
def variance_of_path_sums() -> Iterator[Finding]:
    """The same chain's visits to 0 by `integrate`, as the horizon grows; 200 runs of 2,000 particles.

    The mean squared error grows like T^2 along ancestral lines until they have all merged, and like
    T by the backward recursion. Standard errors should cover 95%; one that is withheld counts as a
    miss.
    """
    horizons = np.array([50, 100, 200, 400, 800])
    before_last = lambda n: exact.path_expectation(
        THREE_STATES, n, pair=np.outer([1, 0, 0], np.ones(3))
    )
    limits, errors = np.array([before_last(n) for n in horizons]), {}
    for method, order in (("ancestral", 2), ("backward", 1)):
        options: Any = {
            "integrate": {"visits": lambda x: x == 0},
            "method": method,
            "times": horizons,
        }
        with warnings.catch_warnings(action="ignore", category=moran.ReliabilityWarning):
            runs = [
                moran.simulate(
                    THREE_STATES, horizons[-1], n_particles=2000, seed=s, threads=1, **options
                )
                for s in range(200)
            ]
        gaps = np.array([run.visits.values for run in runs]) - limits
        covered = np.abs(gaps) < 1.96 * np.array([run.visits_se.values for run in runs])
        errors[method] = np.mean(gaps**2, axis=0)
        yield Order(f"{method}: squared error in T", horizons.tolist(), errors[method], order, 0.25)
        yield Bounded(f"{method}: coverage", covered.mean(), 0.92, 0.98)
    yield Bounded(
        "ancestral over backward at T = 800", errors["ancestral"][-1] / errors["backward"][-1], 20
    )
