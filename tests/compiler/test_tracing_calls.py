"""Branches, mutation, proxies and refusals of `trace_call`."""

import collections
import dataclasses
import functools
import itertools
import math
import random
import sys
import time
import types
from concurrent.futures import ThreadPoolExecutor
from math import exp

import numba
import numpy as np
import pandas as pd
import pytest
from numpy.random import normal
from scipy import sparse, stats

from moran.compiler.graph import TRUE, in_order, input_node
from moran.compiler.tracing import (
    Refusal,
    Untraceable,
    given,
    guard,
    is_traced,
    take,
    trace_call,
    unwrap,
    wrap,
)
from tests.compiler.tracing_support import assert_same, directly, interpret, traced

POINTS = np.array([-2.0, -0.5, 0.0, 0.25, 1.0, 3.0, np.nan])
VECTORS = np.random.default_rng(2).normal(size=(20, 3))
COUNTS = np.random.default_rng(3).integers(0, 3, size=(20, 3))
X = wrap(input_node("state", 0))
TABLE = np.arange(12.0).reshape(4, 3) ** 2
RATES, ROWS, NAMED = [0.5, 2.0, 7.0], [[1, 2], [3, 4], [5, 6]], {0: 1.5, 1: 2.5}
FUNCTIONS = (math.sin, exp, lambda v: -v)
SERIES = pd.Series([3.0, 1.0, 4.0])
SPARSE = sparse.csr_array(TABLE)
GENERATOR = np.random.default_rng(4)
calls = 0


def nested_branches(x):
    if x < 0 or x > 2:
        return 1.0 if x < -1 else x
    if not (x > 0 and x < 1):
        return 5
    return math.log(x)


def bounded_loop(x):
    for _ in range(10):
        if x > 4:
            break
        x = x + 1
    return x


def one_condition_many_times(x):
    return sum(k if x > 0 else -1 for k in range(100))


def quiet(x):
    with np.errstate(all="ignore"):
        return np.log(x) + np.log(0)


def plain_while_loop(x):
    k = 0
    while k < 5:
        x, k = x * x - 1, k + 1
    return x


def local_import_and_nonlocal(x):
    from math import cos

    total = 0

    def add(v):
        nonlocal total
        total += v

    add(cos(x))
    add(x)
    return total


@pytest.mark.parametrize(
    "function",
    [
        nested_branches,
        bounded_loop,
        one_condition_many_times,
        plain_while_loop,
        quiet,
        local_import_and_nonlocal,
        lambda x: 0 < x < 1,
        lambda x: x or 3.0,
        lambda x: [x, 1] if x > 0 else (2, x),
        lambda x: TABLE[int(x)] if 0 <= x < 4 else np.zeros(3),
        lambda x: all(f(x) > 0 for f in (lambda v: v, math.log)),
        np.tanh,
        math.atan,
    ],
)
def test_scalar_functions(function):
    assert_same(function, POINTS)


def views_and_updates(x):
    out = np.zeros((2, 3))
    row, same = out[1], np.asarray(out)
    row += x
    x[0] = 5
    out.T[0] *= x[:2]
    same.reshape(-1)[1] = x[2]
    if x[1] > 0:
        x[1:] = x[:-1]
    np.multiply(x, 2, out=x)
    return out + x


def masks(x):
    x[x < -1] = 0
    low = x < 0
    x[low] = np.exp(x[low]) + 1
    x[x > 1] *= 2
    return x


def traced_subscripts(x):
    out = TABLE[0].copy()
    out[np.argmax(x)] += 10
    out[np.argmin(x) - 3] = x[0]
    return out


def integer_arrays_truncate(x):
    out = np.array([0, 0, 0])
    out[:] = 2.7 * x
    like = np.zeros_like(x)
    like[0] = 0.6 * x[1]
    return out + like


@pytest.mark.parametrize(
    "function", [views_and_updates, masks, traced_subscripts, integer_arrays_truncate]
)
def test_updates_in_place(function):
    assert_same(function, VECTORS)


@pytest.mark.parametrize(
    "function",
    [
        integer_arrays_truncate,
        lambda x: RATES[x[0]] * ROWS[x[1]][0] + RATES[-1 - x[2]],
        lambda x: FUNCTIONS[x[0]](x[1]),
        lambda x: NAMED.get(x[0], 0.0) + (2 * NAMED[x[1]] if x[1] in NAMED else 9),
        lambda x: SERIES.iloc[x[0]] + SERIES.to_numpy()[x[1]] + SERIES.values[x[2]],
        lambda x: SPARSE @ x,
        lambda x: 1 / (-x[0] * x[1]),
        lambda x: TABLE[x, x],
        lambda x: x * TABLE.std(axis=0) + TABLE.mean() + TABLE.dot(x)[1:] + TABLE.max(0),
        lambda x: x[np.array([3, 1, 2]).argsort()] + np.ones(3, np.float64).astype(int),
    ],
)
def test_integer_states(function):
    assert_same(function, COUNTS)


def test_conditions_on_python_integers_add_up():
    assert_same(lambda x: (x > 0) + (x > 1), [0, 1, 2])


@dataclasses.dataclass(frozen=True)
class Decay:
    rates: tuple

    @property
    def first(self):
        return self.rates[0]

    @staticmethod
    def bend(x):
        return math.atan(x)

    def drift(self, x):
        return exp(-self.first * self.bend(x))

    def __call__(self, x):
        return self.drift(x)


class Shifted(Decay):
    def drift(self, x):
        return super().drift(x) + math.cos(self.bend(x))


Pair = collections.namedtuple("Pair", "a b")
PAIR, CONFIG = Pair(2.0, exp), {"f": [exp], "s": types.SimpleNamespace(g=math.erf)}
HELPERS = types.ModuleType("helpers")
exec("import math\ndef wave(x):\n    return math.atan(x)", vars(HELPERS))
JITTED = numba.njit(lambda x: math.atan(x) + 1)


def recursive(x, depth=3, *, f=math.atan):
    return x if depth == 0 else recursive(f(x), depth - 1)


@pytest.mark.parametrize(
    "function",
    [
        Decay((2.0,)),
        Decay((2.0,)).drift,
        Shifted((2.0,)),
        lambda x: Decay.bend(x) + Decay((x,)).drift(1.0),
        functools.partial(lambda f, x: f(x), exp),
        lambda x: CONFIG["f"][0](x) + CONFIG["s"].g(x) + PAIR.b(x) * PAIR[0],
        lambda x: Pair(x, 1.0),
        lambda x: HELPERS.wave(x),
        recursive,
        stats.t(3, scale=2).logpdf,
        stats.norm.logpdf,
    ],
)
def test_proxies_reach_through(function):
    assert_same(function, POINTS)


def test_a_numba_function_is_traced_from_its_source():
    np.testing.assert_allclose(traced(lambda x: JITTED(x), POINTS), np.arctan(POINTS) + 1)


def test_a_changed_closure_is_seen_and_nothing_is_patched():
    scale = 1.0
    function = lambda x: scale * math.exp(x)
    first = traced(function, [0.0])
    scale = 2.0
    assert (first, traced(function, [0.0])) == (1.0, 2.0)
    assert isinstance(math, types.ModuleType) and TABLE.flags.writeable


def test_arguments_are_left_alone():
    x = wrap([input_node("state", k) for k in range(3)])
    before = list(unwrap(x))
    trace_call(masks, (x,), {})
    assert list(unwrap(x)) == before


def test_a_raise_waits_for_a_particle_and_shows_its_value():
    def root(x):
        if x < 0:
            raise ValueError(f"negative: {x:.2f}")
        return np.sqrt(x)

    assert traced(root, [4.0]) == 2
    with pytest.raises(ValueError, match=r"negative: -1\.50"):
        traced(root, [4.0, -1.5])


@pytest.mark.parametrize("index", [4.0, -5.0, 0.5, np.nan])
def test_bad_subscripts_raise_only_under_the_guard(index):
    with pytest.raises(IndexError, match="size 4"):
        traced(lambda x: take(TABLE, x, 0), [1.0, index], call=directly)
    with given((X == 1).node):
        row = take(TABLE, X)
    assert guard() is TRUE
    assert interpret([row[2].node], np.array([[1.0, index]]))[0][0] == TABLE[1, 2]


def test_a_large_table_costs_few_nodes():
    table = np.arange(2e6).reshape(-1, 2)
    function = lambda x: table[int(x)][1] + np.interp(x, table[:, 0], table[:, 1])
    assert len(in_order([trace_call(function, (X,), {}).node])) < 400
    assert_same(function, [0.0, 12345.5, 999_999.0, -1.0])


def test_singular_systems_raise():
    for factorise in (np.linalg.inv, np.linalg.cholesky):
        with pytest.raises(np.linalg.LinAlgError):
            traced(lambda x, f=factorise: f(np.array([[1, x], [x, 1]])), [0.5, 1.0])


def test_each_path_draws_from_the_same_position():
    class Counter:
        position = (1, 0)

        def draw(self, kind):
            self.position = tuple(p + (k == kind) for k, p in enumerate(self.position))
            return wrap(input_node("state", 0)) * self.position[kind]

    def function(x, rng):
        return rng.draw(0) + rng.draw(0) if x > 0 else rng.draw(0) + rng.draw(1)

    rng = Counter()
    result = trace_call(function, (X,), {"rng": rng}, rng=rng)
    assert rng.position == (3, 1)
    assert list(interpret([result.node], np.array([[1.0, -1.0]]))[0]) == [5, -3]


def test_traces_nest_and_inherit_the_guard():
    class Law:
        passes_through_proxies = True

        def mean(self, f):
            return trace_call(f, (X,), {})

    law = Law()
    function = lambda x: law.mean(lambda y: math.log(y) if y < 2 else exp(x)) if x > 0 else 0.0
    np.testing.assert_allclose(traced(function, [-1.0, 0.5, 3.0]), [0, math.log(0.5), exp(3)])


def test_threads_do_not_share_paths():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda f: assert_same(f, POINTS), [nested_branches, bounded_loop] * 20))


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
        (lambda x: x if x > 0 else [1.0][int(x)], "ordinary number"),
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
    assert_same(lambda x: sum(1 if x > k / 2 else 0 for k in range(6)), POINTS)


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


def test_unwrap_takes_anything_array_like():
    assert unwrap(X).shape == unwrap(2).shape == ()
    assert unwrap([[X, 1], (2.0, X)])[1, 1] is unwrap(np.array([X, X]))[0] is X.node
    assert is_traced([1, (X,)]) and not is_traced(TABLE)
