"""Sixteen random signs for each particle, and a vector of sixteen numbers to go with them.

A probe gives each family of particles a sign at random. Relatives share signs, and others' are
independent. Families die out, so at each renewal of the engine's labels one probe starts afresh.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from moran.compiler import emit
from moran.estimators.ancestry.lineage import compiled, copy

PROBES, Signs = 16, np.uint16
_VECTOR = ir.VectorType(ir.FloatType(), PROBES)


@compiled
def pass_signs_on(
    signs: np.ndarray,
    parents: np.ndarray,
    straight: np.ndarray,
    renewals: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill these rows of `signs`, each from the one before. Row 0 is that of a new population."""
    n = signs.shape[1]
    for s in range(start, stop):
        own, before, parent, fresh = signs[s], signs[max(s - 1, 0)], parents[s], -(s == 0)
        if straight[s]:
            copy(own, before, n)
        else:
            for i in range(n):
                own[i] = before[parent[i]]
        for renewal in range(renewals[max(s - 1, 0)], renewals[s]):
            fresh |= 1 << renewal % PROBES
        offset = renewals[s] * n
        for i in range(n if fresh else 0):
            own[i] = own[i] & ~fresh | _scramble(offset + i) & fresh


@compiled
def _scramble(count: int) -> int:
    """SplitMix64. Signs need only be unrelated to the particles, and the same on a replay."""
    z = np.uint64(count + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64((z ^ z >> np.uint64(31)) >> np.uint64(48))  # type: ignore[return-value]


# Numba leaves a loop of sixteen as scalar code. Single precision is ample for a standard error.


class _Probes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Probes")


@register_model(_Probes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, own: _Probes) -> None:
        super().__init__(manager, own, _VECTOR)


def _at(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    rows = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(builder.bitcast(rows, _VECTOR.as_pointer()), [args[1]])


@intrinsic
def get(_: Any, rows: Any, index: Any) -> Any:
    """A row of a contiguous array of float32 with `PROBES` columns."""
    return _Probes()(rows, types.int64), lambda c, b, s, a: b.load(_at(c, b, s, a), align=4)


@intrinsic
def put(_: Any, rows: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _at(context, builder, signature, args), align=4)

    return types.void(rows, types.int64, value), generate


@intrinsic
def zeros(_: Any) -> Any:
    return _Probes()(), lambda *_: ir.Constant(_VECTOR, None)


@intrinsic
def plus_where(_: Any, base: Any, signs: Any, term: Any) -> Any:
    """`base`, plus `term` in the probes whose bit of `signs` is set."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = builder.bitcast(args[1], ir.VectorType(ir.IntType(1), PROBES))
        raised = builder.fadd(args[0], emit.splat(builder, args[2], PROBES))
        return builder.select(mask, raised, args[0])

    return base(base, types.uint16, types.float32), generate


@intrinsic
def plus(_: Any, base: Any, factor: Any, value: Any) -> Any:
    """`base + factor * value`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        term = builder.fmul(emit.splat(builder, args[1], PROBES), args[2], flags=["contract"])
        return builder.fadd(args[0], term, flags=["contract"])

    return base(base, types.float32, value), generate
