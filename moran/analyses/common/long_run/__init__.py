"""Long-run limits: the decay rate of Z, the slopes of path sums, and stationary averages.

`eigenvalue`, `lyapunov` and `large_deviations` each put a `Question` and a `Target` to `long_run`.
Over a `fixed_length` that is one `measurement`: a `burn_in`, and then the `limits`. To a tolerance,
`first_step` finds the model's time scale, the `pilot` finds how long and how large a run must be, and
`tolerance` climbs a `ladder` of ever finer steps until the error is small enough. `several_runs`
makes one outcome of a run for each of several exponents.
"""

import numpy as np

from discretization.staging.stages import Staging
from moran.analyses.common.long_run.fixed_length import over_fixed_length
from moran.analyses.common.long_run.preparation import prepare, staged
from moran.analyses.common.long_run.records import (
    DECAY,
    TIME_LIMIT,
    Estimate,
    LongRun,
    Question,
    Target,
)
from moran.analyses.common.long_run.survey import Survey, staged_for_survey
from moran.analyses.common.long_run.tolerance import to_tolerance
from moran.analyses.common.settings import Settings

__all__ = [
    "DECAY",
    "TIME_LIMIT",
    "Estimate",
    "LongRun",
    "Question",
    "Target",
    "first_staging",
    "long_run",
]


def first_staging(question: Question, target: Target, settings: Settings) -> Staging:
    """The model as `long_run` will run it. Under a tolerance, only its grid changes later."""
    if target.t_end is None:
        return staged_for_survey(question, settings)
    return staged(question, target.t_end, settings)


def long_run(
    question: Question,
    target: Target,
    settings: Settings,
    seed: np.random.SeedSequence,
    staging: Staging | None = None,
) -> LongRun:
    """Estimate `DECAY` and all that the question names, with the burn-in chosen from the run.

    A caller that already has the `first_staging` passes it on.
    """
    program = prepare(question, staging or first_staging(question, target, settings), settings)
    if target.t_end is None:
        return to_tolerance(Survey(question, program, target, settings, seed))
    return over_fixed_length(question, program, settings, seed)
