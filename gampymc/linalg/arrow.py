"""Symmetric matrices whose last block is diagonal, as one grouping factor's is.

Eliminating that block first makes every operation linear in its size. It may be empty.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri

from gampymc.arrays import Floats


@dataclass(frozen=True)
class Arrow:
    """The matrix [[head, cross'], [cross, diag(tail)]], with shapes (p, p), (q, p) and (q,)."""

    head: Floats
    cross: Floats
    tail: Floats

    __array_ufunc__ = None  # so that a NumPy scalar times an Arrow comes to __rmul__

    @classmethod
    def from_diagonal(cls, diagonal: Floats, p: int) -> Self:
        return cls(np.diag(diagonal[:p]), np.zeros((len(diagonal) - p, p)), diagonal[p:])

    @classmethod
    def from_sparse(cls, matrix: sparse.csr_array, p: int) -> Self:
        return cls(matrix[:p, :p].toarray(), matrix[p:, :p].toarray(), matrix.diagonal()[p:])

    def to_sparse(self) -> sparse.csr_array:
        blocks = [[self.head, self.cross.T], [self.cross, sparse.diags_array(self.tail)]]
        return sparse.block_array(blocks, format="csr")

    def __add__(self, other: "Arrow") -> "Arrow":
        return Arrow(self.head + other.head, self.cross + other.cross, self.tail + other.tail)

    def __rmul__(self, scale: float) -> "Arrow":
        return Arrow(scale * self.head, scale * self.cross, scale * self.tail)

    def __matmul__(self, other: Floats) -> Floats:
        """The product with a vector (p + q,) or a matrix (p + q, m)."""
        if not len(self.tail):
            return self.head @ other
        top, bottom = other[: len(self.head)], other[len(self.head) :]
        return np.concatenate(
            [self.head @ top + self.cross.T @ bottom, self.cross @ top + (self.tail * bottom.T).T]
        )

    def diagonal(self) -> Floats:
        return np.concatenate([self.head.diagonal(), self.tail])

    def flat(self) -> Floats:
        """A vector such that tr(AB) is `A.flat() @ B.flat()`."""
        if not len(self.tail):
            return self.head.ravel()
        return np.concatenate([self.head.ravel(), np.sqrt(2) * self.cross.ravel(), self.tail])

    def factor(self) -> "Factor":
        """Factorise, or raise `LinAlgError` where the matrix is not positive definite."""
        if not (self.tail > 0).all():
            raise np.linalg.LinAlgError("The diagonal block is not positive.")
        ratio = self.cross / self.tail[:, None]
        lower = self.head - self.cross.T @ ratio if len(ratio) else self.head.copy()
        lower, failed = dpotrf(lower.T, lower=True, overwrite_a=True)
        if failed or not math.isfinite(lower.trace()):
            raise np.linalg.LinAlgError("The matrix is not positive definite.")
        return Factor(lower, ratio, self.tail)

    def definite(self) -> "Arrow":
        """A matrix that is safely positive definite, and equal to this one if it was so itself.

        A ridge at the level of rounding covers singular matrices. Where that is not enough,
        negative eigenvalues change sign.
        """
        p = len(self.head)
        rounding = 2e-15 * max(p, 20)
        scale = np.abs(self.diagonal()) + 1e-200
        ridge = Arrow.from_diagonal(rounding * scale / 2 + 1e-200, p)
        lifted = Arrow((self.head + self.head.T) / 2, self.cross, self.tail) + ridge
        try:
            lifted.factor()
        except np.linalg.LinAlgError:
            tail = np.maximum(scale[p:], 1e-6 * scale[p:].max(initial=0))
            explained = self.cross.T @ (self.cross / tail[:, None])
            root = np.sqrt(scale[:p] + explained.diagonal())
            values, vectors = np.linalg.eigh((self.head - explained) / np.outer(root, root))
            half = root[:, None] * vectors * np.sqrt(np.abs(values) + 10 * rounding * p)
            return Arrow(half @ half.T + explained, self.cross, tail)
        return lifted + ridge  # so that it factorises in any order


@dataclass(frozen=True)
class Factor:
    """A factorised `Arrow` A.

    Attributes
    ----------
    lower : (p, p)
        The Cholesky factor of the head, once the tail is eliminated.
    ratio : (q, p)
        cross / tail.
    tail : (q,)
    """

    lower: Floats
    ratio: Floats
    tail: Floats

    @property
    def log_determinant(self) -> float:
        return float(2 * np.log(self.lower.diagonal()).sum() + np.log(self.tail).sum())

    @cached_property
    def root(self) -> Floats:
        """Z of shape (p + q, p), such that A⁻¹ = ZZ' + diag(0, 1 / tail)."""
        top = dtrtri(self.lower, lower=True)[0].T if len(self.lower) else self.lower
        return np.concatenate([top, -self.ratio @ top])

    def solve(self, right: Floats) -> Floats:
        """A⁻¹ right, for a vector or a matrix."""
        p = len(self.lower)
        if p == len(right):
            return dpotrs(self.lower, right, lower=True)[0]
        reduced = right[:p] - self.ratio.T @ right[p:]
        top = dpotrs(self.lower, reduced, lower=True)[0] if p else reduced
        return np.concatenate([top, (right[p:].T / self.tail).T - self.ratio @ top])

    @cached_property
    def inverse(self) -> Arrow:
        """The entries of A⁻¹ at the places where A has entries."""
        top, bottom = self.root[: len(self.lower)], self.root[len(self.lower) :]
        return Arrow(top @ top.T, bottom @ top.T, 1 / self.tail + (bottom**2).sum(axis=1))

    def whiten(self, other: Arrow) -> Arrow:
        """L⁻¹ B L⁻ᵀ, where LL' = A. Its trace is tr(A⁻¹B), and it turns tr(A⁻¹BA⁻¹C) into a dot."""
        p = len(self.lower)
        top, bottom = self.root[:p], self.root[p:]
        used = np.flatnonzero(other.head.any(axis=0))  # a penalty touches few rows
        some = slice(used[0], used[-1] + 1) if len(used) else slice(0)
        head = top[some].T @ (other.head[some, some] @ top[some])
        if not len(self.tail):
            return Arrow(head, other.cross, other.tail)
        mixed = other.cross @ top
        cross = mixed + other.tail[:, None] * bottom
        head += bottom.T @ cross + mixed.T @ bottom
        return Arrow(head, cross / np.sqrt(self.tail)[:, None], other.tail / self.tail)

    def colour(self, noise: Floats) -> Floats:
        """Turn standard normal rows (m, p + q) into draws from Normal(0, A⁻¹)."""
        p = len(self.lower)
        draws = noise[:, :p] @ self.root.T
        draws[:, p:] += noise[:, p:] / np.sqrt(self.tail)
        return draws
