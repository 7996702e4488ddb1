"""Limit theorems and bounds, on a chain of three states whose flow is known exactly."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import moran
from discretization import VacuousBoundWarning, concentration_bound, exact
from validation.cases import THREE_STATES, THREE_STATES_RATE
from validation.findings import Bounded, Finding, Order, problem
from validation.repeats import average, final_populations, over_seeds, reported

IN_FIRST = [1, 0, 0]
# What `selection=` takes, and what the exact formulas call it.
KERNELS: dict[str, tuple[Any, dict[str, Any]]] = {
    "multinomial": ("multinomial", {"selection": "multinomial"}),
    "moran": ("moran", {"selection": "moran"}),
    "epsilon = 0.7": (moran.selection.Moran(0.7), {"epsilon": 0.7}),
}


def _centred_indicators(selection: Any, n: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """After ten steps: 1{x = 0} - eta(0) for each run and particle, and each run's log Z."""
    states, weights = final_populations(THREE_STATES, 10, n, selection, count)
    eta = exact.exact_flow(THREE_STATES, 10).eta.values[-1, 0]
    return (states[:, 0] == 0) - eta, np.log(weights.mean(axis=1))


@problem(quick=True)
def three_state_flow() -> Iterator[Finding]:
    """The law and mass after ten steps, and the eigenvalue, under each rule."""
    observe = {"eta": lambda x: x == np.arange(3)}
    for seed, rule in enumerate(moran.selection.RULES):
        end = moran.simulate(
            THREE_STATES, 10, observe=observe, selection=rule, n_particles=200_000, seed=seed
        ).isel(time=-1)
        yield from reported(end, "log_z", np.log(0.0639455585), rule)
        yield from reported(end, "eta", [0.4389943826, 0.3535402364, 0.2074653809], rule)
        top = moran.eigenvalue(THREE_STATES, t_end=500, selection=rule, seed=seed)
        yield from reported(top, "eigenvalue", THREE_STATES_RATE, rule)


@problem(quick=False)
def error_is_uniform_in_time() -> Iterator[Finding]:
    """Over 10,000 steps, the L_p errors of the mean fall like 1 / sqrt(N) and do not grow.

    The ratio is of the last 2,000 steps to the first 2,000 after the tenth; four seeds at each N.
    """
    sizes, times = [100, 400, 1600], np.arange(10, 10_001)
    truth = exact.exact_flow(THREE_STATES, 10_000).x_mean.values[10:]
    call = partial(moran.simulate, THREE_STATES, 10_000, times=times)
    for rule in moran.selection.RULES:
        runs = [over_seeds(call, 4, ["x_mean"], selection=rule, n_particles=n) for n in sizes]
        for p in (1, 2, 4):
            powers = [np.abs(run["x_mean"] - truth) ** p for run in runs]
            norms = [np.mean(power) ** (1 / p) for power in powers]
            yield Order(f"L_{p} against N, {rule}", sizes, norms, -0.5, 0.02)
            ratio = (powers[0][:, -2000:].mean() / powers[0][:, :2000].mean()) ** (1 / p)
            yield Bounded(f"late over early L_{p} at N = 100, {rule}", ratio, 0.92, 1.08)


@problem(quick=False)
def central_limit_and_chaos() -> Iterator[Finding]:
    """The terms of order 1 / N after ten steps, for f = 1{state 0}; 12,000 runs of 200 particles.

    They are the variance and bias of eta(f), the variance of log Z, and the covariance of f between
    two particles, which is the first term in the propagation of chaos. Each is multiplied by N, and
    the next term is allowed as a bias: 1 / N, or 4 / N for log Z.
    """
    n = 200
    for name, (selection, rule) in KERNELS.items():
        f, log_z = _centred_indicators(selection, n, 12_000)
        error, pairs = f.mean(axis=1), (f.sum(axis=1) ** 2 - (f**2).sum(axis=1)) / (n * (n - 1))
        for label, draws, limit in [
            ("variance", error**2, exact.asymptotic_variance),
            ("bias", error, exact.asymptotic_bias),
            ("pair covariance", pairs, exact.asymptotic_pair_covariance),
        ]:
            truth = limit(THREE_STATES, 10, IN_FIRST, **rule)
            yield average(f"{label}, {name}", n * draws, truth, 1 / n)
        truth = exact.asymptotic_log_z_variance(THREE_STATES, 10, **rule)
        yield average(f"variance of log Z, {name}", n * (log_z - log_z.mean()) ** 2, truth, 4 / n)


@problem(quick=False)
def tails_under_each_bound() -> Iterator[Finding]:
    """How often the error of eta(state 0) after ten steps passes each bound, in 2,000 runs.

    Looseness is the bound over the observed quantile that it stands for; it cannot be under one.
    The uniform bound says nothing at these sizes, which its looseness shows.
    """
    forms = [{"inequality": name} for name in ("bennett", "hoeffding", "bernstein", "uniform")]
    for name, (selection, _) in KERNELS.items():
        for n, confidence in [(100, 0.5), (2000, 0.95)]:
            errors = np.abs(_centred_indicators(selection, n, 2000)[0].mean(axis=1))
            for form in (*forms, {"constants": "general"}):
                with warnings.catch_warnings(action="ignore", category=VacuousBoundWarning):
                    bound = concentration_bound(
                        THREE_STATES,
                        10,
                        n,
                        f=IN_FIRST,
                        confidence=confidence,
                        **form,  # type: ignore[arg-type]
                    )
                label = f"{next(iter(form.values()))} at {confidence:.0%}, {name}, N = {n}"
                yield Bounded(f"frequency, {label}", np.mean(errors > bound), most=1 - confidence)
                yield Bounded(f"looseness, {label}", bound / np.quantile(errors, confidence), 1)
