"""Standard errors of the backward pass, from the run itself.

Weight passes between families, so their sums are not independent. Their influences are, to first
order. Multiply each family's weights by 1 + h times a random sign, and take the derivative of an
estimate in h: its square has the estimate's variance as its mean. The derivative of the smoothed
weights is the weights times the signs, plus a part that `Influence` carries back beside them.
That part has noise of its own, so where partners are often chosen the variance is somewhat too large.
"""

import numpy as np

from moran.engine.population import aligned
from moran.estimators.ancestry.lineage import compiled
from moran.estimators.smoothing.backward import Smoothed
from moran.estimators.smoothing.backward_step import NEGLIGIBLE
from moran.estimators.smoothing.marginals import Marginals
from moran.estimators.smoothing.probes import PROBES, get, plus, plus_where, put, zeros

OUTLIVE_LABELS = PROBES / 2  # signs last for `PROBES` renewals, and the engine's labels for two
BLOCK = 256  # particles, whose derivatives stay in cache for all the channels


class Influence:
    def __init__(self, n: int) -> None:
        self.carried, self.spare = (aligned((n, PROBES), np.float32) for _ in range(2))
        self.block, self.weight = aligned((BLOCK, PROBES), np.float32), np.empty(n, np.float32)

    def add(self, piece: Smoothed, marginals: Marginals, own: slice, places: np.ndarray) -> None:
        """Go back through the next piece, and fill in the errors of the times that it holds."""
        moments = marginals.mean[own], marginals.variance[own]
        errors = marginals.mean_variance[own], marginals.families[own]
        buffers = self.carried, self.spare, self.block, self.weight
        _go_back(piece, places, *moments, *errors, *buffers)
        if len(piece.weights) % 2 == 0:
            self.carried, self.spare = self.spare, self.carried


@compiled
def _go_back(
    piece: Smoothed,
    places: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    mean_variance: np.ndarray,
    families: np.ndarray,
    carried: np.ndarray,
    spare: np.ndarray,
    block: np.ndarray,
    weight: np.ndarray,
) -> None:
    g, sums = len(places) - 1, np.empty((mean.shape[1] + 1, PROBES), np.float32)
    for s in range(len(piece.weights) - 1, -1, -1):
        exact = piece.weights[s]
        for i in range(len(weight)):
            weight[i] = exact[i] if exact[i] > NEGLIGIBLE else 0.0
        while g >= 0 and places[g] == s:
            _derivatives(piece, s, weight, mean[g], variance[g], carried, block, sums)
            related = np.sum(sums[-1] ** 2) / PROBES
            for row in range(mean.shape[1]):
                spread = np.sum(sums[row] ** 2) / PROBES
                mean_variance[g, row] = variance[g, row] * spread / (1 - related)
            families[g], g = OUTLIVE_LABELS / related if related < 0.5 else 1.0, g - 1
        if s > 0:
            _hand_back(piece, s, weight, carried, spare)
            carried, spare = spare, carried


@compiled
def _hand_back(
    piece: Smoothed, s: int, weight: np.ndarray, later: np.ndarray, earlier: np.ndarray
) -> None:
    """Share out what is carried as the weight was, and leave `later` empty.

    Besides, a partner whose sign differs from the parent's changes how the weight is shared.
    """
    n, signs, shifts = len(later), piece.signs[s - 1], piece.shifts[s]
    lo, same, factors = 0, np.empty(BLOCK, np.uint32), np.empty((4, BLOCK), np.float32)
    while lo < n:
        a, b = (lo + shifts[0]) % n, (lo + shifts[1]) % n
        count = min(BLOCK, n - lo, n - a, n - b)
        w, p, q = weight[lo:], piece.chances[s, 0, lo:], piece.chances[s, 1, lo:]
        parent = same if piece.straight[s] else piece.parents[s, lo:]
        for i in range(count):
            first, second = (w[i] + w[i]) * p[i], (w[i] + w[i]) * q[i]
            factors[0, i], factors[1, i], factors[2, i] = first + second, -first, -second
            factors[3, i], same[i] = np.float32(1) - p[i] - q[i], lo + i
        signs_a, signs_b = signs[a:], signs[b:]
        for i in range(count):
            own = parent[i]
            change = plus_where(get(later, lo + i), signs[own], factors[0, i])
            change = plus_where(change, signs_a[i], factors[1, i])
            change = plus_where(change, signs_b[i], factors[2, i])
            put(later, lo + i, zeros())
            put(earlier, own, plus(get(earlier, own), factors[3, i], change))
            put(earlier, a + i, plus(get(earlier, a + i), p[i], change))
            put(earlier, b + i, plus(get(earlier, b + i), q[i], change))
        lo += count


@compiled
def _derivatives(
    piece: Smoothed,
    s: int,
    weight: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    carried: np.ndarray,
    block: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Those of each mean, in standard deviations, and then that of the total weight."""
    sums[:], offsets = 0.0, np.zeros(BLOCK, np.float32)
    for lo in range(0, len(carried), BLOCK):
        w, signs = weight[lo : lo + BLOCK], piece.signs[s, lo:]
        count, total = len(w), zeros()
        for i in range(count):  # signs of 0 and 2 do as well as -1 and 1
            own = plus_where(zeros(), signs[i], w[i] + w[i])
            total = plus(total, 1.0, own)
            put(block, i, plus(get(carried, lo + i), 1.0, own))
        put(sums, len(mean), plus(get(sums, len(mean)), 1.0, total))
        offsets[count:] = 0.0
        for row in range(len(mean)):
            x, centre = piece.values[row, piece.first_row + s, lo:], mean[row]
            scale = variance[row] ** -0.5 if variance[row] > 0 else 0.0
            for i in range(count):
                offsets[i] = (x[i] - centre) * scale if w[i] > 0 else 0.0
            _add_block(sums, row, offsets, block, count)
    sums[-1] -= 1


@compiled
def _add_block(sums: np.ndarray, row: int, by: np.ndarray, block: np.ndarray, count: int) -> None:
    a, b, c, d = get(sums, row), zeros(), zeros(), zeros()
    for i in range(0, count, 4):
        k = np.uint64(i)
        a = plus(a, by[k], get(block, i))
        b = plus(b, by[k + np.uint64(1)], get(block, i + 1))
        c = plus(c, by[k + np.uint64(2)], get(block, i + 2))
        d = plus(d, by[k + np.uint64(3)], get(block, i + 3))
    put(sums, row, plus(plus(a, 1.0, b), 1.0, plus(c, 1.0, d)))
