"""What every fitted basis offers, and the sums over its rows that set up a prior."""

from typing import Protocol

import numpy as np
from numba import njit

from gampymc.arrays import Floats, Integers
from gampymc.bases.rows import Rows
from gampymc.data.expression import ArrayMapper
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.parallel import slices, thread_map

MOST_COEFFICIENTS = 3_000
"""The most coefficients in one term. Group effects, whose block is diagonal, are exempt."""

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


def moments(basis: Basis, table: Table, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """The mean (size,) of the rows, and the mean (size, size) of their outer products.

    The (n,) `weights` are not normalised: with z² they give the outer products of z times the rows.
    """

    def sums(block: slice) -> tuple[Floats, Floats]:
        rows = basis.rows(table.take(block))
        weight = np.ones(len(rows.value)) if weights is None else weights[block]
        if rows.index is None:
            return weight @ rows.value, (rows.value.T * weight) @ rows.value
        return _sparse_sums(rows.value, rows.index, weight, rows.size)

    first, second = np.zeros(basis.size), np.zeros((basis.size, basis.size))
    for total, outer in thread_map(sums, slices(len(table), _BLOCK)):
        first += total
        second += outer
    return first / len(table), second / len(table)


@njit(cache=True, nogil=True)
def _sparse_sums(
    value: Floats, index: Integers, weight: Floats, size: int
) -> tuple[Floats, Floats]:
    first, half = np.zeros(size), np.zeros((size, size))
    for i in range(len(value)):
        for a in range(value.shape[1]):
            row, scaled = np.uint32(index[i, a]), weight[i] * value[i, a]
            first[row] += scaled
            half[row, row] += 0.5 * scaled * value[i, a]
            for b in range(a):
                half[row, np.uint32(index[i, b])] += scaled * value[i, b]
    return first, half + half.T
