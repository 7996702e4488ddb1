"""Hyperbolic functions and their inverses, arranged so that nothing cancels or overflows early."""

from moran.compiler.graph import Node, fma, select
from moran.compiler.maths import coefficients
from moran.compiler.maths.exponential import LOG_2, exp, expm1, log1p
from moran.compiler.maths.floats import NAN, at_most, copysign, odd_series, sqrt

HUGE = 2.0**60  # from here on, arcsinh(x) = arccosh(x) = log(2 x) to the last bit


def sinh(x: Node) -> Node:
    a = abs(x)
    half = exp(a, doublings=-1)
    return copysign(select(a < 1.0, odd_series(a, coefficients.SINH), half - 0.25 / half), x)


def cosh(x: Node) -> Node:
    half = exp(abs(x), doublings=-1)
    return half + 0.25 / half


def tanh(x: Node) -> Node:
    grown = expm1(2.0 * at_most(abs(x), 20.0))
    return copysign(grown / (grown + 2.0), x)


def arcsinh(x: Node) -> Node:
    a = abs(x)
    return copysign(_log1p_or_log_of_double(a, a + a * a / (1.0 + sqrt(fma(a, a, 1.0)))), x)


def arccosh(x: Node) -> Node:
    gap = x - 1.0
    return select(x < 1.0, NAN, _log1p_or_log_of_double(x, gap + sqrt(gap * (x + 1.0))))


def _log1p_or_log_of_double(x: Node, argument: Node) -> Node:
    return log1p(select(x > HUGE, x, argument)) + select(x > HUGE, LOG_2, 0.0)


def arctanh(x: Node) -> Node:
    a = abs(x)
    return copysign(0.5 * log1p(2.0 * (a / (1.0 - a))), x)
