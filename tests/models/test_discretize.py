"""`discretize` as plain functions, and through the engine."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import moran
from discretization import discretize, exact
from tests.support import HARMONIC, OU, UNIT_READINGS, assert_close, last

LINEAR_OU = exact.LinearModel(-1.0, 1.0)
SENSOR = moran.ContinuousSensor(lambda x: x, 0.5, record="path")
RECORD = np.linspace(0, 1.2, 13), np.sin(3 * np.linspace(0, 1.2, 13))
READINGS = [0.25, 0.5, 0.5, 1.0], [0.3, -0.2, 0.1, 0.8]


def test_one_step_as_plain_functions():
    model = discretize(HARMONIC, 0.1, params={"theta": 2.0})
    kick = np.sqrt(0.1) * np.random.default_rng(1).standard_normal()
    assert model.transition(3.0, np.random.default_rng(1)) == pytest.approx(2.4 + kick)
    assert model.log_potential(3.0) == pytest.approx(-0.9)
    density = stats.norm.logpdf(2.0, 2.4, np.sqrt(0.1))
    assert model.log_transition_density(3.0, 2.0) == pytest.approx(density)


def test_a_step_knows_its_time():
    process = moran.Diffusion(lambda x, t: t, 0.0, 0.0)
    model = discretize(moran.FeynmanKac(process, lambda x, t: t**2), 0.5, t_start=1)
    assert model.times(3) == 2.5
    assert model.transition(0.0, np.random.default_rng(1), t=3) == 1.25
    assert model.log_potential(0.0, t=3) == -3.125


def test_a_sensor_weighs_a_step_by_its_increment():
    model = discretize(OU, 0.1, observation=SENSOR, data=RECORD)
    for n, dy in enumerate(np.diff(RECORD[1])):
        assert model.log_potential(0.7, t=n) == pytest.approx((0.7 * dy - 0.49 * 0.1 / 2) / 0.25)
    assert model.log_potential(0.7, t=12) == 0


def test_readings_weigh_the_steps_that_start_at_them():
    model = discretize(OU, 0.3, observation=UNIT_READINGS, data=READINGS)
    assert model.times(np.arange(5)).tolist() == [0, 0.25, 0.5, 0.75, 1]
    each = stats.norm.logpdf(READINGS[1], 0.7)
    expected = [0, each[0], each[1] + each[2], 0, each[3], 0]
    assert [model.log_potential(0.7, t=n) for n in range(6)] == pytest.approx(expected)


def test_a_segment_continues_the_last_and_carries_its_whole_weight():
    single, model = discretize(HARMONIC, 0.1), discretize(HARMONIC, 0.1, substeps=3)
    first = model.initial(np.random.default_rng(1))
    second = model.transition(first, np.random.default_rng(2))
    rng, path = np.random.default_rng(2), [first[-1]]
    for _ in range(3):
        path.append(single.transition(path[-1], rng))
    assert first[0] == 0
    np.testing.assert_allclose(second, path)
    assert model.log_potential(second) == pytest.approx(-0.1 * np.sum(second[:-1] ** 2))
    assert model.times(2) == pytest.approx(0.6)


@pytest.mark.parametrize("selection", ["moran", "multinomial"])
def test_the_discrete_model_is_what_a_continuous_call_runs(selection):
    """Without selection the same draws give the same paths; with it, the same law."""
    off = {"selection": moran.selection.WeightedMoran(0), "seed": 1}
    steps = moran.simulate(discretize(HARMONIC, 0.125), 8, **off)
    continuous = moran.simulate(HARMONIC, 1, dt=0.125, **off)
    xr.testing.assert_allclose(steps.assign_coords(time=continuous.time), continuous)
    on = {"selection": selection, "n_particles": 10**6 // 2, "seed": 1}
    selected = moran.simulate(discretize(HARMONIC, 0.125), 8, **on)
    truth = exact.ou_flow(LINEAR_OU, continuous.time, quadratic=1, dt=0.125)
    assert_close(selected, "log_z", truth.log_z, se_below=0.005)


@pytest.mark.parametrize("substeps", [1, 4])
def test_segments_of_a_potential(substeps):
    model = discretize(HARMONIC, 0.1, substeps=substeps)
    observe = {"square": lambda x: np.ravel(x)[0] ** 2}
    result = last(moran.simulate(model, 12 // substeps, observe=observe, seed=1))
    truth = last(exact.ou_flow(LINEAR_OU, [1.2], quadratic=1, dt=0.1))
    assert_close(result, "log_z", truth.log_z, se_below=0.005)
    assert_close(result, "square", truth.x_variance, se_below=0.007)


@pytest.mark.parametrize("substeps", [1, 4])
def test_segments_of_a_sensor(substeps):
    model = discretize(OU, 0.1, substeps=substeps, observation=SENSOR, data=RECORD)
    observe = {"start": lambda x: np.ravel(x)[0]}
    result = last(moran.simulate(model, 12 // substeps, observe=observe, n_particles=10**5, seed=1))
    truth = exact.euler_kalman(LINEAR_OU, 1.0, 0.5, RECORD, t_start=0, record="path", dt=0.1)
    assert_close(result, "log_z", truth.log_likelihood, se_below=0.03)
    assert_close(result, "start", last(truth).x_mean, se_below=0.02)


@pytest.mark.parametrize("substeps", [1, 2])
def test_segments_with_readings(substeps):
    model = discretize(OU, 0.3, substeps=substeps, observation=UNIT_READINGS, data=READINGS)
    observe = {"start": lambda x: np.ravel(x)[0]}
    result = last(moran.simulate(model, 4 // substeps, observe=observe, keep="updated", seed=1))
    truth = exact.kalman(LINEAR_OU, 1.0, 1.0, READINGS, t_start=0, dt=0.3)
    assert_close(result, "log_z_updated", truth.log_likelihood, se_below=0.01)
    assert_close(result, "start_updated", last(truth).x_mean, se_below=0.01)


def test_segments_of_a_vector_state():
    plane = moran.Diffusion(lambda x: np.array([1.0, x[0]]), 0.0, [0.0, 0.0])
    result = moran.simulate(discretize(plane, 0.5, substeps=2), 1, n_particles=10)
    np.testing.assert_allclose(np.ravel(last(result).x_mean), [1, 0.25, 1.5, 0.75, 2, 1.5])


@pytest.mark.parametrize(
    ("keywords", "complaint"),
    [
        ({"dt": 0}, "dt"),
        ({"substeps": 0}, "substeps"),
        ({"substeps": 1.5}, "substeps"),
        ({"scheme": "rk4"}, "scheme"),
        ({"observation": SENSOR}, "data"),
        ({"params": {"thetta": 1}}, "thetta"),
    ],
)
def test_bad_arguments_are_named(keywords, complaint):
    with pytest.raises(ValueError, match=complaint):
        discretize(OU, **{"dt": 0.1} | keywords)
