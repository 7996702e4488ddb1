"""Columns are matched to a sensor by position. Refuse labels that say they should not be."""

from collections.abc import Callable

from discretization.formulas.context import Value
from moran.compiler.graph import Node, value_args
from moran.compiler.tracing import unwrap
from moran.io.series import Series


def order_check(series: Series, names: tuple[str, ...] | None) -> Callable[..., None]:
    """`check(x, signal)`, for columns named after components but not in the components' order.

    They pass only if each entry of the traced `signal` reads its own column's component, and no
    other column's. With no signal to go by, they are refused.
    """
    labels, known = list(series.columns or ()), list(names or ())
    named = {j: known.index(label) for j, label in enumerate(labels) if label in known}
    components = list(named.values())

    def check(x: Value = None, signal: Value = None) -> None:
        if components == sorted(components):
            return
        if signal is not None:
            state, entries = unwrap(x), unwrap(signal)
            leaves = {state[k] for k in components}
            if all(_reads(entries[j], leaves) == {state[k]} for j, k in named.items()):
                return
        ordered = iter(known[k] for k in sorted(components))
        remedy = [next(ordered) if j in named else label for j, label in enumerate(labels)]
        raise ValueError(
            f"{series.name} has the columns {labels}, but the state's components are {known}. "
            f"Columns are read by position, so pass {series.name}[{remedy}]; or, if the "
            "observation does take them in their present order, give them other names."
        )

    return check


def _reads(root: Node, leaves: set[Node]) -> set[Node]:
    """The leaves on which a value depends, other than through its checks."""
    seen, waiting = set(), [root]
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            if node not in leaves:
                waiting += value_args(node)
    return seen & leaves
