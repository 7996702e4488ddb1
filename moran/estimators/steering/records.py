"""A model's stages, with the steps at which its particles are steered."""

from dataclasses import dataclass, field

import numpy as np

from discretization.context import Context, Value
from discretization.stages import Staging, Visits

MEDIAN_WORD = 1 << 63  # stands for a draw that is not normal, where a step is taken without noise


@dataclass(frozen=True)
class Detour:
    """At some steps, `look_ahead` and `move` together stand in for the model's own move.

    `look_ahead` multiplies each weight by some h(x) just before selection, and `move` takes that
    factor out again. So the weights at every report are those of the model itself.
    """

    look_ahead: Visits
    move: Visits  # at the same steps, with the same data


@dataclass(frozen=True)
class Steered(Staging):
    """Everything inherited is the model's own, `log_density` included."""

    opening: Visits | None = None  # draws the first state afresh, with a weight
    detour: Detour | None = None
    memento: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))

    def detour_log_density(self, x: Value, following: Value, context: Context) -> Value:
        """The log of the detour's density times its weight."""
        assert self.detour
        _, log_factor = self.detour.look_ahead.stage.apply(x, context)
        return self.log_density(x, following, context) - log_factor


def memento_of(staging: Staging) -> np.ndarray:
    """What `steered` needs to carry on from the end of this run; empty if it steers nothing."""
    return staging.memento if isinstance(staging, Steered) else np.empty((0, 0))
