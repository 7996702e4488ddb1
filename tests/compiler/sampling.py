"""Compare draws with SciPy's laws, at a level that a correct sampler fails once in 16,000."""

import numpy as np
from scipy import stats

from moran.compiler.draws import TracedGenerator
from moran.compiler.graph import input_node
from moran.compiler.interpreter import evaluate
from moran.compiler.tracing import as_real, unwrap, wrap

LEVEL = 6e-5  # four standard errors
N = 40_000


def sample(draw, *parameters, n=N, checks=True):
    """`draw(rng, *parameters)` for n particles, on the last axis. The parameters are traced."""
    rng = TracedGenerator()
    nodes = unwrap(draw(rng, *(wrap(input_node("state", k)) for k in range(len(parameters)))))
    source = np.random.default_rng(0)
    inputs = {
        "state": [np.asarray(parameter, float) for parameter in parameters],
        "normal": source.standard_normal((rng.position[0], n)),
        "word": source.integers(2**64, size=(rng.position[1], n), dtype=np.uint64),
    }
    roots = [as_real(node) for node in nodes.flat]
    result = evaluate(roots, lambda name, k: inputs[name][k], np.ones(n, bool), checks=checks)
    return np.reshape(result, (*nodes.shape, n))


def method(name, **keywords):
    return lambda rng, *parameters: getattr(rng, name)(*parameters, **keywords)


def assert_continuous(draws, law):
    assert stats.kstest(draws, law.cdf).pvalue > LEVEL


def assert_discrete(draws, law):
    assert np.array_equal(draws, np.round(draws))
    assert law.support()[0] <= draws.min() <= draws.max() <= law.support()[1]
    edges = np.unique(law.ppf([0.001, *np.linspace(0.02, 0.98, 49), 0.999]))
    edges = edges[law.sf(edges) * draws.size > 5]
    observed = np.bincount(np.searchsorted(edges, draws), minlength=edges.size + 1)
    expected = draws.size * np.diff([0, *law.cdf(edges), 1])
    assert stats.chisquare(observed, expected).pvalue > LEVEL


def assert_uncorrelated(rows):
    correlation = np.corrcoef(rows) - np.eye(len(rows))
    assert abs(correlation).max() < 4.5 / np.sqrt(rows.shape[1])
