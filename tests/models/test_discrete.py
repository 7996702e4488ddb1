"""Discrete models, written by hand or from matrices."""

import numpy as np
import pytest
from scipy import stats

import moran
from discretization import DiscreteModel, exact, exact_flow, exact_spectrum
from moran.selection import Moran
from tests.support import RULES, UNIT_READINGS, assert_close, assert_variance, last

MOVES = np.array([[0.6, 0.3, 0.1], [0.2, 0.5, 0.3], [0.3, 0.2, 0.5]])
POTENTIAL = np.array([1.0, 0.7, 0.4])
CHAIN = DiscreteModel.from_matrices(np.ones(3) / 3, MOVES, POTENTIAL)
BY_HAND = DiscreteModel(
    stats.randint(0, 3), lambda x, rng: rng.choice(3, p=MOVES[x]), lambda x: np.log(POTENTIAL[x])
)


def assert_follows(result, flow):
    for name in ("log_z", "x_mean", "log_z_updated", "x_mean_updated"):
        assert_close(result, name, flow[name], se_below=0.03)


@pytest.mark.parametrize("selection", [*RULES, Moran(0.5), Moran(1.0)], ids=str)
@pytest.mark.parametrize("model", [CHAIN, BY_HAND], ids=["matrices", "by hand"])
def test_predicted_and_updated_laws(model, selection):
    result = moran.simulate(model, 6, keep="updated", selection=selection, compile=True, seed=1)
    assert result.time.values.tolist() == list(range(7))
    assert_follows(result, exact_flow(CHAIN, 6))


def test_matrices_that_change_with_time():
    rng = np.random.default_rng(0)
    moves, potentials = rng.dirichlet(np.ones(5), (4, 5)), rng.uniform(0.2, 3, (5, 5))
    model = DiscreteModel.from_matrices([0, 0.5, 0, 0.5, 0], moves, potentials)
    assert_follows(moran.simulate(model, 4, keep="updated", seed=1), exact_flow(model, 4))
    with pytest.raises(ValueError, match=r"4 steps.*5"):
        moran.simulate(model, 5)


def test_the_last_potential_is_needed_only_for_the_updated_law():
    model = DiscreteModel.from_matrices([1, 0, 0], MOVES, [POTENTIAL, POTENTIAL[::-1]])
    assert_close(
        moran.simulate(model, 2, seed=1), "log_z", exact_flow(model, 2).log_z, se_below=0.01
    )
    with pytest.raises(ValueError, match=r"steps|updated"):
        moran.simulate(model, 2, keep="updated", seed=1)


def test_t_is_the_index_of_the_step():
    model = DiscreteModel(0, lambda x, t: x + 10**t, lambda x, t: -(2.0**t))
    result = moran.simulate(model, 3, keep=["updated", "particles"], n_particles=10)
    assert result.x.dtype.kind == "i"
    assert result.x.values[:, 0].tolist() == [0, 1, 11, 111]
    np.testing.assert_allclose(result.log_z, [0, -1, -3, -7])
    np.testing.assert_allclose(result.log_z_updated, [-1, -3, -7, -15])


def test_a_potential_may_read_both_ends_of_a_step():
    """Weighing a standard normal step by exp(step) shifts it by one, and gains exp(1 / 2)."""
    model = DiscreteModel(0.0, lambda x, rng: rng.normal(x), lambda x, following: following - x)
    result = moran.simulate(model, 4, n_particles=10**5, seed=1)
    assert_close(result, "log_z", np.arange(5) / 2, se_below=0.04)
    assert_close(result, "x_mean", np.arange(5), se_below=0.08)
    with pytest.raises(ValueError, match=r"updated.*`following`"):
        moran.simulate(model, 4, keep="updated")


def test_a_whole_start_with_real_steps_is_not_rounded():
    result = last(moran.simulate(DiscreteModel(0, lambda x, rng: rng.normal(x, 0.1)), 4, seed=1))
    assert_variance(result, 0.04)


def test_the_eigenvalue_is_per_step():
    result = moran.eigenvalue(CHAIN, t_end=400, n_particles=2000, seed=1)
    assert_close(result, "eigenvalue", exact_spectrum(CHAIN).eigenvalue, se_below=0.001)


def test_the_semigroup_is_a_matrix_power():
    result = moran.semigroup(CHAIN, lambda x: x**2, [0, 1, 2], 3, n_particles=10**5, seed=1)
    truth = np.linalg.matrix_power(POTENTIAL[:, None] * MOVES, 3) @ [0, 1, 4]
    assert_close(result, "expectation", truth, se_below=0.01)


def test_a_hidden_markov_model_includes_the_reading_at_its_time():
    hidden = DiscreteModel.from_matrices([0.5, 0.5, 0], MOVES)
    readings, law, log_likelihood, means = {0: 1.5, 1: -0.3, 3: 2.2}, [0.5, 0.5, 0], 0.0, []
    for n in range(4):
        if n in readings:
            law = law * stats.norm.pdf(readings[n], np.arange(3))
            log_likelihood, law = log_likelihood + np.log(law.sum()), law / law.sum()
            means.append(law @ np.arange(3))
        law = law @ MOVES
    data = list(readings), list(readings.values())
    result = moran.particle_filter(hidden, UNIT_READINGS, data, t_start=0, seed=1)
    assert_close(result, "log_likelihood", log_likelihood, se_below=0.02)
    assert_close(result, "x_mean", means, se_below=0.012)


def test_a_vector_autoregression_against_kalman():
    drift = np.array([[-0.2, 0.3], [-0.1, -0.5]])
    model = DiscreteModel([0.0, 0.0], lambda x, rng: x + drift @ x + rng.normal(size=2))
    data = [1, 2, 5], [0.5, -1.0, 1.0]
    first = moran.Readings.gaussian(lambda x: x[0], 1.0)
    result = moran.particle_filter(model, first, data, t_start=0, seed=1)
    truth = exact.kalman(exact.LinearModel(drift, 1.0), [1, 0], 1.0, data, t_start=0, dt=1)
    assert_close(result, "log_likelihood", truth.log_likelihood, se_below=0.02)
    assert_close(result, "x_mean", truth.x_mean, se_below=0.02)


@pytest.mark.parametrize("compile", [None, False])
def test_the_law_is_frozen_before_any_particle_moves(compile):
    model = DiscreteModel(stats.norm(1), lambda x, law: x + law.mean(lambda y: y))
    result = moran.simulate(model, 3, n_particles=20, compile=compile, seed=1)
    np.testing.assert_allclose(result.x_mean, result.x_mean.values[0] * 2.0 ** np.arange(4))
    np.testing.assert_allclose(result.x_variance, result.x_variance.values[0])


def test_the_law_is_weighted_by_earlier_potentials_only():
    """From N(0, 1), each G = exp(x) shifts the mean by one; the step then subtracts eta_n's mean."""
    model = DiscreteModel(stats.norm(), lambda x, law: x - law.mean(lambda y: y), lambda x: x / 2)
    assert_close(moran.simulate(model, 3, seed=1), "x_mean", [0, 0.5, 0.5, 0.5], se_below=0.04)


def test_a_model_is_also_its_plain_functions():
    rng = np.random.default_rng(1)
    following = [CHAIN.transition(1, rng) for _ in range(1000)]
    assert stats.chisquare(np.bincount(following), 1000 * MOVES[1]).pvalue > 1e-4
    assert CHAIN.log_potential(2) == pytest.approx(np.log(0.4))
    assert CHAIN.log_transition_density(0, 2) == pytest.approx(np.log(0.1))


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (([1, 0], [[0.5, 0.6], [0, 1]]), r"transition.*sum"),
        (([1, 1], np.eye(2)), r"initial.*sum"),
        (([1, 0], np.eye(2), [1, -1]), r"potential.*negative"),
        (([1, 0, 0], np.eye(2)), r"shape"),
    ],
)
def test_bad_matrices_are_refused(arguments, complaint):
    with pytest.raises(ValueError, match=complaint):
        DiscreteModel.from_matrices(*arguments)


def test_too_large_an_epsilon_is_refused_with_the_remedy():
    with pytest.raises(ValueError, match=r"epsilon is 1\.5.*1 / max G"):
        moran.simulate(CHAIN, 3, selection=Moran(1.5))


@pytest.mark.parametrize("record", [lambda: Moran(-1), lambda: moran.selection.Systematic(2)])
def test_a_bad_option_of_a_rule_is_refused(record):
    with pytest.raises(ValueError, match=r"epsilon|threshold"):
        record()


@pytest.mark.parametrize("options", [{"t_end": 2.5}, {"times": [0.5]}, {"dt": 0.1}])
def test_time_is_counted_in_steps(options):
    with pytest.raises(ValueError, match="steps"):
        moran.simulate(CHAIN, **{"t_end": 3} | options)


@pytest.mark.parametrize(
    ("model", "options", "remedy"),
    [
        (BY_HAND, {}, "log_transition_density"),
        (moran.Diffusion(0, [1, 0], [0, 0]), {"dt": 0.5}, "degenerate"),
    ],
)
def test_a_backward_pass_without_a_density_is_refused(model, options, remedy):
    with pytest.raises(ValueError, match=rf"{remedy}.*ancestral"):
        moran.simulate(model, 2, integrate={"f": 1.0}, method="backward", **options)
