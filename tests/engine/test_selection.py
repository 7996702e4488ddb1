"""The selection identity: on average, the copies of a particle keep its weight."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from validation.problems.selection_rules import engine_rounds
from validation.rules import RULES, law_of_round


def weights_of(most):
    weight = st.sampled_from([0, 1, 1000, 2000]) | st.integers(0, 2000)
    lists = st.lists(weight.map(lambda k: Fraction(k, 1000)), min_size=1, max_size=most)
    return lists.filter(any).map(tuple)


@pytest.mark.parametrize("name", RULES)
@given(weights=weights_of(4))
def test_the_identity_holds_exactly_in_the_enumeration(name, weights):
    law = law_of_round(RULES[name][1], weights)
    kept = [0] * len(weights)
    for (parents, after), chance in law.items():
        for parent, weight in zip(parents, after):
            kept[parent] += chance * weight
    assert sum(law.values()) == 1
    assert min(law.values()) > 0
    assert tuple(kept) == weights


@pytest.mark.parametrize("name", RULES)
@settings(max_examples=10)
@given(weights=weights_of(40))
def test_the_identity_holds_in_the_engine(name, weights):
    count, weights = 150, np.array(weights, float)
    parents, after = engine_rounds(weights, RULES[name][0], count)
    kept = np.array([np.bincount(*run, len(weights)) for run in zip(parents, after)])
    too_rare_to_see = 8 * weights.mean() / count
    assert (abs(kept.mean(axis=0) - weights) <= 4 * stats.sem(kept) + too_rare_to_see).all()
    assert not kept[:, weights == 0].any()
