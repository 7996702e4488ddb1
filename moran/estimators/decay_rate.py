"""The long-run slope of log Z, from its values at some times."""

import numpy as np

SURPRISE = 4.0  # standard errors by which a stretch must stray to count as transient
SAFETY = 1.5  # a transient is given this many times as long as it can be seen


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


def needed_burn_in(times: np.ndarray, log_z: np.ndarray, first: int, variance: float) -> int:
    """The index of a time by which the transient is over, given log Z's variance from `first` on.

    From each early time, stretches of every length are compared with the slope of the second half.
    A transient shows in a stretch about as long as itself far sooner than it biases the whole run.
    """
    if log_z[-1] == -np.inf:
        return 0
    last = len(times) - 1
    half = last // 2
    late = times[-1] - times[half]
    excess = log_z - times * (log_z[-1] - log_z[half]) / late
    rounding = 1e-9 * np.abs(log_z).max()
    # After a collapse the families say nothing, and the spread of the second half must do.
    per_time = variance / (times[-1] - times[first])
    if np.isnan(per_time):
        per_time = np.mean(np.diff(excess[half:]) ** 2 / np.diff(times[half:])) * len(times) / 8
    starts = np.arange(half + 1)[:, None]
    ends = starts + (1 << np.arange(max(half // 2, 1).bit_length()))
    lengths = times[ends] - times[starts]
    bound = SURPRISE * np.sqrt(per_time * lengths * (1 + lengths / late)) + rounding
    strays = (np.abs(excess[ends] - excess[starts]) > bound).any(axis=1)
    # The transient is the first run of stray stretches; a lone one later on is chance.
    settled = np.flatnonzero(
        np.convolve(strays, np.ones(max(last // 32, 1)))[max(last // 32, 1) - 1 :] == 0
    )
    return int(np.ceil(SAFETY * settled[0])) if len(settled) else last
