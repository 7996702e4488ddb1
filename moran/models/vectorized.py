"""The way out for a function that cannot be traced but can take arrays."""

from collections.abc import Callable
from typing import Any

from discretization.formulas.functions import Vectorized


def vectorized(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a model function that takes the whole population at once, and is never traced.

    The state gets a last axis over the particles: shape (N,) for a scalar state, and (d, N) for a
    vector, so `x[0]` is still the first component. The value must have that last axis too. Time,
    parameters and readings are as usual.
    """
    if not callable(function):
        raise TypeError(f"vectorized takes a function, but got {function!r}")
    return Vectorized(function)
