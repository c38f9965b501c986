"""Checks on text that is about to be used as numbers or as a factor."""

import re
import unicodedata
from collections.abc import Iterable

import pandas as pd

from gampymc.arrays import Integers
from gampymc.data.column import Column, Level
from gampymc.errors import GAMError

_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
# Also as spreadsheets write them: 1,5 and 1 200,50 and $3 and 12% and <0.1.
_NUMBER_LIKE = re.compile(r"[<>]?[-+−]?[$€£]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?[%€]?")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_LIKE = re.compile(
    rf"""( \d{{4}}[-/.]\d\d?[-/.]\d\d? | \d{{4}}-(0[1-9]|1[0-2])
         | \d\d?[-/.]\d\d?[-/.]\d{{2,4}} | (\d\d?[-\s])?{_MONTH}[-\s](\d\d?,?\s)?\d{{2,4}}
         )([T\s]\d\d?:.*)?
       | \d\d?:\d\d(:\d\d)?""",
    re.VERBOSE | re.IGNORECASE,
)


def refuse_disguised(name: str, column: Column, rows: Integers) -> None:
    """Refuse text of which most distinct values read as numbers or as dates."""
    if column.kind == "text" and (fault := _disguise(column, rows)):
        raise GAMError(f"Column {name!r} {fault}. If it really is a factor, write C({name}).")


def not_numbers(name: str, column: Column, rows: Integers) -> GAMError:
    """The error for text or a categorical in a place that needs numbers."""
    if column.kind == "text" and (fault := _disguise(column, rows)):
        return GAMError(f"Column {name!r} {fault}.")
    held = "text" if column.kind == "text" else "categorical"
    example = f" (such as {column.levels[column.values[0]]!r})" if len(rows) else ""
    return GAMError(
        f"Column {name!r} is {held}{example}, but numbers are needed here. Convert it to "
        f"numbers, or use it as a factor: {name}, re({name}) or by={name}."
    )


def refuse_lookalikes(name: str, levels: Iterable[Level]) -> None:
    """Refuse two levels that differ only in white space, or in how an accent is encoded."""
    seen: dict[str, str] = {}
    for level in levels:
        if isinstance(level, str):
            twin = seen.setdefault(" ".join(unicodedata.normalize("NFC", level).split()), level)
            if twin != level:
                raise GAMError(
                    f"Column {name!r} has the levels {twin!r} and {level!r}, which differ only "
                    "in spaces or in the encoding of an accent. Use .str.strip() and "
                    ".str.normalize('NFC'), or rename one level if they are distinct."
                )


def _disguise(column: Column, rows: Integers) -> str | None:
    """What is wrong with text that is really numbers or dates, and the fix."""
    codes = pd.unique(column.values)  # In order of first appearance.
    texts = [str(column.levels[code]) for code in codes.tolist()]

    def mostly(pattern: re.Pattern[str]) -> bool:
        return 2 * sum(bool(pattern.fullmatch(text.strip())) for text in texts) > len(texts)

    if mostly(_DATE_LIKE):
        return f"holds dates or times as text, such as {texts[0]!r}. Convert it with pd.to_datetime"
    if not mostly(_NUMBER_LIKE):
        return None
    for text, code in zip(texts, codes, strict=True):
        if not _NUMBER.fullmatch(text.strip()):
            row = rows[(column.values == code).argmax()]
            return (
                f"looks numeric but is text, because of {text!r} in row {row}. Convert it to "
                "numbers, for example with the na_values= or decimal= of pd.read_csv"
            )
    return f"holds numbers as text, such as {texts[0]!r}. Convert it with pd.to_numeric"
