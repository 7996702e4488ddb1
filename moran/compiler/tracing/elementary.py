"""NumPy's ufuncs as formulas on real nodes, with NumPy's rules for NaN, infinity and zero."""

import math
from collections.abc import Callable
from functools import partial
from operator import and_, invert, or_, xor
from typing import Any

from moran.compiler.graph import ONE, ZERO, Node, apply, constant, select
from moran.compiler.maths.floats import equal
from moran.compiler.maths.powers import repeated_product
from moran.compiler.operations import FROM_NUMPY

MULTIPLIED_OUT = 16  # a whole power up to this is a product, which is faster than `power`


def as_real(node: Node) -> Node:
    """A mask as 0 or 1; a real as it is."""
    return apply("mask_to_real", node) if node.kind == "mask" else node


def as_mask(node: Node) -> Node:
    """Whether a real is nonzero; a mask as it is."""
    if node.op == "mask_to_real":
        return node.args[0]
    return node if node.kind == "mask" else apply("not_equal", node, ZERO)


def isnan(x: Node) -> Node:
    return apply("not_equal", x, x)


def isfinite(x: Node) -> Node:
    return abs(x) < math.inf


def maximum(a: Node, b: Node) -> Node:
    # Only a constant is known not to be NaN, and then one comparison is enough.
    if b.op == "constant" and not math.isnan(b.value):
        return select(a <= b, b, a)
    return select((a > b) | isnan(a), a, b)


def minimum(a: Node, b: Node) -> Node:
    if b.op == "constant" and not math.isnan(b.value):
        return select(a >= b, b, a)
    return select((a < b) | isnan(a), a, b)


def sign(x: Node) -> Node:
    return select(x > 0, 1.0, select(x < 0, -1.0, abs(x)))


def logaddexp(a: Node, b: Node) -> Node:
    # Written so that the derivative is right at a tie too.
    larger, smaller = select(a > b, a, b), select(a > b, b, a)
    gap = select(equal(a, b) & ~isfinite(a), ZERO, smaller - larger)
    return larger + apply("log1p", apply("exp", gap))


def power(base: Node, exponent: Node) -> Node:
    if exponent.op == "constant":
        value = exponent.value
        if value == 0.5:
            return apply("sqrt", base)
        if value.is_integer() and abs(value) <= MULTIPLIED_OUT:
            return repeated_product(base if value >= 0 else 1.0 / base, int(abs(value)))
    return apply("power", base, exponent)


def integer_power(base: Node, exponent: Node) -> Node:
    """By repeated squaring, which is exact wherever the result can be."""
    if exponent.op == "constant" and 0 <= exponent.value < 64:
        return repeated_product(base, int(exponent.value))
    result, square, rest = ONE, base, exponent
    for _ in range(6):
        half = apply("floor", rest * 0.5)
        result = select(rest > half * 2.0, result * square, result)
        square, rest = square * square, half
    return select(equal(rest, 0.0), result, apply("power", base, exponent))


def _logarithm(base: float, x: Node) -> Node:
    """Exact at the powers of the base, since `floor(log2(x))` and its like rely on that."""
    result = apply("log", x) / math.log(base)
    nearest = apply("rint", result)
    exact = equal(apply("power", base, nearest), x) & isfinite(result)
    # Adding a rounded-off correction keeps the logarithm's derivative.
    correction = apply("rint", (nearest - result) * 2.0**80) * 2.0**-80
    return result + select(exact, correction, ZERO)


def _integer_division(op: str, a: Node, b: Node) -> Node:
    return select(equal(b, 0.0), ZERO, apply(op, a, b))


# fmt: off
_DIRECT = FROM_NUMPY | {
    "add", "subtract", "multiply", "divide", "negative", "absolute", "sqrt", "copysign",
    "floor", "ceil", "trunc", "rint", "less", "less_equal", "equal", "not_equal",
}
# fmt: on
ON_REALS: dict[str, Callable[..., Node]] = {
    **{op: partial(apply, op) for op in _DIRECT},
    "positive": lambda x: x,
    "conjugate": lambda x: x,
    "fabs": abs,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1.0 / x,
    "power": power,
    "float_power": power,
    "exp2": lambda x: apply("power", 2.0, x),
    "log2": partial(_logarithm, 2.0),
    "log10": partial(_logarithm, 10.0),
    "logaddexp": logaddexp,
    "logaddexp2": lambda a, b: logaddexp(a * math.log(2), b * math.log(2)) / math.log(2),
    "maximum": maximum,
    "minimum": minimum,
    "fmax": lambda a, b: select((a > b) | isnan(b), a, b),
    "fmin": lambda a, b: select((a < b) | isnan(b), a, b),
    "clip": lambda x, low, high: minimum(maximum(x, low), high),
    "sign": sign,
    "heaviside": lambda x, at_zero: select(x < 0, ZERO, select(equal(x, 0.0), at_zero, sign(x))),
    **dict.fromkeys(("deg2rad", "radians"), lambda x: x * (math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: x * (180 / math.pi)),
    "greater": lambda a, b: a > b,
    "greater_equal": lambda a, b: a >= b,
    "isnan": isnan,
    "isfinite": isfinite,
    "isinf": lambda x: equal(abs(x), math.inf),
    "signbit": lambda x: apply("copysign", ONE, x) < 0,
}
ON_INTEGERS: dict[str, Callable[..., Node]] = {
    **{op: partial(_integer_division, op) for op in ("floor_divide", "remainder", "fmod")},
    **dict.fromkeys(("floor", "ceil", "trunc"), lambda x: x),
    "power": integer_power,
    "invert": lambda x: -x - 1.0,
    "left_shift": lambda x, bits: x * integer_power(constant(2.0), bits),
    "right_shift": lambda x, bits: apply("floor", x / integer_power(constant(2.0), bits)),
    **{
        op: ON_REALS[op]
        for op in (
            *("add", "subtract", "multiply", "negative", "positive", "conjugate", "absolute"),
            *("square", "sign", "maximum", "minimum", "fmax", "fmin", "clip"),
        )
    },
}
ON_MASKS: dict[str, Any] = {
    **dict.fromkeys(("logical_or", "bitwise_or", "add", "maximum", "fmax"), or_),
    **dict.fromkeys(("logical_and", "bitwise_and", "multiply", "minimum", "fmin"), and_),
    **dict.fromkeys(("logical_xor", "bitwise_xor"), xor),
    **dict.fromkeys(("logical_not", "invert"), invert),
    "absolute": as_mask,
}
