"""The records to which stated models lower themselves. `discretize` knows nothing else of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np

from discretization.context import Context, Field, Value
from discretization.functions import ModelFunction
from discretization.initial import Initial


@dataclass(frozen=True)
class Dynamics:
    """dX = drift dt + noise dW in Ito's sense, weighted by exp(-int potential dt)."""

    initial: Initial
    drift: Field
    noise: Field  # a number, a vector of independent levels, or a matrix
    functions: tuple[ModelFunction, ...]  # all of the user's, for their parameters
    names: tuple[str, ...] | None = None
    project: Field | None = None
    potential: Field | None = None
    integer: bool = False  # whether states are counts
    domain: Field | None = None  # a condition; a particle is killed where it fails
    log_guide: Field | None = None  # u, if drift and potential are those guided by exp(u)
    reactions: Any = None  # the jumps, if there are any

    def lower(self) -> Self:
        return self


@dataclass(frozen=True)
class Held:
    """Each row of values holds from its time until the next."""

    times: np.ndarray
    values: np.ndarray  # (times,) or (times, columns)

    def at(self, t: np.ndarray) -> np.ndarray:
        return self.values[np.searchsorted(self.times, t, "right") - 1]


@dataclass(frozen=True)
class Observed:
    """An observation with its record. Its formulas take `(x, y, context)`.

    `log_weight` applies at each of `times` whose row of `data` is not all NaN, and `after` maps the
    state once such a time is past. `potential` acts at all times, with y from `held`.
    """

    functions: tuple[ModelFunction, ...]
    times: np.ndarray
    data: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    log_weight: Callable[[Value, Value, Context], Value] | None = None
    after: Field | None = None
    held: Held | None = None
    potential: Callable[[Value, Value, Context], Value] | None = None

    def lower(self, data: Any, t_start: float, names: tuple[str, ...] | None) -> Self:
        return self


class StatedModel(Protocol):
    def lower(self) -> Dynamics: ...


class StatedObservation(Protocol):
    def lower(self, data: Any, t_start: float, names: tuple[str, ...] | None) -> Observed: ...
