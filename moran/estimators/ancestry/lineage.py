"""Who descends from whom between two reports, worked out from the engine's log of jumps."""

from collections.abc import Sequence

import numpy as np

from moran.compiler.caching import cached
from moran.engine.run import Batch, Round

Slot = np.uint32  # unsigned, so that compiled code need not allow for negative indices
compiled = cached()


@compiled
def copy(target: np.ndarray, source: np.ndarray, count: int) -> None:
    """The first entries, in order. Numba's assignment to a slice is several times slower."""
    for i in range(count):
        target[i] = source[i]


def joined(rounds: Sequence[Round]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All the guests, all their hosts, and how many of them each round had."""
    none = np.empty(0, np.int32)
    guests, hosts = [each.guests for each in rounds], [each.hosts for each in rounds]
    counts = np.fromiter(map(len, guests), np.int64, len(guests))
    return np.concatenate([none, *guests]), np.concatenate([none, *hosts]), counts


def as_slice(places: np.ndarray) -> slice | np.ndarray:
    """Evenly spaced places as a slice, which selects without a copy."""
    gaps = np.diff(places)
    if len(places) and (gaps == gaps[:1]).all() and gaps.all():
        return slice(places[0], places[-1] + 1, gaps[0] if len(gaps) else 1)
    return places


class Lineage:
    """Follows each slot back to the last report that was asked for."""

    def __init__(self, n: int) -> None:
        self.origin = np.arange(n, dtype=Slot)

    def follow(
        self, batch: Batch, places: np.ndarray, parents: np.ndarray, straight: np.ndarray
    ) -> None:
        """Take in a batch, and fill a row of `parents` for each of these places in it.

        Where nobody jumped, each slot is its own parent: `straight` says so, and the row is left
        unwritten.
        """
        guests, hosts, counts = joined(batch.rounds)
        after = np.array([each.after_reports for each in batch.rounds], np.int64)
        log = guests.view(Slot), hosts.view(Slot), counts, after - batch.first_report
        _follow(self.origin, *log, places, parents, straight)


@compiled
def _follow(
    origin: np.ndarray,
    guests: np.ndarray,
    hosts: np.ndarray,
    counts: np.ndarray,
    after: np.ndarray,
    places: np.ndarray,
    parents: np.ndarray,
    straight: np.ndarray,
) -> None:
    spare, moved = np.empty_like(origin), False
    for i in range(len(origin)):
        moved |= origin[i] != i
    turn = done = 0
    for g in range(len(places) + 1):
        while turn < len(counts) and (g == len(places) or after[turn] <= places[g]):
            leaving, joining = guests[done:], hosts[done:]
            for k in range(counts[turn]):  # a host may be a guest too, so read all first
                spare[k] = origin[joining[k]]
            for k in range(counts[turn]):
                origin[leaving[k]] = spare[k]
            moved |= counts[turn] > 0
            turn, done = turn + 1, done + counts[turn]
        if g < len(places):
            straight[g], row = not moved, parents[g]
            for i in range(len(origin) if moved else 0):
                row[i], origin[i] = origin[i], i
            moved = False
