"""The SMC class of particles, on NumPy arrays with one row per particle."""

from collections.abc import Callable

import numpy as np
import particles
from particles.collectors import Moments

from benchmarks.workloads import NUMPY, Workload


def build(work: Workload, ys: np.ndarray, n: int) -> Callable[[], float]:
    class Model(particles.FeynmanKac):
        def M0(self, n):
            return self.M(0, np.tile(work.start, (n, 1)))

        def M(self, t, x):
            for _ in range(work.substeps):
                drift = work.drift(x.T, NUMPY)
                drift = np.stack(drift, 1) if isinstance(drift, list) else drift.T
                x = x + drift * work.dt + work.shock(np.random.standard_normal(x.shape).T).T
            return x

        def logG(self, t, previous, x):
            return work.log_weight(x.T, ys[t], NUMPY)

    def run():
        smc = particles.SMC(fk=Model(T=len(ys)), N=n, collect=[Moments(mom_func=np.dot)])
        smc.run()
        return smc.logLt

    return run
