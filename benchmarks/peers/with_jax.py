"""A filter written by hand in JAX for speed: one scan, linear-time systematic resampling."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.peers.jax_euler import JAX, move
from benchmarks.workloads import Workload


def build(work: Workload, ys: np.ndarray, n: int) -> Callable[[], float]:
    def resample(x, log_w, w, key):
        edges = jnp.floor(jnp.cumsum(w) * n + jax.random.uniform(key)).astype(jnp.int32)
        parents = jnp.cumsum(jnp.zeros(n, jnp.int32).at[edges].add(1, mode="drop"))
        return x[:, parents], jnp.full(n, -np.log(n))

    def keep(x, log_w, w, key):
        return x, log_w

    def step(carry, inputs):
        (x, log_w), (y, key) = carry, inputs
        move_key, pick_key = jax.random.split(key)
        x = move(work, move_key, x)
        log_w = log_w + work.log_weight(x, y, JAX)
        w = jnp.exp(log_w - log_w.max())
        gain, w = jnp.log(w.sum()) + log_w.max(), w / w.sum()
        carry = jax.lax.cond(w @ w > 2 / n, resample, keep, x, log_w - gain, w, pick_key)
        return carry, (gain, x @ w)

    @jax.jit
    def run(key):
        start = jnp.tile(jnp.array(work.start)[:, None], n), jnp.full(n, -np.log(n))
        return jax.lax.scan(step, start, (ys, jax.random.split(key, len(ys))))[1]

    return lambda: float(run(jax.random.key(0))[0].sum())
