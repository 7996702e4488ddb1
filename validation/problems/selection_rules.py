"""Z is unbiased under every rule: by enumeration, and in the engine that follows it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from scipy import stats

from discretization import DiscreteModel
from validation.findings import Bounded, Estimate, Finding, problem
from validation.repeats import average, final_populations
from validation.rules import RULES, law_of_round, law_of_run

LEAST_P_VALUE = 6e-5  # as rare as four standard errors
MOVES = [(Fraction(3, 5), Fraction(2, 5)), (Fraction(3, 10), Fraction(7, 10))]
POTENTIAL = Fraction(1, 11), Fraction(7, 4)
ROUNDS = [(3, 41), (0, 17), (2, 5, 43), (0, 29, 47), (31, 1, 47), (3, 59, 0, 2, 37)]  # in 32nds


class Numbered:
    """Starts particle i in the state (i, its weight)."""

    def __init__(self, weights: Any) -> None:
        self.states = np.column_stack([np.arange(len(weights)), np.array(weights, float)])

    def rvs(self, size: int | None = None, random_state: Any = None) -> np.ndarray:
        return self.states[0] if size is None else np.resize(self.states, (size, 2))


def engine_rounds(weights: Any, selection: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each slot's parent and weight after one round, for `count` populations."""
    model = DiscreteModel(Numbered(weights), lambda x: x, lambda x: np.log(x[1]))
    states, after = final_populations(model, 1, len(weights), selection, count)
    return states[:, 0].astype(int), after


def _fit(seen: list[Any], law: dict[Any, float]) -> float:
    """The p-value of a chi-squared test, with rare outcomes pooled; 0 if one is impossible."""
    counts = Counter(seen)
    if counts.keys() - law.keys():
        return 0.0
    cells = [[0.0, 0.0]]
    for outcome in sorted(law, key=law.__getitem__):
        if cells[-1][1] >= 10:
            cells.append([0.0, 0.0])
        cells[-1] = [cells[-1][0] + counts[outcome], cells[-1][1] + law[outcome] * len(seen)]
    return 1.0 if len(cells) == 1 else stats.chisquare(*np.transpose(cells)).pvalue


def _key(indices: Any, weights: Any) -> tuple:
    return (*map(int, indices), *(f"{float(weight):.9e}" for weight in weights))


def _one_round(rounds: Sequence[tuple[int, ...]], count: int) -> Iterator[Finding]:
    for name, (selection, rule) in RULES.items():
        for numerators in rounds:
            weights = tuple(Fraction(k, 32) for k in numerators)
            law = {_key(*outcome): float(p) for outcome, p in law_of_round(rule, weights).items()}
            seen = list(map(_key, *engine_rounds(weights, selection, count)))
            yield Bounded(f"p-value, {name}, weights {numerators}", _fit(seen, law), LEAST_P_VALUE)


@problem(quick=True)
def unbiased_by_enumeration() -> Iterator[Finding]:
    """Every outcome of three steps of a two-state chain, with two and three particles.

    The rules are written a second time in exact fractions. E[Z eta(state 0)] and E[Z] must equal
    gamma(state 0) and gamma(1) with no error at all, also when one state's potential is zero.
    """
    for potential in (POTENTIAL, (POTENTIAL[1], Fraction(0))):
        step = np.array(potential, object)[:, None] * np.array(MOVES, object)
        gamma = np.linalg.matrix_power(step, 3)[0]
        for name, (_, rule) in RULES.items():
            for n in (2, 3):
                found = np.zeros(2, object)
                for (states, weights), chance in law_of_run(rule, MOVES, potential, n, 3).items():
                    for state, weight in zip(states, weights):
                        found[state] += chance * weight / n
                label = f"{name}, N = {n}, G = {potential[0]}, {potential[1]}"
                yield Estimate(f"E[Z], {label}", found.sum(), 0, gamma.sum(), 0)
                yield Estimate(f"E[Z eta(0)], {label}", found[0], 0, gamma[0], 0)


@problem(quick=True)
def one_round_in_the_engine() -> Iterator[Finding]:
    """The engine's parents and weights after one round, in 500 runs, against the enumeration."""
    return _one_round(ROUNDS[2:3], 500)


@problem(quick=False)
def every_round_in_the_engine() -> Iterator[Finding]:
    """The engine's parents and weights after one round, in 2,000 runs, against the enumeration.

    The weights include a zero, and one several times the mean.
    """
    return _one_round(ROUNDS, 2000)


@problem(quick=False)
def whole_runs_in_the_engine() -> Iterator[Finding]:
    """The law of the engine's states and Z after three steps, against the enumeration."""
    model = DiscreteModel.from_matrices([1, 0], np.array(MOVES, float), np.array(POTENTIAL, float))
    for name, (selection, rule) in RULES.items():
        for n in (2, 3):
            law: dict[Any, float] = {}
            for (states, weights), chance in law_of_run(rule, MOVES, POTENTIAL, n, 3).items():
                key = _key([sum(states)], [sum(weights) / n])
                law[key] = law.get(key, 0) + float(chance)
            final, after = final_populations(model, 3, n, selection, 2000)
            z = after.mean(axis=1, keepdims=True)
            seen = list(map(_key, final.sum(axis=2), z))
            yield Bounded(f"p-value, {name}, N = {n}", _fit(seen, law), LEAST_P_VALUE)
            yield average(f"E[Z], {name}, N = {n}", z, sum(float(k[1]) * p for k, p in law.items()))


@problem(quick=True)
def one_round_of_a_large_population() -> Iterator[Finding]:
    """20,011 particles span many blocks. Any set of them must keep its weight on average.

    The weights are lognormal with a trend along the slots, and a tenth are zero.
    """
    rng, slots = np.random.default_rng(0), np.arange(20_011)
    weights = rng.lognormal(slots / 10_000, 1.2) * (rng.random(len(slots)) > 0.1)
    weights /= weights.max()
    sets = {
        "the light half": weights < np.median(weights),
        "the heaviest 1%": weights > np.quantile(weights, 0.99),
        "the first 3,000 slots": slots < 3000,
        "the last 11 slots": slots >= 20_000,
    }
    for name in ("weighted_moran", "moran", "epsilon = 1/2", "multinomial", "systematic"):
        parents, after = engine_rounds(weights, RULES[name][0], 100)
        yield Bounded(f"copies of zero weights, {name}", np.sum(weights[parents] == 0), most=0)
        for label, chosen in sets.items():
            kept = np.sum(after * chosen[parents], axis=1)
            yield average(f"weight of {label}, {name}", kept, weights[chosen].sum(), bias=1e-9)
