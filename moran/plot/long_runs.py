"""Long-run limits: an eigenvalue as it settles, and a rate function."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from moran.plot.canvas import Z_95, axes_for, legend_above, require

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def eigenvalue(result: xr.Dataset, ax: Axes | None = None) -> Axes:
    """Draw the decay rate of Z as it settles: between reports, and averaged since the burn-in.

    The curves are of the population as it ran. The estimate has had its biases removed, so they may
    end a little off it.

    Args:
        result: From `eigenvalue`.
        ax: Where to draw; by default, a new figure.
    """
    require(result, ["eigenvalue", "burn_in", "log_z"], ["time"], "eigenvalue")
    t, log_z = result["time"].values, result["log_z"].values
    value, burn_in = result["eigenvalue"].item(), result["burn_in"].item()
    error = _error(result, "eigenvalue").item()
    first = min(int(np.searchsorted(t, burn_in)), len(t) - 1)
    with np.errstate(invalid="ignore"):  # past an extinction
        local = -np.diff(log_z) / np.diff(t)
        running = (log_z[first] - log_z[first + 1 :]) / (t[first + 1 :] - t[first])

    ax = axes_for(ax)
    ax.axvspan(t[0], burn_in, color="0.92", label="burn-in")
    ax.plot((t[1:] + t[:-1]) / 2, local, color="0.65", linewidth=0.6, label="between reports")
    ax.plot(t[first + 1 :], running, color="tab:blue", label="since burn-in")
    if np.isfinite(value):
        digits = int(np.clip(1 - np.floor(np.log10(error)), 0, 12)) if error > 0 else 5
        label = f"{value:.{digits}f} ± {error:.{digits}f}"
        ax.axhline(value, color="tab:red", linewidth=1, label=label)
    if np.isfinite(value + error):
        ax.axhspan(value - error, value + error, color="tab:red", alpha=0.25, linewidth=0)
        # The transient may be far larger than anything that is of interest after it.
        half = max(1.2 * np.nanmax(np.abs(local[first:] - value), initial=0), 2 * error)
        if 0 < half < np.inf:
            ax.set_ylim(value - half, value + half)
    ax.set(xlabel="time", ylabel="decay rate of Z")
    ax.margins(x=0)
    legend_above(ax)
    return ax


def rate_function(result: xr.Dataset, ax: Axes | None = None) -> Axes:
    """Draw the rate function against the time average, with 95% error bars on both.

    Args:
        result: From `large_deviations`.
        ax: Where to draw; by default, a new figure.
    """
    require(result, ["rate_function", "tilted_mean"], ["s"], "large_deviations")
    result = result.sortby("s") if "s" in result.dims else result.expand_dims("s")
    ax = axes_for(ax)
    ax.errorbar(
        result["tilted_mean"].values,
        result["rate_function"].values,
        yerr=_error(result, "rate_function"),
        xerr=_error(result, "tilted_mean"),
        marker="o",
        markersize=4,
        capsize=2,
    )
    ax.axhline(0, color="0.75", linewidth=0.6, zorder=0)
    ax.set(xlabel="time average, $A_t / t$", ylabel="rate function")
    return ax


def _error(result: xr.Dataset, name: str) -> np.ndarray:
    """Half the width of a 95% interval."""
    if f"{name}_error" in result:
        return result[f"{name}_error"].values
    return Z_95 * result[f"{name}_se"].values
