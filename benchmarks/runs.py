"""What workers, sweeps and resuming cost."""

import importlib
import time
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import xarray as xr

import moran
from benchmarks.harness import markdown_table, seconds_of
from moran.engine.run import Run

OU = moran.Diffusion(lambda x, theta=1.0: -theta * x, 1.0, 0.0)
MODEL = moran.FeynmanKac(OU, lambda x: x**2)


def workers(n_particles: int = 100_000, n_tasks: int = 6) -> str:
    """Dask workers of one thread each, on tasks of 20,000 steps."""
    from distributed import Client, LocalCluster

    run = partial(moran.simulate, MODEL, dt=0.01, n_particles=n_particles, seed=1, progress=False)
    seconds = []
    for count in (1, 2):
        cluster = LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        )
        with cluster, Client(cluster) as client:
            client.run(lambda: importlib.import_module("moran").__version__)
            run(1, replicates=4 * count, executor=client)  # each worker compiles the model
            seconds.append(seconds_of(partial(run, 200, replicates=n_tasks, executor=client)))
    rows = [[str(k + 1), s, (k + 1) * s / n_tasks, seconds[0] / s] for k, s in enumerate(seconds)]
    return markdown_table(["Dask workers", "seconds", "seconds a task", "rate against one"], rows)


def sweep(n_points: int = 100) -> str:
    """On one thread, against the time in the engine's loop and against separate calls."""
    values, rows = np.linspace(0.5, 2, n_points), []
    for n_particles, n_steps in [(1000, 100), (1000, 1000), (10_000, 1000)]:
        options: moran.Options = {"n_particles": n_particles, "seed": 1, "progress": False}
        run = partial(moran.simulate, MODEL, n_steps / 100, dt=0.01, threads=1, **options)
        swept = partial(run, params={"theta": xr.DataArray(values, dims="theta")})
        run()
        whole = min(seconds_of(swept) for _ in range(3))
        calls = sum(seconds_of(partial(run, params={"theta": value})) for value in values)
        engine = _in_engine(swept)
        rows.append([f"{n_particles:,} x {n_steps:,}", whole, whole / calls, whole / engine])
    header = [f"sweep of {n_points}, particles x steps", "seconds", "over separate calls"]
    return markdown_table([*header, "over the engine's time"], rows)


def _in_engine(call: Callable[[], Any]) -> float:
    spent, run_slice = [], Run._run_slice
    with patch.object(
        Run, "_run_slice", lambda *a: spent.append(seconds_of(partial(run_slice, *a)))
    ):
        call()
    return sum(spent)


def resumed(n_updates: int = 200) -> str:
    """One new reading, ten steps on, for 1,000 particles."""
    y = pd.Series(np.random.default_rng(0).normal(size=n_updates), np.arange(1.0, n_updates + 1))
    kinds = {
        "Readings(log_density)": moran.Readings(lambda x, y: -0.5 * (y - x) ** 2),
        "Readings.gaussian": moran.Readings.gaussian(lambda x: x, 1.0),
        "ContinuousSensor": moran.ContinuousSensor(lambda x: x, 1.0, record="increments"),
    }
    rows = []
    for name, observation in kinds.items():
        update, seconds = partial(moran.particle_filter, OU, observation), []
        result = update(y.iloc[:1], t_start=0, dt=0.1, n_particles=1000, seed=1, keep="state")
        for k in range(1, n_updates):
            datum, start = y.iloc[k : k + 1], time.perf_counter()
            result = update(datum, resume=result)
            seconds.append(time.perf_counter() - start)
        rows.append([name, 1e3 * float(np.median(seconds))])
    return markdown_table(["one resumed update of 1,000 particles", "median ms"], rows)


def report() -> str:
    return "\n\n".join([workers(), sweep(), resumed()])
