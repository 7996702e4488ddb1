"""Estimates at each output time, from particles that a smoother has given new weights."""

from collections.abc import Mapping

import numpy as np

from moran.compiler.caching import cached
from moran.engine.native.layout import GROUPS
from moran.estimators.spread import quantiles

# Sums may be taken in any order, so that they vectorise. The order is fixed for one processor.
summing = cached(fastmath={"reassoc", "contract"})
ESTIMATES = ("mean", "variance", "mean_variance", "families", "quantiles")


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
    ) -> None:
        """Fill in the times from `first` on, each from its own run of columns.

        A row of `values` past the channels holds family labels, which give standard errors.
        """
        own = slice(first, first + len(starts))
        results = self.mean[own], self.variance[own], self.mean_variance[own], self.families[own]
        _moments(values, weight, starts, counts, *results)
        if self.probabilities is not None:
            for k, (start, end) in enumerate(zip(starts, starts + counts), first):
                states = values[None, : self.size, start:end].copy()
                self.quantiles[k] = quantiles(states, weight[None, start:end], self.probabilities)

    def state(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in ESTIMATES}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        for name in ESTIMATES:
            getattr(self, name)[:] = state[name]


@summing
def dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@summing
def _moments(
    values: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    counts: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    mean_variance: np.ndarray,
    families: np.ndarray,
) -> None:
    labelled, sums = len(values) > mean.shape[1], np.empty(GROUPS)
    for g in range(len(starts)):
        own = slice(starts[g], starts[g] + counts[g])
        weight, label, related = weights[own], values[-1, own], np.nan
        if labelled:
            sums[:] = 0.0
            for i in range(len(weight)):
                sums[np.uint8(label[i])] += weight[i]
            related = dot(sums, sums)
            families[g] = 1 / related
        for row in range(mean.shape[1]):
            x, spread = values[row, own], 0.0
            mean[g, row] = centre = dot(weight, x)
            for i in range(len(weight)):
                spread += weight[i] * (x[i] - centre) ** 2
            variance[g, row] = spread
            if labelled:
                sums[:] = 0.0
                for i in range(len(weight)):
                    sums[np.uint8(label[i])] += weight[i] * (x[i] - centre)
                mean_variance[g, row] = dot(sums, sums) / (1 - related)
