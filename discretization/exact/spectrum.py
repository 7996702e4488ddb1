"""The top eigenvalue of a finite model, with its two eigenvectors and the h-process.

The states fall into classes that reach one another. Each class has a positive top root, and Z
grows at the largest root among the classes that the starting law can reach. If one class holds
that root alone, the eigenvectors are unique; if the class is aperiodic too, the flow converges.
"""

import warnings
from typing import NamedTuple

import numpy as np
import xarray as xr

from discretization.checks import Array
from discretization.discrete.matrices import FiniteModel, matrices_of
from discretization.exact.finite_kernel import FiniteKernel, log_of, nan_if_extinct, reweighted

MAX_DOUBLINGS = 100
TIED_ROOTS = 1e-12


class DegenerateSpectrumWarning(UserWarning):
    """The flow dies out, cycles, or has no single long-run law."""


class TopEigenvectors(NamedTuple):
    """A top root, its left eigenvector (a law), and its right one (of mean 1 under that law)."""

    root: float
    left: Array
    right: Array


def exact_spectrum(model: FiniteModel) -> xr.Dataset:
    """The long-run behaviour of a finite model whose matrices do not depend on time.

    Args:
        model: A model from `DiscreteModel.from_matrices`.

    Returns:
        `eigenvalue` = -lim log(Z_n) / n, minus the log of the top root of diag(G) M among the
        states that the starting law can reach; `yaglom`, the limit of eta_n; the right
        `eigenfunction` h, with mean 1 under `yaglom`; the h-process's `h_transition`, from `state`
        to `state_other`; and its stationary law `h_stationary`. What is undefined is NaN: a row of
        `h_transition` where Mh = 0, or h at a state that leads to faster growth than the start.

    Warns:
        DegenerateSpectrumWarning: If the model is periodic, when `yaglom` is a fixed point that
            eta_n may cycle round. Also if it dies out, or if several classes of states share the
            top root; then only `eigenvalue` is given.
    """
    matrices = matrices_of(model)
    if matrices.horizon is not None:
        raise ValueError(
            f"model must not depend on time to have a spectrum, but its matrices describe "
            f"{matrices.horizon} steps; give one transition and one potential, or use exact_flow"
        )
    scale = matrices.potential.max() or 1.0
    weighted = (matrices.potential / scale)[:, None] * matrices.transition
    top = top_eigenvectors(weighted, matrices.initial)
    moves, _ = reweighted(matrices.transition, log_of(np.nan_to_num(top.right)))
    moves[np.isnan(top.right)] = 0
    eigenvalue = -(log_of(np.array(top.root)) + np.log(scale))
    return labelled_spectrum(float(eigenvalue), top).assign(
        h_transition=(("state", "state_other"), nan_if_extinct(moves))
    )


def labelled_spectrum(eigenvalue: float, top: TopEigenvectors) -> xr.Dataset:
    """The variables that discrete and continuous time share."""
    states = np.arange(len(top.left))
    return xr.Dataset(
        {
            "eigenvalue": eigenvalue,
            "eigenfunction": ("state", top.right),
            "yaglom": ("state", top.left),
            "h_stationary": ("state", np.where(top.left == 0, 0, top.left * top.right)),
        },
        {"state": states, "state_other": states},
    )


def top_eigenvectors(matrix: Array, initial: Array) -> TopEigenvectors:
    """The top root of a non-negative matrix as seen from `initial`, with its eigenvectors."""
    from scipy.sparse.csgraph import connected_components

    links = matrix > 0
    n_classes, labels = connected_components(links, connection="strong")
    members = [labels == label for label in range(n_classes)]
    tops = [_irreducible_top(matrix[np.ix_(inside, inside)]) for inside in members]
    roots = np.array([top.root for top in tops])[labels]
    reachable = _reached(links, initial > 0)
    root = roots[reachable].max()
    as_fast = roots >= root * (1 - TIED_ROOTS)
    leaders = np.unique(labels[as_fast & reachable])
    left, right = np.full((2, len(matrix)), np.nan)
    if root == 0 or len(leaders) > 1:
        cause = (
            f"{len(leaders)} classes of states share the top eigenvalue"
            if root
            else "every path meets a zero potential"
        )
        _warn(f"{cause}, so there is no single Yaglom limit or h-process and they are NaN")
        return TopEigenvectors(root, left, right)

    core, top = members[leaders[0]], tops[leaders[0]]
    if (period := _period(links[np.ix_(core, core)])) > 1:
        _warn(f"the model has period {period}, so eta_n may cycle round yaglom and not tend to it")
    left = _extended(matrix.T, root, core, top.left, _reached(links, core) & ~core)
    faster = _reached(links.T, as_fast & ~core)
    right = _extended(matrix, root, core, top.right, _reached(links.T, core) & ~core & ~faster)
    left /= left.sum()
    right /= left @ right
    right[faster] = np.nan
    return TopEigenvectors(root, left, right)


def _irreducible_top(matrix: Array) -> TopEigenvectors:
    """Square the matrix until its rows agree.

    A general eigensolver can lose every digit on a chain with a strong drift; this cannot, as it
    never subtracts.
    """
    if len(matrix) == 1:
        return TopEigenvectors(matrix.item(), np.ones(1), np.ones(1))
    # Adding about the root to the diagonal breaks any period and keeps the eigenvectors.
    rough_root = np.exp(FiniteKernel.of(matrix).repeated(64).log_weights.max() / 64)
    power = FiniteKernel.of(matrix + rough_root * np.eye(len(matrix)))
    for _ in range(MAX_DOUBLINGS):
        settled = np.allclose(power.move, power.move[0], rtol=1e-8, atol=1e-200)
        power = power.then(power)
        power = FiniteKernel(power.log_weights - power.log_weights.max(), power.move)
        if settled:
            break
    left = power.move[0]
    return TopEigenvectors(float(left @ matrix.sum(axis=1)), left, np.exp(power.log_weights))


def _extended(
    matrix: Array, root: float, core: np.ndarray, on_core: Array, rest: np.ndarray
) -> Array:
    """The right eigenvector that equals `on_core` there and is zero outside `core` and `rest`."""
    vector = np.zeros(len(matrix))
    vector[core] = on_core
    resolvent = root * np.eye(int(rest.sum())) - matrix[np.ix_(rest, rest)]
    vector[rest] = np.abs(np.linalg.solve(resolvent, matrix[np.ix_(rest, core)] @ on_core))
    return vector


def _distances(links: np.ndarray, sources: np.ndarray) -> Array:
    from scipy.sparse.csgraph import dijkstra

    return dijkstra(links, indices=np.flatnonzero(sources), unweighted=True, min_only=True)


def _reached(links: np.ndarray, sources: np.ndarray) -> np.ndarray:
    return np.isfinite(_distances(links, sources)) if sources.any() else sources


def _period(links: np.ndarray) -> int:
    """The greatest common divisor of the lengths of the cycles in one class of states."""
    levels = _distances(links, np.arange(len(links)) == 0).astype(int)
    sources, targets = np.nonzero(links)
    return int(np.gcd.reduce(levels[sources] + 1 - levels[targets]))


def _warn(message: str) -> None:
    warnings.warn(message, DegenerateSpectrumWarning, stacklevel=4)
