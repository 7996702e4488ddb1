"""The weak order of each scheme, with and without walls."""

from collections.abc import Iterator, Mapping

import numpy as np

import moran
from validation.cases import (
    DISC_RATE,
    HARMONIC_RATE,
    OU_BETWEEN_WALLS_RATE,
)
from validation.findings import Estimate, Finding, Order, problem
from validation.transfer import step_eigenvalue

OU = moran.Diffusion(lambda x: -x, 1.0, 0.0)
# X = sinh(Y) for that OU process, so both have the same eigenvalues.
STRETCH = lambda x: np.sqrt(1 + x**2)
STRETCHED = moran.Diffusion(lambda x: x / 2 - np.arcsinh(x) * STRETCH(x), STRETCH, 0.0)
STRETCHED_STRATONOVICH = moran.Diffusion(
    lambda x: -np.arcsinh(x) * STRETCH(x), STRETCH, 0.0, calculus="stratonovich"
)


def fitted(
    name: str,
    model: moran.FeynmanKac,
    exact: float,
    interval: tuple[float, float],
    orders: Mapping[str, float],
    steps: tuple[float, ...] = (0.04, 0.02, 0.01),
    n_nodes: int = 40,
) -> Iterator[Finding]:
    for scheme, order in orders.items():
        errors = [step_eigenvalue(model, dt, scheme, interval, n_nodes) - exact for dt in steps]
        yield Order(f"{name}, {scheme}", steps, errors, order, 0.2)


@problem(quick=True)
def order_without_walls() -> Iterator[Finding]:
    """The Ornstein-Uhlenbeck process with V = x^2: the eigenvalue of one step, by quadrature."""
    model = moran.FeynmanKac(OU, lambda x: x**2)
    yield from fitted("eigenvalue", model, HARMONIC_RATE, (-5, 5), {"euler": 1, "weak2": 2})
    for scheme, exact in {"euler": 0.3848052057, "weak2": 0.3646522955}.items():
        found = step_eigenvalue(model, 0.1, scheme, (-5, 5))
        yield Estimate(f"at dt = 0.1, {scheme}", found, 0.0, exact, bias=1e-7)


@problem(quick=False)
def order_with_varying_noise() -> Iterator[Finding]:
    """The same problem in the coordinate sinh(x), where the noise is sqrt(1 + x^2)."""
    for name, process in {"Ito": STRETCHED, "Stratonovich": STRETCHED_STRATONOVICH}.items():
        model = moran.FeynmanKac(process, lambda x: np.arcsinh(x) ** 2)
        orders = {"euler": 1, "weak2": 2}
        yield from fitted(name, model, HARMONIC_RATE, (-15, 15), orders, n_nodes=160)


@problem(quick=True)
def order_with_flat_walls() -> Iterator[Finding]:
    """The Ornstein-Uhlenbeck process in (-1, 1)."""
    model = moran.FeynmanKac(OU, domain=lambda x: abs(x) < 1)
    yield from fitted("eigenvalue", model, OU_BETWEEN_WALLS_RATE, (-1, 1), {"euler": 1, "weak2": 2})


@problem(quick=False)
def order_with_walls_and_varying_noise() -> Iterator[Finding]:
    """The same problem in the coordinate sinh(x)."""
    end = np.sinh(1)
    model = moran.FeynmanKac(STRETCHED, domain=lambda x: abs(x) < end)
    orders = {"euler": 1, "weak2": 1.5}
    yield from fitted("eigenvalue", model, OU_BETWEEN_WALLS_RATE, (-end, end), orders)


@problem(quick=False)
def order_with_a_curved_wall() -> Iterator[Finding]:
    """Brownian motion in the unit disc, written as x . x < 1. Without drift, the schemes agree."""
    model = moran.FeynmanKac(moran.Diffusion(0, 1, [0.0, 0.0]), domain=lambda x: x @ x < 1)
    yield from fitted("eigenvalue", model, DISC_RATE, (0, 1), {"weak2": 2}, (0.02, 0.01, 0.005), 32)


@problem(quick=False)
def order_without_the_bridge() -> Iterator[Finding]:
    """Brownian motion in (0, 1), written as floor(x) == 0, which shows no wall."""
    model = moran.FeynmanKac(moran.Diffusion(0, 1, 0.5), domain=lambda x: np.floor(x) == 0)
    steps = (0.004, 0.002, 0.001)
    yield from fitted("eigenvalue", model, np.pi**2 / 2, (0, 1), {"euler": 0.5}, steps)


@problem(quick=False)
def order_with_a_guide() -> Iterator[Finding]:
    """The Ornstein-Uhlenbeck problems under inexact guides, with and without walls."""
    orders = {"euler": 1.0, "weak2": 2.0}
    model = moran.FeynmanKac(OU, lambda x: x**2, log_guide=lambda x: -0.2 * x**2)
    yield from fitted("local energy", model, HARMONIC_RATE, (-5, 5), orders)
