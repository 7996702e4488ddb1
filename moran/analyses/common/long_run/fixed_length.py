"""A long run of the length, step and size that the user gave."""

from dataclasses import replace

import numpy as np

from moran.analyses.common.long_run.measurement import measure, prepare
from moran.analyses.common.long_run.records import LongRun, Question
from moran.analyses.common.settings import Settings
from moran.warnings import ReliabilityWarning


def over_fixed_length(
    question: Question, t_end: float, settings: Settings, seed: np.random.SeedSequence
) -> LongRun:
    program = prepare(question, t_end, settings)
    run = measure(question, program, settings, seed)
    estimates, warnings = run.estimates, list(run.warnings)
    if not run.settled:
        estimates = {name: replace(e, se=e.se * np.nan) for name, e in estimates.items()}
        warnings.append(
            ReliabilityWarning(
                f"the population had not settled by t = {run.trace.burn_in:g}, half of t_end, so "
                f"{question.subject} is biased and its standard error is NaN. Use a longer t_end."
            )
        )
    chosen = {"t_end": run.t_end, "burn_in": run.trace.burn_in}
    return LongRun(estimates, run.trace, program.staging.parameters, warnings, chosen)
