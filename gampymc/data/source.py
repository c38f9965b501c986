"""The caller's container of data, seen as named columns that are read on demand."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from gampymc.data.column import Column, read_column
from gampymc.data.spelling import matches
from gampymc.data.wide import read_any_column
from gampymc.errors import GAMError, unknown


@dataclass(frozen=True)
class Source:
    """A frame, a dict of columns or an array.

    Attributes
    ----------
    names
        Every column's name. Those of arrays are ``x``, or ``x[:, 0]``, ``x[:, 1]`` and so on.
    fetch
        The raw column at a position.
    n_rows
        None for a dict, whose length is that of the columns that are used.
    flat
        Whether the data are one-dimensional.
    named
        Whether the names are the caller's own.
    """

    names: tuple[str, ...]
    fetch: Callable[[int], Any]
    n_rows: int | None
    flat: bool = False
    named: bool = True

    def read(self, names: Iterable[str], wide: bool = False) -> tuple[dict[str, Column], int]:
        """Some columns, missing values included, and their length. Scalars are repeated.

        Only with `wide` may they be 2-D.
        """
        read = read_any_column if wide else read_column
        raw = {name: self.fetch(self._position(name)) for name in names}
        columns = {name: read(name, values) for name, values in raw.items()}
        if self.n_rows is not None:
            return columns, self.n_rows
        lengths = {name: len(columns[name].values) for name in raw if is_list_like(raw[name])}
        if len(set(lengths.values())) > 1:
            listed = ", ".join(f"{name!r} has {length}" for name, length in lengths.items())
            raise GAMError(f"The columns must have the same number of rows, but {listed}.")
        others = (len(v) for v in map(self.fetch, range(len(self.names))) if is_list_like(v))
        n_rows = next(iter(lengths.values())) if lengths else next(others, 1)
        for name in columns.keys() - lengths.keys():
            columns[name] = columns[name].take(np.zeros(n_rows, dtype=np.intp))
        return columns, n_rows

    def spelled_as(self, wanted: Iterable[str]) -> "Source":
        """The same columns, with the `wanted` names in place of their other spellings."""
        renamed = {j: name for name in wanted for j in matches(name, self.names)}
        return replace(self, names=tuple(renamed.get(*each) for each in enumerate(self.names)))

    def _position(self, name: str) -> int:
        found = matches(name, self.names)
        if not found:
            raise unknown("column", name, self.names)
        if len(found) > 1:
            raise GAMError(f"The data have several columns named {name!r}. Rename or drop some.")
        return found[0]


def open_source(data: Any) -> Source:
    """Recognise the container. No column is read yet."""
    if isinstance(data, pd.DataFrame):
        labels = data.columns.tolist()
        return Source(tuple(map(str, labels)), lambda j: data[labels[j]], len(data))
    if isinstance(data, Mapping):
        keys = list(data)
        return Source(tuple(map(str, keys)), lambda j: data[keys[j]], None)
    if isinstance(data, np.ndarray | list | tuple | range):
        return _open_array(data)
    if isinstance(data, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return _open_series(data)
    if is_dask(data):
        raise GAMError(
            "A Dask DataFrame is taken only by laplace, fit, predict, predict_interval and "
            "predict_quantiles. Call compute() on it, or on a sample of it."
        )
    native = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(native, nw.DataFrame):
        names = tuple(native.columns)
        return Source(names, lambda j: native.get_column(names[j]), len(native))
    if isinstance(native, nw.Series):
        return _open_series(native)
    if isinstance(native, nw.LazyFrame):
        raise GAMError("The data are a lazy frame. Call its collect() or compute() first.")
    if data is None or isinstance(data, str | bytes):
        raise _not_data(data)
    return _open_array(data)


def is_dask(data: Any) -> bool:
    """Whether `data` is a Dask DataFrame. It does not import Dask."""
    return nw.dependencies.is_dask_dataframe(data)


def _open_series(series: Any) -> Source:
    name = getattr(series, "name", None)
    named = isinstance(name, str) and bool(name)
    return Source((str(name) if named else "x",), lambda _: series, len(series), True, named)


def _open_array(data: Any) -> Source:
    if isinstance(data, np.ndarray):
        array = data
    else:  # As objects, so that one string does not turn a list's numbers into text.
        array = np.array(data, dtype=object if isinstance(data, list | tuple) else None)
    if array.ndim == 0 and not isinstance(data, np.ndarray) and is_list_like(data):
        raise _not_data(data)
    if fields := array.dtype.names:
        return Source(fields, lambda j: array[fields[j]], len(array))
    if array.ndim > 2:
        raise GAMError(f"The data have the shape {array.shape}, but must be rows by columns.")
    if array.ndim < 2:
        return _open_series(array.reshape(-1))
    names = tuple(f"x[:, {j}]" for j in range(array.shape[1]))
    return Source(names, lambda j: array[:, j], len(array), named=False)


def _not_data(data: Any) -> GAMError:
    return GAMError(
        "The data must be a pandas or Polars frame, a dict of columns or an array, "
        f"not a {type(data).__name__}."
    )
