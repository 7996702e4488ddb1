"""Elementary and special functions as graphs of primitives, so that they run in vector lanes."""

from collections.abc import Callable

from moran.compiler.graph import Node
from moran.compiler.maths.exponential import exp, exp_below_overflow, expm1, log, log1p
from moran.compiler.maths.floats import polynomial
from moran.compiler.maths.sampling import normal_pair, unit_interval

__all__ = [
    "exp", "exp_below_overflow", "expand", "log", "normal_pair", "polynomial", "unit_interval",
]  # fmt: skip

_EXPANSIONS: dict[str, Callable[..., Node]] = {f.__name__: f for f in (exp, expm1, log, log1p)}


def expand(node: Node) -> Node:
    """A node that applies primitives to the same arguments and has the same value."""
    return _EXPANSIONS[node.op](*node.args)
