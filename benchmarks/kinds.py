"""Kinds of model for the survey, each stated once for moran and once for plain vectorised NumPy.

Each has a parameter `k`, a potential and a way of being observed. In NumPy a state has its
components along the first axis and the particles along the last.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

import moran
from benchmarks.jumps import RING_CHANGES, SPECIES, ring
from benchmarks.workloads import dense_system

DT = 0.02
Move = Callable[[np.ndarray, np.random.Generator], np.ndarray]  # over a time DT


@dataclass(frozen=True)
class Kind:
    process: Any
    start: Any  # a typical state
    potential: Callable[..., Any]
    observation: Any
    move: Move
    cost: int = 1  # roughly, in scalar steps; runs are shortened by this factor
    exact: bool = False  # whether it takes no dt


def _euler(drift: Callable, kick: Callable) -> Move:
    return lambda x, rng: (
        x + np.asarray(drift(x)) * DT + kick(x, rng.standard_normal(x.shape)) * DT**0.5
    )


def _gillespie(rates: Callable, change: Callable) -> Move:
    """`change(x, k)` is what reaction k adds."""

    def move(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        active, left = np.arange(x.shape[-1]), np.full(x.shape[-1], DT)
        while len(active):
            sums = np.cumsum(rates(x[..., active]), axis=0)
            left = left - rng.standard_exponential(len(active)) / sums[-1]
            active, sums, left = active[left > 0], sums[:, left > 0], left[left > 0]
            chosen = (sums < rng.random(len(active)) * sums[-1]).sum(axis=0)
            x[..., active] += change(x[..., active], chosen)
        return x

    return move


def _diffusion(
    drift: Callable,
    noise: Any,
    kick: Callable,
    start: Any,
    potential: Any,
    seen: Any,
    cost: int = 1,
) -> Kind:
    """`kick(x, normals)` is the noise for NumPy."""
    process = moran.Diffusion(drift, noise, start)
    return Kind(process, start, potential, seen, _euler(drift, kick), cost)


def _network(
    rates: Callable, changes: np.ndarray, start: Any, potential: Any, seen: Any, cost: int = 1
) -> Kind:
    move = _gillespie(rates, lambda x, k: changes[k].T)
    return Kind(moran.JumpProcess(rates, changes, start), start, potential, seen, move, cost, True)


def _counts(mean: Callable) -> moran.Readings:
    return moran.Readings(
        lambda x, y: stats.poisson.logpmf(y, mean(x)), draw=lambda x, rng: rng.poisson(mean(x))
    )


def _branching(x: Any, k: float = 1.0) -> Any:
    if x > 0:
        return -k * x**1.5
    return -k * np.tanh(x) - 0.2 * x


def _branching_everywhere(x: np.ndarray) -> np.ndarray:
    return np.where(x > 0, -(abs(x) ** 1.5), -np.tanh(x) - 0.2 * x)


def _chain(size: int = 50) -> Kind:
    rng = np.random.default_rng(size)
    rates = rng.random((size, size)) * (rng.random((size, size)) < 0.2) * (1 - np.eye(size))
    chain = moran.FiniteChain(rates - np.diag(rates.sum(axis=1)), np.full(size, 1 / size))
    move = _gillespie(lambda x: rates[x].T, lambda x, k: k - x)
    gauge = moran.Readings.gaussian(lambda x: x / 10, 1.0)
    return Kind(chain, 0, lambda x, k=1.0: k * x / size, gauge, move, exact=True)


def _jump_diffusion() -> Kind:
    rates, changes = lambda x: [1 + x * x / (1 + x * x), 1 + 0 * x], np.array([0.5, -0.5])
    process = moran.Diffusion(lambda x, k=1.0: -k * x, 0.5, 0.0, rates=rates, changes=changes)
    drift, jump = (
        _euler(np.negative, lambda x, z: 0.5 * z),
        _gillespie(rates, lambda x, k: changes[k]),
    )
    return Kind(process, 0.0, np.square, GAUGE, lambda x, rng: jump(drift(x, rng), rng))


GAUGE = moran.Readings.gaussian(lambda x: x, 0.7)
STUDENT = moran.Readings(
    lambda x, y: stats.t.logpdf(y, 4, np.sin(x[0]), 0.4),
    draw=lambda x, rng: np.sin(x[0]) + 0.4 * rng.standard_t(4),
)
(A10, B10), (A100, B100) = dense_system(10), dense_system(100)

KINDS = {
    "branch, power": Kind(
        moran.Diffusion(_branching, 1.0, 0.0),
        start=0.0,
        potential=np.square,
        observation=GAUGE,
        move=_euler(_branching_everywhere, lambda x, z: z),
    ),
    "exp, Poisson": _diffusion(
        drift=lambda x, k=1.0: k * (1 - np.exp(x)),
        noise=lambda x: 0.5 + 0.2 * np.sin(x),
        kick=lambda x, z: (0.5 + 0.2 * np.sin(x)) * z,
        start=0.0,
        potential=np.square,
        seen=_counts(lambda x: 5 * np.exp(x)),
    ),
    "event times": _diffusion(
        drift=lambda x, k=1.0: -k * x,
        noise=1.0,
        kick=lambda x, z: z,
        start=0.0,
        potential=np.square,
        seen=moran.Events(lambda x: 5 * np.exp(x)),
    ),
    "sine, Student": _diffusion(
        drift=lambda x, k=1.0: [x[1], -4 * np.sin(x[0]) - x[0] - k * x[1]],
        noise=0.5,
        kick=lambda x, z: 0.5 * z,
        start=[1.0, 0.0],
        potential=lambda x: x[0] ** 2,
        seen=STUDENT,
    ),
    "dense 10, sensor": _diffusion(
        drift=lambda x, k=1.0: k * (A10 @ x),
        noise=lambda x: B10 * (1 + 0.2 * np.cos(x[0])),
        kick=lambda x, z: B10 @ z * (1 + 0.2 * np.cos(x[0])),
        start=np.zeros(10),
        potential=lambda x: 0.2 * x[0] ** 2,
        seen=moran.ContinuousSensor(lambda x: x[:3], 1.0, record="increments"),
        cost=5,
    ),
    "ring of 100 sines": _diffusion(
        drift=lambda x, k=1.0: np.sin(np.roll(x, 1, 0) - x) - k * x,
        noise=0.5,
        kick=lambda x, z: 0.5 * z,
        start=np.zeros(100),
        potential=lambda x: x[0] ** 2,
        seen=moran.Readings.gaussian(lambda x: x[::20], 1.0),
        cost=25,
    ),
    "dense 100": _diffusion(
        drift=lambda x, k=1.0: k * (A100 @ x),
        noise=B100,
        kick=lambda x, z: B100 @ z,
        start=np.zeros(100),
        potential=lambda x: 0.2 * x[0] ** 2,
        seen=moran.Readings.gaussian(lambda x: x[0], 1.0),
        cost=25,
    ),
    "jump diffusion": _jump_diffusion(),
    "3 reactions": _network(
        rates=lambda x, k=1.0: [20 * k + 0 * x[0], x[0], x[1]],
        changes=np.array([[1, 0], [-1, 1], [0, -1]]),
        start=[20, 20],
        potential=lambda x: 0.02 * x[1],
        seen=_counts(lambda x: 0.5 * x[1] + 0.1),
    ),
    "200 reactions": _network(
        rates=lambda x, k=1.0: k * ring(x),
        changes=RING_CHANGES,
        start=[5] * SPECIES,
        potential=lambda x: 0.1 * x[0],
        seen=_counts(lambda x: x[0] + 0.1),
        cost=100,
    ),
    "chain of 50": _chain(),
}
