"""Whether a fitted term's basis is too small for the data, and what size would do."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gampymc.arrays import Floats
from gampymc.bases.basis import Basis, column
from gampymc.bases.composite import leaves, summands
from gampymc.bases.eigenbasis import NUGGET, Eigenbasis
from gampymc.bases.knots import quantiles
from gampymc.bases.levels import Levels
from gampymc.bases.shrinkage import Shrinkage
from gampymc.bases.spectrum import Axis, Grid, shortfall
from gampymc.bases.spline import Spline, wrap
from gampymc.bases.thin_plate import ThinPlate
from gampymc.data.expression import ArrayMapper
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.formula.smooths import Smoother, Tensor
from gampymc.formula.term import Size, Term, TermSpec
from gampymc.formula.varying import By, FactorSmooth

CROWDED = 0.75
"""A basis that sizes itself grows once a penalty leaves this share of its coordinates in use."""

_HEADROOM = 1.5  # A new basis follows length scales this many times shorter than was asked for.
_LONGEST_JUMP = 3.0  # A length scale far below what its basis can show is only a guess.
_BUSY = 0.15  # Above this edf each, a process' finest functions show its truncation.
_FAR_TOO_COARSE = 2.0  # A process at its limit warns if it needs to be this many times finer.
_RESOLUTION = 30 * math.sqrt(NUGGET)  # Residuals below this share of a process' sd are rounding.
_MARKS = 7


class Learned(NamedTuple):
    """Of a process: a low quantile of its length scale's posterior, and its smallest sd."""

    corrlen: float
    sd: float


@dataclass(frozen=True)
class SizeTest:
    """The test of one term's size: sums over the rows, and then a verdict on their totals."""

    spec: TermSpec
    term: Term
    probes: tuple["_Probe", ...]

    @classmethod
    def of(cls, spec: TermSpec, term: Term, n_rows: int) -> "SizeTest":
        products: list[tuple[Basis, ...]] = []
        if term.kind == "algebra":
            products = [parts for parts in summands(term.basis) if _may_miss(term, parts)]
        elif isinstance(_smoother(spec), Smoother) and term.size is not None:
            products = [tuple(leaves(term.basis))]
        probes = (_Probe.of(parts, term, n_rows) for parts in products)
        return cls(spec, term, tuple(filter(None, probes)))

    def tally(self, table: Table, residuals: Floats, weights: Floats) -> tuple[Floats, ...]:
        """Sums over some rows, given the (n,) working residuals and weights of the predictor."""
        tallies = tuple(probe.tally(table, residuals, weights) for probe in self.probes)
        if self.term.shrinkage.correlation is None:
            return tallies
        return *tallies, np.array([weights @ residuals**2, weights.sum()])

    def resize(
        self, rows: Parts[Table], totals: tuple[Floats, ...], edf: Floats, learned: Learned | None
    ) -> Size | None:
        """A larger size for the term, if the data ask for one. At the limit, it is the term's own.

        They ask when the residuals hold a pattern that is too fine for the basis, or when a learned
        length scale is too short for it. Any other basis that sizes itself also grows when it is
        nearly used up; one that the user chose does not, since that is often why it was chosen.

        Parameters
        ----------
        totals
            The `tally` of all the rows.
        edf : (p,)
            The effective degrees of freedom of each of the term's coordinates.
        learned : Learned, optional
            For a process whose length scale is learned.
        """
        spec, term, smoother = self.spec, self.term, _smoother(self.spec)
        interaction = isinstance(smoother, Tensor) and smoother.interaction_only
        pairs = zip(self.probes, totals, strict=False)
        found = (shortfall(probe.grid, total, interaction) for probe, total in pairs)
        growth = next((each for each in found if each is not None), None)
        if term.kind == "algebra":
            return None if growth is None else math.ceil(term.basis.size * growth.prod())
        if not isinstance(smoother, Smoother) or term.size is None:
            return None
        if learned and np.sqrt(np.divide(*totals[-1])) < _RESOLUTION * learned.sd:
            return None

        prior, even = term.shrinkage, np.ones(len(smoother.inputs))
        finer = _finer(prior, edf, learned.corrlen) if learned else 1.0
        missed = growth is not None or finer > _FAR_TOO_COARSE
        if finer > 1:
            growth = np.maximum(even * finer, even if growth is None else growth)
        may_crowd = spec.automatic and prior.correlation is None
        if growth is None and may_crowd and _crowded(term, edf, isinstance(spec, FactorSmooth)):
            growth = even * 2 ** (1 / len(even))
        if growth is None:
            return None
        copies = math.prod(part.size for part in leaves(term.basis) if isinstance(part, Levels))
        larger = smoother.enlarged(term.size, growth, rows, copies)
        count = np.prod(term.size)
        if np.prod(larger) > count:
            return larger
        full = count + count // np.max(term.size) > smoother.largest(copies)
        return term.size if missed and full else None


def resize(
    spec: TermSpec,
    term: Term,
    table: Table,
    residuals: Floats,
    weights: Floats,
    edf: Floats,
    learned: Learned | None = None,
) -> Size | None:
    """The whole `SizeTest`, for rows whose (n,) working residuals and weights are at hand."""
    test = SizeTest.of(spec, term, len(table))
    return test.resize(table, test.tally(table, residuals, weights), edf, learned)


def at_limit(term: Term) -> str:
    """The warning for a term that the data outgrow, when `resize` can offer nothing larger."""
    advice = (
        "If the detail is real, set a larger k, or model it with another term, such as a cycle."
    )
    if not term.shrinkage.rough:
        advice = "Use s(), which follows the data's spacing, or transform a skewed covariate."
    return (
        f"The basis of {term.label} is too small for the data, and does not grow by itself beyond "
        f"its {term.basis.size} functions. {advice}"
    )


def _finer(prior: Shrinkage, edf: Floats, corrlen: float) -> float:
    """How many times finer a learned process' basis should be: 1 if its truncation is unseen."""
    assert prior.correlation is not None
    runs = edf.reshape(len(prior.penalties), -1)
    busy = runs[:, -max(1, runs.shape[1] // 10) :].mean(axis=1).max() > _BUSY
    # Where the data cannot see the finest functions, they cannot see a slight truncation either.
    strain = prior.correlation.shortest / corrlen / (1 if busy else 2)
    if strain > 1:
        return min(_HEADROOM * strain, _LONGEST_JUMP)
    return _HEADROOM if busy else 1.0


def _crowded(term: Term, edf: Floats, first_only: bool) -> bool:
    penalised = term.shrinkage.penalties[: 1 if first_only else None] > 0
    return bool((penalised @ edf > CROWDED * penalised.sum(axis=1)).any())


def _smoother(spec: TermSpec) -> TermSpec:
    return spec.term if isinstance(spec, By | FactorSmooth) else spec


def _may_miss(term: Term, parts: tuple[Basis, ...]) -> bool:
    """Whether a product in a term of the algebra is truncated, or is a penalised spline."""
    truncated = any(isinstance(part, Eigenbasis) and part.lost > 1e-9 for part in parts)
    return truncated or (bool(term.shrinkage.names) and any(isinstance(p, Spline) for p in parts))


@dataclass(frozen=True)
class _Probe:
    """A grid for the product of some bases. Those that have no axis choose a group, or multiply.

    Attributes
    ----------
    inputs
        For each axis, its input and any period.
    """

    grid: Grid
    inputs: tuple[tuple[ArrayMapper, float | None], ...]
    levels: Levels | None
    multipliers: tuple[Basis, ...]

    @classmethod
    def of(cls, parts: tuple[Basis, ...], term: Term, n_rows: int) -> "_Probe | None":
        axes: list[Axis] = []
        inputs, levels, multipliers = [], None, []
        for part in parts:
            if isinstance(part, Spline | ThinPlate | Eigenbasis):
                axes += _axes(part, term)
                inputs += [(input, getattr(part, "period", None)) for input in part.inputs]
            elif isinstance(part, Levels):
                levels = part
            else:
                multipliers.append(part)
        if any(axis.marks[0] == axis.marks[-1] for axis in axes):
            return None
        grid = Grid.over(axes, levels.size if levels else 1, n_rows)
        return cls(grid, tuple(inputs), levels, tuple(multipliers))

    def tally(self, table: Table, residuals: Floats, weights: Floats) -> Floats:
        for part in self.multipliers:
            by = part.rows(table).value[:, 0]
            residuals = np.divide(residuals, by, np.zeros(len(by)), where=by != 0)
            weights = weights * by**2
        values = []
        for axis, (input, period) in zip(self.grid.axes, self.inputs, strict=True):
            own = column(table, input)
            values.append(wrap(own, axis.marks[0] - 1e-7 * period, period) if period else own)
        groups = self.levels.codes(table) if self.levels else None
        return self.grid.tally(values, groups, residuals, weights)


def _axes(basis: Spline | ThinPlate | Eigenbasis, term: Term) -> Iterator[Axis]:
    for input in basis.inputs:
        if isinstance(basis, Spline):
            # A few of the knots follow the data's density, and leave a steady wave coherent.
            marks = quantiles(basis.breaks, _MARKS)
        else:
            own = next(each for each in term.covariates if each.input == input)
            marks = np.array([own.low, own.high])
            if isinstance(basis, Eigenbasis) and basis.period:
                marks = marks[0] + np.array([0, basis.period])
        yield Axis(marks, basis.size ** (1 / len(basis.inputs)))
