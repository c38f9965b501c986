"""Bases made of other bases: all their products, or all of them side by side."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from gampymc.arrays import Floats, Integers
from gampymc.bases.basis import Basis
from gampymc.bases.rows import Rows
from gampymc.data.expression import ArrayMapper
from gampymc.data.table import Table
from gampymc.jit import jit


@dataclass(frozen=True)
class Product:
    """The row-wise Kronecker product. The last part's index runs fastest."""

    parts: tuple[Basis, ...]

    @property
    def size(self) -> int:
        return math.prod(part.size for part in self.parts)

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]:
        return distinct(input for part in self.parts for input in part.inputs)

    @property
    def names(self) -> tuple[str, ...] | None:
        if not any(part.names for part in self.parts):
            return None
        told = [
            part.names or tuple(map(str, range(part.size)))
            for part in self.parts
            if part.names or part.size > 1
        ]
        return tuple(map(":".join, itertools.product(*told)))

    def rows(self, table: Table) -> Rows:
        return reduce(_multiply, (part.rows(table) for part in self.parts))


@dataclass(frozen=True)
class Stack:
    """The parts' functions, one part after another."""

    parts: tuple[Basis, ...]

    names = None

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]:
        return distinct(input for part in self.parts for input in part.inputs)

    def rows(self, table: Table) -> Rows:
        parts = [part.rows(table) for part in self.parts]
        value = np.hstack([rows.value for rows in parts])
        if all(rows.index is None for rows in parts):
            return Rows(value, None, self.size)
        starts = itertools.accumulate((rows.size for rows in parts), initial=0)
        index = np.hstack([rows.columns + at for rows, at in zip(parts, starts, strict=False)])
        return Rows(value, index, self.size)


@dataclass(frozen=True)
class NamedStack(Stack):
    """A `Stack` with a name for each function."""

    names: tuple[str, ...] = ()  # type: ignore[assignment]


def leaves(basis: Basis) -> Iterator[Basis]:
    """The bases inside `basis` that are not made of others, in order."""
    if isinstance(basis, Product | Stack):
        for part in basis.parts:
            yield from leaves(part)
    else:
        yield basis


def summands(basis: Basis) -> list[tuple[Basis, ...]]:
    """The basis multiplied out: products of leaves that, side by side, have all its functions."""
    if isinstance(basis, Stack):
        return [summand for part in basis.parts for summand in summands(part)]
    if isinstance(basis, Product):
        return [sum(chosen, ()) for chosen in itertools.product(*map(summands, basis.parts))]
    return [(basis,)]


def distinct(inputs: Iterable[ArrayMapper]) -> tuple[ArrayMapper, ...]:
    """The inputs, in order, without repeats."""
    return tuple(dict.fromkeys(inputs))


def _multiply(a: Rows, b: Rows) -> Rows:
    size = a.size * b.size
    if a.index is None and b.index is None:
        return Rows((a.value[:, :, None] * b.value[:, None, :]).reshape(-1, size), None, size)
    left, right = (np.require(rows.columns, np.int32, ["C", "W"]) for rows in (a, b))
    value, index = _sparse_product(a.value, left, b.value, right, b.size)
    return Rows(value, index, size)


@jit()
def _sparse_product(
    a: Floats, a_index: Integers, b: Floats, b_index: Integers, b_size: int
) -> tuple[Floats, Integers]:
    n, width = b.shape
    value = np.empty((n, a.shape[1] * width))
    index = np.empty(value.shape, np.int32)
    for i in range(n):
        for j in range(a.shape[1]):
            for k in range(width):
                value[i, j * width + k] = a[i, j] * b[i, k]
                index[i, j * width + k] = a_index[i, j] * b_size + b_index[i, k]
    return value, index
