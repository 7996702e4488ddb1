"""A model's stages, with the steps at which its particles are steered."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from discretization.formulas.context import Context, Value
from discretization.staging.stages import Staging, Visits


@dataclass(frozen=True)
class Detour:
    """At some steps, `look_ahead` and `move` together stand in for the model's own move.

    `look_ahead` multiplies each weight by some h(x) just before selection, and `move` takes that
    factor out again. So the weights at every report are those of the model itself.
    """

    look_ahead: Visits
    move: Visits  # at the same steps, with the same data
    log_density: Callable[[Value, Value, Context], Value]  # of the move's density times its weight


@dataclass(frozen=True)
class Steered(Staging):
    """Everything inherited is the model's own, `log_density` included."""

    opening: Visits | None = None  # draws the first state afresh, with a weight
    detours: Sequence[Detour] = ()  # no two have a step in common
    form: Hashable = None  # equal where those two have the same formulas
    foresees: bool = False  # whether particles look to the record's end, so only Z is well covered
    memento: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
