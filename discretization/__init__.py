"""Discrete Feynman-Kac models (X_n, G_n): how continuous ones map to them, and their exact theory.

This is the ground floor of `moran`, in plain NumPy. Each scheme and potential is written here once:
it runs on arrays as it stands, and `moran` traces the same function into its kernels.

formulas        the form in which all of this is written, and users' functions in that form
continuous      a continuous model as a record, and one step of it
schemes, jumps  how that step moves: by a time-stepping scheme, or exactly from jump to jump
staging         steps and readings laid out on a time grid, for an engine to run
discrete        `DiscreteModel` and `discretize`
exact           known answers
concentration   bounds on a particle system's error
checks          of the numbers and arrays that users give
"""

from discretization import exact
from discretization.concentration import VacuousBoundWarning, concentration_bound, particles_needed
from discretization.discrete.discretize import discretize
from discretization.discrete.model import DiscreteModel
from discretization.exact import asymptotic_variance, exact_flow, exact_spectrum
from discretization.formulas.context import ModelError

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
