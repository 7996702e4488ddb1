"""A run forward, and then back through every one of its steps.

A long run is not stored. It is saved at the start of each stretch of steps, and the stretches are
run again, last first. So memory grows like the square root of the number of steps.
"""

from collections.abc import Callable, Iterator, Mapping
from math import isqrt
from typing import NamedTuple

import numpy as np

from moran.engine.memory import require_memory
from moran.engine.program import Moment
from moran.engine.run import Batch, Run
from moran.estimators.ancestry.lineage import Lineage, Slot, as_slice
from moran.estimators.smoothing.backward_step import BackwardStep
from moran.estimators.weights import draw_slots, shares
from moran.selection import Rule

STRETCH_BYTES = 1 << 28


class Smoothed(NamedTuple):
    """Buffers that hold one stretch of steps."""

    first_step: int
    values: np.ndarray  # (rows, steps or more, n)
    weights: np.ndarray  # (steps, n); each row sums to one
    paths: np.ndarray  # (steps, paths): slots

    def holds(self, steps: np.ndarray) -> tuple[slice, np.ndarray]:
        """Which of these sorted steps it has, and their places in it."""
        ends = [self.first_step, self.first_step + len(self.weights)]
        own = slice(*np.searchsorted(steps, ends))
        return own, steps[own] - self.first_step

    def states_on_paths(self, places: np.ndarray, size: int) -> np.ndarray:
        return np.moveaxis(self.values[:size, places[:, None], self.paths[places]], 0, -1)


class BackwardPass:
    """It is the recorder of its own runs, or of a short one that reports at every step.

    Args:
        step: The backward kernel of the model.
        n: The number of particles.
        rows: How many of each particle's rows to keep.
        last_step: Where the weights are taken from, and the paths start.
        n_paths: How many to sample.
    """

    needs_jumps = True

    def __init__(self, step: BackwardStep, n: int, rows: int, last_step: int, n_paths: int) -> None:
        self.step, self.n, self.snapshot_rows, self.last_step = step, n, rows, last_step
        self.moments: tuple[Moment, ...] = ("filtered", "updated") if step.resets else ("filtered",)
        size = step.staging.space.size
        per_step = n * (8 * rows + 12 + 8 * size * step.resets) + 4 * n_paths
        self.length = max(min(max(STRETCH_BYTES // per_step, isqrt(last_step)), last_step), 1)
        held = self.length + 1 + last_step // self.length
        what = f"a backward pass of {n:,} particles over {last_step:,} steps"
        require_memory(per_step * held, what, "Use fewer particles, or a larger dt.")
        shape = (self.length + 1, n)
        self.reached = np.empty((rows, *shape))
        self.left = np.empty((size, *shape)) if step.resets else self.reached
        self.weights, self.parents = np.empty(shape), np.empty(shape, Slot)
        self.straight, self.lineage = np.empty(shape[0], bool), Lineage(n)
        self.paths = np.empty((shape[0], n_paths), Slot)
        self.first: int | None = 0  # of the stretch that is being stored

    def stretches(
        self,
        rule: Rule,
        seed: np.random.SeedSequence,
        rng: np.random.Generator,
        threads: int = 1,
        after_slice: Callable[[], None] = lambda: None,
    ) -> Iterator[Smoothed]:
        """Each stretch, last first; none if the population dies out. Neighbours share a step."""
        program, each = self.step.program, len(self.moments)
        schedule = program.schedule(np.arange(self.last_step + 1), self.moments)
        run, self.first = Run(program, schedule, self.n, rule, seed, threads, [self]), None

        def advance(n_reports: int) -> None:
            for _ in run.slices(n_reports):
                after_slice()

        saved, later = [], None
        for first in range(0, max(self.last_step, 1), self.length):
            advance(first * each)
            saved.append((first, run.memory(), run.window, int(run.population.record["cursor"])))
        while saved:
            first, memory, run.window, cursor = saved.pop()
            if later:
                run.recall(memory)
                run.population.set(cursor=cursor, applied=-1)
                run.n_reports = first * each
            self.first, last = first, min(self.length, self.last_step - first)
            advance((first + last) * each + 1)
            if run.n_reports <= (first + last) * each:
                return
            yield self.go_back(rng, later)
            later = self.weights[0].copy(), self.paths[0].copy()

    def go_back(self, rng: np.random.Generator, later: tuple | None = None) -> Smoothed:
        """Through the stored stretch, from the weights and paths with which the next one starts."""
        assert self.first is not None
        last = min(self.length, self.last_step - self.first)
        if not later:
            weight = shares(self.weights[last])
            later = weight, draw_slots(weight, self.paths.shape[1], rng)
        self.weights[last], self.paths[last] = later
        history = self.reached, self.left, self.weights, self.parents, self.straight
        self.step.sweep(self.first, history, self.paths[: last + 1], rng)
        return Smoothed(self.first, self.reached, self.weights[: last + 1], self.paths[: last + 1])

    def take(self, batch: Batch) -> None:
        if self.first is None:
            return
        each = len(self.moments)
        for moment in range(each):
            places = np.arange((moment - batch.first_report) % each, len(batch.rows), each)
            start = (batch.first_report - moment + each - 1) // each - self.first
            own, chosen = slice(start, start + len(places)), as_slice(places)
            states = self.left if moment else self.reached
            states[:, own] = batch.rows[chosen, : len(states)].swapaxes(0, 1)
            self.weights[own] = batch.log_weights[chosen]
            if moment == 0:
                self.lineage.follow(batch, places, self.parents[own], self.straight[own])

    def state(self) -> dict[str, np.ndarray]:
        """Its runs are repeated, never saved."""
        return {}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        pass
