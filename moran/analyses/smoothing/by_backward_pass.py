"""Smoothing by the backward model, whose lines do not merge however long the record."""

import numpy as np

from moran.analyses.common.flow import SMALLEST_SHADOW
from moran.analyses.common.outcome import branch
from moran.analyses.smoothing.job import Job, Smoothing
from moran.engine.native.families import COLLAPSE_BELOW
from moran.estimators.smoothing.backward import BackwardPass
from moran.estimators.smoothing.backward_step import BackwardStep
from moran.estimators.smoothing.marginals import Marginals
from moran.estimators.smoothing.steps import steps_around

SHADOWS = 16
SHADOW_SHARE = 64


def backward(job: Job) -> Smoothing:
    remedy = 'Otherwise use method="fixed_lag", the default, which needs none.'
    step = BackwardStep(job.program, job.settings.compile, 'method="backward"', remedy)
    n, grid, rows = job.settings.n_particles, job.program.staging.grid, job.program.n_channels
    main, marginals = BackwardPass(step, n, rows, grid.n_steps, job.n_paths), job.marginals()
    flow, paths = job.flow(steps := steps_around(grid, job.wanted)), job.no_paths()
    filtered = flow.estimates()
    _go_back(job, main, marginals, paths)
    del main
    if n >= COLLAPSE_BELOW and flow.run.extinct_at is None:
        size = job.sound_size(filtered, max(n // SHADOW_SHARE, SMALLEST_SHADOW))
        marginals.mean_variance[:] = _spread(job, step, size, marginals)
    return Smoothing(flow, filtered, marginals, paths, np.searchsorted(steps, job.wanted))


def _spread(job: Job, step: BackwardStep, size: int, main: Marginals) -> np.ndarray:
    """The variance of the means. Weight passes between families, so it takes other populations."""
    last_step, count = job.program.staging.grid.n_steps, SHADOWS
    shadow = BackwardPass(step, size, job.program.n_channels, last_step, n_paths=0)
    sums = np.zeros((2, *main.mean.shape))
    for k in range(count):
        own = job.marginals(quantiles=False)
        _go_back(job.smaller(size, k), shadow, own)
        sums += own.mean - main.mean, (own.mean - main.mean) ** 2
    spread = np.maximum(sums[1] - sums[0] ** 2 / count, 0) / (count - 1)
    # It goes like 1 / N only while a population is worth several draws from the smoothed law.
    spread = np.where(
        spread * COLLAPSE_BELOW <= main.variance + 1e-24 * main.mean**2, spread, np.nan
    )
    return spread * size / job.settings.n_particles * (1 + 2.5 / (count - 1))


def _go_back(
    job: Job, backward: BackwardPass, marginals: Marginals, paths: np.ndarray | None = None
) -> None:
    settings, monitor, n = job.settings, job.settings.monitor, backward.n
    after_slice = lambda: monitor.after_slice(monitor.fraction)
    run = settings.selection, branch(job.seed, 0), job.rng(), settings.threads, after_slice
    for stretch in backward.stretches(*run):
        own, places = stretch.holds(job.wanted)
        values, weights = stretch.values.reshape(len(stretch.values), -1), stretch.weights.ravel()
        marginals.add(own.start, values, weights, places * n, np.full(len(places), n))
        if paths is not None:
            paths[own] = stretch.states_on_paths(places, job.size)
