"""One population taken through the engine, with its estimates and what should be said of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from discretization import ModelError
from moran.analyses.common.outcome import branch
from moran.analyses.common.settings import Settings
from moran.analyses.running.identity import digest, program_digest
from moran.engine.events import event_driven
from moran.engine.native.families import COLLAPSE_BELOW
from moran.engine.program import Moment, Program
from moran.engine.recording import Recorder
from moran.engine.run import Run
from moran.estimators.standard_errors import Estimates, from_families, with_spread
from moran.warnings import ReliabilityWarning, SlowModelWarning

# Where families miss part of the error, it comes from this many small independent populations.
SHADOWS = 16
SHADOW_SHARE = 256
SMALLEST_SHADOW = 128


class Flow:
    """A run that reports at each of `steps`, once for each of the `moments`."""

    def __init__(
        self,
        program: Program,
        steps: np.ndarray,
        settings: Settings,
        seed: np.random.SeedSequence,
        moments: Sequence[Moment] = ("filtered",),
        recorders: Sequence[Recorder] = (),
    ) -> None:
        program = event_driven(program, settings.selection)
        self.program, self.steps, self.moments, self.settings = program, steps, moments, settings
        schedule, n, rule = (
            program.schedule(steps, moments),
            settings.n_particles,
            settings.selection,
        )
        self.run = Run(program, schedule, n, rule, branch(seed, 0), settings.threads, recorders)
        self.shadows: list[Run] = []
        # Particles that share a `law`, or average over predecessors, interact across families.
        if (program.takes_law or program.outputs.backward) and n >= COLLAPSE_BELOW:
            size = max(n // SHADOW_SHARE, min(n, SMALLEST_SHADOW))
            self.shadows = [
                Run(program, schedule, size, rule, branch(seed, 1, k)) for k in range(SHADOWS)
            ]
        self._runs, self._seed = (self.run, *self.shadows), seed
        settings.monitor.n_flows += 1
        self._is_sum = np.concatenate(
            [np.full(c.rows.stop - c.first, c.is_sum) for c in program.channels]
        )

    def advance(self, n_steps: int | None = None) -> "Flow":
        """Run to the end, or through the reports of the first `n_steps` of `steps`."""
        monitor, (start, end) = self.settings.monitor, self.program.staging.grid.stops[[0, -1]]
        monitor.begin_leg(self)
        size, before = sum(run.population.n for run in self._runs), 0
        for run in self._runs:
            for t in run.slices(None if n_steps is None else n_steps * len(self.moments)):
                part = (t - start) / (end - start) if end > start else 1.0
                monitor.after_slice((before + part * run.population.n) / size)
            before += run.population.n
        monitor.end_leg()
        return self

    @cached_property
    def fingerprint(self) -> str:
        """The same for two flows only if one can take up the other's state."""
        stops = self.program.staging.grid.stops, self.program.staging.grid.first_steps
        sizes = [run.population.n for run in self._runs]
        plan = stops, self.steps, self.moments, sizes, self._seed.spawn_key
        return digest([program_digest(self.program), plan])

    def state(self) -> dict[str, Any]:
        return {"runs": [run.state() for run in self._runs]}

    def restore(self, state: Mapping[str, Any]) -> None:
        for run, own in zip(self._runs, state["runs"], strict=True):
            run.restore(own)

    def memories(self) -> list[dict[str, Any]]:
        """At the end, what a later flow needs in order to `carry_on`."""
        return [run.memory() for run in self._runs]

    def carry_on(self, memories: Sequence[Mapping[str, Any]]) -> None:
        """Start where an earlier flow ended, which has done its part of the first step."""
        weigh = None if "updated" in self.moments else self.program.weigh
        for run, memory in zip(self._runs, memories, strict=True):
            run.recall(memory)
            run.skip_to([weigh, *(item.kind for item in self.program.detour), self.program.move])

    def restart_families(self) -> None:
        for run in self._runs:
            run.population.restart_families()

    def _read(self, run: Run) -> Estimates:
        count = len(self.steps) * len(self.moments) if run.finished else run.n_reports
        return from_families(run.reports, count, self._is_sum, run.population.n)

    def estimates(self) -> Estimates:
        """One row for each report so far: by step, and within a step by moment."""
        main = self._read(self.run)
        overflowed = np.isfinite(main.log_z) & ~np.isfinite(main.variance).all(axis=1)
        if overflowed.any():
            raise ModelError(
                f"the moments overflowed at {self._time_of(overflowed.argmax())}. The state has "
                "exploded: try a smaller dt, unless the process itself explodes."
            )
        if not self.shadows:
            return main
        at_least = None if self.program.takes_law else self._is_sum
        return with_spread(main, [self._read(run) for run in self.shadows], self._ratio, at_least)

    def log_z_variance_since(self, report: int, estimates: Estimates) -> float:
        """Of the gain in log Z since the report at which the families were restarted."""
        if not self.program.takes_law or not self.shadows:
            return estimates.log_z_variance[-1]
        others = [self._read(run) for run in self.shadows]
        gains = [replace(other, log_z=other.log_z - other.log_z[report]) for other in others]
        return with_spread(self._read(self.run), gains, self._ratio).log_z_variance[-1]

    @property
    def _ratio(self) -> float:
        return self.shadows[0].population.n / self.settings.n_particles

    def warnings(self, estimates: Estimates) -> list[Warning]:
        step, doubt = self.program.staging.step, self._doubt(estimates)
        found = [*(step.dynamics.warnings if step else ()), *plain_warning(self.program)]
        return [*found, ReliabilityWarning(doubt)] if doubt else found

    def _doubt(self, estimates: Estimates) -> str | None:
        """The gravest reason not to trust the estimates as usual."""
        describe, record = self.program.describe, self.run.population.record
        if self.run.extinct_at is not None:
            return (
                f"every particle had weight zero by {describe(self.run.extinct_at)}: each was "
                "killed, or cannot explain the data. The estimate of Z is 0, and there are no "
                "moments from then on. If the model allows survival, use more particles."
            )
        if np.isfinite(record["collapse_time"]):
            return (
                f"the population collapsed at {describe(record['collapse_time'])}, to fewer than "
                f"{COLLAPSE_BELOW} families; the effective sample size there was "
                f"{record['collapse_ess']:.3g}. Estimates may be far off, and standard errors that "
                "cannot be estimated are NaN. Use more particles."
            )
        if estimates.still_growing.any():
            return (
                f"by {self._time_of(estimates.still_growing.argmax())} a few lines were still "
                "gaining weight after their errors had been counted, as under a rare event, so "
                "standard errors that would be too small are NaN. Use more particles, or a log_guide."
            )
        if len(slow := np.flatnonzero(estimates.long_memory[-1])):
            return (
                f"errors in {self._name_of(slow[0])} are forgotten very slowly, so its standard "
                "error has been widened, or is NaN where too little is left of its spread. Use "
                "more particles."
            )
        if self.shadows and np.isnan(estimates.mean_variance[-1]).any():
            return (
                "some of the small populations that measure the error died out, so standard "
                "errors are NaN. Use more particles."
            )
        return None

    def _time_of(self, report: Any) -> str:
        step = self.steps[report // len(self.moments)]
        return self.program.describe(float(self.program.staging.grid.clock(step)[0]))

    def _name_of(self, row: int) -> str:
        channel = next(channel for channel in self.program.channels if row < channel.rows.stop)
        names = self.program.staging.names
        if channel.name == "x" and names:
            return f"the component {names[row]!r}"
        return f"{channel.name}[{row - channel.first}]" if channel.shape else channel.name


def plain_warning(program: Program) -> list[Warning]:
    if not program.plain:
        return []
    return [
        SlowModelWarning(
            f"{program.why_plain()}. It runs as plain Python, hundreds of times slower. Rewrite it, "
            "or mark it with moran.vectorized if it can take the whole population."
        )
    ]
