"""The backward kernel, at a cost linear in N.

In the backward model, the predecessor of a particle at x' is j with probability in proportion to
w_j m(x_j, x'). Its true parent is one draw from that law. Add a few partners, drawn uniformly, and
choose among them all in the same proportion: that is another such draw. It costs the same however
peaked m is, and needs no bound on it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from discretization.formulas.context import Context, Value
from discretization.formulas.law import Law
from discretization.formulas.path_sums import PARTNERS
from discretization.staging.schedule import Schedule
from moran.compiler.interpreter import evaluate
from moran.compiler.kernel import LANES
from moran.compiler.lanes import call_kernel
from moran.compiler.staging.plain_calls import current_law
from moran.compiler.staging.tracer import Tracer, inputs
from moran.engine.population import aligned
from moran.engine.program import Program
from moran.engine.standalone import Standalone
from moran.estimators.ancestry.lineage import compiled, copy
from moran.estimators.smoothing.history import History
from moran.estimators.weights import shares

CANDIDATES = 1 + PARTNERS
NEGLIGIBLE = 1e-12  # of a chance or weight; products of less would be denormal, and slow
BLOCK = 16384  # numbers that the kernel reads at one call, so that they stay in cache


class BackwardStep:
    """The chances with which stored particles choose their partners.

    Its kernel reads a particle's state, then each candidate's state and log-weight, and writes each
    partner's chance.

    Args:
        program: The model.
        compile: As for `Program`, whose list of plain functions may grow.
        asked: What the user asked for, in case it must be refused.
        remedy: What to do then.
    """

    def __init__(self, program: Program, compile: bool | None, asked: str, remedy: str) -> None:
        self.program, self.staging = program, program.staging
        if reason := self.staging.why_no_density():
            raise ValueError(
                f"{asked} needs a transition density, but there is none: {reason}. {remedy}"
            )
        # After a reset, a move starts from other states than were reported.
        self.resets, size = bool(self.staging.after_readings), self.staging.space.size
        self.n_inputs = size + CANDIDATES * (size + 1)
        tracer = Tracer(self.staging, compile is not False, program.describe)
        self.code, self.law = Standalone(tracer, self._chances), tracer.law
        program.plain |= {function.role: why for function, why in tracer.ledger.plain.items()}
        if compile and program.plain:
            raise ValueError(f"compile=True, but {program.why_plain()}")
        self.clock = Schedule(self.staging.grid, list(self.staging.held.values()), ()).shared_rows

    def _chances(self, following: Value, context: Context) -> tuple[dict[int, Value], Value]:
        staging, size = self.staging, len(following)
        # Reports take a guide out of the weights, but the density is that of the guided move.
        guide = staging.step.dynamics.log_guide if staging.step else None

        def logit(x: Value, log_weight: Value) -> Value:
            def compute() -> Value:
                lift = guide(x, context) if guide else 0.0
                if staging.weigh and not self.resets:
                    lift = lift + staging.weigh.apply(x, context)[1]
                return log_weight + lift + staging.log_density(x, following, context)

            return context.when(log_weight > -np.inf, compute, -np.inf)

        rows = inputs("state", size, (CANDIDATES, size + 1))
        own, *others = (logit(row[:-1], row[-1]) for row in rows)
        # Where the noise vanishes there is no density: such a step is never left, nor joined.
        gaps = np.stack([other - own for other in others])
        odds = np.where(np.abs(gaps) < np.inf, np.exp(np.minimum(gaps, 600.0)), 0.0)
        return {self.n_inputs: odds * (1 / (1 + np.sum(odds)))}, 0.0

    def fill_chances(
        self, history: History, first_row: int, shifts: np.ndarray, chances: np.ndarray
    ) -> None:
        """For each step after the row `first_row`. `shifts` and `chances` start at that row."""
        n, count, kernel = chances.shape[2], len(chances) - 1, self.code.kernel
        rows = self.clock(history.first + first_row + np.arange(count))
        parameters = np.zeros((count, len(self.code.parameters) + len(self.law.features)))
        parameters[:, : len(self.code.parameters)] = self.code.parameters
        left, log_weights = history.left[:, first_row:], history.log_weights[first_row:]
        for s in range(count if self.law.features else 0):
            self._add_means(parameters[s], rows[s], left[:, s], shares(log_weights[s]))
        links = history.parents, history.straight
        stored = history.reached, history.left, history.log_weights, *links
        height, done = self.n_inputs + PARTNERS + 1, 0
        # Rows that lie a power of two apart would fight for the cache.
        work = aligned((height, (max(BLOCK // height // LANES, 2) | 1) * LANES), float)
        while done < count:
            if kernel:
                code = kernel.address, kernel.tables.ctypes.data, parameters, rows
                done = _fill(done, *code, stored, first_row, shifts, work, chances)
            if done < count:  # it holds plain Python, or a check failed, which now raises its error
                whole = np.empty((height, n))
                _gather(stored, first_row + done, shifts[done + 1], 0, whole)
                if self.program.takes_law:
                    space, weight = self.staging.space, shares(log_weights[done])
                    current_law.set(Law(space, left[: space.size, done], weight))
                read, alive = _reader(whole, rows[done], parameters[done]), whole[-1] > -np.inf
                done += 1
                for k, chance in enumerate(self.code.update.evaluate(read, alive)[:-1]):
                    _round(chances[done, k], np.where(alive, chance, 0.0))

    def _add_means(
        self, parameters: np.ndarray, row: np.ndarray, states: np.ndarray, weight: np.ndarray
    ) -> None:
        """Give `law.mean` the values that it had at this step."""
        alive = weight > 0
        for level in self.law.levels():
            values = evaluate(list(level.values()), _reader(states, row, parameters), alive)
            for k, value in zip(level, values):
                parameters[self.law.first + k] = np.sum(np.where(alive, value, 0.0) * weight)


def _reader(
    state: np.ndarray, row: np.ndarray, parameters: np.ndarray
) -> Callable[[str, int], Any]:
    sources = {"state": state, "row": row, "parameter": parameters}
    return lambda source, k: sources[source][k]


@compiled
def _round(target: np.ndarray, chances: np.ndarray) -> None:
    """To single precision, and downward, so that the parent's chance stays positive."""
    for i in range(len(chances)):
        target[i] = chances[i] * (1 - 2.0**-22) if chances[i] > NEGLIGIBLE else 0.0


@compiled
def _gather(stored: tuple, s: int, shifts: np.ndarray, lo: int, work: np.ndarray) -> int:
    """The kernel's inputs for the move from row `s`, for the slots from `lo` on; and their count."""
    reached, left, log_weights, parents, straight = stored
    n, size = parents.shape[1], (len(work) - 1 - PARTNERS - CANDIDATES) // (CANDIDATES + 1)
    count, parent = min(work.shape[1], n - lo), parents[s + 1, lo:]
    for row in range(size + 1):
        source, own = left[row, s] if row < size else log_weights[s], work[size + row]
        if straight[s + 1]:
            copy(own, source[lo:], count)
        else:
            for i in range(count):
                own[i] = source[parent[i]]
        for k in range(PARTNERS):
            target, start = work[size + (k + 1) * (size + 1) + row], (lo + shifts[k]) % n
            before_end = min(count, n - start)
            copy(target, source[start:], before_end)
            copy(target[before_end:], source, count - before_end)
        if row < size:
            copy(work[row], reached[row, s + 1, lo:], count)
    copy(work[-1], log_weights[s + 1, lo:], count)  # the kernel passes over the dead
    work[-1, count:] = -np.inf
    return count


@compiled
def _fill(
    done: int,
    address: int,
    tables: int,
    parameters: np.ndarray,
    rows: np.ndarray,
    stored: tuple,
    first_row: int,
    shifts: np.ndarray,
    work: np.ndarray,
    chances: np.ndarray,
) -> int:
    """Returns how many steps are done: all, unless a check fails."""
    width, state, alive = work.shape[1], np.int64(work.ctypes.data), np.int64(work[-1].ctypes.data)
    for s in range(done, len(rows)):
        shared = np.int64(rows[s].ctypes.data), np.int64(parameters[s].ctypes.data)
        for lo in range(0, chances.shape[2], width):
            count = _gather(stored, first_row + s, shifts[s + 1], lo, work)
            padded = -(-count // LANES) * LANES
            if call_kernel(address, (state, width, alive, padded, 0, 0, *shared, tables)):
                return s
            for k in range(PARTNERS):
                _round(chances[s + 1, k, lo:], work[k - PARTNERS - 1, :count])
    return len(rows)
