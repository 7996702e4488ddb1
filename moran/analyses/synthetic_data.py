"""Made-up records, for testing a filter where the truth is known."""

from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from discretization.context import Context, Value
from discretization.records import Observed
from moran.analyses.common.execution import Outcome, execute
from moran.analyses.common.filtering import check_observation
from moran.analyses.common.flow import Flow, plain_warning
from moran.analyses.common.problem import Problem, check_model, component_names, output_times
from moran.analyses.common.settings import Options, Settings
from moran.engine.program import Outputs, Program
from moran.io.results import component_coordinates, state_dimensions
from moran.io.timeline import Timeline
from moran.models.observation import Synthesis


def synthetic_data(
    process: Any,
    observation: Any,
    times: Any,
    *,
    t_start: Any = 0,
    time_unit: Any = None,
    **options: Unpack[Options],
) -> xr.Dataset:
    """Draw one hidden path and its record. It shares no randomness with any filter.

    Args:
        process: The signal: a process, or a `DiscreteModel` without potentials.
        observation: How it is seen.
        times: The times of the record.
        t_start: The time at which the process's `initial` holds.
        time_unit: For dates, how long one unit of the model's time lasts.
        **options: The keywords that all calls share; see `Options`.

    Returns:
        `x` and `y` over `time`; a vector `y` has the dimension `channel`. Pass `result["y"]` to a
        filter as its data.
    """
    settings = replace(Settings.of("synthetic_data", options), n_particles=1)
    check_model(process, "process")
    check_observation(observation)
    timeline = Timeline.of(t_start, time_unit, like=times)
    wanted = output_times(times, timeline)
    if len(wanted) < np.size(times):
        raise ValueError("times must be distinct, but some repeat; draw a record for each repeat")
    synthesis = observation.synthesis(component_names(process))
    observed = [Observed((), wanted, after=synthesis.after)]
    problem, coordinate = (
        Problem(process, timeline, [wanted], observed),
        timeline.coordinate(wanted, [times]),
    )
    return execute("synthetic_data", partial(_draw, problem, synthesis, coordinate), settings)


def _draw(
    problem: Problem,
    synthesis: Synthesis,
    coordinate: xr.Variable,
    settings: Settings,
    seed: np.random.SeedSequence,
) -> Outcome:
    staging = problem.staging(settings, synthesis.functions)
    if staging.weigh or staging.move.weighs or any(f.takes("law") for f in staging.functions):
        raise ValueError(
            "process must be one that a single path can follow: without a potential, and without "
            "`law`"
        )
    if synthesis.reading:
        outputs = Outputs(observe={"y": synthesis.reading})
    elif staging.counts_steps:
        raise ValueError("a DiscreteModel has no continuous time: observe it with Readings")
    else:
        rate, increment = synthesis.rate, synthesis.increment
        assert rate and increment

        def term(x: Value, following: Value, context: Context) -> Value:
            return staging.integral(rate, x, following, context) + increment(x, context)

        outputs = Outputs(sums={"y": term})
    program = Program(staging, outputs, settings.compile, problem.timeline.describe)
    steps = staging.grid.steps_at(problem.stops[0])
    values = Flow(program, steps, settings, seed).advance().estimates().mean
    x, y = (
        values[:, channel.rows].squeeze(() if channel.shape else 1) for channel in program.channels
    )
    if synthesis.differenced:
        y = np.diff(y, axis=0, prepend=0.0)
    dataset = xr.Dataset(
        {
            "x": (
                ("time", *state_dimensions(staging)),
                x.astype(np.int64) if staging.space.integer else x,
            ),
            "y": (("time", "channel")[: y.ndim], y),
        },
        {"time": coordinate, **component_coordinates(staging)},
    )
    return Outcome(dataset, staging.parameters, plain_warning(program))
