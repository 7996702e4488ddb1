"""Compare each trace with the plain function, on real states.

Tracing can be fooled: by `isinstance`, by a swallowed exception, by hidden state. A function that
disagrees with its trace runs as plain Python instead.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from discretization.formulas.context import StateSpace, Value
from discretization.formulas.functions import ModelFunction
from moran.compiler.graph import Node
from moran.compiler.staging.plain_calls import Arguments
from moran.compiler.tracing import guard, unwrap

TOLERANCE = 1e-7  # of the largest entry; sums may round differently


class Recording:
    """Wraps `rng` or `law`, and notes what it returned, so that a plain call can be told the same."""

    passes_through_proxies = True

    def __init__(self, source: Any) -> None:
        self._source = source
        self._answers: dict[tuple, tuple[Node, np.ndarray, np.dtype]] = {}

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
            nodes = unwrap(
                value
            )  # each path through the function repeats the calls before its fork
            self._answers[guard(), *nodes.flat] = (
                guard(),
                nodes,
                np.dtype(getattr(value, "dtype", float)),
            )
            return value

        return record


class _Replay:
    def __init__(self, answers: list[Any]) -> None:
        self._answers = iter(answers)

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


def disagreements(
    calls: Sequence[Call], example: Callable[[Sequence[Node]], list[np.ndarray]]
) -> Iterator[tuple[ModelFunction, str]]:
    """The functions whose plain value differs from the traced one, each with the evidence."""
    for call in {call.function: call for call in reversed(calls)}.values():
        arguments = Arguments(call.states, call.others, call.named)
        tapes = {n: v._answers.values() for n, v in call.named.items() if isinstance(v, Recording)}
        results = list(unwrap(call.value).flat)
        nodes = [call.guard, *arguments.nodes, *results]
        nodes += [n for tape in tapes.values() for on, said, _ in tape for n in (on, *said.flat)]
        for column in np.array(example(nodes), float).T:
            seen = dict(zip(nodes, column))
            values = lambda nodes, seen=seen: np.array([seen[node] for node in nodes])  # type: ignore[misc]
            if not seen[call.guard]:
                continue
            states, others, named = arguments.rebuilt(values(arguments.nodes))
            for name, tape in tapes.items():
                heard = [(said, dtype) for on, said, dtype in tape if seen[on]]
                with np.errstate(invalid="ignore"):
                    named[name] = _Replay(
                        [values(s.flat).reshape(s.shape).astype(t)[()] for s, t in heard]
                    )
            try:
                with np.errstate(all="ignore"):
                    plain = call.function.evaluate(call.space, states, others, named).ravel()
            except Exception:
                continue  # if the run really meets these arguments, a check fails there
            if not _agree(plain, traced := values(results)):
                yield call.function, f"at {states} it gives {plain}, but its trace gives {traced}"
                break


def _agree(plain: np.ndarray, traced: np.ndarray) -> bool:
    if plain.shape != traced.shape:
        return False
    scale = np.abs(plain[np.isfinite(plain)]).max(initial=0)
    with np.errstate(invalid="ignore"):
        close = np.abs(plain - traced) <= TOLERANCE * scale + 1e-12
    return bool((close | (plain == traced) | (np.isnan(plain) & np.isnan(traced))).all())
