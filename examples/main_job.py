"""A filter, an eigenvalue and a real record, each beside its exact answer."""

import time

import numpy as np
import scipy.stats
from statsmodels.datasets import nile

import moran
from discretization import exact


def show(name, estimate, se, truth):
    estimate, se, truth = float(estimate), float(se), float(truth)
    print(f"  {name:<20}{estimate:>11.5f} +- {se:.5f}   exact {truth:>11.5f}")


print("Compiling the engine, on first use only ...", flush=True)
ou = moran.Diffusion(drift=lambda x, theta=1.0: -theta * x, diffusion=1.0, initial=0.0)
sensor = moran.ContinuousSensor(lambda x: x, noise=0.5, record="path")
truth = moran.synthetic_data(ou, sensor, times=np.linspace(0, 10, 10_001), dt=0.001, seed=1)

began = time.perf_counter()
found = moran.particle_filter(ou, sensor, truth["y"], t_start=0, dt=0.001, seed=2)
print(
    f"Kushner-Stratonovich beside Kalman-Bucy: 1e8 particle-steps, {time.perf_counter() - began:.2f} s"
)
linear = exact.LinearModel(drift=-1.0, diffusion=1.0, mean=0.0, covariance=0.0)
bucy = exact.kalman_bucy(linear, 1.0, 0.5, truth["y"], t_start=0, record="path")
show("mean at t = 10", found.x_mean[-1], found.x_mean_se[-1], bucy.x_mean[-1])
show("log-likelihood", found.log_likelihood, found.log_likelihood_se, bucy.log_likelihood)

print("The same process under the potential x^2")
ground = moran.eigenvalue(moran.FeynmanKac(ou, lambda x: x**2), t_end=100, dt=0.002, seed=3)
show("eigenvalue", ground.eigenvalue, ground.eigenvalue_se, (np.sqrt(3) - 1) / 2)

print("The Nile at Aswan, 1872-1970 (G. W. Cobb, 1978), as a level that drifts")
flow = nile.load_pandas().data.set_index("year")["volume"]
level_variance, noise = 1469.1, np.sqrt(15099)
level = moran.Diffusion(0.0, np.sqrt(level_variance), scipy.stats.norm(flow[1871], noise))
gauge = moran.Readings.gaussian(lambda x: x, noise)
found = moran.particle_filter(
    level, gauge, flow.loc[1872:], t_start=1871, dt=1, n_particles=100_000, seed=4
)
linear = exact.LinearModel(0.0, np.sqrt(level_variance), flow[1871], noise**2)
kalman = exact.kalman(linear, 1.0, noise, flow.loc[1872:], t_start=1871)
show("level in 1970", found.x_mean[-1], found.x_mean_se[-1], kalman.x_mean[-1])
show("log-likelihood", found.log_likelihood, found.log_likelihood_se, kalman.log_likelihood)
