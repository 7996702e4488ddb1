"""The average of a stationary series, with a standard error that allows for its memory."""

import numpy as np

FEWEST_WAVES, MOST_WAVES = 3, 32


def time_average(series: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each column, mean(series) / mean(weight) and its standard error.

    The series' slowest cosine waves have the same variance as its mean, and are independent of it.
    Only those much slower than its memory are used. They are few, so the standard error is widened
    by Student's factor, and 1.96 of it still covers 95%.
    """
    count = len(series)
    value = series.mean(axis=0) / weight.mean(axis=0)
    residual = (series - value * weight) / weight.mean(axis=0)
    power = (residual**2).sum(axis=0)
    lagged = (residual[1:] * residual[:-1]).sum(axis=0)
    correlation = np.clip(lagged / np.where(power > 0, power, 1.0), 0.01, 0.99)
    most = min(MOST_WAVES, count - 1)
    waves = np.nan_to_num(-np.log(correlation) * count / 6).clip(min(FEWEST_WAVES, most), most)
    waves = waves.astype(int)
    orders = np.arange(1, most + 1)[:, None]
    cosines = np.sqrt(2) / count * np.cos(np.pi * orders * (np.arange(count) + 0.5) / count)
    variance = ((cosines @ residual) ** 2 * (orders <= waves)).sum(axis=0) / waves
    return value, np.sqrt(variance) * (1 + 1.2 / waves + 2 / waves**2)
