"""The error bars of jump processes, events, walls, guides and discrete models, over many seeds."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from scipy import stats

import moran
from discretization import exact
from validation.coverage import Truths, coverage
from validation.findings import Bounded, problem

RATES = np.array([[-1, 1, 0], [0.5, -1.5, 1], [1, 2, -3]])
CHAIN = moran.FiniteChain(RATES, 0)
OU = moran.Diffusion(lambda x: -x, 1.0, 0.5)


def last(answer: xr.Dataset, *names: str) -> Truths:
    """Each of these variables, at the last time if it has times."""
    places: dict[str, Any] = {name: -1 if answer[name].dims else () for name in names}
    return {name: (name, at, answer[name].values[at]) for name, at in places.items()}


def birth_and_death(births: np.ndarray, deaths: np.ndarray) -> np.ndarray:
    """The generator of a chain with these rates by state, less those that would leave the ends."""
    jumps = np.diag(births[:-1], 1) + np.diag(deaths[1:], -1)
    return jumps - np.diag(jumps.sum(axis=1))


def flow_to(end: float, model: Any, **options: Any) -> Any:
    return partial(moran.simulate, model, end, times=[end], **options)


@problem(quick=False)
def weighted_chain() -> Iterator[Bounded]:
    """A chain of three states with V = (1, -0.5, 2), to t = 2 and 20."""
    potential = np.array([1, -0.5, 2])
    model = moran.FeynmanKac(CHAIN, lambda x: potential[x])
    for end in (2, 20):
        answer = exact.chain_flow(RATES, [1, 0, 0], [end], potential=potential)
        yield from coverage(f"t = {end}", flow_to(end, model), last(answer, "log_z", "x_mean"))


@problem(quick=False)
def killed_epidemic() -> Iterator[Bounded]:
    """An SIS epidemic among 10 people from 2 cases, killed when none is left, to t = 1 and 10."""
    infections = lambda i: 0.15 * i * (10 - i)
    sis = moran.JumpProcess(lambda i: [infections(i), i], [1, -1], 2)
    model, cases = moran.FeynmanKac(sis, domain=lambda i: i > 0), np.arange(1, 11)
    generator = birth_and_death(infections(cases), cases)
    for end in (1, 10):
        answer = exact.chain_flow(generator, cases == 2, [end], potential=1.0 * (cases == 1))
        truths = last(answer.assign(x_mean=answer.x_mean + 1), "log_z", "x_mean")
        yield from coverage(f"t = {end}", flow_to(end, model), truths)


@problem(quick=False)
def counted_population() -> Iterator[Bounded]:
    """Immigration at the rate 2 and deaths at the rate x / 2, with 5 and 60 Poisson counts."""
    process, sizes = moran.JumpProcess(lambda x: [2.0, 0.5 * x], [1, -1], 4), np.arange(40)
    log_density = lambda x, y: stats.poisson.logpmf(y, x + 0.5)
    counter = moran.Readings(log_density, draw=lambda x, rng: rng.poisson(x + 0.5))
    generator = birth_and_death(np.full(40, 2.0), 0.5 * sizes)
    for count in (5, 60):
        y = moran.synthetic_data(process, counter, np.arange(1, count + 1) * 0.5, seed=0).y
        answer = exact.chain_filter(generator, sizes == 4, log_density, y, t_start=0)
        call = partial(moran.particle_filter, process, counter, y, t_start=0, keep="predicted")
        truths = last(answer, "log_likelihood", "x_mean", "x_mean_predicted")
        yield from coverage(f"{count} counts", call, truths)


@problem(quick=False)
def modulated_events() -> Iterator[Bounded]:
    """The chain of three states, seen by events at the rate 0.5 + 2 x, to t = 3 and 20."""
    intensity = lambda x: 0.5 + 2 * x
    events = moran.Events(intensity)
    for end in (3, 20):
        y = moran.synthetic_data(CHAIN, events, [end], seed=0).y.values
        window: Any = {"t_start": 0, "t_end": end}
        answer = exact.markov_modulated_poisson(RATES, [1, 0, 0], intensity, y, **window)
        call = partial(moran.particle_filter, CHAIN, events, y, **window)
        yield from coverage(f"t = {end}", call, last(answer, "log_likelihood", "x_mean"))


def by_quadrature(
    kernel: Any, ends: tuple[float, float], factors: list[Any], name: str = "log_z"
) -> xr.Dataset:
    """The flow from 1/2 of a scalar chain whose steps have the weighted density `kernel(x, y)`.

    There is a step for each of the `factors`, which weighs the state at its end.
    """
    nodes, widths = np.polynomial.legendre.leggauss(400)
    mesh = np.interp(nodes, (-1, 1), ends)
    moves = kernel(np.append(0.5, mesh)[:, None], mesh) * widths * np.ptp(ends) / 2
    law, log_z = np.eye(len(moves))[0], 0.0
    for factor in factors:
        masses = law @ moves * factor(mesh)
        law, log_z = np.append(0, masses / masses.sum()), log_z + np.log(masses.sum())
    return xr.Dataset({name: log_z, "x_mean": ("time", [law[1:] @ mesh])})


def euler_density(x: Any, y: Any, decay: float, dt: float) -> Any:
    return stats.norm.pdf(y, x * (1 - decay * dt), dt**0.5)


@problem(quick=False)
def cox_process() -> Iterator[Bounded]:
    """Ornstein-Uhlenbeck under events at the rate 2 exp(x), which end steps of 0.1: 20 and 400."""
    intensity, dt = lambda x: 2 * np.exp(x), 0.1
    events = moran.Events(intensity)
    kernel = lambda x, y: euler_density(x, y, 1, dt) * np.exp(-intensity(x) * dt)
    for steps in (20, 400):
        drawn = moran.synthetic_data(OU, events, [steps * dt], dt=dt, seed=0).y.values
        places = np.ceil(drawn / dt).astype(int)
        counts = np.bincount(places, minlength=steps + 1)[1:]
        factors = [lambda x, k=k: intensity(x) ** k for k in counts]
        answer = by_quadrature(kernel, (-6, 6), factors, "log_likelihood")
        call = partial(
            moran.particle_filter, OU, events, places * dt, t_start=0, t_end=steps * dt, dt=dt
        )
        yield from coverage(f"{steps} steps", call, last(answer, "log_likelihood", "x_mean"))


@problem(quick=False)
def walls() -> Iterator[Bounded]:
    """Ornstein-Uhlenbeck in (0, 2), over 10 and 100 steps of 0.05, with and without a guide."""
    dt, inside = 0.05, lambda x: (x > 0) & (x < 2)

    def kernel(x: Any, y: Any) -> Any:
        bridge = np.expm1(-2 * x * y / dt) * np.expm1(-2 * (2 - x) * (2 - y) / dt)
        return euler_density(x, y, 1, dt) * bridge

    for steps in (10, 100):
        truths = last(by_quadrature(kernel, (0, 2), [np.ones_like] * steps), "log_z", "x_mean")
        for label, guide in {"plain": None, "guided": lambda x: np.log(x * (2 - x))}.items():
            model = moran.FeynmanKac(OU, domain=inside, log_guide=guide)
            yield from coverage(
                f"{label}, {steps} steps", flow_to(steps * dt, model, dt=dt), truths
            )


@problem(quick=False)
def smooth_guide() -> Iterator[Bounded]:
    """Ornstein-Uhlenbeck under V = x^2 and the guide -x^2 / 4, over 10 and 200 steps of 0.1."""
    model, dt = moran.FeynmanKac(OU, lambda x: x**2, log_guide=lambda x: -(x**2) / 4), 0.1

    def kernel(x: Any, y: Any) -> Any:
        local_energy = 3 / 8 * x**2 + 1 / 4
        return euler_density(x, y, 1.5, dt) * np.exp((y**2 - x**2) / 4 - local_energy * dt)

    for steps in (10, 200):
        truths = last(by_quadrature(kernel, (-6, 6), [np.ones_like] * steps), "log_z", "x_mean")
        yield from coverage(f"{steps} steps", flow_to(steps * dt, model, dt=dt), truths)


@problem(quick=False)
def discrete_model() -> Iterator[Bounded]:
    """A chain of four states with G = (1, 0.2, 0.6, 2), over 5 and 200 steps."""
    moves = [[0.6, 0.4, 0, 0], [0.2, 0.5, 0.3, 0], [0, 0.3, 0.5, 0.2], [0.3, 0, 0.4, 0.3]]
    model = moran.DiscreteModel.from_matrices([0.25] * 4, moves, [1, 0.2, 0.6, 2])
    for steps in (5, 200):
        truths = last(exact.exact_flow(model, steps), "log_z", "x_mean", "x_mean_updated")
        yield from coverage(f"{steps} steps", flow_to(steps, model, keep="updated"), truths)
