"""The workloads as moran's users would state them, timed through the public calls."""

from collections.abc import Callable
from typing import Any

import numpy as np

import moran
from benchmarks.harness import Timing, best_of_three
from benchmarks.workloads import NUMPY, WALL, WORKLOADS, record

POTENTIALS = {
    "ground": lambda x: x[0] * x[0],
    "walls": lambda x: np.where(abs(x[0]) < WALL, 0.0, np.inf),
}


def runner(name: str, n_particles: int, n_steps: int, **options: Any) -> Callable[[], float]:
    """A call that gives log Z, with the mean and its standard error at every weighted step."""
    work = WORKLOADS[name]
    ys = record(work, n_steps)
    times = np.arange(1, len(ys) + 1) * work.substeps * work.dt
    process = moran.Diffusion(lambda x: work.drift(x, NUMPY), work.sigma, work.start)
    options = {"n_particles": n_particles, "dt": work.dt, "seed": 1, **options}
    if name in POTENTIALS:
        model = moran.FeynmanKac(process, POTENTIALS[name])
        return lambda: float(moran.simulate(model, times[-1], times=times, **options).log_z[-1])
    observation: Any = moran.Readings(lambda x, y: work.log_weight(x, y, NUMPY))
    if work.log_weight is WORKLOADS["lorenz"].log_weight:
        observation = moran.Readings.gaussian(lambda x: x[0], 1.0)
    if name == "kushner":
        observation = moran.ContinuousSensor(lambda x: x[0], 0.5, record="increments")
    return lambda: float(
        moran.particle_filter(
            process, observation, (times, ys), t_start=0, **options
        ).log_likelihood
    )


def time_moran(name: str, n_particles: int, n_steps: int, **options: Any) -> Timing:
    return best_of_three(runner(name, n_particles, n_steps, **options), n_particles * n_steps)
