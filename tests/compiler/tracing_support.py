"""Run a function both ways, traced and plain, for the tracing tests."""

import warnings

import numpy as np

from moran.compiler.graph import input_node
from moran.compiler.interpreter import evaluate
from moran.compiler.tracing import as_real, trace_call, unwrap, wrap


def state_like(states):
    """The traced state for an array with one row, or one number, per particle."""
    integer = states.dtype.kind == "i"
    if states.ndim == 1:
        return wrap(input_node("state", 0), integer=integer)
    return wrap([input_node("state", k) for k in range(states.shape[1])], integer=integer)


def columns(states):
    return np.ascontiguousarray(states.reshape(len(states), -1).T, float)


def interpret(roots, state):
    return evaluate(roots, lambda _, k: state[k], np.ones(state.shape[1], bool))


def traced(function, states, *, call=trace_call, run=interpret):
    states = np.asarray(states)
    nodes = unwrap(call(function, (state_like(states),), {}))
    values = run([as_real(node) for node in nodes.flat], columns(states))
    return np.array(values).T.reshape(len(states), *nodes.shape)


def plain(function, states):
    states = np.asarray(states)
    particles = states.tolist() if states.ndim == 1 and states.dtype.kind == "i" else states.copy()
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return np.array([function(x) for x in particles], float)


def directly(function, args, kwargs):
    """Call with no proxies, as the library's own formulas are called."""
    return function(*args, **kwargs)


def assert_same(function, states, *, rtol=1e-12, atol=1e-13, **options):
    """NaN and infinities must stand in the same places."""
    actual, expected = traced(function, states, **options), plain(function, states)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol, equal_nan=True)
