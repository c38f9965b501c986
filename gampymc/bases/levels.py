"""Indicators of a factor's levels."""

from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from gampymc.arrays import Integers
from gampymc.bases.plain import OneInput
from gampymc.bases.rows import Rows
from gampymc.data.expression import ArrayMapper, crossed
from gampymc.data.table import Table
from gampymc.errors import unknown


@dataclass(frozen=True)
class Levels(OneInput):
    """One function a level.

    Attributes
    ----------
    coding : "full", "contrast" or "random"
        A contrast leaves out the first level. Only a random factor accepts levels that it has not
        seen, and gives them rows of zeros.
    """

    levels: tuple[Any, ...]
    coding: str

    @classmethod
    def of(cls, table: Table, input: ArrayMapper, coding: str) -> "Levels":
        """The levels present in the table."""
        return cls(input, tuple(table.factor(input).categories.tolist()), coding)

    @property
    def size(self) -> int:
        return len(self.levels) - (self.coding == "contrast")

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(str(level) for level in self.levels[-self.size :])

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {level: i for i, level in enumerate(self.levels)}

    def codes(self, table: Table) -> Integers:
        """Each row's position in `levels`. Each unseen level has a negative number of its own."""
        factor = table.factor(self.input)
        present = factor.categories.tolist()
        found = np.fromiter(map(self._positions.get, present, count(-1, -1)), np.int32)
        codes = found[factor.codes]
        if self.coding != "random" and (codes < 0).any():
            raise unknown(f"level of {self.input}:", present[~codes.min()], self.levels)
        return codes

    def rows(self, table: Table) -> Rows:
        index = self.codes(table)[:, None] - np.int32(self.coding == "contrast")
        return Rows((index >= 0).astype(float), np.maximum(index, 0), self.size)


@dataclass(frozen=True)
class LevelsWithin(Levels):
    """Random levels, each of which lies within one level of the factor `outer`.

    Attributes
    ----------
    outer_codes : (size,)
        The position in `outer.levels` of each of these levels.
    """

    outer: Levels
    outer_codes: Integers

    @classmethod
    def crossing(cls, table: Table, group: ArrayMapper, by: ArrayMapper) -> "LevelsWithin":
        """The combinations of `group` and `by` that are present in the table."""
        inner, outer = Levels.of(table, crossed(group, by), "random"), Levels.of(table, by, "full")
        outer_codes = np.empty(inner.size, np.int32)
        outer_codes[inner.codes(table)] = outer.codes(table)
        return cls(inner.input, inner.levels, inner.coding, outer, outer_codes)

    def codes(self, table: Table) -> Integers:
        self.outer.codes(table)  # It refuses an unseen outer level, which has no sd.
        return super().codes(table)
