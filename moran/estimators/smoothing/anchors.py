"""A lag that follows the memory of the model and its data.

Later data reach X_s only through X_t, for any t between. So once the particles at t say nothing of
their ancestors at s, the estimate at s is final, and waiting longer only lets lines merge. Time is
cut at anchors, each the first report found to be nearly independent of the one before. An estimate
is read two anchors on, where the correlation, a product of two small ones, is at most about
1 / sqrt(N): so the bias shrinks with the Monte Carlo error, and stays below it.
"""

from typing import NamedTuple

import numpy as np

from moran.compiler.kernel import LANES
from moran.compiler.lanes import load, reals, store
from moran.engine.native import layout
from moran.engine.native.tally import weight_of
from moran.engine.recording import Batch, Jumps, Slot
from moran.estimators.ancestry.lineage import copy, inherit, number
from moran.estimators.smoothing.dependence import dependence, workspace
from moran.estimators.smoothing.marginals import summing

SAMPLE = 32  # times sqrt(N): the effective particles that measure a dependence of 1 / sqrt(N)


class Memory(NamedTuple):
    anchor_states: np.ndarray
    ancestors: np.ndarray  # each particle's, at the anchor
    earlier_ancestors: np.ndarray  # those of the anchor's particles, at the anchor before
    anchor_reports: np.ndarray  # the anchor before, the anchor, and the next report to test


class Anchors:
    """`last` is the run's last report. It is an anchor too, at which all that is left is read."""

    def __init__(self, n: int, size: int, last: int) -> None:
        same, reports = np.arange(n, dtype=Slot), np.array([-1, -1, 0])
        self.memory, self.last = Memory(np.zeros((size, n)), same, same.copy(), reports), last
        self._work = np.empty(n + LANES), np.empty(n), np.empty(n, Slot), workspace(size, n)
        self._weights = np.empty((0, n))

    def take(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The new anchors; the older ones that are now final, since when, and their weights."""
        count, size = len(batch.rows), len(self.memory.anchor_states)
        if count + 2 > len(self._weights):
            self._weights = np.empty((count + 2, self._weights.shape[1]))
        found = np.empty((3, count + 2), np.int64)
        seen = batch.rows[:, :size], batch.log_weights, batch.reports[:, layout.ESS], batch.jumps
        new, final = _find(
            *seen, batch.first_report, self.last, self.memory, self._work, found, self._weights
        )
        return found[0, :new], found[1, :final], found[2, :final], self._weights[:final]


@summing
def _find(
    states: np.ndarray,
    log_weights: np.ndarray,
    ess: np.ndarray,
    jumps: Jumps,
    first: int,
    last: int,
    memory: Memory,
    work: tuple,
    found: np.ndarray,
    weights: np.ndarray,
) -> tuple[int, int]:
    (weight, passed, spare, space), n, new, final, turn = work, len(memory.ancestors), 0, 0, 0
    anchor_states, ancestors, earlier_ancestors, reports = memory
    for place in range(len(states)):
        turn, report = inherit(ancestors, spare, jumps, turn, place), first + place
        earlier, anchor, due = reports
        if report < min(due, last):
            continue
        if report < last:
            count = int(min(n, n * SAMPLE * n**0.5 / ess[place]))
            sample = _shares(log_weights[place, :count], weight)
            left = dependence(anchor_states, states[place], ancestors, sample, space)
            # If it decays at a steady rate, this wait would have been just long enough.
            waited, needed = report - anchor, -0.5 * np.log(n) / np.log(min(max(left, 1e-9), 0.5))
            if not left <= n**-0.5:
                reports[2] = report + max(int(waited * min(needed - 1, 0.5) + 0.5), 1)
                continue
            reports[2] = report + max(int(waited * max(needed, 0.75) + 0.5), 1)
        _pass_back(_shares(log_weights[place], weight), ancestors, passed)
        if earlier >= 0:
            _pass_back(passed, earlier_ancestors, weights[final])
            found[1, final], found[2, final], final = earlier, report, final + 1
        for left_over, own in ((anchor, passed), (report, weight[:n])):
            if report == last and left_over >= 0:
                copy(weights[final], own, n)
                found[1, final], found[2, final], final = left_over, report, final + 1
        found[0, new], reports[0], reports[1], new = report, anchor, report, new + 1
        copy(earlier_ancestors, ancestors, n)
        number(ancestors)
        for row in range(len(anchor_states)):
            copy(anchor_states[row], states[place, row], n)
    inherit(ancestors, spare, jumps, turn, len(states))
    return new, final


@summing
def _shares(log_weight: np.ndarray, buffer: np.ndarray) -> np.ndarray:
    """The weights, scaled to sum to one, in the start of a buffer with `LANES` to spare."""
    weight, pointer = buffer[: len(log_weight)], reals(np.int64(buffer.ctypes.data), 0)
    copy(weight, log_weight, len(weight))
    top, total = weight.max(), 0.0
    for i in range(0, len(weight), LANES):
        store(pointer, i, weight_of(load(pointer, i), top))
    for i in range(len(weight)):
        total += weight[i]
    scale = 1 / total
    for i in range(len(weight)):
        weight[i] *= scale
    return weight


@summing
def _pass_back(weight: np.ndarray, ancestors: np.ndarray, earlier: np.ndarray) -> None:
    earlier[:] = 0.0
    for i in range(len(weight)):
        earlier[ancestors[i]] += weight[i]
