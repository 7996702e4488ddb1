"""Elementary and special functions as graphs of primitives, so that they run in vector lanes.

Each function matches its NumPy or SciPy namesake on all of float64, NaN, infinities, signed zeros
and subnormals included: to a few units in the last place, or to 1e-13 for the special functions.
None relies on `fma` being fused. Lanes choose between cases with `select`; a rare and costly case
sits in a loop that usually runs zero times.
"""

from collections.abc import Callable

from moran.compiler.graph import Node
from moran.compiler.maths.division import floor_divide, fmod, remainder
from moran.compiler.maths.exponential import exp, exp_below_overflow, expm1, log, log1p
from moran.compiler.maths.floats import polynomial
from moran.compiler.maths.gamma import digamma, gammaln, trigamma
from moran.compiler.maths.gaussian import erf, erfc, log_ndtr, ndtri
from moran.compiler.maths.hyperbolic import arccosh, arcsinh, arctanh, cosh, sinh, tanh
from moran.compiler.maths.powers import cbrt, hypot, power
from moran.compiler.maths.sampling import normal_pair, unit_interval
from moran.compiler.maths.trigonometric import arccos, arcsin, arctan, arctan2, cos, sin, tan

__all__ = [
    "exp", "exp_below_overflow", "expand", "log", "normal_pair", "polynomial", "unit_interval",
]  # fmt: skip

_FUNCTIONS: tuple[Callable[..., Node], ...] = (
    exp, expm1, log, log1p, power, cbrt, hypot, fmod, remainder, floor_divide,
    sin, cos, tan, arcsin, arccos, arctan, arctan2, sinh, cosh, tanh, arcsinh, arccosh, arctanh,
    gammaln, digamma, trigamma, erf, erfc, log_ndtr, ndtri,
)  # fmt: skip
_EXPANSIONS = {function.__name__: function for function in _FUNCTIONS}


def expand(node: Node) -> Node:
    """A node that applies primitives to the same arguments and has the same value."""
    return _EXPANSIONS[node.op](*node.args)
