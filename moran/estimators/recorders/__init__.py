"""What `keep` and `quantiles` ask for: things that take the particles themselves, not their sums."""

from collections.abc import Callable, Collection

import numpy as np

from moran.estimators.recorders.outline import Outline, Reporter
from moran.estimators.recorders.snapshots import Covariance, Particles, Quantiles

RECORDED: dict[str, Callable[[Outline], Reporter]] = {
    "covariance": Covariance,
    "particles": Particles,
}
__all__ = ["RECORDED", "Outline", "recorders_for"]


def recorders_for(
    keep: Collection[str], quantiles: np.ndarray | None, outline: Outline
) -> list[Reporter]:
    recorders = [make(outline) for name, make in RECORDED.items() if name in keep]
    return recorders if quantiles is None else [*recorders, Quantiles(outline, quantiles)]
