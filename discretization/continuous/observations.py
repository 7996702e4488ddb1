"""What Gaussian observations do to a particle's weight."""

import numpy as np

from discretization.formulas import gaussian
from discretization.formulas.context import Value


def sensor_potential(signal: Value, slope: Value, noise: Value, present: Value = None) -> Value:
    """V for dY = H dt + noise dV, where the record has this slope dY/dt.

    Over a step, exp(-V dt) = exp(H' R^-1 dY - H' R^-1 H dt / 2): the likelihood ratio against H = 0.
    """
    (signal, slope), _ = gaussian.whiten(noise, [signal, slope], present)
    return np.sum(signal * (0.5 * signal - slope))


def reading_log_density(
    signal: Value, reading: Value, noise: Value, present: Value = None
) -> Value:
    return gaussian.log_density(noise, reading - signal, present)
