"""Branches, mutation and proxies of `trace_call`."""

import collections
import dataclasses
import functools
import math
import types
from concurrent.futures import ThreadPoolExecutor
from math import exp

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from moran.compiler.graph import TRUE, in_order, input_node
from moran.compiler.tracing import (
    given,
    guard,
    is_traced,
    take,
    trace_call,
    unwrap,
    wrap,
)
from tests.compiler.support import assert_same, directly, interpret, traced

POINTS = np.array([-2.0, -0.5, 0.0, 0.25, 1.0, 3.0, np.nan])
VECTORS = np.random.default_rng(2).normal(size=(20, 3))
COUNTS = np.random.default_rng(3).integers(0, 3, size=(20, 3))
X = wrap(input_node("state", 0))
TABLE = np.arange(12.0).reshape(4, 3) ** 2
RATES, ROWS, NAMED = [0.5, 2.0, 7.0], [[1, 2], [3, 4], [5, 6]], {0: 1.5, 1: 2.5}
FUNCTIONS = (math.sin, exp, lambda v: -v)
SERIES = pd.Series([3.0, 1.0, 4.0])
SPARSE = sparse.csr_array(TABLE)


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


def test_unwrap_takes_anything_array_like():
    assert unwrap(X).shape == unwrap(2).shape == ()
    assert unwrap([[X, 1], (2.0, X)])[1, 1] is unwrap(np.array([X, X]))[0] is X.node
    assert is_traced([1, (X,)]) and not is_traced(TABLE)
