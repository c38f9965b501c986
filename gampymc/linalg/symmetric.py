"""A symmetric matrix on a fixed pattern, and its Cholesky factor, for NumPy code.

The work is done by `solver`, which also describes the storage.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from gampymc.arrays import Floats, Integers
from gampymc.linalg import solver, sparse_cholesky
from gampymc.linalg.pattern import Pattern, analyse, diagonal_pattern


class Entries(NamedTuple):
    """A matrix that is zero but for copies of one block, or for a vector, along its diagonal.

    A sparse block has one copy, and lies on the pattern of the tail.
    """

    start: int
    values: Floats | sparse.csr_array
    copies: int = 1

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.copies * self.values.shape[0])

    def times(self, other: Floats) -> Floats:
        """The rows in `span` of the product with a vector or a matrix."""
        own = other[self.span]
        if isinstance(self.values, sparse.csr_array):
            return self.values @ own
        if self.values.ndim == 1:
            return (self.values * own.T).T
        stacked = own.reshape(self.copies, len(self.values), math.prod(own.shape[1:]))
        return (self.values @ stacked).reshape(own.shape)


@dataclass(frozen=True)
class _Stored:
    """The fields of a `solver.Storage`. They are for this package alone."""

    head: Floats
    cross: Floats
    tail: Floats
    pattern: Pattern

    @classmethod
    def of(cls, storage: solver.Storage, like: "_Stored") -> Self:
        """What compiled code has made, on the pattern of another matrix."""
        return cls(storage.head, storage.cross, storage.tail, like.pattern)

    @property
    def size(self) -> int:
        return sum(self.cross.shape)

    @property
    def storage(self) -> solver.Storage:
        """The matrix as compiled code takes it."""
        arrays = map(np.ascontiguousarray, (self.head, self.cross, self.tail))
        return solver.Storage(*arrays, self._links)  # type: ignore[call-arg, arg-type]

    @cached_property
    def _links(self) -> Pattern | None:
        """The pattern, unless the tail is a plain diagonal."""
        t = self.pattern
        plain = len(t.rows) == len(t.order) and (t.order[1:] > t.order[:-1]).all()
        return None if plain else t

    def diagonal(self) -> Floats:
        return np.concatenate([self.head.diagonal(), self.tail[self.pattern.starts]])

    @cached_property
    def work(self) -> float:
        """About how many floating-point operations a factorisation takes."""
        (q, p), t = self.cross.shape, self.pattern
        heights = (t.ends - t.starts)[t.order[: q - t.dense]]
        return (p**3 + t.dense**3) / 3 + q * p**2 + len(t.rows) * p + 10.0 * heights @ heights

    @property
    def solve_work(self) -> float:
        """And a solve, given the factor."""
        dense = self.head.size + 2 * self.cross.size + self.pattern.dense**2
        return 2.0 * dense + 8.0 * len(self.tail)


def _columns(array: Floats) -> Floats:
    """A copy of a vector or a matrix, as the matrix that `solver` takes."""
    return np.array(array[:, None] if array.ndim == 1 else array, float, order="C")


@dataclass(frozen=True)
class Symmetric(_Stored):
    """A symmetric matrix. Those that are combined must have the same pattern."""

    __array_ufunc__ = None  # so that a NumPy scalar times a matrix comes to __rmul__

    @classmethod
    def from_dense(cls, matrix: Floats) -> Self:
        return cls(matrix, np.empty((0, len(matrix))), np.empty(0), diagonal_pattern(0))

    @classmethod
    def from_sparse(cls, matrix: sparse.csr_array, widths: Integers, ranks: Integers) -> Self:
        """A matrix whose last coordinates form blocks, as `pattern.analyse` takes them."""
        p = matrix.shape[0] - (q := int(widths.sum()))
        own, blocks = matrix[p:, p:].tocoo(), np.repeat(np.arange(len(widths)), widths)
        links = (np.ones(own.nnz, bool), (blocks[own.row], blocks[own.col]))
        t = analyse(widths, ranks, sparse.csr_array(links, (len(widths),) * 2), q)
        assert t is not None
        tail = np.zeros(len(t.rows))
        tail[sparse_cholesky.find_all(t, own.row.astype(int), own.col.astype(int))] = own.data
        return cls(matrix[:p, :p].toarray(), matrix[p:, :p].toarray(), tail, t)

    def to_sparse(self) -> sparse.csr_array:
        blocks = [[self.head, self.cross.T], [self.cross, _as_sparse(self.pattern, self.tail)]]
        return sparse.block_array(blocks, format="csr")

    @property
    def is_dense(self) -> bool:
        return not len(self.tail)

    def zeros(self) -> "Symmetric":
        """The zero matrix on this pattern."""
        head, cross, tail = (np.zeros(each.shape) for each in (self.head, self.cross, self.tail))
        return Symmetric(head, cross, tail, self.pattern)

    def __add__(self, other: "Symmetric") -> "Symmetric":
        sums = self.head + other.head, self.cross + other.cross, self.tail + other.tail
        return Symmetric(*sums, self.pattern)

    def __rmul__(self, scale: float) -> "Symmetric":
        return Symmetric(scale * self.head, scale * self.cross, scale * self.tail, self.pattern)

    def __matmul__(self, other: Floats) -> Floats:
        """The product with a vector (size,) or a matrix (size, m)."""
        if self.is_dense:
            return self.head @ other
        return solver.product(self.storage, _columns(other)).reshape(other.shape)

    def plus(self, pieces: Iterable[Entries]) -> "Symmetric":
        total = Symmetric.of(self._copy(), self)
        total.add(pieces)
        return total

    def _copy(self) -> solver.Storage:
        return solver.Storage(self.head.copy(), self.cross.copy(), self.tail.copy(), self._links)

    def add(self, pieces: Iterable[Entries]) -> None:
        p = len(self.head)
        for piece in pieces:
            index = np.arange(piece.span.start, piece.span.stop)
            if isinstance(piece.values, sparse.csr_array):
                lower = sparse.tril(piece.values)
                solver.add_entries(self.storage, index[lower.row], index[lower.col], lower.data)
            elif piece.values.ndim == 1:
                head = index < p
                self.head[index[head], index[head]] += piece.values[head]
                self.tail[self.pattern.starts[index[~head] - p]] += piece.values[~head]
            else:
                block = np.ascontiguousarray(piece.values)
                solver.add_blocks(self.storage, piece.start, piece.copies, block)

    def _entries(self, rows: Integers, columns: Integers) -> Floats:
        """The entries at these places, which must be on the pattern."""
        p, i, j = len(self.head), np.maximum(rows, columns), np.minimum(rows, columns)
        if self.is_dense:
            return self.head[i, j]
        out, head, tail = np.empty(i.shape), i < p, j >= p
        cross = ~(head | tail)
        out[head], out[cross] = self.head[i[head], j[head]], self.cross[i[cross] - p, j[cross]]
        out[tail] = self.tail[sparse_cholesky.find_all(self._links, i[tail] - p, j[tail] - p)]
        return out

    def block(self, index: Integers) -> Floats:
        """The entries (..., r, r) among coordinates (..., r), which must be on the pattern."""
        return self._entries(index[..., :, None], index[..., None, :])

    def trace(self, other: Entries) -> float:
        """tr(AB), where B is `other`."""
        index = np.arange(other.span.start, other.span.stop)
        if isinstance(other.values, sparse.csr_array):
            own = other.values.tocoo()
            return float(self._entries(index[own.row], index[own.col]) @ own.data)
        if other.values.ndim == 1:
            return float(self.diagonal()[other.span] @ other.values)
        return float((self.block(index.reshape(other.copies, -1)) * other.values).sum())

    def product_diagonal(self, other: "Symmetric") -> Floats:
        """The diagonal of AB, where B is `other`."""
        products = self.head * other.head, self.cross * other.cross, self.tail * other.tail
        return Symmetric(*products, self.pattern) @ np.ones(self.size)

    def take(self, index: Integers) -> "Symmetric":
        """The submatrix of these coordinates, which must end with all the sparse ones."""
        head = index[: len(index) - len(self.cross)]
        return replace(self, head=self.head[np.ix_(head, head)], cross=self.cross.take(head, 1))

    def within(self, span: slice) -> "Symmetric":
        """This matrix, with zeros outside the rows and columns of one term."""
        out, p, t = self.zeros(), len(self.head), self.pattern
        out.head[span, span] = self.head[span, span]
        if span.start >= p:
            inside = np.isin(np.arange(p, self.size), np.r_[span])
            np.multiply(self.tail, inside[t.rows] & inside[t.columns], out=out.tail)
        return out

    def diagonalised(self, block: Integers, scale: Floats) -> tuple["Symmetric", Floats]:
        """A dense matrix in coordinates whose last are `turn @ (scale * u[block])`, and `turn`.

        That orthogonal matrix makes the block diagonal, so that it costs little to eliminate. It
        is found from a square root, since the block's eigenvalues may span sixteen decades.
        """
        q, others = len(block), np.delete(np.arange(self.size), block)
        lower = np.linalg.cholesky(self.block(np.concatenate([block, others])))
        left, values, turn = np.linalg.svd(lower[:q, :q].T / scale)
        cross = values[:, None] * (lower[q:, :q] @ left).T
        return Symmetric(self.block(others), cross, values**2, diagonal_pattern(q)), turn

    def factor(self) -> "Cholesky":
        """Factorise, or raise `LinAlgError` where the matrix is not positive definite."""
        factor = self._copy()
        if not math.isfinite(solver.factorise(factor)):
            raise np.linalg.LinAlgError("The matrix is not positive definite.")
        return Cholesky.of(factor, self)

    def definite(self) -> "Symmetric":
        """A matrix that is safely positive definite, and equal to this one if it was so itself.

        A ridge at the level of rounding covers singular matrices. Where that is not enough,
        negative pivots and eigenvalues change sign.
        """
        p, t = len(self.head), self.pattern
        rounding = 2e-15 * max(p + (t.ends - t.starts).max(initial=1) - 1, 20)
        scale = np.abs(self.diagonal()) + 1e-200
        ridge = [Entries(0, rounding * scale / 2 + 1e-200)]
        lifted = replace(self, head=(self.head + self.head.T) / 2).plus(ridge)
        try:
            lifted.factor()
        except np.linalg.LinAlgError:
            lower, scaled = self.tail.copy(), self.cross.copy()
            added = sparse_cholesky.factorise_modified(t, lower, scale[p:], 10 * rounding)
            sparse_cholesky.forward(t, lower, scaled)
            explained = scaled.T @ scaled
            root = np.sqrt(scale[:p] + explained.diagonal())
            values, vectors = np.linalg.eigh((self.head - explained) / np.outer(root, root))
            half = root[:, None] * vectors * np.sqrt(np.abs(values) + 10 * rounding * p)
            return replace(self, head=half @ half.T + explained).plus([Entries(p, added)])
        return lifted.plus(ridge)  # so that it factorises in any order


def _as_sparse(t: Pattern, values: Floats) -> sparse.csr_array:
    lower = sparse.csr_array((values, (t.rows, t.columns)), (len(t.order),) * 2)
    return lower + lower.T - sparse.diags_array(values[t.starts])


@dataclass(frozen=True)
class Cholesky(_Stored):
    """The factor L of a `Symmetric` A = LL'."""

    @property
    def log_determinant(self) -> float:
        return 2 * float(np.log(self.diagonal()).sum())

    @property
    def lower(self) -> sparse.csr_array:
        """The tail's part of L, which is triangular in the order of elimination."""
        t, used = self.pattern, self.tail != 0
        entries = self.tail[used], (t.rows[used], t.columns[used])
        return sparse.csr_array(entries, (len(t.order),) * 2)

    def solve(self, right: Floats) -> Floats:
        """A⁻¹ right, for a vector or a matrix."""
        out, storage = _columns(right), self.storage
        solver.forward(storage, out)
        solver.backward(storage, out)
        return out.reshape(right.shape)

    def colour(self, noise: Floats) -> Floats:
        """Turn standard normal rows z (m, size) into draws L⁻ᵀz from Normal(0, A⁻¹)."""
        out = _columns(noise.T)
        solver.backward(self.storage, out)
        return out.T

    def root(self, combinations: Floats) -> Floats:
        """R = CL⁻ᵀ for rows C (m, size), so that RR' is their covariance CA⁻¹C'."""
        out = _columns(combinations.T)
        solver.forward(self.storage, out)
        return out.T

    def root_at(self, index: Integers) -> Floats:
        """`root` of single coordinates."""
        return self.root(index[:, None] == np.arange(self.size))

    @cached_property
    def selected_inverse(self) -> solver.SelectedInverse:
        """A⁻¹ as compiled code takes it."""
        return solver.invert(self.storage)

    @cached_property
    def inverse(self) -> Symmetric:
        """The entries of A⁻¹ on the pattern."""
        top, bottom = np.split(self.selected_inverse.root, [len(self.head)])
        tail = self.selected_inverse.tail.copy()
        if len(tail):
            sparse_cholesky.add_gram(self.pattern, tail, bottom)
        return Symmetric(top @ top.T, bottom @ top.T, tail, self.pattern)

    def variances(self, combinations: sparse.csr_array) -> Floats:
        """The diagonal of CA⁻¹C', for rows C that each keep to one term and one of its levels."""
        (z, tail, _), t, p = self.selected_inverse, self.pattern, len(self.head)
        own, shared = combinations[:, p:], combinations @ z
        return np.vecdot(shared, shared) + ((own @ _as_sparse(t, tail)) * own).sum(axis=1)
