"""Smoothing at a lag that the user fixes: each time is read from the ancestors of a later one.

Following the parents back would cost the lag at every time. So the waiting generations are a queue
of two stacks. New ones go on the back, each with a map to the one before. When the front is empty,
one walk turns the back into a front whose maps all start from the present. The cost for each time
is then O(N), whatever the lag.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from moran.engine.memory import require_memory
from moran.engine.run import Batch
from moran.estimators.ancestry.lineage import Slot
from moran.estimators.smoothing.generations import Generations
from moran.estimators.smoothing.marginals import Marginals
from moran.estimators.weights import shares


class Waiting(NamedTuple):
    values: np.ndarray  # the channels, and then the labels
    slots: np.ndarray  # a map to the generation before (in the back), or to this one (in the front)


class FixedLag:
    """A recorder. `rows` and `read_at` number the reports of each time and of its weights."""

    needs_jumps = True

    def __init__(self, marginals: Marginals, n: int, rows: np.ndarray, read_at: np.ndarray) -> None:
        self.marginals, self.rows, self.read_at = marginals, rows, read_at
        self.snapshot_rows, self.generations = marginals.mean.shape[1], Generations(n)
        most = int((np.searchsorted(rows, read_at, "right") - np.arange(len(rows))).max())
        require_memory(
            most * n * (8 * self.snapshot_rows + 12),
            f"a lag that spans {most:,} output times",
            'Leave lag out, pass fewer `times`, or use method="ancestral".',
        )
        self.same = np.arange(n, dtype=Slot)
        self.to_newest = self.to_turn = self.same  # from the present particles
        self.back: list[Waiting] = []
        self.front: list[Waiting] = []  # oldest last
        self.n_read = 0

    def take(self, batch: Batch) -> None:
        links, whole = self.generations.of(batch), (np.zeros(1, int), np.array([len(self.same)]))
        for place in range(len(batch.rows)):
            report = batch.first_report + place
            if not links.straight[place]:
                self.to_newest = self._after(self.to_newest, links.parents[place])
                self.to_turn = self._after(self.to_turn, links.parents[place])
            while _is(self.rows, self.n_read + len(self.front) + len(self.back), report):
                values = np.vstack([batch.rows[place], links.labels[place]])
                self.back.append(Waiting(values, self.to_newest.copy()))
                self.to_newest = self.same
            while _is(self.read_at, self.n_read, report):
                if not self.front:
                    self._turn()
                values, slots = self.front.pop()
                weight = shares(batch.log_weights[place])
                mass = np.bincount(self._after(slots, self.to_turn), weight, len(weight))
                self.marginals.add(self.n_read, values, mass, *whole)
                self.n_read += 1

    def _after(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        """Two maps as one."""
        return later if earlier is self.same else earlier.take(later)

    def _turn(self) -> None:
        slots, self.to_turn = self.to_newest, self.same
        while self.back:
            values, link = self.back.pop()
            self.front.append(Waiting(values, slots))
            slots = link.take(slots)

    def state(self) -> dict[str, np.ndarray]:
        waiting = [*self.front, *self.back]
        own = {
            "values": np.array([each.values for each in waiting]),
            "slots": np.array([self.to_newest, self.to_turn, *(each.slots for each in waiting)]),
            "places": np.array([self.n_read, len(self.front)]),
        }
        return own | self.generations.state() | self.marginals.state()

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.to_newest, self.to_turn, *slots = np.array(state["slots"])
        waiting = list(map(Waiting, np.array(state["values"]), slots))
        self.n_read, split = state["places"].tolist()
        self.front, self.back = waiting[:split], waiting[split:]
        self.generations.restore(state)
        self.marginals.restore(state)


def _is(reports: np.ndarray, k: int, report: int) -> bool:
    return k < len(reports) and reports[k] == report
