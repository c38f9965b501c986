"""Block-diagonal matrices."""

from collections.abc import Sequence

import numpy as np

from gampymc.arrays import Floats


def block_diagonal(blocks: Sequence[Floats]) -> Floats:
    """SciPy's `block_diag`, for any number of matrices and in a tenth of its time."""
    out = np.zeros([sum(block.shape[axis] for block in blocks) for axis in (0, 1)])
    row = column = 0
    for block in blocks:
        height, width = block.shape
        out[row : row + height, column : column + width] = block
        row, column = row + height, column + width
    return out
