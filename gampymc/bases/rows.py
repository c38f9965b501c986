"""A block of rows of one basis."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from gampymc.arrays import Floats, Integers


@dataclass(frozen=True)
class Rows:
    """Rows of a design matrix with `size` columns and the same number of entries in each.

    Attributes
    ----------
    value : (n, width)
    index : (n, width) int32, or None
        The column of each entry; entries that share one add up. None means that `value` is dense.
    """

    value: Floats
    index: Integers | None
    size: int

    @property
    def columns(self) -> Integers:
        """The column of each entry, for dense rows too."""
        if self.index is None:
            return np.broadcast_to(np.arange(self.size, dtype=np.int32), self.value.shape)
        return self.index

    def matrix(self) -> Floats | csr_array:
        """The rows as an (n, size) matrix to multiply with."""
        if self.index is None:
            return self.value
        n, width = self.value.shape
        starts = np.arange(n + 1) * width
        return csr_array((self.value.ravel(), self.index.ravel(), starts), shape=(n, self.size))

    def dense(self) -> Floats:
        """The rows as an (n, size) array."""
        matrix = self.matrix()
        return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
