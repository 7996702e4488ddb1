"""One time step of a continuous model: where a particle goes, and what it gains in log-weight."""

from dataclasses import dataclass

import numpy as np

from discretization import gaussian
from discretization.context import Context, Field, Value
from discretization.law import Law
from discretization.records import Dynamics, Observed
from discretization.schemes import Scheme


def _exploded(where: str, _: np.ndarray) -> str:
    return (
        f"the step {where} overflowed. The state has exploded: try a smaller dt, "
        "unless the process itself explodes."
    )


@dataclass(frozen=True)
class Step:
    """The held data of observation k is `context.values[k]`."""

    dynamics: Dynamics
    scheme: Scheme
    observed: tuple[Observed, ...]

    @property
    def potentials(self) -> list[Field]:
        own = [] if self.dynamics.potential is None else [self.dynamics.potential]
        return own + [
            lambda x, context, k=k, f=record.potential: f(x, context.values[k], context)  # type: ignore[misc]
            for k, record in enumerate(self.observed)
            if record.potential is not None
        ]

    @property
    def weighs(self) -> bool:
        return bool(self.potentials)

    @property
    def two_ended(self) -> bool:
        """Whether the weight of a step depends on where it ends."""
        return self.weighs and self.scheme.two_ended

    @property
    def order(self) -> float:
        """The weak order in dt."""
        return self.scheme.order

    def move(self, x: Value, context: Context) -> Value:
        following = self.scheme.step(self.dynamics, x, context)
        following = context.require(following, np.all(np.abs(following) < np.inf), _exploded, x)
        project = self.dynamics.project
        return (
            following
            if project is None
            else project(following, context.but(t=context.t + context.dt))
        )

    def log_weight(self, x: Value, following: Value, context: Context) -> Value:
        terms = [self.integral(f, x, following, context) for f in self.potentials]
        return -sum(terms[1:], terms[0]) if terms else 0.0

    def integral(self, f: Field, x: Value, following: Value, context: Context) -> Value:
        return self.scheme.integral(f, x, following, context)

    def __call__(self, x: Value, context: Context) -> tuple[Value, Value]:
        following = self.move(x, context)
        return following, self.log_weight(x, following, context)

    def log_transition_density(self, x: Value, following: Value, context: Context) -> Value:
        assert self.scheme.log_density
        return self.scheme.log_density(self.dynamics, x, following, context)

    def why_no_density(self, context: Context) -> str | None:
        """Judged from the noise at the start and a few steps on; `context` is plain."""
        if self.scheme.log_density is None:
            return f'the scheme "{self.scheme.name}" has none; use scheme="euler"'
        if self.dynamics.project is not None:
            return "`project` changes the law of a step"
        x = self.dynamics.initial.one(context)
        context = context.but(law=Law(context.space, x[:, None], np.ones(1)))
        for _ in range(3):
            if gaussian.is_singular(np.asarray(self.dynamics.noise(x, context))):
                return "the noise is degenerate: it does not reach every component"
            x = self.move(x, context)
        return None
