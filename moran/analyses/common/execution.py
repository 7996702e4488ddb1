"""Run the task of a public call as often as it asks, stamp the result, and issue its warnings."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from numbers import Real
from typing import Any

import xarray as xr

from moran.analyses.common.outcome import Outcome, Task, merged_choices, wording
from moran.analyses.common.records import Records, with_total
from moran.analyses.common.settings import Settings
from moran.analyses.running.checkpoint import Checkpoint
from moran.analyses.running.dispatch import Dispatch
from moran.analyses.running.identity import digest
from moran.analyses.running.jobs import Job, plan
from moran.analyses.running.replicates import pool
from moran.analyses.running.stacking import stack
from moran.analyses.running.sweep import Sweep
from moran.io.results import FORMAT_VERSION
from moran.io.zones import with_zone
from moran.version import __version__
from moran.warnings import SweepWarning, warn_caller

TAKE_A_TOLERANCE = ("eigenvalue", "lyapunov", "large_deviations")


def execute(call: str, task: Task | Records, settings: Settings) -> xr.Dataset:
    sweep, checkpoint = Sweep.of(settings.params), _checkpoint(call, task, settings)
    if checkpoint:
        settings = replace(settings, seed=checkpoint.seed)
    jobs = plan(call, task, settings, sweep)
    dispatch = Dispatch(call, jobs, settings, checkpoint, tolerant=bool(sweep.sizes))
    results = dispatch.run()
    done = [(job, result) for job, result in zip(jobs, results) if isinstance(result, Outcome)]
    warnings = _warnings(done)
    if sweep.sizes:
        result, failed = _swept(sweep, task, settings, jobs, results)
        warnings += failed
    else:
        result = _point(task, settings, results)
    outcomes = [outcome for _, outcome in done]
    result.coords.update({
        f"{name}_parameter" if name in result.variables or name in result.dims else name: value
        for name, value in outcomes[0].parameters.items()
        if isinstance(value, Real) and name not in sweep.variables
    })  # fmt: skip
    result.attrs.update(
        format_version=FORMAT_VERSION,
        call=call,
        seed=str(settings.seed),
        settings=json.dumps(
            settings.described() | merged_choices([each.chosen for each in outcomes])
        ),
        versions=_versions(),
        warnings=json.dumps([str(warning) for warning in warnings]),
    )
    for warning in warnings:
        if str(warning) not in dispatch.warned:
            warn_caller(warning)
    return with_zone(result)


@cache
def _versions() -> str:
    libraries = {name: version(name) for name in ("numpy", "scipy", "numba", "llvmlite", "xarray")}
    return json.dumps({"moran": __version__, **libraries})


def _checkpoint(call: str, task: Task | Records, settings: Settings) -> Checkpoint | None:
    if settings.checkpoint is None:
        return None
    digests = {
        "params": settings.params,
        "inputs": settings.inputs,
        "the model, the data, the times or the outputs": task,
    }
    identity = {"call": call, "versions": _versions(), **settings.described()}
    if call in TAKE_A_TOLERANCE:  # it chooses whatever is left out, so a default is not the same
        identity["the settings given"] = sorted(settings.given & settings.described().keys())
    identity |= {name: f"digest {digest(value)}" for name, value in digests.items()}
    return Checkpoint(settings.checkpoint, identity, settings.seed, "seed" in settings.given)


def _point(task: Task | Records, settings: Settings, outcomes: Sequence[Any]) -> xr.Dataset:
    """The result at one value of the parameters."""
    if size := settings.replicates:
        records = [pool(outcomes[k : k + size]) for k in range(0, len(outcomes), size)]
    else:
        records = [outcome.dataset for outcome in outcomes]
    if not isinstance(task, Records):
        return records[0]
    return with_total(stack(records, {"record": len(records)}).assign_coords(record=task.labels))


def _swept(
    sweep: Sweep,
    task: Task | Records,
    settings: Settings,
    jobs: Sequence[Job],
    results: Sequence[Outcome | Exception],
) -> tuple[xr.Dataset, list[Warning]]:
    """A point fails with any one of its jobs: to pool only the others would bias it."""
    size = (len(task.tasks) if isinstance(task, Records) else 1) * (settings.replicates or 1)
    points, failures, errors = [], [], []
    for first in range(0, len(jobs), size):
        own = results[first : first + size]
        failed = [
            (job, e) for job, e in zip(jobs[first : first + size], own) if isinstance(e, Exception)
        ]
        points.append(None if failed else _point(task, settings, own))
        failures.append(f"{type(failed[0][1]).__name__}: {failed[0][1]}" if failed else "")
        errors += failed[:1]
    if len(errors) == len(points):
        raise errors[0][1]
    warnings: list[Warning] = []
    if errors:
        warnings.append(
            SweepWarning(
                f"{len(errors)} of {len(points)} points failed, and their results are NaN; the "
                f"variable `failure` has each reason. At {errors[0][0].name}: "
                f"{next(filter(None, failures))}"
            )
        )
    return sweep.gathered(points, failures), warnings


def _warnings(done: Sequence[tuple[Job, Outcome]]) -> list[Warning]:
    """Of those from different jobs that differ only in their figures, the first stands for all."""
    if len(done) == 1 and not done[0][0].name:
        return list({str(warning): warning for warning in done[0][1].warnings}.values())
    alike: dict[str, dict[str, Warning]] = {}
    for job, outcome in done:
        for warning in outcome.warnings:
            alike.setdefault(wording(warning), {}).setdefault(job.name, warning)
    merged = []
    for by_job in alike.values():
        name, first = next(iter(by_job.items()))
        where = f"(In {len(by_job)} of {len(done)} runs; this one is at {name}.)"
        everywhere = sum(str(warning) == str(first) for warning in by_job.values()) == len(done)
        merged.append(first if everywhere else type(first)(f"{first} {where}"))
    return merged
