"""Automatic differentiation: the derivative of a graph is a graph, so it compiles and nests.

`rules` holds the partial derivatives, `sweeps` applies the chain rule to nodes, and `functions`
differentiates Python functions of traced values.
"""

from moran.compiler.derivatives.functions import jacobian, jvp, value_and_gradient
from moran.compiler.derivatives.sweeps import NotDifferentiable, forward, gradient

__all__ = ["NotDifferentiable", "forward", "gradient", "jacobian", "jvp", "value_and_gradient"]
