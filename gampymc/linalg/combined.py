"""Rows that each combine two rows of a design, as those of a whitened series do."""

from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np

from gampymc.arrays import Floats
from gampymc.linalg.design import Block
from gampymc.linalg.matrices import DenseMatrix, Matrix, SparseMatrix
from gampymc.linalg.pattern import Pattern
from gampymc.linalg.sparse_cholesky import LevelRows
from gampymc.linalg.sparse_kernels import Runs


def combined(own: Block, other: Block, a: Floats, b: Floats) -> Block:
    """a times each row of `own`, plus b times that of `other`, for one predictor.

    The rows keep the weights of `own`. Levels that meet in a row must be linked on the pattern.
    """
    response = replace(own.response, y=a * own.response.y + b * other.response.y)
    return Block(
        _matrix(own.matrix, other.matrix, a, b), a * own.offset + b * other.offset, response
    )


def _matrix(own: Matrix, other: Matrix, a: Floats, b: Floats) -> Matrix:
    if isinstance(own, DenseMatrix) and isinstance(other, DenseMatrix):
        return DenseMatrix((a[:, None] * own.parts[0] + b[:, None] * other.parts[0],))
    assert isinstance(own, SparseMatrix) and isinstance(other, SparseMatrix)
    both: Any = zip(own.parts[0], other.parts[0], strict=True)
    start, value, extent = (np.concatenate(pair) for pair in both)
    value[: len(own.parts[0].value)] *= a[:, None]
    value[len(own.parts[0].value) :] *= b[:, None]
    groups = [(*group[1:], c[:, None]) for m, c in ((own, a), (other, b)) for group in m.groups]
    runs = [each._replace(value=each.value * scale) for each, _, scale in groups]
    levels = [each._replace(value=each.value * scale) for _, each, scale in groups]
    joined = zip(repeat(0), runs, _in_order(own.pattern, levels) if levels else ())
    return replace(own, parts=(Runs(start, value, extent),), groups=tuple(joined))


def _in_order(pattern: Pattern, pieces: list[LevelRows]) -> list[LevelRows]:
    """Each row's levels in the order of elimination. Where one repeats, the first takes all."""
    first, width = np.array([each[:2] for each in pieces]).swapaxes(0, 1)
    value = np.zeros((*first.shape, max(each.value.shape[1] for each in pieces)))
    for padded, each in zip(value, pieces, strict=True):
        padded[:, : each.value.shape[1]] = each.value
    order = np.lexsort((width == 0, pattern.place[first]), axis=0), np.arange(first.shape[1])
    first, width, value = (np.ascontiguousarray(each[order]) for each in (first, width, value))
    for k in reversed(range(1, len(pieces))):
        same = first[k] == first[k - 1]
        value[k - 1, same] += value[k, same]
        value[k, same] = 0
    return list(map(LevelRows, first, width, value))
