"""Linear motion with a quadratic potential, solved in closed form.

Over any stretch of time such a model acts on a point x in one way: weigh it by
exp(log_scale - x'Jx / 2), then move it to Normal(Fx, Q). Two stretches in a row act in that way
again, so a long one is built by doubling a short one, and nothing overflows on the way. Offsets and
linear potentials need no terms of their own: append a coordinate that stays at 1.
"""

import math
from dataclasses import dataclass

import numpy as np

from discretization.checks import Array
from discretization.exact.series import check_dt, count_steps


@dataclass(frozen=True, eq=False)
class GaussianKernel:
    """Weigh x by exp(log_scale - x' information x / 2), then draw Normal(matrix x, covariance)."""

    matrix: Array
    covariance: Array
    information: Array
    log_scale: float = 0.0

    @classmethod
    def weighing(cls, information: Array) -> "GaussianKernel":
        """The kernel that weighs and does not move."""
        return cls(np.eye(len(information)), np.zeros_like(information), information)

    @classmethod
    def moving(cls, matrix: Array, covariance: Array) -> "GaussianKernel":
        """The kernel that moves and does not weigh."""
        return cls(matrix, covariance, np.zeros_like(matrix))

    def apply(self, mean: Array, covariance: Array) -> tuple[Array, Array, float]:
        """The mean, covariance and log mass that Normal(mean, covariance) is taken to."""
        shrink, log_mass = self._shrinkage(covariance)
        weighted = shrink @ mean
        log_mass -= float(mean @ self.information @ weighted) / 2
        return self.matrix @ weighted, self._moved(shrink @ covariance), log_mass

    def then(self, later: "GaussianKernel") -> "GaussianKernel":
        """This kernel followed by `later`."""
        shrink, log_mass = later._shrinkage(self.covariance)
        weighted = shrink @ self.matrix
        return GaussianKernel(
            later.matrix @ weighted,
            later._moved(shrink @ self.covariance),
            self.information + _symmetric(self.matrix.T @ later.information @ weighted),
            self.log_scale + log_mass,
        )

    def repeated(self, count: int) -> "GaussianKernel":
        """This kernel `count` >= 1 times over, by doubling."""
        if count == 1:
            return self
        half = self.repeated(count // 2)
        return half.then(half).then(self) if count % 2 else half.then(half)

    def _shrinkage(self, covariance: Array) -> tuple[Array, float]:
        growth = np.eye(len(covariance)) + covariance @ self.information
        sign, log_determinant = np.linalg.slogdet(growth)
        if sign <= 0:
            raise ValueError(
                "the expectation is infinite: the negative quadratic potential outgrows the "
                "Gaussian tails by then; shorten the time or raise the potential"
            )
        return np.linalg.inv(growth).astype(float), self.log_scale - log_determinant / 2

    def _moved(self, covariance: Array) -> Array:
        return _symmetric(self.matrix @ covariance @ self.matrix.T) + self.covariance


def check_scheme(dt: float | None, scheme: str) -> None:
    """Refuse a bad step or an unknown scheme."""
    check_dt(dt)
    if scheme not in ("euler", "heun"):
        raise ValueError(f"scheme must be 'euler' or 'heun', got {scheme!r}")


def kernel_over(
    gap: float, drift: Array, spread: Array, curvature: Array, dt: float | None, scheme: str
) -> GaussianKernel:
    """What dX = drift X dt + Normal(0, spread dt), with V = x' curvature x / 2, does in `gap`.

    With no `dt` this is exact. Otherwise it is the fewest equal steps no longer than `dt`: Euler's
    with V at the left point, or Heun's with the trapezoid rule.
    """
    identity = np.eye(len(drift))
    if gap == 0:
        return GaussianKernel.weighing(0 * identity)
    if dt is None:
        return _exact_kernel(gap, drift, spread, curvature)
    count = count_steps(gap, dt)
    step = gap / count
    if scheme == "euler":
        euler = GaussianKernel(identity + drift * step, spread * step, curvature * step)
        return euler.repeated(count)
    average = identity + drift * step / 2
    heun = GaussianKernel.moving(
        identity + average @ drift * step, average @ spread @ average.T * step
    )
    half_weight = GaussianKernel.weighing(curvature * step / 2)
    return half_weight.then(heun).then(half_weight).repeated(count)


def _exact_kernel(gap: float, drift: Array, spread: Array, curvature: Array) -> GaussianKernel:
    """The Riccati equation is linear in twice the dimension; solve it there on a short piece."""
    from scipy.linalg import expm

    size = len(drift)
    hamiltonian = np.block([[-drift.T, curvature], [spread, drift]])
    # Count pieces by the eigenvalues, which do not depend on the units of the state.
    count = max(1, math.ceil(2 * gap * np.abs(np.linalg.eigvals(hamiltonian)).max()))
    flow = expm(hamiltonian * (gap / count))
    inverse = np.linalg.inv(flow[:size, :size])
    return GaussianKernel(
        inverse.T,
        _symmetric(flow[size:, :size] @ inverse),
        _symmetric(inverse @ flow[:size, size:]),
        (np.linalg.slogdet(inverse)[1] - np.trace(drift) * gap / count) / 2,
    ).repeated(count)


def _symmetric(matrix: Array) -> Array:
    return (matrix + matrix.T) / 2
