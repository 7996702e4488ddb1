"""The ancestors of the present population, without the lines that have died out.

Lines merge as they go back, so T generations of N particles have O(T + N log N) ancestors. Whole
generations are written to a nursery. When that is full, one walk back through it copies out the
ancestors, and touches nothing else. Older stretches are walked again only when the tree has grown
by half, so the work for each node is bounded.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from moran.engine.memory import require_memory
from moran.estimators.ancestry.lineage import Slot, compiled

NURSERY = 1 << 21  # numbers
FEWEST_GENERATIONS = 4
UNSEEN = Slot(0xFFFFFFFF)


class Stretch(NamedTuple):
    """Successive generations, oldest first. The arrays over nodes may have room to spare."""

    values: np.ndarray  # (rows, nodes)
    parents: np.ndarray  # for each node, a place within the generation before
    counts: np.ndarray  # for each generation, its nodes
    straight: np.ndarray  # for each, whether node i has parent i; if so, `parents` is unwritten

    @classmethod
    def empty(cls, rows: int, nodes: int, generations: int) -> "Stretch":
        by_generation = np.zeros(generations, np.int64), np.zeros(generations, bool)
        return cls(np.empty((rows, nodes)), np.zeros(nodes, Slot), *by_generation)

    @property
    def size(self) -> int:
        return int(self.counts.sum())

    def since(self, generation: int) -> "Stretch":
        nodes = slice(int(self.counts[:generation].sum()), self.size)
        own = self.values[:, nodes].copy(), self.parents[nodes].copy()
        return Stretch(*own, self.counts[generation:], self.straight[generation:])


def _join(stretches: list[Stretch]) -> Stretch:
    return Stretch(*(np.concatenate(parts, axis=-1) for parts in zip(*stretches)))


class PrunedTree:
    """The newest generation always has every particle, in the order of their slots.

    Args:
        n: The number of particles.
        rows: How many numbers each node holds.
        most: The most generations that there will be.
        remedy: What to advise if it outgrows memory.
    """

    def __init__(self, n: int, rows: int, most: int, remedy: str) -> None:
        self.n, self.rows, self.remedy = n, rows, remedy
        self.stretches: list[Stretch] = []
        self._size = self._settled = self._filled = 0
        self._places = np.full(n, UNSEEN)
        self._reserve(min(max(NURSERY // (n * rows), FEWEST_GENERATIONS), most))

    def grow(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Room to fill: values (rows, count, n), parents (count, n) and `straight` (count)."""
        if self._filled + count > len(self._nursery.counts):
            self.prune(wholly=self._size > 1.5 * self._settled + NURSERY // 4)
            if count > len(self._nursery.counts):
                self._reserve(count)
        values, parents, _, straight = self._nursery
        new, self._filled = slice(self._filled, self._filled + count), self._filled + count
        by_generation = values.reshape(self.rows, -1, self.n), parents.reshape(-1, self.n)
        return by_generation[0][:, new], by_generation[1][new], straight[new]

    def prune(self, wholly: bool = True) -> None:
        """Empty the nursery into `stretches`, and if `wholly`, leave no dead line in them."""
        live, kept = np.arange(self.n, dtype=Slot), []
        if self._filled:
            values, parents, counts, straight = self._nursery
            young = Stretch(values, parents, counts[: self._filled], straight[: self._filled])
            stretch, live = self._ancestors(young, live)
            kept, self._filled = [stretch], 0
        if not wholly:
            for stretch in kept:  # the generation before keeps its numbering
                first = stretch.parents[: stretch.counts[0]]
                first[:], stretch.straight[0] = live if stretch.straight[0] else live[first], False
                self.stretches.append(stretch)
                self._size += stretch.size
            return
        while self.stretches:
            stretch, live = self._ancestors(self.stretches.pop(), live)
            if kept and stretch.size + kept[-1].size < len(self._spare.parents) // 16:
                stretch = _join([stretch, kept.pop()])
            kept.append(stretch)
        self.stretches = kept[::-1]
        self._size = self._settled = sum(stretch.size for stretch in kept)
        require_memory(self._size * (8 * self.rows + 16), "the tree of ancestors", self.remedy)

    def forget(self, count: int) -> None:
        """Drop the oldest generations, after `prune`."""
        while self.stretches and count >= len(self.stretches[0].counts):
            count -= len(self.stretches.pop(0).counts)
        if count:
            self.stretches[0] = self.stretches[0].since(count)
        self._size = self._settled = sum(stretch.size for stretch in self.stretches)

    def weighed(self, weight: np.ndarray) -> Iterator[tuple[Stretch, np.ndarray]]:
        """Each stretch, newest first, with the total weight of each node's descendants."""
        self.prune()
        weight = weight.copy()
        for stretch in reversed(self.stretches):
            yield stretch, _pass_weight_back(*stretch[1:], weight)

    def nodes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Values (rows, nodes), each node's parent or -1, and the size of each generation.

        The tree is used up, so that it is never held twice.
        """
        self.prune()
        counts = np.concatenate([np.zeros(0, np.int64), *(s.counts for s in self.stretches)])
        values = np.empty((self.rows, self._size))
        parents = np.empty(self._size, np.int32 if self._size < 2**31 else np.int64)
        start = before = 0
        while self.stretches:
            stretch = self.stretches.pop(0)
            values[:, start : start + stretch.size] = stretch.values
            start, before = _number_parents(*stretch[1:], parents, start, before)
        parents[: counts[:1].sum()] = -1
        return values, parents, counts

    def lines(self, slots: np.ndarray, generations: np.ndarray) -> np.ndarray:
        """The values on the lines of these slots, (generations, slots, rows). It uses the tree up."""
        values, parents, counts = self.nodes()
        nodes = np.empty((len(counts), len(slots)), np.int64)
        nodes[-1] = len(parents) - self.n + slots
        _climb(parents, nodes)
        return values.T[nodes[generations]]

    def state(self) -> dict[str, np.ndarray]:
        self.prune()
        return _join([Stretch.empty(self.rows, 0, 0), *self.stretches])._asdict()

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        whole = Stretch(*(np.array(state[name]) for name in Stretch._fields))
        self.stretches, self._filled = [whole] if whole.size else [], 0
        self._size = self._settled = whole.size

    def _reserve(self, generations: int) -> None:
        nodes = generations * self.n
        require_memory(2 * nodes * (8 * self.rows + 4), "the tree of ancestors", self.remedy)
        self._nursery, self._spare = (Stretch.empty(self.rows, nodes, generations) for _ in "ab")
        self._nursery.counts[:] = self.n

    def _ancestors(self, stretch: Stretch, live: np.ndarray) -> tuple[Stretch, np.ndarray]:
        """The ancestors of these nodes of its last generation, and those in the stretch before."""
        fits = stretch.size <= len(self._spare.parents)
        values, parents, *_ = self._spare if fits else Stretch.empty(self.rows, stretch.size, 0)
        counts = np.empty_like(stretch.counts)
        start, live = _walk_back(*stretch, live, self._places, values, parents, counts)
        own = values[:, start:].copy(), parents[start:].copy()
        return Stretch(*own, counts, stretch.straight.copy()), live


@compiled
def _walk_back(
    values: np.ndarray,
    parents: np.ndarray,
    counts: np.ndarray,
    straight: np.ndarray,
    first_live: np.ndarray,
    places: np.ndarray,
    new_values: np.ndarray,
    new_parents: np.ndarray,
    new_counts: np.ndarray,
) -> tuple[int, np.ndarray]:
    """Fill the new arrays from their ends. Ancestors are numbered in the order they are met."""
    live, n_live = first_live.copy(), len(first_live)
    source, target = counts.sum(), len(new_parents)
    for g in range(len(counts) - 1, -1, -1):
        source, target, new_counts[g] = source - counts[g], target - n_live, n_live
        for row in range(len(values)):
            old, new = values[row, source:], new_values[row, target:]
            for k in range(n_live):
                new[k] = old[live[k]]
        if straight[g]:
            continue
        old_up, new_up, found = parents[source:], new_parents[target:], Slot(0)
        for k in range(n_live):
            new_up[k] = old_up[live[k]]
        for k in range(n_live):
            parent = new_up[k]
            live[found], place = parent, min(places[parent], found)
            places[parent] = new_up[k] = place
            found = Slot(found + Slot(place == found))
        n_live = np.int64(found)
        for k in range(n_live):
            places[live[k]] = UNSEEN
    return target, live[:n_live]


@compiled
def _pass_weight_back(
    parents: np.ndarray, counts: np.ndarray, straight: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """`weight` starts as the last generation's, and ends as that of the one before the first."""
    start = counts.sum()
    mass = np.empty(start)
    for g in range(len(counts) - 1, -1, -1):
        start -= counts[g]
        own, up = mass[start:], parents[start:]
        for k in range(counts[g]):
            own[k] = weight[k]
        if not straight[g]:
            weight[: counts[g]] = 0.0
            for k in range(counts[g]):
                weight[up[k]] += own[k]
    return mass


@compiled
def _climb(parents: np.ndarray, nodes: np.ndarray) -> None:
    for g in range(len(nodes) - 1, 0, -1):
        for k in range(nodes.shape[1]):
            nodes[g - 1, k] = parents[nodes[g, k]]


@compiled
def _number_parents(
    parents: np.ndarray,
    counts: np.ndarray,
    straight: np.ndarray,
    numbered: np.ndarray,
    start: int,
    before: int,
) -> tuple[int, int]:
    """Number parents within the whole tree, given where this generation and the last begin."""
    first = start
    for g in range(len(counts)):
        up, out = parents[start - first :], numbered[start:]
        for k in range(counts[g]):
            out[k] = before + (k if straight[g] else np.int64(up[k]))
        start, before = start + counts[g], start
    return start, before
