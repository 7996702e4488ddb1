"""Long-run limits: the decay rate of Z, the slopes of path sums, and stationary averages.

`eigenvalue`, `lyapunov` and `large_deviations` each put a `Question` and a `Target` to `long_run`.
Over a given length that is one `measurement`. To a tolerance, `first_step` finds the model's time
scale, the `pilot` finds how long and how large a run must be, and `tolerance` climbs a `ladder` of
ever finer steps until the error is small enough.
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
from moran.analyses.common.long_run.tolerance import to_tolerance
from moran.analyses.common.settings import Settings

__all__ = ["DECAY", "TIME_LIMIT", "Estimate", "LongRun", "Question", "Target", "long_run"]


def long_run(
    question: Question, target: Target, settings: Settings, seed: np.random.SeedSequence
) -> LongRun:
    """Estimate `DECAY` and all that the question names, with the burn-in chosen from the run."""
    if target.t_end is None:
        return to_tolerance(question, target, settings, seed)
    return over_fixed_length(question, target.t_end, settings, seed)
