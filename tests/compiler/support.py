"""Run a graph, interpreted or compiled, and run a function both traced and plain."""

import warnings

import numpy as np

from moran.compiler.graph import ZERO, input_node
from moran.compiler.interpreter import evaluate
from moran.compiler.kernel import LANES, Noise, Update, compile_update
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


def run_compiled(roots, state, *, normals=None, words=None):
    """Real `roots` for each column of `state`. A check that fails raises FloatingPointError."""
    size, count = state.shape
    noise = [
        np.empty((0, count)) if rows is None else rows.view(float) for rows in (normals, words)
    ]
    update = Update(dict(enumerate(roots, size)), ZERO, Noise(*map(len, noise), 0))
    work = np.concatenate([state, np.zeros((len(roots), count)), *noise])
    work = np.ascontiguousarray(np.pad(work, [(0, 0), (0, -count % LANES)]))
    log_weight = np.where(np.arange(work.shape[1]) < count, 0.0, -np.inf)
    end, nothing = size + len(roots), np.empty(0)
    if fault := compile_update(update)(work, log_weight, work[end:], nothing, nothing):
        raise FloatingPointError(f"a check failed near particle {fault - 1}")
    return work[size:end, :count]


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
