"""Symmetric matrices on one pattern as plain vectors, so that a weighted sum is one product."""

import numpy as np

from gampymc.arrays import Floats
from gampymc.jit import kernel
from gampymc.linalg import solver
from gampymc.linalg.sparse_cholesky import pivot
from gampymc.linalg.symmetric import Symmetric


def pack(matrix: Symmetric) -> Floats:
    return np.concatenate([matrix.head.ravel(), matrix.cross.ravel(), matrix.tail])


def unpack(values: Floats, like: Symmetric) -> Symmetric:
    """The matrix with which `values` start."""
    return Symmetric.of(as_storage(values, like.storage), like)


@kernel
def as_storage(values: Floats, like: solver.Storage) -> solver.Storage:
    """`unpack`, for compiled code."""
    head, cross = like.head.size, like.head.size + like.cross.size
    return solver.Storage(
        values[:head].reshape(like.head.shape),
        values[head:cross].reshape(like.cross.shape),
        values[cross : cross + len(like.tail)],
        like.pattern,
    )


@kernel
def trace(v: solver.SelectedInverse, b: solver.Storage) -> float:
    """tr(A⁻¹B)."""
    total = (v.root * solver.product(b, v.root)).sum() + 2 * (v.tail * b.tail).sum()
    for j in range(len(b.cross)):
        at = pivot(b.pattern, j)
        total -= v.tail[at] * b.tail[at]
    return total
