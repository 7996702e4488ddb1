"""The ufuncs of `scipy.special`, as formulas on real nodes."""

import math
from collections.abc import Callable
from functools import partial

from moran.compiler.graph import ZERO, Node, apply, select
from moran.compiler.maths.floats import equal, is_whole
from moran.compiler.tracing.elementary import isfinite, isnan

exp, log, log1p, gammaln = (partial(apply, op) for op in ("exp", "log", "log1p", "gammaln"))


def _times_logarithm(logarithm: Callable[[Node], Node], x: Node, y: Node) -> Node:
    return select(equal(x, 0.0) & ~isnan(y), ZERO, x * logarithm(y))


def _logit(p: Node) -> Node:
    centred = 2.0 * (p - 0.5)  # near one half the plain quotient loses digits
    return select(abs(centred) < 0.4, 2.0 * apply("arctanh", centred), log(p / (1.0 - p)))


def _log_expit(x: Node) -> Node:
    return select(x < 0, x, ZERO) - log1p(exp(select(x < 0, x, -x)))


def _gamma(x: Node) -> Node:
    size = exp(gammaln(x))
    odd = ~is_whole(apply("floor", x) * 0.5)
    negative = select(is_whole(x), math.nan, select(odd, -size, size))
    # Factorials are whole numbers.
    positive = select(is_whole(x) & (x < 17), apply("rint", size), size)
    return select(x < 0, negative, select(equal(x, 0.0), 1.0 / x, positive))


def _stirling_remainder(x: Node) -> Node:
    inverse_square = 1.0 / (x * x)
    return (1 / 12 - inverse_square * (1 / 360 - inverse_square / 1260)) / x


def _betaln(a: Node, b: Node) -> Node:
    small, large = select(a < b, a, b), select(a < b, b, a)
    total = a + b
    # gammaln(large) - gammaln(total), without the cancellation that a large argument brings
    by_series = (
        small
        - small * log(total)
        - (large - 0.5) * log1p(small / large)
        + (_stirling_remainder(large) - _stirling_remainder(total))
    )
    use_series = (large > 100) & (small > 0) & isfinite(large)
    return gammaln(small) + select(use_series, by_series, gammaln(large) - gammaln(total))


SPECIAL: dict[str, Callable[..., Node]] = {
    **{op: partial(apply, op) for op in ("gammaln", "erf", "erfc", "log_ndtr", "ndtri")},
    "psi": partial(apply, "digamma"),
    "gamma": _gamma,
    "betaln": _betaln,
    "ndtr": lambda x: 0.5 * apply("erfc", x * -math.sqrt(0.5)),
    "erfcinv": lambda x: apply("ndtri", 0.5 * x) * -math.sqrt(0.5),
    "expit": lambda x: 1.0 / (1.0 + exp(-x)),
    "log_expit": _log_expit,
    "logit": _logit,
    "xlogy": partial(_times_logarithm, log),
    "xlog1py": partial(_times_logarithm, log1p),
    "entr": lambda x: select(x < 0, -math.inf, -_times_logarithm(log, x, x)),
    "exprel": lambda x: select(
        abs(x) < 1e-8, 1.0 + 0.5 * x, select(x > 717, math.inf, apply("expm1", x) / x)
    ),
    "exp10": lambda x: apply("power", 10.0, x),
}
