"""The ancestors of the present population, without the lines that have died out.

Lines merge as they go back, so T generations of N particles have O(T + N log N) ancestors. Whole
generations are written after the tree. When there are enough of them, one walk back keeps their
ancestors, and touches nothing else. The older part is walked again only when the tree has grown by
half, so the work for each node is bounded. All of it is done in place: fresh memory would cost more
than the walks.

A generation may be sealed. It then keeps all its particles, and those before it their ancestors.
"""

from collections.abc import Mapping

import numpy as np

from moran.engine.memory import require_memory
from moran.engine.recording import Slot
from moran.estimators.ancestry.lineage import compiled, copy

NURSERY = 1 << 21  # numbers that may wait to be pruned, at first
LARGEST_NURSERY = 1 << 24
FEWEST_WAITING = 16  # generations
RESERVED = 1 << 26  # numbers; pages that are never touched take no memory
UNSEEN = Slot(0xFFFFFFFF)


class PrunedTree:
    """Nodes are stored by generation, oldest first. The newest has every particle, in slot order.

    Args:
        n: The number of particles.
        rows: How many numbers each node holds.
        most: The most generations that there will be.
        labelled: Whether each node also holds its family's label.
    """

    def __init__(self, n: int, rows: int, most: int, labelled: bool = False) -> None:
        self.n, self.rows = n, rows
        room = min(most * n, RESERVED // rows)
        self.values, self.labels = np.empty((rows, room)), np.empty((int(labelled), room), np.uint8)
        self._parents = np.empty(room, Slot)  # each a place within the generation before
        self._weights = np.empty(0)
        self._counts = np.zeros(most, np.int64)
        self._straight = np.zeros(most, bool)  # as for `Lineage`
        self.size = self.depth = 0  # in nodes, and in generations
        self._sealed = 0  # generations, up to the last sealed one
        self._waiting = 0  # generations
        self._settled = 0  # the size when no line was dead
        self._patience = self._fewest = max(NURSERY // (n * rows), FEWEST_WAITING)

    @property
    def counts(self) -> np.ndarray:
        """The nodes of each generation."""
        return self._counts[: self.depth]

    def grow(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Room to fill: values (rows, count, n), labels alike, parents (count, n) and `straight`."""
        if self._waiting >= self._patience:
            waiting = self._waiting * self.n
            older = self.size - waiting
            self._prune(self.depth - self._waiting, self.depth)
            self._waiting = 0
            if 4 * (self.size - older) > waiting and 2 * waiting * self.rows <= LARGEST_NURSERY:
                self._patience *= 2  # too few lines had died to repay the walk
            if self.size > 1.5 * self._settled + 2 * waiting:
                self._prune(self._sealed, self.depth)
                self._settled = self.size
        nodes = slice(self.size, self.size + count * self.n)
        generations = slice(self.depth, self.depth + count)
        self._make_room(nodes.stop)
        self.size, self.depth, self._waiting = nodes.stop, generations.stop, self._waiting + count
        self._counts[generations] = self.n
        values, labels, parents = (
            own[..., nodes].reshape(*own.shape[:-1], count, self.n) for own in self._nodes()
        )
        return values, labels, parents, self._straight[generations]

    def seal(self, generations: np.ndarray) -> None:
        """Seal some of those just grown, in order.

        The stretch up to each is left whole if it is short, and else has no dead line. So the order
        of its nodes does not depend on how it was grown.
        """
        for generation in generations.tolist():
            if generation + 1 - self._sealed >= self._fewest:
                self._prune(self._sealed, generation + 1)
            self._sealed = generation + 1
        self._waiting = min(self._waiting, self.depth - self._sealed)

    def forget(self, count: int) -> None:
        """Drop the oldest generations, up to a sealed one."""
        self._drop(0, int(self._counts[:count].sum()))
        for values in (self._counts, self._straight):
            values[: self.depth - count] = values[count : self.depth]
        self.depth, self._sealed, self._settled = self.depth - count, self._sealed - count, 0

    def weights(self, sealed: np.ndarray, given: np.ndarray) -> np.ndarray:
        """Give each node the total weight of its descendants in the next of these generations."""
        counts = self._counts[: sealed[-1] + 1]
        if (size := counts.sum()) > len(self._weights):
            self._weights = np.empty(2 * size)
        _pass_weight_back(self._parents, counts, self._straight, sealed, given, self._weights)
        return self._weights

    def nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """Prune, and give the values (rows, nodes) and each node's parent or -1. It ends the tree."""
        self._prune(0, self.depth)
        parents = np.empty(self.size, np.int32 if self.size < 2**31 else np.int64)
        _number_parents(self._parents, self.counts, self._straight, parents)
        values, room = self.values, len(self._parents)
        del self._parents, self.values
        for row in range(
            1, self.rows
        ):  # close up, to shrink in place: a copy would be fresh memory
            flat = values.reshape(-1)
            flat[row * self.size : (row + 1) * self.size] = flat[row * room :][: self.size]
        values.resize((self.rows, self.size), refcheck=False)
        return values, parents

    def lines(self, slots: np.ndarray, generations: np.ndarray) -> np.ndarray:
        """The values on the lines of these slots, of shape (generations, slots, rows)."""
        nodes = _climb(self._parents, self.counts, self._straight, slots.astype(np.int64))
        return self.values.T[nodes[generations]]

    def state(self) -> dict[str, np.ndarray]:
        """Of a tree without labels or seals."""
        self._prune(0, self.depth)
        self._waiting = 0
        return {
            "values": self.values[:, : self.size],
            "parents": self._parents[: self.size],
            "counts": self.counts,
            "straight": self._straight[: self.depth],
        }

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._make_room(size := len(state["parents"]))
        self.size, self.depth, self._waiting, self._settled = size, len(state["counts"]), 0, size
        self.values[:, :size], self._parents[:size] = state["values"], state["parents"]
        self.counts[:], self._straight[: self.depth] = state["counts"], state["straight"]

    def _nodes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.values, self.labels, self._parents

    def _prune(self, first: int, last: int) -> None:
        """Keep only the ancestors of the generation before `last`, back to `first`."""
        if first < last:
            end = self.size - int(self.counts[last:].sum())
            links = self._counts[first:last], self._straight[first:last]
            self._drop(_keep_ancestors(*self._nodes(), *links, end), end)

    def _drop(self, start: int, end: int) -> None:
        for own in (*self.values, *self.labels, self._parents):
            own[start : self.size - (end - start)] = own[end : self.size]
        self.size -= end - start

    def _make_room(self, size: int) -> None:
        if size > len(self._parents):
            room, old = 3 * size // 2, self._nodes()
            remedy = "Pass fewer `times`, or use fewer particles."
            require_memory(room * (8 * self.rows + 5), "the tree of ancestors", remedy)
            larger = (np.empty((*own.shape[:-1], room), own.dtype) for own in old)
            self.values, self.labels, self._parents = larger
            for own, before in zip(self._nodes(), old):
                own[..., : self.size] = before[..., : self.size]


@compiled
def _pick(rows: np.ndarray, source: int, target: int, live: np.ndarray, spare: np.ndarray) -> None:
    for row in range(len(rows)):
        old = rows[row, source:]
        for k in range(len(live)):
            spare[k] = old[live[k]]
        copy(rows[row, target:], spare, len(live))


@compiled
def _keep_ancestors(
    values: np.ndarray,
    labels: np.ndarray,
    parents: np.ndarray,
    counts: np.ndarray,
    straight: np.ndarray,
    end: int,
) -> int:
    """Prune the generations that end at the node `end`, and say where they end now.

    The ancestors gather at the end, in the order they are met, and are then moved down.
    """
    n_live = counts[-1]
    live, places = np.arange(n_live).astype(Slot), np.full(n_live, UNSEEN)
    picked, elders = np.empty(n_live), np.empty(n_live, Slot)
    source = target = end
    for g in range(len(counts) - 1, -1, -1):
        source, target, counts[g] = source - counts[g], target - n_live, n_live
        _pick(values, source, target, live[:n_live], picked)
        _pick(labels, source, target, live[:n_live], elders)
        if straight[g] and g:
            continue
        old_up, new_up, found = parents[source:], parents[target:], Slot(0)
        for k in range(n_live):
            elders[k] = live[k] if straight[g] else old_up[live[k]]
        straight[g] = False
        if g == 0:  # the generation before keeps its numbering
            copy(new_up, elders, n_live)
            break
        for k in range(n_live):
            parent = elders[k]
            live[found], place = parent, min(places[parent], found)
            places[parent] = new_up[k] = place
            found = Slot(found + Slot(place == found))
        n_live = np.int64(found)
        for k in range(n_live):
            places[live[k]] = UNSEEN
    for g in range(len(counts)):
        for row in range(len(values) if source < target else 0):
            copy(values[row, source:], values[row, target:], counts[g])
        for row in range(len(labels)):
            copy(labels[row, source:], labels[row, target:], counts[g])
        if not straight[g]:
            copy(parents[source:], parents[target:], counts[g])
        source, target = source + counts[g], target + counts[g]
    return source


@compiled
def _pass_weight_back(
    parents: np.ndarray,
    counts: np.ndarray,
    straight: np.ndarray,
    sealed: np.ndarray,
    given: np.ndarray,
    weights: np.ndarray,
) -> None:
    end, turn = counts.sum(), len(sealed) - 1
    for g in range(len(counts) - 1, -1, -1):
        own, later, up = weights[end - counts[g] : end], weights[end:], parents[end:]
        if turn >= 0 and sealed[turn] == g:
            copy(own, given[turn], len(own))
            turn -= 1
        elif straight[g + 1]:
            copy(own, later, len(own))
        else:
            own[:] = 0.0
            for k in range(counts[g + 1]):
                own[up[k]] += later[k]
        end -= counts[g]


@compiled
def _climb(
    parents: np.ndarray, counts: np.ndarray, straight: np.ndarray, places: np.ndarray
) -> np.ndarray:
    nodes, start = np.empty((len(counts), len(places)), np.int64), counts.sum()
    for g in range(len(counts) - 1, -1, -1):
        start -= counts[g]
        for k in range(len(places)):
            nodes[g, k] = start + places[k]
            if not straight[g]:
                places[k] = parents[nodes[g, k]]
    return nodes


@compiled
def _number_parents(
    parents: np.ndarray, counts: np.ndarray, straight: np.ndarray, numbered: np.ndarray
) -> None:
    """Number the parents within the whole tree."""
    start = before = 0
    for g in range(len(counts)):
        up, own = parents[start:], numbered[start:]
        for k in range(counts[g]):
            own[k] = -1 if g == 0 else before + (k if straight[g] else np.int64(up[k]))
        start, before = start + counts[g], start
