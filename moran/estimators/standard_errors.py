"""Estimates and their variances, from the engine's reports or from independent populations.

A variance that cannot be estimated is NaN, never too small.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from moran.engine.native import layout
from moran.engine.native.families import COLLAPSE_BELOW


@dataclass(frozen=True)
class Estimates:
    """One row for each report; the arrays of channels have a column for each."""

    log_z: np.ndarray
    log_z_variance: np.ndarray
    term_variance: np.ndarray  # of the gain in log Z since the report before
    ess: np.ndarray
    families: np.ndarray
    jumps: np.ndarray
    mean: np.ndarray
    variance: np.ndarray  # of the channel, under the law
    mean_variance: np.ndarray  # of the estimate of its mean
    with_log_z: np.ndarray  # the covariance of that estimate with log Z's
    long_memory: np.ndarray  # whether the channel's errors outlive the labels

    @property
    def log_z_se(self) -> np.ndarray:
        """The root of the mean squared error: log Z is low by half its variance."""
        return np.sqrt(self.log_z_variance + self.log_z_variance**2 / 4)

    def every(self, rows: slice | np.ndarray) -> "Estimates":
        return Estimates(*(values[rows] for values in vars(self).values()))


def from_families(reports: np.ndarray, n_reports: int, is_sum: np.ndarray) -> Estimates:
    """Read a run's reports. Those that it died before reaching get Z = 0.

    Args:
        reports: As `layout` has them.
        n_reports: How many were asked for.
        is_sum: For each channel, whether it is a sum along paths, which forgets no error.
    """
    missing = n_reports - len(reports)
    if missing:
        reports = np.pad(reports, ((0, missing), (0, 0)), constant_values=np.nan)
        reports[-missing:, [layout.LOG_Z, layout.ESS, layout.FAMILIES]] = -np.inf, 0, 0
    head = reports[:, : layout.REPORT_HEAD].T
    channel = np.moveaxis(
        reports[:, layout.REPORT_HEAD :].reshape(n_reports, len(is_sum), -1), 2, 0
    )
    old, young = channel[layout.UNDER_OLD], channel[layout.UNDER_YOUNG]
    compared = np.maximum(head[layout.RENEWALS] - 1, 1)[:, None]

    # At each renewal, old - young is the error that was about to be forgotten. A sum keeps all of
    # it. A component with long memory keeps a part, which shrinks from one renewal to the next at
    # most at the rate (old - young) / young.
    long_memory = (old > (1.2 + 0.5 / np.sqrt(compared)) * young) & ~is_sum
    forgotten = np.where(is_sum, np.maximum(old - young, 0), 0.0)
    if long_memory.any():
        with np.errstate(all="ignore"):
            rate = np.clip((old - young) / young + 1 / np.sqrt(compared), 0, 1 - 1e-9)
            kept = rate * (1 - rate**compared) / (1 - rate) / compared
            forgotten = np.where(long_memory, kept * (old - young), forgotten)

    never_collapsed = head[layout.FEWEST_FAMILIES] >= COLLAPSE_BELOW
    enough = head[layout.FAMILIES] >= COLLAPSE_BELOW
    sound = np.where(is_sum, never_collapsed[:, None], enough[:, None])
    return Estimates(
        log_z=head[layout.LOG_Z],
        log_z_variance=np.where(
            never_collapsed, np.maximum(head[layout.LOG_Z_VARIANCE], 0), np.nan
        ),
        term_variance=np.where(enough, head[layout.TERM_VARIANCE], np.nan),
        ess=head[layout.ESS],
        families=head[layout.FAMILIES],
        jumps=head[layout.JUMPS],
        mean=channel[layout.MEAN],
        variance=channel[layout.VARIANCE],
        mean_variance=np.where(sound, channel[layout.MEAN_VARIANCE] + forgotten, np.nan),
        with_log_z=channel[layout.WITH_LOG_Z],
        long_memory=long_memory,
    )


def with_spread(
    main: Estimates, others: Sequence[Estimates], ratio: float, at_least: np.ndarray | None = None
) -> Estimates:
    """Take variances from independent populations, each `ratio` times the size of the main one.

    Args:
        main: The estimates to report.
        others: The populations whose spread stands for its error, as variances go like 1 / N.
        ratio: Their size over its size.
        at_least: Change only these channels, and only where their variance rises.
    """
    log_z, mean = np.array([o.log_z for o in others]), np.array([o.mean for o in others])
    # A variance from few runs is noisy; widen it so that 1.96 standard errors still cover 95%.
    scale = ratio / (len(others) - 1) * (1 + 2.5 / (len(others) - 1))
    with np.errstate(invalid="ignore"):
        log_z, mean = log_z - log_z.mean(axis=0), mean - mean.mean(axis=0)
    mean_variance = scale * (mean**2).sum(axis=0)
    if at_least is not None:
        larger = np.maximum(mean_variance, main.mean_variance)
        return replace(main, mean_variance=np.where(at_least, larger, main.mean_variance))
    return replace(
        main,
        log_z_variance=scale * (log_z**2).sum(axis=0) + 0 * main.log_z_variance,
        mean_variance=mean_variance + 0 * main.mean_variance,
        with_log_z=scale * (mean * log_z[..., None]).sum(axis=0),
    )
