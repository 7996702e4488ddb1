"""Smoothing along ancestral lines, which needs nothing of the signal but to move it."""

from dataclasses import replace

import numpy as np

from moran.analyses.smoothing.job import Job, Smoothing
from moran.engine.native.families import COLLAPSE_BELOW, RENEW_BELOW
from moran.engine.run import Recorder
from moran.estimators.recorders import Outline, Paths
from moran.estimators.smoothing.adaptive import AdaptiveLag, Ancestral
from moran.estimators.smoothing.lagged import FixedLag
from moran.estimators.smoothing.marginals import Marginals
from moran.estimators.smoothing.steps import steps_after_lag, steps_around
from moran.estimators.standard_errors import SKEW
from moran.estimators.weights import draw_slots
from moran.io.timeline import Timeline
from moran.warnings import ReliabilityWarning

PATH_SHARE = 10  # populations that serve only for paths may be this many times smaller
SMALLEST_FOR_PATHS = 500
EXTINCTIONS = 20  # that may happen among them


def ancestral(job: Job) -> Smoothing:
    steps, marginals = steps_around(job.program.staging.grid, job.wanted), job.marginals()
    rows = np.searchsorted(steps, job.wanted)
    recorder = Ancestral(marginals, job.settings.n_particles, rows, len(steps))
    found = _smoothing(job, steps, recorder, marginals, recorder.read_at)
    if job.n_paths and found.flow.run.extinct_at is None:
        slots = draw_slots(recorder.weight, job.n_paths, job.rng())
        found.paths[:] = recorder.tree.lines(slots, rows)[..., : job.size]
    return found


def fixed_lag(job: Job, lag: float | None) -> Smoothing:
    staging, n, marginals = job.program.staging, job.settings.n_particles, job.marginals()
    steps = steps_around(staging.grid, job.wanted)
    recorder: AdaptiveLag | FixedLag
    if lag is None:
        recorder = AdaptiveLag(marginals, n, np.searchsorted(steps, job.wanted), len(steps))
    else:
        later = steps_after_lag(staging, staging.grid.clock(job.wanted)[0], lag)
        steps = np.union1d(steps, later)
        recorder = FixedLag(marginals, n, *np.searchsorted(steps, [job.wanted, later]))
    found = _smoothing(job, steps, recorder, marginals, recorder.read_at)
    if not job.n_paths or found.flow.run.extinct_at is not None:
        return found
    return _with_independent_paths(job, found)


def _smoothing(
    job: Job, steps: np.ndarray, recorder: Recorder, marginals: Marginals, read_at: np.ndarray
) -> Smoothing:
    flow, families = job.flow(steps, recorder), marginals.families[:, None]
    filtered = flow.estimates()
    fewer = np.maximum(1 / families - 1 / min(job.settings.n_particles, RENEW_BELOW), 0)
    variance = marginals.mean_variance * (1 + (SKEW * fewer) ** 2)
    # Errors that outlive the labels are missed here, but the filter has allowed for them.
    own = filtered.every(np.searchsorted(steps, job.wanted))
    variance = np.where(filtered.long_memory[-1], np.maximum(variance, own.mean_variance), variance)
    marginals.mean_variance[:] = np.where(families >= COLLAPSE_BELOW, variance, np.nan)
    return Smoothing(flow, filtered, marginals, job.no_paths(), read_at)


def _with_independent_paths(job: Job, found: Smoothing) -> Smoothing:
    """The lines of one population share their start, so take only a few from each of several.

    Any one line is a draw from the whole smoothing law, however long the record. Two lines share
    their root with a chance of about the variance of log Z.
    """
    n, variance = job.settings.n_particles, found.filtered.log_z_variance[-1]
    size = job.sound_size(found.filtered, max(n // PATH_SHARE, SMALLEST_FOR_PATHS))
    lines_per_particle = 1 / (4 * n * max(variance, 1 / n)) if np.isfinite(variance) else 0.0
    if n * lines_per_particle * PATH_SHARE >= job.n_paths >= size * lines_per_particle > 0:
        size = min(int(job.n_paths / lines_per_particle) + 1, n)
    each = max(int(size * lines_per_particle), 1)
    steps, rows = np.unique(
        np.append(job.wanted, job.program.staging.grid.n_steps), return_inverse=True
    )
    done = runs = died = 0
    while done < job.n_paths and died < EXTINCTIONS:
        own, runs = job.smaller(size, runs), runs + 1
        outline = Outline(
            *(job.program, size, own.seed, Timeline(0.0), steps, np.arange(len(steps))),
            *(("filtered",), own.settings.selection, own.seed, own.settings.compile),
        )
        if own.flow(steps, recorder := Paths(outline)).run.extinct_at is not None:
            died += 1
            continue
        slots = draw_slots(np.exp(recorder.log_weight), min(each, job.n_paths - done), own.rng())
        found.paths[:, done : done + len(slots)] = recorder.tree.lines(slots, rows[:-1])
        done += len(slots)
    lost = ReliabilityWarning(
        f"the populations that supply paths died out {died} times, so only the first {done} paths "
        "were drawn, and the others are NaN. Use more particles."
    )
    chosen = {"path_populations": runs, "path_particles": size}
    return replace(found, chosen=chosen, warnings=[lost] * (done < job.n_paths))
