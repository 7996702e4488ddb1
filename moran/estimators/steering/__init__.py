from collections.abc import Sequence

import numpy as np

from discretization.records import Observed
from discretization.stages import Staging
from moran.estimators.steering.records import Steered, memento_of

__all__ = ["Steered", "memento_of", "steered"]


def steered(
    staging: Staging,
    observed: Sequence[Observed],
    compile: bool | None,
    memento: np.ndarray | None = None,
) -> Staging:
    return staging
