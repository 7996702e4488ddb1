"""Shapes and types of states, noises and data."""

import numpy as np
import pytest
import sdeint
from scipy import stats

import moran
from tests.support import BROWNIAN, UNIT_READINGS, assert_close, assert_variance, last

pytestmark = pytest.mark.filterwarnings("ignore:.*famil:moran.ReliabilityWarning")


def end_of(model, t_end=1, **options):
    return last(moran.simulate(model, t_end, **options))


@pytest.mark.parametrize("n", [2, 3, 4])
@pytest.mark.parametrize("compile", [None, False])
def test_as_many_particles_as_dimensions(n, compile):
    shift = np.eye(3, k=1)
    model = moran.Diffusion(lambda x: shift @ x, 0.0, [0, 0, 1])
    result = end_of(model, dt=0.5, n_particles=n, compile=compile)
    np.testing.assert_allclose(result.x_mean, [0.25, 1, 1], rtol=1e-15)


@pytest.mark.parametrize("compile", [None, False])
def test_a_drift_of_the_wrong_shape_is_refused_with_both_shapes(compile):
    with pytest.raises(ValueError, match=r"drift.*\(2,\).*\(3,\)"):
        end_of(moran.Diffusion(lambda x: x[:2], 0.0, [0, 0, 1]), dt=0.5, compile=compile)


def test_a_potential_of_the_wrong_shape_is_refused():
    with pytest.raises(ValueError, match=r"potential.*\(2,\)"):
        end_of(moran.FeynmanKac(moran.Diffusion(0, 1, [0, 0]), lambda x: x**2), dt=0.5)


def test_one_particle_has_no_standard_errors():
    result = moran.particle_filter(
        BROWNIAN, UNIT_READINGS, ([1], [1]), t_start=0, dt=1, n_particles=1, seed=1
    )
    assert result.log_likelihood == pytest.approx(stats.norm.logpdf(1, result.x_mean.item()))
    errors = [name for name in result if name.endswith("_se")]
    assert len(errors) >= 2
    assert all(np.isnan(result[name]).all() for name in errors)


@pytest.mark.parametrize("start", [0, [0]])
@pytest.mark.parametrize("y", [[1], [[1]]])
def test_one_dimension_as_a_scalar_or_a_vector(start, y):
    model = moran.Diffusion(0, 1, start)
    result = moran.particle_filter(model, UNIT_READINGS, ([1], y), t_start=0, dt=1, seed=1)
    assert_close(result, "log_likelihood", -1.515512, se_below=0.01)
    assert result.x_mean.dims == ("time", "component")[: 1 + np.ndim(start)]


@pytest.mark.parametrize("as_function", [False, True])
@pytest.mark.parametrize(
    ("noise", "covariance"),
    [
        (2, [[4, 0], [0, 4]]),
        ([1, 2], [[1, 0], [0, 4]]),
        ([[1], [2]], [[1, 2], [2, 4]]),
        ([[1, 0, 1], [0, 2, 1]], [[2, 1], [1, 5]]),
        ([[1, 2], [0, 1]], [[5, 2], [2, 1]]),
    ],
)
def test_shapes_of_noise(noise, covariance, as_function):
    model = moran.Diffusion(0, (lambda x: np.array(noise)) if as_function else noise, [0, 0])
    observe = {"second": lambda x: np.outer(x, x)}
    result = end_of(model, dt=0.5, observe=observe, n_particles=40_000, seed=1)
    assert_close(result, "second", covariance, se_below=0.05)


@pytest.mark.parametrize("noise", [np.ones((3, 2)), np.ones(3), np.ones((2, 2, 2))])
def test_noise_of_the_wrong_shape_is_refused_with_the_shapes(noise):
    with pytest.raises(ValueError, match="diffusion") as refusal:
        end_of(moran.Diffusion(0, noise, [0, 0]), dt=0.5)
    assert str(noise.shape) in str(refusal.value)


def negate_in_place(x, a=1):
    x *= -a
    return x


@pytest.mark.parametrize("compile", [None, False])
@pytest.mark.parametrize("drift", [lambda x, a=1: -a * x, negate_in_place])
def test_integers_are_not_kept_whole(drift, compile):
    model = moran.Diffusion(drift, 0, (1, 2))
    options = {"times": (0, 1), "dt": 0.25, "n_particles": 8, "compile": compile}
    assert end_of(model, **options).x_mean.values.tolist() == [0.31640625, 0.6328125]
    assert end_of(model, params={"a": 0.5}, **options).x_mean.values[0] == 0.875**4


@pytest.mark.parametrize(
    ("initial", "mean", "variance"),
    [
        (stats.norm(1, 2), 1, 4),
        (stats.norm([1, -1], [2, 3]), [1, -1], [4, 9]),
        (stats.multivariate_normal([1, -1], [[4, 1], [1, 9]]), [1, -1], [4, 9]),
        (lambda rng, spread=2.0: rng.normal(1, spread), 1, 4),
        (lambda rng: [1, -1] + rng.standard_normal(2) * [2, 3], [1, -1], [4, 9]),
    ],
)
def test_forms_of_initial(initial, mean, variance):
    result = end_of(moran.Diffusion(0, 0, initial), dt=1, seed=1)
    assert_close(result, "x_mean", mean, se_below=0.04)
    assert_variance(result, variance)


@pytest.mark.parametrize("initial", [np.nan, [], [[1, 2], [3, 4]], "0", None, stats.gamma])
def test_a_bad_initial_is_named(initial):
    with pytest.raises((TypeError, ValueError), match="initial"):
        end_of(moran.Diffusion(0, 1, initial), dt=1)


@pytest.mark.parametrize("names", [["a"], ["a", "a"], "ab"])
def test_bad_names_are_refused(names):
    with pytest.raises((TypeError, ValueError), match="names"):
        end_of(moran.Diffusion(0, 1, [0, 0], names=names), dt=1)


def test_functions_written_for_sdeint_work_unchanged():
    def f(y, t):
        return np.array([[-0.5, -2.0], [2.0, -1.0]]).dot(y) + np.cos(t)

    def G(y, t):
        return np.diag([0.5 + 0.1 * y[1], t])

    start, times = np.array([3.0, 3.0]), np.linspace(0, 1, 21)
    result = moran.simulate(moran.Diffusion(f, G, start), 1, dt=0.05, compile=True, seed=1)
    without_noise = sdeint.itoEuler(f, G, start, times, dW=np.zeros((20, 2)))
    assert_close(result, "x_mean", without_noise, se_below=0.01)  # the drift is linear
