"""Discrete Feynman-Kac models (X_n, G_n): how continuous ones map to them, and their exact theory.

This is the ground floor of `moran`, in plain NumPy. Each scheme and potential is written here once:
it runs on arrays as it stands, and `moran` traces the same function into its kernels.
"""

from discretization import exact
from discretization.concentration import VacuousBoundWarning, concentration_bound, particles_needed
from discretization.context import ModelError
from discretization.discretized import discretize
from discretization.exact import asymptotic_variance, exact_flow, exact_spectrum
from discretization.model import DiscreteModel

__all__ = [
    "DiscreteModel",
    "ModelError",
    "VacuousBoundWarning",
    "asymptotic_variance",
    "concentration_bound",
    "discretize",
    "exact",
    "exact_flow",
    "exact_spectrum",
    "particles_needed",
]
