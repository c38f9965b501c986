"""Grouped terms: those in which each row has only the coordinates of one level of a factor.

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
    levels, prior = _leading(term.basis), term.shrinkage
    apart = not isinstance(prior.root, np.ndarray) and prior.correlation is None
    return (
        isinstance(levels, Levels)
        and apart
        and not term.unpenalised
        and worth_grouping(levels.size, term.basis.size)
    )


def level_means(terms: Mapping[str, Sequence[Term]], stated: Collection[str] = ()) -> Term | None:
    """The largest unpenalised factor that also has a grouped term, as in g + s(x, by=g).

    It is grouped too, unless its predictor has `stated` priors on coefficients.
    """
    factors = []
    for group in terms.values():
        inputs = [_leading(term.basis).inputs for term in group if is_grouped(term)]
        if not any(term.label in stated for term in group if term.unpenalised):
            plain = (term for term in group if term.unpenalised and isinstance(term.basis, Levels))
            factors += [term for term in plain if term.basis.inputs in inputs]
    return max(factors, key=lambda term: term.basis.size, default=None)


def _leading(basis: Basis) -> Basis:
    return _leading(basis.parts[0]) if isinstance(basis, Product) else basis


@dataclass(frozen=True)
class Grouped:
    """A grouped term under its final `prior`."""

    term: Term
    prior: Shrinkage

    @property
    def factor(self) -> Levels:
        levels = _leading(self.term.basis)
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

    def in_coordinates(self, rows: Rows, start: int) -> LevelRows:
        """Rows of its basis in the engine's coordinates, of which its first is `start`."""
        levels = rows.columns[:, 0] // self._functions
        value = np.ascontiguousarray(rows.matrix() @ self._roots)
        return LevelRows(start + self._firsts[levels], self.widths[levels], value)


def ranks_of(terms: Sequence[Grouped]) -> Integers:
    """The turn of each term to be eliminated: as they stand, but any `level_means` last."""
    return np.array([len(terms) if t.term.unpenalised else i for i, t in enumerate(terms)], int)


def levels_of(terms: Sequence[Grouped]) -> tuple[Integers, Integers]:
    """For each level of each term: how many coordinates it has, and the rank of its term."""
    widths = np.concatenate([np.empty(0, int), *(term.widths for term in terms)])
    return widths, np.repeat(ranks_of(terms), [len(term.widths) for term in terms])


def pattern_of(terms: Sequence[Grouped], rows: Parts[Table]) -> Pattern:
    """Where the terms meet, as they are eliminated. Several need a pass."""
    if not terms:
        return diagonal_pattern(0)
    factors = [term.factor for term in terms]
    counts = [factor.size for factor in factors]
    starts, shape = np.cumsum([0, *counts]), (sum(counts),) * 2

    def meetings(table: Table) -> tuple[sparse.csr_array]:
        nodes = [
            start + np.maximum(factor.codes(table) - (factor.coding == "contrast"), 0)
            for start, factor in zip(starts, factors, strict=False)
        ]
        pairs = np.hstack(list(permutations(nodes, 2)))
        return (sparse.csr_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape),)

    links = rows.fold(meetings)[0] if len(terms) > 1 else sparse.csr_array(shape)
    pattern = analyse(*levels_of(terms), links, MOST_COEFFICIENTS)
    if pattern is None:
        raise GAMError(
            f"The levels of {', '.join(each.term.label for each in terms)} cross so often that "
            f"their coefficients become dense; the limit is {MOST_COEFFICIENTS:,}, apart from the "
            "largest term. Merge rare levels, or leave out a factor."
        )
    return pattern
