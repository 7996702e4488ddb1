"""Long-run limits: the decay rate of Z, the slopes of path sums, and stationary averages.

`eigenvalue`, `lyapunov` and `large_deviations` each put a `Question` and a `Target` to `long_run`.
"""

import numpy as np

from moran.analyses.common.long_run.fixed_length import over_fixed_length
from moran.analyses.common.long_run.records import (
    DECAY,
    TIME_LIMIT,
    Estimate,
    LongRun,
    Question,
    Target,
)
from moran.analyses.common.settings import Settings

__all__ = ["DECAY", "TIME_LIMIT", "Estimate", "LongRun", "Question", "Target", "long_run"]


def long_run(
    question: Question, target: Target, settings: Settings, seed: np.random.SeedSequence
) -> LongRun:
    """Estimate `DECAY` and all that the question names, with the burn-in chosen from the run."""
    if target.t_end is None:
        raise NotImplementedError("a tolerance")
    return over_fixed_length(question, target.t_end, settings, seed)
