"""The few rows that show what all the rows hold: every level, and both ends of every input.

Those of two tables together are among those of each, so they can be found by a fold.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gampymc.arrays import Floats, Integers
from gampymc.data.column import SEVERAL_ZONES, Column, Level, check_zones
from gampymc.data.expression import ArrayMapper, x
from gampymc.data.table import Table
from gampymc.errors import GAMError

FEW_INTEGERS = 10
"""Up to this many distinct integers in an input are all represented, as is one more."""

type Inputs = tuple[ArrayMapper, ...]


def representative_rows(
    table: Table, groups: Iterable[Inputs], factors: Collection[ArrayMapper]
) -> Iterator[Integers]:
    """Positions of rows, with repeats.

    For each group of inputs, they hold each combination of its levels, and within that the ends of
    its numbers. They also show which inputs are whole numbers. `factors` are the inputs that are
    used as such, whatever they hold.
    """
    for inputs in dict.fromkeys(groups):
        sources = {x[name]: table.columns[name].kind for name in table.sources(*inputs)}
        keys, numbers = [], []
        for input in dict.fromkeys([*inputs, *sources]):
            kind = table.kind(input)
            if input in factors or kind in ("factor", "boolean"):
                keys.append(
                    table.factor(input).codes if kind != "boolean" else table.numbers(input)
                )
                continue
            for values in table.numbers(input).reshape(len(table), -1).T:
                numbers.append(values)
                if kind == "integer":
                    yield pd.Series(values).drop_duplicates().index[: FEW_INTEGERS + 1].to_numpy()
                else:
                    yield np.argmax(values != np.rint(values), keepdims=True)
        yield from _ends(keys, numbers or [np.zeros(len(table))])


def _ends(keys: list[np.ndarray], numbers: list[Floats]) -> Iterator[Integers]:
    if keys:
        grouped = pd.DataFrame(dict(enumerate(numbers))).groupby(keys, sort=False)
        yield from (end.to_numpy().ravel() for end in (grouped.idxmin(), grouped.idxmax()))
    else:
        yield np.array([(values.argmin(), values.argmax()) for values in numbers]).ravel()


def levels_only(table: Table) -> Table:
    """The first row, and one of each level: all that new data are compared with."""
    columns = [column for column in table.columns.values() if column.is_factor]
    firsts = [np.unique(column.values, return_index=True)[1] for column in columns]
    return table.take(np.unique(np.concatenate([[0], *firsts])))


def joined(first: Table, second: Table) -> Table:
    """The rows of one table, then those of another with the same columns."""
    columns = {
        name: _joined(name, own, second.columns[name]) for name, own in first.columns.items()
    }
    return replace(first, columns=columns, rows=np.concatenate([first.rows, second.rows]))


def _joined(name: str, first: Column, second: Column) -> Column:
    if first.kind != second.kind:
        raise GAMError(
            f"Column {name!r} is of the kind {first.kind!r} in some partitions, and "
            f"{second.kind!r} in others. Convert it to one type with astype."
        )
    if first.zone != second.zone:
        check_zones(name, first.zone, second.zone, "its partitions differ")
        first = replace(first, zone=SEVERAL_ZONES)
    if first.levels == second.levels:
        return replace(first, values=np.concatenate([first.values, second.values]))
    levels = _united(first.levels, second.levels)
    place = {level: i for i, level in enumerate(levels)}
    codes = [np.array([place[level] for level in c.levels])[c.values] for c in (first, second)]
    return replace(first, values=np.concatenate(codes), levels=tuple(levels))


def _united(first: Sequence[Level], second: Sequence[Level]) -> list[Level]:
    """All the levels: sorted if each side's are, as inferred ones are, or else in their order."""
    union = list(dict.fromkeys([*first, *second]))
    if len({isinstance(level, str) for level in union}) == 1 and all(
        list(levels) == sorted(levels) for levels in (first, second)
    ):
        return sorted(union)
    return list(second) if len(second) == len(union) else union
