"""Sparse rows as runs of four adjacent columns, and compiled sums over them.

A cubic B-spline has four adjacent non-zeros in each row, and four doubles fill one vector
register. Any other row is cut into such runs, with zeros where a run has room to spare. A run may
reach three columns past the last, so the arrays that these kernels address are padded by `SPARE`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gampymc.arrays import Floats, Integers
from gampymc.bases.rows import Rows
from gampymc.jit import kernel
from gampymc.linalg.simd import add_to, dot, load, plus, scaled

SPARE = 3
_TILE = 512  # rows, whose runs all stay in the cache


class Runs(NamedTuple):
    """The runs of n rows.

    Attributes
    ----------
    start : (runs, n)
        Each run's first column.
    value : (runs, n, 4)
    extent : (runs, 3)
        Over the rows: the least and the greatest start, and 4, or 1 if only one value is used.
    """

    start: Integers
    value: Floats
    extent: Integers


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
    shape = sum(counts), n
    runs = Runs(np.zeros(shape, np.uint32), np.zeros((*shape, 4)), np.ones((shape[0], 3), int))
    for slot, array in zip(np.cumsum([0, *counts]), arrays, strict=False):
        _fill(runs, slot, *array)
    runs.extent[:, 0], runs.extent[:, 1] = runs.start.min(axis=1), runs.start.max(axis=1)
    return runs


@kernel
def _count(columns: Integers) -> int:
    most = 0
    for i in range(len(columns)):
        count, start = 0, -4
        for a in range(columns.shape[1]):
            if not 0 <= columns[i, a] - start < 4:
                count, start = count + 1, columns[i, a]
        most = count if count > most else most
    return most


@kernel
def _fill(runs: Runs, slot: int, first: int, columns: Integers, values: Floats) -> None:
    for i in range(len(columns)):
        run, start = slot - 1, -4
        for a in range(columns.shape[1]):
            if not 0 <= columns[i, a] - start < 4:
                run, start = run + 1, columns[i, a]
                runs.start[np.uint32(run), i] = first + start
            lane = columns[i, a] - start
            runs.value[np.uint32(run), i, np.uint32(lane)] += values[i, a]
            if lane:
                runs.extent[np.uint32(run), 2] = 4


@kernel
def times(runs: Runs, coefficients: Floats, out: Floats) -> None:
    """Add X @ coefficients to `out` (n,)."""
    n = len(out)
    for i in range(n):
        total = 0.0
        for a in range(len(runs.start)):
            total += dot(load(coefficients, runs.start[a, i]), load(runs.value, 4 * (a * n + i)))
        out[i] += total


@kernel
def times_many(runs: Runs, coefficients: Floats, out: Floats) -> None:
    """Add X @ coefficients (columns, m) to `out` (n, m). It pays when m is large."""
    c = coefficients
    for i in range(len(out)):
        for a in range(len(runs.start)):
            j, v0, v1 = runs.start[a, i], runs.value[a, i, 0], runs.value[a, i, 1]
            v2, v3 = runs.value[a, i, 2], runs.value[a, i, 3]
            k, l, n = np.uint32(j + 1), np.uint32(j + 2), np.uint32(j + 3)  # noqa: E741
            for s in range(c.shape[1]):
                out[i, s] += v0 * c[j, s] + v1 * c[k, s] + v2 * c[l, s] + v3 * c[n, s]


@kernel
def _fold(sums: Floats, out: Floats) -> None:
    """Add sums, four for each start, to the columns that they stand for.

    Sums are kept apart by start, since a processor stalls on runs that partly overlap.
    """
    for e in range(len(sums)):
        out[(e >> 2) + (e & 3)] += sums[e]


@kernel
def transpose_times(runs: Runs, weights: Floats, out: Floats) -> None:
    """Add X'w to `out`."""
    n, sums = len(weights), np.zeros(4 * (len(out) - SPARE))
    for i in range(n):
        for a in range(len(runs.start)):
            four = scaled(weights[i], load(runs.value, 4 * (a * n + i)))
            add_to(sums, 4 * runs.start[a, i], four)
    _fold(sums, out)


@kernel
def add_products(left: Runs, right: Runs, same: bool, weights: Floats, out: Floats) -> None:
    """Add left' W right to `out`; or if they are the `same`, an M for which M + M' is that."""
    n = len(weights)
    for a in range(len(left.start)):
        rows, scales = left.start[a], left.value[a]
        top, bottom, lanes = left.extent[a, 0], left.extent[a, 1], left.extent[a, 2]
        for b in range(a if same else 0, len(right.start)):
            columns, values = right.start[b], right.value[b]
            first, last = right.extent[b, 0], right.extent[b, 1]
            height, width = bottom - top + lanes, last - first + 1
            crowded = height * width < n / 2  # see `_fold`
            target, down, across, origin = out, out.shape[1], 1, 0
            if crowded:
                target, down, across = np.zeros((height, 4 * width)), 4 * width, 4
                origin = top * down + first * across
            share = 0.5 if same and a == b else 1.0
            for i in range(n):
                at = rows[i] * down + columns[i] * across - origin
                four = scaled(share * weights[i], load(values, 4 * i))
                add_to(target, at, scaled(scales[i, 0], four))
                if lanes > 1:
                    for lane in range(1, 4):
                        add_to(target, at + lane * down, scaled(scales[i, lane], four))
            for row in range(height if crowded else 0):
                _fold(target[row], out[top + row, first:])


@kernel
def bilinear(left: Runs, right: Runs, same: bool, matrix: Floats) -> Floats:
    """Each row's left' matrix right. If they are the `same`, the matrix must be symmetric."""
    n, down = left.start.shape[1], matrix.shape[1]
    out = np.zeros(n)
    for tile, a in np.ndindex((-(-n // _TILE), len(left.start))):
        rows, scales, lanes = left.start[a], left.value[a], left.extent[a, 2]
        for b in range(a if same else 0, len(right.start)):
            columns, values, share = right.start[b], right.value[b], 2.0 if same and a != b else 1.0
            for i in range(np.uint32(tile * _TILE), np.uint32(min(tile * _TILE + _TILE, n))):
                at = rows[i] * down + columns[i]
                four = scaled(scales[i, 0], load(matrix, at))
                if lanes > 1:
                    for lane in range(1, 4):
                        four = plus(four, scaled(scales[i, lane], load(matrix, at + lane * down)))
                out[i] += share * dot(four, load(values, 4 * i))
    return out
