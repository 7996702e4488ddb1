"""Guests join their hosts' families, whose spread gives the standard errors."""

import numpy as np
import pytest
from scipy import stats

import moran


def test_copies_of_a_particle_do_not_count_as_news():
    """X ~ N(0, 1) never moves, and only X > 1 survives, so the other slots fill with copies.

    The mean is that of the first survivors: its variance is Var(X | X > 1) / (N P(X > 1)). Sharing
    out the copies evenly adds nothing, since hosts and guests share the hosts' weight.
    """
    n, still = 20_000, moran.Diffusion(0.0, 0.0, stats.norm())
    model = moran.FeynmanKac(still, lambda x: np.where(x > 1, 0.0, np.inf))
    end = moran.simulate(model, 1, dt=0.05, n_particles=n, seed=1, threads=1).isel(time=-1)
    assert end["ess"] > 0.9 * n  # the copies were made
    exact = np.sqrt(stats.truncnorm(1, np.inf).var() / (n * stats.norm.sf(1)))
    # From 128 families, a standard error is itself uncertain by about 6%.
    assert end["x_mean_se"].item() == pytest.approx(exact, rel=0.25)
