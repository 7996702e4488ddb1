"""Generated functions give the same results traced, interpreted or compiled, as they do plain.

The statements use only arithmetic that is exact on short binary fractions, so that rounding cannot
send a particle down another branch. Rounded functions come last, and must agree to 1e-12.
"""

import math

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from moran.compiler.tracing import Untraceable
from tests.compiler.support import assert_same, interpret, run_compiled

RNG = np.random.default_rng(5)
REALS = RNG.choice([np.nan, np.inf, -np.inf, *np.arange(-8, 9) / 4], (64, 3))
INTEGERS = RNG.integers(-9, 10, (64, 3))
TEMPLATE = """
def make(offset, table, weights):
    def helper(p, q=2):
        return p - q if p > offset else q

    def function(x):
        a, b = x[0], x[1]
        v = np.zeros_like(x)
        view = v[1:]
{body}
        return [{last}, a, b, *v, *x]

    return function
"""
LEAVES = ["a", "b", "x[0]", "x[-1]", "v[0]", "view[1]", "offset", "3", "-2", "x.sum()", "v.max()"]
UNARY = ["(-{})", "abs({})", "np.sign({})", "helper({})", "({} * x[2])", "({} // 2)", "({} % 3)"]
BINARY = ["({} + {})", "({} - {})", "max({}, {})", "min({}, {})", "np.maximum({}, {})"]
ON_REALS = ["({} / 4)", "np.floor({})", "np.rint({})", "np.interp({}, [-1, 0, 2], [3, 1, 2])"]
ON_INTEGERS = ["table[{} % 3]", "weights[{} % 3 - 3]", "x[{} % 3]", "(2 ** ({} % 9))"]
ROUNDED = ["np.exp({})", "np.log({})", "np.sqrt({})", "math.tanh({})", "np.power({}, 3.0)"]


def filled(templates, *parts):
    return st.builds(str.format, st.sampled_from(templates), *parts)


def conditions(numbers):
    simple = filled(["({} < {})", "({} >= {})", "({} == {})", "({} != {})"], numbers, numbers)
    joined = filled(["({} and {})", "({} or not {})", "any([{}, {}])"], simple, simple)
    return simple | joined


def sources(extra):
    numbers = st.recursive(
        st.sampled_from(LEAVES),
        lambda inner: filled(UNARY + extra, inner) | filled(BINARY, inner, inner),
        max_leaves=4,
    )
    tests = conditions(numbers)
    values = numbers | filled(["({} if {} else a)", "(0 + np.where({1}, {0}, b))"], numbers, tests)
    targets = ["a = {}", "b += {}", "v[0] = {}", "view -= {}", "x[1] = {}", "x[::2] += {}"]
    masked = ["v[x > 0] = {}", "x[x < v] -= {}", "v[np.argmax(x)] = {}", "v[:] = x[::-1] + {}"]
    simple = filled(targets + masked, values)
    blocks = [
        "if {0}:\n    {1}",
        "if {0}:\n    {1}\nelse:\n    {2}",
        "if {0}:\n    {1}\n    return [0, 1, 2, *x, *v]",
        "for _ in range(2):\n    {1}\n    if {0}:\n        break",
    ]
    body = st.lists(simple | filled(blocks, tests, simple, simple), min_size=1, max_size=5)
    return st.builds(
        lambda statements, last: TEMPLATE.format(
            body="\n".join(" " * 8 + line for line in "\n".join(statements).splitlines()), last=last
        ),
        body,
        filled(ROUNDED, numbers) if extra is ON_REALS else numbers,
    )


def check(source, states, run):
    scope = {"np": np, "math": math}
    exec(source, scope)
    function = scope["make"](1, np.array([4, -1, 7]), [2, 0, -5])
    tolerance = 1e-12 if states is REALS else 0
    try:
        assert_same(function, states, run=run, rtol=tolerance, atol=0)
    except Untraceable as error:
        assume("64 paths" not in error.reason)
        raise


@settings(max_examples=150)
@given(sources(ON_REALS))
def test_real_functions(source):
    check(source, REALS, interpret)


@settings(max_examples=150)
@given(sources(ON_INTEGERS))
def test_integer_functions(source):
    check(source, INTEGERS, interpret)


@settings(max_examples=15)
@given(sources(ON_REALS), sources(ON_INTEGERS))
def test_compiled_functions(real, integer):
    check(real, REALS, run_compiled)
    check(integer, INTEGERS, run_compiled)
