"""Results of pure functions of graphs, kept so that tracing a model again costs little.

Every call runs the user's functions afresh, and so sees a changed global. But equal expressions are
one node, so whatever has not changed meets the very nodes that it met before, and each operation,
walk, derivative or kernel of those is looked up here. No entry can go stale, as nodes never change.

Memory is bounded in two ways: all is forgotten once it fills `MOST_BYTES`, and nothing is kept that
is not `lasting`, such as a node that holds a large table or a user's function.
"""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, TypeVar

MOST_BYTES = 64 << 20
LARGEST = 2 << 20  # bytes, of one entry or table
ENTRY = 512  # bytes, roughly, of an entry and a node of its own

Result = TypeVar("Result")
kept: dict[Hashable, Any] = {}
_bytes = 0


def charge(size: int) -> None:
    """Count memory that the entries may come to hold."""
    global _bytes
    _bytes += size
    if _bytes > MOST_BYTES:
        _bytes = size
        kept.clear()


def recall(key: tuple[Any, ...], compute: Callable[[], Result], extra: int = 0) -> Result:
    """`compute()`, which `key` must determine, and whose result nobody may change.

    Args:
        key: Nodes and other hashable values, in nested tuples.
        compute: Gives the like.
        extra: Bytes that the result holds in other ways.
    """
    result = kept.get(key)
    if result is None:
        result = compute()
        if (size := _size((key, result))) <= LARGEST:
            charge(ENTRY + int(size) + extra)
            kept[key] = result
    return result


def reused(function: Callable[..., Result]) -> Callable[..., Result]:
    """A pure function whose positional arguments and result are as `recall` wants them."""

    @wraps(function)
    def wrapper(*args: Any) -> Result:
        return recall((function, *args), lambda: function(*args))

    return wrapper


def _size(items: tuple[Any, ...]) -> float:
    size = 8.0 * len(items)
    for item in items:
        if isinstance(item, tuple):
            size += _size(item)
        elif isinstance(item, bytes):
            size += len(item)
        elif not getattr(item, "lasting", True):
            return float("inf")
    return size
