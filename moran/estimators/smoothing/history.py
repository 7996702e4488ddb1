"""Every step of one stretch of a run, as the backward pass needs it."""

import numpy as np

from moran.engine.native import layout
from moran.engine.program import Moment
from moran.engine.recording import Batch, Slot, Unsaved
from moran.estimators.ancestry.lineage import Lineage, as_slice
from moran.estimators.smoothing.probes import Signs, pass_signs_on


class History(Unsaved):
    """The recorder of a run that reports at every step. Row 0 is the step `first`.

    Args:
        n: The number of particles.
        rows: How many of each particle's rows to keep.
        reset: If components are reset after readings, the size of the state; otherwise 0.
        length: The most steps that follow the first.
        last_step: That of the whole run.
    """

    needs_jumps = True

    def __init__(self, n: int, rows: int, reset: int, length: int, last_step: int) -> None:
        self.snapshot_rows, self.last_step, shape = rows, last_step, (length + 1, n)
        self.moments: tuple[Moment, ...] = ("filtered", "updated") if reset else ("filtered",)
        self.reached = np.empty((rows, *shape))
        self.left = np.empty((reset, *shape)) if reset else self.reached  # where moves start
        self.log_weights, self.parents = np.empty(shape), np.empty(shape, Slot)
        self.straight, self.lineage = np.empty(length + 1, bool), Lineage(n)
        self.signs, self.renewals = np.zeros(shape, Signs), np.zeros(length + 1, np.int64)
        self.first = 0
        self.keeps_states = True  # false in a stretch that will be run again

    @staticmethod
    def bytes_per_step(n: int, rows: int, reset: int) -> int:
        return n * (8 * (rows + reset) + 14)

    def row(self, step: int) -> list[np.ndarray]:
        """A copy of one step, from which a stretch can start."""
        return [values[..., step - self.first, :].copy() for values in self._by_step()]

    def start_at(self, step: int, row: list[np.ndarray]) -> None:
        self.first = step
        for values, own in zip(self._by_step(), row):
            values[..., 0, :] = own

    def _by_step(self) -> list[np.ndarray]:
        states = [self.reached, self.left][: len(self.moments)]
        return [*states, self.log_weights, self.signs, self.renewals[:, None]]

    def take(self, batch: Batch) -> None:
        each = len(self.moments)
        for moment in range(each):
            places = np.arange((moment - batch.first_report) % each, len(batch.rows), each)
            start = (batch.first_report - moment + each - 1) // each - self.first
            own = slice(start, start + len(places))
            if moment == 0:
                self.lineage.follow(batch.jumps, places, self.parents[own], self.straight[own])
                self.renewals[own] = batch.reports[places, layout.RENEWALS]
                links = self.parents, self.straight, self.renewals
                pass_signs_on(self.signs, *links, own.start, own.stop)
            elif self.first + own.stop > self.last_step:  # no move follows the last step
                own, places = slice(start, max(own.stop - 1, start)), places[:-1]
            if self.keeps_states:
                states, chosen = self.left if moment else self.reached, as_slice(places)
                states[:, own] = batch.rows[chosen, : len(states)].swapaxes(0, 1)
                self.log_weights[own] = batch.log_weights[chosen]
