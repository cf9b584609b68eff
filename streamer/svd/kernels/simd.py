"""Sixteen float32 lanes as a Numba type, since the compiler does not block loops for registers unaided.

Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
Vector = Any  # it exists only in compiled code
_INDEX = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):
    """The type of a vector."""


_lanes = _Lanes("Lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Any) -> None:
        super().__init__(manager, lanes, _VECTOR)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, row: Any, column: Any) -> Any:
    view = context.make_array(kind)(context, builder, array)
    return builder.bitcast(
        cgutils.get_item_pointer(context, builder, kind, view, [row, column]), _VECTOR.as_pointer()
    )


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INDEX, LANES), picks))


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Return `array[row, column : column + 16]` of a float32 matrix."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, array, *values), align=4)

    return _lanes(array, types.intp, types.intp), build


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    """Set `array[row, column : column + 16]`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _pointer(context, builder, array, *values[:3]), align=4)

    return types.void(array, types.intp, types.intp, _lanes), build


def _reader(element: Any) -> Any:
    @intrinsic
    def read(_: Any, address: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pointer = builder.inttoptr(values[0], ir.VectorType(element, LANES).as_pointer())
            vector = builder.load(pointer, align=1)
            return vector if vector.type == _VECTOR else builder.uitofp(vector, _VECTOR)

        return _lanes(types.intp), build

    return read


read_uint8, read_uint16, read_float32 = map(_reader, (ir.IntType(8), ir.IntType(16), ir.FloatType()))


@intrinsic
def copy_bytes(_: Any, target: Any, source: Any, count: Any) -> Any:
    """Copy memory from one address to another."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointers = (builder.inttoptr(address, cgutils.voidptr_t) for address in values[:2])
        cgutils.raw_memcpy(builder, *pointers, values[2], 1)

    return types.void(types.intp, types.intp, types.intp), build


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Ask for the memory at an address, valid or not, to be brought near."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.inttoptr(values[0], cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _INDEX(0), _INDEX(2), _INDEX(1))

    return types.void(types.intp), build


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """Return a number in every lane."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), values[0], _INDEX(0))
        return _shuffle(builder, first, first, [0] * LANES)

    return _lanes(types.float32), build


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    """Return one lane."""
    return types.float32(_lanes, types.int32), lambda _, builder, __, values: builder.extract_element(*values)


def _binary(build: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return _lanes(_lanes, _lanes), lambda _, builder, __, values: build(builder, *values)

    return apply


def _define(symbol: Any, instruction: str) -> None:
    apply = _binary(lambda builder, *pair: getattr(builder, instruction)(*pair, flags=["contract"]))

    @overload(symbol)
    def on_vectors(left, right):  # type: ignore[no-untyped-def]  # Numba compares the two signatures
        return (lambda left, right: apply(left, right)) if left == right == _lanes else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
# The even lanes of two vectors in a row, and the odd ones.
evens = _binary(lambda builder, a, b: _shuffle(builder, a, b, list(range(0, 2 * LANES, 2))))
odds = _binary(lambda builder, a, b: _shuffle(builder, a, b, list(range(1, 2 * LANES, 2))))


@intrinsic
def any_above(_: Any, left: Any, right: Any) -> Any:
    """Return whether some lane of `left` exceeds that of `right`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", *values), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(_lanes, _lanes), build


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """Return the sum of the lanes."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = values[0]
        for half in (8, 4, 2, 1):
            vector = builder.fadd(vector, _shuffle(builder, vector, vector, [i ^ half for i in range(LANES)]))
        return builder.extract_element(vector, _INDEX(0))

    return types.float32(_lanes), build
