"""Remainders and floor division, equal to NumPy's to the last bit."""

from moran.compiler.graph import Node, fma, loop, select
from moran.compiler.maths.exponential import decompose
from moran.compiler.maths.floats import INF, copysign, equal, floor, power_of_two, split


def _short_remainder(a: Node, b: Node) -> Node:
    """The exact remainder of positive numbers whose quotient is below 2^26."""
    quotient = floor(a / b)  # one too many, if the division rounded up
    head, tail = split(b)
    rest = fma(-quotient, tail, fma(-quotient, head, a))
    return select(rest < 0.0, rest + b, rest)


def _is_long(values: list[Node]) -> Node:
    a, b = values
    return (a >= b * 2.0**25) & (a < INF) & (b > 0.0)


def _shorten(values: list[Node]) -> list[Node]:
    """One step of long division, which takes 24 bits off the quotient."""
    a, b = values
    k = decompose(a)[0] - 24.0
    half = floor(0.5 * k)
    return [_short_remainder(a, decompose(b)[1] * power_of_two(half) * power_of_two(k - half)), b]


def fmod(x: Node, y: Node) -> Node:
    b = abs(y)
    a = loop(_is_long, _shorten, [abs(x), b])[0]
    return copysign(select(a < b, a, _short_remainder(a, b)), x)


def _signs_differ(rest: Node, y: Node) -> Node:
    return select(y < 0.0, -rest, rest) < 0.0


def remainder(x: Node, y: Node) -> Node:
    rest = fmod(x, y)
    return copysign(select(_signs_differ(rest, y), rest + y, rest), y)


def floor_divide(x: Node, y: Node) -> Node:
    rest = fmod(x, y)
    near = (x - rest) / y - select(_signs_differ(rest, y), 1.0, 0.0)
    whole = floor(near) + select(near - floor(near) > 0.5, 1.0, 0.0)
    return select(equal(y, 0.0), x / y, copysign(whole, copysign(1.0, x) * y))
