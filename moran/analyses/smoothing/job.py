"""What every method of smoothing is given, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from moran.analyses.common.flow import Flow
from moran.analyses.common.outcome import branch
from moran.analyses.common.settings import Settings
from moran.engine.program import Program
from moran.engine.run import Recorder
from moran.estimators.smoothing.marginals import Marginals
from moran.estimators.standard_errors import Estimates

LEAST_ESS = 50  # that a smaller population should keep, to behave like the main one


@dataclass(frozen=True)
class Job:
    program: Program
    wanted: np.ndarray  # the step of each output time
    quantiles: np.ndarray | None
    n_paths: int
    settings: Settings
    seed: np.random.SeedSequence

    @property
    def size(self) -> int:
        return self.program.staging.space.size

    def marginals(self, quantiles: bool = True) -> Marginals:
        probabilities = self.quantiles if quantiles else None
        return Marginals(len(self.wanted), self.program.n_channels, self.size, probabilities)

    def no_paths(self) -> np.ndarray:
        return np.full((len(self.wanted), self.n_paths, self.size), np.nan)

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(branch(self.seed, 2))

    def flow(self, steps: np.ndarray, *recorders: Recorder) -> Flow:
        """A filter, which has been run. The main job's is that of `particle_filter`."""
        return Flow(self.program, steps, self.settings, self.seed, recorders=recorders).advance()

    def smaller(self, n: int, *key: int) -> "Job":
        """The same for an independent population."""
        settings = replace(self.settings, n_particles=n)
        return replace(self, settings=settings, seed=branch(self.seed, 3, *key))

    def sound_size(self, filtered: Estimates, least: int) -> int:
        """The fewest particles, from `least`, that would get through the sharpest of the data."""
        n = self.settings.n_particles
        return int(min(max(least, n * LEAST_ESS / max(filtered.ess.min(), 1)), n))


@dataclass(frozen=True)
class Smoothing:
    flow: Flow
    filtered: Estimates  # at each of the flow's steps
    marginals: Marginals
    paths: np.ndarray  # (times, paths, components)
    read_at: np.ndarray  # for each time, the last report that its estimate depends on
    chosen: dict[str, Any] = field(default_factory=dict)
    warnings: Sequence[Warning] = ()
