"""A continuous model, one step at a time: the (X_n, G_n) that is really run."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from discretization.continuous.step import Step
from discretization.discrete.model import DiscreteModel, Occasion
from discretization.formulas.context import Context, StateSpace, Value
from discretization.formulas.functions import parameter_values
from discretization.staging.stages import GRADUALLY, NOT_AT_ALL, Stage, Staging, reading_visits


@dataclass(frozen=True)
class Enlarged(StateSpace):
    """The space of an X_n that holds more than one state of the process, whose own is `inner`."""

    inner: StateSpace = field(default_factory=StateSpace)


class Discretized(DiscreteModel):
    """A continuous model, one step at a time.

    As any `DiscreteModel`, it counts time in steps, and looks its clock and data up by n. A run in
    continuous time takes the same `step` through `on_clock`, where they arrive with each stage.
    """

    def __init__(self, step: Step, dt: float, t_start: float, params: Mapping[str, Any]) -> None:
        self.step, self.dt, self.t_start = step, dt, t_start
        self.params, self.start = dict(params), step.dynamics.initial
        self.functions = (
            *step.dynamics.functions,
            *(f for r in step.observed for f in r.functions),
        )
        self.log_density = lambda x, following, context: step.log_transition_density(
            self._after_readings(x, context.t, context), following, self._during(context.t, context)
        )
        self.names, self.two_ended = step.dynamics.names, step.two_ended
        self.move = lambda x, context: self._move(x, context.t, context)
        self.log_weight = None
        if step.weighs or step.observed:
            self.log_weight = lambda x, end, context: self._weigh(x, end, context.t, context)

    def on_clock(self, occasion: Occasion) -> Staging:
        """The model as stages, in its own time."""
        grid = occasion.grid(self.step.observed, self.dt)
        functions = (*self.functions, *occasion.functions)
        parameters = parameter_values(
            functions, {**self.params, **occasion.params}, occasion.inputs
        )
        values = occasion.values_at_start(parameters)
        space = self._process_space(values, occasion.start)
        held = {k: record.held for k, record in enumerate(self.step.observed) if record.held}
        probe = Context(space, values, occasion.start, self.dt, rng=np.random.default_rng(0))
        start = occasion.initial or self.step.dynamics.initial
        step = self.step.reviewed(probe, start, occasion.inputs)
        names = step.dynamics.names
        return Staging(
            *(space, names, start, functions, parameters, grid, occasion.inputs | held),  # type: ignore[operator]
            *reading_visits(step.observed, grid),
            None,
            Stage(step, GRADUALLY if step.weighs else NOT_AT_ALL, moves=True),
            lambda: step.why_no_density(probe),
            lambda x, following, context: (
                step.log_transition_density(x, following, context)
                + step.log_weight(x, following, context)
            ),
            step.integral,
            step=step,
        )

    def times(self, n: Any) -> Any:
        """The time at which X_n starts."""
        return self._grid.clock(np.asarray(n))[0]

    def state_space(self, values: Mapping[str, Any]) -> StateSpace:
        space, dynamics = self._process_space(values, self.t_start), self.step.dynamics
        if dynamics.domain is not None:  # which refuses a start outside it
            self.step.reviewed(Context(space, values, self.t_start, self.dt), dynamics.initial)
        return space

    def _process_space(self, values: Mapping[str, Any], t: float) -> StateSpace:
        """States are integers if they start so, and the process keeps them whole."""
        dynamics = self.step.dynamics
        space = dynamics.initial.space(values, t)
        whole = space.integer and dynamics.integer
        if whole and dynamics.reactions is not None:
            probe = Context(space, values, t, rng=np.random.default_rng(0))
            whole = dynamics.reactions.keep_whole(dynamics.initial, probe)
        return replace(space, integer=whole)

    def why_no_density(self, context: Context) -> str | None:
        return self.step.why_no_density(self._during(0, context))

    @cached_property
    def _grid(self) -> Any:
        return Occasion(self.t_start, [[self.t_start]]).grid(self.step.observed, self.dt)

    @cached_property
    def _tables(self) -> tuple[np.ndarray, dict[int, np.ndarray], dict[int, np.ndarray]]:
        """By step: the clock, held data, and readings (with their ties). The last row has no data."""
        grid, held, readings = self._grid, {}, {}
        t, dt = grid.clock(np.arange(grid.n_steps + 2))
        for k, record in enumerate(self.step.observed):
            if record.held:
                held[k] = record.held.at(t + grid.rounding)
            if record.log_weight:
                steps = grid.steps_at(record.times)
                tie = np.arange(len(steps)) - np.searchsorted(steps, steps)
                # A first column marks the steps that have a reading, be it missing or not.
                table = np.full((len(t), tie.max(initial=0) + 1, 1 + record.data.shape[1]), np.nan)
                table[steps, tie] = np.column_stack([np.ones(len(steps)), record.data])
                readings[k] = table
        return np.column_stack([t, dt]), held, readings

    def _row(self, n: Value) -> Value:
        return np.minimum(n, self._grid.n_steps + 1)

    def _during(self, n: Value, context: Context) -> Context:
        """The context of step n, in continuous time and for a state of the process itself."""
        clock, held, _ = self._tables
        t, dt = context.take(clock, self._row(n)) if self.step.observed else (self.t_start, self.dt)
        past = n - self._row(n) if self.step.observed else n
        values = {k: context.take(table, self._row(n)) for k, table in held.items()}
        space = context.space.inner if isinstance(context.space, Enlarged) else context.space
        return context.but(t=t + past * dt, dt=dt, values={**context.values, **values}, space=space)

    def _after_readings(self, x: Value, n: Value, context: Context) -> Value:
        for k, table in self._tables[2].items():
            if after := self.step.observed[k].after:
                read = context.take(table, self._row(n), 0, 0) == 1
                x = np.where(read, after(x, self._during(n, context)), x)
        return x

    def _move(self, x: Value, n: Value, context: Context) -> Value:
        return self.step.move(self._after_readings(x, n, context), self._during(n, context))

    def _weigh(self, x: Value, following: Value, n: Value, context: Context) -> Value:
        during = self._during(n, context)
        gain = self.step.log_weight(self._after_readings(x, n, context), following, during)
        return gain + self._readings(x, n, context)

    def _readings(self, x: Value, n: Value, context: Context) -> Value:
        """The log-weight of the readings at the start of step n."""
        during = self._during(n, context)
        total: Value = 0.0
        for k, table in self._tables[2].items():
            for tie in context.take(table, self._row(n)):
                weigh = lambda k=k, y=tie[1:]: self.step.observed[k].log_weight(x, y, during)  # type: ignore[misc]
                total = total + context.when(np.any(~np.isnan(tie[1:])), weigh, 0.0)
        return total
