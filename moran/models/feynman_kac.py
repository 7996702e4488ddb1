"""A process with a potential."""

from dataclasses import replace
from typing import Any

from discretization.functions import ModelFunction
from discretization.records import Dynamics, StatedModel


class FeynmanKac:
    """A process whose paths are weighted by exp(-int V(X_s) ds).

    Its semigroup is P_t^V f(x) = E_x[f(X_t) exp(-int_0^t V ds)].

    Args:
        process: What the particles do between jumps.
        potential: V, of either sign. Where it is +inf, a particle dies.
    """

    def __init__(self, process: StatedModel, potential: Any = 0) -> None:
        if isinstance(process, FeynmanKac | str) or not hasattr(process, "lower"):
            raise TypeError(f"process must be a process, such as a Diffusion, but is {process!r}")
        self.process, self.potential = process, potential
        self.lower()

    def lower(self) -> Dynamics:
        """The record that `discretization` works on."""
        dynamics = self.process.lower()
        potential = ModelFunction(
            "potential", self.potential, (), values="above -inf", caught_later=True
        )
        if potential.is_zero:
            return dynamics
        return replace(dynamics, potential=potential, functions=(*dynamics.functions, potential))
