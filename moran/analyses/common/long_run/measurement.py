"""One population at one time step: its burn-in, and the slopes and averages that follow it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from moran.analyses.common.flow import Flow
from moran.analyses.common.long_run.preparation import UNGUIDE
from moran.analyses.common.long_run.records import DECAY, Estimate, Trace
from moran.analyses.common.problem import spread_times
from moran.analyses.common.settings import Settings
from moran.engine.program import Program
from moran.estimators.decay_rate import decay_rate
from moran.estimators.standard_errors import Estimates
from moran.estimators.time_average import time_average
from moran.estimators.transients import level_settles_at, roughness, runs_away, slope_settles_at

PARTS = 128  # in which a run is watched for the end of its transient
SHORTEST_BURN_IN = 1 / 16


@dataclass(frozen=True)
class Measurement:
    """What one population gave, and the signs by which to judge it."""

    estimates: Mapping[str, Estimate]
    trace: Trace
    settings: Settings
    reports: Estimates
    state_rows: slice
    warnings: list[Warning]
    needed_burn_in: float  # by all that was asked for; past half the run, it is a lower bound
    long_memory: bool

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
    def collapsed(self) -> bool:
        return bool(np.isnan(self.trace.log_z_variance))

    @property
    def state(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of each component, over time."""
        return self.reports.mean[:, self.state_rows], self.reports.variance[:, self.state_rows]

    @property
    def runs_away(self) -> bool:
        doubtful = self.collapsed or not self.settled
        return doubtful and runs_away(self.trace.times, self.trace.log_z, *self.state)

    @property
    def state_burn_in(self) -> float:
        """When the state's mean and variance settle. The asked-for limits may not need them to."""
        (mean, variance), noise = self.state, self.reports.mean_variance[:, self.state_rows]
        levels, noises = np.hstack([mean, variance]), np.hstack([noise, 4 * variance * noise])
        return _time_at(self.trace.times, max(map(level_settles_at, levels.T, noises.T)))


def _time_at(times: np.ndarray, index: int) -> float:
    return float(times[min(index, len(times) - 1)])


def measure(
    program: Program, settings: Settings, seed: np.random.SeedSequence, least_burn_in: float = 0.0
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
        needed = _needed_burn_in(program, times, found, variance / (times[-1] - times[restart]))
        first = min(max(needed, restart), longest)
        # Variance gathered before the burn-in ended can be taken off, unless it swamps the rest.
        early = found.log_z_variance[first] if first > restart and not program.takes_law else 0.0
        if first == restart or early <= variance / 2:
            break
        # Labels do not affect the particles, so a second pass repeats the first, bit for bit.
        restart = first
    variance -= early
    lasting = found.still_growing & found.still_growing[-1] & (np.arange(len(times)) > restart)
    found = replace(
        found, long_memory=found.long_memory & ~_is_spreading(found), still_growing=lasting
    )
    long_memory = bool(found.long_memory[-1].any())
    if long_memory:  # errors outlive the families, but still show in log Z's slowest waves
        rates = (np.diff(found.log_z[first:]) / np.diff(times[first:]))[:, None]
        se = time_average(rates, np.ones_like(rates))[1][0]
        variance = np.maximum(variance, (se * (times[-1] - times[first])) ** 2)
    estimates = {DECAY: Estimate(*decay_rate(times, found.log_z, first, variance))}
    return Measurement(
        estimates | _slopes_and_averages(program, times, found, first),
        Trace(times, found.log_z, float(times[first]), variance),
        *(settings, found, program.channels[0].rows, flow.warnings(found)),
        *(_time_at(times, needed), long_memory),
    )


def _is_spreading(found: Estimates) -> np.ndarray:
    """A free coordinate, or an angle that is never wrapped, forgets nothing and does no harm."""
    _, early, _, late = (part.mean(axis=0) for part in np.array_split(found.variance, 4))
    moves = np.abs(found.mean[-1] - found.mean[len(found.mean) // 2]) > 3 * np.sqrt(late)
    return (late > 1.5 * early) | moves


def _needed_burn_in(
    program: Program, times: np.ndarray, found: Estimates, variance_rate: float
) -> int:
    if found.log_z[-1] == -np.inf:
        return 0
    needs = [slope_settles_at(times, found.log_z, variance_rate)]
    for channel in program.channels[1:]:
        for row in range(channel.rows.start, channel.rows.stop):
            mean, noise = found.mean[:, row], found.mean_variance[:, row]
            if channel.is_sum:
                needs.append(slope_settles_at(times, mean, noise[-1] / times[-1]))
            else:
                needs.append(level_settles_at(mean, noise))
    return max(needs)


def _slopes_and_averages(
    program: Program, times: np.ndarray, found: Estimates, first: int
) -> dict[str, Estimate]:
    estimates, duration = {}, times[-1] - times[first]
    channels = {channel.name: channel for channel in program.channels[1:]}
    unguide = channels.pop(UNGUIDE, None)
    for name, channel in channels.items():
        mean = found.mean[:, channel.rows]
        if channel.is_sum:  # the effects of the path's two ends are the same at both times
            value = (mean[-1] - mean[first]) / duration
            # Particles that move in step hide from the families what their ends still vary by.
            lag = max(len(times) // 16, 1)
            ends = [roughness(total, lag) for total in (mean - np.outer(times, value)).T]
            se = np.sqrt(np.maximum(found.mean_variance[-1, channel.rows], ends)) / duration
        else:
            weight = found.mean[:, unguide.rows] if unguide else np.ones((len(mean), 1))
            value, se = time_average(mean[first:], weight[first:])
            se = se + 0 * found.log_z_variance[-1]  # NaN after a collapse
        estimates[name] = Estimate(*(part.reshape(channel.shape)[()] for part in (value, se)))
    return estimates
