"""Smoothing by ancestors, with a lag that follows the memory of the model and its data.

Later data reach X_s only through X_t, for any t between. So once the particles at t say nothing of
their ancestors at s, the estimate at s is final, and waiting longer only lets lines merge. Time is
cut at anchors, each the first report found to be nearly independent of the one before. An estimate
is read two anchors on, where the correlation, a product of two small ones, is at most about
1 / sqrt(N): so the bias shrinks with the Monte Carlo error, and stays below it.
"""

from collections.abc import Mapping

import numpy as np

from moran.engine.run import Batch
from moran.estimators.ancestry.lineage import Slot
from moran.estimators.ancestry.pruned_tree import PrunedTree
from moran.estimators.smoothing.dependence import dependence
from moran.estimators.smoothing.generations import Generations, Links
from moran.estimators.smoothing.marginals import Marginals
from moran.estimators.weights import shares


class Ancestral:
    """A recorder that reads every time from the ancestors of the last report.

    Args:
        marginals: To fill in.
        n: The number of particles.
        rows: For each output time, the number of its report.
        n_reports: How many the run makes.
    """

    needs_jumps = True

    def __init__(self, marginals: Marginals, n: int, rows: np.ndarray, n_reports: int) -> None:
        self.marginals, self.rows, self.last = marginals, rows, n_reports - 1
        self.snapshot_rows, self.generations = marginals.mean.shape[1], Generations(n)
        remedy = "Pass fewer `times`, or use fewer particles."
        self.tree = PrunedTree(n, self.snapshot_rows + 1, n_reports, remedy)
        self.read_at = np.full(len(rows), self.last)  # the report whose weights each time gets
        self.weight = np.zeros(n)  # the last report's
        self.oldest = 0  # the first report that is still in the tree

    def take(self, batch: Batch) -> None:
        self._store(batch, self.generations.of(batch), slice(0, len(batch.rows)))

    def _store(self, batch: Batch, links: Links, part: slice) -> None:
        values, parents, straight = self.tree.grow(part.stop - part.start)
        values[:-1], values[-1] = batch.rows[part].swapaxes(0, 1), links.labels[part]
        straight[:] = links.straight[part]
        np.copyto(parents, links.parents[part], where=~straight[:, None])
        if len(straight) and batch.first_report + part.stop - 1 == self.last:
            self.weight = shares(batch.log_weights[part.stop - 1])
            self._read(self.last, self.last, self.weight)

    def _read(self, through: int, now: int, weight: np.ndarray) -> None:
        """Estimate at the times up to the report `through`, by the weights of the report `now`."""
        first, last = np.searchsorted(self.rows, [self.oldest, through + 1])
        weights, places = self.tree.weights(weight), self.rows[first:last] - self.oldest
        counts, ends = self.tree.counts[places], np.cumsum(self.tree.counts)[places]
        self.marginals.add(first, self.tree.values, weights, ends - counts, counts)
        self.read_at[first:last] = now

    def state(self) -> dict[str, np.ndarray]:
        own = {"read_at": self.read_at, "weight": self.weight, "oldest": np.array(self.oldest)}
        return own | self.tree.state() | self.generations.state() | self.marginals.state()

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.read_at[:], self.weight[:] = state["read_at"], state["weight"]
        self.oldest = int(state["oldest"])
        for part in (self.tree, self.generations, self.marginals):
            part.restore(state)


class AdaptiveLag(Ancestral):
    """The same, but it reads each time as soon as that is final, and forgets its ancestors."""

    def __init__(self, marginals: Marginals, n: int, rows: np.ndarray, n_reports: int) -> None:
        super().__init__(marginals, n, rows, n_reports)
        self.anchor_states = np.zeros((marginals.size, n))
        self.ancestors = np.arange(n, dtype=Slot)  # each particle's, at the anchor
        self.earlier_anchor = self.anchor = -1
        self.next_test = 0

    def take(self, batch: Batch) -> None:
        links, stored = self.generations.of(batch), 0
        for place, report in enumerate(
            range(batch.first_report, batch.first_report + len(batch.rows))
        ):
            if not links.straight[place]:
                self.ancestors = self.ancestors.take(links.parents[place])
            if report < self.next_test or report == self.last:
                continue
            states = np.ascontiguousarray(batch.rows[place, : self.marginals.size])
            weight, waited = shares(batch.log_weights[place]), report - self.anchor
            left = dependence(self.anchor_states, states, self.ancestors, weight)
            if left > len(weight) ** -0.5:
                self.next_test = report + max(waited // 3, 1)
                continue
            self._store(batch, links, slice(stored, place + 1))
            stored = place + 1
            if self.earlier_anchor >= self.oldest:
                self._read(self.earlier_anchor, report, weight)
                self.tree.forget(self.earlier_anchor + 1 - self.oldest)
                self.oldest = self.earlier_anchor + 1
            self.earlier_anchor, self.anchor = self.anchor, report
            self.anchor_states[:], self.ancestors = states, np.arange(len(weight), dtype=Slot)
            self.next_test = report + max(3 * waited // 4, 1)
        self._store(batch, links, slice(stored, len(batch.rows)))

    def state(self) -> dict[str, np.ndarray]:
        places = np.array([self.earlier_anchor, self.anchor, self.next_test])
        own = super().state() | {"anchor_states": self.anchor_states}
        return own | {"ancestors": self.ancestors} | {"places": places}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        super().restore(state)
        self.anchor_states[:], self.ancestors[:] = state["anchor_states"], state["ancestors"]
        self.earlier_anchor, self.anchor, self.next_test = state["places"].tolist()
