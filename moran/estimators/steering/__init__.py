"""Steer particles toward Gaussian readings that are too sharp for them to hit by chance.

A Gaussian filter runs ahead of the particles (`legs`). It is deterministic, and only advises. Where
it predicts that a reading will leave few particles with weight, it linearises the leg from the
reading before and runs back along it, which gives each step a look-ahead: roughly, the likelihood
of the coming reading given the state (`factors`). Selection then favours the particles with a good
look-ahead, and each step's noise is drawn given it (`tilt`). The weights correct for both exactly,
so poor advice can cost variance, but never adds bias.

What is done on a leg depends on the model and on the data up to the leg's end, and not on the seed.
"""

from collections.abc import Sequence

import numpy as np

from discretization.records import Observed
from discretization.stages import Staging
from moran.estimators.steering.plan import plan
from moran.estimators.steering.probes import probes_of
from moran.estimators.steering.records import Steered, memento_of
from moran.estimators.steering.start import start_of
from moran.estimators.steering.tilt import detour_of, opening_of
from moran.models.readings import GaussianRecord

__all__ = ["Steered", "memento_of", "steered"]


def steered(
    staging: Staging,
    observed: Sequence[Observed],
    compile: bool | None,
    memento: np.ndarray | None = None,
) -> Staging:
    """`staging`, with detours toward the readings that need them. Other steps stay as they are.

    Args:
        staging: The model with its data.
        observed: Its observations.
        compile: False if nothing may be compiled, and so nothing is steered.
        memento: `memento_of` an earlier run, from whose end this one carries on.
    """
    records = [record for record in observed if isinstance(record, GaussianRecord)]
    if not records or compile is False or (memento is not None and not memento.size):
        return staging
    probes = probes_of(staging, records)
    if probes is None:
        return staging
    law, draw = start_of(staging, probes.tracer) if memento is None else (memento, None)
    found = plan(staging, records, probes, law)
    return Steered(
        **vars(staging),
        opening=None if draw is None or found.first is None else opening_of(draw, found.first),
        detour=detour_of(staging.move, found.steps, found.ahead) if len(found.steps) else None,
        memento=found.law,
    )
