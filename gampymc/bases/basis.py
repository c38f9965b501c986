"""What every fitted basis offers, and the sums over its rows that set up a prior."""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Protocol

import numpy as np

from gampymc.arrays import Floats, Integers
from gampymc.bases.rows import Rows
from gampymc.data.expression import ArrayMapper
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.jit import kernel
from gampymc.parallel import slices, thread_map

MOST_COEFFICIENTS = 3_000
"""The most coefficients that are dense. Terms that keep their levels apart are exempt."""

_BLOCK = 32_768


class Basis(Protocol):
    """A fixed set of functions of the data."""

    @property
    def size(self) -> int:
        """The number of functions."""

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]:
        """What the functions read."""

    @property
    def names(self) -> tuple[str, ...] | None:
        """A label for each coefficient, where that says more than its position."""

    def rows(self, table: Table) -> Rows:
        """Every function at every row. It may be called from several threads at once."""


def check_size(label: str | None, size: int, advice: str) -> None:
    """Refuse a term with too many coefficients."""
    if size > MOST_COEFFICIENTS:
        raise GAMError(
            f"{label or 'The term'} would have {size:,} coefficients, and the limit for one term "
            f"is {MOST_COEFFICIENTS:,}. {advice}"
        )


def column(table: Table, input: ArrayMapper) -> Floats:
    """The (n,) values of an input that must be one number a row."""
    values = table.numbers(input)
    if values.ndim == 2 and values.shape[1] != 1:
        raise GAMError(
            f"The input {input} has {values.shape[1]} columns, but the term takes one. "
            "Choose it, as in term(x[:, 0])."
        )
    return np.ascontiguousarray(values.reshape(-1))


def points(table: Table, inputs: tuple[ArrayMapper, ...]) -> Floats:
    """The (n, d) values of several inputs."""
    return np.column_stack([column(table, input) for input in inputs])


@dataclass(frozen=True)
class Sums:
    """The sum (size,) of `count` rows of a basis, and that (size, size) of their outer products."""

    count: int
    first: Floats
    second: Floats

    @classmethod
    def of(cls, basis: Basis, table: Table, by: ArrayMapper | None = None) -> "Sums":
        """With `by`, each row has its square as a weight: the products are those of by · row."""

        def sums(block: slice) -> Sums:
            own = table.take(block)
            rows = basis.rows(own)
            weight = np.ones(len(own)) if by is None else column(own, by) ** 2
            if rows.index is None:
                return cls(len(own), weight @ rows.value, (rows.value.T * weight) @ rows.value)
            first, half = _sparse_sums(rows.value, rows.index, weight, rows.size)
            return cls(len(own), first, half + half.T)

        if not len(table):
            return cls(0, np.zeros(basis.size), np.zeros((basis.size, basis.size)))
        return reduce(add, thread_map(sums, slices(len(table), _BLOCK)))

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(self.count + other.count, self.first + other.first, self.second + other.second)

    @property
    def means(self) -> Floats:
        return self.first / self.count

    @property
    def gram(self) -> Floats:
        """The mean outer product."""
        return self.second / self.count


def moments(basis: Basis, rows: Parts[Table]) -> tuple[Floats, Floats]:
    """The mean (size,) of the rows, and the mean (size, size) of their outer products."""
    sums = rows.fold(lambda table: Sums.of(basis, table))
    return sums.means, sums.gram


@kernel
def _sparse_sums(
    value: Floats, index: Integers, weight: Floats, size: int
) -> tuple[Floats, Floats]:
    """The sum of the rows, and an M for which M + M' is that of their outer products."""
    first, half = np.zeros(size), np.zeros((size, size))
    for i in range(len(value)):
        for a in range(value.shape[1]):
            row, scaled = np.uint32(index[i, a]), weight[i] * value[i, a]
            first[row] += scaled
            half[row, row] += 0.5 * scaled * value[i, a]
            for b in range(a):
                half[row, np.uint32(index[i, b])] += scaled * value[i, b]
    return first, half
