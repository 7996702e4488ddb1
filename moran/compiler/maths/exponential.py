"""Exponentials and logarithms.

exp(x) = 2^k exp(r) with |r| <= log(2) / 2, and log(2^k m) = k log(2) + 2 atanh((m - 1) / (m + 1))
with m within a factor sqrt(2) of 1. On those ranges short polynomials are enough.
"""

from moran.compiler.graph import Node, fma, select
from moran.compiler.maths import coefficients
from moran.compiler.maths.floats import (
    INF,
    MANTISSA_BITS,
    NAN,
    ONE_BITS,
    ROUNDER,
    SMALLEST_NORMAL,
    at_least,
    at_most,
    bits,
    copysign,
    equal,
    exponent,
    from_bits,
    polynomial,
)

LOG_2, LOG2_E = 0.6931471805599453, 1.4426950408889634
LOG_2_HEAD, LOG_2_TAIL = 0.6931471803691238, 1.9082149292705877e-10  # the head has 32 bits
ROOT_HALF_BITS = 0x3FE6A09E667F3BCD


def _reduce(x: Node, bias: int) -> tuple[Node, Node]:
    """A word that ends in k + bias, and r, where x = k log(2) + r."""
    shifted = fma(x, LOG2_E, ROUNDER + bias)
    k = shifted - (ROUNDER + bias)
    return bits(shifted), fma(k, -LOG_2_TAIL, fma(k, -LOG_2_HEAD, x))


def _expm1_reduced(r: Node) -> Node:
    return fma(r * r, polynomial(r, coefficients.EXP), r)


def exp_below_overflow(x: Node) -> Node:
    """exp(x) for x <= 700, to a relative 1e-15. It is exactly 0 for x <= -700 and for NaN."""
    word, r = _reduce(x, 1023)
    value = polynomial(r, (1.0, *coefficients.EXP_SHORT)) * from_bits(word << 52)
    return select(x > -700.0, value, 0.0)


def exp(x: Node, correction: Node | None = None, doublings: int = 0) -> Node:
    """2^doublings exp(x + correction), for a correction far below 1."""
    # Far out of range, work on 0 instead: a product that underflows is slow on some processors.
    outside = abs(x) > 750.0
    word, r = _reduce(select(outside, 0.0, x), 2046 + doublings)
    if correction is not None:
        r = r + correction
    # 2^k is applied in two halves, so that overflow and subnormal results come out right.
    half = word >> 1
    value = (1.0 + _expm1_reduced(r)) * from_bits(half << 52) * from_bits((word - half) << 52)
    return select(outside, select(x > 0.0, INF, 0.0), value)


def expm1(x: Node) -> Node:
    word, r = _reduce(at_most(at_least(x, -50.0), 710.0), 1022)
    half_scale = from_bits(word << 52)  # 2^k itself can overflow when the result does not
    value = 2.0 * fma(_expm1_reduced(r), half_scale, half_scale - 0.5)
    return select(abs(x) < 2.0**-54, x, value)


def decompose(x: Node) -> tuple[Node, Node]:
    """k and m in [sqrt(1/2), sqrt(2)) with x = 2^k m, for a positive, finite x."""
    tiny = x < SMALLEST_NORMAL
    return decompose_normal(select(tiny, x * 2.0**54, x), select(tiny, 1077.0, 1023.0))


def decompose_normal(x: Node, bias: Node | float = 1023.0) -> tuple[Node, Node]:
    word = bits(x) + (ONE_BITS - ROOT_HALF_BITS)
    return exponent(word, bias), from_bits((word & MANTISSA_BITS) + ROOT_HALF_BITS)


def _log_of_parts(k: Node, m: Node, correction: Node | None = None) -> Node:
    f = m - 1.0
    s = f / (m + 1.0)
    z = s * s
    small = k * LOG_2_TAIL if correction is None else fma(k, LOG_2_TAIL, correction)
    # 2 s = f - s f, so the division's rounding reaches only the smaller term.
    small = fma(s, fma(z, polynomial(z, coefficients.LOG), -f), small)
    return fma(k, LOG_2_HEAD, f + small)


def _with_log_limits(x: Node, value: Node) -> Node:
    return select(x > 0.0, select(x < INF, value, x), select(equal(x, 0.0), -INF, NAN))


def log_of_normal(x: Node, correction: Node | None = None) -> Node:
    """log(x) + correction, for an x known to be positive, finite and not subnormal."""
    return _log_of_parts(*decompose_normal(x), correction)


def log(x: Node) -> Node:
    return _with_log_limits(x, _log_of_parts(*decompose(x)))


def log1p(x: Node) -> Node:
    total = 1.0 + x
    lost = (x - (total - 1.0)) / total
    return copysign(_with_log_limits(total, log_of_normal(total, lost)), x)
