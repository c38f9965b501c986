"""What compiled code needs to be cached on disk, and yet to serve every model."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

DOUBLES = types.CPointer(types.double)
CALLEE = types.double(DOUBLES, DOUBLES, DOUBLES)


@intrinsic
def call(context: Any, address: Any, a: Any, b: Any, c: Any) -> Any:
    """Call the C function at an address, whose signature is `CALLEE`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [each.type for each in arguments[1:]])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return types.double(types.int64, types.voidptr, types.voidptr, types.voidptr), generate


@intrinsic
def pointer_like(context: Any, value: Any, address: Any) -> Any:
    """An address, as a pointer to the type of `value`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[1], context.get_value_type(signature.return_type))

    return types.CPointer(value)(value, address), generate


@intrinsic
def size_of(context: Any, value: Any) -> Any:
    """The bytes in which Numba stores a value."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        size = context.get_abi_sizeof(context.get_data_type(value))
        return context.get_constant(types.int64, size)

    return types.int64(value), generate
