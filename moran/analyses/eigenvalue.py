"""The principal eigenvalue: the rate at which a model's mass decays in the long run."""

from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from moran.analyses.common.execution import Outcome, execute
from moran.analyses.common.flow import Flow
from moran.analyses.common.problem import Problem, check_model, end_time, spread_times
from moran.analyses.common.settings import Options, Settings
from moran.engine.program import Outputs, Program
from moran.estimators.decay_rate import decay_rate, needed_burn_in
from moran.io.timeline import Timeline
from moran.warnings import ReliabilityWarning

PARTS = 256  # in which log Z is watched for the end of its transient
FIRST_BURN_IN = 1 / 8
LONGEST_BURN_IN = 1 / 2


def eigenvalue(model: Any, *, t_end: float, **options: Unpack[Options]) -> xr.Dataset:
    """Estimate lambda = -lim log(Z_t) / t, where (L - V) h = -lambda h and h > 0.

    The burn-in is chosen from the run, and the bias of order 1 / N is removed.

    Args:
        model: A `FeynmanKac` model or a `DiscreteModel`, with no dependence on time.
        t_end: How long to run, burn-in included.
        **options: The keywords that all calls share; see `Options`.

    Returns:
        `eigenvalue` and `eigenvalue_se`, the `burn_in`, and `log_z` over `time`.
    """
    settings = Settings.of("eigenvalue", options)
    check_model(model)
    timeline = Timeline(0.0)
    problem = Problem(model, timeline, [np.array([end_time(t_end, timeline)])])
    return execute("eigenvalue", partial(_eigenvalue, problem), settings)


def _eigenvalue(problem: Problem, settings: Settings, seed: np.random.SeedSequence) -> Outcome:
    staging = problem.staging(settings)
    program = Program(staging, Outputs(), settings.compile, problem.timeline.describe)
    if program.depends_on_time or staging.held:
        raise ValueError("an eigenvalue needs a model that does not depend on `t` or on inputs")
    if staging.grid.n_steps < 8:
        raise ValueError(f"t_end must allow at least 8 steps, but allows {staging.grid.n_steps}")
    steps, times = spread_times(staging, PARTS + 1)
    burn_in, longest = (int(part * (len(steps) - 1)) for part in (FIRST_BURN_IN, LONGEST_BURN_IN))
    while True:
        # Labels do not affect the particles, so a second pass repeats the first, bit for bit.
        flow = Flow(program, steps, settings, seed).advance(burn_in + 1)
        flow.restart_families()
        found = flow.advance().estimates()
        variance = flow.log_z_variance_since(burn_in, found)
        needed = needed_burn_in(times, found.log_z, burn_in, variance)
        if needed <= burn_in or burn_in == longest:
            break
        burn_in = min(max(needed, 2 * burn_in), longest)
    rate, se = decay_rate(times, found.log_z, burn_in, variance)
    warnings = flow.warnings(found)
    if needed > burn_in and np.isfinite(se):
        se = np.nan
        warnings.append(
            ReliabilityWarning(
                f"the population had not settled by t = {times[burn_in]:g}, half of t_end, so the "
                "eigenvalue is biased and its standard error is NaN. Use a longer t_end."
            )
        )
    variables = {"eigenvalue": rate, "eigenvalue_se": se, "burn_in": times[burn_in]}
    dataset = xr.Dataset(variables | {"log_z": ("time", found.log_z)}, {"time": times})
    return Outcome(
        dataset, staging.parameters, warnings, {"t_end": times[-1], "burn_in": times[burn_in]}
    )
