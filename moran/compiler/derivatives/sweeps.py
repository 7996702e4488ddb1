"""Forward and reverse automatic differentiation of a graph, giving another graph.

A `select` computes both of its branches, and the unused one may well be NaN. So a derivative
travels with the mask of the particles for which it is live, and elsewhere is a true zero that no
infinity or NaN can spoil: sqrt(max(x, 0)) has derivative 0 at x = -1, in both modes.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from moran.compiler.derivatives.rules import FLAT, MINUS_ONE, PARTIALS, REFUSED
from moran.compiler.graph import FALSE, ONE, TRUE, ZERO, Node, Nodes, in_order, rebuild, select
from moran.compiler.reuse import reused
from moran.compiler.tables import matrix_product


class NotDifferentiable(ValueError):
    """A derivative was asked of something that has none in the graph."""


class _Slope(NamedTuple):
    """`value` where `live` holds, and zero elsewhere."""

    value: Node
    live: Node = TRUE

    def node(self) -> Node:
        return select(self.live, self.value, ZERO)

    def where(self, mask: Node) -> "_Slope":
        return _Slope(self.value, self.live & mask)


_FLAT = _Slope(ZERO, FALSE)


def forward(outputs: Sequence[Node], tangents: Mapping[Node, Node]) -> list[Node]:
    """The derivative of each output when every key of `tangents` moves at the rate given.

    The keys count as independent variables, whatever they are computed from.
    """
    return list(_forward(tuple(outputs), tuple(tangents), tuple(tangents.values())))


@reused
def _forward(outputs: Nodes, variables: Nodes, speeds: Nodes) -> Nodes:
    slopes = {key: _Slope(rate) for key, rate in zip(variables, speeds) if rate is not ZERO}
    products: dict[Node, list[Node]] = {}
    for node in _path(outputs, set(variables), slopes):
        args = [slopes.get(arg, _FLAT) for arg in node.args]
        if node.op == "product":
            moving = [k for k, slope in enumerate(args) if slope.value is not ZERO]
            rates = [args[k].node() for k in moving]
            products[node] = matrix_product(node.value.values[:, moving], rates)
        elif node.op == "item":
            slopes[node] = _Slope(products[node.args[0]][node.value])
        elif node.op == "select" and args[1].value is not ZERO and args[2].value is not ZERO:
            slopes[node] = _Slope(*(select(node.args[0], *pair) for pair in zip(*args[1:])))
        else:
            slopes[node] = _total(_across(node, k, args[k]) for k in _smooth_in(node))
    return tuple(slopes.get(output, _FLAT).node() for output in outputs)


def gradient(output: Node, points: Sequence[Node]) -> list[Node]:
    """The derivative of `output` by each of `points`, for a few times the cost of `output`."""
    return list(_gradient(output, tuple(points)))


@reused
def _gradient(output: Node, points: Nodes) -> Nodes:
    variables = set(points)
    path = _path([output], variables, variables)
    moving = variables.union(path)
    shares: defaultdict[Node, list[_Slope]] = defaultdict(list, {output: [_Slope(ONE)]})
    rows: defaultdict[Node, dict[int, Node]] = defaultdict(dict)
    for node in reversed(path):
        slope = _total(shares[node])
        if node.op == "item":
            rows[node.args[0]][node.value] = slope.node()
        elif node.op == "product":
            transposed = node.value.values[list(rows[node])].T
            for arg, share in zip(node.args, matrix_product(transposed, [*rows[node].values()])):
                shares[arg].append(_Slope(share))
        else:
            for k in _smooth_in(node):
                if node.args[k] in moving:
                    shares[node.args[k]].append(_across(node, k, slope))
    return tuple(_total(shares[point]).node() for point in points)


def _smooth_in(node: Node) -> Sequence[int]:
    """The positions of the arguments that a derivative passes through."""
    if node.kind != "real" or node.op in FLAT:
        return ()
    if node.op in PARTIALS:
        return [k for k, rule in enumerate(PARTIALS[node.op]) if rule]
    if node.op == "check":
        return (0,)
    return range(node.op in ("select", "call"), len(node.args))  # these begin with a mask


def _path(outputs: Sequence[Node], leaves: Collection[Node], moved: Collection[Node]) -> list[Node]:
    """The nodes that carry a derivative from `moved` to `outputs`, arguments first."""
    order = in_order(outputs, leaves.__contains__)
    dependent, moving = set(moved), set(moved)
    for node in order:
        if not dependent.isdisjoint(node.args):
            dependent.add(node)
            # A loop's result varies with its condition too, though that is only a mask.
            sources = dependent if node.op == "loop" else moving
            if any(node.args[k] in sources for k in _smooth_in(node)):
                moving.add(node)
    needed, path = set(outputs), []
    for node in reversed(order):
        if node in needed and node in moving:
            if node.op in REFUSED:
                raise NotDifferentiable(f"cannot differentiate through {REFUSED[node.op]}")
            needed.update(node.args[k] for k in _smooth_in(node))
            path.append(node)
    return path[::-1]


def _across(node: Node, k: int, slope: _Slope) -> _Slope:
    """The chain rule on the edge between `node` and its argument `k`, in either direction."""
    if slope.value is ZERO:
        return _FLAT
    if node.op == "select":
        return slope.where(node.args[0] if k == 1 else ~node.args[0])
    if node.op == "check":
        return _Slope(rebuild(node, [slope.value, *node.args[1:]]), slope.live)
    rule = PARTIALS[node.op][k]
    partial = rule(node, *node.args) if rule else ZERO
    if partial is ZERO:
        return _FLAT
    return _Slope(-slope.value if partial is MINUS_ONE else partial * slope.value, slope.live)


def _total(slopes: Iterable[_Slope]) -> _Slope:
    total = _FLAT
    for slope in slopes:
        if slope.value is ZERO:
            continue
        if total.value is ZERO:
            total = slope
        elif total.live is slope.live:
            total = _Slope(total.value + slope.value, total.live)
        else:
            always = total.live is TRUE or slope.live is TRUE
            total = _Slope(total.node() + slope.node(), TRUE if always else total.live | slope.live)
    return total
