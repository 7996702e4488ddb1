"""Smoothing by the backward model, whose lines do not merge however long the record."""

from collections.abc import Iterable, Iterator

import numpy as np

from moran.analyses.common.flow import SHADOWS, SMALLEST_SHADOW
from moran.analyses.common.outcome import branch
from moran.analyses.smoothing.job import Job, Smoothing
from moran.engine.native.families import COLLAPSE_BELOW
from moran.estimators.smoothing.backward import BackwardPass, Smoothed
from moran.estimators.smoothing.backward_step import BackwardStep
from moran.estimators.smoothing.marginals import Marginals
from moran.estimators.smoothing.steps import steps_around
from moran.estimators.standard_errors import few_runs_factor

SHADOW_SHARE = 64


def backward(job: Job) -> Smoothing:
    remedy = 'Otherwise use method="fixed_lag", the default, which needs none.'
    step = BackwardStep(job.program, job.settings.compile, 'method="backward"', remedy)
    n, grid, rows = job.settings.n_particles, job.program.staging.grid, job.program.n_channels
    main, marginals = BackwardPass(step, n, rows, grid.n_steps, job.n_paths), job.marginals()
    steps, paths = np.union1d(steps_around(grid, job.wanted), 0), job.no_paths()
    # A short filter that reports at every step anyway need not be run again.
    once = len(steps) > grid.n_steps and main.length >= grid.n_steps and not step.resets
    flow = job.flow(steps, *[main] * once)
    filtered = flow.estimates()
    if flow.run.extinct_at is None:
        _read([main.go_back(job.rng())] if once else _stretches(job, main), job, marginals, paths)
        del main
        if n >= COLLAPSE_BELOW:
            size = job.sound_size(filtered, max(n // SHADOW_SHARE, SMALLEST_SHADOW))
            marginals.mean_variance[:] = _mean_variance(job, step, size, marginals)
    return Smoothing(flow, filtered, marginals, paths, np.searchsorted(steps, job.wanted))


def _mean_variance(job: Job, step: BackwardStep, size: int, main: Marginals) -> np.ndarray:
    """Weight passes between families, so this is taken from smaller, independent populations."""
    n, last_step = job.settings.n_particles, job.program.staging.grid.n_steps
    shadow = BackwardPass(step, size, job.program.n_channels, last_step, n_paths=0)
    sums = np.zeros((2, *main.mean.shape))
    for k in range(SHADOWS):
        own = job.marginals(quantiles=False)
        _read(_stretches(job.smaller(size, size, k), shadow), job, own)
        sums += own.mean - main.mean, (own.mean - main.mean) ** 2
    spread = np.maximum(sums[1] - sums[0] ** 2 / SHADOWS, 0) / (SHADOWS - 1)
    # It goes like 1 / N only while a population is worth several draws from the smoothed law.
    sound = spread * COLLAPSE_BELOW <= main.variance + 1e-24 * main.mean**2
    if not sound.all() and 4 * size <= n:
        del shadow
        return _mean_variance(job, step, 4 * size, main)
    return np.where(sound, spread * size / n * few_runs_factor(SHADOWS), np.nan)


def _stretches(job: Job, backward: BackwardPass) -> Iterator[Smoothed]:
    settings, monitor = job.settings, job.settings.monitor
    after_slice = lambda: monitor.after_slice(monitor.fraction)
    run = settings.selection, branch(job.seed, 0), job.rng(), settings.threads, after_slice
    return backward.stretches(*run)


def _read(
    stretches: Iterable[Smoothed], job: Job, marginals: Marginals, paths: np.ndarray | None = None
) -> None:
    for stretch in stretches:
        (own, places), n = stretch.holds(job.wanted), stretch.weights.shape[1]
        values, weights = stretch.values.reshape(len(stretch.values), -1), stretch.weights.ravel()
        marginals.add(own.start, values, weights, places * n, np.full(len(places), n))
        if paths is not None:
            paths[own] = stretch.states_on_paths(places, job.size)
