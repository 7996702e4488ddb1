"""What a recorder is told of its run, and what it gives back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from moran.engine.program import Moment, Program
from moran.engine.run import Batch, Recorder
from moran.io.timeline import Timeline


class Reporter(Recorder, Protocol):
    def variables(self) -> dict[str, Any]:
        """For the result's Dataset, once the run is over."""


@dataclass(frozen=True)
class Outline:
    program: Program
    n_particles: int
    seed: np.random.SeedSequence
    timeline: Timeline
    times: np.ndarray  # the model times of the result
    rows: np.ndarray  # for each, its place among the steps at which the run reports
    moments: Sequence[Moment]  # at each of those steps

    def populations(self, batch: Batch) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """For each of `times` in the batch: its index, the states, and normalised log-weights."""
        size, slot = self.program.staging.space.size, self.moments.index("filtered")
        ends = np.array([0, len(batch.rows)]) + batch.first_report - slot
        for k in range(*np.searchsorted(self.rows, -(-ends // len(self.moments)))):
            report = self.rows[k] * len(self.moments) + slot - batch.first_report
            log_weight = batch.log_weights[report] - batch.log_weights[report].max()
            yield k, batch.rows[report, :size], log_weight - np.log(np.exp(log_weight).sum())
