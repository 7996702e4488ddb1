"""Test a filter of your own against an exact answer, with a test that a real mistake fails.

    python examples/check_your_filter.py [folder for the picture]

Only NumPy and `discretization.exact` are used: nothing is compiled.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from discretization import exact

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)
rng = np.random.default_rng(1)

# dX = -X dt + dW from N(0, 1/2), seen through dY = X dt + 0.5 dV. Any record will do.
dt, noise = 0.05, 0.5
times = np.linspace(0, 4, 81)
path = np.sin(times)
model = exact.LinearModel(drift=-1.0, diffusion=1.0, mean=0.0, covariance=0.5)
problem = {"sensor": 1.0, "noise": noise, "data": (times, path), "t_start": 0, "record": "path"}


def my_filter(n, variance=noise**2):
    """A bootstrap filter. Put yours here: it returns log Z and the last mean."""
    x, log_z = rng.normal(0, np.sqrt(0.5), n), 0.0
    for dy in np.diff(path):
        weight = np.exp((x * dy - x**2 * dt / 2) / variance)
        log_z += np.log(weight.mean())
        x = x[np.searchsorted(np.cumsum(weight), (rng.random() + np.arange(n)) / n * weight.sum())]
        x += -x * dt + rng.normal(0, np.sqrt(dt), n)
    return log_z, x.mean()


# Given dt, the reference solves the stepped model, as infinitely many particles would.
stepped = exact.euler_kalman(model, **problem, dt=dt)
log_z, mean = stepped["log_likelihood"].item(), stepped["x_mean"][-1].item()
bias = log_z - exact.kalman_bucy(model, **problem)["log_likelihood"].item()
print(f"the time step alone shifts log Z by {bias:.4f}")


def is_unbiased(runs):
    """Z is unbiased at every population size, and log Z is not, so test Z."""
    ratios = np.exp(np.array(runs)[:, 0] - log_z)
    return abs(ratios.mean() - 1) < 4 * ratios.std(ddof=1) / np.sqrt(len(ratios))


sizes = np.array([25, 100, 400, 1600])
runs = np.array([[my_filter(n) for _ in range(60)] for n in sizes])
errors = np.sqrt(np.mean((runs[..., 1] - mean) ** 2, axis=1))
slope = np.polyfit(np.log(sizes), np.log(errors), 1)[0]
checks = {
    "Z is unbiased at every size": all(map(is_unbiased, runs)),
    f"the mean's error falls as N^{slope:.2f}, near N^-0.5": abs(slope + 0.5) < 0.12,
    "mistaking the noise for its variance is caught": not is_unbiased(
        [my_filter(400, variance=noise) for _ in range(60)]
    ),
}
for claim, holds in checks.items():
    print("ok    " if holds else "FAILED", claim)

figure, ax = plt.subplots(figsize=(5, 4), layout="constrained")
ax.loglog(sizes, errors, "o", label="my_filter")
ax.loglog(sizes, errors[-1] * np.sqrt(sizes[-1] / sizes), "k:", label="$N^{-1/2}$")
ax.set(xlabel="particles", ylabel="root mean square error of the mean")
ax.legend()
figure.savefig(folder / "convergence.png")
if not all(checks.values()):
    sys.exit(1)
