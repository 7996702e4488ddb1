"""The principal eigenvalue: the rate at which a model's mass decays in the long run."""

from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from moran.analyses.common.execution import Outcome, execute
from moran.analyses.common.long_run import DECAY, TIME_LIMIT, Question, Target, long_run
from moran.analyses.common.problem import check_model
from moran.analyses.common.settings import Options, Settings


def eigenvalue(
    model: Any,
    *,
    t_end: float | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    time_limit: float = TIME_LIMIT,
    **options: Unpack[Options],
) -> xr.Dataset:
    """Estimate lambda = -lim log(Z_t) / t, where (L - V) h = -lambda h and h > 0."""
    settings = Settings.of("eigenvalue", options)
    check_model(model)
    target = Target.of("eigenvalue", t_end, atol, rtol, time_limit)
    return execute("eigenvalue", partial(_eigenvalue, model, target), settings)


def _eigenvalue(
    model: Any, target: Target, settings: Settings, seed: np.random.SeedSequence
) -> Outcome:
    found = long_run(Question(model), target, settings, seed)
    variables = found[DECAY].variables("eigenvalue")
    variables |= {"burn_in": found.trace.burn_in, "log_z": ("time", found.trace.log_z)}
    dataset = xr.Dataset(variables, {"time": found.trace.times})
    return Outcome(dataset, found.parameters, found.warnings, found.chosen)
