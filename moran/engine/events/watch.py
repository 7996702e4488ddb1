"""Made-up events on the path of a jump process: the walk stops at each, so its time is exact."""

from collections.abc import Sequence

import numpy as np

from discretization.formulas.context import Context, Field, Value
from discretization.jumps.walk import RANG
from moran.compiler.kernel import LANES
from moran.engine.events.stretch import Extra, stretch_of
from moran.engine.population import Population
from moran.engine.program import Program

MOST_EVENTS = 10_000_000


def too_many_events(where: str) -> ValueError:
    return ValueError(
        f"the intensity makes more than {MOST_EVENTS:,} events {where}; lower it, or observe counts "
        "with Readings"
    )


class Watch:
    """Moves a population of one, and notes in `times` the events of each intensity."""

    def __init__(
        self, program: Program, intensities: Sequence[Field], rng: np.random.Generator
    ) -> None:
        def each(x: Value, context: Context) -> Value:
            return np.stack([intensity(x, context) for intensity in intensities])

        alarm = lambda x, potential, context: np.sum(each(x, context))
        compiled = program.operations[program.move].kernel is not None
        self.stretch = stretch_of(program, lambda level: alarm, each, compiled)
        self.program, self.rng = program, rng
        self.times: list[list[float]] = [[] for _ in intensities]

    def __call__(self, population: Population, row: np.ndarray) -> None:
        width, stretch, row = self.program.n_copied, self.stretch, row.copy()
        work = np.zeros((width + Extra.SEEN + len(self.times), LANES))
        work[:width, 0] = population.state[:width, 0]
        extra = work[width:, 0]
        while True:
            stretch.apply(work, row, stretch.draw_noise(self.rng, LANES), count=1)
            if extra[Extra.STATUS] != RANG:
                break
            row[:2] += extra[Extra.ELAPSED], -extra[Extra.ELAPSED]
            ends = np.cumsum(extra[Extra.SEEN :])
            times = self.times[np.searchsorted(ends, self.rng.random() * ends[-1])]
            times.append(row[0])
            if len(times) > MOST_EVENTS:
                raise too_many_events(f"by {self.program.describe(row[0])}")
        population.state[:width, 0] = work[:width, 0]
