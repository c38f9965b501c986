"""Sparse rows as runs of four adjacent columns, and compiled sums over them.

A cubic B-spline has four adjacent non-zeros in each row, and four doubles fill one vector
register. Any other row is cut into such runs, with zeros where a run has room to spare. A run may
reach three columns past the last, so the arrays that these kernels address are padded by `SPARE`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from gampymc.arrays import Floats, Integers
from gampymc.bases.rows import Rows

SPARE = 3
_TILE = 256  # Loops run over a cached tile of rows, since a loop over one row's runs is too short.

kernel = njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})


class Runs(NamedTuple):
    """Each run's first column (runs, n), and its values (runs, n, 4)."""

    start: Integers
    value: Floats


def pack(pieces: Sequence[tuple[int, Rows]], n: int) -> Runs:
    """Join (first column, rows) pairs side by side."""
    arrays = [
        (
            first,
            np.array(rows.columns, np.int32, order="C", copy=None),
            np.ascontiguousarray(rows.value),
        )
        for first, rows in pieces
    ]
    counts = [_count(columns) for _, columns, _ in arrays]
    runs = Runs(np.zeros((sum(counts), n), np.uint32), np.zeros((sum(counts), n, 4)))
    for slot, array in zip(np.cumsum([0, *counts]), arrays, strict=False):
        _fill(runs, slot, *array)
    return runs


@kernel
def _count(columns: Integers) -> int:
    most = 0
    for i in range(len(columns)):
        count, start = 0, -4
        for a in range(columns.shape[1]):
            if not 0 <= columns[i, a] - start < 4:
                count, start = count + 1, columns[i, a]
        most = max(most, count)
    return most


@kernel
def _fill(runs: Runs, slot: int, first: int, columns: Integers, values: Floats) -> None:
    for i in range(len(columns)):
        run, start = slot - 1, -4
        for a in range(columns.shape[1]):
            if not 0 <= columns[i, a] - start < 4:
                run, start = run + 1, columns[i, a]
                runs.start[np.uint32(run), i] = first + start
            runs.value[np.uint32(run), i, np.uint32(columns[i, a] - start)] += values[i, a]


@intrinsic
def _add_four(typing: Any, out: Any, at: Any, scale: Any, source: Any, start: Any) -> Any:
    """out.flat[at : at + 4] += scale * source.flat[start : start + 4], as one vector operation.

    Numba vectorises only long loops, and this is twice as fast as its scalar code.
    """
    vector = ir.VectorType(ir.DoubleType(), 4)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def address(i: int) -> Any:
            array = context.make_array(signature.args[i])(context, builder, arguments[i])
            return builder.bitcast(builder.gep(array.data, [arguments[i + 1]]), vector.as_pointer())

        scales = ir.Constant(vector, None)
        for lane in range(4):
            scales = builder.insert_element(scales, arguments[2], ir.IntType(32)(lane))
        target, flags = address(0), ("contract",)
        product = builder.fmul(scales, builder.load(address(3), align=8), flags=flags)
        total = builder.fadd(builder.load(target, align=8), product, flags=flags)
        builder.store(total, target, align=8)

    return types.void(out, types.intp, types.float64, source, types.intp), generate


@kernel
def times(runs: Runs, coefficients: Floats, out: Floats) -> None:
    """Add X @ coefficients (columns, m) to `out` (n, m)."""
    c, m = coefficients, coefficients.shape[1]
    tile = max(1, _TILE // m)
    for first in range(0, len(out), tile):
        for a in range(len(runs.start)):
            for i in range(np.uint32(first), np.uint32(min(first + tile, len(out)))):
                j, v0, v1 = runs.start[a, i], runs.value[a, i, 0], runs.value[a, i, 1]
                v2, v3 = runs.value[a, i, 2], runs.value[a, i, 3]
                k, l, n = np.uint32(j + 1), np.uint32(j + 2), np.uint32(j + 3)  # noqa: E741
                if m == 1:  # a loop of one would cost more than its body
                    out[i, 0] += v0 * c[j, 0] + v1 * c[k, 0] + v2 * c[l, 0] + v3 * c[n, 0]
                    continue
                for s in range(m):
                    out[i, s] += v0 * c[j, s] + v1 * c[k, s] + v2 * c[l, s] + v3 * c[n, s]


@kernel
def transpose_times(runs: Runs, weights: Floats, out: Floats) -> None:
    """Add X'w to `out`."""
    n = len(weights)
    for i in range(n):
        for a in range(len(runs.start)):
            _add_four(out, runs.start[a, i], weights[i], runs.value, 4 * (a * n + i))


@kernel
def add_products(left: Runs, right: Runs, same: bool, weights: Floats, out: Floats) -> None:
    """Add left' W right to `out`; or if they are the `same`, an M for which M + M' is that."""
    n, stride = len(weights), out.shape[1]
    for first in range(0, n, _TILE):
        for a in range(len(left.start)):
            for b in range(a if same else 0, len(right.start)):
                share = 0.5 if same and a == b else 1.0
                for i in range(np.uint32(first), np.uint32(min(first + _TILE, n))):
                    at = left.start[a, i] * stride + right.start[b, i]
                    weight = share * weights[i]
                    for lane in range(4):
                        scale = weight * left.value[a, i, lane]
                        _add_four(out, at + lane * stride, scale, right.value, 4 * (b * n + i))


@kernel
def bilinear(left: Runs, right: Runs, same: bool, matrix: Floats) -> Floats:
    """Each row's left' matrix right. If they are the `same`, the matrix must be symmetric."""
    n, stride = left.start.shape[1], matrix.shape[1]
    out, sums = np.zeros(n), np.empty((_TILE, 4))
    for first in range(0, n, _TILE):
        rows = range(np.uint32(first), np.uint32(min(first + _TILE, n)))
        for b in range(len(right.start)):
            sums[:] = 0.0
            for a in range(b + 1 if same else len(left.start)):
                twice = 2.0 if same and a != b else 1.0
                for i in rows:
                    at = left.start[a, i] * stride + right.start[b, i]
                    for lane in range(4):
                        scale = twice * left.value[a, i, lane]
                        _add_four(sums, 4 * (i - first), scale, matrix, at + lane * stride)
            for i in rows:
                for lane in range(4):
                    out[i] += sums[np.uint32(i - first), lane] * right.value[b, i, lane]
    return out
