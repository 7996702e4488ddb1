"""Models that no peer can run, beside a plain vectorised NumPy version of the same steps."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import j1

import moran
from benchmarks.by_hand import numpy_flow
from benchmarks.harness import best_of_three, markdown_table

DT = 0.01


def kuramoto(x: Any, law: Any) -> Any:
    return 2 * (law.mean(np.sin) * np.cos(x) - law.mean(np.cos) * np.sin(x))


def numpy_euler(drift: Callable[[np.ndarray], np.ndarray]) -> Callable[[int, int], float]:
    def run(n: int, steps: int) -> float:
        rng, x = np.random.default_rng(0), np.ones(n)
        for _ in range(steps):
            x += drift(x) * DT + DT**0.5 * rng.standard_normal(n)
        return x.mean()

    return run


def numpy_kuramoto(x: np.ndarray) -> np.ndarray:
    sine, cosine = np.sin(x), np.cos(x)
    return 2 * (sine.mean() * cosine - cosine.mean() * sine)


def bridge_step(x: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Brownian motion in (0, 2), with the bridge correction."""
    new = np.clip(x + DT**0.5 * rng.standard_normal(len(x)), 0, 2)
    return new, np.expm1(-2 / DT * x * new) * np.expm1(-2 / DT * (2 - x) * (2 - new))


def brownian(drift: Any) -> moran.Diffusion:
    return moran.Diffusion(drift, 1.0, 1.0)


def cases() -> dict[str, tuple[Any, Callable[[int, int], float]]]:
    return {
        "no interaction, for comparison": (brownian(lambda x: -x), numpy_euler(lambda x: -x)),
        "linear McKean-Vlasov": (
            brownian(lambda x, law: -x + 0.5 * law.mean(lambda y: y)),
            numpy_euler(lambda x: -x + 0.5 * x.mean()),
        ),
        "a sine drift, for comparison": (
            brownian(lambda x: np.cos(x) - 2 * np.sin(x)),
            numpy_euler(lambda x: np.cos(x) - 2 * np.sin(x)),
        ),
        "Kuramoto": (brownian(kuramoto), numpy_euler(numpy_kuramoto)),
        "walls with the bridge correction": (
            moran.FeynmanKac(brownian(0), domain=lambda x: (x > 0) & (x < 2)),
            partial(numpy_flow, bridge_step, 1.0),
        ),
        "a `vectorized` Bessel drift": (
            brownian(moran.vectorized(lambda x: -j1(x))),
            numpy_euler(lambda x: -j1(x)),
        ),
    }


def compare(model: Any, by_hand: Callable[[int, int], float], n: int) -> list[float]:
    steps = 20_000_000 // n
    options: Any = {"dt": DT, "n_particles": n, "seed": 1}
    runs = [
        lambda: by_hand(n, steps),
        lambda: moran.simulate(model, steps * DT, **options).log_z[-1],
    ]
    theirs, ours = (best_of_three(run, n * steps).ns_per_particle_step for run in runs)
    return [theirs, ours, theirs / ours]


def report() -> str:
    rows = [
        [name, n, *compare(*case, n)] for name, case in cases().items() for n in (1_000, 100_000)
    ]
    return markdown_table(["ns per particle-step", "N", "NumPy", "moran", "ratio"], rows)
