"""Checked input: the columns that a model uses, and expressions evaluated on them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.data.column import Column, check_zones, cross, read_column
from gampymc.data.expression import ArrayMapper, x
from gampymc.data.parts import InMemory
from gampymc.data.source import Source, open_source
from gampymc.data.spelling import tidy
from gampymc.data.text import not_numbers, refuse_disguised
from gampymc.data.wide import WideColumn, shape_text
from gampymc.errors import GAMError, unknown

type Kind = Literal["number", "integer", "boolean", "date", "factor"]


@dataclass(frozen=True, eq=False)
class Table(InMemory):
    """Complete, finite rows of the columns that a model uses.

    Attributes
    ----------
    columns
        The columns that were read, by name.
    rows : (n,)
        Each row's position in the caller's data, which is how errors name it.
    names
        The names of all the caller's columns, which give ``x[:, j]`` its meaning. Those of arrays
        are ``x``, or ``x[:, 0]``, ``x[:, 1]`` and so on, as are those that a fit did not use.
    flat : bool
        Whether the caller's data were one-dimensional.
    named : bool
        Whether they had names of their own.
    """

    columns: dict[str, Column]
    rows: Integers
    names: tuple[str, ...]
    flat: bool = False
    named: bool = True

    @classmethod
    def read(cls, data: Any, inputs: Iterable[ArrayMapper] = (x,), wide: bool = False) -> Table:
        """The columns of `data` that `inputs` use (all by default), which must be complete."""
        inputs = tuple(inputs)
        mentioned = [name for each in inputs for name in each.mentions]
        source = open_source(data).spelled_as(mentioned)
        table = cls.unchecked(source, inputs, wide).naming(mentioned)
        for name, missing in table.missing().items():
            raise GAMError(f"Column {name!r} is missing in row {missing.argmax()}. Drop that row.")
        return table.keep(np.ones(len(table), dtype=bool)).pruned()

    @classmethod
    def unchecked(cls, source: Source, inputs: Iterable[ArrayMapper], wide: bool = True) -> Table:
        """Every row of the columns that `inputs` use; `missing` and `keep` finish the job."""
        layout = cls({}, np.arange(0), source.names, source.flat, source.named)
        columns, n_rows = source.read(layout.sources(*inputs), wide)
        return replace(layout, columns=columns, rows=np.arange(n_rows))

    def missing(self) -> dict[str, Booleans]:
        """The rows with no value, for each column that has any."""
        masks = {name: column.missing() for name, column in self.columns.items()}
        return {name: mask for name, mask in masks.items() if mask.any()}

    def complete(self) -> Booleans:
        """The rows that have every value."""
        return ~np.any([np.zeros(len(self), dtype=bool), *self.missing().values()], axis=0)

    def keep(self, complete: Booleans) -> Table:
        """The table at the `complete` rows, where no value may be infinite."""
        table = self if complete.all() else self.take(np.flatnonzero(complete))
        for name, column in table.columns.items():
            if column.values.dtype.kind == "f" and (infinite := np.isinf(column.values)).any():
                first = tuple(np.argwhere(infinite)[0])
                raise GAMError(
                    f"Column {name!r} is {column.values[first]} in row {table.rows[first[0]]}. "
                    "Correct the value, or set it to NaN to leave the row out."
                )
        return table

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: slice | Integers | Booleans) -> Table:
        """Some of the rows. A slice copies nothing."""
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return Table(columns, self.rows[rows], self.names, self.flat, self.named)

    def copy(self) -> Table:
        """A table that later edits to the caller's data cannot reach."""
        columns = {k: replace(c, values=c.values.copy()) for k, c in self.columns.items()}
        return replace(self, columns=columns)

    def pruned(self) -> Table:
        """The table with only the levels that its rows hold."""
        return replace(self, columns={name: c.pruned() for name, c in self.columns.items()})

    def naming(self, more: Iterable[str]) -> Table:
        """The table with no names but those of its own columns and `more`. Positions stay."""
        used = {*self.columns, *more}
        names = (name if name in used else f"x[:, {j}]" for j, name in enumerate(self.names))
        return replace(self, names=tuple(names))

    def sources(self, *mappers: ArrayMapper) -> tuple[str, ...]:
        """The names of the columns that `mappers` read, whether by name or by position."""
        names: list[str] = []
        for mapper in mappers:
            picked = self._pick(mapper)
            if picked is None:
                picked = self.sources(*mapper.children)
            names += [picked] if isinstance(picked, str) else picked
        return tuple(dict.fromkeys(names))

    @property
    def plain(self) -> dict[str, Column]:
        """The columns that have one value a row."""
        return {k: c for k, c in self.columns.items() if not isinstance(c, WideColumn)}

    def width(self, *mappers: ArrayMapper) -> int:
        """How many entries a row has in the columns that `mappers` read. They must agree."""
        columns = {name: self.columns[name] for name in self.sources(*mappers)}
        shapes = {column.values.shape[1:] for column in columns.values()}
        if len(shapes) > 1:
            listed = ", ".join(f"{name!r} has {shape_text(c)}" for name, c in columns.items())
            raise GAMError(
                f"The columns of one term must have one shape, but in each row {listed}. Repeat "
                "a plain column along the entries, as in np.outer(z, np.ones(width))."
            )
        return max((width for shape in shapes for width in shape), default=1)

    def entries(self, *mappers: ArrayMapper) -> Table:
        """The 2-D columns that `mappers` read, with a row for each entry; or else this table."""
        if (width := self.width(*mappers)) == 1:
            return self
        columns = {k: cast(WideColumn, self.columns[k]).entries() for k in self.sources(*mappers)}
        return replace(self, columns=columns, rows=self.rows.repeat(width))

    def numbers(self, mapper: ArrayMapper) -> Floats:
        """Finite values, (n,) or (n, d), with dates as days since 1970 UTC. Not a copy."""
        return self._finite(mapper).astype(np.float64, copy=False)

    @np.errstate(all="ignore")
    def unbounded(self, mapper: ArrayMapper) -> Floats:
        """`numbers`, which may be infinite, and are NaN where they are undefined."""
        return np.asarray(self._evaluate(mapper), np.float64)

    def factor(self, mapper: ArrayMapper) -> pd.Categorical:
        """Any column as a factor of the levels present, in declared order or else sorted."""
        return self._column(mapper).factor()

    def level_rows(self, mapper: ArrayMapper) -> tuple[Integers, Integers]:
        """The position of each row's level in `factor`, and that of a row of each level."""
        factor = self.factor(mapper)
        rows = np.empty(len(factor.categories), int)
        rows[factor.codes] = np.arange(len(self))
        return factor.codes, rows

    def constant_within(self, mapper: ArrayMapper) -> set[str]:
        """The plain columns that have one value in each level of a factor."""
        codes, rows = self.level_rows(mapper)
        return {k for k, c in self.plain.items() if (c.values == c.values[rows][codes]).all()}

    def is_ordered(self, mapper: ArrayMapper) -> bool:
        """Whether `mapper` is a column that was declared as an ordered categorical."""
        picked = self._pick(mapper)
        return isinstance(picked, str) and self.columns[picked].ordered

    def kind(self, mapper: ArrayMapper) -> Kind:
        """What `mapper` gives. Whole numbers are ``"integer"``, whatever their dtype."""
        if mapper.op == "cross":
            return "factor"
        picked = self._pick(mapper)
        if isinstance(picked, str):
            column = self.columns[picked]
            if column.is_factor:
                return "factor"
            if column.kind in ("boolean", "date"):
                return "boolean" if column.kind == "boolean" else "date"
        values = self._finite(mapper)
        if values.dtype == bool:
            return "boolean"
        whole = (np.array_equal(some, np.rint(some)) for some in (values[:100], values[100:]))
        return "integer" if all(whole) else "number"

    def is_factor(self, mapper: ArrayMapper, group: bool = False) -> bool:
        """Whether `mapper` is a factor of its own accord. Text that is no factor is refused.

        Only the `group` of a random effect may have about a level a row.
        """
        picked = self._pick(mapper)
        if not isinstance(picked, str):
            return False
        refuse_disguised(picked, self.columns[picked], self.rows, group)
        return self.columns[picked].is_factor

    def instant(self, mapper: ArrayMapper, text: str, where: str) -> float:
        """A date as days. With no offset of its own, it is in the zone of the dates `mapper`."""
        stamp = pd.to_datetime(text, format="ISO8601", errors="coerce")
        if pd.isna(stamp):
            raise GAMError(f"In {where}, write the date as in '2020-03-01'.")
        if (zone := self._column(mapper).zone) and stamp.tz is None:
            try:
                stamp = stamp.tz_localize(zone)
            except (KeyError, ValueError):
                raise GAMError(
                    f"In {where}, the time is ambiguous in {zone}. Give its offset, as in "
                    "'2020-03-01T00:00-05:00'."
                ) from None
        instant = read_column(text, [stamp])
        check_zones(str(mapper), zone, instant.zone, f"it is compared with {text!r}")
        return float(instant.values[0])

    def to_dict(self) -> dict[str, NDArray[Any]]:
        """The columns as users know them: dates as datetime64 in UTC, levels by value."""
        return {name: column.to_numpy() for name, column in self.columns.items()}

    def to_frame(self) -> pd.DataFrame:
        """`to_dict` as a frame that reads back as this table: zoned times stay zoned."""
        columns = {name: column.to_pandas() for name, column in self.columns.items()}
        return pd.DataFrame(columns, pd.RangeIndex(len(self)))

    def typical(self) -> Table:
        """One row, with each column at its median or its most frequent level."""
        columns = {name: _typical(c) for name, c in self.columns.items()}
        return replace(self, columns=columns, rows=np.arange(1))

    def _pick(self, mapper: ArrayMapper) -> str | tuple[str, ...] | None:
        """The column or columns that `mapper` is, or None if it computes something."""
        if mapper.op == "input":
            return self.names[0] if self.flat else self.names
        if mapper.op == "pi" and "pi" in self.names:
            return "pi"
        if mapper.op != "index" or (whole := self._pick(mapper.args[0])) is None:
            return None
        names = (whole,) if isinstance(whole, str) else whole

        def one(key: Any) -> str:
            if isinstance(key, str):
                if key not in names:
                    raise unknown("column", key, names)
                return key
            if not -len(names) <= key < len(names):
                raise GAMError(f"{mapper} is out of range: there are {len(names)} column(s).")
            return names[key]

        match key := _constant(mapper.args[1]):
            case None:
                return names
            case slice():
                return names[key]
            case list():
                return tuple(map(one, key))
        return one(key)

    def _column(self, mapper: ArrayMapper) -> Column:
        picked = self._pick(mapper)
        if isinstance(picked, tuple) and len(picked) == 1:
            picked = picked[0]
        if isinstance(picked, str):
            return self.columns[picked]
        if mapper.op == "cross":
            return cross([self.factor(part) for part in mapper.children])
        return read_column(str(mapper), self._finite(mapper))

    def _floats(self, name: str) -> Floats:
        column = self.columns[name]
        if column.is_factor:
            raise not_numbers(name, column, self.rows)
        return column.values.astype(np.float64, copy=False)

    def _finite(self, mapper: ArrayMapper) -> NDArray[Any]:
        if isinstance(picked := self._pick(mapper), str):
            return self._floats(picked)
        with np.errstate(all="ignore"):
            values = np.asarray(self._evaluate(mapper))
        if picked is not None:
            return values
        if not mapper.children:  # A constant, as the trials of cbind(k, 10 - k) are.
            values = np.full(len(self), values)
        if values.dtype.kind not in "fiub" or values.ndim > 2 or values.shape[:1] != (len(self),):
            raise GAMError(
                f"{mapper} must give real numbers for each of {len(self)} rows, but gave "
                f"{values.dtype} of shape {values.shape}."
            )
        if not (finite := np.isfinite(values)).all():
            first = tuple(np.argwhere(~finite)[0])
            row = self.take(slice(first[0], first[0] + 1))
            where = ", ".join(
                f"{n!r} is {row.columns[n].to_numpy()[0]}" for n in self.sources(mapper)
            )
            raise GAMError(
                f"{mapper} is {values[first]} in row {row.rows[0]}, where {where}. "
                "Change the transform, or leave such rows out."
            )
        return values

    def _evaluate(self, node: Any) -> Any:
        if not isinstance(node, ArrayMapper) or node.op in ("slice", "list"):
            return _constant(node)
        picked = self._pick(node)
        if isinstance(picked, str):
            return self._floats(picked)
        if picked is not None:
            return np.array([self._floats(n) for n in picked]).reshape(len(picked), len(self)).T
        if node.op == "pi":
            return np.pi
        if node.op != "index" and any(isinstance(arg, str) for arg in node.args):
            return self._compare_with_text(node)
        if node.op in ("equal", "not_equal") and self._compares_level(*node.args):
            return self._compare_with_text(node)
        args = [self._evaluate(arg) for arg in node.args]
        if callable(node.op):
            return node.op(*args)
        try:
            if node.op == "index":
                return args[0][:, args[1]]
            result = getattr(np, node.op)(*(np.asarray(arg, dtype=np.float64) for arg in args))
        except (IndexError, TypeError, ValueError) as error:
            raise GAMError(f"{node} cannot be computed on these data: {error}") from error
        if result.dtype == bool and node.op not in ("isnan", "isfinite"):
            for operand in node.children:  # A comparison must not hide a NaN, as in log(-1) > 0.
                if operand.op != "list" and np.isnan(args[node.args.index(operand)]).any():
                    self._finite(operand)
        return result

    def _compares_level(self, left: Any, right: Any) -> bool:
        """Whether these are a factor and a number, as in ``g == 1``."""
        picked = self._pick(left) if isinstance(left, ArrayMapper) else None
        return (
            isinstance(right, float) and isinstance(picked, str) and self.columns[picked].is_factor
        )

    def _compare_with_text(self, node: ArrayMapper) -> Booleans:
        """``g == 'a'`` on a factor, or ``day > '2020-03-01'`` on dates."""
        mapper, text = node.args
        column = self._column(mapper)
        if column.kind == "date":
            return getattr(np, str(node.op))(column.values, self.instant(mapper, text, str(node)))
        if not column.is_factor or node.op not in ("equal", "not_equal"):
            raise GAMError(
                f"In {node}, text can only be compared with a date, or by == or != with a factor."
            )
        spellings = (tidy(text),) if isinstance(text, str) else (text, f"{text:.15g}")
        matches = np.array([tidy(level) in spellings for level in column.levels], dtype=bool)
        return matches[column.values] == (node.op == "equal")


def _constant(node: Any) -> Any:
    """The Python value of a constant in a tree."""
    if not isinstance(node, ArrayMapper):
        return node
    return slice(*node.args) if node.op == "slice" else list(node.args)


def _typical(column: Column) -> Column:
    """One row: the most frequent level, or the median of each entry."""
    values, middle = column.values, (len(column.values) - 1) // 2
    if column.is_factor:
        return column.take(np.argmax(values == np.bincount(values).argmax(), keepdims=True))
    return replace(column, values=np.partition(values, middle, axis=0)[[middle]])
