"""A step whose weight depends on its whole path, as a discrete model of the usual form."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from discretization.continuous.step import Step
from discretization.discrete.discretized import Discretized, Enlarged
from discretization.formulas.context import Context, StateSpace, Value

DEAD = -1e100  # stands for a log-weight of -inf, since a state and its square must be finite


class Carried(Discretized):
    """X_n is the state and one more component: the log-weight of the step that led to it.

    G_n reads that component of X_{n+1}.
    """

    def __init__(self, step: Step, dt: float, t_start: float, params: Mapping[str, Any]) -> None:
        super().__init__(step, dt, t_start, params)
        names = step.dynamics.names
        self.names, self.log_density = names and (*names, "log_weight"), None
        self.start = self.start.restated(self._draw_state, self._first_state)
        self.move, self.log_weight = self._carry, self._carried

    def state_space(self, values: Mapping[str, Any]) -> StateSpace:
        inner = super().state_space(values)
        return Enlarged((inner.size + 1,), inner=inner)

    def why_no_density(self, context: Context) -> str | None:
        return self.step.why_no_density(context)

    def _draw_state(self, rng: np.random.Generator, count: int, space: Any) -> np.ndarray:
        first = self.step.dynamics.initial.draw(rng, count, space.inner)
        return np.concatenate([first, np.zeros((1, count))])

    def _first_state(self, x: Value, context: Context) -> Value:
        if not (formula := self.step.dynamics.initial.formula):
            return x
        return np.concatenate([formula(x[:-1], self._during(0, context)), x[-1:]])

    def _carry(self, x: Value, context: Context) -> Value:
        n = context.t
        moved, gain = self.step(self._after_readings(x[:-1], n, context), self._during(n, context))
        return np.concatenate([moved, np.reshape(np.maximum(gain, DEAD), 1)])

    def _carried(self, x: Value, following: Value, context: Context) -> Value:
        gain = np.where(following[-1] > DEAD, following[-1], -np.inf)
        return gain + self._readings(x[:-1], context.t, context)
