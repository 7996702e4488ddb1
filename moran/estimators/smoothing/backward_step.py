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
from moran.estimators.ancestry.lineage import Slot, compiled, copy
from moran.estimators.weights import shares

CANDIDATES = 1 + PARTNERS


class BackwardStep:
    """Carries weights and paths back through stored populations.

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

    def sweep(
        self,
        first_step: int,
        history: tuple[np.ndarray, ...],
        paths: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        """Go back through a stretch of steps, from its last.

        Args:
            first_step: The step of the grid at which it starts.
            history: The states reached and the states left, each (rows, steps, n); then by step
                the log-weights, parents and `straight`. The last log-weights must have been
                replaced by smoothed weights, and the others are then replaced in turn.
            paths: By step, the slots on each path. The last row is given.
            rng: For the partners and the paths.
        """
        n, step = history[2].shape[1], len(paths) - 2
        rows = self.clock(first_step + np.arange(len(paths)))
        work = aligned((self.n_inputs + PARTNERS + 1, -(-n // LANES) * LANES), float)
        work[-1] = -np.inf  # the kernel passes over particles that have no weight to hand back
        shifts = rng.integers(n, size=(len(paths), PARTNERS))
        kernel, (_, left, log_weights, *_) = self.code.kernel, history
        code = (kernel.address, kernel.tables.ctypes.data) if kernel else (0, 0)
        parameters = np.zeros((len(paths), len(self.code.parameters) + len(self.law.features)))
        parameters[:, : len(self.code.parameters)] = self.code.parameters
        for s in range(len(paths) - 1 if self.law.features else 0):
            self._add_means(parameters[s], rows[s], left[:, s], shares(log_weights[s]))
        arguments = (*code, parameters, rows, *history, shifts, paths, work, rng)
        solved = False
        while (step := _sweep(step, solved, *arguments)) >= 0:
            # It holds plain Python, or a check failed, which now raises its error.
            if self.program.takes_law:
                space = self.staging.space
                current_law.set(Law(space, left[: space.size, step], shares(log_weights[step])))
            alive, update, solved = work[-1] > -np.inf, self.code.update, True
            read = _reader(work, rows[step], parameters[step])
            for k, chance in zip(update.rows, update.evaluate(read, alive)):
                np.copyto(work[k], chance, where=alive)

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
def _sweep(
    step: int,
    solved: bool,
    address: int,
    tables: int,
    parameters: np.ndarray,
    rows: np.ndarray,
    reached: np.ndarray,
    left: np.ndarray,
    weights: np.ndarray,
    parents: np.ndarray,
    straight: np.ndarray,
    shifts: np.ndarray,
    paths: np.ndarray,
    work: np.ndarray,
    rng: np.random.Generator,
) -> int:
    """Returns -1 at the end, or a step whose chances Python must put in `work`."""
    n, padded, first = weights.shape[1], work.shape[1], len(work) - 1 - PARTNERS
    size, same = (first - CANDIDATES) // (CANDIDATES + 1), np.arange(n).astype(Slot)
    for s in range(step, -1, -1):
        parent, later, earlier = (
            same if straight[s + 1] else parents[s + 1],
            weights[s + 1],
            weights[s],
        )
        if not (solved and s == step):
            for row in range(size + 1):
                source, own = left[row, s] if row < size else earlier, work[size + row]
                for i in range(n):
                    own[i] = source[parent[i]]
                for k in range(PARTNERS):  # the partner of i is `shift` places further round
                    target, shift = work[size + (k + 1) * (size + 1) + row], shifts[s, k]
                    copy(target, source[shift:], n - shift)
                    copy(target[n - shift :], source, shift)
                if row < size:
                    copy(work[row], reached[row, s + 1], n)
            alive = work[-1]
            for i in range(n):
                alive[i] = 0.0 if later[i] > 0 else -np.inf
            state, flags = np.int64(work.ctypes.data), np.int64(alive.ctypes.data)
            shared = np.int64(rows[s].ctypes.data), np.int64(parameters[s].ctypes.data)
            call = (state, padded, flags, padded, 0, 0, shared[0], shared[1], tables)
            if address == 0 or call_kernel(address, call):
                return s
        for m in range(paths.shape[1]):
            slot, u = np.int64(paths[s + 1, m]), rng.random()
            chosen = np.int64(parent[slot])
            for k in range(PARTNERS):
                partner = slot + shifts[s, k]
                taken = (u >= 0) & (u < work[first + k, slot])
                chosen = partner - n * (partner >= n) if taken else chosen
                u -= work[first + k, slot]
            paths[s, m] = chosen
        earlier[:], kept = 0.0, work[0]
        copy(kept, later, n)
        for k in range(PARTNERS):
            shift, chance = shifts[s, k], work[first + k]
            _give(earlier[shift:], kept, later, chance, n - shift)
            _give(earlier, kept[n - shift :], later[n - shift :], chance[n - shift :], shift)
        for i in range(n):
            earlier[parent[i]] += max(kept[i], 0.0)
    return -1


@compiled
def _give(
    target: np.ndarray, kept: np.ndarray, weight: np.ndarray, chance: np.ndarray, count: int
) -> None:
    for i in range(count):
        target[i] += weight[i] * chance[i]
        kept[i] -= weight[i] * chance[i]
