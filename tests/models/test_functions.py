"""How users' functions are read, traced, and run when they cannot be traced."""

import random

import numpy as np
import pytest
import xarray as xr
from scipy import special, stats

import moran
from tests.support import BROWNIAN, OU, UNIT_READINGS, assert_close, last

OPTIONS = {"dt": 0.25, "n_particles": 40, "seed": 1}
RATE = 1.0


def run(drift, initial=1.0, **options):
    return moran.simulate(moran.Diffusion(drift, 1.0, initial), 1, **OPTIONS | options)


def assert_same_run(first, second):
    xr.testing.assert_allclose(
        first.reset_coords(drop=True), second.reset_coords(drop=True), rtol=1e-9
    )


@pytest.mark.parametrize(
    ("drift", "params", "complaint"),
    [
        (lambda x, a=1: -a * x, {"b": 1}, r"`b`.*\ba\b"),
        (lambda x, a: -a * x, {}, r"drift.*`a`.*no value"),
        (lambda a=1, x=0: -a * x, {}, r"drift.*`a`.*default"),
        (lambda x: -x, {"x": 1}, r"`x`.*state.*drift"),
        (lambda x, rng: rng.normal(), {}, r"drift.*`rng`"),
        (lambda t, x: -x, {}, r"drift.*`t`"),
        (lambda: 1.0, {}, r"drift.*state"),
        (lambda x: None, {}, r"drift.*None"),
        (lambda x: 1j * x, {}, r"drift"),
    ],
)
def test_a_misstated_function_is_named_with_its_argument(drift, params, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        run(drift, params=params)


def test_two_defaults_for_one_name_are_refused():
    with pytest.raises(ValueError, match=r"`theta`.*drift.*potential"):
        moran.simulate(moran.FeynmanKac(OU, lambda x, theta=2.0: theta * x), 1, **OPTIONS)


def test_a_potential_cannot_draw():
    with pytest.raises(ValueError, match=r"potential.*`rng`"):
        moran.FeynmanKac(OU, lambda x, rng: rng.random())


OWN_GENERATOR = np.random.default_rng(0)


@pytest.mark.parametrize("compile", [None, False])
@pytest.mark.parametrize(
    "draw",
    [
        lambda x: x + np.random.normal(),
        lambda x: x + random.gauss(0, 1),
        lambda x: x + stats.norm.rvs(),
        lambda x: x + OWN_GENERATOR.normal(),
    ],
)
def test_a_draw_from_a_global_generator_is_refused(draw, compile):
    with pytest.raises(ValueError, match=r"transition.*rng"):
        moran.simulate(moran.DiscreteModel(0.0, draw), 3, n_particles=40, compile=compile)


def test_a_start_drawn_from_a_global_generator_is_refused():
    with pytest.raises(ValueError, match=r"initial.*rng"):
        run(0.0, lambda: np.random.normal())


@pytest.mark.parametrize("compile", [None, False])
def test_a_mean_that_captures_the_own_state_is_refused(compile):
    with pytest.raises(ValueError, match=r"law\.mean.*own state"):
        run(lambda x, law: law.mean(lambda y: np.sin(y - x)), compile=compile)


def test_law_in_a_filtered_signal_is_refused():
    model = moran.Diffusion(lambda x, law: law.mean(lambda y: y) - x, 1.0, 0.0)
    with pytest.raises(ValueError, match=r"drift.*`law`"):
        moran.particle_filter(model, UNIT_READINGS, ([1], [0]), t_start=0, **OPTIONS)


def test_one_parameter_reaches_every_function_that_takes_it():
    model = moran.Diffusion(lambda x, *, c: c, 0.0, lambda rng, c: c)
    weighted = moran.FeynmanKac(model, lambda x, c: c)
    observe = {"scaled": lambda x, c: c * x}
    end = last(moran.simulate(weighted, 1, params={"c": 3}, observe=observe, **OPTIONS))
    np.testing.assert_allclose([end.x_mean, end.log_z, end.scaled], [6, -3, 18])


def test_a_parameter_may_be_an_array():
    matrix = np.array([[-1.0, 0.5], [0.0, -2.0]])
    given = run(lambda x, a: a @ x, [1.0, 2.0], params={"a": matrix})
    assert_same_run(given, run(lambda x: matrix @ x, [1.0, 2.0]))


def test_a_ufunc_gets_the_state_alone():
    assert_same_run(run(np.sin, compile=True), run(lambda x: np.sin(x)))


def test_a_changed_global_or_array_is_seen(monkeypatch):
    offset = np.zeros(1)
    drift = lambda x: offset[0] - RATE * x
    assert_same_run(run(drift), run(lambda x: -x))
    monkeypatch.setitem(globals(), "RATE", 2.0)
    offset[0] = 5.0
    assert_same_run(run(drift), run(lambda x: 5 - 2 * x))


def untraceable(x):
    return -x + 0 * special.jv(0.5, abs(x))


def test_an_untraceable_function_runs_with_one_warning_that_names_its_line():
    line = untraceable.__code__.co_firstlineno + 1
    with pytest.warns(
        moran.SlowModelWarning, match=rf"drift.*test_functions\.py.*\b{line}\b"
    ) as caught:
        slow = run(untraceable)
    assert [warning.filename for warning in caught] == [__file__]
    assert_same_run(slow, run(lambda x: -x))


def test_compile_true_insists_and_false_is_silent():
    with pytest.raises(ValueError, match=r"compile=True.*drift"):
        run(untraceable, compile=True)
    assert_same_run(run(untraceable, compile=False), run(lambda x: -x))


def swallows_errors(x):
    try:
        return -float(repr(x).removeprefix("np.float64(").removesuffix(")"))
    except ValueError:
        return 0.0


@pytest.mark.filterwarnings("ignore::moran.SlowModelWarning")
@pytest.mark.parametrize("initial", [0.0, 1.0])
@pytest.mark.parametrize("drift", [lambda x: -x if isinstance(x, float) else x, swallows_errors])
def test_a_function_that_fools_the_tracer_keeps_its_meaning(drift, initial):
    assert_same_run(run(drift, initial), run(lambda x: -x, initial))


def test_an_exception_in_a_plain_function_reaches_the_caller():
    def fragile(x):
        if special.jv(0.5, abs(x)) < 0.3:
            raise KeyError("mine")
        return 0.0

    with pytest.raises(KeyError, match="mine"):
        run(fragile, n_particles=500)


def test_a_raise_in_a_branch_happens_only_if_a_particle_takes_it():
    def guarded(x, limit):
        if x > limit:
            raise OverflowError("past the limit")
        return 0.0

    assert_same_run(run(guarded, params={"limit": 100}), run(0.0))
    with pytest.raises(OverflowError, match="past the limit"):
        run(guarded, params={"limit": 2}, n_particles=500)


@pytest.mark.parametrize("initial", [1.0, [1.0, 2.0]])
def test_a_vectorized_function_gets_the_whole_population(initial):
    shapes = []

    @moran.vectorized
    def drift(x, t, rate=2.0):
        shapes.append(x.shape)
        return t + rate * untraceable(x)

    assert_same_run(run(drift, initial), run(lambda x, t: t - 2 * x, initial))
    assert shapes.count((*np.shape(initial), 40)) == 4


def test_vectorized_densities_and_transitions():
    readings = moran.Readings(moran.vectorized(lambda x, y: stats.norm(x).logpdf(y)))
    walk = moran.DiscreteModel(0.0, moran.vectorized(lambda x, rng: rng.normal(x)))
    result = moran.particle_filter(walk, readings, ([1], [1]), t_start=0, seed=1)
    assert_close(result, "log_likelihood", -1.515512, se_below=0.01)


def test_a_vectorized_function_of_the_wrong_shape_is_refused():
    with pytest.raises(ValueError, match=r"potential.*shape"):
        moran.simulate(moran.FeynmanKac(BROWNIAN, moran.vectorized(lambda x: x[:3])), 1, **OPTIONS)
