"""The Feynman-Kac flow and spectrum of a finite chain in continuous time."""

from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from discretization.checks import Array, finite_array, refuse_entries
from discretization.discrete.matrices import SUM_TOLERANCE, checked_law, state_values
from discretization.exact.finite_kernel import FiniteKernel
from discretization.exact.flow import labelled_laws
from discretization.exact.series import check_dt, checked_times, count_steps
from discretization.exact.spectrum import labelled_spectrum, top_eigenvectors

# Every reference here multiplies dense matrices.
MAX_STATES = 4096


def chain_flow(
    generator: ArrayLike,
    initial: ArrayLike,
    times: ArrayLike,
    *,
    potential: Any = 0.0,
    dt: float | None = None,
) -> xr.Dataset:
    """The law of a chain weighted by exp(-int V ds), from time 0.

    Args:
        generator: The rate matrix, dense or sparse, of at most 4,096 states.
        initial: The starting probabilities.
        times: When to report; they are sorted.
        potential: V, as values by state or a function of the state index. For killing at a
            boundary, leave the dead states out and add the rate of entering them to V.
        dt: If given, V is read at the left point of the fewest equal steps no longer than this.
            The chain still moves exactly.

    Returns:
        `eta` over `time` and `state`, with `log_z` and the `x_mean` and `x_variance` of the index.
    """
    rates, law = checked_chain(generator, initial)
    values = state_values("potential", potential, len(law))
    check_dt(dt)
    stamps = np.unique(checked_times("times", times, 0))
    kernel = lru_cache(16)(lambda gap: chain_kernel(rates, values, gap, dt))
    laws, terms = [], []
    for gap in np.diff(stamps, prepend=0):
        law, term = kernel(gap).apply(law)
        laws.append(law)
        terms.append(term)
    return labelled_laws(stamps, np.array(laws)).assign(log_z=("time", np.cumsum(terms)))


def chain_spectrum(generator: ArrayLike, initial: ArrayLike, *, potential: Any = 0.0) -> xr.Dataset:
    """The long-run limit of `chain_flow`.

    Returns:
        `eigenvalue` = -lim log(Z_t) / t, `eigenfunction`, `yaglom` and `h_stationary`, as
        `exact_spectrum` gives them, and the h-process's rate matrix `h_generator`.
    """
    rates, law = checked_chain(generator, initial)
    values = state_values("potential", potential, len(law))
    # A shift makes the matrix non-negative, with a positive root, and keeps its eigenvectors.
    leaving = values - np.diag(rates)
    shift = leaving.max() + (np.ptp(leaving) or np.abs(rates).max() or 1.0)
    top = top_eigenvectors(rates + np.diag(shift - values), law)
    # The mean of V keeps its digits when the eigenvalue is tiny; the difference would not.
    eigenvalue = shift - top.root if np.isnan(top.left).any() else float(top.left @ values)
    jumps = (rates - np.diag(np.diag(rates))) * np.nan_to_num(top.right)
    jumps /= np.where(top.right > 0, top.right, np.nan)[:, None]
    np.fill_diagonal(jumps, -jumps.sum(axis=1))
    return labelled_spectrum(eigenvalue, top).assign(h_generator=(("state", "state_other"), jumps))


def chain_kernel(rates: Array, potential: Array, gap: float, dt: float | None) -> FiniteKernel:
    """What the weighted chain does in `gap`: exactly, or with V at the left point of each step."""
    if dt is None or gap == 0:
        return FiniteKernel.exponential(rates, potential, gap)
    count = count_steps(gap, dt)
    move = FiniteKernel.exponential(rates, 0 * potential, gap / count).move
    return FiniteKernel(-potential * gap / count, move).repeated(count)


def checked_chain(generator: Any, initial: ArrayLike) -> tuple[Array, Array]:
    """A dense rate matrix and a starting law of the same size."""
    law = checked_law(initial)
    if len(law) > MAX_STATES:
        raise ValueError(f"an exact chain may have at most {MAX_STATES} states, got {len(law)}")
    rates = finite_array("generator", generator)
    if rates.shape != (len(law), len(law)):
        raise ValueError(
            f"generator must have shape ({len(law)}, {len(law)}), as initial has {len(law)} "
            f"states; got shape {rates.shape}"
        )
    jumps = rates - np.diag(np.diag(rates))
    refuse_entries("generator", rates, jumps < 0, "non-negative off its diagonal", "give a rate")
    wrong = np.abs(rates.sum(axis=1)) > SUM_TOLERANCE * jumps.sum(axis=1)
    if wrong.any():
        raise ValueError(
            f"each row of generator must sum to zero, but row {wrong.argmax()} sums to "
            f"{rates[wrong.argmax()].sum():.10g}; put minus the total rate on the diagonal"
        )
    return jumps - np.diag(jumps.sum(axis=1)), law
