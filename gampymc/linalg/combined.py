"""Rows that each combine two rows of a design, as those of a whitened series do."""

from dataclasses import replace
from itertools import product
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
    ours, theirs = ([_scaled(rows, c) for *_, rows in m.groups] for m, c in ((own, a), (other, b)))
    for kept, given in product(ours, theirs):  # A level may stand only once in a row.
        if (same := (kept.first == given.first) & (kept.width > 0) & (given.width > 0)).any():
            kept.value[same] += given.value[same]
            given.value[same] = 0
    groups = []
    for (_, runs, _), (_, more, _), *pair in zip(
        own.groups, other.groups, ours, theirs, strict=True
    ):
        first, second = _in_order(own.pattern, *pair)
        groups += [(0, _scaled(runs, a), first), (0, _scaled(more, b), second)]
    both: Any = zip(own.parts[0], other.parts[0], strict=True)
    start, value, extent = (np.concatenate(pair) for pair in both)
    value[: len(own.parts[0].value)] *= a[:, None]
    value[len(own.parts[0].value) :] *= b[:, None]
    return replace(own, parts=(Runs(start, value, extent),), groups=tuple(groups))


def _scaled[R: (Runs, LevelRows)](rows: R, scale: Floats) -> R:
    return rows._replace(value=rows.value * scale[:, None])


def _in_order(pattern: Pattern, own: LevelRows, other: LevelRows) -> tuple[LevelRows, LevelRows]:
    """Each row's two levels in the order of elimination."""
    swap = pattern.place[own.first] > pattern.place[other.first]

    def chosen(usual: LevelRows, swapped: LevelRows) -> LevelRows:
        pairs = zip(usual, swapped, strict=True)
        return LevelRows(*(np.ascontiguousarray(np.where(swap, y.T, x.T).T) for x, y in pairs))

    return chosen(own, other), chosen(other, own)
