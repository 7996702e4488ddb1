"""Float32 stamps and long whole numbers give what clean stamps do, or are refused."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import moran
from discretization import exact
from moran.io.timeline import Timeline
from tests.support import BROWNIAN, UNIT_READINGS

Y = np.random.default_rng(0).normal(size=30) * 2
TENTHS, THIRDS = np.arange(1, 31) / 10, np.arange(1, 31) / 3
NOW = 1_700_000_000_000_000_123  # nanoseconds
GRADED = moran.Readings.gaussian(lambda x: x, lambda x, error: error)


def filtered(data, observation=UNIT_READINGS, process=BROWNIAN, **options):
    options = {"t_start": 0, "dt": 0.5, "n_particles": 2000, "seed": 1} | options
    return moran.particle_filter(process, observation, data, **options)


def assert_alike(result, clean, tolerance=0.0):
    for name in ("log_likelihood", "x_mean", "x_variance"):
        np.testing.assert_allclose(result[name], clean[name], rtol=0, atol=tolerance)


@pytest.mark.parametrize("narrow", ["data", "times", "t_start", "t_end", "inputs"])
@pytest.mark.parametrize(("t", "tolerance"), [(TENTHS, 0), (THIRDS, 1e-4)])
@pytest.mark.parametrize("alone", [True, False])
def test_float32_stamps_meet_their_float64_equals(narrow, t, tolerance, alone):
    def run(cast):
        return filtered(
            pd.Series(Y, cast("data", t)),
            GRADED,
            times=cast("times", t[::2]),
            t_start=cast("t_start", t)[0],
            t_end=cast("t_end", t)[-1],
            inputs=pd.DataFrame({"error": 3.0 + np.arange(30) % 2}, cast("inputs", t)),
        )

    result = run(lambda name, t: t.astype("f4") if (name == narrow) == alone else t)
    assert_alike(result, run(lambda name, t: t), tolerance)
    np.testing.assert_array_equal(result.time.astype("f4"), t[::2].astype("f4"))


@pytest.mark.parametrize(
    "stamps",
    [
        TENTHS.astype("f4"),
        TENTHS.astype(">f4"),
        [Decimal(k) / 10 for k in range(1, 31)],
        list(TENTHS.astype("f4")),
        [*TENTHS.astype("f4")[:-1], 3],
        pd.array(TENTHS, "Float32"),
        xr.DataArray(TENTHS.astype("f4")),
        np.ma.masked_array(TENTHS.astype("f4")),
    ],
)
def test_float32_stamps_and_steps_add_no_step(stamps):
    noisy = moran.Readings.gaussian(lambda x: x, 4.0)
    assert_alike(filtered((stamps, Y), noisy, dt=0.1), filtered((TENTHS, Y), noisy, dt=0.1))
    steps = [filtered((stamps, Y), noisy, dt=dt) for dt in (np.float32(0.01), 0.01)]
    assert_alike(*steps)


def test_results_carry_the_stamps_that_were_given():
    data = pd.Series(Y / 4, TENTHS.astype("f4"))
    assert filtered(data).indexes["time"].equals(data.index)
    assert filtered(data, t_end=3.3).time.values.tolist() == [*TENTHS, 3.3]
    widened = data.index.astype(float)
    assert filtered(data, times=widened).indexes["time"].equals(widened)
    assert_alike(filtered(data, times=widened, t_end=widened[-1]), filtered(data))


def test_two_records_of_different_precision_share_their_times():
    data = [(THIRDS, Y / 4), (THIRDS.astype("f4"), Y / 4)]
    assert filtered(data, [UNIT_READINGS] * 2).time.values.tolist() == THIRDS.tolist()


def test_float32_times_in_a_flow_and_in_the_references():
    result = moran.simulate(BROWNIAN, 1 / 3, times=np.float32([1 / 3]), dt=0.5, n_particles=10)
    assert result.time.item() == 0.33333334
    model = exact.LinearModel(0.0, 1.0)
    narrow, clean = (
        exact.kalman(model, 1.0, 1.0, (t, Y), t_start=0) for t in (TENTHS.astype("f4"), TENTHS)
    )
    xr.testing.assert_equal(narrow, clean)


@pytest.mark.parametrize("start", [0, 1000])
@pytest.mark.parametrize(
    "made", [lambda t: np.cumsum([t[0], *[0.1] * 599]), lambda t: t.astype("f4").astype(float)]
)
def test_reports_meet_float64_stamps_that_have_strayed(made, start):
    t, y = (10 * start + np.arange(600)) / 10, np.tile(Y, 20) / 4
    options = {"t_start": t[0], "t_end": t[-1], "times": t[::7]}
    result = filtered((made(t), y), **options)
    np.testing.assert_allclose(result.x_mean, filtered((t, y), **options).x_mean, atol=0.1)
    assert result.time.values.tolist() == t[::7].tolist()


def test_rounding_puts_nothing_outside_the_window():
    inputs = pd.DataFrame({"error": [2.0]}, [3 * 0.1])
    for first, start in [(0.3, 3 * 0.1), (3 * 0.1, 0.3)]:
        result = filtered(
            ([first, 6 * 0.1], [0, 1]), GRADED, t_start=start, t_end=0.6, inputs=inputs
        )
        assert result.time.values.tolist() == [first, 6 * 0.1]


@pytest.mark.parametrize("step", [1.0, 0.1, 1 / 3, 1 / 1024])
def test_a_time_just_before_a_clean_stamp_stays_before_it(step):
    t = np.arange(1, 20_001) * step
    assert (Timeline.of(0).beside(t).to_model(t - 1e-9, "times") < t).all()


def test_rows_that_only_rounding_parts_are_tied():
    near, tied = [0.1, 0.3, 3 * 0.1, 0.4], [0.1, 0.3, 0.3, 0.4]
    xr.testing.assert_equal(filtered((near, Y[:4])), filtered((tied, Y[:4])))
    for record, message in [("path", "two values at"), ("increments", "two increments stamped")]:
        with pytest.raises(ValueError, match=f"{message} t = 0.3"):
            filtered((near, Y[:4]), moran.ContinuousSensor(lambda x: x, 1.0, record=record))


def test_float64_stamps_that_have_lost_their_spacing_are_refused():
    with pytest.raises(ValueError, match=r"float64 near 1.7e\+18 moves in steps of 256"):
        filtered((1.7e18 + 1000 * np.arange(30), Y), t_start=1.7e18, dt=1000)


def test_a_fine_clock_is_not_merged_into_a_float32_one():
    line = Timeline.of(0).beside(np.float32([1e6, 2e6]))
    fine = 1e6 + np.arange(-5, 6) / 100
    assert line.to_model(fine, "times").tolist() == fine.tolist()


@given(st.integers(0, 6), st.lists(st.integers(0, 999_999), min_size=1, max_size=20, unique=True))
def test_decimals_of_six_digits_are_read_exactly(places, digits):
    t = np.array(digits) / 10**places
    assert Timeline.of(0).to_model(t.astype("f4"), "data").tolist() == t.tolist()


@pytest.mark.parametrize(
    "t", [1.7e9 + np.arange(30), 1.7e9 + 3600 * np.arange(30), 2020 + np.arange(30) / 365]
)
def test_float32_stamps_that_have_lost_their_spacing_are_refused(t):
    with pytest.raises(ValueError, match=r"times of data are float32.*as float64"):
        filtered((t.astype("f4"), Y), t_start=t[0])


COUNTS = np.cumsum(np.arange(30) % 3 + 1)


@pytest.mark.parametrize(
    "form",
    [
        lambda t: (t, Y / 4),
        lambda t: (t.astype(np.uint64), Y / 4),
        lambda t: (pd.array(t, "Int64"), Y / 4),
        lambda t: ([*t.tolist(), None], [*Y / 4, None]),
        lambda t: (pd.array([*t, None], "Int64"), [*Y / 4, None]),
        lambda t: (np.ma.masked_equal([*t, -1], -1), [*Y / 4, None]),
    ],
)
def test_counts_of_nanoseconds_keep_every_digit(form):
    result = filtered(form(NOW + COUNTS), t_start=NOW, t_end=NOW + 100)
    assert_alike(result, filtered(form(COUNTS), t_end=100))
    assert result.time.values.tolist() == [*(NOW + COUNTS).tolist(), NOW + 100]


def test_long_counts_meet_their_floats():
    t, slow = NOW + COUNTS * (10**9 + 77), moran.Diffusion(0.0, 1e-5, 0.0)
    run = lambda **times: filtered((t, Y / 4), process=slow, dt=1e10, **times)
    result = run(t_start=float(t[0]), times=t.astype(float), t_end=float(t[-1]))
    assert_alike(result, run(t_start=t[0]))
    assert result.time.values.tolist() == t.tolist()


def test_long_counts_resume_and_survive_netcdf(tmp_path):
    t, sensor = NOW + COUNTS, moran.ContinuousSensor(lambda x: x, 9.0, record="increments")
    filtered((t[:9], Y[:9]), sensor, t_start=NOW, keep="state").to_netcdf(tmp_path / "first.nc")
    first = xr.load_dataset(tmp_path / "first.nc")
    rest = moran.particle_filter(BROWNIAN, sensor, (t[9:], Y[9:]), resume=first)
    assert_alike(rest, filtered((COUNTS, Y), sensor).isel(time=slice(9, None)))
    assert [*first.time.values.tolist(), *rest.time.values.tolist()] == t.tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"t_start": 0}, f"times {NOW + 6} and {NOW + 7}"),
        ({"t_start": NOW + 2}, f"begins at t = {NOW + 1}, before t_start"),
        (
            {"t_start": NOW, "process": moran.Diffusion(lambda x, t: np.sin(t), 1.0, 0.0)},
            "drift takes `t`.*Subtract t_start",
        ),
    ],
)
def test_long_counts_that_cannot_be_used_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        filtered((NOW + COUNTS, Y), **options)
