"""The time step, against the independent integrators of sdeint."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import sdeint

import moran
from discretization import DiscreteModel, discretize
from validation.findings import Bounded, Estimate, Finding, problem

START = np.array([1.0, -0.5])


def drift(y: np.ndarray, t: float) -> np.ndarray:
    return np.array([y[1], np.cos(3 * t) - np.sin(y[0]) - 0.5 * y[1]])


def noise(y: np.ndarray, t: float) -> np.ndarray:
    return np.array([[0.3, 0.0, 0.1 * t], [0.2 * y[0], 0.5 + 0.2 * np.tanh(y[1]), 0.1]])


PENDULUM = moran.Diffusion(drift, noise, START)


@problem(quick=True)
def same_increments() -> Iterator[Finding]:
    """A driven pendulum with 2 x 3 noise that depends on state and time, over 50 Euler steps.

    The compiled engine carries its three Brownian motions as extra components, and sdeint is given
    their increments. The plain step of `discretize` is given a generator that sdeint's draws copy.
    """
    times = np.linspace(0, 2, 51)
    with_driver = moran.Diffusion(
        lambda y, t: np.concatenate([drift(y, t), np.zeros(3)]),
        lambda y, t: np.vstack([noise(y, t), np.eye(3)]),
        np.concatenate([START, np.zeros(3)]),
    )
    kept = moran.simulate(
        with_driver, 2, dt=0.04, n_particles=40, keep="particles", compile=True, seed=1
    )
    gaps = [
        path[:, :2] - sdeint.itoEuler(drift, noise, START, times, dW=np.diff(path[:, 2:], axis=0))
        for path in kept.x.transpose("particle", ...).values
    ]
    yield Bounded("largest gap, compiled", np.abs(gaps).max(), most=1e-12)

    model, rng, path = discretize(PENDULUM, 0.04), np.random.default_rng(1), [START]
    for n in range(50):
        path.append(model.transition(path[-1], rng, n))
    increments = np.random.default_rng(1).normal(0, 0.2, (50, 3))
    gap = path - sdeint.itoEuler(drift, noise, START, times, dW=increments)
    yield Bounded("largest gap, plain", np.abs(gap).max(), most=1e-12)


def _against_the_diffusion(integrator: Any, n_particles: int, bias: float) -> Iterator[Finding]:
    def transition(x: np.ndarray, rng: np.random.Generator, t: int) -> np.ndarray:
        times = np.linspace(t, t + 1, 6) / 4
        return integrator(drift, noise, x, times, generator=rng)[-1]

    model = DiscreteModel(START, transition, lambda x: -(x[0] ** 2) / 4)
    theirs = moran.simulate(model, 4, n_particles=n_particles, compile=False, seed=1).isel(time=-1)
    # This density of a reading is the same potential, at the same four times.
    weigh = moran.Readings(lambda x, y: -(x[0] ** 2) / 4)
    ours = moran.particle_filter(
        *(PENDULUM, weigh, (np.arange(4) / 4, np.zeros(4))),
        t_start=0,
        t_end=1,
        dt=0.05,
        n_particles=200_000,
        seed=2,
    ).isel(time=-1)
    for own, other in [("log_likelihood", "log_z"), ("x_mean", "x_mean")]:
        se = np.hypot(ours[f"{own}_se"], theirs[f"{other}_se"])
        for k, entries in enumerate(zip(*map(np.ravel, (theirs[other], se, ours[own])))):
            yield Estimate(f"{other}[{k}], {integrator.__name__}", *entries, bias=bias)  # type: ignore[misc]


@problem(quick=True)
def euler_in_a_discrete_model() -> Iterator[Finding]:
    """A `DiscreteModel` that calls sdeint's Euler integrator, against the compiled pendulum."""
    return _against_the_diffusion(sdeint.itoEuler, 1000, 0.0)


@problem(quick=False)
def runge_kutta_in_a_discrete_model() -> Iterator[Finding]:
    """A `DiscreteModel` that calls sdeint's SRI2, against the compiled pendulum.

    The schemes differ, so a bias of dt = 0.05 is allowed.
    """
    return _against_the_diffusion(sdeint.itoSRI2, 1000, 0.05)
