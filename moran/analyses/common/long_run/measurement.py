"""One population at one time step: its burn-in, and the slopes and averages that follow it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from discretization.context import Context, Field, Value
from discretization.stages import Staging
from moran.analyses.common.flow import Flow
from moran.analyses.common.long_run.records import DECAY, Estimate, Question, Trace
from moran.analyses.common.problem import Problem, spread_times
from moran.analyses.common.settings import Settings
from moran.engine.program import Outputs, Program
from moran.estimators.decay_rate import decay_rate
from moran.estimators.standard_errors import Estimates
from moran.estimators.time_average import time_average
from moran.estimators.transients import level_settles_at, runs_away, slope_settles_at
from moran.io.timeline import Timeline

PARTS = 128  # in which a run is watched for the end of its transient
SHORTEST_BURN_IN = 1 / 16
FEWEST_STEPS = 8
UNGUIDE = "1/guide"  # no output of a user has a slash in its name


@dataclass(frozen=True)
class Measurement:
    """What one population gave, and the signs by which to judge it."""

    estimates: Mapping[str, Estimate]
    trace: Trace
    program: Program
    settings: Settings
    reports: Estimates
    warnings: list[Warning]
    needed_burn_in: float  # by all that was asked for; past half the run, it is a lower bound
    log_z_variance: float  # gathered after the burn-in

    @property
    def t_end(self) -> float:
        return float(self.trace.times[-1])

    @property
    def exposure(self) -> float:
        """Particles times the time after the burn-in. Variances go like its inverse."""
        return self.settings.n_particles * (self.t_end - self.trace.burn_in)

    @property
    def settled(self) -> bool:
        return self.needed_burn_in <= self.trace.burn_in

    @property
    def extinct(self) -> bool:
        return bool(self.trace.log_z[-1] == -np.inf)

    @property
    def state(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of each component, over time."""
        rows = self.program.channels[0].rows
        return self.reports.mean[:, rows], self.reports.variance[:, rows]

    @property
    def runs_away(self) -> bool:
        return not self.settled and runs_away(self.trace.times, self.trace.log_z, *self.state)


def prepare(question: Question, t_end: float, settings: Settings) -> Program:
    timeline = Timeline(0.0)
    problem = Problem(question.model, timeline, [np.array([t_end])])
    staging = problem.staging(settings, question.functions)
    if staging.grid.n_steps < FEWEST_STEPS:
        raise ValueError(
            f"t_end must allow at least {FEWEST_STEPS} steps, but allows {staging.grid.n_steps}"
        )
    program = Program(staging, _outputs(question, staging), settings.compile, timeline.describe)
    if program.depends_on_time or staging.held:
        raise ValueError(f"{question.subject} needs a model that does not depend on `t` or inputs")
    return program


def _outputs(question: Question, staging: Staging) -> Outputs:
    integrals = {
        name: lambda x, following, context, f=f: staging.integral(f, x, following, context)
        for name, f in question.integrate.items()
    }
    observe = dict(question.observe)
    if observe and (guide := staging.step and staging.step.dynamics.log_guide):
        # The guide stays in the weights, for the sake of log Z, so averages are ratios.
        def unguided(f: Field) -> Field:
            return lambda x, context: f(x, context) * np.exp(-guide(x, context))

        observe = {name: unguided(f) for name, f in (observe | {UNGUIDE: _one}).items()}
    return Outputs(observe, {**question.sums, **integrals}, guided=True)


def _one(x: Value, context: Context) -> float:
    return 1.0


def measure(
    question: Question,
    program: Program,
    settings: Settings,
    seed: np.random.SeedSequence,
    least_burn_in: float = 0.0,
) -> Measurement:
    """Run once, and discard at least `least_burn_in` and at most half."""
    steps, times = spread_times(program.staging, PARTS + 1)
    longest = (len(steps) - 1) // 2
    least = max(least_burn_in, SHORTEST_BURN_IN * times[-1]) * (1 - 1e-9)
    restart = min(int(np.searchsorted(times, least)), longest)
    while True:
        flow = Flow(program, steps, settings, seed).advance(restart + 1)
        flow.restart_families()
        found = flow.advance().estimates()
        variance = flow.log_z_variance_since(restart, found)
        needed = _needed_burn_in(question, program, times, found, restart, variance)
        first = min(max(needed, restart), longest)
        # Variance gathered before the burn-in ended can be taken off, unless it swamps the rest.
        early = found.log_z_variance[first] if first > restart and not program.takes_law else 0.0
        if first == restart or early <= variance / 2:
            break
        # Labels do not affect the particles, so a second pass repeats the first, bit for bit.
        restart = first
    variance = max(variance - early, variance * (times[-1] - times[first]) / times[-1] / 2)
    estimates = {DECAY: Estimate(*decay_rate(times, found.log_z, first, variance))}
    estimates |= _slopes_and_averages(program, times, found, first)
    trace = Trace(times, found.log_z, float(times[first]))
    shown = replace(found, long_memory=found.long_memory & _is_observed(program))
    needed_time = float(times[min(needed, len(times) - 1)])
    return Measurement(
        estimates, trace, program, settings, found, flow.warnings(shown), needed_time, variance
    )


def _is_observed(program: Program) -> np.ndarray:
    """For each row, whether it is an output. The state itself need not have a limit."""
    return np.arange(program.n_channels) >= program.channels[0].rows.stop


def _needed_burn_in(
    question: Question,
    program: Program,
    times: np.ndarray,
    found: Estimates,
    restart: int,
    variance: float,
) -> int:
    if found.log_z[-1] == -np.inf:
        return 0
    needs = [slope_settles_at(times, found.log_z, variance / (times[-1] - times[restart]))]
    for channel in program.channels[1:]:
        for row in range(channel.rows.start, channel.rows.stop):
            mean, spread = found.mean[:, row], found.mean_variance[:, row]
            if channel.is_sum:
                needs.append(slope_settles_at(times, mean, spread[-1] / times[-1]))
            elif UNGUIDE not in program.outputs.observe:
                needs.append(level_settles_at(mean, spread))
    return max(needs)


def _slopes_and_averages(
    program: Program, times: np.ndarray, found: Estimates, first: int
) -> dict[str, Estimate]:
    estimates, duration = {}, times[-1] - times[first]
    channels = {channel.name: channel for channel in program.channels[1:]}
    unguide = channels.pop(UNGUIDE, None)
    for name, channel in channels.items():
        mean, variance = (a[first:, channel.rows] for a in (found.mean, found.mean_variance))
        if channel.is_sum:  # the effects of the path's two ends are the same at both times
            value, se = (mean[-1] - mean[0]) / duration, np.sqrt(variance[-1]) / duration
        else:
            weight = found.mean[first:, unguide.rows] if unguide else np.ones((len(mean), 1))
            value, se = time_average(mean, weight)
            se = np.where(np.isnan(found.log_z_variance[-1]), np.nan, se)
        estimates[name] = Estimate(*(part.reshape(channel.shape)[()] for part in (value, se)))
    return estimates
