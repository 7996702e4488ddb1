"""A traced while-loop over a tuple of scalars and arrays, laid out as the graph's flat loop."""

from collections.abc import Callable, Sequence
from typing import Any

from moran.compiler.draws.streams import Stream
from moran.compiler.graph import Node
from moran.compiler.tracing import as_mask, as_real, unwrap, wrap
from moran.compiler.tracing.values import objects


def repeat_values(
    stream: Stream,
    condition: Callable[[tuple[Any, ...]], Any],
    body: Callable[[tuple[Any, ...], Stream], Sequence[Any]],
    state: Sequence[Any],
) -> tuple[Any, ...]:
    """`Stream.repeat`, for traced values."""
    parts = [unwrap(part) for part in state]
    shapes = [part.shape for part in parts]
    start = [node for part in parts for node in part.flat]

    def packed(nodes: list[Node]) -> tuple[Any, ...]:
        rest = iter(nodes)
        return tuple(wrap(objects(rest, shape)) for shape in shapes)

    def going(nodes: list[Node]) -> Node:
        answer = unwrap(condition(packed(nodes)))
        if answer.shape:
            raise ValueError(f"rng.repeat: condition must give one bool, not shape {answer.shape}")
        return as_mask(answer.item())

    def turn(nodes: list[Node], inner: Stream) -> list[Node]:
        following = [unwrap(part) for part in body(packed(nodes), inner)]
        if (found := [part.shape for part in following]) != shapes:
            raise ValueError(f"rng.repeat: body must keep the shapes {shapes}, but gave {found}")
        return list(map(_like, start, (node for part in following for node in part.flat)))

    return packed(stream.repeat(going, turn, start))


def _like(old: Node, new: Node) -> Node:
    if old.kind == "mask" and new.kind != "mask":
        raise ValueError(
            "rng.repeat: body turns a bool of the state into a number; start it as one"
        )
    return as_real(new) if old.kind == "real" else new
