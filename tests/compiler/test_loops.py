"""Loops that each particle takes at its own pace, with their draws and checks."""

import numpy as np
import pytest
from scipy import stats

from moran.compiler import tracing
from moran.compiler.draws import TracedGenerator
from moran.compiler.graph import in_order, input_node
from moran.compiler.tracing import Untraceable, unwrap, wrap
from tests.compiler.sampling import (
    N,
    assert_continuous,
    assert_discrete,
    assert_uncorrelated,
    sample,
)
from tests.compiler.support import run_compiled


def test_a_loop_counts_the_arrivals_of_a_poisson_process():
    def arrivals(rng, horizon):
        wait = lambda state, inner: (state[0] + inner.exponential(), state[1] + 1)
        return rng.repeat(lambda state: state[0] < horizon, wait, (rng.exponential(), 0))[1]

    assert_discrete(sample(arrivals, 3.5), stats.poisson(3.5))


def test_draws_in_a_loop_are_independent_within_and_between_turns():
    def turn(state, inner):
        return state[0] + 1, np.concatenate([inner.normal(size=3), inner.random(2)]), state[1]

    def two_turns(rng):
        return list(rng.repeat(lambda state: state[0] < 2, turn, (0, np.zeros(5), np.zeros(5)))[1:])

    x = sample(two_turns)
    assert_continuous(x[:, :3].ravel(), stats.norm())
    assert_continuous(x[:, 3:].ravel(), stats.uniform())
    rows = x.reshape(10, N)
    assert_uncorrelated(rows)
    assert_uncorrelated(rows**2)


def test_loops_nest():
    def total(rng, mean):
        add = lambda state, inner: (state[0] + 1, state[1] + inner.poisson(mean * state[0]))
        return rng.repeat(lambda state: state[0] < 4, add, (0, 0))[1]

    assert_discrete(sample(total, 4), stats.poisson(24))


def test_a_loop_without_draws_takes_no_word_and_carries_no_counter():
    rng = TracedGenerator()
    [power] = rng.repeat(lambda state: state[0] < 100, lambda state, _: (2 * state[0],), (1,))
    assert rng.position == (0, 0)
    assert all(node.kind != "word" for node in in_order(unwrap(power).flat))
    assert sample(lambda _: power, n=1) == 128


def test_loops_and_checks_keep_to_their_branch():
    def endless_unless_positive(rng, x):
        with tracing.given(unwrap(x > 0)[()]):
            return rng.repeat(lambda s: s[0] < 5, lambda s, _: (s[0] + x,), (0,))[0]

    def refused_unless_positive(rng, x):
        body = lambda s, inner: (s[0] + 1 + 0 * inner.poisson(x),)
        return rng.repeat(lambda s: s[0] < x, body, (0,))[0]

    for loop in endless_unless_positive, refused_unless_positive:
        assert list(sample(loop, [-1, 5], n=2)) == [0, 5]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda rng: lambda s, _: (np.zeros(2), s[1]), "keep the shapes"),
        (lambda rng: lambda s, _: (s[0], s[0]), "bool of the state"),
        (lambda rng: lambda s, _: (rng.random(), s[1]), "generator that it is given"),
    ],
)
def test_a_faulty_body_is_refused(body, message):
    rng = TracedGenerator()
    with pytest.raises(ValueError, match=message):
        rng.repeat(lambda state: state[1], body(rng), (0.0, True))


def test_a_finished_particle_is_excused_from_the_rest_of_a_compiled_loop():
    def turn(state, inner):
        left, total = state  # at left = 0 the inner loop is endless, and the draw is refused
        [sum_to_six] = inner.repeat(lambda s: s[0] < 6, lambda s, _: (s[0] + left,), (0,))
        return left - 1, total + sum_to_six + inner.binomial(left - 1, 1)

    rng = TracedGenerator()
    _, total = rng.repeat(lambda s: s[0] > 0, turn, (wrap(input_node("state", 0)), 0))
    words = np.arange(4, dtype=np.uint64)[None]
    assert list(run_compiled([total.node], np.arange(4.0)[None], words=words)[0]) == [0, 6, 13, 21]


def test_a_loop_body_branches_only_inside_a_traced_call():
    def step(x, rng):
        return x + 1 if rng.random() < 0.25 else x

    def total(rng, call):
        body = lambda s, inner: (s[0] + 1, call(step, (s[1], inner), rng=inner))
        return rng.repeat(lambda s: s[0] < 6, body, (0, 0))[1]

    assert_discrete(sample(lambda rng: total(rng, tracing.trace_call)), stats.binom(6, 0.25))
    with pytest.raises(Untraceable, match="loop's state"):
        tracing.trace_call(total, (TracedGenerator(), lambda f, args, rng: f(*args)))
