"""Numeric stamps that a plain cast to float64 would get wrong.

A float32 stamp is only the nearest it could get to a time: 0.1 widens to 0.10000000149, and a report
at 0.1 would come just before its reading. So it is read as the decimal that it prints as, and meets
any other stamp of the call that it cannot be told from.

Whole numbers past 2^53, such as counts of nanoseconds, have more digits than a float64. They are
counted from the start before they become floats.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from discretization.checks import as_printed
from discretization.staging.grid import distinct, rounding_at

LARGEST_EXACT = 2**53
BLUR = 0.01  # the most that rounding may take of the usual gap between stamps


class Marks(NamedTuple):
    """Model times, and how far each may lie from the time that was meant; None if they are exact."""

    t: np.ndarray
    slack: np.ndarray | None = None


def is_rounded(stamps: pd.Index, offset: int) -> bool:
    """Whether these numbers have fewer digits than the model times that they stand for."""
    return stamps.dtype == np.float32 or (offset != 0 and stamps.dtype.kind == "f")


def has_long_counts(stamps: pd.Index) -> bool:
    """Whether there are whole numbers that a float64 may not hold."""
    whole = stamps.dtype.kind in "iu" and stamps.notna().any()
    return whole and max(int(stamps.max()), -int(stamps.min())) > LARGEST_EXACT


def marks_of(stamps: pd.Index, offset: int, name: str) -> Marks:
    """Finite numbers counted from `offset`, refused if rounding has lost their spacing."""
    values = stamps.to_numpy()
    if values.dtype.kind in "iu":
        t = _counted_from(values, offset)
        _refuse_merged(values, t, name)
        return Marks(t)
    printed = as_printed(values).astype(float)
    t = printed - float(offset) - (offset - int(float(offset))) + 0.0
    if not is_rounded(stamps, offset) or not len(t):
        return Marks(t)
    units, gap = np.spacing(np.abs(values)).astype(float), _usual_gap(t)
    if values.dtype == np.float32:
        _refuse_blurred(printed, units.max(), gap, name)
    # Arithmetic in float32 strays by up to two units, but round stamps may be closer than that.
    return Marks(t, np.maximum(np.minimum(2 * units, 2 * BLUR * gap), np.abs(printed - values)))


def snapped(own: Marks, others: Sequence[Marks]) -> Marks:
    """`own`, each moved to the first of `others` that only rounding keeps it from.

    Two times meet only if each is the nearest to the other, so distinct ones stay distinct.
    """
    t, free = own.t.copy(), np.ones(len(own.t), bool)
    for other in others:
        if (own.slack is None and other.slack is None) or not (len(t) and len(other.t)):
            continue
        nearest = _nearest(other.t, own.t)
        target = other.t[nearest]
        slack = np.maximum(
            0.0 if own.slack is None else own.slack,
            0.0 if other.slack is None else other.slack[nearest],
        )
        mutual = own.t[_nearest(own.t, target)] == own.t
        meets = free & mutual & (np.abs(target - own.t) <= slack)
        t[meets], free = target[meets], free & ~meets
    return Marks(t, own.slack)


def _nearest(among: np.ndarray, t: np.ndarray) -> np.ndarray:
    """For each of `t`, the position of the closest of `among`."""
    order = np.argsort(among, kind="stable")
    after = np.searchsorted(among[order], t).clip(max=len(order) - 1)
    low, high = order[(after - 1).clip(min=0)], order[after]
    return np.where(t - among[low] < among[high] - t, low, high)


def _counted_from(values: np.ndarray, offset: int) -> np.ndarray:
    """In two halves, so that nothing overflows and only the difference is rounded."""
    high, low = np.divmod(values.astype(f"{values.dtype.kind}8"), 2**32)
    high_0, low_0 = divmod(offset, 2**32)
    return (high - float(high_0)) * 2**32 + (low - float(low_0))


def _usual_gap(t: np.ndarray) -> float:
    gaps = np.diff(distinct(t))
    return float(np.median(gaps)) if len(gaps) else np.inf


def _refuse_merged(values: np.ndarray, t: np.ndarray, name: str) -> None:
    farthest = np.abs(t).max(initial=0.0)
    if rounding_at(farthest) < 1 or len(whole := distinct(values)) < 2:
        return
    k = int(np.argmin(gaps := np.diff(whole.astype(np.uint64))))
    blurred = farthest > LARGEST_EXACT and np.spacing(farthest) > BLUR * np.median(gaps)
    if blurred or gaps[k] <= rounding_at(farthest):
        raise ValueError(
            f"{name} has the times {whole[k]} and {whole[k + 1]}, which are too close for the "
            f"model's float64 clock when it reads {farthest:.3g}. Start nearer to them, and count "
            "every time from t_start."
        )


def _refuse_blurred(printed: np.ndarray, unit: float, gap: float, name: str) -> None:
    """`unit` is float32's resolution at the largest stamp."""
    places = -int(np.floor(np.log10(unit))) - 1  # the decimals that it is sure to keep
    if unit > 1 and len(distinct(printed)) < len(printed):
        gap = 0.0  # these may have been distinct
    elif unit <= BLUR * gap or (np.round(printed, places) == printed).all():
        return
    raise ValueError(
        f"the times of {name} are float32, which near {np.abs(printed).max():.7g} moves in steps of "
        f"{unit:.2g}, but they lie {gap:.2g} apart, so rounding may have changed their spacing. "
        "Read them from their source as float64, or convert them if they are exact as they stand."
    )
