"""Adjacent values as one vector, for compiled code: four doubles, or `SINGLES` singles.

Numba vectorises only long loops, and keeps their sums in memory. These stay in registers, and are
several times faster. Arrays must be C-contiguous, and places in them are flat.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

SINGLES = 64

_VECTORS = {
    types.float64: ir.VectorType(ir.DoubleType(), 4),
    types.float32: ir.VectorType(ir.FloatType(), SINGLES),
}
_LANE = ir.IntType(32)
_FUSED = ("contract",)


class Vector(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
def _model(manager: Any, kind: Vector) -> Any:
    return models.PrimitiveModel(manager, kind, _VECTORS[kind.dtype])


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """To the place in the array that the first two arguments give."""
    kind = signature.args[0]
    place = builder.gep(
        context.make_array(kind)(context, builder, arguments[0]).data, arguments[1:2]
    )
    return builder.bitcast(place, _VECTORS[kind.dtype].as_pointer())


@intrinsic
def load(typing: Any, array: Any, at: Any) -> Any:
    """The vector that starts at array[at]."""
    signature = Vector(array.dtype)(array, types.intp)
    return signature, lambda *call: call[1].load(_pointer(*call), align=4)


@intrinsic
def store(typing: Any, array: Any, at: Any, vector: Any) -> Any:
    """Write the vector from array[at] on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, vector), generate


@intrinsic
def add_to(typing: Any, array: Any, at: Any, vector: Any) -> Any:
    """Add the vector from array[at] on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target = _pointer(context, builder, signature, arguments)
        total = builder.fadd(builder.load(target, align=4), arguments[2], flags=_FUSED)
        builder.store(total, target, align=4)

    return types.void(array, types.intp, vector), generate


@intrinsic
def plus(typing: Any, left: Any, right: Any) -> Any:
    """left + right"""
    return left(left, right), lambda _, builder, __, pair: builder.fadd(*pair, flags=_FUSED)


@intrinsic
def times(typing: Any, left: Any, right: Any) -> Any:
    """left * right"""
    return left(left, right), lambda _, builder, __, pair: builder.fmul(*pair, flags=_FUSED)


@intrinsic
def scaled(typing: Any, scale: Any, vector: Any) -> Any:
    """scale * vector"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = _VECTORS[vector.dtype]
        first = builder.insert_element(kind(None), arguments[0], _LANE(0))
        scales = builder.shuffle_vector(first, first, ir.VectorType(_LANE, kind.count)(None))
        return builder.fmul(scales, arguments[1], flags=_FUSED)

    return vector(vector.dtype, vector), generate


@intrinsic
def dot(typing: Any, left: Any, right: Any) -> Any:
    """left @ right, for doubles."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.fmul(*arguments)
        a, b, c, d = (builder.extract_element(product, _LANE(lane)) for lane in range(4))
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return types.float64(left, right), generate
