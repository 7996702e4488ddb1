"""The particle filter of pypomp, with the vectorised step that it recommends on CPUs."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pypomp

from benchmarks.peers.jax_euler import JAX, step
from benchmarks.workloads import Workload


def build(work: Workload, ys: np.ndarray, n: int) -> Callable[[], float]:
    names = [f"x{i}" for i in range(len(work.start))]

    def rinit(theta_, key, covars, t0):
        return dict(zip(names, work.start))

    @pypomp.vectorized
    def rproc(X_, theta_, key, covars, t, dt):
        return dict(zip(names, step(work, key, jnp.stack([X_[name] for name in names]))))

    def dmeas(Y_, X_, theta_, covars, t):
        return work.log_weight([X_[name] for name in names], Y_["y"], JAX)

    model = pypomp.Pomp(
        ys=pd.DataFrame({"y": ys}, index=np.arange(1.0, len(ys) + 1)),
        theta=pypomp.PompParameters({"unused": 1.0}),
        statenames=names,
        t0=0.0,
        rinit=rinit,
        rproc=rproc,
        dmeas=dmeas,
        nstep=work.substeps,
    )

    def run():
        model.pfilter(J=n, key=jax.random.key(0), thresh=20.0, filter_mean=True)
        return float(np.ravel(model.results_history[-1].logLiks)[0])

    return run
