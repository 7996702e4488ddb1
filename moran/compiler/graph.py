"""The expression graph: what one particle computes, as immutable, shared nodes.

Equal expressions are one node, so `is` tests for equality. Nothing is rewritten in a way that
could change a value: NaN, infinities and the order of operations stay as the user wrote them.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from itertools import count as count_up
from typing import Any, Literal, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from moran.compiler.locks import interning
from moran.compiler.operations import MASK_VALUED, WORD_VALUED, implementation
from moran.compiler.reuse import ENTRY, charge, kept, reused

Kind = Literal["real", "mask", "word"]  # float64, bool, uint64
SHARED_SOURCES = ("row", "parameter")  # inputs that are the same for every particle


class Node:
    """One value per particle. Python's operators build new nodes; `==` stays identity."""

    __slots__ = ("__weakref__", "args", "kind", "lasting", "op", "symbols", "value", "varying")
    __array_ufunc__ = None  # so that `np.float64(2) * node` comes here
    op: str
    args: Nodes
    value: Any
    kind: Kind
    varying: bool  # differs between particles
    lasting: bool  # holds nothing large, nor anything of the user's, so it may outlive a call
    symbols: frozenset[Node]  # the unbound symbols that it depends on

    def __repr__(self) -> str:
        return f"<{self.op} {self.value!r}>" if not self.args else f"<{self.op}>"

    def __bool__(self) -> bool:
        raise TypeError("a graph node has no truth value")

    def _by_kind(self, real: str, word: str, *args: Operand) -> Node:
        if self.kind != "word":
            return apply(real, *args)
        return apply(word, *(a if isinstance(a, Node) else constant_word(int(a)) for a in args))

    def __add__(self, other: Operand) -> Node:
        return self._by_kind("add", "word_add", self, other)

    def __radd__(self, other: Operand) -> Node:
        return self._by_kind("add", "word_add", other, self)

    def __sub__(self, other: Operand) -> Node:
        return self._by_kind("subtract", "word_subtract", self, other)

    def __rsub__(self, other: Operand) -> Node:
        return self._by_kind("subtract", "word_subtract", other, self)

    def __mul__(self, other: Operand) -> Node:
        return self._by_kind("multiply", "word_multiply", self, other)

    def __rmul__(self, other: Operand) -> Node:
        return self._by_kind("multiply", "word_multiply", other, self)

    def __truediv__(self, other: Operand) -> Node:
        return apply("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Node:
        return apply("divide", other, self)

    def __neg__(self) -> Node:
        return apply("negative", self)

    def __abs__(self) -> Node:
        return apply("absolute", self)

    def __lt__(self, other: Operand) -> Node:
        return apply("less", self, other)

    def __le__(self, other: Operand) -> Node:
        return apply("less_equal", self, other)

    def __gt__(self, other: Operand) -> Node:
        return apply("less", other, self)

    def __ge__(self, other: Operand) -> Node:
        return apply("less_equal", other, self)

    def __and__(self, other: Operand) -> Node:
        return self._by_kind("logical_and", "word_and", self, other)

    def __or__(self, other: Operand) -> Node:
        return self._by_kind("logical_or", "word_or", self, other)

    def __xor__(self, other: Operand) -> Node:
        return self._by_kind("logical_xor", "word_xor", self, other)

    def __invert__(self) -> Node:
        return apply("logical_not", self)

    def __lshift__(self, bits: Node | int) -> Node:
        return self._by_kind("", "word_left", self, bits)

    def __rshift__(self, bits: Node | int) -> Node:
        return self._by_kind("", "word_right", self, bits)


Operand = Node | float | bool
Nodes = tuple[Node, ...]
_NO_SYMBOLS: frozenset[Node] = frozenset()
_interned: WeakValueDictionary[tuple[Any, ...], Node] = WeakValueDictionary()
_symbol_names: ContextVar[Iterator[Hashable]] = ContextVar("symbol_names")


class Symbol(NamedTuple):
    """Marks a placeholder. Left unbound, it evaluates to `stand_in`."""

    stand_in: Node
    name: Hashable


class Check(NamedTuple):
    """A condition on a value. `error` builds the exception from one particle's details.

    A kernel leaves out an `implied` check, whose failure a later check is sure to catch; the
    interpreter keeps it, to find the first cause. An error that holds anything of one call's is not
    `lasting`, unless it stays out of the graph: then the interpreter is given it, under `label`.
    """

    error: Callable[[np.ndarray], Exception]
    implied: bool = False
    lasting: bool = True
    label: Hashable = None


def make(op: str, args: Sequence[Node], value: Any, kind: Kind, key: Any = None) -> Node:
    """The one node with this operation, these arguments and this value."""
    identity = (op, kind, value if key is None else key, *map(id, args))
    node = _interned.get(identity)
    if node is None:
        node = Node()
        node.op, node.args, node.value, node.kind = op, tuple(args), value, kind
        varying = op == "call" or (op == "input" and value[0] not in SHARED_SOURCES)
        lasting = op != "call" and getattr(value, "lasting", True)
        symbols = _NO_SYMBOLS
        for arg in args:
            varying |= arg.varying
            lasting &= arg.lasting
            if arg.symbols is not symbols and arg.symbols:
                symbols = symbols | arg.symbols if symbols else arg.symbols
        node.varying, node.lasting, node.symbols = varying, lasting, symbols
        if op == "loop":
            node.symbols = node.symbols - frozenset(value)
        elif op == "symbol":
            node.varying, node.lasting, node.symbols = (
                True,
                value.stand_in.lasting,
                frozenset([node]),
            )
        with interning:
            node = _interned.setdefault(identity, node)
    return node


def constant(value: Operand) -> Node:
    if isinstance(value, Node):
        return value
    if isinstance(value, (bool, np.bool_)):
        return TRUE if value else FALSE
    return _number(float(value).hex())


@lru_cache(maxsize=4096)
def _number(digits: str) -> Node:
    return make("constant", (), float.fromhex(digits), "real", key=digits)


def constant_word(value: int) -> Node:
    return make("constant", (), np.uint64(value % 2**64), "word")


TRUE, FALSE = make("constant", (), True, "mask"), make("constant", (), False, "mask")
ZERO, ONE = constant(0.0), constant(1.0)


@lru_cache(maxsize=4096)
def input_node(source: str, index: int) -> Node:
    """Entry `index` of "state", "normal", "word" or "partner", or of a shared source."""
    return make("input", (), (source, index), "word" if source == "word" else "real")


def symbol(stand_in: Node) -> Node:
    """A fresh placeholder: a loop variable, or a point at which to differentiate."""
    names = _symbol_names.get(None)
    name = object() if names is None else next(names)
    return make("symbol", (), Symbol(stand_in, name), stand_in.kind)


@contextmanager
def numbered_symbols(series: str) -> Iterator[None]:
    """Name new symbols in turn, so that doing the same again gives the same nodes.

    They are then fresh only within the block: it must meet no free symbol from another of its series.
    """
    token = _symbol_names.set((series, k) for k in count_up())
    try:
        yield
    finally:
        _symbol_names.reset(token)


def apply(op: str, *operands: Operand) -> Node:
    """An operation of `operations`, on arguments that already have the kinds it takes."""
    node = kept.get((op, operands))  # `reuse.recall` spelled out, as tracing does little else
    if node is None:
        args = tuple(map(constant, operands))
        node = kept.get((op, args))
        if node is None:
            node = _simplified(op, args)
            if node.lasting and (node.args == args or all(arg.lasting for arg in args)):
                charge(ENTRY)
                kept[op, args] = node
    return node


def _simplified(op: str, args: Nodes) -> Node:
    shortcut = _identity(op, args)
    if shortcut is not None:
        return shortcut
    kind: Kind = "mask" if op in MASK_VALUED else "word" if op in WORD_VALUED else "real"
    if op == "select":
        kind = args[1].kind
    if args[0].op == args[-1].op == "constant" and all(arg.op == "constant" for arg in args):
        with np.errstate(all="ignore"):
            result = implementation(op)(*(np.asarray(arg.value) for arg in args))[()]
        return constant_word(int(result)) if kind == "word" else constant(result)
    return make(op, args, None, kind)


def _identity(op: str, args: Nodes) -> Node | None:
    first, last = args[0], args[-1]
    if op == "select":
        return args[1] if first is TRUE or args[1] is last else last if first is FALSE else None
    if (
        op == "multiply"
        and ZERO in args
        and any(a.op == "input" and a.value[0] == "normal" for a in args)
    ):
        return ZERO  # a draw is finite, so a component without noise needs none
    if op in ("multiply", "logical_and", "logical_or"):
        neutral = ONE if op == "multiply" else TRUE if op == "logical_and" else FALSE
        return last if first is neutral else first if last is neutral else None
    if (op == "subtract" and last is ZERO) or (op == "divide" and last is ONE):
        return first
    return None


def select(condition: Operand, chosen: Operand, otherwise: Operand) -> Node:
    return apply("select", condition, chosen, otherwise)


def fma(a: Operand, b: Operand, c: Operand) -> Node:
    """a * b + c, rounded once where the processor can."""
    return apply("fma", a, b, c)


def checked(value: Node, condition: Node, check: Check, details: Sequence[Node] = ()) -> Node:
    """`value`, provided that `condition` holds for every living particle."""
    if condition is TRUE:
        return value
    return make("check", (value, condition, *details), check, value.kind)


def items_of(several: Node, kinds: Iterable[Kind]) -> list[Node]:
    return [make("item", (several,), k, kind) for k, kind in enumerate(kinds)]


def loop(
    condition: Callable[[list[Node]], Node],
    body: Callable[[list[Node]], Sequence[Node]],
    start: Sequence[Node],
) -> list[Node]:
    """`while condition(values): values = body(values)`, each particle for as long as it needs."""
    symbols = [symbol(node) for node in start]
    args = (*start, condition(symbols), *body(symbols))
    return items_of(make("loop", args, tuple(symbols), "real"), [node.kind for node in start])


def in_order(roots: Iterable[Node], known: Callable[[Node], bool] | None = None) -> list[Node]:
    """Every node under `roots`, arguments first, without descending into `known` ones."""
    return list(_whole_order(tuple(roots))) if known is None else _order(roots, known)


@reused
def _whole_order(roots: Nodes) -> Nodes:
    return tuple(_order(roots, None))


def _order(roots: Iterable[Node], known: Callable[[Node], bool] | None) -> list[Node]:
    order: list[Node] = []
    seen: set[Node] = set()
    path: list[Node] = []
    pending = [iter(roots)]
    while pending:
        for node in pending[-1]:
            if node not in seen and not (known and known(node)):
                seen.add(node)
                path.append(node)
                pending.append(iter(node.args))
                break
        else:
            pending.pop()
            if path:
                order.append(path.pop())
    return order


def value_args(node: Node) -> Nodes:
    """The arguments that decide a node's value: a check's condition does not."""
    return node.args[:1] if node.op == "check" else node.args


@reused
def reads(roots: Nodes, wanted: Node, skipping: str = "") -> bool:
    """Whether the roots' values use a node, other than in checks or in the operation `skipping`."""
    needed = set(roots)
    for node in reversed(in_order(roots)):
        if node in needed and node.op != skipping:
            needed.update(value_args(node))
    return wanted in needed


def rebuild(node: Node, args: Sequence[Node]) -> Node:
    """`node` with other arguments."""
    if tuple(args) == node.args:
        return node
    if node.op == "check":
        return checked(args[0], args[1], node.value, args[2:])
    if node.value is None:
        return apply(node.op, *args)
    return make(node.op, args, node.value, node.kind)


def substitute(roots: Sequence[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    return list(_substituted(tuple(roots), tuple(replacements), tuple(replacements.values())))


@reused
def _substituted(roots: Nodes, old: Nodes, replacements: Nodes) -> Nodes:
    new = dict(zip(old, replacements))
    for node in in_order(roots, new.__contains__):
        new[node] = rebuild(node, [new[arg] for arg in node.args])
    return tuple(new[root] for root in roots)
