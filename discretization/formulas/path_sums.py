"""Sums along paths, which each particle carries with it, so that no path is stored.

Along ancestral lines a particle adds each step's term to its own sum. Lines merge, so the variance
of that estimate grows like T^2. The backward recursion averages the sum over predecessors instead,
in proportion to weight times transition density, and its variance grows like T. The predecessors
are the particle's own and a few partners drawn uniformly. Given that set, the true one is
distributed in just that proportion, so the average changes no expectation, and it costs O(N).
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from discretization.formulas.context import Context, Value

Term = Callable[[Value, Value, Context], Value]  # of (x, following, context)
PARTNERS = 2


class Predecessor(NamedTuple):
    x: Value
    sums: Value
    log_weight: Value


def backward_average(
    candidates: Sequence[Predecessor],
    following: Value,
    extend: Callable[[Predecessor], Value],
    log_density: Term,
    context: Context,
) -> Value:
    """The mean of `extend` over the candidates, of which the first is the true predecessor."""

    def logit(other: Predecessor) -> Value:
        compute = lambda: other.log_weight + log_density(other.x, following, context)
        return context.when(other.log_weight > -np.inf, compute, -np.inf)

    logits = np.stack([logit(candidate) for candidate in candidates])
    own, top = extend(candidates[0]), np.max(logits)
    weights = np.where(top > -np.inf, np.exp(logits - top), 0.0)
    scale = 1 / np.maximum(np.sum(weights), 1.0)
    mean = own
    for weight, other in zip(weights[1:], candidates[1:]):
        gap = context.when(weight > 0, lambda other=other: extend(other) - own, 0.0)  # type: ignore[misc]
        mean = mean + weight * scale * gap
    return mean
