"""The particle filter of cuthbert, compiled whole."""

from collections.abc import Callable

import cuthbert
import jax
import jax.numpy as jnp
import numpy as np
from cuthbert.smc.particle_filter import build_filter
from cuthbertlib.resampling import adaptive, systematic

from benchmarks.peers.jax_euler import JAX, move
from benchmarks.workloads import Workload


def build(work: Workload, ys: np.ndarray, n: int) -> Callable[[], float]:
    smc = build_filter(
        lambda key: jnp.array(work.start),
        lambda key, x, y: move(work, key, x),
        lambda previous, x, y: work.log_weight(x, y, JAX),
        n,
        adaptive.ess_decorator(systematic.resampling, 0.5),
    )

    @jax.jit
    def run(key):
        first, rest = jax.random.split(key)
        states = cuthbert.filter(smc, jnp.array(ys), smc.init_prepare(key=first), key=rest)
        return states.log_normalizing_constant[-1]

    return lambda: float(run(jax.random.key(0)))
