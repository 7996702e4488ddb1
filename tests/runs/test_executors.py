"""Wherever jobs run, the bits are those of a local run."""

import importlib
import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import moran
from moran.analyses.running import checkpoint
from moran.analyses.running.monitor import Monitor

Y = pd.Series(np.sin(np.arange(20.0)), np.arange(1.0, 21.0))


def study(drift=lambda x, theta: -theta * x, **options):
    return moran.particle_filter(
        moran.Diffusion(drift, 1.0, lambda rng: rng.normal()),
        moran.Readings(lambda x, y: -((y - x) ** 2)),
        Y,
        t_start=0,
        params={"theta": xr.DataArray([0.5, 1.0, 2.0], dims="theta")},
        **{"dt": 0.1, "n_particles": 500, "replicates": 2, "seed": 1} | options,
    )


@pytest.fixture(scope="module")
def local():
    return study(threads=1)


def test_threads(local):
    xr.testing.assert_identical(study(threads=4), local)
    with ThreadPoolExecutor(3) as executor:
        xr.testing.assert_identical(study(executor=executor), local)


def test_processes_also_when_jobs_are_handed_back_for_checkpoints(local, tmp_path, monkeypatch):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        xr.testing.assert_identical(study(executor=executor), local)
        monkeypatch.setattr(checkpoint, "INTERVAL", 0.0)  # after every slice
        options = {"dt": 0.002, "n_particles": 2000, "replicates": None}
        found = study(executor=executor, checkpoint=tmp_path / "study.nc", **options)
        xr.testing.assert_identical(found, study(threads=1, **options))
        lock = threading.Lock()
        with pytest.raises(TypeError, match="cannot be sent"):
            study(lambda x, theta: -theta * x if lock else x, executor=executor)


def test_dask_with_a_worker_killed_in_the_middle(local, tmp_path):
    distributed = pytest.importorskip("distributed")
    mark = tmp_path / "killed"

    def die_after_the_next_slice():
        def die(monitor, fraction):
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)

        Monitor.after_slice = die

    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address="127.0.0.1:0",
            local_directory=str(tmp_path),
            silence_logs=50,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        client.run(lambda: importlib.import_module("moran").__version__)
        client.run(die_after_the_next_slice, workers=[min(client.nthreads())])
        xr.testing.assert_identical(study(executor=client), local)
        assert mark.exists()
        xr.testing.assert_identical(study(executor=client.get_executor()), local)


def test_an_executor_that_has_broken_loses_no_finished_point():
    class Breaking(ThreadPoolExecutor):
        left = 4

        def submit(self, work):
            self.left -= 1
            if self.left < 0:
                raise RuntimeError("no workers are left")
            return super().submit(work)

    with Breaking(1) as executor, pytest.warns(moran.MoranWarning, match="no workers are left"):
        found = study(executor=executor)
    assert found.log_likelihood.notnull().values.tolist() == [True, True, False]


def test_what_is_no_executor_is_refused():
    with pytest.raises(TypeError, match="executor must be"):
        study(executor=4)
