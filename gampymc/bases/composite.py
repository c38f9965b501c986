"""Bases made of other bases: all their products, or all of them side by side."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from gampymc.bases.basis import Basis
from gampymc.bases.rows import Rows
from gampymc.data.expression import ArrayMapper
from gampymc.data.table import Table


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


def with_leaves(basis: Basis, change: Callable[[Basis], Basis]) -> Basis:
    """The basis with each of its `leaves` changed, in order."""
    if isinstance(basis, Product | Stack):
        return replace(basis, parts=tuple(with_leaves(part, change) for part in basis.parts))
    return change(basis)


def _multiply(a: Rows, b: Rows) -> Rows:
    shape = len(a.value), a.value.shape[1] * b.value.shape[1]
    value = np.einsum("ni,nj->nij", a.value, b.value, order="C").reshape(shape)
    if a.index is None and b.index is None:
        return Rows(value, None, a.size * b.size)
    index = np.add(a.columns[:, :, None] * b.size, b.columns[:, None, :], order="C")
    return Rows(value, index.reshape(shape), a.size * b.size)
