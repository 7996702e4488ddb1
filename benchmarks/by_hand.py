"""What a user would write in vectorised NumPy, where no peer does the job."""

from collections.abc import Callable
from typing import Any

import numpy as np

Step = Callable[[np.ndarray, np.random.Generator], tuple[np.ndarray, np.ndarray]]


def numpy_flow(step: Step, start: Any, n: int, steps: int) -> float:
    """log Z, with systematic resampling when the effective sample size halves, and no error bar.

    `step` gives the next states, with the particles along the last axis, and their weights.
    """
    rng, weight, log_z = np.random.default_rng(0), np.ones(n), 0.0
    x = np.repeat(np.asarray(start)[..., None], n, axis=-1)
    for _ in range(steps):
        x, gain = step(x, rng)
        weight *= gain
        if weight.sum() ** 2 < 0.5 * n * (weight @ weight):
            edges = np.floor(np.cumsum(weight) / weight.sum() * n + rng.random()).clip(max=n)
            x = np.repeat(x, np.diff(edges.astype(int), prepend=0), axis=-1)
            log_z, weight = log_z + np.log(weight.mean()), np.ones(x.shape[-1])
    return log_z + np.log(weight.mean())
