"""Steps that leave a function's domain, or explode."""

import numpy as np
import pytest

import moran
from tests.support import assert_close, last


def test_the_root_of_a_negative_state_is_refused_with_a_remedy():
    with pytest.raises(moran.ModelError, match=r"diffusion gave nan.*t = 0\.\d.*-\d.*np\.maximum"):
        moran.simulate(moran.Diffusion(0, np.sqrt, 1.0), 1, dt=0.01, seed=1)


@pytest.mark.parametrize(
    "root",
    [
        lambda x: np.sqrt(max(x, 0)),
        lambda x: np.where(x > 0, np.sqrt(x), 0),
        lambda x: np.sqrt(x) if x > 0 else 0,
    ],
)
def test_a_guarded_root_runs(root):
    observe = {"laplace": lambda x: np.exp(-x)}
    model = moran.Diffusion(0, root, 1.0)
    result = last(moran.simulate(model, 1, dt=0.002, observe=observe, compile=True, seed=1))
    assert_close(result, "x_mean", 1, se_below=0.012)
    assert_close(result, "laplace", 0.513417, 0.002, se_below=0.004)


def test_an_unstable_step_is_refused_and_a_small_one_runs():
    model = moran.Diffusion(lambda x: -(x**3), 1.0, 5.0)
    with pytest.raises(moran.ModelError, match=r"t = [01]\.\d.*smaller dt"):
        moran.simulate(model, 10, dt=0.1, seed=1)
    result = last(moran.simulate(model, 10, dt=0.001, observe={"square": np.square}, seed=1))
    assert_close(result, "square", 0.477989, 0.001, se_below=0.007)


def test_a_true_explosion_is_refused():
    with pytest.raises(moran.ModelError, match=r"t = 1\.\d.*explode"):
        moran.simulate(moran.Diffusion(lambda x: x**2, 0, 1.0), 2, dt=0.01, n_particles=10)


def test_a_run_that_ends_just_before_the_overflow_holds_no_infinity():
    model = moran.Diffusion(lambda x: -(x**3), 1.0, 5.0)
    refused = 0
    for steps in range(1, 12):
        try:
            result = moran.simulate(model, steps / 10, dt=0.1, n_particles=1000, seed=1)
        except moran.ModelError:
            refused += 1
        else:
            assert np.isfinite(result.to_dataarray()).all()
    assert 0 < refused < 11


def test_state_dependent_noise_is_read_as_ito():
    model = moran.Diffusion(0, lambda x: x, 1.0)
    result = last(moran.simulate(model, 1, dt=0.002, observe={"logarithm": np.log}, seed=1))
    assert_close(result, "x_mean", 1, se_below=0.02)
    assert_close(result, "logarithm", -0.5, 0.002, se_below=0.012)


def test_project_acts_after_each_step():
    reflected = moran.Diffusion(0, 1.0, 0.0, project=np.abs)
    result = moran.simulate(reflected, 1, dt=0.25, seed=1)
    assert_close(result, "x_mean", np.sqrt(2 * result.time / np.pi), se_below=0.008)


def test_a_negative_potential_adds_mass():
    """E exp(int W ds) = exp(Var / 2), and the left sum of W over n steps has a known variance."""
    model = moran.FeynmanKac(moran.Diffusion(0, 1.0, 0.0), lambda x: -x)
    variance = 0.1**3 * np.sum(np.arange(20) ** 2)
    result = last(moran.simulate(model, 2, dt=0.1, n_particles=10**5, seed=1))
    assert_close(result, "log_z", variance / 2, se_below=0.03)
