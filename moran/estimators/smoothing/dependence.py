"""How much the population's present states still say about their ancestors."""

import numpy as np

from moran.estimators.smoothing.marginals import dot, summing


@summing
def dependence(
    earlier: np.ndarray, later: np.ndarray, ancestors: np.ndarray, weight: np.ndarray
) -> float:
    """The sum of the squared canonical correlations of two times, less what chance alone gives.

    Args:
        earlier: The states of an earlier generation, of shape (size, n).
        later: Those of the present one.
        ancestors: For each present particle, its slot in the earlier generation.
        weight: The present weights, which sum to one.
    """
    n = len(weight)
    inherited, sums = np.zeros(n), np.empty(n)
    for i in range(n):
        inherited[ancestors[i]] += weight[i]
    past, present = _features(earlier, inherited), _features(later, weight)
    squares, total = np.zeros(n), 0.0
    for k in range(len(past)):
        for i in range(n):
            squares[i] += past[k, i] ** 2
    for j in range(len(present)):
        sums[:] = 0.0
        for i in range(n):
            sums[ancestors[i]] += weight[i] * present[j, i]
        for k in range(len(past)):
            total += dot(past[k], sums) ** 2
        for i in range(n):  # each line with itself
            total -= squares[i] * sums[i] ** 2
    return total


@summing
def _features(states: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """An orthonormal basis of the components and their absolute deviations, all of mean zero."""
    n, count = len(weight), 0
    basis, weighted = np.empty((2 * len(states), n)), np.empty(n)
    for k in range(2 * len(states)):
        x, new = states[k // 2], basis[count]
        mean = dot(weight, x)
        for i in range(n):
            new[i] = abs(x[i] - mean) if k % 2 else x[i] - mean
        centre = dot(weight, new)
        for i in range(n):
            new[i] -= centre
            weighted[i] = weight[i] * new[i]
        before = dot(weighted, new) + centre**2
        for j in range(count):
            overlap, other = dot(weighted, basis[j]), basis[j]
            for i in range(n):
                new[i] -= overlap * other[i]
        left = 0.0
        for i in range(n):
            left += weight[i] * new[i] ** 2
        if left > 1e-12 * before + 1e-26 * mean**2:
            scale, count = left**-0.5, count + 1
            for i in range(n):
                new[i] *= scale
    return basis[:count]
