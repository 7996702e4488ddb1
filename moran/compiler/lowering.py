"""Rewrite a graph in the operations that the emitter knows."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from moran.compiler import maths
from moran.compiler.graph import Node, in_order, items_of, make, rebuild
from moran.compiler.operations import FROM_NUMPY, FROM_SCIPY

MOST_INLINED = 16
BATCH = 32  # occurrences, so that they stay in the fastest cache
_COMPOSITE = FROM_NUMPY | FROM_SCIPY


def to_primitives(roots: Sequence[Node]) -> list[Node]:
    """The same values, with exp, sin and their like spelled out and implied checks dropped.

    One that occurs many times is emitted once, as a loop. Its occurrences that can be computed
    together become one "batch" node, with a turn of that loop for each.
    """
    order = in_order(roots)
    general = [n for n in order if n.op in _COMPOSITE and all(a.op != "constant" for a in n.args)]
    uses = Counter(node.op for node in general)
    batched = {node for node in general if uses[node.op] > MOST_INLINED}
    new: dict[Node, Node] = {}
    for level in _levels(order, batched):
        batches = defaultdict(list)
        for node in filter(batched.__contains__, level):
            batches[node.op, node.varying, node.symbols].append(node)
        for (op, *_), nodes in batches.items():
            for first in range(0, len(nodes), BATCH):
                part = nodes[first : first + BATCH]
                args = [new[arg] for node in part for arg in node.args]
                batch = make("batch", args, (op, len(part[0].args)), "real")
                new.update(zip(part, items_of(batch, ["real"] * len(part))))
        for node in level:
            if node not in batched:
                new[node] = _spelled_out(rebuild(node, [new[arg] for arg in node.args]))
    return [new[root] for root in roots]


def _levels(order: Sequence[Node], batched: set[Node]) -> list[list[Node]]:
    """The nodes in groups, such that a batched one needs only earlier groups."""
    depth: dict[Node, int] = {}
    levels = defaultdict(list)
    for node in order:
        depth[node] = max(map(depth.__getitem__, node.args), default=0) + (node in batched)
        levels[depth[node]].append(node)
    return [levels[k] for k in sorted(levels)]


def _spelled_out(node: Node) -> Node:
    if node.op in _COMPOSITE:
        return maths.expand(node)
    return node.args[0] if node.op == "check" and node.value.implied else node
