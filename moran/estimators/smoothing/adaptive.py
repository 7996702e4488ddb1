"""Smoothing by ancestors: each time is read from the ancestors of a later population."""

import numpy as np

from moran.engine.recording import Batch, Unsaved
from moran.estimators.ancestry.lines import Lines
from moran.estimators.smoothing.anchors import Anchors
from moran.estimators.smoothing.marginals import Marginals


class Ancestral(Unsaved, Lines):
    """A recorder that reads every time from the ancestors of the last report.

    Args:
        marginals: To fill in.
        n: The number of particles.
        rows: For each output time, the number of its report.
        n_reports: How many the run makes.
    """

    def __init__(self, marginals: Marginals, n: int, rows: np.ndarray, n_reports: int) -> None:
        super().__init__(n, marginals.mean.shape[1], np.arange(n_reports), labelled=True)
        self.marginals, self.rows, self.last = marginals, rows, n_reports - 1
        self.read_at = np.full(len(rows), self.last)  # the report whose weights each time gets
        self.oldest = 0  # the first report that is still in the tree

    def take(self, batch: Batch) -> None:
        super().take(batch)
        self._read_final(batch)

    def _read_final(self, batch: Batch) -> None:
        if batch.first_report <= self.last < batch.first_report + len(batch.rows):
            self.tree.seal(last := np.array([self.last]))
            self._read(last, np.exp(self.log_weight)[None])

    def _read(self, reports: np.ndarray, weights: np.ndarray) -> slice:
        """Estimate at the times up to the last of these reports, each by the next one's weights."""
        tree, (first, last) = self.tree, np.searchsorted(self.rows, [self.oldest, reports[-1] + 1])
        places = self.rows[first:last] - self.oldest
        counts, ends = tree.counts[places], np.cumsum(tree.counts)[places]
        passed = tree.weights(reports - self.oldest, weights)
        self.marginals.add(first, tree.values, passed, ends - counts, counts, tree.labels[0])
        return slice(first, last)


class AdaptiveLag(Ancestral):
    """The same, but it reads each time as soon as `Anchors` finds it final, and then forgets it."""

    def __init__(self, marginals: Marginals, n: int, rows: np.ndarray, n_reports: int) -> None:
        super().__init__(marginals, n, rows, n_reports)
        self.anchors = Anchors(n, marginals.size, self.last)

    def _read_final(self, batch: Batch) -> None:
        anchors, final, read_at, weights = self.anchors.take(batch)
        self.tree.seal(anchors - self.oldest)
        if len(final):
            times = self._read(final, weights)
            self.read_at[times] = read_at[np.searchsorted(final, self.rows[times])]
            self.tree.forget(final[-1] + 1 - self.oldest)
            self.oldest = int(final[-1]) + 1
