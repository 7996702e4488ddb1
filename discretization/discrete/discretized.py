"""From a continuous model to the discrete (X_n, G_n) model that is really run."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from discretization.checks import check_whole_number
from discretization.continuous.records import StatedModel, StatedObservation
from discretization.continuous.step import Step
from discretization.discrete.model import DiscreteModel, Occasion
from discretization.formulas.context import Context, StateSpace, Value
from discretization.formulas.functions import parameter_values
from discretization.jumps.steps import step_for
from discretization.schemes import scheme_named
from discretization.staging.grid import checked_step
from discretization.staging.stages import GRADUALLY, NOT_AT_ALL, Stage, Staging, reading_visits


def discretize(
    model: StatedModel,
    dt: float,
    *,
    scheme: str = "euler",
    substeps: int = 1,
    observation: StatedObservation | Sequence[StatedObservation] | None = None,
    data: Any = None,
    params: Mapping[str, Any] | None = None,
    t_start: float = 0.0,
) -> "Discretized":
    """The discrete model whose X_n is the process at step n, and whose G_n is that step's weight.

    Args:
        model: A process, or a `FeynmanKac` model.
        dt: The longest step. Steps are shortened so that none crosses a time of the data.
        scheme: The name of the time-stepping scheme.
        substeps: With k > 1, X_n is the path from step n k to step (n + 1) k, as an array of k + 1
            states, and G_n is the whole weight of those k steps.
        observation: An observation, or a list of them. G_n includes the readings at the start of
            step n, and a continuous sensor's increment over it.
        data: Its record in numeric time, or a list of records.
        params: Values of parameters, which later calls may override.
        t_start: The time of X_0.

    Returns:
        A `DiscreteModel`. Its `times(n)` is the time at which X_n starts. If the process jumps,
        the weight of a step depends on its whole path; X_n then ends in one more component, the
        log-weight of the step that led to it.
    """
    from discretization.discrete.carried import Carried

    if not hasattr(model, "lower") or isinstance(model, str):
        raise TypeError(f"model must be a process or a FeynmanKac model, but is {model!r}")
    check_whole_number("substeps", substeps, least=1)
    if (observation is None) != (data is None):
        raise ValueError("observation and data go together: give both or neither")
    dynamics = model.lower()
    pairs = [] if observation is None else [(observation, data)]
    if isinstance(observation, Sequence):
        pairs = list(zip(observation, data, strict=True))
    observed = tuple(each.lower(record, t_start, dynamics.names) for each, record in pairs)  # type: ignore[union-attr]
    step, dt = step_for(dynamics, scheme_named(scheme), observed), checked_step(dt)
    if dynamics.reactions is None or not step.weighs:
        result = Discretized(step, dt, t_start, int(substeps), params or {})
    elif substeps == 1:
        result = Carried(step, dt, t_start, params or {})
    else:
        raise ValueError("a weighted process that jumps is discretized with substeps=1")
    if params:
        parameter_values(result.functions, params)
    return result


class Discretized(DiscreteModel):
    """A continuous model, one step or segment at a time.

    As any `DiscreteModel`, it counts time in steps, and looks its clock and data up by n. A run in
    continuous time takes the same `step` through `on_clock`, where they arrive with each stage.
    """

    def __init__(
        self, step: Step, dt: float, t_start: float, substeps: int, params: Mapping[str, Any]
    ) -> None:
        self.step, self.dt, self.t_start, self.substeps = step, dt, t_start, substeps
        self.params, self.start = dict(params), step.dynamics.initial
        self.functions = (
            *step.dynamics.functions,
            *(f for r in step.observed for f in r.functions),
        )
        self.log_density = lambda x, following, context: step.log_transition_density(
            self._after_readings(x, context.t, context), following, self._during(context.t, context)
        )
        weighs = step.weighs or bool(step.observed)
        if substeps == 1:
            self.names, self.two_ended = step.dynamics.names, step.two_ended
            self.move = lambda x, context: self._move(x, context.t, context)
            self.log_weight = lambda x, end, context: self._weigh(x, end, context.t, context)
        elif any(function.takes("law") for function in self.functions):
            raise ValueError("a model that takes `law` needs it at every step: use substeps=1")
        else:
            self.two_ended, self.log_density = False, None
            self.start = copy(self.start)
            self.start.formula, self.start.draw = self._first_segment, self._draw_first  # type: ignore[method-assign]
            self.move = lambda x, context: self._segment(
                np.reshape(x, (substeps + 1, -1))[-1], context.t + 1, context
            )
            self.log_weight = self._weigh_segment
        if not weighs:
            self.log_weight = None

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
        return self._grid.clock(np.asarray(n) * self.substeps)[0]

    def state_space(self, values: Mapping[str, Any]) -> StateSpace:
        space, dynamics = self._process_space(values, self.t_start), self.step.dynamics
        if dynamics.domain is not None:  # which refuses a start outside it
            self.step.reviewed(Context(space, values, self.t_start, self.dt), dynamics.initial)
        shape = space.shape if self.substeps == 1 else (self.substeps + 1, *space.shape)
        return replace(space, shape=shape)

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
        if self.substeps > 1:
            return "a segment starts exactly where the last one ended; use substeps=1"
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
        """The context of step n, in continuous time and for one state."""
        clock, held, _ = self._tables
        t, dt = context.take(clock, self._row(n)) if self.step.observed else (self.t_start, self.dt)
        past = n - self._row(n) if self.step.observed else n
        values = {k: context.take(table, self._row(n)) for k, table in held.items()}
        space = replace(context.space, shape=context.space.shape[self.substeps > 1 :])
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

    def _segment(self, x: Value, n: Value, context: Context) -> Value:
        states = [x]
        for k in range(self.substeps):
            states.append(self._move(states[-1], n * self.substeps + k, context))
        return np.concatenate(states)

    def _draw_first(self, rng: np.random.Generator, count: int, space: StateSpace) -> np.ndarray:
        first = self.step.dynamics.initial.draw(rng, count, replace(space, shape=space.shape[1:]))
        return np.tile(first, (self.substeps + 1, 1))

    def _first_segment(self, x: Value, context: Context) -> Value:
        first, formula = (
            np.reshape(x, (self.substeps + 1, -1))[0],
            self.step.dynamics.initial.formula,
        )
        return self._segment(
            formula(first, self._during(0, context)) if formula else first, 0, context
        )

    def _weigh_segment(self, x: Value, following: Value, context: Context) -> Value:
        states, first = np.reshape(x, (self.substeps + 1, -1)), context.t * self.substeps
        return sum(
            self._weigh(states[k], states[k + 1], first + k, context) for k in range(self.substeps)
        )
