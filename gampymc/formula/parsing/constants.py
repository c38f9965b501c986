"""The Python values that a string may name, copied into forms that cannot change."""

import datetime
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from gampymc.data.column import read_column
from gampymc.errors import GAMError
from gampymc.formula.algebra.formulas import Formula
from gampymc.formula.parsing.syntax import names_in

_DEEPEST = 8


@dataclass(frozen=True)
class FrozenMapping(Mapping[Any, Any]):
    """A mapping with any keys, which can be hashed and saved."""

    pairs: tuple[tuple[Any, Any], ...]

    @cached_property
    def _dict(self) -> dict[Any, Any]:
        return dict(self.pairs)

    def __getitem__(self, key: Any) -> Any:
        return self._dict[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._dict)

    def __len__(self) -> int:
        return len(self._dict)

    def __repr__(self) -> str:
        return repr(self._dict)


def read_constants(constants: Any, formulas: list[str]) -> dict[str, Any]:
    """Those that the formulas name, and what ``scale`` and ``poly`` learned, in order of name.

    A mapping becomes a `FrozenMapping`, an array, list or set a tuple, a table a tuple of its rows,
    a date the days since 1970, and a duration its days.
    """
    if constants is None:
        return {}
    if not isinstance(constants, Mapping) or not all(isinstance(name, str) for name in constants):
        raise GAMError(f"constants is {constants!r:.80}. Give a dict from names to values.")
    named = {name for formula in formulas for name in names_in(formula)}
    return {
        name: value if isinstance(value, Formula) else _frozen(name, value, _DEEPEST)
        for name, value in sorted(constants.items())
        if name in named or name.startswith(("scale(", "poly("))
    }


def _frozen(name: str, value: Any, depth: int) -> Any:
    if isinstance(value, datetime.date | np.datetime64 | datetime.timedelta | np.timedelta64):
        return float(read_column(name, np.array([value])).values[0]) if pd.notna(value) else None
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | int | float | None):
        return value
    if value is pd.NA:
        return None
    if isinstance(value, pd.Series) and value.map(pd.api.types.is_list_like).any():
        value = dict(value.items())
    if isinstance(value, Mapping) and depth:
        return FrozenMapping(_frozen(name, list(value.items()), depth - 1))
    if isinstance(value, pd.DataFrame):
        value = list(value.itertuples(index=False, name=None))
    elif nw.dependencies.is_into_dataframe(value):
        value = nw.from_native(value, eager_only=True).rows()
    elif isinstance(value, Set):
        value = sorted(value, key=repr)
    elif hasattr(value, "__array__") and np.ndim(value) < 1 and depth:
        return _frozen(name, np.asarray(value)[()], depth - 1)
    elif hasattr(value, "__array__"):
        value = list(np.asarray(value))
    if isinstance(value, list | tuple | range) and depth:
        return tuple(_frozen(name, item, depth - 1) for item in value)
    raise GAMError(
        f"The constant {name!r} holds {value!r:.80}, which is not plain data. Give numbers, text, "
        "arrays, lists, mappings or tables of them, or one formula of the algebra."
    )
