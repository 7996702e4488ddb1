"""What the calls return."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import moran
from discretization import exact
from tests.support import (
    BROWNIAN,
    HARMONIC,
    OU,
    UNIT_READINGS,
    assert_close,
    assert_variance,
    last,
)

PLANE = moran.Diffusion(lambda x: -x, 1.0, [0.0, 1.0], names=["east", "north"])
PATH_SENSOR = moran.ContinuousSensor(lambda x: x, 0.5, record="path")
CHAIN = moran.DiscreteModel.from_matrices([1, 0], [[0.5, 0.5], [0.2, 0.8]], [1, 0.5])
LINEAR_OU = exact.LinearModel(-1.0, 1.0)
SMALL = {"n_particles": 500, "dt": 0.1}
DATED = pd.Series([0.1, 0.4], pd.to_datetime(["2021-03-02", "2021-03-04"]))

CALLS = {
    "simulate": lambda: moran.simulate(HARMONIC, 1, observe={"square": np.square}, **SMALL),
    "simulate with everything kept": lambda: moran.simulate(
        PLANE, 1, quantiles=[0.1, 0.9], keep=["particles", "covariance"], **SMALL
    ),
    "simulate in steps": lambda: moran.simulate(CHAIN, 3, keep=["updated", "particles"]),
    "filter": lambda: moran.particle_filter(
        PLANE, UNIT_READINGS, ([1, 2], np.eye(2)), t_start=0, keep="predicted", **SMALL
    ),
    "filter on dates": lambda: moran.particle_filter(
        OU, UNIT_READINGS, DATED, t_start="2021-03-01", time_unit="1D", **SMALL
    ),
    "semigroup": lambda: moran.semigroup(PLANE, np.sum, np.eye(2), [1, 2], **SMALL),
    "semigroup at one point": lambda: moran.semigroup(HARMONIC, 1.0, 0.0, 1.0, **SMALL),
    "eigenvalue": lambda: moran.eigenvalue(HARMONIC, t_end=40, seed=1, **SMALL),
    "synthetic_data": lambda: moran.synthetic_data(PLANE, PATH_SENSOR, [0, 1, 2], dt=0.1),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_result_survives_netcdf(call, tmp_path):
    result = CALLS[call]()
    result.to_netcdf(tmp_path / "result.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "result.nc"), result)
    assert result.attrs["seed"].isdecimal()
    assert json.loads(result.attrs["versions"])["moran"] == moran.__version__
    assert not [name for name in result.variables if hasattr(xr.Dataset, name)]


def test_settings_and_parameters_are_recorded():
    result = moran.simulate(OU, 1, params={"theta": 2}, selection="moran", seed=7, **SMALL)
    settings = json.loads(result.attrs["settings"])
    assert (settings["n_particles"], settings["dt"], result.attrs["seed"]) == (500, 0.1, "7")
    assert "moran" in settings["selection"].lower()
    assert result.coords["theta"] == 2


def test_kept_particles_give_back_the_summaries():
    model = moran.FeynmanKac(PLANE, lambda x: x @ x)
    keep, observe = ["particles", "covariance"], {"product": np.prod}
    result = moran.simulate(model, 3, keep=keep, observe=observe, quantiles=[0.25], seed=1, **SMALL)
    weight = np.exp(result.log_weight)
    assert result.x.dims == ("time", "particle", "component")
    assert result.component.values.tolist() == ["east", "north"]
    assert result.jumps.values[-1] > 0
    np.testing.assert_allclose(weight.sum("particle"), 1)
    np.testing.assert_allclose(1 / (weight**2).sum("particle"), result.ess)
    np.testing.assert_allclose((weight * result.x).sum("particle"), result.x_mean, atol=1e-12)
    product = (weight * result.x.prod("component")).sum("particle")
    np.testing.assert_allclose(product, result["product"], atol=1e-12)
    end, w = last(result), weight.values[-1]
    covariance = np.cov(end.x.values.T, aweights=w, ddof=0)
    np.testing.assert_allclose(end.x_covariance, covariance)
    np.testing.assert_allclose(end.x_variance, np.diag(covariance))
    below = w @ (end.x.values <= end.x_quantile.values)
    assert ((below >= 0.25) & (below <= 0.25 + 4 * w.max())).all()


def test_moments_far_from_the_origin_keep_their_digits():
    far = moran.Diffusion(0.0, 1.0, 1e9)
    result = last(moran.simulate(far, 1, dt=0.5, seed=1))
    assert_close(result, "x_mean", 1e9, se_below=0.015)
    assert_variance(result, 1)


def test_observed_functions_may_be_vectors_or_conditions_and_use_time():
    observe = {"powers": lambda x: x ** np.arange(3), "above": lambda x, t: x > t}
    result = last(moran.simulate(BROWNIAN, 1, dt=0.5, observe=observe, seed=1))
    assert_close(result, "powers", [1, 0, 1], se_below=0.02)
    assert_close(result, "above", stats.norm.sf(1), se_below=0.005)


@pytest.mark.parametrize(
    ("x", "t", "dims"),
    [
        (1.0, 1.0, ()),
        ([0, 1], 1.0, ("point",)),
        (1, [0, 1], ("time",)),
        ([1], [1], ("point", "time")),
    ],
)
def test_a_single_point_or_time_of_a_semigroup_drops_its_dimension(x, t, dims):
    result = moran.semigroup(HARMONIC, lambda x: x, x, t, dt=0.1, seed=1)
    truth = exact.ou_semigroup(LINEAR_OU, x, t, power=1, quadratic=1, dt=0.1)
    assert result.expectation.dims == dims
    assert_close(result, "expectation", truth.expectation, se_below=0.01)


def test_an_eigenvalue_discards_a_far_start():
    far = moran.FeynmanKac(moran.Diffusion(lambda x: -x, 1.0, 30.0), lambda x: x**2)
    result = moran.eigenvalue(far, t_end=60, dt=0.1, n_particles=2000, seed=1)
    assert_close(result, "eigenvalue", 0.3848052057, se_below=0.003)


def test_an_eigenvalue_that_has_not_settled_says_so():
    far = moran.FeynmanKac(moran.Diffusion(lambda x: -x, 1.0, 3.0), lambda x: x**2)
    with pytest.warns(moran.ReliabilityWarning, match="t_end"):
        moran.eigenvalue(far, t_end=1, dt=0.01, seed=1)


@pytest.mark.parametrize("record", ["path", "increments"])
def test_a_synthetic_sensor_has_the_stated_signal_and_noise(record):
    noise, times = np.array([[0.5, 0.0], [0.3, 0.4]]), np.arange(1, 4001) * 0.25
    sensor = moran.ContinuousSensor(lambda x: np.array([3 * x, 1.0]), noise, record=record)
    truth = moran.synthetic_data(OU, sensor, times, dt=0.25, seed=1)
    dy = np.diff(truth.y, axis=0) if record == "path" else truth.y.values[1:]
    signal = np.column_stack([3 * truth.x.values[:-1], np.ones(len(dy))])
    white = np.linalg.solve(noise, (dy - 0.25 * signal).T) / 0.5
    kicks = (truth.x.values[1:] - 0.75 * truth.x.values[:-1]) / 0.5
    draws = np.vstack([white, kicks])
    np.testing.assert_allclose(draws @ draws.T / len(dy), np.eye(3), atol=4 * np.sqrt(2 / len(dy)))


def test_synthetic_readings_have_the_stated_law():
    counts = moran.Readings(
        lambda x, y: stats.poisson.logpmf(y, np.exp(x)), draw=lambda x, rng: rng.poisson(np.exp(x))
    )
    times = np.arange(1, 4001) * 0.5
    for readings, mean, variance in [
        (UNIT_READINGS, np.positive, np.ones_like),
        (counts, np.exp, np.exp),
    ]:
        truth = moran.synthetic_data(OU, readings, times, dt=0.5, seed=1)
        z = ((truth.y - mean(truth.x)) / np.sqrt(variance(truth.x))).values
        for centred in (z, z**2 - 1, z[1:] * z[:-1]):
            assert abs(centred.mean()) < 4 * stats.sem(centred)


def test_a_filter_shares_no_randomness_with_synthetic_data():
    truth = moran.synthetic_data(OU, UNIT_READINGS, [1.0], dt=1, seed=5)
    result = moran.particle_filter(
        OU, UNIT_READINGS, truth.y, t_start=0, dt=1, seed=5, n_particles=64, keep="particles"
    )
    assert truth.x.item() not in result.x


def test_both_kinds_of_record_give_the_same_filter():
    path = moran.synthetic_data(OU, PATH_SENSOR, np.linspace(0, 2, 21), dt=0.1, seed=1).y
    steps = moran.ContinuousSensor(lambda x: x, 0.5, record="increments")
    by_path = moran.particle_filter(OU, PATH_SENSOR, path + 7, t_start=0, seed=2, **SMALL)
    by_steps = moran.particle_filter(OU, steps, path.diff("time"), t_start=0, seed=2, **SMALL)
    xr.testing.assert_allclose(by_path.sel(time=by_steps.time), by_steps, rtol=1e-8)
