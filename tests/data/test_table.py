import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from gampymc.data.expression import ArrayMapper, x
from gampymc.data.source import open_source
from gampymc.data.table import Table
from gampymc.errors import GAMError

A = x["a"]
STAMPS = pd.to_datetime(["1970-01-02", None, "2020-01-01"])
DAYS = [dt.date(1970, 1, 2), None, dt.date(2020, 1, 1)]


def raw(values):
    return Table.unchecked(open_source({"a": values}), [A])


def complete(values):
    table = raw(values)
    assert_array_equal(table.missing()["a"], [False, True, False])
    return table.keep(~table.missing()["a"])


@pytest.mark.parametrize(
    "values",
    [
        *(
            pd.Series([1, None, 0], dtype=dtype, index=[7, 7, 2])
            for dtype in ("float32", "Float64", "Int8", "UInt64", "boolean", object)
        ),
        *(pl.Series([1, None, 0]).cast(dtype) for dtype in (pl.Int32, pl.Float32, pl.Boolean)),
        pl.Series([Decimal(1), None, Decimal(0)]),
        pd.Series([1, np.nan, 0], dtype="Sparse[float]"),
        [Decimal("1.0"), None, Decimal(0)],
        [Decimal("1.0"), None, 0],
        [True, pd.NA, 0.0],
        np.ma.array([1, 5, 0], mask=[0, 1, 0]),
        np.array([[1], [np.nan], [0]]),
        pd.to_timedelta(["24h", None, "0h"]),
        [dt.timedelta(1), None, dt.timedelta(0)],
        pl.Series([dt.timedelta(1), None, dt.timedelta(0)]),
    ],
)
def test_numbers_of_any_dtype(values):
    numbers = complete(values).numbers(A)
    assert numbers.dtype == np.float64
    assert_array_equal(numbers, [1, 0])


@pytest.mark.parametrize(
    "values",
    [
        *(STAMPS.as_unit(unit) for unit in ("s", "ns")),
        STAMPS.to_numpy().astype("datetime64[D]"),
        pd.Series(STAMPS.tz_localize("UTC").tz_convert("Asia/Tokyo")),
        list(STAMPS.tz_localize("UTC").tz_convert("America/Lima")),
        STAMPS.to_period("D"),
        list(STAMPS.to_period("D")),
        DAYS,
        pl.Series(DAYS),
        pl.Series(DAYS).cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone("Asia/Tokyo"),
    ],
)
def test_dates_are_days_since_1970(values):
    table = complete(values)
    assert table.kind(A) == "date"
    assert_array_equal(table.numbers(A), [1, 50 * 365 + 12])
    assert_array_equal(table.to_dict()["a"], STAMPS.dropna())
    assert list(table.factor(A)) == ["1970-01-02", "2020-01-01"]


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([1, None, 0], "int64", [1, 0]),
        ([1.5, None, 0], "float", [1.5, 0]),
        ([1.5, np.nan, 0], "double", [1.5, 0]),
        ([True, None, False], "bool", [True, False]),
        (["b", None, "a"], "string", ["b", "a"]),
        (DAYS, "date32", ["1970-01-02", "2020-01-01"]),
        (STAMPS.tz_localize("UTC"), "timestamp[us, tz=Asia/Tokyo]", ["1970-01-02", "2020-01-01"]),
    ],
)
def test_arrow_columns(values, dtype, expected):
    pytest.importorskip("pyarrow")
    assert list(complete(pd.Series(values, dtype=f"{dtype}[pyarrow]")).factor(A)) == expected


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (["b", None, "a"], ["a", "b"]),
        (pl.Series(["b", None, "a"]), ["a", "b"]),
        (pl.Series(["b", None, "a"], dtype=pl.Categorical), ["a", "b"]),
        (pl.Series(["b", None, "a"], dtype=pl.Enum(["c", "b", "a"])), ["b", "a"]),
        (pd.Categorical(["b", None, "a"], ["c", "b", "a"]), ["b", "a"]),
        ([2.0, np.nan, 1.0], [1, 2]),
        ([2**60 + 1, None, 2**60], [2**60, 2**60 + 1]),
        (pl.Series([2**60 + 1, None, 2**60]), [2**60, 2**60 + 1]),
    ],
)
def test_levels_are_those_present_in_declared_order_or_sorted(values, levels):
    factor = complete(values).factor(A)
    assert repr(factor.categories.tolist()) == repr(levels)
    assert factor[0] == max(levels)


def test_crossed_factors():
    table = Table.read({"a": ["u", "v", "u", "u"], "b": [2, 1, 1, 2]})
    assert list(table.factor(ArrayMapper("cross", (A, x["b"])))) == ["u:2", "v:1", "u:1", "u:2"]


def test_kinds():
    table = Table.read({"a": [1.0, 2.0], "b": [True, False], "g": ["u", "v"]})
    kinds = [table.kind(mapper) for mapper in (A, A / 2, x["b"], A > 1, x["g"])]
    assert kinds == ["integer", "number", "boolean", "boolean", "factor"]


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame])
def test_floats_are_not_copied_and_other_columns_are_not_read(container):
    data = container({"junk": [[1], [2]], "a": np.array([1.0, 2.0])})
    table = Table.read(data, [A])
    assert np.shares_memory(table.take(slice(1)).numbers(A), np.asarray(data["a"]))
    assert table.sources(x[:, 1]) == tuple(table.columns) == ("a",)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1.5", "2", "n/a", "3"], "'a'.*'n/a' in row 2"),
        ([1.5, 2, "n/a", 3], "'a'.*'n/a' in row 2"),
        (["1", "2,5", "3,5"], "'a'.*'2,5' in row 1"),
        (["1", "2"], "numbers as text"),
        (["2020-01-01", "2020-01-02T10:00:00Z"], "pd.to_datetime"),
        (["1/2/2020", "Mar 3, 2020", "3 March 2020"], "pd.to_datetime"),
    ],
)
def test_disguised_text_is_a_factor_only_when_forced(values, message):
    table = Table.read({"a": values})
    for use in (table.is_factor, table.numbers):
        with pytest.raises(GAMError, match=message):
            use(A)
    assert len(table.factor(A).categories) == len(values)


@pytest.mark.parametrize(
    "values", [["0", "low", "high"], ["Jan", "Feb"], ["1-5", "6-9"], pd.Categorical(["1", "2"])]
)
def test_ordinary_labels_are_factors(values):
    assert Table.read({"a": values}).is_factor(A)


def test_a_bad_transform_names_the_callers_row():
    table = Table.read({"a": [3, 2, 0, -1]}).take(slice(1, None))
    with pytest.raises(GAMError, match=r"log\(a\) is -inf in row 2, where 'a' is 0"):
        table.numbers(np.log(A))
    with pytest.raises(GAMError, match=r"sqrt\(a\) is nan in row 3"):
        table.numbers(np.sqrt(A) > 1)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"a": [1, np.inf]}, "'a' is inf in row 1"),
        ({"a": [1, None]}, "'a' is missing in row 1"),
        ({"a": [1, 2], "b": [1]}, "'a' has 2, 'b' has 1"),
        ({"a": np.ones((2, 2))}, "shape"),
        ({"a": np.array([1j])}, "complex"),
        ({"a": [[1], [2, 3]]}, "collections"),
        ({"a": [dt.time(3)]}, "times of day"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "several columns named 'a'"),
        (pl.LazyFrame({"a": [1]}), "collect"),
        (np.ones((2, 2, 2)), "shape"),
        ("data.csv", "not a str"),
        ({1, 2}, "not a set"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(GAMError, match=message):
        Table.read(data)


def test_the_typical_row_has_the_median_and_the_most_frequent_level():
    days = pd.date_range("2020", None, 3)
    typical = Table.read({"a": [1, 50, 2], "g": ["u", "v", "v"], "day": days}).typical()
    assert typical.to_frame().to_dict("list") == {"a": [2], "g": ["v"], "day": [days[1]]}
