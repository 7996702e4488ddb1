"""One round of the rules that leave equal weights: accept-reject and systematic.

Survivors stay in their slots under both, as the complete genealogy requires.
"""

from typing import Any

import numpy as np

from moran.compiler.kernel import LANES
from moran.compiler.lanes import indices, load, native, reals, store, words
from moran.compiler.streams import fill_words
from moran.engine.native import layout
from moran.engine.native.jumps import copy_hosts, one_uniform, uniform_of
from moran.engine.native.tally import weight_of


@native
def _uniforms(e: Any, count: int) -> Any:
    drawn, uniforms = words(e.spare, 0), reals(e.spare, 0)
    fill_words(words(e.own_stream, 0), drawn, count)
    for i in range(0, count, LANES):
        store(uniforms, i, uniform_of(load(drawn, i)))
    return uniforms


@native
def _accept_reject(e: Any, weight: Any, guests: Any, hosts: Any) -> int:
    """Survive with probability epsilon G; otherwise copy a particle drawn in proportion to G."""
    scale = 1.0 if np.isnan(e.epsilon) else np.exp(np.log(e.epsilon) + e.top)
    uniforms, count, mass, n = _uniforms(e, e.n), 0, 0.0, e.n
    for i in range(n):
        guests[count] = i
        count += uniforms[i] > scale * weight[i]
        weight[i] = mass = mass + weight[i]
    guide, filled = indices(e.hosts, 0), 0  # where the search starts, for each N-th of the mass
    for i in range(n):
        while filled < n and filled * mass <= weight[i] * n:
            guide[filled] = i
            filled += 1
    uniforms = _uniforms(e, count)
    for k in range(count):
        host = guide[min(int(uniforms[k] * n), n - 1)]
        while weight[host] < uniforms[k] * mass:
            host += 1
        hosts[k] = host
    return count


@native
def _systematic(e: Any, weight: Any, guests: Any, hosts: Any) -> int:
    n, offset, mass = e.n, one_uniform(e), 0.0
    for i in range(n):
        weight[i] = mass = mass + weight[i]
    placed = n_guests = n_hosts = 0
    for i in range(n):
        reached = min(int(weight[i] / mass * n + offset), n)
        guests[n_guests] = i
        n_guests += reached == placed
        for _ in range(reached - placed - 1):
            hosts[n_hosts] = i
            n_hosts += 1
        placed = reached
    return n_guests


@native
def equal_weight_round(e: Any) -> None:
    weight, log_weight = reals(e.weight, 0), reals(e.log_weight, 0)
    for i in range(0, e.padded, LANES):
        store(weight, i, weight_of(load(log_weight, i), e.top))
    guests, hosts = indices(e.guests, e.n_logged), indices(e.hosts_of, e.n_logged)
    if e.rule == layout.SYSTEMATIC:
        e.n_jumpers = _systematic(e, weight, guests, hosts)
    else:
        e.n_jumpers = _accept_reject(e, weight, guests, hosts)
    copy_hosts(e, 0, e.n_jumpers)
    e.log_offset += e.top + np.log(e.mass / e.n)
    for i in range(e.n):
        log_weight[i] = 0.0
