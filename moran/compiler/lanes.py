"""Explicit vectors and raw pointers for Numba code.

Numba vectorises neither `exp` nor sums in a fixed order. So the engine's hot loops hold `LANES`
particles in one value, and do their arithmetic in graph functions marked `@lanewise`, which share
the kernels' maths and emitter.
"""

import inspect
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_jitable, register_model

from moran.compiler import emit, kernel
from moran.compiler.emit import I32, I64
from moran.compiler.graph import Kind, constant, make
from moran.compiler.kernel import LANES
from moran.compiler.lowering import to_primitives

TILE = 8  # rows that are transposed together
native = register_jitable(error_model="numpy")  # for functions that only compiled code calls


class Lanes(types.Type):
    def __init__(self, kind: Kind) -> None:
        self.kind = kind
        self.vector = ir.VectorType(emit.ELEMENTS[kind], LANES)
        super().__init__(name=f"Lanes({kind})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.vector)


def lanewise(function: Callable[..., Any]) -> Any:
    """Make a function of graph nodes callable from Numba, on vectors and on floats."""

    def typed(_: Any, *args: Any) -> Any:
        inputs = [
            make("input", (), ("argument", k), getattr(arg, "kind", "real"))
            for k, arg in enumerate(args)
        ]
        result = function(*inputs)
        several = isinstance(result, tuple)
        roots = to_primitives([constant(r) for r in (result if several else [result])])
        kinds = [Lanes(root.kind) for root in roots]
        returned = types.Tuple(kinds) if several else kinds[0]

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            vectors = [
                value
                if isinstance(arg, Lanes)
                else emit.splat(builder, context.cast(builder, value, arg, types.float64), LANES)
                for arg, value in zip(args, values)
            ]
            results = emit.Emitter(builder, LANES, lambda node: vectors[node.value[1]]).emit(roots)
            return context.make_tuple(builder, returned, results) if several else results[0]

        return returned(*args), generate

    own = inspect.signature(function).parameters.values()
    first = inspect.Parameter("context", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    typed.__signature__ = inspect.Signature([first, *own])  # type: ignore[attr-defined]
    typed.__name__ = function.__name__
    return intrinsic(typed)


@lanewise
def filled(value: Any) -> Any:
    return value


def _pointer_to(element: Any) -> Any:
    pointer = types.CPointer(element)

    @intrinsic
    def at(_: Any, address: Any, offset: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.gep(
                builder.inttoptr(args[0], context.get_value_type(pointer)), [args[1]]
            )

        return pointer(types.int64, types.int64), generate

    return at


# Each gives a pointer to entry `offset` of the array at `address`.
reals, words, integers, indices, labels = map(
    _pointer_to, (types.float64, types.uint64, types.int64, types.int32, types.uint8)
)


@intrinsic
def load(_: Any, pointer: Any, index: Any) -> Any:
    lanes = Lanes("real" if pointer.dtype == types.float64 else "word")
    return lanes(pointer, types.int64), lambda c, b, s, a: emit.load(b, a[0], a[1], lanes.vector)


@intrinsic
def store(_: Any, pointer: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        emit.store(builder, args[2], args[0], args[1])

    return types.void(pointer, types.int64, value), generate


def _shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    order = list(order)
    return builder.shuffle_vector(first, second, ir.VectorType(I32, len(order))(order))


def _reduction(combine: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def reduce(_: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            vector = args[0]
            while (half := vector.type.count // 2) > 0:
                low, high = (
                    _shuffle(builder, vector, vector, range(k, k + half)) for k in (0, half)
                )
                vector = combine(builder, low, high)
            return builder.extract_element(vector, I32(0))

        return types.float64(value), generate

    return reduce


total = _reduction(lambda builder, a, b: builder.fadd(a, b))
largest = _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@intrinsic
def append_chosen(_: Any, target: Any, count: Any, mask: Any, first: Any) -> Any:
    """Put `first + lane` for each chosen lane at `target[count:]`, and return the new count.

    Up to `TILE` entries past that count are overwritten.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        target, count, mask, first = args
        byte, offsets = ir.IntType(8), ir.VectorType(I32, TILE)
        chosen = [[k for k in range(TILE) if bits >> k & 1] for bits in range(1 << TILE)]
        flat = bytes(k for lanes in chosen for k in lanes + [0] * (TILE - len(lanes)))
        table = cgutils.global_constant(builder, "chosen_lanes", cgutils.make_bytearray(flat))
        table = builder.bitcast(table, byte.as_pointer())
        for start in range(0, LANES, TILE):
            bits = builder.bitcast(_shuffle(builder, mask, mask, range(start, start + TILE)), byte)
            bits = builder.zext(bits, I64)
            entry = builder.gep(table, [builder.mul(bits, I64(TILE))])
            lanes = builder.bitcast(entry, ir.VectorType(byte, TILE).as_pointer())
            base = emit.splat(builder, builder.trunc(builder.add(first, I64(start)), I32), TILE)
            found = builder.add(builder.zext(builder.load(lanes, align=1), offsets), base)
            slot = builder.bitcast(builder.gep(target, [count]), offsets.as_pointer())
            builder.store(found, slot, align=4)
            count = builder.add(count, builder.ctpop(bits))
        return count

    return types.int64(target, types.int64, mask, types.int64), generate


def _columns(builder: Any, pointer: Any, first: Any, stride: Any, height: int = TILE) -> list[Any]:
    """The `TILE` columns of the `height` rows that start at `pointer[first + k * stride]`."""
    row_type = ir.VectorType(emit.F64, TILE)
    starts = [builder.add(first, builder.mul(stride, I64(k))) for k in range(height)]
    rows = [emit.load(builder, pointer, start, row_type) for start in starts]
    for bit in (1, 2, 4)[: height.bit_length() - 1]:  # swap it between row and column numbers
        low = [TILE + k - bit if k & bit else k for k in range(TILE)]
        high = [k + bit for k in low]
        rows = [
            _shuffle(builder, rows[k & ~bit], rows[k | bit], high if k & bit else low)
            for k in range(height)
        ]
    parts = [range(start, start + height) for start in range(0, TILE, height)]
    return [_shuffle(builder, row, row, part) for part in parts for row in rows]


def column_adder(height: int) -> Any:
    """For `TILE` particles i from `first`: `table[label[i], :height] += source[:height, i]`.

    The labels come as the bytes of one word. Loaded one by one, each would wait for the store before.
    """

    @intrinsic
    def add(_: Any, table: Any, eight_labels: Any, source: Any, first: Any, stride: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            table, packed, source, first, stride = args
            for k, column in enumerate(_columns(builder, source, first, stride, height)):
                family = builder.and_(builder.lshr(packed, I64(8 * k)), I64(255))
                place = builder.mul(family, I64(TILE))
                summed = builder.fadd(emit.load(builder, table, place, column.type), column)
                emit.store(builder, summed, table, place)

        return types.void(table, types.uint64, source, types.int64, types.int64), generate

    return add


@intrinsic
def transpose(_: Any, target: Any, stride: Any, square: Any) -> Any:
    """Write the columns of a contiguous square as rows of `target`, `stride` apart."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for k, column in enumerate(_columns(builder, args[2], I64(0), I64(TILE))):
            emit.store(builder, column, args[0], builder.mul(args[1], I64(k)))

    return types.void(target, types.int64, square), generate


@intrinsic
def call_kernel(_: Any, address: Any, arguments: Any) -> Any:
    """Call a block kernel; `arguments` is a tuple of integers, with addresses for pointers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function = builder.inttoptr(args[0], kernel.SIGNATURE.as_pointer())
        values = zip(cgutils.unpack_tuple(builder, args[1]), kernel.SIGNATURE.args)
        return builder.call(
            function, [v if t == I64 else builder.inttoptr(v, t) for v, t in values]
        )

    return types.int64(types.int64, arguments), generate
