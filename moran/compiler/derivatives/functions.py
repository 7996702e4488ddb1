"""Derivatives of Python functions of traced values.

The function is traced at fresh symbols, which are replaced by the real point afterwards. So only
its argument varies, even if it also captures that point, and these functions nest freely.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from moran.compiler.derivatives.sweeps import forward, gradient
from moran.compiler.graph import ONE, Node, substitute, symbol
from moran.compiler.tracing import real_nodes, shaped, unwrap

Function = Callable[[Any], Any]


def jvp(f: Function, x: Any, v: Any) -> tuple[Any, Any]:
    """f(x), and its derivative in the direction `v`, which broadcasts to the shape of `x`."""
    at = _Evaluation(f, x)
    rates = real_nodes(np.broadcast_to(unwrap(v), at.x_shape))
    slopes = forward(at.outputs, dict(zip(at.symbols, rates)))
    return at.traced(at.outputs, at.shape), at.traced(slopes, at.shape)


def value_and_gradient(f: Function, x: Any) -> tuple[Any, Any]:
    """f(x), which must be a scalar, and its gradient, in the shape of `x`."""
    at = _Evaluation(f, x)
    if at.shape:
        raise ValueError(f"a gradient needs a function with a scalar value, not shape {at.shape}")
    return at.traced(at.outputs, ()), at.traced(gradient(at.outputs[0], at.symbols), at.x_shape)


def jacobian(f: Function, x: Any) -> Any:
    """Every partial derivative of f at `x`: the axes of f(x), then those of `x`."""
    at = _Evaluation(f, x)
    if len(at.outputs) < len(at.symbols):
        rows: Any = [gradient(output, at.symbols) for output in at.outputs]
    else:
        rows = zip(*(forward(at.outputs, {variable: ONE}) for variable in at.symbols))
    return at.traced([entry for row in rows for entry in row], at.shape + at.x_shape)


class _Evaluation:
    """One call of `f` on symbols that stand for `x`."""

    def __init__(self, f: Function, x: Any) -> None:
        self.point, self.x_shape = real_nodes(x), unwrap(x).shape
        self.symbols = [symbol(node) for node in self.point]
        value = f(shaped(self.symbols, self.x_shape))
        self.outputs, self.shape = real_nodes(value), unwrap(value).shape

    def traced(self, nodes: Sequence[Node], shape: tuple[int, ...]) -> Any:
        return shaped(substitute(nodes, dict(zip(self.symbols, self.point))), shape)
