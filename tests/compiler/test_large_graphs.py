"""Graphs large enough to be emitted as loops and functions, not spelled out."""

import numpy as np
import pytest

from moran.compiler.graph import in_order, input_node
from moran.compiler.kernel import run_compiled
from moran.compiler.tracing import trace_call, unwrap, wrap

SIZE = 21
MATRIX = np.random.default_rng(0).normal(size=(SIZE, SIZE))


@pytest.mark.parametrize(
    ("function", "has_loop"),
    [
        (lambda x: np.sin(1e9 * x) + np.exp(x) + np.abs(x) ** x[0], False),
        (lambda x: MATRIX @ x, True),
        (lambda x: (MATRIX * x[0]) @ x, True),
        (lambda x: (MATRIX * np.cos(x)) @ x, True),
        (lambda x: (np.cos(x)[:, None] * MATRIX) @ x, True),
        (lambda x: (MATRIX + x[0]) @ x, False),
    ],
)
def test_compiled_agrees_with_numpy(function, has_loop):
    states = np.random.default_rng(1).normal(size=(SIZE, 40))
    traced = trace_call(function, [wrap([input_node("state", k) for k in range(SIZE)])])
    roots = list(unwrap(traced))
    assert any(node.op == "product" for node in in_order(roots)) == has_loop
    expected = np.array([function(x) for x in states.T]).T
    np.testing.assert_allclose(run_compiled(roots, states), expected, rtol=1e-12, atol=1e-13)
