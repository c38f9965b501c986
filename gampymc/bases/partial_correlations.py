"""Correlation matrices from their canonical partial correlations r.

Each r lies in (−1, 1) whatever the others are, and under an LKJ prior they are independent
(Lewandowski, Kurowicka and Joe 2009). They are listed row by row below the diagonal, and held as
the positive *shares* (1 + r) / 2.
"""

import math
from typing import Any

import numpy as np

from gampymc.arrays import Floats


def correlation_root(shares: Any, count: int, xp: Any = np) -> Any:
    """The Cholesky factor (..., count, count). For tensors, `xp` is `pytensor.tensor`."""
    rows = []
    for i in range(count):
        row, rest = [], xp.ones_like(shares[..., 0])
        for j in range(i):
            share = shares[..., i * (i - 1) // 2 + j]
            row.append(rest * (2 * share - 1))
            rest = rest * 2 * xp.sqrt(share * (1 - share))
        rows.append(xp.stack([*row, rest, *[xp.zeros_like(rest)] * (count - i - 1)], axis=-1))
    return xp.stack(rows, axis=-2)


def shares_of(matrix: Floats) -> Floats:
    """Those of a correlation matrix."""
    root = np.linalg.cholesky(matrix)
    rest = np.sqrt(np.cumsum(root[:, ::-1] ** 2, axis=1)[:, ::-1])
    below = np.tril_indices(len(matrix), -1)
    return (1 + root[below] / rest[below]) / 2


def lkj_shapes(count: int, eta: float) -> Floats:
    """The b for which each share is Beta(b, b), if the matrix is LKJ(eta)."""
    return eta + (count - 2 - np.tril_indices(count, -1)[1]) / 2


def effect_count(shares: int) -> int:
    """The size of the matrix that has so many shares."""
    return math.isqrt(2 * shares) + 1
