"""A run forward, and then back through every one of its steps.

A long run is not stored. It is saved at the start of each stretch of steps, and the stretches are
run again, last first. So memory grows like the square root of the number of steps.
"""

from collections.abc import Iterator
from math import isqrt
from typing import NamedTuple

import numpy as np

from moran.engine.memory import require_memory
from moran.engine.native.layout import PROGRESS
from moran.engine.population import LASTING
from moran.engine.program import Moment
from moran.engine.run import Batch, Run
from moran.estimators.ancestry.lineage import Lineage, Slot, as_slice
from moran.estimators.smoothing.backward_step import BackwardStep
from moran.estimators.weights import draw_slots, shares
from moran.selection import Rule

STRETCH_BYTES = 1 << 27


class Smoothed(NamedTuple):
    """Buffers that hold one stretch of steps."""

    first_step: int
    values: np.ndarray  # (rows, steps, n)
    weights: np.ndarray  # (steps, n); each row sums to one
    paths: np.ndarray  # (steps, paths): slots

    def holds(self, steps: np.ndarray) -> tuple[slice, np.ndarray]:
        """Which of these sorted steps it has, and their places in it."""
        ends = [self.first_step, self.first_step + len(self.weights)]
        own = slice(*np.searchsorted(steps, ends))
        return own, steps[own] - self.first_step

    def states_on_paths(self, places: np.ndarray, size: int) -> np.ndarray:
        return np.moveaxis(self.values[:size, places[:, None], self.paths[places]], 0, -1)


def _saved(run: Run) -> tuple:
    population = run.population
    fields = {name: population.record[name] for name in (*PROGRESS.names, "cursor", "fresh")}
    return (
        {name: population.arrays[name].copy() for name in LASTING},
        fields,
        run.window,
        run.n_reports,
    )


def _restore(run: Run, saved: tuple) -> None:
    arrays, fields, run.window, run.n_reports = saved
    run.population.set(**fields, applied=-1)
    for name, values in arrays.items():
        run.population.arrays[name][:] = values


class BackwardPass:
    """It is its own recorder.

    Args:
        step: The backward kernel of the model.
        n: The number of particles.
        rows: How many of each particle's rows to keep.
        last_step: Where the weights are taken from, and the paths start.
        n_paths: How many to sample.
    """

    needs_jumps = True

    def __init__(self, step: BackwardStep, n: int, rows: int, last_step: int, n_paths: int) -> None:
        self.step, self.n, self.snapshot_rows = step, n, rows
        self.last_step, self.n_paths, staging = last_step, n_paths, step.staging
        # The states and weights that a move starts from may not be those that are reported.
        changes = staging.weigh is not None or bool(staging.after_readings)
        self.moments: tuple[Moment, ...] = ("filtered", "updated") if changes else ("filtered",)
        per_step = n * (8 * rows + 12 + 8 * staging.space.size * changes) + 4 * n_paths
        self.length = max(min(max(STRETCH_BYTES // per_step, isqrt(last_step)), last_step), 1)
        held = self.length + 1 + last_step // self.length
        what = f"a backward pass of {n:,} particles over {last_step:,} steps"
        require_memory(per_step * held, what, "Use fewer particles, or a larger dt.")

    def stretches(
        self, rule: Rule, seed: np.random.SeedSequence, rng: np.random.Generator, threads: int = 1
    ) -> Iterator[Smoothed]:
        """Each stretch, last first; none if the population dies out. Neighbours share a step."""
        program, each, size = self.step.program, len(self.moments), self.step.staging.space.size
        shape = (self.length + 1, self.n)
        self.reached = self.left = np.empty((self.snapshot_rows, *shape))
        if self.step.staging.after_readings:
            self.left = np.empty((size, *shape))
        self.weights, self.parents = np.empty(shape), np.empty(shape, Slot)
        self.straight, self.lineage = np.empty(shape[0], bool), Lineage(self.n)
        paths = np.empty((shape[0], self.n_paths), Slot)
        schedule = program.schedule(np.arange(self.last_step + 1), self.moments)
        run = Run(program, schedule, self.n, rule, seed, threads, [self])
        self.first: int | None = None
        history = self.reached, self.left, self.weights, self.parents, self.straight
        saved = {}
        for first in range(0, max(self.last_step, 1), self.length):
            run.advance(first * each)
            saved[first] = _saved(run) if self.length < self.last_step else None
        later = None
        for first, state in reversed(saved.items()):
            if later and state:
                _restore(run, state)
            self.first, last = first, min(self.length, self.last_step - first)
            run.advance((first + last) * each + 1)
            if run.n_reports <= (first + last) * each:
                return
            if later is None:
                weight = shares(self.weights[last])
                later = weight, draw_slots(weight, self.n_paths, rng)
            self.weights[last], paths[last] = later
            self.step.sweep(first, history, paths[: last + 1], rng)
            later = self.weights[0].copy(), paths[0].copy()
            yield Smoothed(first, self.reached, self.weights[: last + 1], paths[: last + 1])

    def take(self, batch: Batch) -> None:
        if self.first is None:
            return
        each = len(self.moments)
        for moment in range(each):
            places = np.arange((moment - batch.first_report) % each, len(batch.rows), each)
            start = (batch.first_report - moment + each - 1) // each - self.first
            own, chosen = slice(start, start + len(places)), as_slice(places)
            if moment == 0:
                self.lineage.follow(batch, places, self.parents[own], self.straight[own])
            if moment == 0 or self.left is not self.reached:
                states = self.left if moment else self.reached
                states[:, own] = batch.rows[chosen, : len(states)].swapaxes(0, 1)
            self.weights[own] = batch.log_weights[chosen]
