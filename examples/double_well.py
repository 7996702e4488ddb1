"""Follow a particle that hops between two wells, from a sensor that is mostly noise.

python examples/double_well.py [folder for the pictures]
"""

import sys
from pathlib import Path

import numpy as np

import moran

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)

# dX = (X - X^3) dt + 0.6 dW is hidden; dY = X dt + 0.3 dV is recorded.
well = moran.Diffusion(lambda x: x - x**3, 0.6, initial=lambda rng: rng.normal(), names="position")
sensor = moran.ContinuousSensor(lambda x: x, noise=0.3, record="path")
truth = moran.synthetic_data(well, sensor, np.linspace(0, 40, 2001), dt=0.02, seed=1)

posterior = moran.particle_filter(
    well,
    sensor,
    truth["y"],
    t_start=0,
    times=truth["time"][::4],
    dt=0.02,
    quantiles=[0.025, 0.975],
    keep="particles",
    seed=2,
)

low, high = posterior["x_quantile"].transpose("probability", "time")
covered = ((low <= truth["x"]) & (truth["x"] <= high)).mean().item()
print(f"the 95% band holds the truth {covered:.0%} of the time")

moran.plot.filtered(posterior, truth=truth).figure.savefig(folder / "filter.png")
moran.plot.law(posterior).figure.savefig(folder / "law.png")
moran.plot.ess(posterior).figure.savefig(folder / "ess.png")
