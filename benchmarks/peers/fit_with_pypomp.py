"""Fit the Nile model by pypomp's iterated filtering. A case comes in, and goes out, as JSON.

Both variances are on the log scale, and the estimate is the mean of the trace's second half, which
is closer to the maximum than the last iterate.
"""

import json
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pypomp


def rinit(theta_, key, covars, t0):
    return {"x": case["first"] + jnp.sqrt(theta_["H"]) * jax.random.normal(key)}


@pypomp.vectorized
def rproc(X_, theta_, key, covars, t, dt):
    return {"x": X_["x"] + jnp.sqrt(theta_["Q"]) * jax.random.normal(key, X_["x"].shape)}


def dmeas(Y_, X_, theta_, covars, t):
    return -0.5 * (jnp.log(2 * jnp.pi * theta_["H"]) + (Y_["y"] - X_["x"]) ** 2 / theta_["H"])


def to_log(theta):
    return {name: jnp.log(value) for name, value in theta.items()}


def from_log(theta):
    return {name: jnp.exp(value) for name, value in theta.items()}


def fit(guess, seed, n_particles, n_iterations, first_step, last_step):
    began = time.perf_counter()
    cooling = (last_step / first_step) ** (50 / n_iterations)  # over 50 iterations
    steps = pypomp.RWSigma({"Q": first_step, "H": first_step}).geometric_cooling(cooling)
    start = pypomp.PompParameters(guess)
    model.mif(J=n_particles, M=n_iterations, rw_sd=steps, key=jax.random.key(seed), theta=start)
    trace = model.results_history[-1].traces().iloc[-(n_iterations // 2) :]
    estimate = np.exp(np.log(trace[["Q", "H"]]).mean()).to_dict()
    return {"estimate": estimate, "seconds": time.perf_counter() - began}


if __name__ == "__main__":
    case = json.load(sys.stdin)
    model = pypomp.Pomp(
        ys=pd.DataFrame({"y": case["readings"]}, index=np.arange(1.0, len(case["readings"]) + 1)),
        theta=pypomp.PompParameters(case["guesses"][0]),
        statenames=["x"],
        t0=0.0,
        rinit=rinit,
        rproc=rproc,
        dmeas=dmeas,
        par_trans=pypomp.ParTrans(to_log, from_log),
        nstep=1,
    )
    for setting in case["settings"]:
        guesses = [case["guesses"][0], *case["guesses"]]  # the first run compiles
        print(json.dumps([fit(guess, k, *setting) for k, guess in enumerate(guesses)]), flush=True)
