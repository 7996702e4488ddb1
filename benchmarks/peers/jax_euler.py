"""The Euler scheme in float64, for the three drivers that run on JAX."""

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln

from benchmarks.workloads import Workload, namespace

jax.config.update("jax_enable_x64", True)
JAX = namespace(jnp, gammaln)


def step(work: Workload, key: jax.Array, x: jax.Array) -> jax.Array:
    """One Euler step."""
    drift = work.drift(x, JAX)
    drift = jnp.stack(drift) if isinstance(drift, list) else drift
    return x + drift * work.dt + work.shock(jax.random.normal(key, x.shape))


def move(work: Workload, key: jax.Array, x: jax.Array) -> jax.Array:
    """All the steps between two weightings."""
    if work.substeps == 1:
        return step(work, key, x)
    keys = jax.random.split(key, work.substeps)
    return jax.lax.scan(lambda x, key: (step(work, key, x), None), x, keys)[0]
