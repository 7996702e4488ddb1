"""Long-run rates: a ground state, Lyapunov exponents and a rate function, against known values.

python examples/growth_rates.py [folder for the pictures]
"""

import sys
import warnings
from pathlib import Path

import numpy as np

import moran

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)
options = {"n_particles": 2000, "dt": 0.02, "scheme": "weak2", "seed": 1}


def show(name, value, se, exact):
    print(f"{name:<30} {float(value):7.4f} +- {float(se):.4f}   exact {exact:.4f}")


# The lowest energy of -(1/2) d^2/dx^2 + x^4, from Brownian particles that die at the rate x^4.
quartic = moran.FeynmanKac(moran.Diffusion(0.0, 1.0, initial=0.0), potential=lambda x: x**4)
ground = moran.eigenvalue(quartic, t_end=100, **options)
show("quartic ground state", ground["eigenvalue"], ground["eigenvalue_se"], 0.667986)
moran.plot.eigenvalue(ground).figure.savefig(folder / "eigenvalue.png")

# Selection at work in a population small enough to see, and too small for good error bars.
with warnings.catch_warnings(action="ignore", category=moran.ReliabilityWarning):
    few = moran.simulate(quartic, t_end=10, n_particles=40, dt=0.02, keep="tree", seed=1)
moran.plot.genealogy(few).figure.savefig(folder / "genealogy.png")

# A damped oscillator whose stiffness is noisy: the noise makes it unstable.
oscillator = moran.Diffusion(
    drift=lambda x: np.array([x[1], -x[0] - 0.2 * x[1]]),
    diffusion=lambda x: np.array([[0.0], [x[0]]]),
    initial=[1.0, 0.0],
)
rates = moran.lyapunov(oscillator, moments=2, t_end=100, **options)
show("top Lyapunov exponent", rates["exponent"], rates["exponent_se"], 0.011064)
show("growth of the second moment", rates["moment_exponent"], rates["moment_exponent_se"], 0.277549)

# How unlikely is a time average a of X^2, for dX = -X dt + dW? The rate is (2a - 1)^2 / 8a.
ou = moran.Diffusion(lambda x: -x, 1.0, initial=0.0)
tilts = [-4, -2, -1, -0.4, 0, 0.2]
rare = moran.large_deviations(ou, tilts, density=lambda x: x**2, t_end=40, **options)
ax, a = moran.plot.rate_function(rare), np.linspace(0.15, 0.75)
ax.plot(a, (2 * a - 1) ** 2 / (8 * a), "k:", label="exact")
ax.legend()
ax.figure.savefig(folder / "rate_function.png")
