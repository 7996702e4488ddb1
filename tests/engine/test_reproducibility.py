"""A seed fixes the bits, however the work is divided."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import moran
from moran.engine import run
from tests.support import HARMONIC, OU, RULES, UNIT_READINGS, WIDE_OU, run_python

PATH = np.linspace(0, 3, 31), np.sin(np.linspace(0, 3, 31))
PENDULUM = moran.Diffusion(
    lambda x, t: np.array([x[1], np.cos(t) - np.sin(x[0])]),
    lambda x: np.array([[0.2, 0.0], [0.1, 1 + 0.1 * np.tanh(x[0])]]),
    stats.multivariate_normal([0, 1]),
)
COUNTS = moran.DiscreteModel(
    3, lambda x, rng: rng.binomial(x, 0.6) + rng.poisson(2.0), lambda x: -0.2 * x
)
HERD = moran.FeynmanKac(
    moran.Diffusion(lambda x, law: law.mean(np.tanh) - x, 1.0, 1.0), lambda x: x**2
)
JOBS = {
    "potential": lambda **options: moran.simulate(HARMONIC, 12, dt=0.1, **options),
    "sensor": lambda **options: moran.particle_filter(
        PENDULUM,
        moran.ContinuousSensor(lambda x: x[0], 0.7, record="path"),
        PATH,
        **{"t_start": 0, "dt": 0.1, "observe": {"energy": lambda x: x @ x}} | options,
    ),
    "readings": lambda **options: moran.particle_filter(
        OU, UNIT_READINGS, PATH, t_start=0, dt=0.1, **options
    ),
    "steered": lambda **options: moran.particle_filter(
        OU, moran.Readings.gaussian(lambda x: x, 0.02), PATH, t_start=0, dt=0.05, **options
    ),
    "counts": lambda **options: moran.simulate(COUNTS, 12, **options),
    "law": lambda **options: moran.simulate(HERD, 5, dt=0.25, **options),
}


def test_populations_that_run_side_by_side_keep_their_bits():
    options = {"dt": 0.01, "n_particles": 300, "integrate": {"area": lambda x: x}, "seed": 1}
    alone, shared = (moran.simulate(HERD, 90, threads=k, **options) for k in (1, 3))
    xr.testing.assert_equal(alone, shared)


def read_at_zero(**options):
    data = [0, 1], [2, 0]
    return moran.particle_filter(WIDE_OU, UNIT_READINGS, data, t_start=0, dt=0.1, **options)


@pytest.mark.parametrize("selection", RULES)
@pytest.mark.parametrize("job", JOBS)
def test_threads_change_no_bit(job, selection):
    options = {"n_particles": 20_011, "selection": selection, "seed": 1}
    alone = JOBS[job](threads=1, **options)
    assert alone.jumps.values[-1] > 0
    for threads in (2, 3):
        xr.testing.assert_equal(JOBS[job](threads=threads, **options), alone)


@pytest.mark.parametrize("selection", RULES)
@pytest.mark.parametrize("job", JOBS)
def test_pauses_change_no_bit(job, selection, monkeypatch):
    options = {"n_particles": 5000, "selection": selection, "threads": 1, "seed": 1}
    whole = JOBS[job](**options)
    monkeypatch.setattr(run, "SLICE_SECONDS", 0.0)
    for entries in (1, 7):
        monkeypatch.setattr(run, "FIRST_SLICE", entries * 5000)
        xr.testing.assert_equal(JOBS[job](**options), whole)


@pytest.mark.parametrize("selection", RULES)
@pytest.mark.parametrize("keep", ["particles", "covariance", "predicted", "paths", "tree"])
def test_what_is_kept_changes_no_estimate(keep, selection):
    options = {"n_particles": 1000, "selection": selection, "seed": 1}
    plain, kept = JOBS["readings"](**options), JOBS["readings"](keep=keep, **options)
    for name in ("log_likelihood", "log_likelihood_se", "x_mean", "x_mean_se", "x_variance", "ess"):
        np.testing.assert_array_equal(kept[name], plain[name], name)


def test_what_is_observed_changes_no_estimate():
    plain = JOBS["potential"](seed=1)
    more = JOBS["potential"](seed=1, observe={"cube": lambda x: x**3}, quantiles=[0.5])
    xr.testing.assert_equal(more[list(plain)], plain)


@pytest.mark.filterwarnings("ignore::moran.ReliabilityWarning")
@pytest.mark.parametrize("selection", ["weighted_moran", "moran"])
@pytest.mark.parametrize("job", ["potential", "sensor", "readings", "law"])
def test_compiled_and_plain_runs_agree_on_one_stream(job, selection):
    options = {"n_particles": 4 if job == "law" else 37, "selection": selection, "seed": 1}
    compiled, plain = (JOBS[job](compile=flag, **options) for flag in (True, False))
    xr.testing.assert_allclose(plain, compiled, rtol=1e-7, atol=1e-7)


def test_seeds_differ_and_a_recorded_one_reproduces():
    first, second = read_at_zero(), read_at_zero()
    assert first.log_likelihood != second.log_likelihood
    xr.testing.assert_identical(read_at_zero(seed=first.attrs["seed"]), first)
    assert read_at_zero(seed=0).log_likelihood != read_at_zero(seed=1).log_likelihood


def test_the_global_generator_is_neither_read_nor_advanced():
    results = []
    for state in (1, 2):
        np.random.seed(state)
        before = pickle.dumps(np.random.get_state())
        results.append(read_at_zero(seed=0))
        assert pickle.dumps(np.random.get_state()) == before
    xr.testing.assert_identical(*results)


def test_a_fresh_process_gives_the_same_bits():
    printed = run_python(
        "from tests.engine.test_reproducibility import read_at_zero\n"
        "print(read_at_zero(seed=0).x_mean.values.tobytes().hex())"
    )
    assert printed.strip() == read_at_zero(seed=0).x_mean.values.tobytes().hex()


def test_arguments_and_earlier_results_stay_as_they_were():
    times, y = np.array([2.0, 0.0, 1.0]), np.array([[np.nan, 1.0], [2.0, 0.5], [np.nan, np.nan]])
    start, noise, wanted = np.zeros(2), np.array([[1, 0], [0.8, 0.6]]), np.array([2.0, 0.5])
    arrays, params = (times, y, start, noise, wanted), {"theta": 2.0}
    before = pickle.dumps((*(array.tolist() for array in arrays), params))
    for array in arrays:
        array.flags.writeable = False
    model = moran.Diffusion(lambda x, theta: -theta * x, noise, start)
    arguments = model, moran.Readings.gaussian(lambda x: x, noise), (times, y)
    options = {"t_start": 0, "times": wanted, "params": params, "dt": 0.1, "keep": "particles"}
    first = moran.particle_filter(*arguments, seed=1, **options)
    copy = first.copy(deep=True)
    moran.particle_filter(*arguments, seed=2, **options)
    xr.testing.assert_identical(first, copy)
    assert pickle.dumps((*(array.tolist() for array in arrays), params)) == before


def own_model_run(k):
    """Each k has a kernel of its own, so that workers compile at the same time too."""
    model = moran.FeynmanKac(OU, lambda x: (x - k / 7) ** 2)
    return moran.simulate(model, 2, dt=0.1, n_particles=20_000, threads=2, seed=k)


def test_calls_from_users_threads():
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(own_model_run, [1, 2, 3, 1, 2, 3]))
    for k, result in zip([1, 2, 3] * 2, results):
        xr.testing.assert_identical(result, own_model_run(k))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_calls_from_forked_workers():
    own_model_run(4)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        results = pool.map_async(own_model_run, [4, 5]).get(timeout=200)
    for k, result in zip([4, 5], results):
        xr.testing.assert_identical(result, own_model_run(k))
