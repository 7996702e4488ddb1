"""Pooled replicates: Z stays unbiased, and the pooled error bars cover."""

import warnings
from collections.abc import Iterator

import numpy as np
import scipy.stats

import moran
from discretization import exact_flow
from validation.findings import Bounded, Estimate, Finding, problem

CHAIN = moran.DiscreteModel.from_matrices([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], [1.0, 0.3])


@problem(quick=False)
def many_populations_of_two() -> Iterator[Finding]:
    """A two-state chain, in 4,000 populations of two particles. Each one's law is far off."""
    exact = exact_flow(CHAIN, 6)
    with warnings.catch_warnings(action="ignore", category=moran.ReliabilityWarning):
        found = moran.simulate(
            CHAIN, 6, times=[6], n_particles=2, replicates=4000, seed=1, threads=1
        )
    yield Estimate("log Z", found.log_z.item(), found.log_z_se.item(), float(exact.log_z[-1]))
    yield Estimate("law", found.x_mean.item(), found.x_mean_se.item(), float(exact.eta[-1, 1]))


@problem(quick=False)
def pooled_error_bars() -> Iterator[Finding]:
    """Brownian motion read 20 times, against Kalman: 400 calls of 4 replicates of 250 particles."""
    times = np.arange(1.0, 21.0)
    prior = np.minimum.outer(times, times)
    law = scipy.stats.multivariate_normal(cov=prior + np.eye(len(times)))
    y = law.rvs(random_state=0)
    before = scipy.stats.multivariate_normal(cov=law.cov[:-1, :-1]).logpdf(y[:-1])
    exact = {
        "log_likelihood": law.logpdf(y),
        "log_likelihood_term": law.logpdf(y) - before,
        "x_mean": prior[-1] @ np.linalg.solve(law.cov, y),
    }
    walk, readings = moran.Diffusion(0.0, 1.0, 0.0), moran.Readings(_normal_log_density)
    options: moran.Options = {"dt": 1, "n_particles": 250, "replicates": 4, "threads": 1}
    scores = []
    for seed in range(400):
        options["seed"] = seed
        with warnings.catch_warnings(action="ignore", category=moran.ReliabilityWarning):
            last = moran.particle_filter(walk, readings, (times, y), t_start=0, **options).isel(
                time=-1
            )
        scores.append(
            [(last[name].item() - v) / last[f"{name}_se"].item() for name, v in exact.items()]
        )
    for name, own in zip(exact, np.transpose(scores)):
        yield Bounded(f"coverage of {name}", np.mean(np.abs(own) < 1.96), 0.906, 0.994)


def _normal_log_density(x: float, y: float) -> float:
    return -0.5 * ((y - x) ** 2 + np.log(2 * np.pi))
