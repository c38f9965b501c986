"""What compiled code needs to be cached on disk, and yet to serve every model."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gampymc.arrays import Integers
from gampymc.jit import jit

DOUBLES = types.CPointer(types.double)


@intrinsic
def call(context: Any, address: Any, a: Any, b: Any, c: Any) -> Any:
    """Call the C function at an address. It takes three pointers, and gives a double."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [each.type for each in arguments[1:]])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return types.double(types.int64, types.voidptr, types.voidptr, types.voidptr), generate


def borrow(target: Any) -> Integers:
    """Memory in which Numba has stored an array or nested tuples, for a C function to point to.

    The arrays are borrowed: the caller keeps them alive, and threads share no reference counts.
    """
    plain = _unnamed(target)
    memory = np.zeros(_store(plain, 0) // 8 + 1, np.int64)
    _store(plain, memory.ctypes.data)
    return memory


def _unnamed(target: Any) -> Any:
    """The same layout in plain tuples. A cache that named a class would break if that were gone."""
    return tuple(map(_unnamed, target)) if isinstance(target, tuple) else target


@jit(_nrt=False)  # without Numba's runtime, arrays arrive with no reference count
def _store(target: Any, address: int) -> int:
    """Copy `target` to the address, unless that is null, and give its size in bytes."""
    if address:
        _pointer_like(target, address)[0] = target
    return _size_of(target)


@intrinsic
def _pointer_like(context: Any, value: Any, address: Any) -> Any:
    """An address, as a pointer to the type of `value`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[1], context.get_value_type(signature.return_type))

    return types.CPointer(value)(value, address), generate


@intrinsic
def _size_of(context: Any, value: Any) -> Any:
    """The bytes in which Numba stores a value."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        size = context.get_abi_sizeof(context.get_data_type(value))
        return context.get_constant(types.int64, size)

    return types.int64(value), generate
