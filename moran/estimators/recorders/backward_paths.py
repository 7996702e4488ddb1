"""The backward model: as many paths as there are particles, sampled from the end to the start."""

from typing import Any

import numpy as np

from moran.engine.memory import require_memory
from moran.engine.run import Batch
from moran.estimators.recorders.outline import Arrays, Outline, state_variable
from moran.estimators.smoothing.backward import BackwardPass
from moran.estimators.smoothing.backward_step import BackwardStep
from moran.estimators.smoothing.steps import steps_by


class BackwardPaths:
    """It needs every step, not only the reported ones, so it repeats the run once that is over."""

    needs_jumps, snapshot_rows = False, 0

    def __init__(self, outline: Outline) -> None:
        self.outline, self.staging, n = outline, outline.program.staging, outline.n_particles
        remedy = 'Otherwise use keep="paths", which needs none.'
        step = BackwardStep(outline.program, outline.compile, 'keep="backward"', remedy)
        self.steps, self.size = steps_by(self.staging.grid, outline.times), self.staging.space.size
        what = f'keep="backward" for {n:,} particles at {len(self.steps):,} times'
        require_memory(8 * len(self.steps) * n * self.size, what, "Pass fewer `times`.")
        self.backward = BackwardPass(step, n, self.size, int(self.steps[-1]), n_paths=n)

    def take(self, batch: Batch) -> None:
        pass

    def variables(self) -> dict[str, Any]:
        outline, rng = self.outline, np.random.default_rng(self.outline.seed)
        paths = np.full((len(self.steps), outline.n_particles, self.size), np.nan)
        for stretch in self.backward.stretches(outline.rule, outline.run_seed, rng):
            own, places = stretch.holds(self.steps)
            paths[own] = stretch.states_on_paths(places, self.size)
        return {"x_backward": state_variable(self.staging, ("time", "path"), paths)}

    def state(self) -> dict[str, np.ndarray]:
        return {}

    def restore(self, state: Arrays) -> None:
        pass
