"""A discrete model on finitely many states, run from its matrices."""

import numpy as np

from discretization.discrete.matrices import Matrices
from discretization.discrete.model import DiscreteModel
from discretization.formulas.context import Context, Value
from discretization.formulas.initial import Initial


def cumulative_table(probabilities: np.ndarray) -> np.ndarray:
    """For `draw_index`: running sums along the last axis, padded to a power of two."""
    sums = np.cumsum(probabilities, axis=-1)
    sums = np.where(sums < sums[..., -1:], sums, 2.0)  # rounding must not reach an impossible state
    padding = (1 << (sums.shape[-1] - 1).bit_length()) - sums.shape[-1]
    return np.pad(sums, [(0, 0)] * (sums.ndim - 1) + [(0, padding)], constant_values=2.0)


def draw_index(table: np.ndarray, row: tuple[Value, ...], context: Context) -> Value:
    """Draw from one row of a `cumulative_table`, by a binary search without branches."""
    index: Value = 0.0
    uniform, stride = context.rng.random(), table.shape[-1]
    while stride := stride // 2:
        index = index + np.where(uniform < context.take(table, *row, index + stride - 1), 0, stride)
    return np.reshape(index, 1)


class FromMatrices(DiscreteModel):
    """What `DiscreteModel.from_matrices` returns."""

    def __init__(self, matrices: Matrices) -> None:
        super().__init__(0, lambda x: x)
        self.matrices, self.horizon = matrices, matrices.horizon
        if matrices.potential.ndim == 2:
            self.potentials_given = len(matrices.potential)
        starts, moves = cumulative_table(matrices.initial), cumulative_table(matrices.transition)
        with np.errstate(divide="ignore"):
            log_moves, log_potential = np.log(matrices.transition), np.log(matrices.potential)

        def row(table: np.ndarray, steady_axes: int, x: Value, context: Context) -> tuple:
            return (x[0],) if table.ndim == steady_axes else (context.t, x[0])

        self.start = Initial(0)
        self.start.n_states = matrices.n_states
        self.start.formula = lambda x, context: draw_index(starts, (), context)
        self.move = lambda x, context: draw_index(moves, row(moves, 2, x, context), context)
        self.log_weight = lambda x, following, context: context.take(
            log_potential, *row(log_potential, 1, x, context)
        )
        self.log_density = lambda x, following, context: context.take(
            log_moves, *row(log_moves, 2, x, context), following[0]
        )
