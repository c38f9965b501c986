"""One column, whatever library it came from, as a plain array and a kind."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import timedelta, tzinfo
from decimal import Decimal
from functools import cached_property
from itertools import compress
from numbers import Real
from typing import Any, Literal

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import types

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.data.spelling import tidy
from gampymc.errors import GAMError

type Level = str | int | float | bool

SEVERAL_ZONES = "several zones"

_DAY = np.timedelta64(1, "D")
_EXACT = 2**53  # A float holds every integer up to here.
_NUMBERS = ("floating", "mixed-integer-float", "decimal", "empty")


@dataclass(frozen=True, eq=False)
class Column:
    """The values of one column.

    Attributes
    ----------
    values : (n,)
        Numbers; days since 1970 UTC for dates; days for durations; or, for text and declared
        categoricals, positions in `levels`. A missing value is NaN, or the position -1.
    zone
        The time zone that dates were given in, or "" if they had none. It is None for other
        values, and in files that did not record it.
    ordered
        Whether it was declared as an ordered categorical.
    """

    values: NDArray[Any]
    kind: Literal["number", "boolean", "date", "duration", "text", "category"]
    levels: tuple[Level, ...] = ()
    zone: str | None = None
    ordered: bool = False

    @property
    def is_factor(self) -> bool:
        """Whether `values` are positions in `levels`."""
        return self.kind in ("text", "category")

    def missing(self) -> Booleans:
        """Which rows have no value."""
        return self.values < 0 if self.is_factor else np.isnan(self.values)

    def take(self, rows: slice | Integers | Booleans) -> Column:
        """The column at some of its rows."""
        return Column(self.values[rows], self.kind, self.levels, self.zone, self.ordered)

    def pruned(self) -> Column:
        """A complete column with only the levels that its rows hold."""
        if not self.is_factor:
            return self
        present = np.bincount(self.values, minlength=len(self.levels)) > 0
        if present.all():
            return self
        levels = tuple(compress(self.levels, present.tolist()))
        codes = (np.cumsum(present) - 1).astype(self.values.dtype)[self.values]
        return replace(self, values=codes, levels=levels)

    @cached_property
    def spellings(self) -> dict[Level, Level]:
        """The levels present, by their `tidy` form, from which those of a saved fit may differ."""
        return {tidy(level): level for level in self.pruned().levels}

    def factor(self) -> pd.Categorical:
        """A complete column as a factor of the levels present; 1 and 1.0 are one level."""
        if self.is_factor:
            pruned = self.pruned()
            codes, levels = pruned.values, list(pruned.levels)
        else:
            codes, distinct = pd.factorize(self.to_numpy(), sort=True)
            levels = _levels(distinct)
        return pd.Categorical.from_codes(codes, pd.Index(levels), validate=False)

    def to_numpy(self) -> NDArray[Any]:
        """A complete column as users know it: dates as datetime64 in UTC, levels by value."""
        if self.is_factor:
            return np.array(self.levels)[self.values]
        if self.kind in ("date", "duration"):
            unit = "datetime64[ms]" if self.kind == "date" else "timedelta64[ms]"
            return np.rint(self.values * 86_400_000).astype(np.int64).view(unit)
        return self.values.astype(bool) if self.kind == "boolean" else self.values

    def to_pandas(self) -> Any:
        """`to_numpy`, but times that had a zone are marked as UTC, so that they read back."""
        values = self.to_numpy()
        return pd.array(values).tz_localize("UTC") if self.kind == "date" and self.zone else values


def check_zones(name: str, first: str | None, second: str | None, where: str) -> None:
    """Refuse times with no zone beside times in a zone, unless that is UTC, as they count."""
    zones = {first, second}
    if "" in zones and (zoned := zones - {"", "UTC", None}):
        raise GAMError(
            f"Column {name!r} has times with a time zone ({zoned.pop()}) and times with none: "
            f"{where}. Give all of them a zone with .dt.tz_localize(zone), or none of them."
        )


def read_column(name: str, raw: Any) -> Column:
    """Convert a Series, an array or a list. Plain float64 values are not copied."""
    if not isinstance(raw, np.ndarray | pd.Series | pd.Index | list | tuple | range):
        if (arrow := nw.dependencies.get_pyarrow()) and isinstance(raw, arrow.Array):
            raw = arrow.chunked_array([raw])
        raw = nw.from_native(raw, series_only=True, pass_through=True)
        if isinstance(raw, nw.Series):
            return _from_narwhals(name, raw)
        if not isinstance(raw, pd.api.extensions.ExtensionArray):
            raw = np.atleast_1d(raw)
    if isinstance(raw, np.ndarray) and raw.ndim != 1:
        if raw.shape[1:] not in ((), (1,)):
            raise GAMError(f"{name!r} has the shape {raw.shape}, but must have one value a row.")
        raw = raw.reshape(-1) if np.ma.isMaskedArray(raw) else np.asarray(raw).reshape(-1)
    dtype = getattr(raw, "dtype", None)
    if isinstance(raw, np.ma.MaskedArray) and raw.dtype.kind in "Mm":
        raw = np.where(np.ma.getmaskarray(raw), np.array("NaT", raw.dtype), raw.data)
    if isinstance(dtype, np.dtype) and dtype.kind in "fiubMm" and not np.ma.isMaskedArray(raw):
        return _from_numpy(raw.to_numpy() if isinstance(raw, pd.Series) else np.asarray(raw))
    if isinstance(raw, list | tuple):
        values = [row[0] for row in raw] if _is_one_wide(raw) else raw
        return _from_objects(name, pd.Series(values, dtype=object))
    return _from_pandas(name, pd.Series(raw))


def cross(factors: list[pd.Categorical]) -> Column:
    """The combinations that occur of some factors' levels, named as in ``a:1``."""
    codes, combinations = pd.MultiIndex.from_arrays(factors).factorize(sort=True)
    levels = tuple(
        ":".join(str(level).replace(":", r"\:") for level in combination)
        for combination in combinations
    )
    return Column(codes, "category", levels)


def _is_one_wide(rows: list[Any] | tuple[Any, ...]) -> bool:
    return all(isinstance(row, list | tuple) and len(row) == 1 for row in rows)


def _from_numpy(values: NDArray[Any]) -> Column:
    match values.dtype.kind:
        case "M":
            return Column(_days(values), "date", zone="")
        case "m":
            return Column(_fixed_length(values) / _DAY, "duration")
        case "b":
            return Column(values.astype(np.float64), "boolean")
        case "f":
            return Column(values.astype(np.float64, copy=False), "number")
    return Column(values, "number")  # Integers stay so, since long identifiers must stay distinct.


def _fixed_length(span: Any) -> Any:
    """NumPy's months and years at their mean length, and any other duration as it is."""
    calendar = getattr(span, "dtype", None) in ("timedelta64[M]", "timedelta64[Y]")
    return span.astype("timedelta64[s]") if calendar else span


def _days(stamps: NDArray[np.datetime64]) -> Floats:
    return (stamps - np.datetime64(0, "D")) / _DAY


def _from_narwhals(name: str, series: nw.Series[Any]) -> Column:
    dtype = series.dtype
    if isinstance(dtype, nw.Enum):
        labels = series.cast(nw.String).to_numpy()
        return read_column(name, pd.Categorical(labels, dtype.categories, ordered=True))
    if dtype == nw.Categorical and series.implementation.is_pyarrow():
        return _from_dictionary(name, series.to_native())
    if dtype == nw.Categorical:
        return read_column(name, pd.Categorical(series.cast(nw.String).to_numpy()))
    if isinstance(dtype, nw.Datetime) and dtype.time_zone is not None:
        stamps = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return read_column(name, pd.DatetimeIndex(stamps, tz="UTC").tz_convert(dtype.time_zone))
    if dtype in (nw.Int128, nw.UInt128):
        return read_column(name, series.to_list())
    if dtype.is_integer() and series.null_count():
        filled = series.fill_null(0).to_numpy()
        return read_column(name, pd.arrays.IntegerArray(filled, series.is_null().to_numpy()))
    if dtype.is_nested():
        raise _unusable(name, dtype)
    return read_column(name, series.to_numpy())


def _from_pandas(name: str, series: pd.Series) -> Column:
    dtype = series.dtype
    if hasattr(getattr(dtype, "pyarrow_dtype", None), "ordered"):
        return _from_dictionary(name, series.array.__arrow_array__())
    if isinstance(dtype, pd.CategoricalDtype):
        labels = dtype.categories
        inferred = not dtype.ordered and labels.is_monotonic_increasing
        column = _labelled(series.array.codes, "category", _levels(labels), inferred)
        zone = read_column(name, labels).zone if _are_dates(labels) else None
        return replace(column, zone=zone, ordered=bool(dtype.ordered))
    if isinstance(dtype, pd.PeriodDtype):
        return _from_pandas(name, series.dt.start_time)
    if dtype.kind == "M":
        stamps = pd.DatetimeIndex(series)
        utc = stamps if stamps.tz is None else stamps.tz_convert(None)
        return Column(_days(utc.to_numpy()), "date", zone=_zone(stamps.tz))
    if dtype.kind == "m":
        return _from_numpy(pd.TimedeltaIndex(series).to_numpy())
    if dtype.kind in "iu":
        return _from_integers(name, series)
    if dtype.kind in "fb":
        values = series.to_numpy(dtype=np.float64, na_value=np.nan)
        return Column(values, "boolean" if dtype.kind == "b" else "number")
    if isinstance(dtype, pd.StringDtype):
        return _from_text(series)
    return _from_objects(name, series.astype(object))


def _from_dictionary(name: str, arrow: Any) -> Column:
    """An Arrow dictionary. Unless it is ordered, its order is only that of first appearance."""
    declared = pd.Categorical(arrow.to_pandas())
    if not declared.ordered:
        declared = declared.reorder_categories(declared.categories.sort_values())
    return read_column(name, declared)


def _zone(zone: tzinfo | None) -> str:
    if zone is None:
        return ""
    return "UTC" if zone.utcoffset(None) == timedelta(0) else str(zone)


def _from_integers(name: str, series: pd.Series) -> Column:
    present = series.dropna()
    if not len(present) or max(int(present.max()), -int(present.min())) <= _EXACT:
        if len(present) < len(series) or not len(present):
            return Column(series.to_numpy(dtype=np.float64, na_value=np.nan), "number")
        return Column(series.to_numpy(dtype=np.int64), "number")
    codes, distinct = pd.factorize(series, sort=True)
    levels = tuple(map(int, distinct))
    if len(present) == len(series):
        exact = np.array(levels)
        exact = exact.astype(np.float64) if exact.dtype == object else exact
        if (exact[1:] == exact[:-1]).any():
            raise GAMError(
                f"Column {name!r} holds integers beyond 64 bits that floats cannot tell apart. "
                "Convert identifiers to text, and amounts to floats."
            )
        return Column(exact[codes], "number")
    return Column(codes, "category", levels)


def _from_objects(name: str, series: pd.Series) -> Column:
    missing = series.isna().to_numpy()
    present = series[~missing] if missing.any() else series
    held = types.infer_dtype(present, skipna=False)
    if held == "integer":
        return _from_integers(name, series)
    if held == "string":
        return _from_text(series)
    if held in ("timedelta", "timedelta64"):
        spans = list(map(_fixed_length, series.where(~missing, None)))
        return read_column(name, pd.to_timedelta(spans))
    if held == "boolean" or held in _NUMBERS or all(isinstance(v, Real | Decimal) for v in present):
        values = np.full(len(series), np.nan)
        values[~missing] = present.to_numpy(dtype=np.float64)
        return Column(values, "boolean" if held == "boolean" else "number")
    if held in ("date", "datetime", "datetime64"):
        zones = sorted({_zone(getattr(each, "tzinfo", None)) for each in present})
        for zone in zones[1:]:
            check_zones(name, zones[0], zone, "its rows differ")
        column = _from_pandas(name, pd.to_datetime(series.where(~missing, None), utc=True))
        return replace(column, zone=zones[0] if len(zones) == 1 else SEVERAL_ZONES)
    if held == "period":
        return _from_objects(name, series.map(lambda period: period.start_time, na_action="ignore"))
    if held == "time":
        raise GAMError(f"Column {name!r} holds times of day. Convert it to hours since midnight.")
    if held == "complex" or any(map(types.is_list_like, present)):
        raise _unusable(name, "complex numbers" if held == "complex" else "collections")
    return _from_text(series.map(str, na_action="ignore"))


def _from_text(series: pd.Series) -> Column:
    codes, distinct = pd.factorize(series, sort=True)
    return _labelled(codes, "text", list(map(str, distinct.tolist())), sort=True)


def _labelled(
    codes: Integers, kind: Literal["text", "category"], labels: list[Level], sort: bool
) -> Column:
    """A factor in which the spellings of a label are one level, sorted again if asked."""
    tidied = list(map(tidy, labels))
    if tidied == labels:
        return Column(codes, kind, tuple(labels))
    merged, levels = pd.factorize(pd.Index(tidied, dtype=object), sort=sort)
    return Column(np.append(merged, -1)[codes], kind, tuple(levels))


def _are_dates(index: pd.Index) -> bool:
    return index.dtype.kind == "M" or index.inferred_type in ("date", "period")


def _levels(distinct: Any) -> list[Level]:
    """Distinct values as plain numbers and strings, the same whatever their dtype."""
    index = pd.Index(distinct)
    if _are_dates(index):
        stamps = np.datetime_as_string(read_column("levels", index).to_numpy())
        return [s.removesuffix(".000").removesuffix("T00:00:00") for s in stamps.tolist()]
    return [_level(value) for value in index.tolist()]


def _level(value: Any) -> Level:
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) <= _EXACT else value
    return value if isinstance(value, int) else str(value)


def _unusable(name: str, held: object) -> GAMError:
    return GAMError(
        f"Column {name!r} holds {held}. Give one real number, date or label a row instead."
    )
