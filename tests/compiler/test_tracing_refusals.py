"""What is not traced, and what a user is told."""

import itertools
import math
import random
import sys
import time

import numpy as np
import pytest
from numpy.random import normal
from scipy import stats

from moran.compiler.graph import TRUE, input_node
from moran.compiler.tracing import (
    Refusal,
    Untraceable,
    guard,
    trace_call,
    wrap,
)
from tests.compiler.support import assert_same

X = wrap(input_node("state", 0))
TABLE = np.zeros((4, 3))
GENERATOR = np.random.default_rng(4)
calls = 0


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + np.random.normal(),
        lambda x: x + normal(),
        lambda x: x + random.random(),
        lambda x: x + GENERATOR.normal(),
        lambda x, draw=GENERATOR.normal: x + draw(),
        lambda x: x + np.random.default_rng().normal(),
        lambda x: x if x > 0 else stats.norm.rvs(),
        lambda x: stats.norm(x).rvs(random_state=GENERATOR),
    ],
)
def test_global_generators_are_refused_untouched(function):
    states = lambda: (GENERATOR.bit_generator.state, random.getstate(), np.random.get_state()[2])
    before = states()
    with pytest.raises(Refusal, match="take an `rng` argument"):
        trace_call(function, (X,), {})
    assert states() == before


def writes_global(x):
    global calls
    calls += 1
    return x


def catches(x):
    try:
        return math.log(x)
    except ValueError:
        return 0.0


def halves(x):
    while x > 1:
        x = x / 2
    return x


def spins(x):
    while True:
        pass


def spins_on_one_line(x):
    while True: pass  # fmt: skip  # noqa: E701


def always_raises(x):
    raise ValueError("positive" if x > 0 else "not positive")


def writes_table(x):
    TABLE[0, 0] = 1.0
    return x


def huge(x):
    for _ in range(300):
        x = np.ones(1000) * np.sum(x)
    return x


def counter():
    count = 0

    def function(x):
        nonlocal count
        count += 1
        return x

    return function


SEEN, TICKS = [], itertools.count()


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (writes_global, "global calls"),
        (counter(), "nonlocal count"),
        (catches, "catches"),
        (halves, "64 paths"),
        (spins, "lines"),
        (spins_on_one_line, "forever"),
        (huge, "operations"),
        (always_raises, "positive"),
        (writes_table, "read-only"),
        (lambda x: sum(1 if x > k else 0 for k in range(7)), "64 paths"),
        (lambda x: SEEN.append(x) or x, "outlives"),
        (lambda x: x + next(TICKS), "differ from call to call"),
        (lambda x: x + time.time(), "differ from call to call"),
        (lambda x: print(x) or x, "print"),
        (lambda x: len(str(x)), "text"),
        (lambda x: x if x > 0 else [x, x], "shapes"),
        (lambda x: x if x > 0 else None, "NoneType"),
        (lambda x: x if x > 0 else [1.0][int(x)], r"write np.array"),
        (lambda x: np.float32(x), "float32"),
        (lambda x: x * 1j, "complex"),
        (lambda x: np.unique([x, 1]), "unique"),
    ],
)
def test_untraceable_functions_say_why_and_where(function, reason):
    tracer = sys.gettrace()
    with pytest.raises(Untraceable, match=reason) as caught:
        trace_call(function, (X,), {})
    assert caught.value.location.startswith(f"{__file__}:")
    assert (calls, SEEN, TABLE[0, 0], sys.gettrace(), guard()) == (0, [], 0, tracer, TRUE)


def test_sixty_four_paths_are_traced():
    assert_same(lambda x: sum(1 if x > k / 2 else 0 for k in range(6)), np.linspace(-1, 3, 12))


def test_the_location_is_the_innermost_line():
    def inner(x):
        return np.spacing(x)

    with pytest.raises(Untraceable) as caught:
        trace_call(lambda x: inner(x), (X,), {})
    assert caught.value.location.endswith(": return np.spacing(x)")


@pytest.mark.parametrize("convert", [float, int, math.exp, bool, lambda x: np.array([x], float)])
def test_a_traced_value_never_becomes_a_number(convert):
    with pytest.raises((Untraceable, ValueError)):
        convert(X)
