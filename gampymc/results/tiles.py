"""Weighted sums of rows of a table of draws, a tile of draws at a time.

One tile of every row fits in the fastest cache, and its sum in the registers. Numba would keep
that sum in memory, which takes three times as long, so the innermost loop is written as vectors.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from gampymc.arrays import Floats

type Singles = NDArray[np.float32]

TILE = 64
"""The draws in a tile."""

_CACHE_LINE = 64
_VECTOR = ir.VectorType(ir.FloatType(), TILE)
_LANES = ir.VectorType(ir.IntType(32), TILE)


def tiled(table: Floats, factors: Floats) -> Singles:
    """The rows of a (P, S) table times (P,) factors, as (tiles, P, TILE), padded with zeros."""
    starts = range(0, table.shape[1], TILE)
    size = len(starts) * len(table) * TILE
    spare = np.zeros(size + _CACHE_LINE, np.float32)
    first = -spare.ctypes.data % _CACHE_LINE // spare.itemsize  # no vector straddles two lines
    out = spare[first : first + size].reshape(len(starts), len(table), TILE)
    for tile, start in zip(out, starts, strict=True):
        part = table[:, start : start + TILE]
        tile[:, : part.shape[1]] = part * factors[:, None]
    return out


@intrinsic
def sum_tile(typing: Any, value: Any, index: Any, tiles: Any, out: Any, i: Any, k: Any) -> Any:
    """out[i, k] = value[i] @ tiles[k, index[i]], for C-contiguous `tiles` and `out`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kinds, (i, k), zero = signature.args, arguments[4:], cgutils.intp_t(0)
        arrays = [context.make_array(kinds[n])(context, builder, arguments[n]) for n in range(4)]

        def pointer(n: int, *place: Any) -> Any:
            return cgutils.get_item_pointer(context, builder, kinds[n], arrays[n], place)

        total = cgutils.alloca_once_value(builder, _VECTOR(None))
        rows = builder.bitcast(pointer(2, k, zero, zero), _VECTOR.as_pointer())
        with cgutils.for_range(builder, builder.extract_value(arrays[0].shape, 1)) as loop:
            weight, column = (builder.load(pointer(n, i, loop.index)) for n in (0, 1))
            first = builder.insert_element(_VECTOR(None), weight, zero)
            weights = builder.shuffle_vector(first, first, _LANES(None))
            row = builder.load(builder.gep(rows, [column]), align=4)
            product = builder.fmul(weights, row, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        target = builder.bitcast(pointer(3, i, k, zero), _VECTOR.as_pointer())
        builder.store(builder.load(total), target, align=4)

    return types.void(value, index, tiles, out, types.intp, types.intp), generate
