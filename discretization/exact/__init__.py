"""Exact answers to test a particle method against, in plain NumPy and SciPy.

Results carry the names that the particle calls use, so the two can be subtracted. Where a
reference takes `dt`, it solves the time-discretized model exactly, as infinitely many particles
would: its gap to a particle estimate is Monte Carlo error, and its gap to the reference without
`dt` is time-step bias.
"""

from discretization.exact.chain_filters import (
    chain_filter,
    chain_smoother,
    markov_modulated_poisson,
    wonham,
)
from discretization.exact.chains import chain_flow, chain_spectrum
from discretization.exact.continuous_sensor import benes, euler_kalman, kalman_bucy
from discretization.exact.flow import exact_flow, path_expectation, smoothed_marginals
from discretization.exact.fluctuations import (
    asymptotic_bias,
    asymptotic_log_z_variance,
    asymptotic_pair_covariance,
    asymptotic_variance,
    mckean_marginal,
)
from discretization.exact.linear_model import LinearModel
from discretization.exact.ornstein_uhlenbeck import ou_eigenvalue, ou_flow, ou_semigroup
from discretization.exact.readings import kalman, kalman_smoother
from discretization.exact.spectrum import DegenerateSpectrumWarning, exact_spectrum

__all__ = [
    "DegenerateSpectrumWarning",
    "LinearModel",
    "asymptotic_bias",
    "asymptotic_log_z_variance",
    "asymptotic_pair_covariance",
    "asymptotic_variance",
    "benes",
    "chain_filter",
    "chain_flow",
    "chain_smoother",
    "chain_spectrum",
    "euler_kalman",
    "exact_flow",
    "exact_spectrum",
    "kalman",
    "kalman_bucy",
    "kalman_smoother",
    "markov_modulated_poisson",
    "mckean_marginal",
    "ou_eigenvalue",
    "ou_flow",
    "ou_semigroup",
    "path_expectation",
    "smoothed_marginals",
    "wonham",
]
