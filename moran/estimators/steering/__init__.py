from collections.abc import Sequence

from discretization.records import Observed
from discretization.stages import Staging


def steered(staging: Staging, observed: Sequence[Observed], compile: bool | None) -> Staging:
    return staging
