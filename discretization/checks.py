"""Checks of users' numbers and arrays, whose errors name the argument, the rule and the value."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def check_whole_number(name: str, value: Any, *, least: int) -> None:
    """Refuse anything but an integer of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be an integer of at least {least}, got {value!r}")


def finite_array(name: str, value: Any) -> Array:
    """A float copy of `value`, dense or sparse, refused unless every entry is finite."""
    dense = value.toarray() if hasattr(value, "toarray") else value
    try:
        array = np.asarray(dense).astype(float, casting="same_kind")
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be a rectangular array of real numbers, got {value!r:.80}"
        ) from error
    refuse_entries(name, array, ~np.isfinite(array), "finite", "replace it with a number")
    return array


def as_printed(values: Any) -> Any:
    """Float32 values as the decimals that they print as: 0.1, not 0.10000000149. Others stay."""
    if getattr(values, "dtype", None) != np.float32:
        return values
    return np.asarray(values).astype(str).astype(float)[()]


def refuse_entries(name: str, array: Array, bad: Any, rule: str, remedy: str) -> None:
    """Raise a ValueError that points at the first entry where `bad` holds, if there is one."""
    if np.any(bad):
        index = tuple(int(i) for i in np.argwhere(bad)[0])
        entry = f"{name}{list(index)}" if index else name
        raise ValueError(f"{name} must be {rule}, but {entry} is {array[index]}; {remedy}")
