"""Maximum likelihood, against the maxima and Hessians of exact likelihoods."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import pairwise, product
from typing import Any

import numpy as np
import scipy.optimize
import xarray as xr

import moran
from discretization import exact
from validation.findings import Bounded, Estimate, Finding, problem

NILE_PEAK = {"Q": 1469.18, "H": 15098.52}
NILE_GUESSES = [
    {"Q": q * NILE_PEAK["Q"], "H": h * NILE_PEAK["H"]} for q, h in product([0.1, 10], repeat=2)
]
CLOSE = 0.05  # in log-likelihood
Exact = Callable[..., float]


@cache
def nile_flows() -> Any:
    from statsmodels.datasets import nile

    return nile.load_pandas().data.set_index("year")["volume"]


def nile_log_likelihood(Q: float, H: float) -> float:
    """A random walk of variance Q a year, read with variance H. The first reading starts it."""
    flows = nile_flows()
    walk = exact.LinearModel(drift=0.0, diffusion=np.sqrt(Q), mean=flows.iloc[0], covariance=H)
    found = exact.kalman(walk, 1.0, np.sqrt(H), flows.iloc[1:], t_start=flows.index[0])
    return found["log_likelihood"].item()


def fit_nile(guess: dict[str, float], **options: Any) -> xr.Dataset:
    flows = nile_flows()
    first = float(flows.iloc[0])
    walk = moran.Diffusion(
        0.0, lambda x, Q: np.sqrt(Q), initial=lambda rng, H: rng.normal(first, np.sqrt(H))
    )
    gauge = moran.Readings.gaussian(lambda x: x, noise=lambda x, H: np.sqrt(H))
    options = {"bounds": {"Q": (0, None), "H": (0, None)}, "dt": 1, **options}
    return moran.fit(walk, gauge, flows.iloc[1:], guess=guess, t_start=flows.index[0], **options)


def _exact_fit(log_likelihood: Exact, near: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The maximum, and the inverse of the information there."""
    scaled = scipy.optimize.minimize(lambda z: -log_likelihood(*(z * near)), np.ones(len(near)))
    peak, d = scaled.x * near, len(near)
    steps, hessian = np.diag(1e-3 * peak), np.empty((d, d))
    for i, j in zip(*np.triu_indices(d)):
        corners = [
            a * b * log_likelihood(*(peak + a * steps[i] + b * steps[j]))
            for a, b in product([1, -1], repeat=2)
        ]
        hessian[i, j] = hessian[j, i] = sum(corners) / (4 * steps[i, i] * steps[j, j])
    return peak, np.linalg.inv(-hessian)


def _findings(fits: Sequence[xr.Dataset], log_likelihood: Exact) -> Iterator[Finding]:
    """A standard error is promised to 5%, and a few per cent of that may be the polynomial's bias."""
    estimates = np.array([each["estimate"].values for each in fits])
    peak, covariance = _exact_fit(log_likelihood, estimates.mean(axis=0))
    heights = np.array([log_likelihood(*estimate) for estimate in estimates])
    yield Bounded("share converged", sum(bool(f["converged"]) for f in fits) / len(fits), least=1)
    yield Bounded("largest shortfall", log_likelihood(*peak) - heights.min(), -1e-6, CLOSE)
    first, se = fits[0], np.sqrt(np.diag(covariance))
    value, error = first["log_likelihood"].item(), first["log_likelihood_se"].item()
    yield Estimate("log-likelihood at the estimate", value, error, heights[0])
    mean = np.mean([each["covariance"].values for each in fits], axis=0)
    own, within = np.sqrt(np.diag(mean)), 0.03 + 4 * 0.05 / np.sqrt(len(fits))
    for name, ratio in zip(first["parameter"].values, own / se):
        yield Bounded(
            f"standard error of {name}, over the exact one", ratio, 1 - within, 1 + within
        )
    gap = np.abs(mean / np.outer(own, own) - covariance / np.outer(se, se)).max()
    yield Bounded("largest error in a correlation", gap, most=within)
    if len(fits) >= 16:  # on the Nile the filters are nearly exact, so the stated error is a bound
        scatter = np.array([each["estimate_monte_carlo_se"].values for each in fits])
        ratio = np.sqrt(np.mean(((estimates - peak) / scatter) ** 2))
        yield Bounded("Monte Carlo error, over the stated one", ratio, most=1.5)


@problem(quick=True)
def nile_once() -> Iterator[Finding]:
    """The Nile's two variances, from a guess with one 10 times too large and one 10 times too small."""
    yield from _findings([fit_nile(NILE_GUESSES[2], seed=1)], nile_log_likelihood)


@problem(quick=False)
def nile() -> Iterator[Finding]:
    """The Nile's variances from guesses 10 times off each way: 32 seeds, half of them without bounds."""
    options = [{"seed": seed} | ({"bounds": None} if seed >= 16 else {}) for seed in range(32)]
    fits = [fit_nile(NILE_GUESSES[k % 4], **each) for k, each in enumerate(options)]
    yield from _findings(fits, nile_log_likelihood)


@problem(quick=False)
def continuous_sensor() -> Iterator[Finding]:
    """The drift and noise of an Ornstein-Uhlenbeck signal, against the Euler model's Kalman filter."""
    ou = moran.Diffusion(lambda x, theta=1.0: -theta * x, lambda x, sigma=1.0: sigma, initial=0.0)
    sensor = moran.ContinuousSensor(lambda x: x, noise=0.3, record="path")
    y = moran.synthetic_data(ou, sensor, np.linspace(0, 40, 401), dt=0.1, seed=1)["y"]

    def log_likelihood(theta: float, sigma: float) -> float:
        model = exact.LinearModel(drift=-theta, diffusion=sigma, mean=0.0, covariance=0.0)
        found = exact.euler_kalman(model, 1.0, 0.3, y, t_start=0, record="path", dt=0.1)
        return found["log_likelihood"].item()

    fits = [
        moran.fit(ou, sensor, y, guess={"theta": a, "sigma": b}, t_start=0, dt=0.1, seed=seed)
        for seed, (a, b) in enumerate(product([0.1, 10], repeat=2))
    ]
    yield from _findings(fits, log_likelihood)


@problem(quick=False)
def modulated_poisson() -> Iterator[Finding]:
    """A chain's switching rate and both intensities of its events, against matrix exponentials."""
    rng, switches = np.random.default_rng(1), [0, 4, 9, 11, 17, 20, 26, 30]
    stays = [(a, b, (1, 8)[k % 2]) for k, (a, b) in enumerate(pairwise(switches))]
    events = np.concatenate([rng.uniform(a, b, rng.poisson(h * (b - a))) for a, b, h in stays])
    window: dict[str, Any] = {"t_start": 0, "t_end": 30}

    def log_likelihood(rate: float, low: float, high: float) -> float:
        generator = [[-rate, rate], [rate, -rate]]
        found = exact.markov_modulated_poisson(generator, [1, 0], [low, high], events, **window)
        return found["log_likelihood"].item()

    chain = moran.FiniteChain(lambda rate: [[-rate, rate], [rate, -rate]], [1, 0])
    seen = moran.Events(lambda x, low, high: np.where(x == 0, low, high))
    guess = {"rate": 2.0, "low": 0.1, "high": 20.0}
    fits = [moran.fit(chain, seen, events, guess=guess, seed=seed, **window) for seed in range(2)]
    yield from _findings(fits, log_likelihood)
