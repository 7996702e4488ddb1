"""Models and records that several topics share, each beside its exact answer."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

import moran
from discretization import DiscreteModel, exact

Case = tuple[Callable[..., xr.Dataset], xr.Dataset]  # a call that takes options, and its answer

OU = moran.Diffusion(lambda x: -x, 1.0, 1.0)
LINEAR_OU = exact.LinearModel(-1.0, 1.0, mean=1.0)
HARMONIC = moran.FeynmanKac(OU, lambda x: x**2)
THREE_STATES = DiscreteModel.from_matrices(
    np.ones(3) / 3, [[0.6, 0.3, 0.1], [0.2, 0.5, 0.3], [0.3, 0.2, 0.5]], [1.0, 0.7, 0.4]
)
THREE_STATES_RATE = 0.2620679045
HARMONIC_RATE = (np.sqrt(3) - 1) / 2
DISC_RATE = 2.8915929815  # of Brownian motion: half the square of the first zero of J_0
OU_BETWEEN_WALLS_RATE = 0.7984598320  # in (-1, 1)


def three_states(n_steps: int) -> Case:
    call = partial(moran.simulate, THREE_STATES, n_steps, times=[n_steps])
    return call, exact.exact_flow(THREE_STATES, n_steps).sel(time=[n_steps])


def harmonic(t_end: float, dt: float) -> Case:
    call = partial(moran.simulate, HARMONIC, t_end, times=[t_end], dt=dt)
    return call, exact.ou_flow(LINEAR_OU, [t_end], quadratic=1.0, dt=dt)


def sensor_record(noise: float, t_end: float, spacing: float) -> pd.Series:
    """A path of dY = X dt + noise dV, where X is `OU`. It is drawn without the library."""
    rng, count = np.random.default_rng(0), round(t_end / spacing)
    x, path = 1.0, [0.0]
    for dw, dv in rng.normal(0, np.sqrt(spacing), (count, 2)):
        path.append(path[-1] + x * spacing + noise * dv)
        x += dw - x * spacing
    return pd.Series(path, np.linspace(0, t_end, count + 1))


def sensed(record: pd.Series, noise: float, dt: float, reports: int) -> Case:
    """The filter of `OU` on a record, reported at evenly spaced times."""
    times = record.index[:: (len(record) - 1) // reports][1:]
    sensor = moran.ContinuousSensor(lambda x: x, noise, record="path")
    call = partial(moran.particle_filter, OU, sensor, record, t_start=0, dt=dt, times=times)
    truth = exact.euler_kalman(LINEAR_OU, 1.0, noise, record, t_start=0, record="path", dt=dt)
    return call, truth.sel(time=times.to_numpy())


def nile_record() -> pd.Series:
    """From 1872, as the flow of 1871 is in the starting law."""
    from statsmodels.datasets import nile

    return nile.load().data.set_index("year")["volume"].iloc[1:]


def nile(record: pd.Series) -> Case:
    step, noise = np.sqrt(1469.1), np.sqrt(15099)
    level = moran.Diffusion(0.0, step, stats.norm(1120, noise))
    gauge = moran.Readings.gaussian(lambda x: x, noise)
    call = partial(moran.particle_filter, level, gauge, record, t_start=1871, dt=1)
    linear = exact.LinearModel(0.0, step, mean=1120.0, covariance=noise**2)
    return call, exact.kalman(linear, 1.0, noise, record, t_start=1871)
