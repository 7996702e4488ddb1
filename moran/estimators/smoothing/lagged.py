"""Smoothing at a lag that the user fixes: each time is read from the ancestors of a later one.

Following the parents back would cost the lag at every time. So the waiting generations are a queue
of two stacks. New ones go on the back, each with a map to the one before. When the front is empty,
one walk turns the back into a front whose maps all start from the present. The cost for each time
is then O(N), whatever the lag.
"""

from typing import NamedTuple

import numpy as np

from moran.engine.memory import require_memory
from moran.engine.recording import Batch, Slot, Unsaved
from moran.estimators.ancestry.lineage import Lineage
from moran.estimators.smoothing.marginals import Marginals
from moran.estimators.weights import shares


class Waiting(NamedTuple):
    values: np.ndarray
    labels: np.ndarray
    slots: np.ndarray  # a map to the generation before (in the back), or to this one (in the front)


class FixedLag(Unsaved):
    """A recorder. `rows` and `read_at` number the reports of each time and of its weights."""

    needs_jumps = True

    def __init__(self, marginals: Marginals, n: int, rows: np.ndarray, read_at: np.ndarray) -> None:
        self.marginals, self.rows, self.read_at = marginals, rows, read_at
        self.snapshot_rows, self.lineage = marginals.mean.shape[1], Lineage(n)
        most = int((np.searchsorted(rows, read_at, "right") - np.arange(len(rows))).max())
        require_memory(
            most * n * (8 * self.snapshot_rows + 5),
            f"a lag that spans {most:,} output times",
            'Leave lag out, pass fewer `times`, or use method="ancestral".',
        )
        self.same = np.arange(n, dtype=Slot)
        self.to_newest = self.to_turn = self.same  # from the present particles
        self.back: list[Waiting] = []
        self.front: list[Waiting] = []  # oldest last
        self.n_read = 0

    def take(self, batch: Batch) -> None:
        count, whole = len(batch.rows), (np.zeros(1, int), np.array([len(self.same)]))
        parents, straight = np.empty((count, len(self.same)), Slot), np.empty(count, bool)
        self.lineage.follow(batch.jumps, np.arange(count), parents, straight)
        for place in range(count):
            report = batch.first_report + place
            if not straight[place]:
                self.to_newest = self._after(self.to_newest, parents[place])
                self.to_turn = self._after(self.to_turn, parents[place])
            while _is(self.rows, self.n_read + len(self.front) + len(self.back), report):
                seen = batch.rows[place], batch.labels[place], self.to_newest
                self.back.append(Waiting(*(each.copy() for each in seen)))
                self.to_newest = self.same
            while _is(self.read_at, self.n_read, report):
                if not self.front:
                    self._turn()
                values, labels, slots = self.front.pop()
                weight = shares(batch.log_weights[place])
                mass = np.bincount(self._after(slots, self.to_turn), weight, len(weight))
                self.marginals.add(self.n_read, values, mass, *whole, labels)
                self.n_read += 1

    def _after(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        """Two maps as one."""
        return later if earlier is self.same else earlier.take(later)

    def _turn(self) -> None:
        slots, self.to_turn = self.to_newest, self.same
        while self.back:
            values, labels, link = self.back.pop()
            self.front.append(Waiting(values, labels, slots))
            slots = link.take(slots)


def _is(reports: np.ndarray, k: int, report: int) -> bool:
    return k < len(reports) and reports[k] == report
