"""Lyapunov exponents and large deviations."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

import moran
from validation.findings import Estimate, Finding, problem

SMOOTH: dict[str, Any] = {"scheme": "weak2", "seed": 1, "threads": 1}
OSCILLATOR = moran.Diffusion(
    lambda x: [x[1], -x[0] - 0.2 * x[1]], lambda x: [[0], [x[0]]], [1.0, 0.0]
)
OSCILLATOR_EXPONENTS = 0.0110636925, 0.0709136429, 0.2775488827  # the top one; moments 1 and 2


def finding(label: str, found: xr.Dataset, name: str, exact: float, bias: float = 0) -> Estimate:
    return Estimate(label, found[name].item(), found[f"{name}_se"].item(), exact, bias)


@problem(quick=True)
def oscillator() -> Iterator[Finding]:
    """dX1 = X2 dt, dX2 = -(X1 + 0.2 X2) dt + X1 dW, which its noise makes unstable."""
    found = moran.lyapunov(
        OSCILLATOR, moments=[1, 2], t_end=100, dt=0.04, n_particles=4000, **SMOOTH
    )
    yield finding("top exponent", found, "exponent", OSCILLATOR_EXPONENTS[0])
    for p, exact in enumerate(OSCILLATOR_EXPONENTS[1:], 1):
        yield finding(f"moment {p}", found.sel(moment=p), "moment_exponent", exact)


@problem(quick=False)
def lorenz() -> Iterator[Finding]:
    """Lorenz-63 without noise. The published exponent has four decimals, of which three are sure."""
    process = moran.Diffusion(
        lambda x: [10 * (x[1] - x[0]), x[0] * (28 - x[2]) - x[1], x[0] * x[1] - 8 / 3 * x[2]],
        0,
        [1.0, 1.0, 1.0],
    )
    found = moran.lyapunov(process, t_end=1000, dt=0.002, n_particles=1000, **SMOOTH)
    yield finding("top exponent", found, "exponent", 0.9056, 1e-4)


@problem(quick=False)
def nonlinear_noise() -> Iterator[Finding]:
    """X = sinh(Y), for dY = -Y dt + dW. A change of coordinates keeps the exponents -1 and -p."""
    stretch = lambda x: np.sqrt(1 + x**2)
    process = moran.Diffusion(
        lambda x: -np.arcsinh(x) * stretch(x), stretch, 0.0, calculus="stratonovich"
    )
    found = moran.lyapunov(process, moments=1, t_end=100, dt=0.01, n_particles=4000, **SMOOTH)
    yield finding("top exponent", found, "exponent", -1)
    yield finding("moment 1", found, "moment_exponent", -1)


@problem(quick=True)
def time_average() -> Iterator[Finding]:
    """The time average of x^2 for OU: SCGF = (1 - sqrt(1 - 2 s)) / 2, I(z) = (2 z - 1)^2 / (8 z)."""
    process, tilts = moran.Diffusion(lambda x: -x, 1, 0.0), [-1.0, 0.0, 0.2]
    found = moran.large_deviations(
        process, tilts, density=lambda x: x**2, t_end=50, dt=0.04, n_particles=5000, **SMOOTH
    )
    for s in tilts:
        root, at = np.sqrt(1 - 2 * s), found.sel(s=s)
        z = 1 / (2 * root)
        yield finding(f"SCGF({s})", at, "scgf", (1 - root) / 2)
        yield finding(f"tilted mean at {s}", at, "tilted_mean", z)
        yield finding(f"rate at {s}", at, "rate_function", (2 * z - 1) ** 2 / (8 * z))


@problem(quick=False)
def area() -> Iterator[Finding]:
    """The integral of x dy - y dx for OU in the plane: SCGF = 1 - sqrt(1 - s^2)."""
    process = moran.Diffusion(lambda x: -x, 1, [0.0, 0.0])
    found = moran.large_deviations(
        process, 0.4, current=lambda x: [-x[1], x[0]], t_end=100, dt=0.02, **SMOOTH
    )
    yield finding("SCGF(0.4)", found, "scgf", 1 - np.sqrt(0.84))
    yield finding("tilted mean", found, "tilted_mean", 0.4 / np.sqrt(0.84))


@problem(quick=False)
def exclusion_process() -> Iterator[Finding]:
    """All hops of five particles on a ring of ten sites, each moving right at rate 1 if it can."""
    sites = np.eye(10, dtype=int)
    process = moran.JumpProcess(
        lambda x: x * (1 - np.roll(x, -1)), np.roll(sites, 1, axis=1) - sites, [1, 0] * 5
    )
    found = moran.large_deviations(process, [0, 0.5], current=1, t_end=100, seed=1, threads=1)
    yield finding("mean current", found.sel(s=0), "tilted_mean", 25 / 9)
    yield finding("SCGF(0.5)", found.sel(s=0.5), "scgf", 1.9513307202)
