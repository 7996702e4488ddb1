"""Steer particles toward Gaussian readings that are too sharp for them to hit by chance.

A Gaussian filter runs ahead of the particles (`legs`). It is deterministic, and only advises. Where
it predicts that a reading will leave few particles with weight, it linearises the leg from the
reading before and runs back along it, which gives each step a look-ahead: roughly, the likelihood
of the coming reading given the state (`advice`). Selection then favours the particles with a good
look-ahead, and each step's noise is drawn given it (`tilt`). The weights correct for both exactly,
so poor advice can cost variance, but never adds bias.

Some readings cannot be reached within their own leg, as when an outlier follows a short gap. In a
record that has such readings, the look-ahead may start a few readings earlier. In any other, what is
done on a leg depends on no data past its end. Nothing depends on the seed.
"""

from collections.abc import Sequence

import numpy as np

from discretization.continuous.records import Observed
from discretization.staging.detours import Steered
from discretization.staging.stages import Staging
from moran.estimators.steering.planning import memento_from, plan
from moran.estimators.steering.probes import probes_of
from moran.estimators.steering.start import start_of
from moran.estimators.steering.tilt import detour_of, opening_of
from moran.models.readings import GaussianRecord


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
    draw = None
    if memento is None:
        law, draw = start_of(staging, probes.tracer)
        memento = memento_from(law)
    found = plan(staging, records, probes, memento, opens=draw is not None)
    return Steered(
        **vars(staging),
        opening=opening_of(draw, found.opening, probes.affine) if draw and found.opening else None,
        detours=[detour_of(staging, aims, probes.affine) for aims in found.detours],
        memento=found.memento,
    )


def memento_of(staging: Staging) -> np.ndarray:
    """What `steered` needs to carry on from the end of this run; empty if it steers nothing."""
    return staging.memento if isinstance(staging, Steered) else np.empty((0, 0))
