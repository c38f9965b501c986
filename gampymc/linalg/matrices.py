"""One block of rows of the design, dense or sparse, and the four products that the engine needs.

There are D linear predictors, each with its own columns. Rows are on the last axis of every
argument. The last `tail` columns belong to the first predictor, and no row has two of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, product
from typing import Protocol

import numpy as np

from gampymc.arrays import Floats
from gampymc.bases.rows import Rows
from gampymc.linalg import Arrow, sparse_kernels
from gampymc.linalg.sparse_kernels import SPARE, Runs

_MANY = 10  # vectors of coefficients, from which a loop across them beats one along each run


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
            block = (self.parts[a].T * weights[a, b]) @ self.parts[b]
            head[spans[a], spans[b]], head[spans[b], spans[a]] = block, block.T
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
    """Each predictor's runs in the first `head` columns, and the one entry a row in the tail."""

    parts: tuple[Runs, ...]
    tail: Runs | None
    head: int
    size: int

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for _, part in self._pieces for array in part)

    @property
    def _pieces(self) -> list[tuple[int, Runs]]:
        """All the runs, each with its predictor."""
        return [*enumerate(self.parts), *([(0, self.tail)] if self.tail else [])]

    def times(self, coefficients: Floats) -> Floats:
        padded = np.zeros((len(np.atleast_2d(coefficients)), self.size + SPARE))
        padded[:, : self.size] = coefficients
        n, m = self.parts[0].start.shape[1], len(padded)
        if m >= _MANY:
            out, across = np.zeros((len(self.parts), n, m)), padded.T.copy()
            for d, part in self._pieces:
                sparse_kernels.times_many(part, across, out[d])
            return out.swapaxes(1, 2)
        out = np.zeros((len(self.parts), m, n))
        for (d, part), s in product(self._pieces, range(m)):
            sparse_kernels.times(part, padded[s], out[d, s])
        return out[:, 0] if coefficients.ndim == 1 else out

    def transpose_times(self, values: Floats) -> Floats:
        out = np.zeros(self.size + SPARE)
        for d, part in self._pieces:
            sparse_kernels.transpose_times(part, np.ascontiguousarray(values[d]), out)
        return out[: self.size]

    def gram(self, weights: Floats) -> Arrow:
        p, parts, weights = self.head, self.parts, np.ascontiguousarray(weights)
        out, diagonal = np.zeros((self.size + SPARE, p + SPARE)), np.empty(0)
        for a, b in combinations_with_replacement(range(len(parts)), 2):
            sparse_kernels.add_products(parts[a], parts[b], a == b, weights[a, b], out)
        if self.tail:
            for b, part in enumerate(parts):
                sparse_kernels.add_products(self.tail, part, False, weights[0, b], out)
            squares = weights[0, 0] * self.tail.value[0, :, 0] ** 2
            diagonal = np.bincount(self.tail.start[0], squares, self.size)[p:]
        return Arrow(out[:p, :p] + out[:p, :p].T, out[p : self.size, :p], diagonal)

    def leverage(self, covariance: Arrow) -> Floats:
        p, parts = self.head, self.parts
        matrix = np.zeros((self.size + SPARE, p + SPARE))
        matrix[:p, :p], matrix[p : self.size, :p] = covariance.head, covariance.cross
        out = np.empty((len(parts), len(parts), parts[0].start.shape[1]))
        for a, b in combinations_with_replacement(range(len(parts)), 2):
            out[a, b] = out[b, a] = sparse_kernels.bilinear(parts[a], parts[b], a == b, matrix)
        if self.tail:
            mixed = np.array(
                [sparse_kernels.bilinear(self.tail, part, False, matrix) for part in parts]
            )
            out[0] += mixed
            out[:, 0] += mixed
            out[0, 0] += self.tail.value[0, :, 0] ** 2 * covariance.tail[self.tail.start[0] - p]
        return out


def stack(predictors: Sequence[Sequence[tuple[int, Rows]]], size: int, tail: int) -> Matrix:
    """Join each predictor's (first column, rows) pairs, in whichever form has cheaper products."""
    entries = sum(rows.value.shape[1] for pieces in predictors for _, rows in pieces)
    if not tail and 2 * entries > size:
        return DenseMatrix(tuple(np.hstack([r.dense() for _, r in part]) for part in predictors))
    n, first = len(predictors[0][0][1].value), list(predictors[0])
    group = sparse_kernels.pack([first.pop()], n) if tail else None
    parts = tuple(sparse_kernels.pack(pieces, n) for pieces in [first, *predictors[1:]])
    return SparseMatrix(parts, group, size - tail, size)
