"""The long-run slope of log Z, from its values at some times."""

import numpy as np


def decay_rate(
    times: np.ndarray, log_z: np.ndarray, first: int, variance: float
) -> tuple[float, float]:
    """Minus the slope from `times[first]` on, and its standard error.

    Z is unbiased, so log Z is low by half its `variance` over that stretch. That is put back.
    """
    duration = times[-1] - times[first]
    if log_z[-1] == -np.inf:
        return np.inf, np.nan
    gain = log_z[-1] - log_z[first] + np.nan_to_num(variance) / 2
    return -gain / duration, np.sqrt(variance) / duration
