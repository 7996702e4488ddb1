"""Each scheme reads a function of time at the right ends of a step. These models have no noise."""

import pytest

import moran


@pytest.mark.parametrize(("scheme", "integral"), [("euler", 0.25), ("weak2", 0.5)])
def test_two_steps_integrate_the_time(scheme, integral):
    """On [0, 1], the left-point rule gives (0 + 1/2) / 2, and the trapezoid is exact."""
    model = moran.FeynmanKac(moran.Diffusion(lambda x, t: t, 0.0, 0.0), lambda x, t: t)
    end = moran.simulate(model, 1, dt=0.5, scheme=scheme, n_particles=200, seed=1).isel(time=-1)
    assert end["x_mean"].item() == pytest.approx(integral)
    assert end["log_z"].item() == pytest.approx(-integral)
