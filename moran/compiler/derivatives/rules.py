"""The partial derivatives of every real operation, shared by the forward and reverse sweeps.

A rule takes the operation's result and its arguments. Each is written with operations that have
rules themselves, and reuses the result where it can, so that derivatives of derivatives stay small.
"""

import math
from collections.abc import Callable

from moran.compiler.graph import ONE, ZERO, Node, apply, constant, select

Rule = Callable[..., Node] | None  # None: the result is flat in this argument

MINUS_ONE = constant(-1.0)
_ROOT_TWO_PI = math.sqrt(2 * math.pi)


def _power_by_base(y: Node, x: Node, p: Node) -> Node:
    if p.op != "constant":
        return select(apply("equal", p, 0.0), 0.0, p * apply("power", x, p - 1))
    if p.value in (0, 1):
        return ONE if p.value else ZERO
    return p * (x if p.value == 2 else x * x if p.value == 3 else apply("power", x, p - 1))


def _power_by_exponent(y: Node, x: Node, p: Node) -> Node:
    return select(apply("equal", x, 0.0), 0.0, y * apply("log", x))


def _one(y: Node, *args: Node) -> Node:
    return ONE


def _minus_quotient(y: Node, a: Node, b: Node) -> Node:
    return apply("rint", (y - a) / b)


def _sign(x: Node) -> Node:
    return apply("copysign", 1.0, x)


def _bell(x: Node) -> Node:
    return apply("exp", -(x * x))


PARTIALS: dict[str, tuple[Rule, ...]] = {
    "add": (_one, _one),
    "subtract": (_one, lambda y, a, b: MINUS_ONE),
    "multiply": (lambda y, a, b: b, lambda y, a, b: a),
    "divide": (lambda y, a, b: 1 / b, lambda y, a, b: -y * (1 / b)),
    "fma": (lambda y, a, b, c: b, lambda y, a, b, c: a, _one),
    "negative": (lambda y, x: MINUS_ONE,),
    "absolute": (lambda y, x: _sign(x),),
    "copysign": (lambda y, a, b: _sign(a) * _sign(b), None),
    "sqrt": (lambda y, x: 0.5 * (1 / y),),
    "cbrt": (lambda y, x: (1 / 3) / (y * y),),
    "power": (_power_by_base, _power_by_exponent),
    "hypot": (lambda y, a, b: a / y, lambda y, a, b: b / y),
    "fmod": (_one, _minus_quotient),
    "remainder": (_one, _minus_quotient),
    "exp": (lambda y, x: y,),
    "expm1": (lambda y, x: apply("exp", x),),
    "log": (lambda y, x: 1 / x,),
    "log1p": (lambda y, x: 1 / (1 + x),),
    "sin": (lambda y, x: apply("cos", x),),
    "cos": (lambda y, x: -apply("sin", x),),
    "tan": (lambda y, x: 1 + y * y,),
    "arcsin": (lambda y, x: 1 / apply("sqrt", (1 - x) * (1 + x)),),
    "arccos": (lambda y, x: -1 / apply("sqrt", (1 - x) * (1 + x)),),
    "arctan": (lambda y, x: 1 / (1 + x * x),),
    "arctan2": (lambda y, a, b: b / (a * a + b * b), lambda y, a, b: -a / (a * a + b * b)),
    "sinh": (lambda y, x: apply("cosh", x),),
    "cosh": (lambda y, x: apply("sinh", x),),
    "tanh": (lambda y, x: 1 - y * y,),
    "arcsinh": (lambda y, x: 1 / apply("sqrt", 1 + x * x),),
    "arccosh": (lambda y, x: 1 / apply("sqrt", (x - 1) * (x + 1)),),
    "arctanh": (lambda y, x: 1 / ((1 - x) * (1 + x)),),
    "gammaln": (lambda y, x: apply("digamma", x),),
    "digamma": (lambda y, x: apply("trigamma", x),),
    "erf": (lambda y, x: (2 / math.sqrt(math.pi)) * _bell(x),),
    "erfc": (lambda y, x: (-2 / math.sqrt(math.pi)) * _bell(x),),
    "log_ndtr": (lambda y, x: apply("exp", -0.5 * x * x - y) * (1 / _ROOT_TWO_PI),),
    "ndtri": (lambda y, x: _ROOT_TWO_PI * apply("exp", 0.5 * y * y),),
}

# Real-valued, and constant between jumps.
FLAT = frozenset(
    {"floor", "ceil", "trunc", "rint", "floor_divide", "lookup", "mask_to_real", "bits_to_real"}
)

# What to call the operations that have no derivative here.
REFUSED = {
    "loop": "a loop whose length varies (such as a gamma, Poisson or binomial draw)",
    "call": "Python code that could not be traced",
    "trigamma": "trigamma (the second derivative of gammaln)",
}
