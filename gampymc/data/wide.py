"""2-D columns: several numbers a row, such as an exposure's history or a spectrum."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_list_like

from gampymc.arrays import Booleans, Integers
from gampymc.data.column import Column, read_column
from gampymc.errors import GAMError


@dataclass(frozen=True, eq=False)
class WideColumn(Column):
    """A column whose `values` are (n, width). A row that lacks any entry is missing."""

    def missing(self) -> Booleans:
        return np.isnan(self.values).any(axis=1)

    def take(self, rows: slice | Integers | Booleans) -> WideColumn:
        return replace(self, values=self.values[rows])

    def to_pandas(self) -> Any:
        return pd.Series(list(self.to_numpy()), dtype=object).array

    def entries(self) -> Column:
        """The entries of one row after another."""
        return Column(self.values.reshape(-1), self.kind, zone=self.zone)


def read_any_column(name: str, raw: Any) -> Column:
    """`read_column`, but for a 2-D array or a column of equal-length lists too."""
    array = _array(name, raw)
    if array is None:
        return read_column(name, raw)
    entries = read_column(name, array.ravel())
    if array.shape[1] == 1:
        return entries
    if entries.is_factor:
        raise GAMError(f"The 2-D column {name!r} holds labels. Give it numbers.")
    values = entries.values.reshape(array.shape).astype(np.float64, copy=False)
    kind = "number" if entries.kind == "boolean" else entries.kind
    return WideColumn(values, kind, zone=entries.zone)


def shape_text(column: Column) -> str:
    """How many numbers a column has in a row, in words."""
    return f"{column.values.shape[1]} entries" if isinstance(column, WideColumn) else "one value"


def _array(name: str, raw: Any) -> NDArray[Any] | None:
    """The (n, width) entries, or None if the rows are not sequences."""
    if (arrow := nw.dependencies.get_pyarrow()) and isinstance(raw, arrow.Array):
        raw = arrow.chunked_array([raw])
    if not isinstance(raw, pd.Series | pd.DataFrame | np.ndarray | list | tuple):
        raw = nw.from_native(raw, allow_series=True, pass_through=True)
        if isinstance(raw, nw.DataFrame):
            return raw.to_numpy()
        if isinstance(raw, nw.Series):
            raw = raw.to_numpy() if isinstance(raw.dtype, nw.List | nw.Array) else ()
    if getattr(raw, "ndim", 1) == 2:
        return (raw if np.ma.isMaskedArray(raw) else np.asarray(raw)) if raw.shape[1] else None
    dtype = getattr(raw, "dtype", np.dtype(object))
    if getattr(raw, "ndim", 1) != 1 or dtype.kind != "O" or not is_list_like(raw):
        return None
    first: Any = next((row for row in raw if is_list_like(row) or not pd.isna(row)), None)
    return _stacked(name, list(raw), len(first)) if _is_sequence(first) else None


def _is_sequence(row: Any) -> bool:
    return isinstance(row, list | tuple | range | np.ndarray | pd.Series) and is_list_like(row)


def _stacked(name: str, rows: list[Any], width: int) -> NDArray[Any]:
    """The rows as one array, in which a missing row has missing entries."""
    for i, row in enumerate(rows):
        if not is_list_like(row) and pd.isna(row):
            rows[i] = np.full(width, np.nan)
        elif not _is_sequence(row) or len(row) != width or not width:
            held = f"{len(row)} entries" if _is_sequence(row) else f"{row!r:.40}"
            raise GAMError(
                f"Column {name!r} holds collections of {width} entries, but row {i} has {held}. "
                "A 2-D column needs lists of one length: pad it, and pad by= with zeros."
            )
    try:
        array = np.array(rows)
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.ndim != 2:
        raise GAMError(f"Column {name!r} holds nested collections. Give a list of numbers a row.")
    return array
