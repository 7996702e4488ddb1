"""The selection rules once more, in exact fractions, with every outcome listed.

A rule maps the weights before a round to the law of its outcome: each slot's parent and new weight.
Z is the mean weight, so it is unbiased if the copies of each particle keep its weight on average.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import partial
from itertools import accumulate, pairwise, product
from math import floor, prod
from typing import Any

from moran.selection import Moran, Multinomial, Systematic, WeightedMoran

Weights = tuple[Fraction, ...]
Outcome = tuple[tuple[int, ...], Weights]
Outcomes = Iterator[tuple[Outcome, Fraction]]
Rule = Callable[[Weights, Fraction], Outcomes]  # given the weights, and their mean a step before
ONE = Fraction(1)


def _even_enough(weights: Weights, threshold: Fraction) -> bool:
    return sum(weights) ** 2 >= threshold * len(weights) * sum(w * w for w in weights)


def _mean(weights: Weights) -> Fraction:
    return Fraction(sum(weights), len(weights))


def _evenly_spaced(masses: Sequence[Fraction], count: int) -> Iterator[tuple[list[int], Fraction]]:
    """The owners of the points (k + U) / count along the masses, for one uniform U."""
    edges = [mass * count / sum(masses) for mass in accumulate(masses)]
    for low, high in pairwise(sorted({0 * ONE, ONE, *(edge - floor(edge) for edge in edges)})):
        points = [k + (low + high) / 2 for k in range(count)]
        yield [sum(edge <= point for edge in edges) for point in points], high - low


def accept_reject(weights: Weights, before: Fraction, epsilon: Fraction | None) -> Outcomes:
    """The potential of a particle is its weight over `before`."""
    n, scale = len(weights), 1 / max(weights) if epsilon is None else epsilon / before
    kernel = [
        [
            scale * own * (i == j) + (1 - scale * own) * w / sum(weights)
            for j, w in enumerate(weights)
        ]
        for i, own in enumerate(weights)
    ]
    for parents in product(range(n), repeat=n):
        yield (
            (parents, (_mean(weights),) * n),
            prod(map(list.__getitem__, kernel, parents), start=ONE),
        )


def systematic(weights: Weights, before: Fraction, threshold: Fraction) -> Outcomes:
    n = len(weights)
    if _even_enough(weights, threshold):
        yield (tuple(range(n)), weights), ONE
        return
    for chosen, chance in _evenly_spaced(weights, n):
        extra = (second for first, second in pairwise(chosen) if first == second)
        parents = tuple(i if i in chosen else next(extra) for i in range(n))
        yield (parents, (_mean(weights),) * n), chance


def _floor(weights: Weights) -> Fraction:
    mean = _mean(weights)
    level = mean / 3
    for _ in range(4):
        if extremes := [w if w < level else w / 3 for w in weights if not level <= w <= 3 * level]:
            level = min(max(_mean(tuple(extremes)), mean / 3), mean)
    return level


def weighted_moran(weights: Weights, before: Fraction, threshold: Fraction) -> Outcomes:
    slots, level = range(len(weights)), _floor(weights)
    if _even_enough(weights, threshold):
        yield (tuple(slots), weights), ONE
        return
    ceiling = 3 * level if max(weights) > 3 * level else _mean(weights)
    excess = [max(w - ceiling, 0 * ONE) for w in weights]
    survival = [min(w / level, ONE) for w in weights]
    for stays in product([True, False], repeat=len(weights)):
        chance = prod((p if stay else 1 - p for p, stay in zip(survival, stays)), start=ONE)
        for hosts, share in _evenly_spaced(excess, stays.count(False)):
            queue = iter(hosts)
            parents = tuple(i if stays[i] else next(queue) for i in slots)
            after = tuple(max(weights[j], level) / parents.count(j) for j in parents)
            yield (parents, after), chance * share


# By name: what `selection=` takes, and the same rule in fractions.
RULES: dict[str, tuple[Any, Rule]] = {
    "weighted_moran": (WeightedMoran(), partial(weighted_moran, threshold=Fraction(7, 10))),
    "weighted_moran at 0.95": (
        WeightedMoran(0.95),
        partial(weighted_moran, threshold=Fraction(19, 20)),
    ),
    "moran": (Moran(), partial(accept_reject, epsilon=None)),
    "epsilon = 1/2": (Moran(0.5), partial(accept_reject, epsilon=Fraction(1, 2))),
    "multinomial": (Multinomial(), partial(accept_reject, epsilon=Fraction(0))),
    "systematic": (Systematic(), partial(systematic, threshold=Fraction(1, 2))),
    "systematic at 0.95": (Systematic(0.95), partial(systematic, threshold=Fraction(19, 20))),
}


def law_of_round(rule: Rule, weights: Weights, before: Fraction = ONE) -> dict[Outcome, Fraction]:
    """The outcomes that can happen, each once."""
    law: dict[Outcome, Fraction] = defaultdict(Fraction)
    for outcome, chance in rule(weights, before):
        if chance:
            law[outcome] += chance
    return law


def law_of_run(
    rule: Rule, moves: Sequence[Weights], potential: Weights, n: int, n_steps: int
) -> dict[Outcome, Fraction]:
    """The law of the states and weights of n particles on a finite chain, all started at 0."""
    law: dict[Outcome, Fraction] = {((0,) * n, (ONE,) * n): ONE}
    for _ in range(n_steps):
        following: dict[Outcome, Fraction] = defaultdict(Fraction)
        for (states, weights), chance in law.items():
            weighed = tuple(w * potential[x] for x, w in zip(states, weights))
            if not any(weighed):
                following[states, weighed] += chance
                continue
            for (parents, after), share in law_of_round(rule, weighed, _mean(weights)).items():
                for moved in product(range(len(moves)), repeat=n):
                    step = prod(moves[states[j]][x] for j, x in zip(parents, moved))
                    following[moved, after] += chance * share * step
        law = following
    return law
