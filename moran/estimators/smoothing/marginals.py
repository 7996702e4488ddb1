"""Estimates at each output time, from particles that a smoother has given new weights."""

import numpy as np

from moran.compiler.caching import cached
from moran.engine.native.layout import GROUPS
from moran.estimators.spread import quantiles

# Sums may be taken in any order, so that they vectorise. The order is fixed for one processor.
summing = cached(fastmath={"reassoc", "contract"})
NO_LABELS = np.empty(0, np.uint8)


class Marginals:
    """Each array has a row for each of the `count` times, which is NaN until it is added.

    Args:
        count: The number of times.
        rows: The number of channels, which begin with the state.
        size: The size of the state.
        probabilities: Those of the quantiles, if any are wanted.
    """

    def __init__(
        self, count: int, rows: int, size: int, probabilities: np.ndarray | None = None
    ) -> None:
        self.size, self.probabilities = size, probabilities
        self.mean, self.variance, self.mean_variance = np.full((3, count, rows), np.nan)
        self.families = np.full(count, np.nan)
        levels = 0 if probabilities is None else len(probabilities)
        self.quantiles = np.full((count, levels, size), np.nan)

    def add(
        self,
        first: int,
        values: np.ndarray,
        weight: np.ndarray,
        starts: np.ndarray,
        counts: np.ndarray,
        labels: np.ndarray = NO_LABELS,
        offset: int = 0,
    ) -> None:
        """Fill in the times from `first` on, each from its own run of columns.

        The columns' family `labels` give standard errors. `values` has `offset` more columns before
        those of the others.
        """
        own = slice(first, first + len(starts))
        results = self.mean[own], self.variance[own], self.mean_variance[own], self.families[own]
        _moments(values, offset, labels, weight, starts, counts, *results)
        if self.probabilities is not None:
            for k, (start, end) in enumerate(zip(starts, starts + counts), first):
                states = values[None, : self.size, offset + start : offset + end].copy()
                self.quantiles[k] = quantiles(states, weight[None, start:end], self.probabilities)

    def forget(self) -> None:
        for values in (self.mean, self.variance, self.mean_variance, self.families, self.quantiles):
            values[:] = np.nan


@summing
def dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@summing
def _moments(
    values: np.ndarray,
    offset: int,
    labels: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    counts: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    mean_variance: np.ndarray,
    families: np.ndarray,
) -> None:
    masses, sums = np.empty(GROUPS), np.empty(GROUPS)
    for g in range(len(starts)):
        own = slice(starts[g], starts[g] + counts[g])
        weight, label = weights[own], labels[own]
        for row in range(mean.shape[1]):
            x, spread = values[row, offset + starts[g] :], 0.0
            mean[g, row] = centre = dot(weight, x)
            for i in range(len(weight)):
                spread += weight[i] * (x[i] - centre) ** 2
            variance[g, row] = spread
            if len(label) == 0:
                continue
            sums[:] = 0.0
            if row == 0:
                masses[:] = 0.0
                for i in range(len(weight)):
                    family, w, term = label[i], weight[i], weight[i] * (x[i] - centre)
                    masses[family] += w
                    sums[family] += term
                families[g] = 1 / dot(masses, masses)
            else:
                for i in range(len(weight)):
                    sums[label[i]] += weight[i] * (x[i] - centre)
            mean_variance[g, row] = dot(sums, sums) / (1 - 1 / families[g])
