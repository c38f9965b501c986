"""New data, read so that each column means what it meant in training."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from gampymc.arrays import Booleans, Integers
from gampymc.data.column import Column, check_zones
from gampymc.data.expression import ArrayMapper
from gampymc.data.source import Source, open_source
from gampymc.data.spelling import check_levels
from gampymc.data.table import Table
from gampymc.data.text import not_numbers
from gampymc.data.wide import shape_text
from gampymc.errors import GAMError

_HOLDS = {
    "number": "numbers",
    "boolean": "booleans",
    "date": "dates",
    "duration": "durations",
    "text": "text",
    "category": "categories",
}


def read_like(data: Any, training: Table, inputs: Iterable[ArrayMapper]) -> tuple[Table, Booleans]:
    """The complete rows of the columns that `inputs` use, and which rows of `data` those are."""
    needed = training.sources(*inputs)
    source = _align(open_source(data).spelled_as(needed), training, needed)
    columns, n_rows = source.read(needed, wide=True)
    table = replace(training, columns=columns, rows=np.arange(n_rows))
    table = table.keep(complete := table.complete())
    conformed = {
        name: _conform(name, column, training.columns[name], table.rows)
        for name, column in table.columns.items()
        if name in training.columns
    }
    return replace(table, columns=table.columns | conformed), complete


def _align(source: Source, training: Table, needed: tuple[str, ...]) -> Source:
    """Match by name where both sides have names, and otherwise by position."""
    if not needed or (source.named and set(needed) <= set(source.names)):
        return source
    if source.named and training.named and not (source.flat and training.flat):
        return source
    if len(source.names) == len(training.names):
        return replace(source, names=training.names)
    if len(source.names) == len(training.columns) == 1:
        return replace(source, names=tuple(training.columns))
    fix = (
        f"Give a frame or a dict with the columns {list(needed)}."
        if training.named
        else f"Give an array of shape (rows, {len(training.names)})."
    )
    raise GAMError(
        f"The model was fitted on {len(training.names)} column(s), but the new data have "
        f"{len(source.names)}. {fix}"
    )


def _conform(name: str, new: Column, old: Column, rows: Integers) -> Column:
    if not len(rows):
        return old.take(slice(0))
    if new.values.shape[1:] != old.values.shape[1:]:
        raise GAMError(
            f"Column {name!r} had {shape_text(old)} a row at fitting, but now has "
            f"{shape_text(new)}. Give as many as then."
        )
    check_zones(name, old.zone, new.zone, "the new data differ from those at fitting")
    if old.is_factor:
        return _conform_levels(name, new, old)
    if new.is_factor and old.kind in ("number", "boolean"):
        if any(isinstance(level, str) for level in new.levels):
            raise GAMError(f"{not_numbers(name, new, rows)} It held numbers at fitting.")
        new = Column(new.to_numpy(), "number")
    if new.kind == old.kind:
        return replace(new, zone=old.zone)
    if (new.kind, old.kind) == ("number", "boolean"):
        return replace(new, kind="boolean") if np.isin(new.values, (0, 1)).all() else new
    if (new.kind, old.kind) in (("boolean", "number"), ("number", "duration")):
        return replace(new, kind=old.kind)
    raise _changed(name, new, old)


def _conform_levels(name: str, new: Column, old: Column) -> Column:
    factor, known = new.factor(), old.spellings
    given = factor.categories.tolist()
    levels = tuple(known.get(level, level) for level in given)
    if {isinstance(level, str) for level in levels}.isdisjoint(isinstance(v, str) for v in known):
        raise _changed(name, new, old)
    if unseen := [level for level in given if level not in known]:
        check_levels(name, unseen, new.kind == "text", known)
    return replace(old, values=factor.codes, levels=levels)


def _changed(name: str, new: Column, old: Column) -> GAMError:
    def describe(column: Column) -> str:
        first = column.take(slice(1)).to_numpy()[0]
        shown = repr(str(first)) if isinstance(first, str) else str(first)
        return f"{_HOLDS[column.kind]} (such as {shown})"

    return GAMError(
        f"Column {name!r} held {describe(old)} at fitting, but now holds {describe(new)}. "
        "Convert it to the type that it had."
    )
