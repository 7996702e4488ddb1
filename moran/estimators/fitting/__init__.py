"""Maximise a log-likelihood that can only be sampled, with noise and without derivatives.

Each round scatters cheap filter runs over a `Region` and regresses a polynomial `Surface` on them.
`climb` moves the region to the peak and gives it the peak's shape. `refine` then pools runs of
rising size until the peak's place and curvature are known well enough. Nothing here knows of models.
"""

from collections.abc import Iterator

import numpy as np

from moran.estimators.fitting.climb import climb
from moran.estimators.fitting.refine import refine
from moran.estimators.fitting.region import Box, Region
from moran.estimators.fitting.runs import Objective, Progress, Runs

__all__ = ["Box", "Objective", "Progress", "Runs", "maximise"]


def maximise(
    objective: Objective,
    guess: np.ndarray,
    box: Box,
    atol: float,
    most_particles: int,
    rng: np.random.Generator,
) -> Iterator[Progress]:
    """Yield the best answer so far after each round, so that the caller may stop at any."""
    region, n = yield from climb(objective, Region.around(guess, box), most_particles, rng)
    if region is not None:
        yield from refine(objective, region, n, atol, most_particles, rng)
