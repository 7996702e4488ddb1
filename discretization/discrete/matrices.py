"""A finite Feynman-Kac model as arrays: the form in which exact answers can be computed.

The states are 0..S-1. Step n weighs X_n by G_n and then moves it to X_{n+1}, so a model with T
transition matrices reaches time T.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from discretization.checks import Array, check_whole_number, finite_array, refuse_entries

# Wide enough for probabilities stored in single precision; rows are then rescaled exactly.
SUM_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Matrices:
    """The starting law, transitions and potentials of a finite model. Build it with `checked`.

    Attributes:
        initial: The law of X_0, of shape (S,).
        transition: Shape (S, S), or (T, S, S) where entry n takes X_n to X_{n+1}.
        potential: G_n itself, not its logarithm, of shape (S,) or (T, S).
    """

    initial: Array
    transition: Array
    potential: Array

    @classmethod
    def checked(
        cls, initial: ArrayLike, transition: ArrayLike, potential: ArrayLike = 1.0
    ) -> "Matrices":
        """Check the three arrays and keep read-only copies.

        Args:
            initial: The probability of each state at time 0.
            transition: One stochastic matrix, dense or sparse, or a stack of T dense ones.
            potential: A number, a value per state, or a row of values per step. Beside T
                transitions it may have T + 1 rows; the last serves the updated law at time T.

        Raises:
            ValueError: If a shape is wrong, an entry is negative or not finite, or a law does
                not sum to one.
        """
        start = checked_law(initial)
        n_states = len(start)
        moves = finite_array("transition", transition)
        if moves.ndim not in (2, 3) or moves.shape[-2:] != (n_states, n_states) or not moves.size:
            raise ValueError(
                f"transition must have shape ({n_states}, {n_states}), or (T, {n_states}, "
                f"{n_states}) with a matrix per step, as initial has {n_states} states; "
                f"got shape {moves.shape}"
            )
        moves = _normalised("transition", moves)
        weights = _checked_potential(potential, n_states)
        if moves.ndim == 3 and weights.ndim == 2 and len(weights) - len(moves) not in (0, 1):
            raise ValueError(
                f"potential has {len(weights)} rows but transition has {len(moves)} matrices; "
                f"give potential {len(moves)} rows, or {len(moves) + 1} to weigh the last state too"
            )
        for array in (start, moves, weights):
            array.flags.writeable = False
        return cls(start, moves, weights)

    @property
    def n_states(self) -> int:
        """The number of states, S."""
        return len(self.initial)

    @property
    def horizon(self) -> int | None:
        """The number of steps the arrays describe, or None if they do not depend on time."""
        if self.transition.ndim == 3:
            return len(self.transition)
        return len(self.potential) if self.potential.ndim == 2 else None

    def transition_at(self, n: int) -> Array:
        """The matrix that takes X_n to X_{n+1}."""
        return (
            self.transition if self.transition.ndim == 2 else _at("transition", self.transition, n)
        )

    def potential_at(self, n: int) -> Array:
        """G_n, by state."""
        return self.potential if self.potential.ndim == 1 else _at("potential", self.potential, n)


class FiniteModel(Protocol):
    """A model that may know its matrices, as one from `DiscreteModel.from_matrices` does."""

    @property
    def matrices(self) -> Matrices | None: ...


def matrices_of(model: FiniteModel, n_steps: int = 0) -> Matrices:
    """The matrices of `model`, refused unless it has some and they reach time `n_steps`."""
    matrices = getattr(model, "matrices", None)
    if not isinstance(matrices, Matrices):
        raise TypeError(
            f"model must be a finite model with known matrices, got a {type(model).__name__} "
            "without them; build it with DiscreteModel.from_matrices"
        )
    check_whole_number("n_steps", n_steps, least=0)
    if matrices.horizon is not None and n_steps > matrices.horizon:
        raise ValueError(
            f"n_steps must be at most {matrices.horizon}, the number of steps that the model's "
            f"time-dependent matrices describe; got {n_steps}"
        )
    return matrices


def checked_law(initial: ArrayLike) -> Array:
    """The starting probabilities of a finite chain."""
    law = finite_array("initial", initial)
    if law.ndim != 1 or not law.size:
        raise ValueError(
            f"initial must be a vector with a probability per state, got shape {law.shape}; "
            "to start in state k of S, pass np.eye(S)[k]"
        )
    return _normalised("initial", law)


def state_values(name: str, f: Any, n_states: int) -> Array:
    """`f` as a vector: it is given by state, as a constant, or as a function of the state index."""
    values = finite_array(name, [f(x) for x in range(n_states)] if callable(f) else f)
    if values.shape not in ((), (n_states,)):
        raise ValueError(
            f"{name} must give one number for each of the {n_states} states, "
            f"got shape {values.shape}"
        )
    return np.broadcast_to(values, n_states)


def _normalised(name: str, laws: Array) -> Array:
    refuse_entries(name, laws, laws < 0, "non-negative", "give probabilities, not rates or logs")
    sums = laws.sum(axis=-1, keepdims=True)
    wrong = np.abs(sums[..., 0] - 1) > SUM_TOLERANCE
    if not wrong.any():
        return laws / sums
    if laws.ndim == 1:
        raise ValueError(
            f"{name} must sum to one, but sums to {sums[0]:.10g}; divide it by its sum"
        )
    row = tuple(int(i) for i in np.argwhere(wrong)[0])
    transposed = np.allclose(laws.sum(axis=-2), 1)
    remedy = (
        "its columns do, so transpose it: row x is the law of the state that follows x"
        if transposed
        else "divide each row by its sum, and multiply potential by the sums if they are weights"
    )
    raise ValueError(
        f"each row of {name} must sum to one, but {name}{list(row)} sums to "
        f"{sums[row][0]:.10g}; {remedy}"
    )


def _checked_potential(potential: ArrayLike, n_states: int) -> Array:
    weights = finite_array("potential", potential)
    remedy = "give G itself, so np.exp of a log-potential"
    refuse_entries("potential", weights, weights < 0, "non-negative", remedy)
    if weights.ndim == 0:
        return np.full(n_states, weights)
    if weights.ndim > 2 or weights.shape[-1] != n_states or not weights.size:
        raise ValueError(
            f"potential must be a number, or have shape ({n_states},), or (T, {n_states}) with a "
            f"row per step; got shape {weights.shape}"
        )
    return weights


def _at(name: str, stack: Array, n: int) -> Array:
    if not 0 <= n < len(stack):
        raise ValueError(f"{name} is given for steps 0 to {len(stack) - 1}, not for step {n}")
    return stack[n]
