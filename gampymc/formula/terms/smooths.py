"""Penalised splines: curves, thin-plate surfaces and tensor products."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from scipy.sparse import csr_array

from gampymc.arrays import Floats
from gampymc.bases.basis import MOST_COEFFICIENTS, Basis, Sums, check_size, column, points
from gampymc.bases.composite import Product
from gampymc.bases.knots import (
    Cloud,
    distinct_values,
    quantile_spline,
    require_variation,
    spread_points,
)
from gampymc.bases.penalties import (
    centred,
    kron,
    kronecker_sum,
    rescaled,
    restricted,
    roughness,
    selected,
    without_constant,
    without_penalties,
)
from gampymc.bases.quantile_sketch import distinct_of, points_of
from gampymc.bases.shrinkage import Shrinkage
from gampymc.bases.spline import Spline
from gampymc.bases.thin_plate import ThinPlate
from gampymc.data.expression import ArrayMapper
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula import options
from gampymc.formula.term import Size, Term, describe

CURVE_SIZE = 20
GROUP_CURVE_SIZE = 10  # of each curve, where there are many
SURFACE_SIZE = 50
MARGIN_SIZES = {1: CURVE_SIZE, 2: 8, 3: 5}
"""The default size of a tensor's margins, by their number. More margins have the least, 3."""

LARGEST_CURVE = 400
LARGEST_SURFACE = 600
"""A basis that sizes itself stops at these many functions."""


@dataclass(frozen=True)
class PlacedBasis:
    """A basis fitted to the training rows, before any prior.

    Attributes
    ----------
    size : Size
        The size that builds it again.
    prior : Shrinkage, optional
        Its prior, where that does not depend on the rows.
    """

    basis: Basis
    size: Size
    prior: Shrinkage | None = None


@dataclass(frozen=True)
class Smoother(ABC):
    """A smooth function of some inputs, which may stand alone or vary by another input.

    Attributes
    ----------
    point
        Where it is zero, if it is not centred over the rows. A date is text until there are data.
    shrink
        Whether its straight part is penalised too, so that it can vanish.
    candidates
        How many smooths of its predictor can vanish.
    bends_only
        Whether its straight part is left out.
    id
        Smooths with the same one share their sds.
    """

    label: str
    _: KW_ONLY
    point: tuple[Any, ...] | None = None
    shrink: bool = False
    candidates: int = 1
    bends_only: bool = False
    id: Any = None

    summable = True  # whether it may be summed over 2-D columns

    if TYPE_CHECKING:  # A field of some smoothers, and a property of the others.

        @property
        def inputs(self) -> tuple[ArrayMapper, ...]: ...

    @property
    @abstractmethod
    def automatic(self) -> bool: ...

    @abstractmethod
    def place(self, rows: Parts[Table], size: Size | None, copies: int = 1) -> PlacedBasis:
        """Place the basis, leaving room within the size limit for `copies` of it."""

    @abstractmethod
    def enlarged(self, size: Size, growth: Floats, rows: Parts[Table], copies: int = 1) -> Size:
        """The size that resolves `growth` times more along each input, as far as is allowed."""

    def fewest(self, table: Table) -> int:
        """A lower bound on the number of functions, from some rows. It builds nothing."""
        return 1

    @property
    def selectable(self) -> bool:
        """Whether it has a roughness penalty, which leaves a straight part free."""
        return False

    def largest(self, copies: int) -> int:
        """The most functions that each of `copies` may grow to."""
        return min(LARGEST_SURFACE, max(CURVE_SIZE, MOST_COEFFICIENTS // copies))

    def sums(self, basis: Basis, table: Table, by: ArrayMapper | None = None) -> tuple[Sums, ...]:
        """What `prior` and `centre` need to know of some rows."""
        return (Sums.of(basis, table, by),)

    def prior(
        self, placed: PlacedBasis, sums: tuple[Sums, ...], multiplied: bool = False
    ) -> Shrinkage:
        """The prior: zero at any `point`, or else centred over the rows unless `multiplied`."""
        prior = self._prior(placed.basis, sums, multiplied and self.point is None)
        return centred(prior, _row_at(placed.basis, self.point)) if self.point else prior

    def _prior(self, basis: Basis, sums: tuple[Sums, ...], uncentred: bool) -> Shrinkage:
        own = cast(Smooth | Surface, self)
        prior = roughness(*cast(Spline | ThinPlate, basis).penalty_root(own.order), sums[0].gram)
        prior = without_penalties(prior) if own.fixed else prior
        return prior if uncentred else centred(without_constant(prior), sums[0].means)

    def cone(self, basis: Basis, prior: Shrinkage) -> csr_array | None:
        """`Term.cone`, for the copies of the basis that the prior covers."""
        return None

    def centre(self, sums: tuple[Sums, ...]) -> Floats:
        return np.zeros(len(sums[0].first))

    def build(self, rows: Parts[Table], size: Size | None = None) -> Term:
        placed = self.place(rows, size)
        sums = rows.fold(lambda table: self.sums(placed.basis, table))
        term = self.finished(placed, placed.basis, self.prior(placed, sums), rows)
        return replace(term, centre=self.centre(sums))

    def finished(
        self,
        placed: PlacedBasis,
        basis: Basis,
        prior: Shrinkage,
        rows: Parts[Table],
        *by: ArrayMapper,
    ) -> Term:
        """The term of a `basis` made of the placed one, with its straight part as was asked."""
        if self.bends_only:
            if prior.root is None or prior.free.all():
                raise GAMError(
                    f"{self.label} has nothing left without its straight part. Leave out m."
                )
            prior = restricted(prior, ~prior.free)
        if self.shrink and self.selectable:
            prior = selected(prior, rows.n_rows, self.candidates)
        centre = np.zeros(basis.size)
        covariates = describe(basis, rows.sample.entries(*basis.inputs), by)
        size, cone = placed.size, self.cone(placed.basis, prior)
        return Term(
            self.label, "smooth", basis, prior, centre, covariates, None, size, self.id, cone
        )

    def too_small(self, size: Size) -> str:
        return (
            f"The basis of {self.label} is too small for the data: k is too small. "
            f"Try k={size}, or leave out k and knots so that the basis sizes itself."
        )


@dataclass(frozen=True)
class Smooth(Smoother):
    """A cubic spline with `k` functions, penalised by its integrated squared second derivative.

    `knots` are the breaks between its pieces, and the data's ends join them if they lie outside.
    Without them, the penalty is heavier where the input's values are unusually sparse. Another
    `order` penalises that derivative, and if `fixed`, nothing is penalised.
    """

    input: ArrayMapper
    k: int | None = None
    knots: tuple[float, ...] | None = None
    period: float | None = None
    order: int = 2
    fixed: bool = False

    def __post_init__(self) -> None:
        if self.period is not None:
            options.positive(self.label, "period", self.period)
        if self.k is not None:
            check_size(self.label, options.whole(self.label, "k", self.k, 3), "Lower k.")
        if self.knots is not None:
            if self.k is not None:
                raise GAMError(f"{self.label} has both k and knots. The knots set k: leave it out.")
            knots = options.increasing(self.label, "knots", self.knots, 1)
            check_size(self.label, len(knots) + 2, "Give fewer knots.")
            if self.period and len(distinct_values(knots, self.period)) < 3:
                raise GAMError(f"{self.label} has too few knots. Give at least 3 within a period.")
            object.__setattr__(self, "knots", tuple(knots.tolist()))

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]:
        return (self.input,)

    @property
    def automatic(self) -> bool:
        return self.k is None and self.knots is None

    @property
    def selectable(self) -> bool:
        return not self.fixed

    def largest(self, copies: int) -> int:
        return min(super().largest(copies), LARGEST_CURVE)

    def fewest(self, table: Table) -> int:
        if self.knots is not None:
            return len(self.knots) or 1
        distinct = distinct_values(column(table, self.input), self.period)
        return min(self.k or GROUP_CURVE_SIZE, len(distinct))

    def place(self, rows: Parts[Table], size: Size | None, copies: int = 1) -> PlacedBasis:
        distinct = distinct_of(rows, self.input, self.period)
        require_variation(self.label, self.input, distinct[[0, -1]])
        if self.knots is None:
            room = 0 if self.shrink else MOST_COEFFICIENTS // copies  # One of many candidates.
            default = max(GROUP_CURVE_SIZE, min(CURVE_SIZE, room))
            spline = self._spline(distinct, self.k or cast(int, size) or default, default)
        elif self.period:
            breaks = distinct_values(np.array(self.knots), self.period)
            spline = Spline.cyclic(self.input, breaks, self.period)
        else:
            ends = min(distinct[0], self.knots[0]), max(distinct[-1], self.knots[-1])
            spline = Spline.clamped(self.input, distinct_values(np.array([*self.knots, *ends])))
        return PlacedBasis(spline, spline.size)

    def _spline(self, distinct: Floats, size: int, default: int) -> Spline:
        return quantile_spline(self.input, distinct, size, self.period)

    def enlarged(self, size: Size, growth: Floats, rows: Parts[Table], copies: int = 1) -> int:
        distinct = len(distinct_of(rows, self.input, self.period))
        wanted = math.ceil(cast(int, size) * growth[0])
        return min(wanted, distinct, self.largest(copies))


@dataclass(frozen=True)
class Surface(Smoother):
    """An isotropic thin-plate spline through `k` knots. `order` and `fixed` are a curve's."""

    inputs: tuple[ArrayMapper, ...]  # type: ignore[misc]
    k: int | None = None
    order: int = 2
    fixed: bool = False

    def __post_init__(self) -> None:
        if self.k is not None:
            k = options.whole(self.label, "k", self.k, len(self.inputs) + 2)
            check_size(self.label, k, "Lower k.")

    @property
    def automatic(self) -> bool:
        return self.k is None

    @property
    def selectable(self) -> bool:
        return not self.fixed

    def fewest(self, table: Table) -> int:
        return min(self.k, len(np.unique(points(table, self.inputs), axis=0))) if self.k else 1

    def place(self, rows: Parts[Table], size: Size | None, copies: int = 1) -> PlacedBasis:
        cloud = varying_points(self.label, rows, self.inputs)
        dimensions = len(self.inputs)
        default = min(SURFACE_SIZE * max(1, dimensions - 1), MOST_COEFFICIENTS // copies)
        knots = self._knots(cloud, self.k or cast(int, size) or max(dimensions + 2, default))
        spread = (knots - knots.mean(axis=0)) / np.ptp(cloud.points, axis=0)
        if np.linalg.matrix_rank(spread, rtol=1e-7) < dimensions:
            raise GAMError(
                f"The inputs of {self.label} lie on a line or plane, so they span no surface. "
                "Leave out one that the others determine."
            )
        return PlacedBasis(ThinPlate.through(self.inputs, knots), len(knots))

    def enlarged(self, size: Size, growth: Floats, rows: Parts[Table], copies: int = 1) -> int:
        wanted = math.ceil(cast(int, size) * growth.max() ** len(growth))
        return len(self._knots(points_of(rows, self.inputs), min(wanted, self.largest(copies))))

    def _knots(self, cloud: Cloud, count: int) -> Floats:
        return spread_points(cloud, count)


@dataclass(frozen=True)
class Tensor(Smoother):
    """The tensor product of curves and surfaces, with one penalty a margin.

    `interaction_only` leaves out every function that is constant along a margin.
    """

    margins: tuple[Smooth | Surface, ...]
    interaction_only: bool = False

    def __post_init__(self) -> None:
        least = [each.k or len(getattr(each, "knots", None) or ()) or 3 for each in self.margins]
        check_size(self.label, math.prod(least), "Lower k, or use fewer margins.")

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]:
        return tuple(input for margin in self.margins for input in margin.inputs)

    @property
    def selectable(self) -> bool:
        return any(margin.selectable for margin in self.margins)

    @property
    def automatic(self) -> bool:
        return any(margin.automatic for margin in self.margins)

    def fewest(self, table: Table) -> int:
        return math.prod(max(m.fewest(table) - self.interaction_only, 1) for m in self.margins)

    def place(self, rows: Parts[Table], size: Size | None, copies: int = 1) -> PlacedBasis:
        margins, count = self.margins, len(self.margins)
        shares = [2 * len(margin.inputs) - 1 for margin in margins]  # A plane takes three curves'.
        room = int((MOST_COEFFICIENTS / copies / math.prod(shares)) ** (1 / count))
        each = max(3, min(MARGIN_SIZES.get(count, 3), room))
        sizes = cast(tuple, size) or tuple(each * share for share in shares)
        parts = list(rows.each(lambda own, i: margins[i].place(own, sizes[i]).basis, range(count)))
        basis = Product(tuple(parts))
        check_size(self.label, basis.size, "Lower k, or use fewer margins.")
        return PlacedBasis(basis, tuple(part.size for part in parts))

    def sums(self, basis: Basis, table: Table, by: ArrayMapper | None = None) -> tuple[Sums, ...]:
        margins = (Sums.of(each, table) for each in cast(Product, basis).parts)
        return Sums.of(basis, table, by), *margins

    def _prior(self, basis: Basis, sums: tuple[Sums, ...], uncentred: bool) -> Shrinkage:
        whole, *own = sums
        each = zip(self.margins, cast(Product, basis).parts, own, strict=True)
        margins = [margin._prior(spline, (sums,), True) for margin, spline, sums in each]
        if self.interaction_only:
            margins = [without_constant(margin) for margin in margins]
        prior = kronecker_sum(margins, [", ".join(map(str, m.inputs)) for m in self.margins])
        if not uncentred:
            prior = centred(
                prior if self.interaction_only else without_constant(prior), whole.means
            )
        return rescaled(prior, whole.gram)

    def enlarged(self, size: Size, growth: Floats, rows: Parts[Table], copies: int = 1) -> Size:
        sizes, margins = np.array(size), self.margins
        growths = _by_part(growth, margins)

        def along(own: Parts[Table], i: int) -> int:
            grows = margins[i].automatic == self.automatic
            return margins[i].enlarged(sizes[i], growths[i], own) if grows else sizes[i]

        wanted = np.array(list(rows.each(along, range(len(margins))))).clip(sizes)
        while wanted.prod() > self.largest(copies) and (wanted > sizes).any():
            wanted[np.argmax(wanted / sizes)] -= 1
        return tuple(wanted.tolist())


def _by_part(values: Floats, parts: Sequence[Any]) -> list[Floats]:
    """One value for each input, as the runs that belong to each of the parts."""
    return np.split(values, np.cumsum([len(part.inputs) for part in parts[:-1]], dtype=int))


def _row_at(basis: Basis, point: tuple[float, ...]) -> Floats:
    """The functions of a spline, a surface or a product of splines at one point."""
    if isinstance(basis, Product):
        return kron(map(_row_at, basis.parts, map(tuple, _by_part(np.array(point), basis.parts))))
    at = np.array(point if isinstance(basis, Spline) else [point])
    return cast(Spline | ThinPlate, basis).at(at).dense()[0]


def varying_points(label: str, rows: Parts[Table], inputs: tuple[ArrayMapper, ...]) -> Cloud:
    """The `points_of` inputs that must each take more than one value."""
    for input in inputs:
        require_variation(label, input, column(rows.sample, input))
    return points_of(rows, inputs)
