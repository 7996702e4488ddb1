"""One steered step: the model's own graph, with other values put in for its normal draws.

The step ends at F(x, z), for standard normals z, where the look-ahead is c exp(-|A F - b|^2 / 2).
With F linear in z, each particle with its own slope, that is psi(z) = c exp(-|u - G z|^2 / 2).
The draw is from the density proportional to

    normal(z) (UNSTEERED + (1 - UNSTEERED) psi(z)),

a mixture of the plain draw and of a Gaussian. Its mass h(x) multiplies the weight before selection,
and the move divides the weight by the bracket. As psi has mean 1 under the prediction, about the
share UNSTEERED of the particles go their own way. They carry the prediction itself, for reports on
the way, and they find whatever the linearisation overlooks.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from discretization.context import Context, Field, Value
from discretization.stages import SILENTLY, SUDDENLY, Stage, Visits
from moran.compiler.derivatives import NotDifferentiable, forward
from moran.compiler.graph import (
    ONE,
    ZERO,
    Node,
    apply,
    constant_word,
    in_order,
    input_node,
    rebuild,
    select,
    substitute,
)
from moran.compiler.staging.context import real_nodes, shaped
from moran.estimators.steering.records import MEDIAN_WORD, Detour

UNSTEERED = 0.2
Move = Callable[[Value, Context], tuple[Value, Value]]
Vector = Sequence[Node]


def detour_of(move: Stage, steps: np.ndarray, ahead: np.ndarray) -> Detour:
    def look_ahead(x: Value, context: Context) -> tuple[Value, Value]:
        aim = _Aim.of(move.apply, x, context)
        return x, shaped([_log_mixture(aim.log_scale + aim.log_mean)], ())

    def tilted(x: Value, context: Context) -> tuple[Value, Value]:
        aim = _Aim.of(move.apply, x, context)
        return aim.step(aim.log_scale, context)

    return Detour(
        Visits(Stage(look_ahead, SUDDENLY), steps, ahead),
        Visits(Stage(tilted, SILENTLY, moves=True), steps, ahead),
    )


def opening_of(draw: Field, factor: np.ndarray) -> Visits:
    """The first state as a steered step from nowhere, for which h is exactly 1."""

    def tilted(x: Value, context: Context) -> tuple[Value, Value]:
        aim = _Aim.of(lambda x, context: (draw(x, context), 0.0), x, context)
        return aim.step(-aim.log_mean, context)

    return Visits(Stage(tilted, SILENTLY), np.zeros(1, int), np.append(factor, 0.0)[None])


@dataclass(frozen=True)
class _Aim:
    """A traced step, and what the look-ahead in `context.datum` makes of it."""

    results: Vector  # the next state, and then the step's own gain in log-weight
    normals: Vector
    gap: Vector  # u
    slopes: Sequence[Vector]  # G
    root: Sequence[Vector]  # the lower triangle C, with C C' = I + G G'
    white_gap: Vector  # C^-1 u
    log_scale: Node  # log c
    log_mean: Node  # of psi / c

    @classmethod
    def of(cls, move: Move, x: Value, context: Context) -> "_Aim":
        before, size = context.rng.position, len(x)
        following, gain = move(x, context)
        after, results = context.rng.position, [*real_nodes(following), *real_nodes(gain)]
        used = set(in_order(results[:size]))
        normals = [z for k in range(before[0], after[0]) if (z := input_node("normal", k)) in used]
        # Where the step would go without noise. It is never taken, so it need pass no check.
        quiet = dict.fromkeys(normals, ZERO)
        median = constant_word(MEDIAN_WORD)
        quiet |= {input_node("word", k): median for k in range(before[1], after[1])}
        ends = _unchecked(results[:size])
        centre = substitute(ends, quiet)
        columns = [substitute(_slope(ends, z), quiet) for z in normals]

        *entries, log_scale = real_nodes(context.datum)
        rows = [entries[k : k + size + 1] for k in range(0, len(entries), size + 1)]
        gap = [row[size] - _dot(row, centre) for row in rows]
        slopes = [[_dot(row, column) for column in columns] for row in rows]
        root = _root(slopes)
        white_gap = _solve(root, gap)
        log_mean = -0.5 * _dot(white_gap, white_gap)
        log_mean -= sum((apply("log", row[-1]) for row in root), ZERO)
        return cls(results, normals, gap, slopes, root, white_gap, log_scale, log_mean)

    def step(self, log_scale: Node, context: Context) -> tuple[Value, Value]:
        log_psi = log_scale + self.log_mean
        uniform = real_nodes(context.rng.random())[0]
        stays = apply("exp", np.log(UNSTEERED) - _log_mixture(log_psi))
        goes = (stays <= uniform) & (log_psi > -np.inf)
        # z + G' C'^-1 (C^-1 u - (C + I)^-1 G z) has the law of z given psi, with no other root.
        raised = [[*row[:-1], row[-1] + 1] for row in self.root]
        noise = _solve(raised, [_dot(row, self.normals) for row in self.slopes])
        pull = _solve_transposed(self.root, [a - b for a, b in zip(self.white_gap, noise)])
        drawn = [
            select(goes, z + _dot(pull, column), z)
            for z, column in zip(self.normals, zip(*self.slopes))
        ]
        left = [u - _dot(row, drawn) for u, row in zip(self.gap, self.slopes)]
        reached = select(log_psi > -np.inf, log_scale - 0.5 * _dot(left, left), -np.inf)
        *following, gain = substitute(self.results, dict(zip(self.normals, drawn)))
        return shaped(following, (len(following),)), shaped([gain - _log_mixture(reached)], ())


def _log_mixture(log_psi: Node) -> Node:
    """log(UNSTEERED + (1 - UNSTEERED) psi), with NaN for psi = 0."""
    odds = select(log_psi > -np.inf, log_psi + np.log(1 / UNSTEERED - 1), -np.inf)
    softened = apply("log", 1 + apply("exp", -abs(odds)))
    return select(odds > 0, odds, ZERO) + softened + np.log(UNSTEERED)


def _unchecked(roots: Vector) -> list[Node]:
    new: dict[Node, Node] = {}
    for node in in_order(roots):
        args = [new[arg] for arg in node.args]
        new[node] = args[0] if node.op == "check" else rebuild(node, args)
    return [new[root] for root in roots]


def _slope(ends: Vector, normal: Node) -> list[Node]:
    try:
        return forward(ends, {normal: ONE})
    except NotDifferentiable:  # that draw is then left as it is
        return [ZERO] * len(ends)


def _dot(first: Vector, second: Vector) -> Node:
    terms = [a * b for a, b in zip(first, second) if a is not ZERO and b is not ZERO]
    return sum(terms[1:], terms[0]) if terms else ZERO


def _root(slopes: Sequence[Vector]) -> list[list[Node]]:
    root: list[list[Node]] = []
    for i, own in enumerate(slopes):
        row = _solve(root, [_dot(own, other) for other in slopes[:i]])
        excess = _dot(own, own) - _dot(row, row)
        root.append([*row, apply("sqrt", 1 + select(excess < 0, ZERO, excess))])
    return root


def _solve(lower: Sequence[Vector], vector: Vector) -> list[Node]:
    solved: list[Node] = []
    for row, entry in zip(lower, vector):
        solved.append((entry - _dot(row, solved)) * (1 / row[-1]))
    return solved


def _solve_transposed(lower: Sequence[Vector], vector: Vector) -> list[Node]:
    order = range(len(lower) - 1, -1, -1)
    flipped = [[lower[j][i] for j in order if j >= i] for i in order]
    return _solve(flipped, vector[::-1])[::-1]
