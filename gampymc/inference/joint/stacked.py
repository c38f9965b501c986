"""Algebra on many small vectors (d, ...) and matrices (d, d, ...), stacked along their last axes.

LAPACK would spend its time on calls, since d is 3 at most and the stacks hold millions.
"""

import numpy as np

from gampymc.arrays import Floats


def times(matrix: Floats, vector: Floats) -> Floats:
    return np.einsum("ij...,j...->i...", matrix, vector)


def product(left: Floats, right: Floats) -> Floats:
    return np.einsum("ij...,jk...->ik...", left, right)


def dot(left: Floats, right: Floats) -> Floats:
    return np.einsum("i...,i...->...", left, right)


def form(matrix: Floats, vector: Floats) -> Floats:
    """v'Av."""
    return dot(vector, times(matrix, vector))


def diagonal_matrix(vector: Floats) -> Floats:
    return np.einsum("ij,i...->ij...", np.eye(len(vector)), vector)


def inverse_root(matrix: Floats) -> Floats:
    """The upper triangular R for which RR' = A⁻¹, by Gram-Schmidt in the inner product of A."""
    root = np.zeros(matrix.shape)
    for j in range(len(matrix)):
        column = -times(root[:, :j], times(root[:, :j].swapaxes(0, 1), matrix[j]))
        column[j] = 1
        root[:, j] = column / np.sqrt(dot(column, matrix[j]))
    return root


def log_determinant(triangular: Floats) -> Floats:
    return np.log(triangular.diagonal()).sum(axis=-1)
