import numpy as np
import pytest

import moran

MATRIX = [[0.7, 0.1], [0.3, 0.9]]


@pytest.mark.parametrize("noise", [0.7, [0.7, 1.3], MATRIX], ids=["number", "vector", "matrix"])
@pytest.mark.parametrize(
    "observation",
    [
        moran.Readings.gaussian,
        lambda h, noise: moran.ContinuousSensor(h, noise, record="increments"),
    ],
    ids=["readings", "sensor"],
)
def test_bits_hold_when_only_one_piece_has_partly_missing_rows(observation, noise):
    signal, seen = moran.Diffusion(lambda x: -x, 1.0, [0.0, 0.0]), observation(lambda x: x, noise)
    times, y = np.arange(1.0, 9), np.random.default_rng(0).normal(0, 0.5, (8, 2))
    y[6, 0] = np.nan
    start = {"t_start": 0, "dt": 0.5, "n_particles": 1000, "seed": 1}
    whole = moran.particle_filter(signal, seen, (times, y), **start)
    early = moran.particle_filter(signal, seen, (times[:5], y[:5]), keep="state", **start)
    late = moran.particle_filter(signal, seen, (times[5:], y[5:]), resume=early)
    assert late.log_likelihood == whole.log_likelihood
    np.testing.assert_array_equal(np.concatenate([early.x_mean, late.x_mean]), whole.x_mean)
