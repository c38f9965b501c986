"""Checks on text that is about to be used as numbers or as a factor."""

import re
import unicodedata
from collections import Counter

import numpy as np
import pandas as pd

from gampymc.arrays import Integers
from gampymc.data.column import Column
from gampymc.errors import GAMError

_FEW_LEVELS = 10  # A table this short may well have one row for each group.
_MOST_TRIED = 100  # The distinct values that are parsed.
_DECORATION = str.maketrans("−", "-", ",.' %<>$€£")
_AMOUNT = re.compile(r"(\D*)(?!0\d)(\d[\d.,'’ ]*)(.*)")  # A leading zero marks a label.
_MONEY = re.compile(
    r"[A-Z]{0,3}\$|[¢-¥₠-₿]|Rs|Rp|RM|Fr|kr|zł|Kč|AED|ARS|AUD|BDT|BRL|CAD|CHF|CLP|CNY|CZK|DKK|EGP|"
    r"EUR|GBP|HKD|HUF|IDR|ILS|INR|JPY|KES|KRW|MXN|MYR|NGN|NOK|NZD|PHP|PKR|PLN|RMB|RON|RUB|SAR|SEK|"
    r"SGD|THB|TRY|TWD|UAH|USD|VND|ZAR"
)


def refuse_disguised(name: str, column: Column, rows: Integers, group: bool) -> None:
    """Refuse text that is no factor: numbers, dates, or, but for a `group`, measurements."""
    if column.kind != "text":
        return
    fault = _disguise(column, rows)
    if not fault and not group:
        fault = _level_a_row(column) or _amounts(column)
    if fault:
        raise GAMError(
            f"Column {name!r} {_lists(column) or fault}. If it really is a factor, write C({name}) "
            "or make it categorical."
        )


def not_numbers(name: str, column: Column, rows: Integers) -> GAMError:
    """The error for text or a categorical in a place that needs numbers."""
    if column.kind == "text" and (fault := _lists(column) or _disguise(column, rows)):
        return GAMError(f"Column {name!r} {fault}.")
    held = "text" if column.kind == "text" else "categorical"
    example = f" (such as {column.levels[column.values[0]]!r})" if len(rows) else ""
    return GAMError(
        f"Column {name!r} is {held}{example}, but numbers are needed here. Convert it to "
        f"numbers, or use it as a factor: {name}, re({name}), by={name} or a margin with bs='re'."
    )


def _lists(column: Column) -> str | None:
    """The fault of text that is the entries of a 2-D column, printed."""
    texts = [str(column.levels[code]) for code in column.values[:_MOST_TRIED].tolist()]
    if not texts or not all(text.startswith("[") and text.endswith("]") for text in texts):
        return None
    return (
        f"holds lists as text, such as {texts[0]!r:.60}, as Dask and CSV files leave them. A 2-D "
        "column needs lists of numbers, and data in memory: pass the frame without Dask"
    )


def _level_a_row(column: Column) -> str | None:
    """The fault of text with under two rows a level, and only one in most levels."""
    counts = np.bincount(column.values)
    n_rows, n_levels = len(column.values), np.count_nonzero(counts)
    if n_levels <= max(_FEW_LEVELS, n_rows / 2) or 2 * np.sum(counts == 1) <= n_levels:
        return None
    return (
        f"is text, such as {column.levels[column.values[0]]!r}, and as a factor it would have "
        f"about a level a row: {n_levels:,} in {n_rows:,} rows. Convert amounts with "
        "pd.to_numeric and dates with pd.to_datetime, and put identifiers in re()"
    )


def _amounts(column: Column) -> str | None:
    """The fault of text with many levels, most of them a number with the same unit."""
    texts = [str(column.levels[code]) for code in pd.unique(column.values).tolist()]
    units = Counter(unit for text in texts if (unit := _unit(text)) is not None)
    if max(units.values(), default=0) <= max(_FEW_LEVELS, len(texts) / 2):
        return None
    return (
        f"holds amounts as text, such as {texts[0]!r}, and as a factor it would have "
        f"{len(texts):,} levels. Remove the unit, and convert it with pd.to_numeric"
    )


def _unit(text: str) -> str | None:
    """That of an amount, with all currencies as one. Any other word before a number is a label."""
    if not (parts := _AMOUNT.fullmatch(unicodedata.normalize("NFKC", text))):
        return None
    before, after = (part.strip(" .,()+-−") for part in parts.group(1, 3))
    if _MONEY.fullmatch(before) or _MONEY.fullmatch(after):
        return "money"
    return None if re.search(r"[\w#]", before) else after


def _disguise(column: Column, rows: Integers) -> str | None:
    """The fault of text of which pandas reads most distinct values as numbers or as dates."""
    codes = pd.unique(column.values)  # In order of first appearance.
    texts = [str(column.levels[code]) for code in codes.tolist()]
    tried = sorted(texts)[:: len(texts) // _MOST_TRIED + 1]
    numerals = [text for text in tried if any(map(str.isdigit, text))]
    if 2 * len(numerals) <= len(tried):
        return None
    if 2 * sum(map(_is_date, numerals)) > len(tried):
        return f"holds dates or times as text, such as {texts[0]!r}. Convert it with pd.to_datetime"
    bare = [unicodedata.normalize("NFKC", text).translate(_DECORATION) for text in numerals]
    if 2 * pd.notna(pd.to_numeric(bare, errors="coerce")).sum() <= len(tried):
        return None
    if (stray := pd.isna(pd.to_numeric(texts, errors="coerce"))).any():
        row = rows[(column.values == codes[stray.argmax()]).argmax()]
        cell = repr(text) if (text := texts[stray.argmax()]) else "a blank"
        return (
            f"looks numeric but is text, because of {cell} in row {row}. "
            "Convert it to numbers, for example with the na_values= or decimal= of pd.read_csv"
        )
    return f"holds numbers as text, such as {texts[0]!r}. Convert it with pd.to_numeric"


def _is_date(text: str) -> bool:
    try:
        period = pd.Period(text)
    except (ValueError, OverflowError):
        return False
    if period.year > 1000 and not text.replace(".", "", 1).isdigit():
        return not period.freqstr.startswith(("Y", "Q"))
    # With no year, pandas also reads labels such as 1-5 and T1. Take only 9:05 and Jan-21.
    return bool(re.search(r":\d\d|[A-Za-z]{3}\W\d", text))
