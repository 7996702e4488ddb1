"""Files that the first format version wrote, which every later release must open.

The samples are never rewritten. A new format version adds its own, by running this file.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import moran
from moran.analyses.running.checkpoint import Checkpoint
from moran.io.checkpoint_file import read_checkpoint
from moran.io.results import FORMAT_VERSION

SAMPLES = Path(__file__).with_name("samples")
WALK = moran.Diffusion(0.0, 1.0, 0.0)
READINGS = moran.Readings.gaussian(lambda x: x, 1.0)
Y = pd.Series([1.0, 2.0, 0.0], pd.date_range("2021-03-28", periods=3, tz="UTC"))
# The Kalman filter's log-likelihood and mean, after two readings and after all three.
EXACT = {2: (-3.342596, 1.4), 3: (-5.116213, 7 / 13)}


def sample_call(**options):
    options |= {"t_start": "2021-03-27", "time_unit": "1D", "dt": 1.0, "n_particles": 500}
    return moran.particle_filter(WALK, READINGS, Y.iloc[:2], seed=1, keep="state", **options)


def assert_is_the_filter(result, n_readings):
    log_likelihood, mean = EXACT[n_readings]
    assert abs(result.log_likelihood - log_likelihood) < 4 * result.log_likelihood_se < 0.5
    assert abs(result.x_mean[-1] - mean) < 4 * result.x_mean_se[-1] < 0.3


def test_a_stored_result_opens_and_resumes():
    result = xr.load_dataset(SAMPLES / "result_1.nc")
    assert result.attrs["format_version"] == 1
    assert json.loads(result.attrs["settings"])["n_particles"] == 500
    assert result.time[-1] == np.datetime64("2021-03-29")
    assert_is_the_filter(result, 2)
    assert_is_the_filter(moran.particle_filter(WALK, READINGS, Y.iloc[2:], resume=result), 3)


def test_a_stored_checkpoint_opens(tmp_path):
    path = Path(shutil.copy(SAMPLES / "checkpoint_1.nc", tmp_path))
    assert xr.load_dataset(path).attrs["format_version"] == 1
    checkpoint = Checkpoint(path, read_checkpoint(path)["identity"], seed=0, seed_given=False)
    assert checkpoint.seed == 1
    assert_is_the_filter(checkpoint.outcomes[0].dataset, 2)


@pytest.mark.parametrize("name", ["result", "checkpoint"])
def test_this_format_version_has_its_sample(name):
    assert xr.load_dataset(SAMPLES / f"{name}_{FORMAT_VERSION}.nc").format_version == FORMAT_VERSION


if __name__ == "__main__":
    result = sample_call(checkpoint=SAMPLES / f"checkpoint_{FORMAT_VERSION}.nc")
    result.to_netcdf(SAMPLES / f"result_{FORMAT_VERSION}.nc")
