"""The law of a hidden signal, given its record so far."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, Literal, Unpack

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from moran.analyses.common.execution import Outcome, Task, execute
from moran.analyses.common.filtering import Filtering
from moran.analyses.common.records import by_record
from moran.analyses.common.request import Request
from moran.analyses.common.settings import Options, Settings
from moran.analyses.common.summaries import summarise
from moran.estimators.recorders import RECORDED


def particle_filter(
    process: Any,
    observation: Any,
    data: Any,
    *,
    t_start: Any,
    t_end: Any = None,
    time_unit: Any = None,
    times: Any = None,
    observe: Mapping[str, Callable[..., Any]] | None = None,
    integrate: Mapping[str, Callable[..., Any]] | None = None,
    method: Literal["ancestral", "backward"] | None = None,
    quantiles: ArrayLike | None = None,
    keep: str | Collection[str] | None = None,
    **options: Unpack[Options],
) -> xr.Dataset:
    """Filter a record: by Kushner-Stratonovich for a continuous sensor, by Bayes for readings.

    Args:
        process: The hidden signal: a process, or a `DiscreteModel` whose time is in steps.
        observation: How it is seen, or a list of several ways.
        data: A pandas or xarray object indexed by time, or a `(times, values)` tuple; a list of
            them for a list of observations. NaN marks what is missing.
        t_start: The time at which the process's `initial` holds.
        t_end: A time past the data, at which to report a forecast too.
        time_unit: For dates, how long one unit of the model's time lasts, such as "1D". The
            model's `t` then counts from `t_start`.
        times: When to report, in place of the data's times. They may run past the data.
        observe: Functions of the state by name, to average under the filter.
        integrate: Functions by name, whose integral so far is averaged given the data so far.
        method: For `integrate`, as in `simulate`.
        quantiles: Probabilities at which to report `x_quantile`.
        keep: More than summaries: "covariance", "particles", or "predicted", the moments before
            each reading, in variables that end in `_predicted`.
        **options: The keywords that all calls share; see `Options`.

    Returns:
        `log_likelihood` of all the data; and over `time`, each after its datum is used,
        `log_likelihood_term` (since the time before), `x_mean`, `x_variance`, `ess`, `families`
        and `jumps`. Standard errors end in `_se`.
    """
    settings = Settings.of("particle_filter", options)
    request = Request.of(
        {*RECORDED, "predicted"},
        keep=keep,
        observe=observe,
        integrate=integrate,
        method=method,
        quantiles=quantiles,
    )

    def task_for(record: Any) -> Task:
        filtering = Filtering.of(process, observation, record, t_start, t_end, time_unit, times)
        if "predicted" in request.keep and not any(
            r.log_weight for r in filtering.problem.observed
        ):
            raise ValueError(
                'keep="predicted" is the law just before each reading. Under a continuous sensor '
                "that is the filter itself; to forecast, pass `times` past the data."
            )
        return partial(_filter, filtering, request)

    return execute("particle_filter", by_record(data, task_for), settings)


def _filter(
    filtering: Filtering, request: Request, settings: Settings, seed: np.random.SeedSequence
) -> Outcome:
    staging, times = filtering.staging(settings, request.functions), filtering.times
    steps, timeline = staging.grid.steps_at(times), filtering.problem.timeline
    summary = summarise(staging, timeline, times, steps, request, settings, seed)
    filtered, rows = summary.at("filtered"), summary.rows
    log_z, is_new = filtered.log_z[rows], np.diff(rows, prepend=-1) > 0
    with np.errstate(invalid="ignore"):
        terms = np.diff(log_z, prepend=0.0)
    variances = sum(summary.at(moment).term_variance for moment in summary.moments)
    likelihood = {
        "log_likelihood": filtered.log_z[-1],
        "log_likelihood_se": filtered.log_z_se[-1],
        "log_likelihood_term": ("time", terms),
        "log_likelihood_term_se": ("time", np.sqrt(variances)[rows] * is_new),
    }
    coords = {"time": filtering.coordinate, **summary.coords}
    dataset = xr.Dataset(likelihood | summary.variables, coords)
    chosen = {**summary.chosen, "timeline": timeline.to_json()}
    return Outcome(dataset, staging.parameters, summary.warnings, chosen, summary.log_masses)
