"""Smooths that vary with another input: by a number, by a factor, or at random by group."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import cast

import numpy as np
from scipy import sparse

from gampymc.arrays import Floats
from gampymc.bases.basis import Sums, check_size, moments, points
from gampymc.bases.composite import Product, distinct
from gampymc.bases.knots import ROUNDING
from gampymc.bases.levels import Levels
from gampymc.bases.penalties import AMPLITUDE_REACH, joined, root_of, roughness, unpenalised
from gampymc.bases.plain import Columns
from gampymc.bases.shrinkage import Shrinkage
from gampymc.bases.spline import Spline
from gampymc.data.expression import ArrayMapper
from gampymc.data.parts import Parts, add
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula.parametric import require_nonzero
from gampymc.formula.smooths import PlacedBasis, Smooth, Smoother
from gampymc.formula.term import Size, Term, describe

GROUP_CURVE_SIZE = 10

_UNSEEN_WIDTH = 0.2
"""The prior rms of a curve that no row informs, as a share of that of an unpenalised term."""


@dataclass(frozen=True)
class By:
    """A smooth times a number, or a separate smooth, with its own sds, for each level."""

    label: str
    term: Smoother
    by: ArrayMapper
    factor: bool

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]:
        return distinct((*self.term.inputs, self.by))

    @property
    def automatic(self) -> bool:
        return self.term.automatic

    def too_small(self, size: Size) -> str:
        return replace(self.term, label=self.label).too_small(size)

    def build(self, rows: Parts[Table], size: Size | None = None) -> Term:
        table = rows.sample
        smoother = replace(self.term, label=self.label)
        if self.factor:
            levels = Levels.of(table, self.by, "full")
            placed = smoother.place(rows, size, levels.size)
            basis = Product((levels, placed.basis))
            dense = placed.prior is not None and placed.prior.correlation is not None
            check_size(
                self.label, basis.size if dense else levels.size, "Lower k, or merge levels."
            )
            prior, centre = self._by_level(placed, levels, rows)
        else:
            require_nonzero(self.label, table, self.by)
            placed = smoother.place(rows, size)
            basis = Product((Columns(self.by), placed.basis))
            sums = rows.fold(lambda part: smoother.sums(placed.basis, part, self.by))
            prior = replace(smoother.prior(placed, sums, multiplied=True), constant=None)
            centre = np.zeros(basis.size)
        covariates = describe(basis, table, by=(self.by,))
        return Term(self.label, "smooth", basis, prior, centre, covariates, size=placed.size)

    def _by_level(
        self, placed: PlacedBasis, levels: Levels, rows: Parts[Table]
    ) -> tuple[Shrinkage, Floats]:
        """The prior and the centre, each level's over its own rows.

        A level with a constant input, or no more rows than inputs, has no spread of its own to
        scale a spline's prior by, and takes that of all the rows.
        """
        term, basis = self.term, placed.basis

        def apart(table: Table) -> Iterator[Table]:
            codes = levels.codes(table)
            ends = np.cumsum(np.bincount(codes, minlength=levels.size))
            return map(table.take, np.split(np.argsort(codes, stable=True), ends[:-1]))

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
        for sums, varying in zip(each, varies, strict=True):
            if placed.prior is not None or (varying.all() and sums[0].count > len(varying)):
                prior = term.prior(placed, sums)
            else:
                centred = replace(whole, first=sums[0].means * whole.count)
                prior = term.prior(placed, (centred, *margins))
                prior = prior if varying.any() else _unseen(prior)
            parts.append(replace(prior, reach=prior.reach * np.sqrt(sums[0].count / rows.n_rows)))
            centres.append(term.centre(sums))
        return joined(parts, levels.names), np.concatenate(centres)


def _unseen(prior: Shrinkage) -> Shrinkage:
    """The prior of a curve that is zero at all its rows: as smooth, but with no sd to learn."""
    precision = np.where(prior.free, 1, prior.penalties.sum(axis=0))
    root = root_of(prior) * _UNSEEN_WIDTH / np.sqrt(precision)
    return replace(unpenalised(len(precision)), mean=prior.mean, root=root)


@dataclass(frozen=True)
class FactorSmooth:
    """A random curve for each group. All share the sds of their wiggle, slope and level."""

    label: str
    input: ArrayMapper
    group: ArrayMapper
    k: int | None = None
    period: float | None = None

    def __post_init__(self) -> None:
        Smooth(self.label, self.input, self.k, period=self.period)  # It checks the options.

    @property
    def term(self) -> Smooth:
        """The smooth that each group has a copy of."""
        return Smooth(self.label, self.input, self.k, period=self.period)

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]:
        return self.input, self.group

    @property
    def automatic(self) -> bool:
        return self.k is None

    def too_small(self, size: Size) -> str:
        return self.term.too_small(size)

    def build(self, rows: Parts[Table], size: Size | None = None) -> Term:
        table = rows.sample
        levels = Levels.of(table, self.group, "random")
        spline = cast(Spline, self.term.place(rows, size or GROUP_CURVE_SIZE).basis)
        basis = Product((levels, spline))

        curve = roughness(*spline.penalty_root(), moments(spline, rows)[1])
        unit = np.eye(len(curve.fixed))
        parts: dict[str, tuple[Floats, float]] = {}
        if curve.names:
            parts["wiggle"] = curve.penalties[0], curve.reach[0]
        if not self.period:
            parts["slope"] = unit[1], AMPLITUDE_REACH
        parts["level"] = unit[0], AMPLITUDE_REACH
        penalties, reach = zip(*parts.values(), strict=True)
        prior = Shrinkage(
            mean=np.zeros(basis.size),
            root=sparse.kron(sparse.eye_array(levels.size), root_of(curve), format="csr"),
            fixed=np.tile(curve.fixed, levels.size),
            penalties=np.tile(penalties, levels.size),
            names=tuple(parts),
            reach=np.array(reach),
            rough=curve.rough,
        )
        centre, covariates = np.zeros(basis.size), describe(basis, table, by=(self.group,))
        return Term(self.label, "group", basis, prior, centre, covariates, size=spline.size)
