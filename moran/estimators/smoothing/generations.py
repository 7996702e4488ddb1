"""A batch of reports as generations: each particle's values, family and parent.

The error of an estimate at time t has its roots before t. So particles carry the family labels that
they had at t, renewed as the engine renews its own, and the families' spread is taken once the
particles have their new weights.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from moran.engine.native.families import RENEW_BELOW
from moran.engine.native.layout import GROUPS
from moran.engine.run import Batch
from moran.estimators.ancestry.lineage import Lineage, Slot, compiled


class Links(NamedTuple):
    """A row for each report of a batch."""

    labels: np.ndarray
    parents: np.ndarray
    straight: np.ndarray  # as for `Lineage`


class Generations:
    def __init__(self, n: int) -> None:
        self.lineage = Lineage(n)
        self.labels = np.tile(np.arange(n) % GROUPS, (2, 1)).astype(np.uint8)  # old, young

    def of(self, batch: Batch) -> Links:
        shape = len(batch.rows), self.labels.shape[1]
        links = Links(np.empty(shape, np.uint8), np.empty(shape, Slot), np.empty(shape[0], bool))
        self.lineage.follow(batch, np.arange(shape[0]), links.parents, links.straight)
        _inherit(self.labels[0], self.labels[1], *links)
        return links

    def state(self) -> dict[str, np.ndarray]:
        return {"origin": self.lineage.origin, "labels": self.labels}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.lineage.origin[:], self.labels[:] = state["origin"], state["labels"]


@compiled
def _inherit(
    old: np.ndarray,
    young: np.ndarray,
    labels: np.ndarray,
    parents: np.ndarray,
    straight: np.ndarray,
) -> None:
    n, spare, sizes = len(old), np.empty_like(young), np.empty(GROUPS, np.int64)
    for g in range(len(straight)):
        own, parent = labels[g], parents[g]
        if straight[g]:
            for i in range(n):
                own[i] = old[i]
            continue
        sizes[:] = 0
        for i in range(n):
            own[i], spare[i] = old[parent[i]], young[parent[i]]
            sizes[spare[i]] += 1
        if n * n < min(RENEW_BELOW, n / 3) * (sizes * sizes).sum():
            for i in range(n):
                old[i], young[i] = spare[i], i % GROUPS
        else:
            for i in range(n):
                old[i], young[i] = own[i], spare[i]
