"""The laws, shapes and refusals of traced draws."""

import itertools

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import stats

from moran.compiler import tracing
from moran.compiler.draws import TracedGenerator, counts
from moran.compiler.graph import constant, input_node
from moran.compiler.interpreter import evaluate
from moran.compiler.tracing import Untraceable, unwrap, wrap
from tests.compiler.sampling import (
    LEVEL,
    N,
    assert_continuous,
    assert_discrete,
    assert_uncorrelated,
    method,
    sample,
)
from tests.compiler.support import run_compiled

CONTINUOUS = [
    ("standard_normal", (), stats.norm()),
    ("normal", (1, 2), stats.norm(1, 2)),
    ("random", (), stats.uniform()),
    ("uniform", (-1, 3), stats.uniform(-1, 4)),
    ("standard_exponential", (), stats.expon()),
    ("exponential", (3,), stats.expon(scale=3)),
    ("lognormal", (1, 0.5), stats.lognorm(0.5, scale=np.e)),
    ("laplace", (1, 2), stats.laplace(1, 2)),
    ("logistic", (1, 2), stats.logistic(1, 2)),
    ("gumbel", (1, 2), stats.gumbel_r(1, 2)),
    ("standard_cauchy", (), stats.cauchy()),
    ("weibull", (1.7,), stats.weibull_min(1.7)),
    *[("standard_gamma", (a,), stats.gamma(a)) for a in (0.02, 0.999, 1, 2.5, 1e9)],
    ("gamma", (3, 2), stats.gamma(3, scale=2)),
    *[("beta", ab, stats.beta(*ab)) for ab in [(0.3, 0.5), (2, 5), (0.05, 40)]],
    ("chisquare", (3,), stats.chi2(3)),
    *[("standard_t", (df,), stats.t(df)) for df in (0.5, 4)],
]
BINOMIALS = [(1, 0.3), (19, 0.5), (20, 0.5), (21, 0.52), (40, 0.9), (1000, 0.97), (10**9, 0.4)]
BINOMIALS += [(10**9, 9.9e-9), (10**9, 1.01e-8), (10**9, 1 - 2e-9)]
DISCRETE = [
    *[("poisson", (m,), stats.poisson(m)) for m in (0.01, 1, 9.999, 10, 14.5, 300, 1e9)],
    *[("binomial", pair, stats.binom(*pair)) for pair in BINOMIALS],
    *[("negative_binomial", pair, stats.nbinom(*pair)) for pair in [(0.4, 0.1), (30, 0.7)]],
    *[("geometric", (p,), stats.geom(p)) for p in (0.6, 1e-7)],
    ("integers", (7,), stats.randint(0, 7)),
    ("integers", (-3, 4), stats.randint(-3, 4)),
    ("choice", (5,), stats.randint(0, 5)),
]


@pytest.mark.parametrize(
    ("name", "parameters", "law"),
    CONTINUOUS + DISCRETE,
    ids=[f"{name}{parameters}" for name, parameters, _ in CONTINUOUS + DISCRETE],
)
def test_law_with_traced_and_with_constant_parameters(name, parameters, law):
    compare = assert_discrete if hasattr(law.dist, "pmf") else assert_continuous
    compare(sample(method(name), *parameters), law)
    compare(sample(lambda rng: method(name)(rng, *parameters)), law)


def test_regimes_mix_in_one_population():
    means = [0.5, 9.0, 11.0, 1e6]
    both = sample(
        lambda rng, m: [rng.poisson(m), rng.binomial(4 * m, 0.25)], np.tile(means, N // 4)
    )
    for k, mean in enumerate(means):
        assert_discrete(both[0, k::4], stats.poisson(mean))
        assert_discrete(both[1, k::4], stats.binom(int(4 * mean), 0.25))


def acceptance(hat, *parameters):
    """Candidates on a fine grid of u, and the probability of accepting each."""
    u = (np.arange(100_000) + 0.5) / 100_000 - 0.5
    nodes = hat(input_node("state", 0), *map(constant, parameters))
    k, outside, log_mass, height = evaluate(nodes, lambda *_: u, np.ones(u.size, bool))
    return k[~outside], np.exp(log_mass[~outside]) / height[~outside]


def assert_exact_hat(k, accepted, law):
    assert 0.9 < accepted.max() <= 1
    lowest, highest = law.ppf([0.1, 0.9])
    between = accepted[(k > lowest) & (k <= highest)].sum() / accepted.sum()
    assert between == pytest.approx(law.cdf(highest) - law.cdf(lowest), abs=1e-4)


means = st.floats(counts.REJECTION_FROM, 60) | st.floats(1, 9).map(lambda e: 10**e)


@given(means)
@example(14.05)  # where the hat is tightest
def test_the_poisson_hat_covers_the_law(mean):
    assert_exact_hat(*acceptance(counts.poisson_hat, mean), stats.poisson(mean))


@given(means, st.floats(1e-4, 0.5))
def test_the_binomial_hat_covers_the_law(mean, p):
    n = np.ceil(mean / p)
    assert_exact_hat(*acceptance(counts.binomial_hat, n, p), stats.binom(n, p))


@pytest.mark.parametrize(
    ("name", "parameters", "only"),
    [
        ("poisson", (0,), 0),
        ("binomial", (0, 0.5), 0),
        ("binomial", (1e9, 0), 0),
        ("binomial", (1e9, 1), 1e9),
        ("binomial", (3.7, 1), 3),
        ("negative_binomial", (3, 1), 0),
        ("geometric", (1,), 1),
        ("gamma", (0,), 0),
        ("weibull", (0,), 0),
        ("normal", (2, 0), 2),
        ("integers", (4, 5), 4),
    ],
)
def test_degenerate_laws(name, parameters, only):
    assert (sample(method(name), *parameters, n=500) == only).all()


def test_beta_survives_shapes_whose_gamma_draws_underflow():
    draws = sample(method("beta"), 1e-5, 3e-5)
    assert_discrete(np.round(draws), stats.bernoulli(0.25))


@pytest.mark.parametrize("name", ["binomial", "negative_binomial", "beta", "poisson"])
def test_loops_end_whatever_a_dead_particle_holds(name):
    odd = [np.nan, np.inf, -np.inf, -1e300, -50, -1, -2 / 3, 0, 5e-324, 0.5, 2, 50, 1e30, 1e308]
    a, b = np.array(list(itertools.product(odd, odd)) * 5).T
    parameters = (a,) if name == "poisson" else (a, b)
    assert sample(method(name), *parameters, n=a.size, checks=False).shape == a.shape


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("normal", (0, -1), "scale must be at least 0, but is -1.0"),
        ("lognormal", (0, -1), "sigma .* -1.0"),
        ("exponential", (-2,), "scale .* -2.0"),
        ("uniform", (1, 0), "high - low .* -1.0"),
        ("gamma", (-1, 1), "shape .* -1.0"),
        ("beta", (1, 0), "b .* 0.0"),
        ("chisquare", (0,), "df .* 0.0"),
        ("poisson", (-1,), "lam .* -1.0"),
        ("poisson", (np.nan,), "lam .* nan"),
        ("poisson", (1e19,), r"lam .* 1e\+19"),
        ("binomial", (-1, 0.5), "n .* -1.0"),
        ("binomial", (5, 1.5), "p .* 1.5"),
        ("negative_binomial", (5, 0), "p .* 0.0"),
        ("geometric", (0,), "p .* 0.0"),
        ("integers", (3, 3), "high - low .* 0.0"),
        ("choice", (2, None, True, [0.5, 0.25]), "the sum of p .* 0.75"),
        ("choice", (2, None, True, [1.5, -0.5]), "each entry of p .* -0.5"),
        ("choice", (3, None, True, [0.5, 0.5]), "p must have 3 entries"),
        ("multinomial", (3, [0.75, 0.75, 0]), r"sum\(pvals\[:-1\]\) .* 1.5"),
        ("multinomial", (3, [0.5, -1]), "each entry of pvals .* -1.0"),
        ("dirichlet", ([2, -1],), "each entry of alpha .* -1.0"),
        ("multivariate_normal", ([0, 0], [[1, 2], [2, 1]], None, "raise"), "cov .* semidefinite"),
        ("normal", ([0, 1], 1, (2, 1)), r"parameters of shape \(2,\) do not fit"),
    ],
)
def test_what_numpy_refuses_is_refused(name, parameters, message):
    with pytest.raises(ValueError):
        method(name)(np.random.default_rng(0), *parameters)
    with pytest.raises(ValueError, match=f"rng.{name}: {message}"):
        sample(lambda rng: method(name)(rng, *parameters), n=4)
    if all(np.isscalar(parameter) for parameter in parameters):
        with pytest.raises(ValueError, match=f"rng.{name}: {message}"):
            sample(method(name), *parameters, n=4)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.normal([1, 2, 3], [[1], [2]]),
        lambda rng: rng.poisson([1, 20], size=(3, 2)),
        lambda rng: rng.random(0),
        lambda rng: rng.standard_normal(np.int64(2)),
        lambda rng: rng.integers(0, [2, 3], endpoint=True),
        lambda rng: rng.choice(np.ones((2, 3, 4)), size=(5, 1), axis=1),
        lambda rng: rng.choice(np.ones((2, 3))),
        lambda rng: rng.choice([1, 2], 1, replace=False),
        lambda rng: rng.multinomial([[3], [4]], [[0.5, 0.5], [1, 0], [0, 1]]),
        lambda rng: rng.dirichlet([1, 2, 3], 2),
        lambda rng: rng.multivariate_normal([0, 0], np.eye(2), (3, 1)),
    ],
)
def test_shapes_are_numpys(draw):
    assert unwrap(draw(TracedGenerator())).shape == np.shape(draw(np.random.default_rng(0)))


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.choice(5, 2, replace=False),
        lambda rng: rng.random(dtype=np.float32),
        lambda rng: rng.choice(rng.poisson(), p=[1.0]),
    ],
)
def test_the_rest_is_untraceable(draw):
    with pytest.raises(Untraceable):
        draw(TracedGenerator())


def test_position_counts_and_replays():
    rng = TracedGenerator(position=(2, 5))
    assert unwrap(rng.standard_normal())[()] is input_node("normal", 2)
    first = unwrap(rng.random())[()]
    assert rng.position == (3, 6)
    rng.position = (0, 5)
    assert unwrap(rng.random())[()] is first


@pytest.mark.parametrize("count", [4, 33, 100])
def test_choice_follows_p(count):
    p = np.arange(count) % 3 / np.sum(np.arange(count) % 3)
    options = 10.0 * np.arange(count)
    for draws in (
        sample(lambda rng: rng.choice(options, p=p)),
        sample(lambda rng, one: rng.choice(one * options, p=one * p), 1),
    ):
        observed = np.bincount((draws / 10).astype(int), minlength=count)
        assert not observed[p == 0].any()
        assert stats.chisquare(observed[p > 0], N * p[p > 0]).pvalue > LEVEL


@pytest.mark.parametrize("traced", [False, True])
def test_multivariate_normal_with_a_singular_and_badly_scaled_covariance(traced):
    factor = np.array([[1e6, 0], [2e6, 0], [1e-6, 1e-6], [0, 0]])
    cov = lambda m: factor @ factor.T * (m / 3 if traced else 1)
    x = sample(lambda rng, m: rng.multivariate_normal([m, 0, 0, m], cov(m)), 3)
    assert x[1] == pytest.approx(2 * (x[0] - 3), abs=1e-6)
    assert (x[3] == 3).all()
    white = np.array([x[1] / 2e6, x[2] * 1e6 - x[1] / 2e6])
    assert_continuous(white.ravel(), stats.norm())
    assert_uncorrelated(white)


@pytest.mark.parametrize("cov", [(1, 2, 2, 1), (1, 0.5, 0, 1), (-1, 0, 0, 1), (0, 1, 1, 0)])
def test_a_traced_covariance_is_checked(cov):
    draw = lambda rng, a, b, c, d: rng.multivariate_normal([0, 0], [[a, b], [c, d]])
    with pytest.raises(ValueError, match=r"cov .* semidefinite"):
        sample(draw, *cov, n=2)


def test_counts_are_integers():
    rng = TracedGenerator()
    draws = rng.poisson(), rng.choice(3), rng.choice([4, 5]), rng.multinomial(3, [0.5, 0.5])
    assert all(draw.dtype == int for draw in draws)


def test_branches_draw_and_are_checked_only_where_they_run():
    def f(x, rng):
        return rng.poisson(x) if x > 0 else rng.binomial(-x, 0.5)

    traced = lambda rng, x: tracing.trace_call(f, (x, rng), rng=rng)
    draws = sample(traced, np.tile([30, -50], N // 2))
    assert_discrete(draws[::2], stats.poisson(30))
    assert_discrete(draws[1::2], stats.binom(50, 0.5))


def test_compiled_draws_follow_their_laws():
    means = [0.5, 9.0, 11.0, 1e9]
    rng, mean = TracedGenerator(), wrap(input_node("state", 0))
    roots = unwrap([rng.poisson(mean), rng.binomial(2 * mean, 0.5), rng.gamma(mean)])
    shape = rng.position[1], 4 * N
    words = np.random.default_rng(0).integers(2**64, size=shape, dtype=np.uint64)
    draws = run_compiled(list(roots), np.tile(means, N)[None], words=words)
    for k, m in enumerate(means):
        assert_discrete(draws[0][k::4], stats.poisson(m))
        assert_discrete(draws[1][k::4], stats.binom(int(2 * m), 0.5))
        assert_continuous(draws[2][k::4], stats.gamma(m))


def test_multinomial_and_dirichlet_have_the_right_margins():
    p = np.array([0.1, 0, 0.5, 0.4, 0])
    x = sample(lambda rng, n: rng.multinomial(n, p), 60)
    y = sample(lambda rng, a: rng.dirichlet(a * p), 3)
    assert (x.sum(axis=0) == 60).all()
    assert y.sum(axis=0) == pytest.approx(1)
    assert not x[p == 0].any()
    assert not y[p == 0].any()
    for group in [0], [2], [3], [0, 3]:
        share = p[group].sum()
        assert_discrete(x[group].sum(axis=0), stats.binom(60, share))
        assert_continuous(y[group].sum(axis=0), stats.beta(3 * share, 3 - 3 * share))
