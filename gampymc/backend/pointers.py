"""What compiled code needs to be cached on disk, and yet to serve every model."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import voidptr_t
from numba.extending import intrinsic

from gampymc.arrays import Integers

DOUBLES = types.CPointer(types.double)
CALLEE = types.double(DOUBLES, DOUBLES, DOUBLES)


@intrinsic
def call(context: Any, address: Any, a: Any, b: Any, c: Any) -> Any:
    """Call the C function at an address, whose signature is `CALLEE`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [voidptr_t] * 3)
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return types.double(types.int64, types.voidptr, types.voidptr, types.voidptr), generate


def lay_out(target: tuple[Any, ...]) -> Integers:
    """Nested tuples of arrays and numbers as Numba holds them, for a pointer to read.

    The arrays are borrowed: the caller keeps them alive, and threads share no reference counts.
    """
    return np.fromiter(_words(target), np.int64)


def _words(value: Any) -> Iterator[int]:
    if isinstance(value, tuple):
        for field in value:
            yield from _words(field)
    elif isinstance(value, np.ndarray):  # Numba's array struct, with neither owner nor parent
        yield from (0, 0, value.size, value.itemsize, value.ctypes.data)
        yield from (*value.shape, *value.strides)
    else:
        yield np.array(value).view(np.int64).item()
