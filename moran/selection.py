"""Selection rules. `selection=` takes a rule's name, or one of these records to set its option.

Under every rule the estimate of Z is exactly unbiased, at any number of particles.
"""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from moran.engine.native import layout


def _check_fraction(threshold: Any) -> None:
    if not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
        raise ValueError(f"threshold must be a number from 0 to 1, but is {threshold!r}")


@dataclass(frozen=True)
class WeightedMoran:
    """`"weighted_moran"`, the default. Light particles jump onto heavy ones when their clocks ring.

    Args:
        threshold: Clocks are read when the effective sample size falls below this fraction of N.
            0.9 suits potentials, but not filters; 0 turns selection off.
    """

    threshold: float = 0.7

    def __post_init__(self) -> None:
        _check_fraction(self.threshold)

    def engine_settings(self) -> dict[str, float]:
        return {"rule": layout.WEIGHTED, "threshold": self.threshold, "epsilon": np.nan}


@dataclass(frozen=True)
class Moran:
    """`"moran"`, the textbook process: equal weights, and clocks read at every step.

    A particle survives with probability epsilon G, and otherwise copies one drawn in proportion to
    G. With a continuous sensor its variance grows as dt shrinks.

    Args:
        epsilon: A constant with epsilon G <= 1, for the accept-reject kernel. By default it is
            1 / max G over the population, which moves the fewest particles.
    """

    epsilon: float | None = None

    def __post_init__(self) -> None:
        epsilon: Any = self.epsilon
        if epsilon is not None and not (isinstance(epsilon, Real) and 0 <= float(epsilon) < np.inf):
            raise ValueError(f"epsilon must be a finite number, at least 0, but is {epsilon!r}")

    def engine_settings(self) -> dict[str, float]:
        epsilon = np.nan if self.epsilon is None else self.epsilon
        return {"rule": layout.ACCEPT_REJECT, "threshold": np.inf, "epsilon": epsilon}


@dataclass(frozen=True)
class Multinomial:
    """`"multinomial"`: every particle is drawn afresh at every step, as `Moran(epsilon=0)`."""

    def engine_settings(self) -> dict[str, float]:
        return Moran(0.0).engine_settings()


@dataclass(frozen=True)
class Systematic:
    """`"systematic"` resampling, as most particle filters do it.

    Args:
        threshold: It acts when the effective sample size falls below this fraction of N.
    """

    threshold: float = 0.5

    def __post_init__(self) -> None:
        _check_fraction(self.threshold)

    def engine_settings(self) -> dict[str, float]:
        return {"rule": layout.SYSTEMATIC, "threshold": self.threshold, "epsilon": np.nan}


Rule = WeightedMoran | Moran | Multinomial | Systematic
RULES: dict[str, type[Rule]] = {
    "weighted_moran": WeightedMoran,
    "moran": Moran,
    "multinomial": Multinomial,
    "systematic": Systematic,
}


def rule_from(selection: Any) -> Rule:
    if isinstance(selection, Rule):
        return selection
    if not isinstance(selection, str) or selection not in RULES:
        raise ValueError(
            f"selection must be one of {list(RULES)} or a record from moran.selection, "
            f"but is {selection!r}"
        )
    return RULES[selection]()
