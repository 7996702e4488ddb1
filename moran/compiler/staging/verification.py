"""Compare each trace with the plain function, on real states.

Tracing can be fooled: by `isinstance`, by a swallowed exception, by hidden state. A function that
disagrees with its trace runs as plain Python instead.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from discretization.formulas.context import StateSpace, Value
from discretization.formulas.functions import ModelFunction
from moran.compiler.graph import Node
from moran.compiler.staging.plain_calls import Arguments, Example
from moran.compiler.tracing import guard, unwrap

TOLERANCE = 1e-7  # of the largest entry; sums may round differently
Answer = tuple[Node, np.ndarray, np.dtype]  # for which particles, its nodes, and its plain dtype


class Recording:
    """Wraps `rng` or `law`, and notes what it returned, so that a plain call can be told the same."""

    passes_through_proxies = True

    def __init__(self, source: Any) -> None:
        self._source = source
        self._answers: dict[tuple, Answer] = {}

    @property
    def position(self) -> tuple[int, int]:
        return self._source.position

    @position.setter
    def position(self, position: tuple[int, int]) -> None:
        self._source.position = position

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._source, name)

        def record(*args: Any, **kwargs: Any) -> Any:
            value = method(*args, **kwargs)
            on, nodes, dtype = guard(), unwrap(value), np.dtype(getattr(value, "dtype", float))
            # Each path through the function repeats the calls before its fork.
            self._answers[on, *nodes.flat] = on, nodes, dtype
            return value

        return record


class _Replay:
    """Gives one particle's answers, from the nodes on a tape and their values."""

    def __init__(self, tape: Iterable[Answer], seen: Mapping[Node, float]) -> None:
        self._answers = (
            np.array([seen[node] for node in said.flat]).reshape(said.shape).astype(dtype)[()]
            for on, said, dtype in tape
            if seen[on]
        )

    def __getattr__(self, name: str) -> Any:
        return lambda *args, **kwargs: next(self._answers)


@dataclass(frozen=True)
class Call:
    function: ModelFunction
    space: StateSpace
    states: list[Value]
    others: list[Value]
    named: dict[str, Any]
    value: Value
    guard: Node


def disagreements(calls: Sequence[Call], example: Example) -> Iterator[tuple[ModelFunction, str]]:
    """The functions whose plain value differs from the traced one, each with the evidence."""
    for call in {call.function: call for call in reversed(calls)}.values():
        arguments = Arguments(call.states, call.others, call.named)
        tapes = {n: v._answers.values() for n, v in call.named.items() if isinstance(v, Recording)}
        results = unwrap(call.value).ravel().tolist()
        nodes = [call.guard, *arguments.nodes, *results]
        end = len(nodes)
        nodes += [n for tape in tapes.values() for on, said, _ in tape for n in (on, *said.flat)]
        for column in example(nodes).T:
            if not column[0]:
                continue
            states, others, named = arguments.rebuilt(column[1:])
            seen = dict(zip(nodes[end:], column[end:]))
            named |= {name: _Replay(tape, seen) for name, tape in tapes.items()}
            try:
                with np.errstate(all="ignore"):
                    plain = call.function.evaluate(call.space, states, others, named).ravel()
            except Exception:
                continue  # if the run really meets these arguments, a check fails there
            if not _agree(plain, traced := column[end - len(results) : end]):
                yield call.function, f"at {states} it gives {plain}, but its trace gives {traced}"
                break


def _agree(plain: np.ndarray, traced: np.ndarray) -> bool:
    if plain.shape != traced.shape:
        return False
    if (plain == traced).all():
        return True
    scale = np.abs(plain[np.isfinite(plain)]).max(initial=0)
    with np.errstate(invalid="ignore"):
        close = np.abs(plain - traced) <= TOLERANCE * scale + 1e-12
    return bool((close | (plain == traced) | (np.isnan(plain) & np.isnan(traced))).all())
