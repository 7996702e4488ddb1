"""Principal eigenvalues, their derivatives and their eigenfunctions' averages, to a tolerance."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.linalg import norm

import moran
from validation.cases import (
    DISC_RATE,
    HARMONIC_RATE,
    OU_BETWEEN_WALLS_RATE,
    THREE_STATES,
    THREE_STATES_RATE,
)
from validation.findings import Bounded, Estimate, Finding, problem

BROWNIAN = moran.Diffusion(0.0, 1.0, 0.0)
OU = moran.Diffusion(lambda x, theta=1.0: -theta * x, lambda x, sigma=1.0: sigma, 0.0)
QUADRATIC = moran.FeynmanKac(OU, lambda x, k=1.0: k * x**2)
QUADRATIC_RATE = HARMONIC_RATE
INTERVAL = moran.FeynmanKac(
    moran.Diffusion(0.0, 1.0, 0.5), domain=lambda x, length=1.0: (x > 0) & (x < length)
)
SIS = moran.FeynmanKac(
    moran.JumpProcess(lambda x, beta=1.5: [beta * x * (20 - x) / 20, x], [1, -1], 5),
    domain=lambda x: x > 0,
)
SIS_RATE = 0.0725467772
QUARTIC, QUARTIC_RATE = moran.FeynmanKac(BROWNIAN, lambda x: x**4), 0.6679862592


def electrons(count: int, potential: Any, log_guide: Any) -> moran.FeynmanKac:
    cloud = moran.Diffusion(0.0, 1.0, lambda rng: rng.normal(size=3 * count))
    return moran.FeynmanKac(cloud, potential, log_guide=log_guide)


def _apart(x: Any) -> Any:
    return norm(x[:3] - x[3:])


def _pair_cusp(x: Any, range_: float) -> Any:
    return _apart(x) / (2 * (1 + _apart(x) / range_))


def _to_protons(x: Any) -> Any:
    return [[norm(r - np.array([0, 0, z])) for z in (-0.7, 0.7)] for r in (x[:3], x[3:])]


HYDROGEN = electrons(1, lambda x: -1 / norm(x), lambda x: -0.9 * norm(x))
HELIUM = electrons(
    2,
    lambda x: -2 / norm(x[:3]) - 2 / norm(x[3:]) + 1 / _apart(x),
    lambda x: -2 * norm(x[:3]) - 2 * norm(x[3:]) + _pair_cusp(x, 6.0),
)
HELIUM_ENERGY = -2.9037243770  # published, as is the molecule's
MOLECULE = electrons(
    2,
    lambda x: 1 / _apart(x) + 1 / 1.4 - sum(1 / a + 1 / b for a, b in _to_protons(x)),
    # The exponent 1.19 gives each electron the right cusp at either proton.
    lambda x: (
        sum(np.log(np.exp(-1.19 * a) + np.exp(-1.19 * b)) for a, b in _to_protons(x))
        + _pair_cusp(x, 1.7)
    ),
)
HOOKE = electrons(2, lambda x: x @ x / 8 + 1 / _apart(x), lambda x: -x @ x / 4 + _pair_cusp(x, 4.0))


def _estimate(title: str, result: Any, name: str, exact: float, *at: int) -> Estimate:
    return Estimate(title, result[name].values[at], result[f"{name}_se"].values[at], exact)


def _within(title: str, model: Any, exact: float, atol: float, seed: int) -> Iterator[Finding]:
    """`eigenvalue_error` is about two standard errors, so twice it is the usual four."""
    found = moran.eigenvalue(model, atol=atol, seed=seed)
    error = found.eigenvalue_error.item()
    yield Estimate(f"{title}, to {atol:g}", found.eigenvalue.item(), error / 2, exact)
    yield Bounded(f"{title}: error over tolerance", error / atol, most=1)


@problem(quick=True)
def ornstein_uhlenbeck_ground_state() -> Iterator[Finding]:
    """dX = -theta X dt + dW with V = x^2: the eigenvalue, both averages of x^2, and derivatives."""
    found = moran.eigenvalue(
        QUADRATIC, atol=1e-3, derivatives="theta", order=2, observe={"x2": np.square}, seed=1
    )
    yield _estimate("eigenvalue", found, "eigenvalue", QUADRATIC_RATE)
    yield _estimate("x^2, quasi-stationary", found, "x2", QUADRATIC_RATE)
    yield _estimate("x^2, h-process", found, "x2_h", 1 / np.sqrt(12))
    yield _estimate("first derivative in theta", found, "gradient", (3**-0.5 - 1) / 2, 0)
    yield _estimate("second derivative in theta", found, "hessian", 3**-1.5, 0, 0)


@problem(quick=True)
def eigenvalues_of_the_schemes() -> Iterator[Finding]:
    """The same model at dt = 0.1, against the exact eigenvalue of each discrete model."""
    for scheme, exact in (("euler", 0.3848052057), ("weak2", 0.3646522955)):
        found = moran.eigenvalue(QUADRATIC, t_end=500, dt=0.1, scheme=scheme, seed=2)
        yield _estimate(scheme, found, "eigenvalue", exact)


@problem(quick=False)
def ground_states_in_one_dimension() -> Iterator[Finding]:
    """Brownian motion in six wells, and the Ornstein-Uhlenbeck problem to four decimals."""
    wells = {
        "harmonic": (lambda x: x**2 / 2, 0.5, 1e-3),
        "quartic": (lambda x: x**4, QUARTIC_RATE, 1e-3),
        "double well": (lambda x: (x**2 - 1) ** 2, 0.8695809189, 2e-3),
        "Morse": (lambda x: 8 * (1 - np.exp(-x)) ** 2, 1.875, 3e-3),
        "Poschl-Teller": (lambda x: -3 / np.cosh(x) ** 2, -2.0, 2e-3),
        "|x|": (lambda x: abs(x), 0.8086165175, 1e-3),
    }
    for seed, (title, (potential, exact, atol)) in enumerate(wells.items()):
        yield from _within(title, moran.FeynmanKac(BROWNIAN, potential), exact, atol, seed)
    yield from _within("Ornstein-Uhlenbeck", QUADRATIC, QUADRATIC_RATE, 1e-4, 6)


@problem(quick=False)
def atoms_and_molecules() -> Iterator[Finding]:
    """Ground energies in hartrees, by guided diffusion Monte Carlo."""
    yield from _within("hydrogen", HYDROGEN, -0.5, 1e-3, 1)
    yield from _within("helium", HELIUM, HELIUM_ENERGY, 1e-3, 2)
    yield from _within("hydrogen molecule", MOLECULE, -1.1744757142, 2e-3, 3)
    yield from _within("Hooke's atom", HOOKE, 2.0, 1e-3, 4)


@problem(quick=False)
def escape_rates() -> Iterator[Finding]:
    """Diffusions killed at flat and curved walls, and the derivative in a wall's place."""
    skewed = moran.Diffusion(0.0, [[1, 0], [0.5, 2]], [0.0, 0.0])
    ellipse = lambda x: x[0] ** 2 + (x[1] - x[0] / 2) ** 2 / 4 < 1
    unit = lambda x: (x > 0) & (x < 1)
    cases = {
        "disc": (moran.Diffusion(0.0, 1.0, [0.0, 0.0]), lambda x: x @ x < 1, DISC_RATE),
        "ellipse": (skewed, ellipse, DISC_RATE),
        "interval with drift": (moran.Diffusion(1.0, 1.0, 0.5), unit, (np.pi**2 + 1) / 2),
        "Ornstein-Uhlenbeck in (-1, 1)": (OU, lambda x: (x > -1) & (x < 1), OU_BETWEEN_WALLS_RATE),
    }
    yield from _within("interval", INTERVAL, np.pi**2 / 2, 3e-3, 0)
    for seed, (title, (process, domain, exact)) in enumerate(cases.items(), 1):
        model = moran.FeynmanKac(process, domain=domain)
        yield from _within(title, model, exact, round(exact / 1000, 3), seed)
    found = moran.eigenvalue(INTERVAL, atol=1e-2, derivatives="length", seed=5)
    yield _estimate("derivative in the interval's length", found, "gradient", -(np.pi**2), 0)


@problem(quick=False)
def decay_of_chains() -> Iterator[Finding]:
    """Extinction of an SIS epidemic in 20 people, and three-state chains in both kinds of time."""
    found = moran.eigenvalue(SIS, atol=2e-4, derivatives="beta", observe={"ill": abs}, seed=1)
    yield _estimate("SIS extinction rate", found, "eigenvalue", SIS_RATE)
    yield _estimate("SIS quasi-stationary mean", found, "ill", 5.9546866887)
    slope = (sis_rate(1.5 + 1e-5) - sis_rate(1.5 - 1e-5)) / 2e-5
    yield _estimate("SIS derivative in the infection rate", found, "gradient", slope, 0)
    yield from _within("discrete chain", THREE_STATES, THREE_STATES_RATE, 2e-4, 2)
    chain = moran.FiniteChain([[-1, 1, 0], [0.5, -1.5, 1], [1, 2, -3]], [1, 0, 0])
    model = moran.FeynmanKac(chain, lambda x: np.array([1, -0.5, 2])[x])
    yield from _within("continuous chain", model, 0.1923323570, 5e-4, 3)


def sis_rate(beta: float) -> float:
    ill = np.arange(1, 21)
    up = beta * ill * (20 - ill) / 20
    generator = np.diag(up[:-1], 1) + np.diag(ill[1:], -1) - np.diag(up + ill)
    return -np.linalg.eigvals(generator).real.max()
