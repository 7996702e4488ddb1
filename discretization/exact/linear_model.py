"""The linear diffusion with a Gaussian start that every Gaussian reference takes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from discretization.checks import Array, finite_array
from discretization.exact.series import square_of


@dataclass(frozen=True, eq=False, init=False)
class LinearModel:
    """dX = (drift X + offset) dt + diffusion dW, started from Normal(mean, covariance).

    The state is a scalar when every argument is a number, and a vector otherwise.

    Args:
        drift: A (d, d) matrix, its diagonal, or a multiple of the identity.
        diffusion: A (d, m) matrix, a vector of independent noises, or a multiple of the identity.
        mean: The starting mean.
        covariance: The starting covariance, in the forms of `drift`; 0 starts from a point.
        offset: The constant part of the drift.

    Attributes:
        spread: The (d, d) covariance of the noise per unit time.
        scalar: Whether results leave out the `component` dimension.
    """

    drift: Array
    spread: Array
    mean: Array
    covariance: Array
    offset: Array
    scalar: bool

    def __init__(
        self,
        drift: ArrayLike,
        diffusion: ArrayLike,
        mean: ArrayLike = 0.0,
        covariance: ArrayLike = 0.0,
        offset: ArrayLike = 0.0,
    ) -> None:
        given = {
            "drift": finite_array("drift", drift),
            "mean": finite_array("mean", mean),
            "covariance": finite_array("covariance", covariance),
            "offset": finite_array("offset", offset),
            "diffusion": finite_array("diffusion", diffusion),
        }
        sizes = [len(array) for array in given.values() if array.ndim]
        size = sizes[0] if sizes else 1
        fields = {
            "drift": _expanded("drift", given["drift"], (size, size)),
            "spread": square_of("diffusion", diffusion, size),
            "mean": _expanded("mean", given["mean"], (size,)),
            "covariance": _expanded("covariance", given["covariance"], (size, size)),
            "offset": _expanded("offset", given["offset"], (size,)),
        }
        _check_covariance(fields["covariance"])
        for name, array in fields.items():
            array.flags.writeable = False
            object.__setattr__(self, name, array)
        object.__setattr__(self, "scalar", not sizes)

    @property
    def dimension(self) -> int:
        """The number of components of the state."""
        return len(self.mean)

    def extended(self, n_more: int = 0) -> tuple[Array, Array, Array, Array]:
        """Drift, spread, mean and covariance of (X, 1, 0, ..., 0), with `n_more` constant zeros."""
        size, padding = self.dimension, (0, 1 + n_more)
        drift, mean = np.pad(self.drift, padding), np.pad(self.mean, padding)
        drift[:size, size] = self.offset
        mean[size] = 1.0
        return drift, np.pad(self.spread, padding), mean, np.pad(self.covariance, padding)

    def sensor_matrix(self, sensor: ArrayLike, n_channels: int) -> Array:
        """C in H(x) = Cx, from a matrix, its only row or column, or a multiple of the identity."""
        array, shape = finite_array("sensor", sensor), (n_channels, self.dimension)
        if array.ndim == 0 and n_channels == self.dimension:
            return array * np.eye(n_channels)
        if array.shape == shape or (1 in shape and array.shape == (max(shape),)):
            return array.reshape(shape)
        raise ValueError(
            f"sensor must have shape {shape}, a row for each channel of data and a column for "
            f"each component of the state; got shape {array.shape}"
        )

    def moments(
        self, times: Array, laws: Sequence[tuple[Array, Array]], suffix: str = ""
    ) -> xr.Dataset:
        """Label a (mean, covariance) per time, dropping the coordinates that `extended` added."""
        size = self.dimension
        means = np.array([mean[:size] for mean, _ in laws])
        covariances = np.array([covariance[:size, :size] for _, covariance in laws])
        result = xr.Dataset(
            {
                f"x_mean{suffix}": (("time", "component"), means),
                f"x_variance{suffix}": (("time", "component"), np.einsum("tii->ti", covariances)),
            },
            {"time": times},
        )
        if self.scalar:
            return result.squeeze("component")
        result[f"x_covariance{suffix}"] = ("time", "component", "component_other"), covariances
        return result


def require_linear(model: object) -> None:
    """Refuse any other kind of model, such as the one given to a particle call."""
    if not isinstance(model, LinearModel):
        raise TypeError(
            f"model must be a LinearModel, got a {type(model).__name__}; restate its coefficients "
            "as LinearModel(drift, diffusion, mean, covariance)"
        )


def _expanded(name: str, array: Array, shape: tuple[int, ...]) -> Array:
    if array.shape == shape:
        return array
    if array.shape not in ((), shape[:1]):
        raise ValueError(
            f"{name} must be a number or have shape {shape}, as the state has {shape[0]} "
            f"components; got shape {array.shape}"
        )
    return array * (np.eye(shape[0]) if len(shape) == 2 else np.ones(shape))


def _check_covariance(covariance: Array) -> None:
    rounding = 1e-10 * np.abs(covariance).max()
    lopsided = np.abs(covariance - covariance.T).max() > rounding
    if lopsided or np.linalg.eigvalsh(covariance).min() < -rounding:
        raise ValueError(
            f"covariance must be symmetric and positive semi-definite, got {covariance.tolist()}"
        )
