"""The normal generator, as the engine runs it."""

from collections.abc import Iterator

import numpy as np
from scipy import stats

import moran
from validation.findings import Bounded, Estimate, Finding, problem


def _increments(seed: int) -> np.ndarray:
    """Of a Brownian motion in the plane, as (step, component, particle)."""
    motion = moran.Diffusion(0.0, 1.0, [0.0, 0.0])
    kept = moran.simulate(motion, 8, dt=1, n_particles=2**15, keep="particles", seed=seed)
    return np.diff(kept.x.transpose("time", "component", "particle").values, axis=0)


@problem(quick=True)
def moments_and_shape() -> Iterator[Finding]:
    """Half a million Brownian increments: six moments, and the distribution function."""
    z = _increments(0).ravel()
    for k in range(1, 7):
        moment, variance = (
            stats.norm.moment(k),
            stats.norm.moment(2 * k) - stats.norm.moment(k) ** 2,
        )
        yield Estimate(f"moment {k}", np.mean(z**k), np.sqrt(variance / len(z)), moment)
    yield Bounded("p-value of Kolmogorov-Smirnov", stats.kstest(z, "norm").pvalue, 1e-4)


@problem(quick=True)
def independence() -> Iterator[Finding]:
    """The largest correlation at any lag, in standard errors, of draws and of their squares.

    Laid end to end, the draws of a run meet those of every other lane, block, component and step
    at some lag; and those of the next seed too. Chance passes the limit once in 10,000 tries.
    """
    first, second = _increments(0).ravel(), _increments(1).ravel()
    count = len(first)
    limit = stats.norm.isf(1e-4 / (2 * count))
    for name, f in {"draws": lambda z: z, "squares": lambda z: (z * z - 1) / np.sqrt(2)}.items():
        own, other = np.fft.rfft(f(first)), np.fft.rfft(f(second))
        within, between = (np.fft.irfft(own * s.conj()) / np.sqrt(count) for s in (own, other))
        yield Bounded(f"{name} of one seed", np.abs(within[1 : count // 2]).max(), most=limit)
        yield Bounded(f"{name} of two seeds", np.abs(between).max(), most=limit)
    yield Bounded("repeated values", 2 * count - len(np.union1d(first, second)), most=0)


@problem(quick=False)
def tails() -> Iterator[Finding]:
    """The share of 2 x 10^9 draws that lie beyond 2, 3, 4, 5 and 5.5, on each side."""
    levels, n_steps, n = np.array([2, 3, 4, 5, 5.5]), 20_000, 100_000
    model = moran.DiscreteModel(0.0, lambda x, rng: rng.standard_normal())
    beyond = lambda x, following: np.outer([following, -following], np.ones(5)) > levels
    result = moran.simulate(model, n_steps, integrate={"beyond": beyond}, n_particles=n, seed=1)
    for side, counts in zip((1, -1), result["beyond"].values[-1]):
        for level, count, p in zip(levels, counts, stats.norm.sf(levels)):
            se = np.sqrt(p * (1 - p) / (n * n_steps))
            yield Estimate(f"beyond {side * level:g}", count / n_steps, se, p)
