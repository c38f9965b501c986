"""One block of rows of the design, dense or sparse, and the four products that the engine needs.

There are D linear predictors, each with its own columns. Rows are on the last axis of every
argument. The last columns are those of grouped terms, in which a row has only its level's.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, product
from typing import Protocol

import numpy as np
from scipy import sparse

from gampymc.arrays import Floats
from gampymc.bases.rows import Rows
from gampymc.linalg import Symmetric, sparse_cholesky, sparse_kernels
from gampymc.linalg.pattern import Pattern
from gampymc.linalg.sparse_cholesky import LevelRows
from gampymc.linalg.sparse_kernels import SPARE, Runs

_MANY = 10  # vectors of coefficients, from which a loop across them beats one along each run


class Matrix(Protocol):
    @property
    def nbytes(self) -> int: ...

    def times(self, coefficients: Floats) -> Floats:
        """Xβ: (size,) to (D, n), or (m, size) to (D, m, n)."""

    def transpose_times(self, values: Floats) -> Floats:
        """X'v: (D, n) to (size,), or (D, m, n) to (m, size)."""

    def gram(self, weights: Floats) -> Symmetric:
        """X'WX, for weights of shape (D, D, n)."""

    def leverage(self, covariance: Symmetric) -> Floats:
        """The covariance of each row's predictors, of shape (D, D, n)."""


@dataclass(frozen=True)
class DenseMatrix:
    """Each predictor's columns as a plain array."""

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
        return np.hstack([v @ part for v, part in zip(values, self.parts, strict=True)])

    def gram(self, weights: Floats) -> Symmetric:
        spans, size = self._spans, self._spans[-1].stop
        head = np.empty((size, size))
        for a, b in combinations_with_replacement(range(len(spans)), 2):
            block = (self.parts[a].T * weights[a, b]) @ self.parts[b]
            head[spans[a], spans[b]], head[spans[b], spans[a]] = block, block.T
        return Symmetric.from_dense(head)

    def leverage(self, covariance: Symmetric) -> Floats:
        spans = self._spans
        out = np.empty((len(spans), len(spans), len(self.parts[0])))
        for a, b in combinations_with_replacement(range(len(spans)), 2):
            left = self.parts[a] @ covariance.head[spans[a], spans[b]]
            out[a, b] = out[b, a] = np.vecdot(left, self.parts[b])
        return out


@dataclass(frozen=True)
class SparseMatrix:
    """Rows as runs of adjacent columns.

    Attributes
    ----------
    parts
        Each predictor's runs in the first `head` columns.
    groups
        Each grouped term in the order of elimination: its predictor, and its rows in two forms.
    """

    parts: tuple[Runs, ...]
    groups: tuple[tuple[int, Runs, LevelRows], ...]
    head: int
    pattern: Pattern

    @property
    def size(self) -> int:
        return self.head + len(self.pattern.order)

    @property
    def nbytes(self) -> int:
        stored = [runs for _, runs in self.pieces] + [rows for _, _, rows in self.groups]
        return sum(array.nbytes for each in stored for array in each)

    @property
    def pieces(self) -> list[tuple[int, Runs]]:
        """All the runs, each with its predictor."""
        return [*enumerate(self.parts), *((d, runs) for d, runs, _ in self.groups)]

    def times(self, coefficients: Floats) -> Floats:
        padded = np.zeros((len(np.atleast_2d(coefficients)), self.size + SPARE))
        padded[:, : self.size] = coefficients
        n, m = self.parts[0].start.shape[1], len(padded)
        if m >= _MANY:
            out, across = np.zeros((len(self.parts), n, m)), padded.T.copy()
            for d, part in self.pieces:
                sparse_kernels.times_many(part, across, out[d])
            return out.swapaxes(1, 2)
        out = np.zeros((len(self.parts), m, n))
        for (d, part), s in product(self.pieces, range(m)):
            sparse_kernels.times(part, padded[s], out[d, s])
        return out[:, 0] if coefficients.ndim == 1 else out

    @cached_property
    def _transposed(self) -> sparse.csr_array:
        """X', of shape (size, D · n)."""
        n, entries = self.parts[0].start.shape[1], []
        for d, runs in self.pieces:
            run, row, lane = used = np.nonzero(runs.value)
            entries.append((runs.value[used], runs.start[run, row] + lane, d * n + row))
        values, *places = map(np.concatenate, zip(*entries, strict=True))
        return sparse.csr_array((values, places), (self.size, len(self.parts) * n))

    def transpose_times(self, values: Floats) -> Floats:
        if values.ndim == 3:
            return (self._transposed @ values.swapaxes(1, 2).reshape(-1, values.shape[1])).T
        out = np.zeros(self.size + SPARE)
        for d, part in self.pieces:
            sparse_kernels.transpose_times(part, np.ascontiguousarray(values[d]), out)
        return out[: self.size]

    def gram(self, weights: Floats) -> Symmetric:
        p, parts, weights = self.head, self.parts, np.ascontiguousarray(weights)
        out, tail = np.zeros((self.size + SPARE, p + SPARE)), np.zeros(len(self.pattern.rows))
        for a, b in combinations_with_replacement(range(len(parts)), 2):
            sparse_kernels.add_products(parts[a], parts[b], a == b, weights[a, b], out)
        for (a, runs, _), (b, part) in product(self.groups, enumerate(parts)):
            sparse_kernels.add_products(runs, part, False, weights[a, b], out)
        for (a, _, left), (b, _, right) in combinations_with_replacement(self.groups, 2):
            sparse_cholesky.add_rows(self.pattern, tail, left, right, weights[a, b])
        return Symmetric(out[:p, :p] + out[:p, :p].T, out[p : self.size, :p], tail, self.pattern)

    def leverage(self, covariance: Symmetric) -> Floats:
        p, parts = self.head, self.parts
        matrix = np.zeros((self.size + SPARE, p + SPARE))
        matrix[:p, :p], matrix[p : self.size, :p] = covariance.head, covariance.cross
        out = np.empty((len(parts), len(parts), parts[0].start.shape[1]))
        for a, b in combinations_with_replacement(range(len(parts)), 2):
            out[a, b] = out[b, a] = sparse_kernels.bilinear(parts[a], parts[b], a == b, matrix)
        for (a, runs, _), (b, part) in product(self.groups, enumerate(parts)):
            mixed = sparse_kernels.bilinear(runs, part, False, matrix)
            out[a, b] += mixed
            out[b, a] += mixed
        for (a, _, left), (b, _, right) in combinations_with_replacement(self.groups, 2):
            mixed = sparse_cholesky.bilinear(self.pattern, covariance.tail, left, right)
            out[a, b] += mixed
            if left is not right:
                out[b, a] += mixed
        return out


def stack(
    predictors: Sequence[Sequence[tuple[int, Rows]]],
    grouped: Sequence[tuple[int, LevelRows]],
    head: int,
    pattern: Pattern,
) -> Matrix:
    """Join terms side by side, in whichever form has cheaper products.

    Parameters
    ----------
    predictors
        Each predictor's (first column, rows) pairs, in the first `head` columns.
    grouped
        The (predictor, rows) of each term on the `pattern`, in the order of elimination.
    """
    entries = sum(rows.value.shape[1] for pieces in predictors for _, rows in pieces)
    if not grouped and 2 * entries > head:
        return DenseMatrix(tuple(np.hstack([r.dense() for _, r in part]) for part in predictors))
    n, groups = len((grouped or predictors[0])[0][1].value), []
    for d, rows in grouped:
        steps = np.minimum(np.arange(rows.value.shape[1]), rows.width[:, None] - 1).clip(0)
        plain = Rows(rows.value, rows.first[:, None] + steps, len(pattern.order))
        groups.append((d, sparse_kernels.pack([(head, plain)], n), rows))
    parts = tuple(sparse_kernels.pack(pieces, n) for pieces in predictors)
    return SparseMatrix(parts, tuple(groups), head, pattern)
