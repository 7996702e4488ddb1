"""The timed workloads, as data common to moran's driver and every peer's.

Each is an Euler scheme with constant noise, and a log-weight applied every `substeps` steps. A
state `x` has its components on the first axis, and may have particles on a second, so one formula
serves drivers that work on one particle and on all at once. `xp` is `NUMPY` or its JAX twin.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import lgamma, log, pi
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from scipy.special import gammaln

DT = 0.01
WALL = 1.0


def namespace(arrays: ModuleType, gammaln: Callable) -> SimpleNamespace:
    """The functions that workloads may call, taken from numpy or jax.numpy."""
    names = ("abs", "exp", "log1p", "roll", "sin", "where")
    return SimpleNamespace(gammaln=gammaln, **{name: getattr(arrays, name) for name in names})


NUMPY = namespace(np, gammaln)


@dataclass(frozen=True, eq=False)
class Workload:
    """A hidden diffusion and the weights that it meets.

    Attributes:
        start: The initial state.
        drift: `(x, xp)` to a list of components, or an array shaped like `x`.
        sigma: The noise: a scalar, for that many times the identity, or a (d, d) matrix.
        substeps: Euler steps between two weightings.
        log_weight: `(x, y, xp)` to log G, given the scalar observation `y`.
        observe: `(x, rng)` to a draw of `y`.
        dt: The length of an Euler step.
    """

    start: tuple[float, ...]
    drift: Callable
    sigma: float | np.ndarray
    substeps: int
    log_weight: Callable
    observe: Callable
    dt: float = DT

    def shock(self, normals: Any) -> Any:
        """The noise of one step, from standard normal draws shaped like the state."""
        scale = self.sigma * self.dt**0.5
        return scale @ normals if np.ndim(scale) else scale * normals


def _first_with_unit_noise(x: Any, y: Any, xp: Any) -> Any:
    return -0.5 * (y - x[0]) ** 2 - 0.5 * log(2 * pi)


def _read_first(x: np.ndarray, rng: np.random.Generator) -> float:
    return x[0] + rng.normal()


def _student(residual: Any, xp: Any, df: float = 4.0, scale: float = 0.3) -> Any:
    constant = lgamma((df + 1) / 2) - lgamma(df / 2) - 0.5 * log(df * pi) - log(scale)
    return constant - (df + 1) / 2 * xp.log1p((residual / scale) ** 2 / df)


def dense_system(d: int) -> tuple[np.ndarray, np.ndarray]:
    """The drift and noise of a stable linear system. Both couple all the components."""
    coupling, mixing = np.random.default_rng(d).normal(size=(2, d, d)) / d**0.5
    return 0.5 * (coupling - coupling.T) - np.eye(d), mixing


def _dense(d: int) -> Workload:
    matrix, mixing = dense_system(d)
    return Workload(
        (0.0,) * d, lambda x, xp: matrix @ x, mixing, 10, _first_with_unit_noise, _read_first
    )


WORKLOADS = {
    # An Ornstein-Uhlenbeck process under the potential x^2.
    "ground": Workload(
        start=(0.0,),
        drift=lambda x, xp: [-x[0]],
        sigma=1.0,
        substeps=1,
        log_weight=lambda x, y, xp: -x[0] * x[0] * DT,
        observe=lambda x, rng: 0.0,
    ),
    # A double well seen by a continuous sensor of noise 0.5; y is its increment.
    "kushner": Workload(
        start=(1.0,),
        drift=lambda x, xp: [x[0] - x[0] * x[0] * x[0]],
        sigma=0.7,
        substeps=1,
        log_weight=lambda x, y, xp: (x[0] * y - 0.5 * x[0] * x[0] * DT) / 0.25,
        observe=lambda x, rng: x[0] * DT + 0.5 * DT**0.5 * rng.normal(),
    ),
    "lorenz": Workload(
        start=(-5.9, -5.5, 24.5),
        drift=lambda x, xp: [
            10 * (x[1] - x[0]),
            x[0] * (28 - x[2]) - x[1],
            x[0] * x[1] - 8 / 3 * x[2],
        ],
        sigma=2.0,
        substeps=10,
        log_weight=_first_with_unit_noise,
        observe=_read_first,
    ),
    # Discrete time: with dt = 1 the step is x' = -1 + 0.95 (x + 1) + 0.25 z, and y ~ N(0, e^x).
    "volatility": Workload(
        start=(-1.0,),
        drift=lambda x, xp: [-0.05 * (x[0] + 1)],
        sigma=0.25,
        substeps=1,
        log_weight=lambda x, y, xp: -0.5 * (x[0] + y * y * xp.exp(-x[0]) + log(2 * pi)),
        observe=lambda x, rng: np.exp(x[0] / 2) * rng.normal(),
        dt=1.0,
    ),
    # A damped pendulum whose sideways position is read with Student errors.
    "pendulum": Workload(
        start=(1.5, 0.0),
        drift=lambda x, xp: [x[1], -9.81 * xp.sin(x[0]) - 0.2 * x[1]],
        sigma=0.3,
        substeps=5,
        log_weight=lambda x, y, xp: _student(y - xp.sin(x[0]), xp),
        observe=lambda x, rng: np.sin(x[0]) + 0.3 * rng.standard_t(4),
    ),
    # The logarithm of a logistic population, counted with mean 10 e^x.
    "counts": Workload(
        start=(0.0,),
        drift=lambda x, xp: [1 - xp.exp(x[0])],
        sigma=0.5,
        substeps=5,
        log_weight=lambda x, y, xp: y * (x[0] + log(10)) - 10 * xp.exp(x[0]) - xp.gammaln(y + 1),
        observe=lambda x, rng: float(rng.poisson(10 * np.exp(x[0]))),
    ),
    "branches": Workload(
        start=(0.5,),
        drift=lambda x, xp: [xp.where(x[0] > 0, -2.0, 0.5) * xp.abs(x[0]) ** 1.3],
        sigma=1.0,
        substeps=5,
        log_weight=_first_with_unit_noise,
        observe=_read_first,
    ),
    # Brownian motion, killed when a step ends outside (-WALL, WALL). Crossings within a step
    # go unseen, so log Z lies above that of the continuous process.
    "walls": Workload(
        start=(0.0,),
        drift=lambda x, xp: [0 * x[0]],
        sigma=1.0,
        substeps=1,
        log_weight=lambda x, y, xp: xp.where(xp.abs(x[0]) < WALL, 0.0, -np.inf),
        observe=lambda x, rng: 0.0,
    ),
    "lorenz96": Workload(
        start=tuple(2.0 + 3.0 * np.sin(np.arange(40.0))),
        drift=lambda x, xp: (xp.roll(x, -1, 0) - xp.roll(x, 2, 0)) * xp.roll(x, 1, 0) - x + 8,
        sigma=0.5,
        substeps=10,
        log_weight=_first_with_unit_noise,
        observe=_read_first,
    ),
    "dense10": _dense(10),
    "dense100": _dense(100),
}


def record(work: Workload, steps: int) -> np.ndarray:
    """One observation per `substeps` steps, from a fixed seed."""
    rng, x, ys = np.random.default_rng(7), np.array(work.start), []
    for _ in range(steps // work.substeps):
        for _ in range(work.substeps):
            x = x + np.array(work.drift(x, NUMPY)) * work.dt + work.shock(rng.normal(size=x.size))
        ys.append(work.observe(x, rng))
    return np.array(ys)
