"""One formula of a model, applied to a few particles outside the grid loop."""

from typing import Any

import numpy as np

from discretization.formulas.context import ModelError
from moran.compiler.kernel import LANES
from moran.compiler.staging.tracer import Formula, Tracer


class Standalone:
    """Compiled if the tracer traces and the formula holds no plain Python; else interpreted."""

    def __init__(self, tracer: Tracer, formula: Formula) -> None:
        self.update = update = tracer.update(formula)
        self.parameters = np.array(list(tracer.parameters.values()), float)
        self.kernel = tracer.kernel(update)

    def draw_noise(self, rng: np.random.Generator, count: int) -> np.ndarray:
        normals, words, _ = self.update.noise
        drawn = rng.bit_generator.random_raw((words, count)).view(float)
        return np.concatenate([rng.standard_normal((normals, count)), drawn])

    def apply(
        self,
        state: np.ndarray,
        row: np.ndarray,
        noise: np.ndarray,
        count: int | None = None,
        explain: bool = True,
    ) -> None:
        """Update the first `count` columns of `state`, whose width is a multiple of `LANES`.

        Raises:
            ModelError: If a check fails. Finding its cause takes time, so `explain` may forgo it.
        """
        width = state.shape[1]
        alive = np.arange(width) < (width if count is None else count)
        if self.kernel is None:
            values = [np.array(value) for value in self._interpret(state, row, noise, alive)]
            for k, value in zip(self.update.rows, values):
                np.copyto(state[k], value, where=alive)
            return
        fault = self.kernel(state, np.where(alive, 0.0, -np.inf), noise, row, self.parameters)
        if fault and explain:
            part = slice(fault - 1, fault - 1 + LANES)
            self._interpret(state[:, part], row, noise[:, part], alive[part])
        if fault:
            raise ModelError(f"the model left its valid range near the state {state[:, fault - 1]}")

    def _interpret(
        self, state: np.ndarray, row: np.ndarray, noise: np.ndarray, alive: np.ndarray
    ) -> list[np.ndarray]:
        sources = {"state": state, "row": row, "parameter": self.parameters}

        def read(source: str, k: int) -> Any:
            if source in sources:
                return sources[source][k]
            if source == "log_weight":
                return 0.0
            values = noise[self.update.noise.row(source, k)]
            return values.view(np.uint64) if source == "word" else values

        return self.update.evaluate(read, alive)
