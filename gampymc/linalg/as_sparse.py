"""A design and a Cholesky factor as SciPy's sparse arrays, whatever their storage."""

import numpy as np
from scipy import sparse

from gampymc.arrays import Integers
from gampymc.linalg.matrices import DenseMatrix, Matrix, SparseMatrix
from gampymc.linalg.symmetric import Cholesky


def by_predictor(matrix: Matrix) -> list[sparse.csr_array]:
    """Each predictor's rows, over all the columns."""
    if isinstance(matrix, DenseMatrix):
        whole = sparse.block_diag(list(map(sparse.csr_array, matrix.parts)), "csr")
        return [whole[rows] for rows in np.arange(whole.shape[0]).reshape(len(matrix.parts), -1)]
    assert isinstance(matrix, SparseMatrix)
    shape = matrix.parts[0].start.shape[1], matrix.size
    found = [sparse.csr_array(shape) for _ in matrix.parts]
    for d, runs in matrix.pieces:
        run, row, lane = used = np.nonzero(runs.value)
        found[d] += sparse.csr_array((runs.value[used], (row, runs.start[run, row] + lane)), shape)
    return found


def upper(factor: Cholesky) -> tuple[sparse.csr_array, Integers]:
    """L', and an order of its rows in which each needs only those before it."""
    p, head = len(factor.head), sparse.csr_array(np.tril(factor.head).T)
    blocks = [[head, None], [sparse.csr_array(factor.cross), factor.lower.T]]
    order = np.concatenate([np.arange(p)[::-1], p + factor.pattern.order[::-1]])
    return sparse.block_array(blocks, format="csr"), order
