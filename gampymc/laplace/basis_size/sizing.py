"""Whether a fitted term's basis is too small for the data, and what size would do.

A basis grows only for detail that stands out from the noise, and the noise is measured in the
residuals, since the likelihood may be wrong about it.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gampymc.arrays import Booleans, Floats
from gampymc.bases.basis import Basis, column
from gampymc.bases.composite import leaves, summands
from gampymc.bases.eigenbasis import NUGGET, Eigenbasis
from gampymc.bases.kernels import Stationary
from gampymc.bases.knots import quantiles
from gampymc.bases.levels import Levels
from gampymc.bases.markov import Times
from gampymc.bases.out_of_sample import last_coordinates
from gampymc.bases.shrinkage import Shrinkage
from gampymc.bases.sphere import SphericalSpline
from gampymc.bases.spline import Spline, wrap
from gampymc.bases.thin_plate import ThinPlate
from gampymc.data.expression import ArrayMapper
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.formula.algebra.formulas import AlgebraTerm
from gampymc.formula.term import Size, Term, TermSpec
from gampymc.formula.terms.adaptive import AdaptiveSmooth, tied
from gampymc.formula.terms.factor_smooths import FactorSmooth
from gampymc.formula.terms.smooths import Smoother, Tensor
from gampymc.formula.terms.summation import Summation
from gampymc.formula.terms.varying import By
from gampymc.laplace.basis_size.residual_detail import ResidualDetail, shortfall
from gampymc.laplace.basis_size.residual_field import ResidualField
from gampymc.laplace.basis_size.residual_grid import Axis, Grid
from gampymc.laplace.basis_size.trial import worth_trying

# A basis is used up at these edf for each function: all of a spline's, or the last of a process'.
_SPLINE_USE, _PROCESS_USE = 0.75, 0.15
_RESOLUTION = 30 * math.sqrt(NUGGET)  # Residuals below this share of a process' sd are rounding.
_FEW_ROWS = 5000  # With more, or for a tensor, growth is dear, and an axis must first show a bias.
_LOCAL_USE, _LOCAL_GROWTH = 0.5, 2.5
_MARKS, _UNEVEN = 7, 2.5


@dataclass(frozen=True)
class SizeTest:
    """The test of one term's size: sums over the rows, and then a verdict on their totals."""

    spec: TermSpec
    term: Term
    probes: tuple["_Probe", ...]

    @classmethod
    def of(cls, spec: TermSpec, term: Term, n_rows: int, beside: Sequence[Term] = ()) -> "SizeTest":
        """The term is not tested where a rough process `beside` it takes up any finer detail."""
        products: list[tuple[Basis, ...]] = []
        rivals = [set(each.inputs) for each in beside if _rough(each)]
        if not _rough(term) and any(inputs >= set(term.inputs) for inputs in rivals):
            return cls(spec, term, ())
        if term.kind == "algebra":
            products = [parts for parts in summands(term.basis) if _may_miss(term, parts)]
        elif isinstance(spec, Summation):  # A row lies at no one place along its axes.
            return cls(spec, term, ())
        elif isinstance(_smoother(spec), Smoother) and term.size is not None:
            products = [tuple(leaves(term.basis))]
        probes = (probe for parts in products for probe in _Probe.over(parts, term, n_rows))
        return cls(spec, term, tuple(probes))

    @property
    def applies(self) -> bool:
        """Whether there is anything to test. A sum over entries has only its `surplus`."""
        return bool(self.probes) or isinstance(self.spec, Summation)

    def tally(self, table: Table, residuals: Floats, weights: Floats) -> tuple[Floats, ...]:
        """Sums over some rows, given the (n,) working residuals and weights of the predictor."""
        return tuple(probe.tally(table, residuals, weights) for probe in self.probes)

    def surplus(self, edf: Floats) -> float:
        """By how much the signal-to-noise ratio at the basis' end is too high, or zero.

        `edf` (p,) is that of each of the term's coordinates. A size that the user chose has no
        surplus, since being used up is often why it was chosen. An adaptive curve is taken whole,
        since red noise can use up the few functions under one sd.
        """
        prior, basis = self.term.shrinkage, self.term.basis
        if not self.spec.automatic:
            return 0.0
        if self._processes:
            ends = [edf[last_coordinates(basis, prior, leaf)] for leaf in self._processes]
            use, limit = float(max(end.max(initial=0) for end in ends)), _PROCESS_USE
        else:
            use, limit = _use(_alone(tied(prior) if self._adaptive else prior), edf), _SPLINE_USE
        return max(use / max(1 - use, 1e-12) - limit / (1 - limit), 0.0)

    def resize(
        self, rows: Parts[Table], totals: tuple[Floats, ...], sd: float = 0.0, surplus: float = 0.0
    ) -> Size | None:
        """A larger size for the term, if the data ask for one. At the limit, it is the term's own.

        They ask when the residuals hold detail that is too fine for the basis, or when its
        `surplus` is more than the noise just beyond it can explain.

        Parameters
        ----------
        totals
            The `tally` of all the rows.
        sd : float
            The amplitude of a process whose length scale is learned.
        """
        spec, term, smoother = self.spec, self.term, _smoother(self.spec)
        slowest = int(isinstance(smoother, Tensor) and smoother.interaction_only)
        pairs = zip(self.probes, totals, strict=True)
        residuals = [
            ResidualDetail(probe.grid.field(total), slowest, probe.peaks_only)
            for probe, total in pairs
        ]
        if not self.applies or (sd and residuals[0].field.rms < _RESOLUTION * sd):
            return None
        used_up, biased = surplus > 0, [[True]]
        if used_up and not fixed_kernel(term):
            used_up = all(surplus > each.explains(_rough(term)) for each in residuals)
            dear = rows.n_rows > _FEW_ROWS or isinstance(smoother, Tensor)
            if residuals and dear and not self._processes:
                biased = [each.goes_on() for each in residuals]
                used_up &= any(map(any, biased))
        if isinstance(smoother, AlgebraTerm):
            if used_up and (larger := smoother.enlarged(term)) != term.size:
                return larger
            if (growth := shortfall(residuals, np.inf)) is None:
                return None
            return term.size or math.ceil(term.basis.size * growth.prod())

        assert isinstance(smoother, Smoother) and term.size is not None
        count, most = np.prod(term.size), smoother.largest(copies(term.basis))
        growth = missed = shortfall(residuals, most / count if spec.automatic else np.inf)
        if used_up:
            axes = len((spec.term if isinstance(spec, Summation) else smoother).inputs)
            doubled = np.where(np.any(biased, axis=0), np.full(axes, 2 ** (1 / axes)), 1)
            growth = doubled if missed is None else np.maximum(missed, doubled)
        if growth is None:
            return None
        larger = smoother.enlarged(term.size, growth, rows, copies(term.basis))
        if np.prod(larger) > count:
            return larger
        full = count + count // np.max(term.size) > most
        return term.size if missed is not None and (full or growth.max() == 1) else None

    def fields(self, totals: tuple[Floats, ...]) -> list[ResidualField]:
        """The residuals on each grid. The first follows the knots."""
        return [probe.grid.field(total) for probe, total in zip(self.probes, totals, strict=True)]

    def with_margins(self, n_rows: int) -> "SizeTest":
        """The test on its first grid, and, if that has several axes, on each of them alone."""
        first = self.probes[0]
        margins = [
            replace(first, grid=Grid.over([axis], first.grid.groups, n_rows), inputs=(input,))
            for axis, input in zip(first.grid.axes, first.inputs, strict=True)
        ]
        return replace(self, probes=(first, *margins) if len(margins) > 1 else (first,))

    def guess(
        self, rows: Parts[Table], field: ResidualField, sd: float, edf: Floats
    ) -> Size | None:
        """A larger size that is `worth_trying`, where `resize` found no reason for one.

        So is one for an adaptive curve that uses much of its basis somewhere.
        """
        smoother, size = _smoother(self.spec), self.term.size
        if not (self.spec.automatic and isinstance(smoother, Smoother) and size):
            return None
        growth = worth_trying(field)
        prior = self.term.shrinkage
        if growth is None and self._adaptive and _use(_penalised(prior), edf) > _LOCAL_USE:
            growth = np.array([_LOCAL_GROWTH])
        if growth is None or field.rms < _RESOLUTION * sd:
            return None
        larger = smoother.enlarged(size, growth, rows, copies(self.term.basis))
        allowed = np.prod(larger) / np.prod(size)  # Far short of the guess, it is bound to fail.
        return larger if allowed > max(growth.prod() / 1.5, 1) else None

    @property
    def _adaptive(self) -> bool:
        return isinstance(_smoother(self.spec), AdaptiveSmooth) and bool(self.term.shrinkage.names)

    @property
    def _processes(self) -> list[Eigenbasis]:
        return [leaf for leaf in leaves(self.term.basis) if isinstance(leaf, Eigenbasis)]


def copies(basis: Basis) -> int:
    """How many levels have a function of their own."""
    return math.prod(part.size for part in leaves(basis) if isinstance(part, Levels))


def fixed_kernel(term: Term) -> bool:
    """Whether the term is a stated process, whose truncation must not show in any data."""
    truncated = any(isinstance(leaf, Eigenbasis) for leaf in leaves(term.basis))
    return truncated and term.shrinkage.correlation is None


def unresolved(term: Term, corrlen: Floats | None) -> bool:
    """Whether a truncated Ornstein-Uhlenbeck curve has learned about the shortest length it can."""
    table, axes = term.shrinkage.correlation, [c for c in term.covariates if c.role == "axis"]
    if table is None or corrlen is None or len(axes) > 1 or not _rough(term):
        return False
    return bool(corrlen[0] < table.shortest / 4)  # which leaves three functions to a length


def at_limit(term: Term) -> str:
    """The warning for a term that the data outgrow, when `resize` can offer nothing larger."""
    advice = (
        "If the detail is real, set a larger k, or model it with another term, such as a cycle."
    )
    if term.kind == "algebra":
        advice = "Shorten corrlen, and check that the grid is fine enough and covers the data."
    elif not term.shrinkage.rough:
        advice = "Use s(), which follows the data's spacing, or transform a skewed covariate."
    return (
        f"The basis of {term.label} is too small for the data, and does not grow by itself beyond "
        f"its {term.basis.size} functions. {advice}"
    )


def _penalised(prior: Shrinkage) -> Booleans:
    """The functions that each roughness penalty acts on."""
    return prior.penalties[: len(prior.penalties) - prior.straight] > 0


def _alone(prior: Shrinkage) -> Booleans:
    """Those that no other acts on. A tensor can use up one margin while it is flat along others."""
    return (each := _penalised(prior)) & (each.sum(axis=0) == 1)


def _use(sets: Booleans, edf: Floats) -> float:
    """The most edf for each function, in any of the `sets` (sets, p)."""
    return float((sets @ edf / sets.sum(axis=1).clip(1)).max(initial=0))


def _rough(term: Term) -> bool:
    """Whether it has a kernel as rough as autocorrelated noise, which is then its signal."""
    kernels = [getattr(leaf, "kernel", None) for leaf in leaves(term.basis)]
    rough = (isinstance(k, Stationary) and k.profile == "matern" and k.shape < 1 for k in kernels)
    return isinstance(term.basis, Times) or any(rough)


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
    peaks_only
        Whether the rows fill the grid too unevenly for any other test.
    """

    grid: Grid
    inputs: tuple[tuple[ArrayMapper, float | None], ...]
    levels: Levels | None
    multipliers: tuple[Basis, ...]
    peaks_only: bool

    @classmethod
    def over(cls, parts: tuple[Basis, ...], term: Term, n_rows: int) -> Iterator["_Probe"]:
        """One whose cells follow the knots, then an even one, in which a steady wave stays so."""
        axes: list[Axis] = []
        inputs: list[tuple[ArrayMapper, float | None]] = []
        levels, multipliers = None, []
        for part in parts:
            if isinstance(part, Spline | ThinPlate | Eigenbasis):
                axes += _axes(part, term)
                inputs += [(input, getattr(part, "period", None)) for input in part.inputs]
            elif isinstance(part, SphericalSpline):
                axes += _axes(part, term)
                inputs += zip(part.inputs, (None, 360.0), strict=True)
            elif isinstance(part, Levels):
                levels = part
            else:
                multipliers.append(part)
        if any(axis.marks[0] == axis.marks[-1] for axis in axes):
            return
        even = [Axis(axis.marks[[0, -1]], axis.functions) for axis in axes]
        widths = [np.diff(axis.marks) for axis in axes]
        uneven = any(each.max() > _UNEVEN * each.min() for each in widths)
        for own in [axes, even] if uneven else [even]:
            grid = Grid.over(own, len(levels.levels) if levels else 1, n_rows)
            yield cls(grid, tuple(inputs), levels, tuple(multipliers), uneven and own is even)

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


def _axes(basis: Spline | ThinPlate | SphericalSpline | Eigenbasis, term: Term) -> Iterator[Axis]:
    for input in basis.inputs:
        if isinstance(basis, Spline):
            marks = quantiles(basis.breaks, _MARKS)
        elif isinstance(basis, SphericalSpline) and input == basis.inputs[1]:
            marks = basis.longitudes
        else:
            own = next(each for each in term.covariates if each.input == input)
            marks = np.array([own.low, own.high])
            if isinstance(basis, Eigenbasis) and basis.period:
                marks = marks[0] + np.array([0, basis.period])
        yield Axis(marks, round(basis.size ** (1 / len(basis.inputs))))
