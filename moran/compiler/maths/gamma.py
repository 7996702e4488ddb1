"""The logarithm of the gamma function and its first two derivatives.

Each is computed at a positive argument. A negative x is reflected to 1 - x, and the term in
sin(pi x) that this needs is computed only when some lane is negative.
"""

import math
from collections.abc import Callable

from moran.compiler.graph import Node, fma, select
from moran.compiler.maths import coefficients
from moran.compiler.maths.exponential import log, log_of_normal
from moran.compiler.maths.floats import INF, NAN, equal, is_whole, polynomial, rarely
from moran.compiler.maths.trigonometric import sin_cos_pi

FAR = 1e20  # beyond it, a shift by 4 changes nothing, and the terms that undo it may overflow


def _reflected(
    x: Node, positive: Callable[[Node], Node], negative: Callable[[Node, Node], Node]
) -> Node:
    value = positive(select(x < 0.0, 1.0 - x, x))
    return rarely(x < 0.0, value, negative, x, value)


def gammaln(x: Node) -> Node:
    def negative(x: Node, mirror: Node) -> Node:
        value = log(math.pi / abs(sin_cos_pi(x)[0])) - mirror
        return select(is_whole(x), select(equal(x, -INF), x, INF), value)

    return _reflected(x, _gammaln_positive, negative)


def _gammaln_positive(x: Node) -> Node:
    small, large = x < 1.0, x > 3.0
    inverse = 1.0 / (x + select(large, 0.0, select(small, 2.75, 1.75)))
    # On [1, 3] the two zeros are factored out. Below 1, gammaln(x) = gammaln(x + 1) - log(x).
    zeros = (x - 1.0) * select(small, x, x - 2.0)
    shape = polynomial(fma(inverse, -3.5, 1.0), coefficients.GAMMALN)
    near = fma(zeros, shape, select(small, -log(x), 0.0))
    series = polynomial(inverse * inverse, coefficients.STIRLING)
    far = fma(x - 0.5, log(x) - 1.0, fma(inverse, series, (math.log(2 * math.pi) - 1) / 2))
    return select(x <= 2.0**-1024, INF, select(large, far, near))  # as SciPy, when 1/x overflows


def digamma(x: Node) -> Node:
    def negative(x: Node, mirror: Node) -> Node:
        sine, cosine = sin_cos_pi(x)
        return select(is_whole(x), NAN, mirror - math.pi * cosine / sine)

    return _reflected(x, _digamma_positive, negative)


def _digamma_positive(x: Node) -> Node:
    p = x * (x + 3.0)
    skipped = fma(x, 4.0, 6.0) * (p + 1.0) / (p * (p + 2.0))  # 1/x + ... + 1/(x + 3)
    u = 1.0 / (x + 4.0)
    series = u * fma(u, polynomial(u * u, coefficients.DIGAMMA), -0.5)
    return select(x < INF, log_of_normal(x + 4.0, series) - select(x > FAR, 0.0, skipped), x)


def trigamma(x: Node) -> Node:
    def negative(x: Node, mirror: Node) -> Node:
        ratio = math.pi / sin_cos_pi(x)[0]
        return select(is_whole(x), INF, fma(ratio, ratio, -mirror))

    return _reflected(x, _trigamma_positive, negative)


def _trigamma_positive(x: Node) -> Node:
    p = x * (x + 3.0)
    q = p + 2.0
    inverse = 1.0 / (p * q)
    top = fma(fma(p, 2.0, 9.0), q * q, fma(p, 2.0, 5.0) * (p * p))
    skipped = top * inverse * inverse  # 1/x^2 + ... + 1/(x + 3)^2
    u = 1.0 / (x + 4.0)
    series = fma(u * u, fma(u, polynomial(u * u, coefficients.TRIGAMMA), 0.5), u)
    return series + select(x > FAR, 0.0, skipped)
