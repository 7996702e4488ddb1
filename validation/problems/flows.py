"""Feynman-Kac flows of diffusions, against closed forms."""

from collections.abc import Iterator

import numpy as np

import moran
from discretization import discretize, exact
from validation import cases
from validation.findings import Finding, Order, problem
from validation.repeats import average, final_populations, over_seeds, reported


@problem(quick=True)
def ornstein_uhlenbeck_flow() -> Iterator[Finding]:
    """dX = -X dt + dW from 1, with V = x^2: the mass, mean and second moment at t = 1.

    A coarse step is held to the exact flow of the Euler model, and a fine one to the closed form,
    with a bias of dt allowed.
    """
    for dt, stepped in [(0.1, True), (0.002, False)]:
        truth = exact.ou_flow(cases.LINEAR_OU, [1], quadratic=1.0, dt=dt if stepped else None)
        truth["square"] = truth.x_variance + truth.x_mean**2
        result = cases.harmonic(1, dt)[0](
            observe={"square": np.square}, n_particles=200_000, seed=1
        )
        for name in ("log_z", "x_mean", "square"):
            yield from reported(result, name, truth[name], f"dt = {dt}", 0 if stepped else dt)


@problem(quick=True)
def ornstein_uhlenbeck_semigroup() -> Iterator[Finding]:
    """P_t^V f(x) for V = x^2 and f = 1, x and x^2, at x = -1 and 0.5 and t = 0.5 and 2.

    The step is 0.004, and a quarter of that is allowed as bias.
    """
    x, t = [-1.0, 0.5], [0.5, 2.0]
    for power in range(3):
        result = moran.semigroup(
            cases.HARMONIC, lambda x, k=power: x**k, x, t, dt=0.004, n_particles=30_000, seed=power
        )
        truth = exact.ou_semigroup(cases.LINEAR_OU, x, t, power=power, quadratic=1.0)
        yield from reported(result, "expectation", truth.expectation, f"f = x^{power}", 0.001)


@problem(quick=True)
def ornstein_uhlenbeck_eigenvalue() -> Iterator[Finding]:
    """The eigenvalue for V = x^2 is (sqrt(3) - 1) / 2, and 0.3848052 for Euler steps of 0.1."""
    coarse = moran.eigenvalue(cases.HARMONIC, t_end=200, dt=0.1, seed=1)
    yield from reported(coarse, "eigenvalue", 0.3848052057, "Euler model")
    fine = moran.eigenvalue(cases.HARMONIC, t_end=60, dt=0.004, seed=2)
    yield from reported(fine, "eigenvalue", cases.HARMONIC_RATE, "dt = 0.004", bias=0.001)


@problem(quick=True)
def flow_order_in_dt() -> Iterator[Finding]:
    """The errors of Euler's log Z and variance at t = 1, against the closed form, fall like dt."""
    steps = [0.2, 0.1, 0.05, 0.025]
    ends = [cases.harmonic(1, dt)[0](n_particles=10**6, seed=1) for dt in steps]
    for name, truth in {"log_z": np.log(0.5471017888), "x_variance": 0.3516193319}.items():
        yield Order(f"{name} against dt", steps, [end[name].item() - truth for end in ends], 1, 0.2)


@problem(quick=True)
def flow_order_in_particles() -> Iterator[Finding]:
    """The root mean squared error of the mean, over 40 times and 10 seeds, falls like 1 / sqrt(N)."""
    sizes, times = [100, 1000, 10_000], np.arange(1, 41)
    truth = exact.ou_flow(cases.LINEAR_OU, times, quadratic=1.0, dt=0.1).x_mean.values
    call = cases.harmonic(40, 0.1)[0]
    runs = [over_seeds(call, 10, ["x_mean"], times=times, n_particles=n) for n in sizes]
    errors = [np.sqrt(np.mean((run["x_mean"] - truth) ** 2)) for run in runs]
    yield Order("x_mean against N", sizes, errors, -0.5, 0.05)


@problem(quick=False)
def unbiased_with_few_particles() -> Iterator[Finding]:
    """E[Z] at N = 2, 3 and 10 for V = x^2, to t = 4 in steps of 0.25.

    The default rule goes through the public call. All four rules then run the discretized model.
    """
    call, truth = cases.harmonic(4, 0.25)
    z, model = np.exp(truth.log_z.item()), discretize(cases.HARMONIC, 0.25)
    for n in (2, 3, 10):
        yield average(
            f"simulate, N = {n}",
            np.exp(over_seeds(call, 1000, ["log_z"], n_particles=n)["log_z"]),
            z,
        )
        for rule in moran.selection.RULES:
            weights = final_populations(model, 16, n, rule, 3000)[1]
            yield average(f"{rule}, N = {n}", weights.mean(axis=1), z)


@problem(quick=False)
def one_particle_likelihood() -> Iterator[Finding]:
    """One particle, one reading y = 1 of Brownian motion at t = 1: the likelihood is unbiased."""
    process, readings = moran.Diffusion(0.0, 1.0, 0.0), moran.Readings.gaussian(lambda x: x, 1.0)
    call = lambda **options: moran.particle_filter(process, readings, ([1], [1]), **options)
    runs = over_seeds(call, 1000, ["log_likelihood"], t_start=0, dt=1, n_particles=1)
    yield average("likelihood", np.exp(runs["log_likelihood"]), 0.219696)


@problem(quick=True)
def classical_functionals() -> Iterator[Finding]:
    """Three values of Z from the literature on Brownian functionals and bond prices.

    Cameron-Martin: V = x^2 / 2, t = 1. The arcsine law: V = 1 where x > 0, t = 1. A
    Cox-Ingersoll-Ross bond: dX = 0.5 (0.06 - X) dt + 0.15 sqrt(X) dW from 0.04, V = x, t = 5.
    Each takes 500 steps, and a bias of 1 / 500 is allowed, or a tenth of that for the bond.
    """
    brownian = moran.Diffusion(0.0, 1.0, 0.0)
    rate = moran.Diffusion(lambda x: 0.5 * (0.06 - x), lambda x: 0.15 * np.sqrt(max(x, 0)), 0.04)
    for name, model, t, z, bias in [
        ("Cameron-Martin", moran.FeynmanKac(brownian, lambda x: x**2 / 2), 1, 0.8050181822, 2e-3),
        ("arcsine", moran.FeynmanKac(brownian, lambda x: x > 0), 1, 0.6450352704, 2e-3),
        ("bond", moran.FeynmanKac(rate, lambda x: x), 5, 0.7724089003, 2e-4),
    ]:
        result = moran.simulate(model, t, times=[t], dt=t / 500, n_particles=50_000, seed=1)
        yield from reported(result.isel(time=0), "log_z", np.log(z), name, bias)
