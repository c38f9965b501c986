"""The solver for compiled code: a sparse symmetric matrix with a dense border.

Of p + q coordinates, the first p (the *head*) may meet all the others, as smooths and fixed effects
do. The last q (the *tail*) are levels of factors, and meet each other only on a `Pattern`. The tail
is eliminated first, which leaves the head's dense Schur complement. Either part may be empty.
"""

import math
from typing import NamedTuple

import numpy as np

from gampymc.arrays import Floats, Integers
from gampymc.jit import kernel, separate
from gampymc.linalg import lapack, sparse_cholesky
from gampymc.linalg.pattern import Pattern
from gampymc.linalg.sparse_cholesky import find, pivot


class Storage(NamedTuple):
    """A = [[head, cross'], [cross, tail]], or its factor L = [[head, cross'], [0, tail]].

    The shapes are (p, p), (q, p) and that of `pattern.rows`. A diagonal tail has no pattern.
    """

    head: Floats
    cross: Floats
    tail: Floats
    pattern: Pattern | None


class SelectedInverse(NamedTuple):
    """A⁻¹ = ZZ' + the inverse of A's tail, with Z = `root` of shape (p + q, p)."""

    root: Floats
    tail: Floats
    pattern: Pattern | None


@kernel
def scaled(scale: float, a: Storage) -> Storage:
    q, p = a.cross.shape
    head, cross, tail = np.empty((p, p)), np.empty((q, p)), np.empty(len(a.tail))
    for i in range(p):
        for j in range(p):
            head[i, j] = scale * a.head[i, j]
    for i in range(q):
        for j in range(p):
            cross[i, j] = scale * a.cross[i, j]
    for e in range(len(tail)):
        tail[e] = scale * a.tail[e]
    return Storage(head, cross, tail, a.pattern)


@kernel
def add_diagonal(a: Storage, values: Floats) -> None:
    p = len(a.head)
    for j in range(p):
        a.head[j, j] += values[j]
    for j in range(len(a.cross)):
        a.tail[pivot(a.pattern, j)] += values[p + j]


@kernel
def add_blocks(a: Storage, start: int, copies: int, block: Floats) -> None:
    """Add copies of a symmetric block, of which the lower triangle is read, along the diagonal."""
    p, size = len(a.head), len(block)
    for first in range(start, start + copies * size, size):
        for i in range(size):
            for j in range(i + 1):
                if first < p:
                    total = a.head[first + i, first + j] + block[i, j]
                    a.head[first + i, first + j] = a.head[first + j, first + i] = total
                else:
                    a.tail[pivot(a.pattern, first - p + j) + i - j] += block[i, j]


@kernel
def add_entries(a: Storage, rows: Integers, columns: Integers, values: Floats) -> None:
    """Add values at these places on the tail's pattern, and so at their mirror images."""
    p = len(a.head)
    for e, value in enumerate(values):
        a.tail[find(a.pattern, rows[e] - p, columns[e] - p)] += value


@kernel
def product(a: Storage, b: Floats) -> Floats:
    """Ab, for b of shape (p + q, k)."""
    p, out = len(a.head), np.zeros(b.shape)
    lapack.add_product(out[:p], 1.0, a.head, False, b[:p])
    lapack.add_product(out[:p], 1.0, a.cross, True, b[p:])
    lapack.add_product(out[p:], 1.0, a.cross, False, b[:p])
    sparse_cholesky.add_product(a.pattern, a.tail, b[p:], out[p:])
    return out


@separate
def factorise(a: Storage) -> float:
    """Overwrite A with L, and return log|A|. That is not finite unless A is positive definite."""
    if not sparse_cholesky.factorise(a.pattern, a.tail):
        return np.nan
    sparse_cholesky.forward(a.pattern, a.tail, a.cross)
    lapack.add_gram(a.head, -1.0, a.cross)
    if not lapack.cholesky(a.head, False):
        return np.nan
    total = 0.0
    for j in range(len(a.head)):
        total += math.log(a.head[j, j])
    for j in range(len(a.cross)):
        total += math.log(a.tail[pivot(a.pattern, j)])
    return 2 * total


@separate
def forward(factor: Storage, b: Floats) -> None:
    """Overwrite b (p + q, k) with L⁻¹b."""
    p = len(factor.head)
    sparse_cholesky.forward(factor.pattern, factor.tail, b[p:])
    lapack.add_product(b[:p], -1.0, factor.cross, True, b[p:])
    lapack.solve_triangular(factor.head, False, False, b[:p])


@separate
def backward(factor: Storage, b: Floats) -> None:
    """Overwrite b (p + q, k) with L⁻ᵀb. Standard normal columns become Normal(0, A⁻¹)."""
    p = len(factor.head)
    lapack.solve_triangular(factor.head, False, True, b[:p])
    lapack.add_product(b[p:], -1.0, factor.cross, False, b[:p])
    sparse_cholesky.backward(factor.pattern, factor.tail, b[p:])


@separate
def invert(factor: Storage) -> SelectedInverse:
    q, p = factor.cross.shape
    lower, root = np.empty((p, p)), np.zeros((p + q, p))
    for i in range(p):
        for j in range(i + 1):
            lower[i, j] = factor.head[i, j]
    lapack.invert_lower(lower)
    for j in range(p):
        for i in range(j, p):
            root[j, i] = lower[i, j]
    lapack.add_product(root[p:], -1.0, factor.cross, False, root[:p])
    sparse_cholesky.backward(factor.pattern, factor.tail, root[p:])
    return SelectedInverse(
        root, sparse_cholesky.inverse(factor.pattern, factor.tail), factor.pattern
    )


@kernel
def variances(v: SelectedInverse) -> Floats:
    """The diagonal of A⁻¹."""
    size, p = v.root.shape
    out = np.empty(size)
    for i in range(size):
        total = v.tail[pivot(v.pattern, i - p)] if i >= p else 0.0
        for j in range(p):
            total += v.root[i, j] * v.root[i, j]
        out[i] = total
    return out


@kernel
def covariances(v: SelectedInverse, rows: Integers, columns: Integers) -> Floats:
    """The entries of A⁻¹ at these places on the tail's pattern."""
    p, out = v.root.shape[1], np.empty(len(rows))
    for e in range(len(rows)):
        total = v.tail[find(v.pattern, rows[e] - p, columns[e] - p)]
        for j in range(p):
            total += v.root[rows[e], j] * v.root[columns[e], j]
        out[e] = total
    return out


@kernel
def block_covariance(v: SelectedInverse, start: int, copies: int, turn: Floats) -> Floats:
    """Σ turn · V · turn', over the blocks V of A⁻¹ at the places of `add_blocks`."""
    p, size = v.root.shape[1], len(turn)
    beside, own = np.empty((size, copies * p)), np.zeros((size, size))
    for copy, i in np.ndindex((copies, size)):
        row = start + copy * size + i
        for j in range(p):
            beside[i, copy * p + j] = v.root[row, j]
        for j in range(i, size if row >= p else 0):
            own[i, j] = own[j, i] = own[i, j] + v.tail[pivot(v.pattern, row - p) + j - i]
    white = turn @ beside
    return white @ white.T + turn @ own @ turn.T if start >= p else white @ white.T
