"""McKean-Vlasov models, whose particles interact through `law`."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

import moran
from validation.coverage import coverage
from validation.findings import Finding, problem
from validation.repeats import reported

HERD = moran.Diffusion(lambda x, law, pull=0.5: pull * law.mean(lambda y: y) - x, 1.0, 1.0)


def _exact_herd(n_steps: int, dt: float, pull: float, quadratic: float) -> dict[str, float]:
    """The Euler model of `HERD` with V = quadratic x^2 stays Gaussian."""
    log_z, mean, variance = 0.0, 1.0, 0.0
    for _ in range(n_steps):
        shrink = 1 / (1 + 2 * quadratic * dt * variance)
        log_z += np.log(shrink) / 2 - quadratic * dt * shrink * mean**2
        mean = (1 - dt) * shrink * mean + pull * dt * mean
        variance = (1 - dt) ** 2 * shrink * variance + dt
    return {"log_z": log_z, "x_mean": mean, "square": variance + mean**2}


@problem(quick=True)
def linear_mean_field() -> Iterator[Finding]:
    """dX = (0.5 E[X] - X) dt + dW from 1, at t = 1.

    With dt = 0.004 against the closed form, and that much bias allowed; as a `DiscreteModel` with
    dt = 0.1; and with the potential x^2, where E is under the weighted law.
    """
    options: dict[str, Any] = {"observe": {"square": np.square}, "n_particles": 100_000, "seed": 1}
    end = moran.simulate(HERD, 1, dt=0.004, **options).isel(time=-1)
    yield from reported(end, "x_mean", 0.6065306597, bias=0.004)
    yield from reported(end, "square", 0.4323323584 + 0.6065306597**2, bias=0.004)
    step = lambda x, rng, law: rng.normal(0.9 * x + 0.05 * law.mean(lambda y: y), np.sqrt(0.1))
    end = moran.simulate(moran.DiscreteModel(1.0, step), 10, **options).isel(time=-1)
    for name in ("x_mean", "square"):
        yield from reported(end, name, _exact_herd(10, 0.1, 0.5, 0)[name], "in steps")
    end = moran.simulate(moran.FeynmanKac(HERD, np.square), 3, dt=0.1, **options).isel(time=-1)
    for name, truth in _exact_herd(30, 0.1, 0.5, 1).items():
        yield from reported(end, name, truth, "with a potential, t = 3")


@problem(quick=True)
def kuramoto() -> Iterator[Finding]:
    """dX = 2 E[sin(Y - X)] dt + dW from 0. In the long run r = |E exp(iX)| is I_1(4r) / I_0(4r).

    It is read at t = 6 as r^2 = E cos(X - Y). The step is 0.005, and that much bias is allowed.
    """

    def drift(x: Any, law: Any) -> Any:
        return 2 * (law.mean(np.sin) * np.cos(x) - law.mean(np.cos) * np.sin(x))

    observe = {
        "r_squared": lambda x, law: law.mean(np.cos) * np.cos(x) + law.mean(np.sin) * np.sin(x)
    }
    result = moran.simulate(
        moran.Diffusion(drift, 1.0, 0.0), 6, observe=observe, dt=0.005, n_particles=100_000, seed=1
    )
    yield from reported(result.isel(time=-1), "r_squared", 0.8314620248**2, bias=0.005)


@problem(quick=False)
def mean_field_coverage() -> Iterator[Finding]:
    """dX = (0.9 E[X] - X) dt + dW with dt = 0.25, to t = 3 and 50, with and without V = x^2.

    The interaction makes the variance of the mean several times that of independent particles.
    """
    for quadratic, end in product((0, 1), (3, 50)):
        model = moran.FeynmanKac(HERD, np.square) if quadratic else HERD
        options: Any = {"dt": 0.25, "params": {"pull": 0.9}, "observe": {"square": np.square}}
        answer = _exact_herd(4 * end, 0.25, 0.9, quadratic)
        truths = {k: (k, -1, v) for k, v in answer.items() if quadratic or k != "log_z"}
        call = partial(moran.simulate, model, end, times=[end], **options)
        yield from coverage(f"V = {quadratic} x^2, t = {end}", call, truths)
