"""Observation in continuous time, for Kushner-Stratonovich filtering."""

from functools import partial
from typing import Any, Literal

import numpy as np

from discretization.continuous.observations import sensor_potential
from discretization.continuous.records import Held, Observed
from discretization.formulas import gaussian
from discretization.formulas.context import Context, Value
from discretization.formulas.functions import ModelFunction
from moran.io.series import Series, increments
from moran.io.timeline import Timeline
from moran.models.columns import order_check
from moran.models.observation import Observation, Synthesis, partly_missing, signal_for
from moran.warnings import ReliabilityWarning

# A Brownian signal that adds this share to the variance of the noise, from one row to the next,
# leaves the filter's variance 6% too small.
COARSE = 0.5


class ContinuousSensor(Observation):
    """The observation dY = sensor(X) dt + noise dV, with V independent of the signal.

    A filter's `log_likelihood` is the log ratio against sensor = 0.

    Args:
        sensor: A model function that gives a number or a vector.
        noise: A constant standard deviation: a number, a vector, or a matrix S for S dV.
        record: "path" if the data is Y itself, whose first row is the baseline; "increments" if
            each row is the change in Y since the row before, or since `t_start`.
    """

    def __init__(self, sensor: Any, noise: Any, *, record: Literal["path", "increments"]) -> None:
        if record not in ("path", "increments"):
            raise ValueError(f'record must be "path" or "increments", but is {record!r}')
        if callable(noise):
            raise TypeError(
                "the noise of a ContinuousSensor must be a constant, and cannot be fitted: "
                "likelihood ratios for different noise levels have different denominators. The "
                "record itself gives it, as the root of sum(dY**2) / T."
            )
        self.sensor, self.record = sensor, record
        self._sensor = ModelFunction("sensor", sensor)
        self.noise = np.asarray(ModelFunction("noise", noise).constant)
        gaussian.check_level(self.noise)

    def bind(self, series: Series, timeline: Timeline, names: tuple[str, ...] | None) -> Observed:
        t, values = series.on(timeline)
        edges, slopes = increments(t, values, self.record, timeline.start, timeline.describe)
        gaps, check_order = partly_missing(slopes), order_check(series, names)

        def potential(x: Value, slope: Value, context: Context) -> Value:
            signal = signal_for(self._sensor, series, x, context)
            check_order(x, signal)
            gaussian.check_shape("noise", self.noise, len(signal), "the sensor's value")
            if gaps:
                return sensor_potential(signal, slope, self.noise, ~np.isnan(slope))
            return np.where(np.isnan(slope[0]), 0.0, sensor_potential(signal, slope, self.noise))

        unobserved = np.full((1, values.shape[1]), np.nan)  # after the record ends
        held = Held(edges, np.concatenate([slopes, unobserved]))
        doubts = partial(_if_coarse, np.diff(edges), slopes, self.noise)
        return Observed((self._sensor,), t, held=held, potential=potential, doubts=doubts)

    def synthesis(self, names: tuple[str, ...] | None) -> Synthesis:
        def increment(x: Value, context: Context) -> Value:
            signal = self._sensor(x, context)
            gaussian.check_shape("noise", self.noise, np.size(signal), "the sensor's value")
            kick = gaussian.draw(self.noise, np.size(signal), context) * np.sqrt(context.dt)
            return np.reshape(kick, np.shape(signal))

        differenced = self.record == "increments"
        return Synthesis((self._sensor,), None, self._sensor, increment, differenced)


def _if_coarse(
    spans: np.ndarray, slopes: np.ndarray, noise: np.ndarray, dt: float
) -> tuple[Warning, ...]:
    """A warning, if the record shows that the signal moves much within rows that take several steps.

    Such a row is spread evenly over its steps, as if the record had been seen to run straight.
    """
    divided = np.minimum(spans[1:], spans[:-1]) > dt * (1 + 1e-6)
    if not divided.any() or np.shape(noise)[:1] not in ((), slopes.shape[1:]):
        return ()
    variances = np.sum(noise**2, axis=1) if noise.ndim == 2 else noise**2
    expected = (1 / spans[1:] + 1 / spans[:-1])[:, None] * variances
    squares = (np.diff(slopes, axis=0) ** 2 / expected)[divided]
    counts = np.sum(~np.isnan(squares), axis=0)
    ratios = np.nansum(squares, axis=0) / counts.clip(min=1)
    # Under noise alone a ratio has the mean 1 and the variance 3 / count.
    beyond_chance = (ratios - 1) * np.sqrt(counts / 3) > 6
    if not (coarse := ratios[beyond_chance & (ratios > 1 + COARSE)]).size:
        return ()
    return (
        ReliabilityWarning(
            f"the slope of a ContinuousSensor's record varies from row to row by {coarse.max():.2g} "
            "times the variance of its noise. Either the noise is stated too low, or the signal "
            "moves much within a row; then the filter's variance is too small, whatever dt is. "
            "Give the state a component that integrates the sensor, and use Readings with `reset`."
        ),
    )
