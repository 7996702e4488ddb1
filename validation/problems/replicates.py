"""Pooled replicates: Z and the law stay unbiased."""

import warnings
from collections.abc import Iterator

import moran
from discretization import exact_flow
from validation.findings import Estimate, Finding, problem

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
