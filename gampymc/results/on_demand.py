"""An array of draws by training rows that takes no memory until some of it is read."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from xarray import DataArray, Variable
from xarray.backends import BackendArray
from xarray.core import indexing

from gampymc.arrays import Floats, Integers
from gampymc.latent.names import ROW
from gampymc.results.fitted import Fitted
from gampymc.results.idata import SAMPLE


def draws_by_row(fit: Fitted, compute: Callable[[Integers], Floats]) -> DataArray:
    """The array whose values (chains, draws, rows) at some positions of rows `compute` gives."""
    chains, draws = fit.ensemble.shape
    values = indexing.LazilyIndexedArray(_Computed((chains, draws, len(fit.response)), compute))
    dims, labels = (*SAMPLE, ROW), (np.arange(chains), np.arange(draws), fit.observations.rows)
    coords = dict(zip(dims, labels, strict=True))
    return DataArray(Variable(dims, values), coords, name=fit.structure.response)


class _Computed(BackendArray):
    """xarray's interface for arrays that are read from a file."""

    def __init__(self, shape: tuple[int, ...], compute: Callable[[Integers], Floats]) -> None:
        self.shape, self.dtype, self.compute = shape, np.dtype(float), compute

    def __getitem__(self, key: Any) -> Any:
        support = indexing.IndexingSupport.OUTER_1VECTOR
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> Floats:
        rows = np.arange(self.shape[2])[key[2]]
        values = self.compute(rows.ravel()).reshape(*self.shape[:2], *rows.shape)
        return values[:, key[1]][key[0]]

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # It is immutable, and `az.compare` would copy the whole fit.
