"""NumPy's conventions for the arguments of a draw: broadcasting and `size`."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from moran.compiler.graph import Node
from moran.compiler.tracing import as_real, unwrap

Shape = tuple[int, ...]


def reals(value: Any) -> np.ndarray:
    """A traced or plain value, as an object array of real nodes."""
    nodes = unwrap(value)
    return filled(nodes.shape, lambda index: as_real(nodes[index]))


def filled(shape: Shape, entry: Callable[[Shape], Any], width: Shape = ()) -> np.ndarray:
    """The object array with `entry(index)`, itself of shape `width`, at each index of `shape`."""
    result = np.empty(shape + width, dtype=object)
    for index in np.ndindex(shape):
        result[index] = entry(index)
    return result


def output_shape(method: str, size: Any, *shapes: Shape) -> Shape:
    """`size`, to which the parameters' `shapes` must broadcast; by default their common shape."""
    common = np.broadcast_shapes(*shapes)
    if size is None:
        return common
    shape = tuple(map(operator.index, size if isinstance(size, tuple | list) else [size]))
    if np.broadcast_shapes(shape, common) != shape:
        raise ValueError(f"rng.{method}: parameters of shape {common} do not fit size={size}")
    return shape


def vector(method: str, name: str, value: Any) -> list[Node]:
    nodes = reals(value)
    if nodes.ndim != 1 or not nodes.size:
        raise ValueError(f"rng.{method}: {name} must be a vector, but has shape {nodes.shape}")
    return list(nodes)
