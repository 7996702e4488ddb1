"""Where steps, readings and reports fall."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import moran
from tests.support import BROWNIAN, UNIT_READINGS, WIDE_OU, assert_close, assert_variance, last

CLOCK = moran.FeynmanKac(moran.Diffusion(1.0, 0.0, 0.0), 2.0)


def read_at_zero(t_start, **options):
    return moran.particle_filter(WIDE_OU, UNIT_READINGS, ([0], [2]), t_start=t_start, **options)


def test_a_reading_at_the_start():
    result = read_at_zero(0, dt=0.1, n_particles=10**5, seed=1)
    assert_close(result, "log_likelihood", -2.123657, se_below=0.005)
    assert_close(result, "x_mean", 1.6, se_below=0.005)
    assert_variance(result, 0.8)


def test_a_start_before_zero():
    result = read_at_zero(-1, dt=0.002, n_particles=50_000, seed=1)
    assert_close(result, "log_likelihood", -2.272226, 0.002, se_below=0.01)
    assert_close(result, "x_mean", 0.986661, 0.002, se_below=0.01)


def test_a_start_after_the_first_reading_is_refused():
    with pytest.raises(ValueError, match=r"(?=.*\b0\.5\b)(?=.*= 0(\.0)?\b(?!\.))"):
        read_at_zero(0.5, dt=0.1)


@pytest.mark.parametrize("dt", [0.4, 5])
def test_reports_stand_at_the_very_times_asked_for(dt):
    times = [0.25, 1, 1.01]
    result = moran.simulate(CLOCK, 1.01, times=times, dt=dt, n_particles=10)
    assert result.time.values.tolist() == times
    np.testing.assert_allclose(result.x_mean, times, rtol=1e-14)
    np.testing.assert_allclose(result.log_z, -2 * np.array(times), rtol=1e-14)


@given(st.lists(st.floats(0.01, 3), min_size=1, max_size=4, unique=True), st.floats(0.05, 2))
def test_no_step_is_longer_than_dt(times, dt):
    """With X = t, Euler's sum of 2 X dt falls short of t^2 by the sum of the squared steps."""
    model = moran.Diffusion(lambda x: np.array([1.0, 2 * x[0]]), 0.0, [0.0, 0.0])
    result = moran.simulate(model, max(times), times=times, dt=dt, n_particles=10)
    t, area = result.x_mean.values.T
    np.testing.assert_allclose(t, sorted(times), rtol=1e-12)
    gaps = np.diff(t, prepend=0)
    fewest = np.ceil(gaps / dt - 1e-9).clip(min=1)
    np.testing.assert_allclose(t**2 - area, np.cumsum(gaps**2 / fewest), atol=1e-11)


def test_rounding_adds_no_step():
    decay = moran.Diffusion(lambda x: -x, 0.0, 1.0)
    result = moran.simulate(decay, 3 * 0.1, dt=0.1, n_particles=10)
    assert result.x_mean.values[-1] == pytest.approx(0.729, rel=1e-14)


def test_the_clock_does_not_drift():
    switch = moran.Diffusion(lambda x, t: 1.0 if t >= 1 else 0.0, 0.0, 0.0)
    result = moran.simulate(switch, 2, dt=0.1, n_particles=10)
    assert result.x_mean.values[-1] == pytest.approx(1, rel=1e-14)


def test_default_reports_are_at_most_101_grid_times_with_both_ends():
    result = moran.simulate(CLOCK, 2.5, dt=0.01, n_particles=10)
    assert result.sizes["time"] == 101
    assert result.time.values[[0, -1]].tolist() == [0, 2.5]
    np.testing.assert_allclose(result.time * 100, np.rint(result.time * 100), atol=1e-10)


def test_a_run_of_no_length():
    result = moran.simulate(WIDE_OU, 0, dt=0.1, seed=1)
    assert result.log_z.values.tolist() == [0]
    assert_variance(result, 4)


@pytest.mark.parametrize(
    "form",
    [
        lambda t, y: (np.array(t), np.array(y)),
        lambda t, y: pd.Series(y, t),
        lambda t, y: pd.DataFrame({"y": y}, t),
        lambda t, y: xr.DataArray(y, {"time": t}),
        lambda t, y: (t[::-1], y[::-1]),
    ],
)
def test_every_form_of_data_gives_the_same_result(form):
    def run(data):
        return moran.particle_filter(BROWNIAN, UNIT_READINGS, data, t_start=0, dt=1, seed=1)

    record = [0.5, 1.0, 2.0], [0.3, -0.2, 0.8]
    xr.testing.assert_equal(run(form(*record)), run(record))


def test_tied_readings_both_count():
    data = [1, 1, 2], [1, 2, 0]
    result = moran.particle_filter(BROWNIAN, UNIT_READINGS, data, t_start=0, dt=1, seed=1)
    assert_close(result, "log_likelihood", -4.944056, se_below=0.02)
    assert_close(last(result), "x_mean", 3 / 7, se_below=0.015)
    assert result.log_likelihood_term.sum() == pytest.approx(result.log_likelihood.item())


def test_predicted_filtered_and_forecast_moments():
    result = moran.particle_filter(
        *(BROWNIAN, UNIT_READINGS, ([2], [1])),
        **{"t_start": 0, "times": [1, 2, 3], "keep": "predicted", "dt": 1, "seed": 1},
    )
    assert_close(result, "log_likelihood", -1.634911, se_below=0.01)
    assert_close(result, "x_mean", [0, 2 / 3, 2 / 3], se_below=0.02)
    assert_close(result, "x_mean_predicted", [0, 0, 2 / 3], se_below=0.02)
    assert_variance(result, [1, 2 / 3, 5 / 3])
    assert_variance(result, [1, 2, 5 / 3], "x_variance_predicted")


def test_the_likelihood_is_of_all_the_data_whatever_times_are_reported():
    data = [1, 2], [np.nan, 1]
    result = moran.particle_filter(
        BROWNIAN, UNIT_READINGS, data, t_start=0, times=[1], dt=1, seed=1
    )
    assert_close(result, "log_likelihood", -1.634911, se_below=0.01)


def test_inputs_hold_until_the_next_row():
    pushed = moran.Diffusion(lambda x, push: push, 0.0, 0.0)
    inputs = pd.DataFrame({"push": [1.0, -2.0]}, [0.0, 0.35])
    result = moran.simulate(pushed, 1, times=[0.2, 1], dt=0.3, inputs=inputs, n_particles=10)
    np.testing.assert_allclose(result.x_mean, [0.2, 0.35 - 2 * 0.65], rtol=1e-14)
