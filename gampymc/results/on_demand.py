"""An array of draws that takes no memory until some of it is read."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from xarray.backends import BackendArray
from xarray.core import indexing

from gampymc.arrays import Floats, Integers

type Columns = Callable[[int | slice | Integers], Floats]


def on_demand(shape: tuple[int, ...], columns: Columns) -> Any:
    """The data of an xarray variable (chains, draws, n), of which `columns(i)` gives [..., i]."""
    lazy: Any = indexing.LazilyIndexedArray(_Computed(shape, columns))
    return indexing.CopyOnWriteArray(lazy)


class _Computed(BackendArray):
    """xarray's interface for arrays that are read from a file."""

    def __init__(self, shape: tuple[int, ...], columns: Columns) -> None:
        self.shape, self.dtype, self.columns = shape, np.dtype(float), columns

    def __getitem__(self, key: Any) -> Any:
        support = indexing.IndexingSupport.OUTER_1VECTOR
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> Floats:
        return self.columns(key[2])[:, key[1]][key[0]]

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # It is immutable, and `az.compare` would copy the whole fit.
