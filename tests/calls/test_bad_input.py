"""What is refused at the door, in the user's terms."""

import numpy as np
import pandas as pd
import pytest

import moran
from tests.support import BROWNIAN, HARMONIC, OU, UNIT_READINGS

DATA = [1.0, 2.0], [0.1, 0.2]
CALLS = {
    "simulate": lambda **options: moran.simulate(OU, 1, **options),
    "particle_filter": lambda **options: moran.particle_filter(
        OU, UNIT_READINGS, DATA, t_start=0, **options
    ),
    "semigroup": lambda **options: moran.semigroup(HARMONIC, 1.0, 0.0, 1.0, **options),
    "eigenvalue": lambda **options: moran.eigenvalue(HARMONIC, t_end=10, **options),
    "synthetic_data": lambda **options: moran.synthetic_data(OU, UNIT_READINGS, [1, 2], **options),
}
BAD_OPTIONS = {
    "dt": [0, -0.1, np.nan, np.inf, "0.1", True, [0.1], None, 1e-300],
    "n_particles": [0, -1, 2.5, np.nan, np.inf, "10", True, 10**12],
    "seed": [-1, 1.5, "abc", True, np.random.default_rng(0)],
    "threads": [0, 1.5, "all"],
    "scheme": ["rk4", 1],
    "selection": ["stratified", 0.5, moran.selection.Moran],
    "compile": ["yes", 1],
    "params": [[1.0], {1: 2.0}, {"thetta": 1.0}],
    "n_particle": [10],
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("keyword", BAD_OPTIONS)
def test_a_bad_option_is_named(call, keyword):
    for value in BAD_OPTIONS[keyword]:
        with pytest.raises((TypeError, ValueError), match=keyword):
            CALLS[call](**{"dt": 0.1, keyword: value})


@pytest.mark.parametrize("value", [np.nan, np.inf, "one", None, 1j, [1.0, np.nan]])
def test_a_parameter_that_is_no_number_is_named(value):
    with pytest.raises((TypeError, ValueError), match=r"theta|drift"):
        moran.simulate(OU, 1, dt=0.1, params={"theta": value})


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        *(("t_end", value) for value in [-1, np.nan, np.inf, [1, 2], "soon", None]),
        *(("times", value) for value in [[], [-0.5], [2], [np.nan], ["a"]]),
        *(("keep", value) for value in ["everything", ["particles", 3], "predicted", "updated"]),
        *(("quantiles", value) for value in [[95], [np.nan], [], "median"]),
        ("observe", lambda x: x),
        ("observe", {"f": "x"}),
        ("integrate", [lambda x: x]),
        ("method", "forward"),
    ],
)
def test_a_bad_request_is_named(keyword, value):
    with pytest.raises((TypeError, ValueError), match=keyword):
        moran.simulate(OU, **{"t_end": 1, "dt": 0.1, keyword: value})


@pytest.mark.parametrize("name", ["mean", "x_mean", "time", "log_z_se", "a/b", ""])
def test_an_output_cannot_shadow_another_name(name):
    with pytest.raises(ValueError, match=repr(name)):
        moran.simulate(OU, 1, dt=0.1, observe={name: lambda x: x})


@pytest.mark.parametrize("model", [None, "ou", moran.Diffusion, lambda x: -x, UNIT_READINGS])
def test_what_is_no_model_is_refused(model):
    with pytest.raises(TypeError, match="model"):
        moran.simulate(model, 1, dt=0.1)


def test_swapped_arguments_of_a_filter_are_refused():
    with pytest.raises(TypeError, match=r"(process|observation) must"):
        moran.particle_filter(UNIT_READINGS, OU, DATA, t_start=0, dt=0.1)
    with pytest.raises(TypeError, match="observation"):
        moran.particle_filter(OU, DATA, UNIT_READINGS, t_start=0, dt=0.1)


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (pd.Series([0.1, 0.2]), "RangeIndex"),
        (([1, 2], [0.1]), r"(?=.*\b2\b)(?=.*\b1\b)"),
        (([1, 2], [0.1, np.inf]), "row"),
        (([1, np.nan], [0.1, 0.2]), "row"),
        (([1, 2], np.ones((2, 3))), r"sensor.*3|3.*sensor"),
    ],
)
def test_bad_data_is_refused(data, complaint):
    with pytest.raises(ValueError, match=complaint):
        moran.particle_filter(OU, UNIT_READINGS, data, t_start=0, dt=0.1)


def test_a_sensor_needs_its_kind_of_record_and_a_constant_noise():
    with pytest.raises(TypeError, match="record"):
        moran.ContinuousSensor(lambda x: x, 1.0)
    with pytest.raises(ValueError, match="record"):
        moran.ContinuousSensor(lambda x: x, 1.0, record="values")
    with pytest.raises(TypeError, match="noise"):
        moran.ContinuousSensor(lambda x: x, lambda x: 1.0, record="path")
    for noise in (0.0, -1.0, np.nan, [[1.0, 1.0], [1.0, 1.0]]):
        with pytest.raises(ValueError, match="noise"):
            moran.ContinuousSensor(lambda x: x, noise, record="path")


@pytest.mark.parametrize("x", [[], [np.nan], [[1.0, 2.0]], "a"])
def test_bad_points_of_a_semigroup_are_refused(x):
    with pytest.raises((TypeError, ValueError), match=r"\bx must"):
        moran.semigroup(HARMONIC, 1.0, x, 1.0, dt=0.1)


def test_a_model_that_depends_on_time_has_no_eigenvalue():
    with pytest.raises(ValueError, match="`t`"):
        moran.eigenvalue(moran.FeynmanKac(OU, lambda x, t: t * x**2), t_end=10, dt=0.1)


def test_a_population_too_large_for_memory_is_refused_with_its_size():
    wide = moran.Diffusion(0.0, 0.0, np.zeros(200))
    with pytest.raises(MemoryError, match=r"n_particles.*[\d,.]+ GiB"):
        moran.simulate(wide, 1, dt=1, n_particles=2 * 10**9)


@pytest.mark.parametrize("keep", ["particles", "tree"])
def test_a_history_too_large_for_memory_is_refused_with_its_size(keep):
    with pytest.raises(MemoryError, match=rf"{keep}.*[\d,.]+ GiB"):
        times = np.arange(10**6)
        moran.simulate(BROWNIAN, times[-1], times=times, dt=1, n_particles=10**6, keep=keep)
