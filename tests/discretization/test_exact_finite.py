from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from discretization import exact
from discretization.discrete.matrices import Matrices


def finite(*arrays):
    return SimpleNamespace(matrices=Matrices.checked(*arrays))


def close(actual, expected, atol=1e-10):
    assert_allclose(actual, expected, rtol=0, atol=atol)


MOVE = np.array([[0.6, 0.3, 0.1], [0.2, 0.5, 0.3], [0.3, 0.2, 0.5]])
WEIGHT = np.array([1, 0.7, 0.4])
MODEL = finite(np.ones(3) / 3, MOVE, WEIGHT)
FIRST = [1, 0, 0]


def test_flow_of_three_states():
    flow = exact.exact_flow(MODEL, 10).sel(time=10)
    close(np.exp(flow["log_z"]), 0.0639455585)
    close(flow["eta"], [0.4389943826, 0.3535402364, 0.2074653809])
    close(exact.path_expectation(MODEL, 10, lambda x: x == 0), 6.7980289575)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_extreme_potentials_change_only_log_z(scale):
    model = finite(np.ones(3) / 3, MOVE, WEIGHT * scale)
    flow = exact.exact_flow(model, 10).sel(time=10)
    close(flow["log_z"] - 10 * np.log(scale), np.log(0.0639455585), 1e-8)
    close(exact.exact_spectrum(model)["eigenvalue"] + np.log(scale), 0.2620679045)
    close(exact.asymptotic_variance(model, 10, FIRST), 0.2881853034)


@given(st.integers(0, 10**6), st.booleans())
def test_path_laws_match_a_sum_over_all_paths(seed, updated):
    rng = np.random.default_rng(seed)
    start, moves = rng.dirichlet(np.ones(3)), rng.dirichlet(np.ones(3), (3, 3))
    weights, f, pair = rng.random((4, 3)), rng.normal(size=3), rng.normal(size=(3, 3))
    weights[rng.integers(4), rng.integers(3)] = 0
    paths, steps = np.array(list(product(range(3), repeat=4))), np.arange(4)
    mass = start[paths[:, 0]] * moves[steps[:3], paths[:, :-1], paths[:, 1:]].prod(axis=1)
    mass *= weights[steps, paths][:, : 3 + updated].prod(axis=1)
    marginals = [np.bincount(column, mass) / mass.sum() for column in paths.T]
    totals = f[paths].sum(axis=1) + pair[paths[:, :-1], paths[:, 1:]].sum(axis=1)

    model, suffix = finite(start, moves, weights), "_updated" * updated
    flow = exact.exact_flow(model, 3).sel(time=3)
    close(flow["log_z" + suffix], np.log(mass.sum()))
    close(flow["eta" + suffix], marginals[-1])
    close(exact.smoothed_marginals(model, 3, updated=updated)["eta"], marginals)
    expectation = exact.path_expectation(model, 3, f, pair=pair, updated=updated)
    close(expectation, mass @ totals / mass.sum())


def test_the_updated_law_is_unknown_past_the_last_potential():
    model = finite(FIRST, MOVE, [WEIGHT] * 2)
    assert list(np.isnan(exact.exact_flow(model, 2)["x_mean_updated"])) == [False, False, True]
    with pytest.raises(ValueError, match="not for step 2"):
        exact.smoothed_marginals(model, 2, updated=True)


def test_a_model_that_dies_out():
    model = finite([1, 0], [[0, 1], [0, 1]], [0.5, 0])
    flow = exact.exact_flow(model, 3)
    close(flow["log_z"], [0, np.log(0.5), -np.inf, -np.inf])
    close(flow["x_mean"], [0, 1, np.nan, np.nan])
    with pytest.raises(ValueError, match="beyond step 1"):
        exact.asymptotic_variance(model, 3, [0, 1])
    with pytest.warns(exact.DegenerateSpectrumWarning, match="zero potential"):
        assert exact.exact_spectrum(model)["eigenvalue"] == np.inf


def test_the_spectrum_gives_the_long_run_limits():
    spectrum = exact.exact_spectrum(MODEL)
    h, middle = spectrum["eigenfunction"].values, exact.smoothed_marginals(MODEL, 100)["eta"][50]
    close(spectrum["eigenvalue"], 0.2620679045)
    close(WEIGHT * (MOVE @ h), np.exp(-0.2620679045) * h)
    close(spectrum["yaglom"], exact.exact_flow(MODEL, 100)["eta"][-1])
    close(spectrum["h_stationary"], middle)
    close(middle.values @ spectrum["h_transition"].values, middle)


def test_a_reducible_model_is_judged_from_its_start():
    move, weight = [[0.5, 0.5, 0], [0, 1, 0], [0, 0, 1]], [1, 0.2, 3]
    model = finite(FIRST, move, weight)
    spectrum = exact.exact_spectrum(model)
    close(spectrum["eigenvalue"], np.log(2))
    close(spectrum["yaglom"], exact.exact_flow(model, 60)["eta"][-1])
    close(spectrum["eigenfunction"], [8 / 3, 0, np.nan])
    close(spectrum["h_stationary"], FIRST)
    close(spectrum["h_transition"], [FIRST, [np.nan] * 3, [np.nan] * 3])
    close(exact.exact_spectrum(finite([0.5, 0, 0.5], move, weight))["eigenvalue"], -np.log(3))


def test_periodic_and_tied_models_say_so():
    with pytest.warns(exact.DegenerateSpectrumWarning, match="period 2"):
        cycle = exact.exact_spectrum(finite([1, 0], [[0, 1], [1, 0]], [4, 1]))
    close([cycle["eigenvalue"], *cycle["yaglom"]], [-np.log(2), 1 / 3, 2 / 3])
    with pytest.warns(exact.DegenerateSpectrumWarning, match="2 classes"):
        tied = exact.exact_spectrum(finite([0.5, 0.5], np.eye(2), 0.5))
    close([tied["eigenvalue"], *tied["yaglom"]], [np.log(2), np.nan, np.nan])


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({}, [0.28819, -0.07170, 2.02016]),
        ({"epsilon": 1}, [0.26337, -0.06431, 1.85250]),
        ({"selection": "moran"}, [0.26337, -0.06431, 1.85250]),
    ],
)
def test_first_order_fluctuations(rule, expected):
    found = [
        exact.asymptotic_variance(MODEL, 10, FIRST, **rule),
        exact.asymptotic_bias(MODEL, 10, FIRST, **rule),
        exact.asymptotic_log_z_variance(MODEL, 10, **rule),
    ]
    close(found, expected, 5e-6)


def test_propagation_of_chaos():
    close(exact.asymptotic_pair_covariance(MODEL, 10, FIRST), 0.04191, 5e-6)


def test_fluctuations_match_the_exact_law_of_a_large_population():
    """With two states, the number of particles in state 1 is itself a small Markov chain."""
    size, move, weight = 300, np.array([[0.8, 0.2], [0.3, 0.7]]), np.array([1, 0.5])
    counts, rows = np.arange(size + 1), []
    binomial = lambda n, p: stats.binom.pmf(np.arange(n + 1), n, p)
    for ones in counts:
        chosen = weight * [size - ones, ones]
        to_one = weight * move[:, 1] + (1 - weight) * (chosen @ move[:, 1]) / chosen.sum()
        rows.append(np.convolve(binomial(size - ones, to_one[0]), binomial(ones, to_one[1])))
    law = binomial(size, 0.5) @ np.linalg.matrix_power(rows, 4)
    model = finite([0.5, 0.5], move, weight)
    errors = counts / size - exact.exact_flow(model, 4)["x_mean"].values[-1]
    limits = [
        g(model, 4, [0, 1], epsilon=1) for g in (exact.asymptotic_bias, exact.asymptotic_variance)
    ]
    assert_allclose([size * law @ errors, size * law @ errors**2], limits, rtol=0.01)


def test_the_moran_rule_ignores_weights_that_no_particle_can_have():
    padded = np.block([[MOVE, np.zeros((3, 1))], [np.eye(4)[3]]])
    model = finite([1 / 3, 1 / 3, 1 / 3, 0], padded, [*WEIGHT, 50])
    close(exact.asymptotic_variance(model, 10, [1, 0, 0, 0], selection="moran"), 0.26337, 5e-6)


def test_the_mckean_measure_depends_on_the_rule():
    flow = exact.exact_flow(MODEL, 5)
    eta, updated = flow["eta"].values, flow["eta_updated"].values
    close(exact.mckean_marginal(MODEL, 3, 5), np.outer(eta[3], eta[5]))
    kernel = lambda p: (np.diag(WEIGHT) + np.outer(1 - WEIGHT, updated[p])) @ MOVE
    joint = exact.mckean_marginal(MODEL, 3, 5, selection="moran")
    close(joint, np.diag(eta[3]) @ kernel(3) @ kernel(4))
    close(joint.sum("state"), eta[5])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: exact.exact_flow(MODEL, 2.5), "n_steps must be an integer"),
        (lambda: exact.exact_spectrum(finite(FIRST, [MOVE] * 2, 1)), "must not depend on time"),
        (lambda: exact.asymptotic_variance(MODEL, 3, FIRST, epsilon=1.5), "from 0 to 1 / max G"),
        (lambda: exact.asymptotic_variance(MODEL, 3, FIRST, selection="systematic"), "no other"),
        (lambda: exact.asymptotic_variance(MODEL, 3, [1, 0]), "each of the 3 states"),
        (lambda: exact.mckean_marginal(MODEL, 3, 2), "later must be an integer of at least 3"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
