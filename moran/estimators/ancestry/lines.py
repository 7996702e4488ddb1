"""The recorder that grows a tree of ancestors from some of a run's reports."""

from collections.abc import Mapping

import numpy as np

from moran.engine.recording import Batch
from moran.estimators.ancestry.lineage import Lineage, as_slice
from moran.estimators.ancestry.pruned_tree import PrunedTree
from moran.estimators.weights import normalised


class Lines:
    """Keeps `rows` numbers for each ancestor at these `reports`, and the last one's weights."""

    needs_jumps = True

    def __init__(self, n: int, rows: int, reports: np.ndarray, labelled: bool = False) -> None:
        self.snapshot_rows, self.reports = rows, reports
        remedy = "Pass fewer `times`, or use fewer particles."
        self.tree = PrunedTree(n, rows, len(reports), remedy, labelled)
        self.lineage, self.log_weight = Lineage(n), np.full(n, -np.inf)

    def take(self, batch: Batch) -> None:
        ends = batch.first_report, batch.first_report + len(batch.rows)
        start, end = np.searchsorted(self.reports, ends)
        places = self.reports[start:end] - batch.first_report
        values, labels, parents, straight = self.tree.grow(len(places))
        chosen = as_slice(places)
        values[:] = batch.rows[chosen, : self.snapshot_rows].swapaxes(0, 1)
        labels[:] = batch.labels[chosen]
        self.lineage.follow(batch.jumps, places, parents, straight)
        if len(places) and end == len(self.reports):
            self.log_weight = normalised(batch.log_weights[places[-1]])

    def state(self) -> dict[str, np.ndarray]:
        return {**self.tree.state(), "origin": self.lineage.origin, "log_weight": self.log_weight}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.tree.restore(state)
        self.lineage.origin[:], self.log_weight[:] = state["origin"], state["log_weight"]
