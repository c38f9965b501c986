"""Bases that need no fitting: the constant, columns, powers, hinges and the user's functions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gampymc.arrays import Floats
from gampymc.bases.basis import column
from gampymc.bases.rows import Rows
from gampymc.data.expression import ArrayMapper
from gampymc.data.table import Table
from gampymc.errors import GAMError


@dataclass(frozen=True)
class Constant:
    """The function 1."""

    size = 1
    inputs = ()
    names = None

    def rows(self, table: Table) -> Rows:
        return Rows(np.ones((len(table), 1)), None, 1)


@dataclass(frozen=True)
class OneInput:
    """What the bases of a single input share."""

    input: ArrayMapper

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]:
        return (self.input,)

    @property
    def names(self) -> tuple[str, ...] | None:
        return None


@dataclass(frozen=True)
class Columns(OneInput):
    """The input itself: one column, or the `size` columns of a matrix."""

    size: int = 1

    def rows(self, table: Table) -> Rows:
        if self.size == 1:
            return Rows(column(table, self.input)[:, None], None, 1)
        values = table.numbers(self.input)
        if values.shape[1:] != (self.size,):
            raise GAMError(
                f"The input {self.input} has the shape {values.shape}. "
                f"Give it {self.size} columns, as in the fit."
            )
        return Rows(np.ascontiguousarray(values), None, self.size)


@dataclass(frozen=True)
class Powers(OneInput):
    """The input to each of `degrees`."""

    degrees: Floats

    @property
    def size(self) -> int:
        return len(self.degrees)

    def rows(self, table: Table) -> Rows:
        with np.errstate(all="ignore"):
            values = column(table, self.input)[:, None] ** self.degrees
        return _finite(values, self.input, "A power")


@dataclass(frozen=True)
class Polynomials(OneInput):
    """Polynomials of the input, each a row of `coefficients` that starts with the constant."""

    coefficients: Floats

    @property
    def size(self) -> int:
        return len(self.coefficients)

    def rows(self, table: Table) -> Rows:
        with np.errstate(all="ignore"):
            powers = np.vander(column(table, self.input), self.size + 1, increasing=True)
            return _finite(powers @ self.coefficients.T, self.input, "A polynomial")


@dataclass(frozen=True)
class Hinges(OneInput):
    """c − t for the input t and each c of `corners`, clipped to [`low`, `high`]."""

    corners: Floats
    low: float
    high: float

    @property
    def size(self) -> int:
        return len(self.corners)

    def rows(self, table: Table) -> Rows:
        values = self.corners - column(table, self.input)[:, None]
        return Rows(np.clip(values, self.low, self.high, out=values), None, self.size)


@dataclass(frozen=True)
class Functions(OneInput):
    """The user's own functions of the input, each giving one number a row."""

    functions: tuple[Callable[[Any], Any], ...]

    @property
    def size(self) -> int:
        return len(self.functions)

    def rows(self, table: Table) -> Rows:
        argument = table.numbers(self.input)
        values = np.empty((len(table), self.size))
        for j, function in enumerate(self.functions):
            result = np.asarray(function(argument), dtype=float)
            if result.ndim and result.size != len(table):
                raise GAMError(
                    f"Basis function {j} of {self.input} gave the shape {result.shape} for "
                    f"{len(table)} rows. It must give one number a row."
                )
            values[:, j] = result.reshape(-1)
        return _finite(values, self.input, "A basis function")


def _finite(values: Floats, input: ArrayMapper, what: str) -> Rows:
    if not np.isfinite(values).all():
        row, j = np.argwhere(~np.isfinite(values))[0]
        raise GAMError(
            f"{what} of {input} (number {j}) gave {values[row, j]}. "
            "Leave out the rows where it is not defined."
        )
    return Rows(values, None, values.shape[1])
