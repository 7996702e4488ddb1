"""Moran particle systems for continuous-time filtering and Feynman-Kac semigroups."""

from discretization import DiscreteModel, ModelError
from moran import selection
from moran.analyses.common.settings import Options
from moran.analyses.eigenvalue import eigenvalue
from moran.analyses.particle_filter import particle_filter
from moran.analyses.semigroup import semigroup
from moran.analyses.simulate import simulate
from moran.analyses.synthetic_data import synthetic_data
from moran.models.diffusion import Diffusion
from moran.models.feynman_kac import FeynmanKac
from moran.models.readings import Readings
from moran.models.sensor import ContinuousSensor
from moran.models.vectorized import vectorized
from moran.version import __version__
from moran.warnings import MoranWarning, ReliabilityWarning, SlowModelWarning

__all__ = [
    "ContinuousSensor",
    "Diffusion",
    "DiscreteModel",
    "FeynmanKac",
    "ModelError",
    "MoranWarning",
    "Options",
    "Readings",
    "ReliabilityWarning",
    "SlowModelWarning",
    "__version__",
    "eigenvalue",
    "particle_filter",
    "selection",
    "semigroup",
    "simulate",
    "synthetic_data",
    "vectorized",
]
