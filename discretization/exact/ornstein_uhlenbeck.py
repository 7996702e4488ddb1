"""Closed forms for a scalar linear diffusion weighted by V(x) = quadratic x^2 + linear x.

The Ornstein-Uhlenbeck process dX = -theta X dt + sigma dW is `LinearModel(-theta, sigma)`, and
Brownian motion is `LinearModel(0, 1)`. A Gaussian law stays Gaussian under the weighted flow.
"""

import math

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from discretization.checks import Array, finite_array
from discretization.exact.gaussian_kernel import GaussianKernel, check_scheme, kernel_over
from discretization.exact.linear_model import LinearModel, require_linear
from discretization.exact.series import checked_times, number


def ou_flow(
    model: LinearModel,
    times: ArrayLike,
    *,
    quadratic: float = 0.0,
    linear: float = 0.0,
    dt: float | None = None,
    scheme: str = "euler",
) -> xr.Dataset:
    """The flow from the model's starting law at time 0.

    Args:
        model: A scalar linear diffusion.
        times: When to report; they are sorted.
        quadratic: The coefficient of x^2 in V. It may be negative while Z stays finite.
        linear: The coefficient of x in V.
        dt: If given, each gap between `times` is crossed in the fewest equal steps no longer
            than this. Otherwise time is continuous.
        scheme: `"euler"`, with V at the left point, or `"heun"`, with the trapezoid rule.

    Returns:
        `log_z`, `x_mean` and `x_variance` over `time`.
    """
    curvature = _curvature(model, quadratic, linear, dt, scheme)
    stamps = np.unique(checked_times("times", times, 0))
    drift, spread, mean, covariance = model.extended()
    laws, terms = [], []
    for gap in np.diff(stamps, prepend=0):
        kernel = kernel_over(gap, drift, spread, curvature, dt, scheme)
        mean, covariance, term = kernel.apply(mean, covariance)
        laws.append((mean, covariance))
        terms.append(term)
    return model.moments(stamps, laws).assign(log_z=("time", np.cumsum(terms)))


def ou_semigroup(
    model: LinearModel,
    x: ArrayLike,
    t: ArrayLike,
    *,
    power: int = 0,
    quadratic: float = 0.0,
    linear: float = 0.0,
    dt: float | None = None,
    scheme: str = "euler",
) -> xr.Dataset:
    """P_t^V f(x) = E_x[f(X_t) exp(-int V ds)], for f(x) = x ** power with power 0, 1 or 2.

    The model's starting law is not used. The other keywords are those of `ou_flow`.

    Returns:
        `expectation` over `point` and `time`; a scalar `x` or `t` drops its dimension.
    """
    _curvature(model, quadratic, linear, dt, scheme)
    if power not in (0, 1, 2):
        raise ValueError(f"power must be 0, 1 or 2, got {power!r}")
    points, rows = finite_array("x", x).ravel(), []
    for point in points:
        started = LinearModel(
            model.drift.item(), math.sqrt(model.spread.item()), point, 0.0, model.offset.item()
        )
        flow = ou_flow(started, t, quadratic=quadratic, linear=linear, dt=dt, scheme=scheme)
        moment = flow["x_mean"] ** power + (flow["x_variance"] if power == 2 else 0)
        rows.append(moment * np.exp(flow["log_z"]))
    table = xr.concat(rows, "point").assign_coords(point=points).to_dataset(name="expectation")
    return table.squeeze([name for name, at in (("point", x), ("time", t)) if not np.ndim(at)])


def ou_eigenvalue(
    model: LinearModel,
    *,
    quadratic: float = 0.0,
    linear: float = 0.0,
    dt: float | None = None,
    scheme: str = "euler",
) -> xr.Dataset:
    """The long-run limit of `ou_flow`, with steps of exactly `dt` if that is given.

    Returns:
        `eigenvalue` = -lim log(Z_t) / t, and the `x_mean` and `x_variance` of the
        quasi-stationary law.
    """
    curvature = _curvature(model, quadratic, linear, dt, scheme)
    if dt is None:
        mean, variance = _continuous_limit(model, quadratic, linear)
        eigenvalue = quadratic * (mean**2 + variance) + linear * mean
    else:
        drift, spread, _, _ = model.extended()
        step = kernel_over(dt, drift, spread, curvature, dt, scheme)
        mean, variance = _stepped_limit(step)
        eigenvalue = -step.apply(np.array([mean, 1]), np.diag([variance, 0]))[2] / dt
    return xr.Dataset({"eigenvalue": eigenvalue, "x_mean": mean, "x_variance": variance})


def _continuous_limit(model: LinearModel, quadratic: float, linear: float) -> tuple[float, float]:
    slope, spread = model.drift.item(), model.spread.item()
    gap_squared = slope**2 + 2 * quadratic * spread
    _require_limit(gap_squared > 0 and math.sqrt(gap_squared) > slope)
    variance = spread / (math.sqrt(gap_squared) - slope)
    return (model.offset.item() - variance * linear) / math.sqrt(gap_squared), variance


def _stepped_limit(step: GaussianKernel) -> tuple[float, float]:
    """The fixed point of P -> F^2 P / (1 + J P) + Q, and the mean that goes with it."""
    (slope, offset), (weight, pull) = step.matrix[0], step.information[0]
    spread = step.covariance[0, 0]
    middle = 1 - slope**2 - spread * weight
    discriminant = middle**2 + 4 * weight * spread
    _require_limit(discriminant > 0 and math.sqrt(discriminant) > -middle)
    variance = 2 * spread / (middle + math.sqrt(discriminant))
    _require_limit(1 + weight * variance > abs(slope))
    memory = slope / (1 + weight * variance)
    return (offset - memory * variance * pull) / (1 - memory), variance


def _require_limit(exists: bool) -> None:
    if not exists:
        raise ValueError(
            "the flow has no long-run limit, as neither the drift nor the potential confines it; "
            "raise quadratic, make the drift more negative, or shorten dt"
        )


def _curvature(
    model: LinearModel, quadratic: float, linear: float, dt: float | None, scheme: str
) -> Array:
    """Check the shared arguments, and write 2V as a quadratic form in (x, 1)."""
    require_linear(model)
    check_scheme(dt, scheme)
    if model.dimension != 1:
        raise ValueError(f"model must have a scalar state, got {model.dimension} components")
    return np.array([[2 * number("quadratic", quadratic), number("linear", linear)], [linear, 0]])
