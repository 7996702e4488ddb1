"""Smoothing along ancestral lines, which needs nothing of the signal but to move it."""

import numpy as np

from moran.analyses.smoothing.job import Job, Smoothing
from moran.analyses.smoothing.paths import with_paths
from moran.estimators.smoothing.adaptive import AdaptiveLag, Ancestral
from moran.estimators.smoothing.lagged import FixedLag
from moran.estimators.smoothing.steps import steps_after_lag, steps_around


def ancestral(job: Job) -> Smoothing:
    steps, marginals = steps_around(job.program.staging.grid, job.wanted), job.marginals()
    rows = np.searchsorted(steps, job.wanted)
    recorder = Ancestral(marginals, job.settings.n_particles, rows, len(steps))
    found = job.smoothing(job.flow(steps, recorder).advance(), marginals, recorder.read_at)
    if job.n_paths and not found.extinct:
        found.paths[:] = recorder.draw(job.n_paths, rows, job.rng())[..., : job.size]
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
    found = job.smoothing(job.flow(steps, recorder).advance(), marginals, recorder.read_at)
    return with_paths(job, found) if job.n_paths and not found.extinct else found
