"""Absorbing walls and guided diffusion Monte Carlo, at a fixed length of run and time step."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.linalg import norm
from scipy import stats

import moran
from validation.cases import (
    DISC_RATE,
    OU_BETWEEN_WALLS_RATE,
)
from validation.findings import Estimate, Finding, problem

INTERVAL = lambda x: (x > 0) & (x < 1)
PROTON = np.array([0.7, 0.0, 0.0])


def ground(name: str, model: Any, exact: float, bias: float = 0.0, **options: Any) -> Estimate:
    found = moran.eigenvalue(model, scheme="weak2", seed=1, threads=1, **options)
    return Estimate(name, found.eigenvalue.item(), found.eigenvalue_se.item(), exact, bias)


def electrons(count: int, potential: Any, log_guide: Any) -> moran.FeynmanKac:
    motion = moran.Diffusion(0, 1, stats.multivariate_normal(np.zeros(3 * count)))
    return moran.FeynmanKac(motion, potential, log_guide=log_guide)


def correlation(x: np.ndarray, b: float) -> float:
    """Pade's form, with the cusp of two electrons of opposite spin."""
    r = norm(x[:3] - x[3:])
    return r / (2 * (1 + b * r))


def helium() -> moran.FeynmanKac:
    return electrons(
        2,
        lambda x: -2 / norm(x[:3]) - 2 / norm(x[3:]) + 1 / norm(x[:3] - x[3:]),
        lambda x: -2 * norm(x[:3]) - 2 * norm(x[3:]) + correlation(x, 0.15),
    )


def hydrogen_molecule() -> moran.FeynmanKac:
    def potential(x: np.ndarray) -> float:
        pulls = sum(1 / norm(r - proton) for r in (x[:3], x[3:]) for proton in (PROTON, -PROTON))
        return 1 / norm(x[:3] - x[3:]) + 1 / 1.4 - pulls

    def orbital(r: np.ndarray) -> float:
        # The exponent solves k = 1 + exp(-1.4 k), which gives the cusp at each proton.
        return np.log(np.exp(-1.189 * norm(r - PROTON)) + np.exp(-1.189 * norm(r + PROTON)))

    return electrons(2, potential, lambda x: orbital(x[:3]) + orbital(x[3:]) + correlation(x, 0.45))


@problem(quick=True)
def interval() -> Iterator[Finding]:
    """Brownian motion in (0, 1) from 1/2, down to a survival of 1e-100; its Yaglom law is a sine."""
    model = moran.FeynmanKac(moran.Diffusion(0, 1, 0.5), domain=INTERVAL)
    found = moran.simulate(
        model, 47, times=[0.5, 47], dt=0.02, n_particles=20_000, seed=1, threads=1,
        observe={"square": lambda x: (x - 0.5) ** 2},
    )  # fmt: skip
    exact = {0.5: np.log(0.1079770444), 47: np.log(4 / np.pi) - 47 * np.pi**2 / 2}
    for t, log_z in exact.items():
        at = found.sel(time=t)
        yield Estimate(f"log survival to t = {t}", at.log_z.item(), at.log_z_se.item(), log_z)
    yield Estimate("Yaglom variance", at.square.item(), at.square_se.item(), 0.25 - 2 / np.pi**2)


@problem(quick=False)
def flat_walls() -> Iterator[Finding]:
    """Brownian motion in (0, 1), with and without a drift or a guide, and OU in (-1, 1)."""
    options = {"t_end": 100, "dt": 0.02, "n_particles": 20_000}
    free, drifting = moran.Diffusion(0, 1, 0.5), moran.Diffusion(1, 1, 0.5)
    yield ground("no drift", moran.FeynmanKac(free, domain=INTERVAL), np.pi**2 / 2, **options)
    model = moran.FeynmanKac(drifting, domain=INTERVAL)
    yield ground("drift 1", model, (np.pi**2 + 1) / 2, **options)
    model = moran.FeynmanKac(free, domain=INTERVAL, log_guide=lambda x: np.log(x * (1 - x)))
    yield ground("guide with nodes", model, np.pi**2 / 2, **options)
    model = moran.FeynmanKac(moran.Diffusion(lambda x: -x, 1, 0.0), domain=lambda x: abs(x) < 1)
    yield ground("Ornstein-Uhlenbeck", model, OU_BETWEEN_WALLS_RATE, **options)


@problem(quick=False)
def curved_walls() -> Iterator[Finding]:
    """Brownian motion in the unit disc, and the same problem after a linear map."""
    options = {"t_end": 100, "dt": 0.02, "n_particles": 20_000}
    model = moran.FeynmanKac(moran.Diffusion(0, 1, [0.0, 0.0]), domain=lambda x: x @ x < 1)
    yield ground("disc", model, DISC_RATE, **options)
    model = moran.FeynmanKac(
        moran.Diffusion(0, [[1, 0], [0.5, 2]], [0.0, 0.0]),
        domain=lambda x: x[0] ** 2 + (x[1] - x[0] / 2) ** 2 / 4 < 1,
    )
    yield ground("ellipse", model, DISC_RATE, **options)


@problem(quick=False)
def coulomb_systems() -> Iterator[Finding]:
    """Ground energies in hartree. Those of helium and H2 are published values.

    The guide of hydrogen lacks the cusp, which leaves an error of about dt / 50.
    """
    options = {"t_end": 400, "n_particles": 10_000}
    hydrogen = electrons(1, lambda x: -1 / norm(x), lambda x: -0.9 * norm(x))
    yield ground("hydrogen", hydrogen, -0.5, 0.01 / 50, dt=0.01, t_end=100)
    yield ground("helium", helium(), -2.9037243770, dt=0.02, **options)
    yield ground("hydrogen molecule", hydrogen_molecule(), -1.1744757142, dt=0.02, **options)
    hooke = electrons(
        2,
        lambda x: x @ x / 8 + 1 / norm(x[:3] - x[3:]),
        lambda x: -x @ x / 4 + correlation(x, 0.2),
    )
    yield ground("Hooke's atom", hooke, 2.0, dt=0.02, t_end=100)
