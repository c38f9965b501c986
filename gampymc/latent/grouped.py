"""Grouped terms: those in which a row has the coordinates of one level, or a few of a field's.

They come last among the coordinates, and the solver keeps them sparse.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import numpy as np
from scipy import sparse

from gampymc.arrays import Floats, Integers
from gampymc.bases.basis import MOST_COEFFICIENTS, Basis
from gampymc.bases.composite import Product
from gampymc.bases.levels import Levels
from gampymc.bases.rows import Rows
from gampymc.bases.series import Timeline
from gampymc.bases.shrinkage import Shrinkage
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula.term import Term
from gampymc.linalg.pattern import Pattern, analyse, diagonal_pattern
from gampymc.linalg.sparse_cholesky import LevelRows


def worth_grouping(levels: int, size: int) -> bool:
    """Whether sparse algebra beats dense, for a term of so many levels and coefficients."""
    return levels >= 50 or (levels >= 8 and size > 200)


def is_grouped(term: Term) -> bool:
    levels, prior = leading(term.basis), term.shrinkage
    apart = not isinstance(prior.root, np.ndarray) and prior.correlation is None
    return prior.field is not None or (
        isinstance(levels, Levels)
        and apart
        and not term.unpenalised
        and worth_grouping(levels.size, term.basis.size)
    )


def level_means(terms: Mapping[str, Sequence[Term]], stated: Collection[str] = ()) -> Term | None:
    """The largest unpenalised factor with many levels, or with a grouped term: g + s(x, by=g).

    It is grouped too, unless its predictor has `stated` priors on coefficients.
    """
    factors = []
    for group in terms.values():
        inputs = [leading(term.basis).inputs for term in group if is_grouped(term)]
        if not any(term.label in stated for term in group if term.unpenalised):
            plain = (term for term in group if term.unpenalised and isinstance(term.basis, Levels))
            factors += [
                term
                for term in plain
                if term.basis.inputs in inputs or worth_grouping(term.basis.size, term.basis.size)
            ]
    return max(factors, key=lambda term: term.basis.size, default=None)


def leading(basis: Basis) -> Basis:
    return leading(basis.parts[0]) if isinstance(basis, Product) else basis


@dataclass(frozen=True)
class Grouped:
    """A grouped term under its final `prior`."""

    term: Term
    prior: Shrinkage

    @property
    def factor(self) -> Levels:
        levels = leading(self.term.basis)
        assert isinstance(levels, Levels)
        return levels

    @property
    def _functions(self) -> int:
        return self.term.basis.size // self.factor.size

    @cached_property
    def widths(self) -> Integers:
        """How many coordinates each level has."""
        if self.prior.root is None:
            return np.full(self.factor.size, self._functions)
        root = sparse.csc_array(self.prior.root)
        levels = root.indices[root.indptr[:-1]] // self._functions
        return np.bincount(levels, minlength=self.factor.size)

    @cached_property
    def _firsts(self) -> Integers:
        return np.minimum(np.cumsum(self.widths) - self.widths, self.widths.sum() - 1)

    @cached_property
    def _roots(self) -> Floats:
        """Each level's root, one below another."""
        size = self.term.basis.size
        root = sparse.coo_array(sparse.eye(size) if self.prior.root is None else self.prior.root)
        roots = np.zeros((size, self.widths.max()))
        roots[root.row, root.col - self._firsts[root.row // self._functions]] = root.data
        return roots

    def inverse_roots(self) -> Floats:
        """The (levels, widest, functions) that take a level's coefficients to its coordinates."""
        return np.linalg.pinv(self._roots.reshape(self.factor.size, self._functions, -1))

    @property
    def ranks(self) -> Integers:
        """Levels of a lower rank are eliminated first."""
        return np.zeros(len(self.widths), int)

    @property
    def links(self) -> sparse.csr_array:
        """Which levels meet, whatever the rows."""
        return sparse.csr_array((len(self.widths),) * 2, dtype=bool)

    def levels_at(self, table: Table) -> list[Integers]:
        """Each row's level, for each of the pieces of `in_coordinates`."""
        return [np.maximum(self.factor.codes(table) - (self.factor.coding == "contrast"), 0)]

    def in_coordinates(self, rows: Rows, start: int) -> list[LevelRows]:
        """Rows of its basis in the engine's coordinates, of which its first is `start`."""
        levels = rows.columns[:, 0] // self._functions
        value = np.ascontiguousarray(rows.matrix() @ self._roots)
        return [LevelRows(start + self._firsts[levels], self.widths[levels], value)]


@dataclass(frozen=True)
class GroupedField(Grouped):
    """A term whose prior is a `Field`. Each coordinate is a level, and a row may have several."""

    @cached_property
    def widths(self) -> Integers:
        return np.ones(len(self.prior.fixed), int)

    @property
    def ranks(self) -> Integers:
        return np.arange(len(self.widths))[::-1]

    @cached_property
    def _root(self) -> sparse.csr_array:
        root = self.prior.root
        return sparse.csr_array(sparse.eye_array(len(self.widths)) if root is None else root)

    @property
    def links(self) -> sparse.csr_array:
        """Those of the prior, and those that the variance of each coefficient needs."""
        assert self.prior.field is not None
        products, used = self.prior.field.products, self._root != 0
        entries = products.values != 0, (products.rows, products.columns)
        return sparse.csr_array(entries, (len(self.widths),) * 2) + used.T @ used

    def levels_at(self, table: Table) -> list[Integers]:
        return [piece.first for piece in self.in_coordinates(self.term.basis.rows(table), 0)]

    def in_coordinates(self, rows: Rows, start: int) -> list[LevelRows]:
        """The first coordinate of each row, then the second, and so on."""
        matrix = sparse.csr_array(rows.matrix()) @ self._root
        counts, pieces = np.diff(matrix.indptr), []
        index, values = np.append(matrix.indices, 0).astype(int), np.append(matrix.data, 0.0)
        for k in range(counts.max(initial=1)):
            at, width = matrix.indptr[:-1] + np.clip(counts - 1, 0, k), (k < counts).astype(int)
            pieces.append(LevelRows(start + index[at], width, (width * values[at])[:, None]))
        return pieces


def as_grouped(term: Term, prior: Shrinkage) -> Grouped:
    return (GroupedField if prior.field else Grouped)(term, prior)


def ranks_of(terms: Sequence[Grouped]) -> Integers:
    """The turn of each term to be eliminated: as they stand, but any `level_means` last."""
    return np.array([len(terms) if t.term.unpenalised else i for i, t in enumerate(terms)], int)


def levels_of(terms: Sequence[Grouped]) -> tuple[Integers, Integers]:
    """For each level of each term: how many coordinates it has, and its rank in the elimination."""
    widths = np.concatenate([np.empty(0, int), *(term.widths for term in terms)])
    ranks = [len(widths) * own + t.ranks for own, t in zip(ranks_of(terms), terms, strict=True)]
    return widths, np.concatenate([np.empty(0, int), *ranks])


def pattern_of(
    terms: Sequence[Grouped], rows: Parts[Table], timeline: Timeline | None = None
) -> Pattern:
    """Where the terms meet, as they are eliminated. That may need a pass.

    Along a `timeline`, a row's levels also meet those of the row before it.
    """
    if not terms:
        return diagonal_pattern(0)
    counts = [len(term.widths) for term in terms]
    starts, shape = np.cumsum([0, *counts]), (sum(counts),) * 2

    def meetings(table: Table) -> tuple[sparse.csr_array]:
        nodes = [
            start + levels
            for start, term in zip(starts, terms, strict=False)
            for levels in term.levels_at(table)
        ]
        if timeline is not None:
            before = timeline.by_row(timeline.previous)
            nodes += [own[before] for own in nodes]
        pairs = np.hstack([np.empty((2, 0), int), *permutations(nodes, 2)])
        return (sparse.csr_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape),)

    links = sparse.block_diag([term.links for term in terms], format="csr")
    if len(terms) > 1 or terms[0].prior.field or timeline:
        links += rows.fold(meetings)[0]
    pattern = analyse(*levels_of(terms), links, MOST_COEFFICIENTS)
    if pattern is None:
        raise GAMError(
            f"The levels of {', '.join(each.term.label for each in terms)} cross so often that "
            f"their coefficients become dense; the limit is {MOST_COEFFICIENTS:,}, apart from the "
            "largest term. Merge rare levels, or leave out a factor."
        )
    return pattern
