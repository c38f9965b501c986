"""Smooths that vary with another input: by a number, or by a factor."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, cast

import numpy as np

from gampymc.arrays import Floats
from gampymc.bases.basis import Sums, check_size, points
from gampymc.bases.composite import Product, distinct
from gampymc.bases.knots import ROUNDING
from gampymc.bases.levels import Levels
from gampymc.bases.penalties import (
    ROUGHNESS_REACH,
    centred,
    joined,
    penalised_straight,
    root_of,
    sharing_sds,
    unpenalised,
)
from gampymc.bases.plain import Columns
from gampymc.bases.shrinkage import Shrinkage
from gampymc.data.expression import ArrayMapper
from gampymc.data.parts import Parts, add
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula.term import Size, Term
from gampymc.formula.terms.parametric import CodedInput, require_nonzero
from gampymc.formula.terms.smooths import PlacedBasis, Smoother

_UNSEEN_WIDTH = 0.2
"""The prior rms of a curve that no row informs, as a share of that of an unpenalised term."""


@dataclass(frozen=True)
class Varying:
    """A smooth `term` that another input multiplies, or of which it chooses a copy."""

    label: str
    term: Smoother

    @property
    def automatic(self) -> bool:
        return self.term.automatic

    def too_small(self, size: Size) -> str:
        return replace(self.term, label=self.label).too_small(size)


@dataclass(frozen=True)
class By(Varying):
    """A smooth times a number, or a separate smooth for each level, with its own sds unless `id`.

    Attributes
    ----------
    ordered
        Whether the factor's levels have an order.
    departure
        Whether the levels depart from a smooth that all share. To identify that one, an ordered
        factor's first level has no departure, and otherwise their straight parts are penalised.
    """

    by: ArrayMapper
    factor: bool
    ordered: bool = False
    departure: bool = False

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]:
        return distinct((*self.term.inputs, self.by))

    def build(self, rows: Parts[Table], size: Size | None = None) -> Term:
        table = rows.sample
        smoother = replace(self.term, label=self.label)
        if self.factor:
            coding: Any = "contrast" if self.departure and self.ordered else "full"
            levels = cast(Levels, CodedInput(self.by, coding).basis(table))
            placed = smoother.place(rows, size, levels.size)
            basis = Product((levels, placed.basis))
            dense = placed.prior is not None and placed.prior.correlation is not None
            check_size(
                self.label, basis.size if dense else levels.size, "Lower k, or merge levels."
            )
            prior, centre = self._by_level(placed, levels, rows)
            if self.departure and not self.ordered and smoother.selectable:
                prior = penalised_straight(prior, prior.free, "slope", ROUGHNESS_REACH)
        else:
            require_nonzero(self.label, table, self.by)
            placed = smoother.place(rows, size)
            basis = Product((Columns(self.by), placed.basis))
            sums = rows.fold(lambda part: smoother.sums(placed.basis, part, self.by))
            prior = replace(smoother.prior(placed, sums, multiplied=True), constant=None)
            centre = np.zeros(basis.size)
        return replace(smoother.finished(placed, basis, prior, rows, self.by), centre=centre)

    def _by_level(
        self, placed: PlacedBasis, levels: Levels, rows: Parts[Table]
    ) -> tuple[Shrinkage, Floats]:
        """The prior and the centre, each level's over its own rows.

        A level with a constant input, or no more rows than inputs, has no spread of its own to
        scale a spline's prior by, and takes that of all the rows. So do levels that share sds.
        """
        term, basis = self.term, placed.basis

        def apart(table: Table) -> Iterator[Table]:
            codes = levels.codes(table)
            ends = np.cumsum(np.bincount(codes, minlength=len(levels.levels)))
            return map(
                table.take, np.split(np.argsort(codes, stable=True), ends[:-1])[-levels.size :]
            )

        def by_level(table: Table) -> tuple[tuple[Sums, ...], ...]:
            return tuple(term.sums(basis, own) for own in apart(table))

        inputs = (points(own, term.inputs) for own in apart(rows.sample))
        varies = np.array([np.ptp(at, axis=0) > ROUNDING * abs(at[0]) for at in inputs])
        if placed.prior is None and not varies.any():
            raise GAMError(
                f"{self.label} has no curve to fit: within each level of {self.by}, its input "
                "takes one value. Leave out by=."
            )
        parts, centres, each = [], [], rows.fold(by_level)
        whole, *margins = reduce(add, each)
        if term.id is not None:
            common = term.prior(placed, (whole, *margins))
            parts = [common if term.point else centred(common, sums[0].means) for sums in each]
            return sharing_sds(parts), np.zeros(levels.size * basis.size)
        for sums, varying in zip(each, varies, strict=True):
            if placed.prior is not None or (varying.all() and sums[0].count > len(varying)):
                prior = term.prior(placed, sums)
            else:
                shifted = replace(whole, first=sums[0].means * whole.count)
                prior = term.prior(placed, (shifted, *margins))
                prior = prior if varying.any() else _unseen(prior)
            parts.append(replace(prior, reach=prior.reach * np.sqrt(sums[0].count / rows.n_rows)))
            centres.append(term.centre(sums))
        return joined(parts, levels.names), np.concatenate(centres)


def _unseen(prior: Shrinkage) -> Shrinkage:
    """The prior of a curve that is zero at all its rows: as smooth, but with no sd to learn."""
    precision = np.where(prior.free, 1, prior.penalties.sum(axis=0))
    root = root_of(prior) * _UNSEEN_WIDTH / np.sqrt(precision)
    return replace(unpenalised(len(precision)), mean=prior.mean, root=root)
