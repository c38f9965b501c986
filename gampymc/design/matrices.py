"""One block of rows of the design, dense or sparse, and the four products that the engine needs.

There are D linear predictors, each with its own columns. Rows are on the last axis of every
argument. The last `tail` columns belong to the first predictor, and no row has two of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, combinations_with_replacement
from typing import Protocol

import numpy as np
from numba import njit
from scipy.sparse import csr_array

from gampymc.arrays import Floats, Integers
from gampymc.bases.rows import Rows
from gampymc.linalg import Arrow

# BLAS makes about this many products in the time that a scattered sum makes one.
_BLAS_ADVANTAGE = 9


class Matrix(Protocol):
    @property
    def nbytes(self) -> int: ...

    def times(self, coefficients: Floats) -> Floats:
        """Xβ: (size,) to (D, n), or (m, size) to (D, m, n)."""

    def transpose_times(self, values: Floats) -> Floats:
        """X'v: (D, n) to (size,)."""

    def gram(self, weights: Floats) -> Arrow:
        """X'WX, for weights of shape (D, D, n)."""

    def leverage(self, covariance: Arrow) -> Floats:
        """The covariance of each row's predictors, of shape (D, D, n)."""


@dataclass(frozen=True)
class DenseMatrix:
    """Each predictor's columns as a plain array, with no tail."""

    parts: tuple[Floats, ...]

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.parts)

    @cached_property
    def _spans(self) -> list[slice]:
        ends = np.cumsum([0] + [part.shape[1] for part in self.parts])
        return list(map(slice, ends[:-1], ends[1:]))

    def times(self, coefficients: Floats) -> Floats:
        pairs = zip(self.parts, self._spans, strict=True)
        return np.stack([coefficients[..., span] @ part.T for part, span in pairs])

    def transpose_times(self, values: Floats) -> Floats:
        return np.concatenate([v @ part for v, part in zip(values, self.parts, strict=True)])

    def gram(self, weights: Floats) -> Arrow:
        spans, size = self._spans, self._spans[-1].stop
        head = np.empty((size, size))
        for a, b in combinations_with_replacement(range(len(spans)), 2):
            product = (self.parts[a].T * weights[a, b]) @ self.parts[b]
            head[spans[a], spans[b]], head[spans[b], spans[a]] = product, product.T
        return Arrow(head, np.empty((0, size)), np.empty(0))

    def leverage(self, covariance: Arrow) -> Floats:
        spans = self._spans
        out = np.empty((len(spans), len(spans), len(self.parts[0])))
        for a, b in combinations_with_replacement(range(len(spans)), 2):
            left = self.parts[a] @ covariance.head[spans[a], spans[b]]
            out[a, b] = out[b, a] = np.vecdot(left, self.parts[b])
        return out


@dataclass(frozen=True)
class SparseMatrix:
    """Each predictor's entries (n, width) and their columns. A tail's entry comes last."""

    values: tuple[Floats, ...]
    columns: tuple[Integers, ...]
    size: int
    tail: int

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.values + self.columns)

    @cached_property
    def _parts(self) -> list[csr_array]:
        pairs = zip(self.values, self.columns, strict=True)
        return [Rows(value, column, self.size).matrix() for value, column in pairs]

    def times(self, coefficients: Floats) -> Floats:
        if len(self._parts) == 1:
            return (self._parts[0] @ coefficients.T).T[None]
        return np.stack([(part @ coefficients.T).T for part in self._parts])

    def transpose_times(self, values: Floats) -> Floats:
        out = np.zeros(self.size)
        for column, value, v in zip(self.columns, self.values, values, strict=True):
            _add_entries(out, column, value, v, False)
        return out

    def gram(self, weights: Floats) -> Arrow:
        p = self.size - self.tail
        below, diagonal = np.zeros((self.size, p)), np.zeros(self.size)
        parts = list(zip(self.columns, self.values, strict=True))
        for a, part in enumerate(parts):
            _add_products(below, *part, *part, weights[a, a], True)
            _add_entries(diagonal, *part, weights[a, a], True)
        for a, b in combinations(range(len(parts)), 2):
            _add_products(below, *parts[a], *parts[b], weights[a, b], False)
        return Arrow(below[:p] + below[:p].T + np.diag(diagonal[:p]), below[p:], diagonal[p:])

    def leverage(self, covariance: Arrow) -> Floats:
        below, diagonal = np.vstack([covariance.head, covariance.cross]), covariance.diagonal()
        parts = list(zip(self.columns, self.values, strict=True))
        out = np.empty((len(parts), len(parts), len(self.values[0])))
        for a, b in combinations_with_replacement(range(len(parts)), 2):
            out[a, b] = out[b, a] = _quadratic(below, diagonal, *parts[a], *parts[b], a == b)
        return out


def stack(predictors: Sequence[Sequence[tuple[int, Rows]]], size: int, tail: int) -> Matrix:
    """Join each predictor's (first column, rows) pairs, in whichever form has cheaper products."""
    widths = [sum(rows.value.shape[1] for _, rows in pieces) for pieces in predictors]
    if not tail and _BLAS_ADVANTAGE * sum(widths) ** 2 > size**2:
        return DenseMatrix(tuple(np.hstack([r.dense() for _, r in part]) for part in predictors))
    n = len(predictors[0][0][1].value)
    values = tuple(np.empty((n, width)) for width in widths)
    columns = tuple(np.empty((n, width), np.int32) for width in widths)
    for pieces, value, column in zip(predictors, values, columns, strict=True):
        slot = 0
        for first, rows in pieces:
            entries = np.ascontiguousarray(rows.value)
            _place(value, column, slot, first, entries, np.array(rows.columns, np.int32, order="C"))
            slot += entries.shape[1]
    return SparseMatrix(values, columns, size, tail)


@njit(cache=True, nogil=True)
def _place(
    values: Floats, columns: Integers, slot: int, first: int, value: Floats, column: Integers
) -> None:
    for i in range(len(value)):
        for a in range(value.shape[1]):
            values[i, np.uint32(slot + a)] = value[i, a]
            columns[i, np.uint32(slot + a)] = first + column[i, a]


@njit(cache=True, nogil=True, fastmath={"contract"})
def _add_entries(out: Floats, column: Integers, value: Floats, w: Floats, square: bool) -> None:
    """Add each row's entries, or their squares, times its weight."""
    for i in range(len(value)):
        for a in range(value.shape[1]):
            out[np.uint32(column[i, a])] += w[i] * value[i, a] * (value[i, a] if square else 1.0)


@njit(cache=True, nogil=True, fastmath={"contract"})
def _add_products(
    out: Floats,
    left_column: Integers,
    left: Floats,
    right_column: Integers,
    right: Floats,
    w: Floats,
    same: bool,
) -> None:
    """Add the weighted products of pairs of entries; of one matrix with itself, each pair once."""
    for i in range(len(left)):
        for a in range(left.shape[1]):
            row, scale = np.uint32(left_column[i, a]), w[i] * left[i, a]
            for b in range(a if same else right.shape[1]):
                out[row, np.uint32(right_column[i, b])] += scale * right[i, b]


@njit(cache=True, nogil=True, fastmath={"contract"})
def _quadratic(
    below: Floats,
    diagonal: Floats,
    left_column: Integers,
    left: Floats,
    right_column: Integers,
    right: Floats,
    same: bool,
) -> Floats:
    out = np.zeros(len(left))
    for i in range(len(left)):
        total = 0.0
        for a in range(left.shape[1]):
            row, inner = np.uint32(left_column[i, a]), 0.0
            for b in range(a if same else right.shape[1]):
                inner += below[row, np.uint32(right_column[i, b])] * right[i, b]
            total += left[i, a] * (2 * inner + diagonal[row] * left[i, a] if same else inner)
        out[i] = total
    return out
