"""The posterior of a sum of terms at some rows, a block of rows at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import combinations

import numpy as np

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.bases.out_of_sample import OutOfSample
from gampymc.bases.rows import Rows
from gampymc.data.expression import ArrayMapper
from gampymc.data.table import Table
from gampymc.formula.term import Term
from gampymc.parallel import slices, thread_map
from gampymc.results.draws.ensemble import Ensemble, once
from gampymc.results.draws.summaries import NO_QUANTILES, DrawSummary

WINDOW = 128
"""The most rows whose draws are held at once."""

# Where terms cancel to below this share of their size, single precision and quadratic forms fail.
_CANCELLED = 1e-3


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """Some terms and offsets, added up at each row of a table.

    Attributes
    ----------
    stencil : K weights
        Value i is the sum of `stencil[k]` times the terms at row K · i + k: a difference, say.
    centred : bool
        Whether to subtract each term's `centre`.
    seed : int
        For the effects of new groups, and for Gaussian processes beyond their data.
    errors : optional
        What autocorrelated errors add.
    """

    ensemble: Ensemble
    terms: tuple[Term, ...]
    table: Table
    offsets: tuple[ArrayMapper, ...] = ()
    stencil: tuple[float, ...] = (1.0,)
    centred: bool = False
    seed: int = 0
    errors: OutOfSample | None = None

    def __len__(self) -> int:
        return len(self.table) // len(self.stencil)

    @once
    def out_of_sample(self) -> dict[str, OutOfSample]:
        order, found = list(self.ensemble.structure.spans), {}
        for term in self.terms:
            rng = np.random.default_rng([self.seed, order.index(term.label)])
            if extra := term.out_of_sample(self.table, self.ensemble.of_term(term.label), rng):
                found[term.label] = extra
        return found | ({} if self.errors is None else {"": self.errors})

    @cached_property
    def block_rows(self) -> int:
        """How many values take a few megabytes, which does not depend on a term's levels."""
        first = self.table.take(slice(1))
        width = len(self.stencil) * sum(t.basis.rows(first).value.shape[1] for t in self.terms)
        return int(np.clip(2**20 // max(1, width), WINDOW, 8192))

    def blocks(self, most: int = 8192) -> list[slice]:
        return slices(len(self), min(most, self.block_rows))

    def map[R](self, function: Callable[["PredictorBlock"], R], most: int = 8192) -> Iterator[R]:
        """`function` of each block in turn, on all cores."""
        return thread_map(lambda span: function(self.block(span)), self.blocks(most))

    def mean(self) -> Floats:
        """The (n,) posterior mean."""
        return np.concatenate(list(self.map(lambda block: block.mean)))

    def block(self, span: slice) -> "PredictorBlock":
        spans, copies = self.ensemble.structure.spans, len(self.stencil)
        table = self.table.take(slice(span.start * copies, span.stop * copies))
        pieces = [
            (spans[t.label].start, centred_rows(t, table) if self.centred else t.basis.rows(table))
            for t in self.terms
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
        return PredictorBlock(self, span, rows, index[0] if dense else None, offset)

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
class PredictorBlock:
    """n consecutive values of a `LinearPredictor`.

    Attributes
    ----------
    rows : Rows over all the coefficients
    shared : (width,), optional
        The rows' columns, if all have the same.
    offset : (n,)
    """

    predictor: LinearPredictor
    span: slice
    rows: Rows
    shared: Integers | None
    offset: Floats

    def __len__(self) -> int:
        return len(self.offset)

    def part(self, span: slice) -> "PredictorBlock":
        """Those of the values that are in a `span` of the whole `LinearPredictor`."""
        own = slice(span.start - self.span.start, span.stop - self.span.start)
        return replace(self, span=span, rows=self._take(own), offset=self.offset[own])

    @cached_property
    def mean(self) -> Floats:
        """What a term adds from its draws can nearly cancel the rest, which must use them too."""
        predictor, mean = self.predictor, self._times(self.predictor.ensemble.mean)
        extras = predictor.out_of_sample.values()
        drawn = [each for each in extras if not each.independent and each is not predictor.errors]
        if drawn:
            mean = np.where(self._touched(drawn), self._average, mean)
        rows = self._table_rows(0, len(self))
        return sum((predictor.combine(each.mean(rows)) for each in extras), mean)

    @cached_property
    def variance(self) -> Floats:
        predictor, variance = self.predictor, self._known_variance.copy()
        extras = predictor.out_of_sample.values()
        if len(predictor.stencil) == 1 and all(each.independent for each in extras):
            return sum((each.variance(self.span) for each in extras), variance)
        for rows in windows(self._beyond_fit):
            variance[rows] = self.draws(rows).var(axis=1)
        return variance

    def draws(self, rows: Integers | None = None) -> Floats:
        """The (m, S) draws at all the rows, or at those of one of `windows`."""
        rows = np.arange(len(self)) if rows is None else rows
        draws = self.predictor.ensemble.spread(self._take(rows), self.shared)
        draws += self._average[rows, None]
        if self._beyond_fit[rows].any():
            draws += self._out_of_sample_draws(rows)
        return draws

    def total(self) -> Floats:
        """The (S,) draws of the sum over the rows, centred on the sum of `mean`."""
        sums = self.rows.matrix().sum(axis=0)
        total = self.predictor.ensemble.spread(Rows(sums[None], None, len(sums)))[0]
        total += sum(
            self._out_of_sample_draws(rows).sum(axis=0) for rows in windows(self._beyond_fit)
        )
        return total - total.mean() + self.mean.sum()

    def _out_of_sample_draws(self, rows: Integers) -> Floats:
        span = self._table_rows(rows[0], rows[-1] + 1)
        total = reduce(np.add, (each.draws(span) for each in self.predictor.out_of_sample.values()))
        return self.predictor.combine(total)[rows - rows[0]]

    def summary(self, probabilities: Floats = NO_QUANTILES, moments: bool = True) -> DrawSummary:
        """Each row's posterior. Its draws are formed in double precision only where need be."""
        ensemble = self.predictor.ensemble
        if ensemble.exact is not None:
            return DrawSummary.normal(self.mean, np.sqrt(self.variance), probabilities)
        sd = np.sqrt(self._known_variance)
        slow = self._beyond_fit | (sd < _CANCELLED * self._bound)
        sums = self._scaled, self.rows.columns, ensemble.standardised, ensemble.count
        summary = DrawSummary.of_sums(
            self._average.copy(), np.where(slow, 0, sd), *sums, probabilities, moments
        )
        for rows in windows(slow):
            found = DrawSummary.of_draws(self.draws(rows), probabilities, moments)
            for whole, part in zip(summary, found, strict=True):
                whole[rows] = part
        return summary

    @cached_property
    def _average(self) -> Floats:
        return self._times(self.predictor.ensemble.average)

    @cached_property
    def _scaled(self) -> Floats:
        """Each entry times its coefficient's sd."""
        variances = self.predictor.ensemble.covariance.diagonal
        return self.rows.value * np.sqrt(variances.take(self.rows.columns))

    @cached_property
    def _bound(self) -> Floats:
        """The sd that each row would have if nothing cancelled."""
        return np.einsum("ij->i", np.abs(self._scaled))

    @cached_property
    def _known_variance(self) -> Floats:
        """The variance that comes from the coefficients."""
        covariance = self.predictor.ensemble.covariance
        variance = covariance.quadratic(self.rows, self.shared)
        if len(rows := np.flatnonzero(~(variance >= (_CANCELLED * self._bound) ** 2))):
            variance[rows] = covariance.squares(self._take(rows))
        return variance

    @cached_property
    def _beyond_fit(self) -> Booleans:
        """The rows to which `out_of_sample` adds anything."""
        return self._touched(self.predictor.out_of_sample.values())

    def _touched(self, extras: Iterable[OutOfSample]) -> Booleans:
        beyond = np.zeros(len(self), bool)
        for extra in extras:
            touched = extra.rows[self._table_rows(0, len(self))]
            beyond |= touched.reshape(len(self), len(self.predictor.stencil)).any(axis=1)
        return beyond

    def _times(self, coefficients: Floats) -> Floats:
        return self.rows.matrix() @ coefficients + self.offset

    def _take(self, rows: Integers | slice) -> Rows:
        return Rows(self.rows.value[rows], self.rows.columns[rows], self.rows.size)

    def _table_rows(self, start: int, stop: int) -> slice:
        copies = len(self.predictor.stencil)
        return slice((self.span.start + start) * copies, (self.span.start + stop) * copies)


def centred_rows(term: Term, table: Table) -> Rows:
    """A term's basis less its `centre`."""
    rows = term.basis.rows(table)
    return (
        replace(rows, value=rows.value - term.centre[rows.columns]) if term.centre.any() else rows
    )


def windows(chosen: Booleans) -> Iterator[Integers]:
    """The positions of the chosen rows, in groups that each lie within `WINDOW` rows."""
    rows = np.flatnonzero(chosen)
    if len(rows):
        yield from np.split(rows, np.flatnonzero(np.diff(rows // WINDOW)) + 1)
