"""The posterior of a sum of terms at some rows, a block of rows at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.bases.out_of_sample import Novelty
from gampymc.bases.rows import Rows
from gampymc.data.expression import ArrayMapper
from gampymc.data.table import Table
from gampymc.formula.term import Term
from gampymc.parallel import slices, thread_map
from gampymc.results.ensemble import Ensemble, once
from gampymc.results.shape import Shape, shape_of_draws, shape_of_sums

WINDOW = 128
"""The most rows whose draws are held at once."""

# Where terms cancel to below this share of their size, single precision and quadratic forms fail.
_CANCELLED = 1e-3


@dataclass(frozen=True, eq=False)
class Linear:
    """Some terms and offsets, added up at each row of a table.

    Attributes
    ----------
    stencil : K weights
        Value i is the sum of `stencil[k]` times the terms at row K · i + k: a difference, say.
    centred : bool
        Whether to subtract each term's `centre`.
    seed : int
        For the effects of new groups, and for Gaussian processes beyond their data.
    """

    ensemble: Ensemble
    terms: tuple[Term, ...]
    table: Table
    offsets: tuple[ArrayMapper, ...] = ()
    stencil: tuple[float, ...] = (1.0,)
    centred: bool = False
    seed: int = 0

    def __len__(self) -> int:
        return len(self.table) // len(self.stencil)

    @once
    def novelties(self) -> dict[str, Novelty]:
        order, found = list(self.ensemble.structure.spans), {}
        for term in self.terms:
            rng = np.random.default_rng([self.seed, order.index(term.label)])
            if novelty := term.novelty(self.table, self.ensemble.of_term(term.label), rng):
                found[term.label] = novelty
        return found

    def blocks(self, most: int = 8192) -> list[slice]:
        """Blocks of rows that take a few megabytes each, even if every basis is dense."""
        width = len(self.stencil) * sum(t.basis.size for t in self.terms if t.kind != "group")
        return slices(len(self), min(most, max(WINDOW, 2**20 // max(1, width))))

    def map[R](self, function: Callable[["Block"], R], most: int = 8192) -> Iterator[R]:
        """`function` of each block in turn, on all cores."""
        return thread_map(lambda span: function(self.block(span)), self.blocks(most))

    def mean(self) -> Floats:
        """The (n,) posterior mean."""
        return np.concatenate(list(self.map(lambda block: block.mean)))

    def block(self, span: slice) -> "Block":
        spans, copies = self.ensemble.structure.spans, len(self.stencil)
        table = self.table.take(slice(span.start * copies, span.stop * copies))
        pieces = [(spans[term.label].start, term.basis.rows(table)) for term in self.terms]
        if self.centred:
            pieces = [
                (at, replace(rows, value=rows.value - term.centre[rows.columns]))
                for term, (at, rows) in zip(self.terms, pieces, strict=True)
            ]
        value = np.hstack([np.empty((len(table), 0)), *(rows.value for _, rows in pieces)])
        index = np.hstack(
            [np.empty((len(table), 0), np.int32), *(rows.columns + at for at, rows in pieces)]
        )
        offset = sum(map(table.numbers, self.offsets), np.zeros(len(table)))
        if self.stencil != (1.0,):
            (value, index), offset = self._combine_entries(value, index), self.combine(offset)
        dense = len(table) and all(rows.index is None for _, rows in pieces)
        rows = Rows(value, index, len(self.ensemble.mean))
        return Block(self, span, rows, index[0] if dense else None, offset)

    def combine(self, values: Floats) -> Floats:
        """Apply the stencil along the first axis."""
        copies = len(self.stencil)
        return sum(weight * values[k::copies] for k, weight in enumerate(self.stencil))  # type: ignore[return-value]

    def _combine_entries(self, value: Floats, index: Integers) -> tuple[Floats, Integers]:
        """Apply the stencil to rows. What cancels within a column does so here, at no cost."""
        copies = len(self.stencil)
        values = [weight * value[k::copies] for k, weight in enumerate(self.stencil)]
        indices = [index[k::copies] for k in range(copies)]
        for j, k in combinations(range(copies), 2):
            moved = values[k] * (indices[j] == indices[k])
            values[j] += moved
            values[k] -= moved
        value, index = np.hstack(values), np.hstack(indices)
        used = value.any(axis=0)
        return value.compress(used, axis=1), index.compress(used, axis=1)


@dataclass(frozen=True, eq=False)
class Block:
    """n consecutive values of a `Linear`.

    Attributes
    ----------
    rows : Rows over all the coefficients
    shared : (width,), optional
        The rows' columns, if all have the same.
    offset : (n,)
    """

    linear: Linear
    span: slice
    rows: Rows
    shared: Integers | None
    offset: Floats

    def __len__(self) -> int:
        return len(self.offset)

    def part(self, span: slice) -> "Block":
        """Those of the values that are in a `span` of the whole `Linear`."""
        own = slice(span.start - self.span.start, span.stop - self.span.start)
        return replace(self, span=span, rows=self._take(own), offset=self.offset[own])

    @cached_property
    def mean(self) -> Floats:
        mean = self._times(self.linear.ensemble.mean)
        for novelty in self.linear.novelties.values():
            mean += self.linear.combine(novelty.mean(self._table_rows(0, len(self))))
        return mean

    @cached_property
    def variance(self) -> Floats:
        linear, variance = self.linear, self._known_variance.copy()
        if len(linear.stencil) == 1 and all(
            linear.ensemble.of_term(label).corrlen is None for label in linear.novelties
        ):
            # Then what is new is independent of the coefficients, and has a closed form.
            return sum((each.variance(self.span) for each in linear.novelties.values()), variance)
        for rows in windows(self._novel):
            variance[rows] = self.draws(rows).var(axis=1)
        return variance

    def draws(self, rows: Integers | None = None) -> Floats:
        """The (m, S) draws at all the rows, or at those of one of `windows`."""
        rows = np.arange(len(self)) if rows is None else rows
        deviations = self.linear.ensemble.deviations
        if self.shared is None:
            draws = self._take(rows).matrix() @ deviations
        else:
            draws = self.rows.value[rows] @ deviations[self.shared]
        draws += self._average[rows, None]
        if self._novel[rows].any():
            for novelty in self.linear.novelties.values():
                new = novelty.draws(self._table_rows(rows[0], rows[-1] + 1))
                draws += self.linear.combine(new)[rows - rows[0]]
        return draws

    def shape(self, probabilities: Floats, moments: bool = True) -> tuple[Floats, Floats, Shape]:
        """The (n,) centre and sd of each row's posterior, and its shape in those units."""
        ensemble, n = self.linear.ensemble, len(self)
        if ensemble.exact is not None:
            return self.mean, np.sqrt(self.variance), Shape.normal(n, probabilities)
        centre, sd = self._average.copy(), np.sqrt(self._known_variance)
        slow = self._novel | (sd < _CANCELLED * self._bound)
        value = self._scaled / np.where(slow | (sd == 0), np.inf, sd)[:, None]
        table = ensemble.standardised, ensemble.count
        shape = shape_of_sums(value, self.rows.columns, *table, probabilities, moments)
        for rows in windows(slow):
            centre[rows], sd[rows], found = shape_of_draws(self.draws(rows), probabilities, moments)
            for whole, part in zip(shape, found, strict=True):
                whole[rows] = part
        return centre, sd, shape

    @cached_property
    def _average(self) -> Floats:
        return self._times(self.linear.ensemble.average)

    @cached_property
    def _scaled(self) -> Floats:
        """Each entry times its coefficient's sd."""
        sds = np.sqrt(self.linear.ensemble.covariance.diagonal)
        return self.rows.value * sds.take(self.rows.columns)

    @cached_property
    def _bound(self) -> Floats:
        """The sd that each row would have if nothing cancelled."""
        return np.einsum("ij->i", np.abs(self._scaled))

    @cached_property
    def _known_variance(self) -> Floats:
        """The variance that comes from the coefficients."""
        covariance = self.linear.ensemble.covariance
        variance = covariance.quadratic(self.rows, self.shared)
        for rows in windows(~(variance >= (_CANCELLED * self._bound) ** 2)):
            variance[rows] = covariance.squares(self._take(rows))
        return variance

    @cached_property
    def _novel(self) -> Booleans:
        novel = np.zeros(len(self), bool)
        for novelty in self.linear.novelties.values():
            touched = novelty.rows[self._table_rows(0, len(self))]
            novel |= touched.reshape(len(self), len(self.linear.stencil)).any(axis=1)
        return novel

    def _times(self, coefficients: Floats) -> Floats:
        return self.rows.matrix() @ coefficients + self.offset

    def _take(self, rows: Integers | slice) -> Rows:
        return Rows(self.rows.value[rows], self.rows.columns[rows], self.rows.size)

    def _table_rows(self, start: int, stop: int) -> slice:
        copies = len(self.linear.stencil)
        return slice((self.span.start + start) * copies, (self.span.start + stop) * copies)


def windows(chosen: Booleans) -> Iterator[Integers]:
    """The positions of the chosen rows, in groups that each lie within `WINDOW` rows."""
    rows = np.flatnonzero(chosen)
    if len(rows):
        yield from np.split(rows, np.flatnonzero(np.diff(rows // WINDOW)) + 1)
