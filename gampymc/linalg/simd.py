"""Four adjacent doubles as one vector register, for compiled code.

Numba vectorises only long loops, and these are several times faster than its scalar code. Arrays
must be C-contiguous, and places in them are flat.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

_VECTOR = ir.VectorType(ir.DoubleType(), 4)
_LANES = [ir.IntType(32)(lane) for lane in range(4)]
_FUSED = ("contract",)


class Four(types.Type):
    def __init__(self) -> None:
        super().__init__("Four")


register_model(Four)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """To the place in the array that the first two arguments give."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), _VECTOR.as_pointer())


@intrinsic
def load(typing: Any, array: Any, at: Any) -> Any:
    """array[at : at + 4]"""
    return Four()(array, types.intp), lambda *call: call[1].load(_pointer(*call), align=8)


@intrinsic
def add_to(typing: Any, array: Any, at: Any, four: Any) -> Any:
    """array[at : at + 4] += four"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target = _pointer(context, builder, signature, arguments)
        total = builder.fadd(builder.load(target, align=8), arguments[2], flags=_FUSED)
        builder.store(total, target, align=8)

    return types.void(array, types.intp, four), generate


@intrinsic
def plus(typing: Any, left: Any, right: Any) -> Any:
    """left + right"""
    return Four()(left, right), lambda _, builder, __, pair: builder.fadd(*pair, flags=_FUSED)


@intrinsic
def scaled(typing: Any, scale: Any, four: Any) -> Any:
    """scale * four"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        scales = ir.Constant(_VECTOR, None)
        for lane in _LANES:
            scales = builder.insert_element(scales, arguments[0], lane)
        return builder.fmul(scales, arguments[1], flags=_FUSED)

    return Four()(types.float64, four), generate


@intrinsic
def dot(typing: Any, left: Any, right: Any) -> Any:
    """left @ right"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.fmul(*arguments)
        a, b, c, d = (builder.extract_element(product, lane) for lane in _LANES)
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return types.float64(left, right), generate
