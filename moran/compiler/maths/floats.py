"""What the functions are built from: bit access, polynomials, exact sums and rare branches."""

import math
from collections.abc import Callable, Sequence

from moran.compiler.graph import FALSE, Node, Operand, apply, constant, fma, loop, select

INF, NAN = math.inf, math.nan
SMALLEST_NORMAL = 2.0**-1022
ROUNDER = 1.5 * 2.0**52  # adding it rounds to an integer, which lands in the low bits
MANTISSA_BITS, EXPONENT_BITS, ONE_BITS = 2**52 - 1, 0x7FF << 52, 1023 << 52


def bits(x: Node) -> Node:
    return apply("real_bits", x)


def from_bits(word: Node) -> Node:
    return apply("bits_to_real", word)


def sqrt(x: Node) -> Node:
    return apply("sqrt", x)


def floor(x: Node) -> Node:
    return apply("floor", x)


def rint(x: Node) -> Node:
    return apply("rint", x)


def is_whole(x: Node) -> Node:
    """True for integers and infinities."""
    return equal(floor(x), x)


def copysign(size: Operand, sign: Node) -> Node:
    return apply("copysign", size, sign)


def equal(a: Operand, b: Operand) -> Node:
    return apply("equal", a, b)


def has_sign_bit(x: Node) -> Node:
    return copysign(1.0, x) < 0.0


def at_most(x: Node, limit: Operand) -> Node:
    """The smaller of the two. NaN in `x` stays."""
    return select(x > limit, limit, x)


def at_least(x: Node, limit: Operand) -> Node:
    """The larger of the two. NaN in `x` stays."""
    return select(x < limit, limit, x)


def exponent(word: Node, bias: Operand = 1023.0) -> Node:
    """The exponent field of a positive number's bits, less `bias`, as a real."""
    return from_bits((word >> 52) | (0x433 << 52)) - (constant(bias) + 2.0**52)


def power_of_two(k: Node) -> Node:
    """2^k, for an integer k from -1022 to 1023."""
    return from_bits(bits(k + (ROUNDER + 1023)) << 52)


def polynomial(x: Node, coefficients: Sequence[float]) -> Node:
    """The sum of coefficients[k] * x**k.

    A long one runs as two interleaved Horner chains, which halves the wait for one more product.
    """
    if len(coefficients) < 8:
        return _horner(x, coefficients)
    odd, even = _horner(x * x, coefficients[1::2]), _horner(x * x, coefficients[2::2])
    return fma(fma(even, x, odd), x, coefficients[0])


def odd_series(x: Node, tail: Sequence[float]) -> Node:
    """x + x^3 P(x^2), where P has the coefficients `tail`."""
    return fma(x * (x * x), polynomial(x * x, tail), x)


def _horner(x: Node, coefficients: Sequence[float]) -> Node:
    total = constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def split(x: Node, width: int = 26) -> tuple[Node, Node]:
    """The leading `width` bits of x, and the rest. Products of short numbers are exact."""
    head = from_bits(bits(x) & -(1 << (53 - width)))
    return head, x - head


def ordered_sum(large: Node, small: Node) -> tuple[Node, Node]:
    """The rounded sum and its rounding error, if `large` is 0 or the larger in size."""
    total = large + small
    return total, (large - total) + small


def branch(
    condition: Node, usual: Sequence[Node], slow: Callable[..., Sequence[Node]], *args: Node
) -> Sequence[Node]:
    """`slow(*args)` where `condition` holds, else `usual`.

    This is a loop that runs at most once, so `slow` is skipped unless some lane needs it.
    """
    if condition is FALSE:
        return usual
    end = 1 + len(usual)
    return loop(
        lambda values: values[0],
        lambda values: [FALSE, *slow(*values[end:]), *values[end:]],
        [condition, *usual, *args],
    )[1:end]


def rarely(condition: Node, usual: Node, slow: Callable[..., Node], *args: Node) -> Node:
    """A `branch` with one result."""
    return branch(condition, [usual], lambda *inner: [slow(*inner)], *args)[0]
