"""Searching and interpolating in sorted tables, by a bisection that has no branches."""

from collections.abc import Callable
from typing import Any

import numpy as np

from moran.compiler.graph import ZERO, Node, select
from moran.compiler.maths.floats import equal
from moran.compiler.tables import lookup, table_of
from moran.compiler.tracing import constants, indexing
from moran.compiler.tracing.elementary import isnan
from moran.compiler.tracing.errors import Untraceable
from moran.compiler.tracing.paths import spend
from moran.compiler.tracing.values import INT, REAL, Scalar, as_array, cast, each, from_nodes

COUNTED = 8  # in a table this short, comparing with every entry is faster than look-ups


def _reader(values: Any) -> tuple[Callable[[Node], Node], int]:
    """The entry at a position, which is clamped into range; and the number of entries."""
    numbers = constants.known(values)
    array = as_array(values) if numbers is None else numbers
    if array.ndim != 1:
        raise ValueError(f"a table must have one dimension, not {array.ndim}")
    if numbers is None:
        last = len(array) - 1
        return lambda k: array.astype(REAL)[np.clip(Scalar(k, INT), 0, last)].node, len(array)
    table = table_of(numbers)
    return lambda k: lookup(table, k), len(array)


def _counter(a: Any, side: str) -> Callable[[Node], Node]:
    """The function that counts the entries of `a` that sort before a value, NaN being last."""
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', not {side!r}")
    read, length = _reader(a)
    numbers = constants.known(a)
    if numbers is not None and not np.all((numbers[:-1] <= numbers[1:]) | np.isnan(numbers[1:])):
        raise Untraceable("it searches a table that is not sorted")

    def precedes(entry: Node, value: Node) -> Node:
        if side == "left":
            return ~(value <= entry) & ~isnan(entry)
        return (entry <= value) | isnan(value)

    if numbers is None or length <= COUNTED:
        entries = cast(as_array(a), REAL)

        def count_all(value: Node) -> Node:
            spend(length)
            return sum((select(precedes(entry, value), 1.0, ZERO) for entry in entries), ZERO)

        return count_all

    def bisect(value: Node) -> Node:
        spend(4 * length.bit_length())
        low, span = ZERO, length
        while span > 1:
            half = span // 2
            low = select(precedes(read(low + half), value), low + half, low)
            span -= half
        return select(precedes(read(low), value), low + 1.0, low)

    return bisect


def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    return from_nodes(each(_counter(a, side), cast(as_array(v), REAL)), INT)


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    (knot, length), (height, heights) = _reader(xp), _reader(fp)
    if length != heights or not length:
        raise ValueError("fp and xp must have the same, nonzero length")
    count, last = _counter(xp, "right"), ZERO + (length - 1)
    below = height(ZERO) if left is None else cast(as_array(left), REAL).item()
    above = height(last) if right is None else cast(as_array(right), REAL).item()

    def at(point: Node) -> Node:
        following = count(point)
        x0, x1 = knot(following - 1.0), knot(following)
        y0, y1 = height(following - 1.0), height(following)
        slope = (y1 - y0) / (x1 - x0)
        # As NumPy does, try from the other end when an infinity spoils the first.
        forward, backward = slope * (point - x0) + y0, slope * (point - x1) + y1
        inside = select(isnan(forward), select(equal(y0, y1), y0, backward), forward)
        inside = select(isnan(forward) & equal(point, x0), y0, inside)
        result = select(following < 1, below, select(point > knot(last), above, inside))
        return select(isnan(point), point if length > 1 else y0, result)

    return from_nodes(each(at, cast(as_array(x), REAL)), REAL)


def spline(curve: Any, x: Any) -> Any:
    """One of SciPy's piecewise polynomials, such as a `CubicSpline`, at traced points."""
    knots = curve.x
    if curve.c.ndim != 2:
        raise Untraceable("a spline of vectors is not traced")
    if curve.extrapolate == "periodic":
        x = knots[0] + (x - knots[0]) % (knots[-1] - knots[0])
    piece = np.clip(searchsorted(knots, x, "right") - 1, 0, len(knots) - 2)
    offset = x - indexing.take(knots, piece)
    result, *coefficients = indexing.take(curve.c, slice(None), piece)
    for coefficient in coefficients:
        result = result * offset + coefficient
    defined = ~np.isnan(x) if curve.extrapolate else (x >= knots[0]) & (x <= knots[-1])
    return np.where(defined, result, np.nan)
