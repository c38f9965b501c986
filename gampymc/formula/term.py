"""A term as it is asked for, and as it is once the data have been seen."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.sparse import csr_array

from gampymc.arrays import Floats
from gampymc.bases.basis import Basis
from gampymc.bases.composite import leaves
from gampymc.bases.levels import Levels
from gampymc.bases.out_of_sample import OutOfSample, TermDraws, out_of_sample
from gampymc.bases.plain import Columns
from gampymc.bases.shrinkage import Shrinkage
from gampymc.data.expression import ArrayMapper
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.priors import UserPrior

type Size = int | tuple[int, ...]
"""How large a basis is: a number of functions, or one for each margin of a tensor."""


@dataclass(frozen=True)
class Covariate:
    """One input of a term, as the training rows had it.

    Attributes
    ----------
    role : "axis" or "by"
        A "by" covariate multiplies the function of the axes, or chooses among such functions.
    levels : tuple, optional
        A factor's levels. A number has `low`, `high` and perhaps `period` instead.
    date : bool
        Whether the numbers are days since 1970.
    """

    input: ArrayMapper
    role: str
    levels: tuple[Any, ...] | None = None
    low: float | None = None
    high: float | None = None
    period: float | None = None
    date: bool = False


@dataclass(frozen=True)
class Term:
    """A fitted term: basis functions, and the prior of their coefficients.

    Attributes
    ----------
    kind : "parametric", "smooth", "group" or "algebra"
    centre : (size,)
        What an effect subtracts from each row's entries, to be centred over the training rows of
        that row's level. It is zero where the prior has already centred the term, and where
        nothing is centred.
    covariates : tuple of Covariate
        The axes, then the others.
    sd : UserPrior, optional
        The prior that the algebra stated for the term's sds. A number stated there is not a
        hyperparameter, and is already part of `shrinkage.fixed`.
    size : Size, optional
        The size of a basis that has one to choose, as `TermSpec.build` takes it.
    id : optional
        Terms of a predictor that have the same one share their sds.
    cone : (m, size), optional
        For a curve with a shape, the differences of its coefficients that are kept positive.
    """

    label: str
    kind: str
    basis: Basis
    shrinkage: Shrinkage
    centre: Floats
    covariates: tuple[Covariate, ...]
    sd: UserPrior | None = None
    size: Size | None = None
    id: Any = None
    cone: csr_array | None = None

    @property
    def unpenalised(self) -> bool:
        """Whether all its coordinates are free."""
        return self.shrinkage.root is None and bool(self.shrinkage.free.all())

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]:
        return self.basis.inputs

    def out_of_sample(
        self, table: Table, draws: TermDraws, rng: np.random.Generator
    ) -> OutOfSample | None:
        """What the coefficients leave out at new rows, or None if they leave out nothing.

        That is the effect of a group not seen before, and a Gaussian process beyond its grid.
        """
        return out_of_sample(self.basis, self.shrinkage, table, draws, rng)


class TermSpec(Protocol):
    """A term that has been asked for. It holds no data."""

    @property
    def label(self) -> str | None: ...

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]: ...

    @property
    def automatic(self) -> bool:
        """Whether the size was left to the data, so that the basis may grow."""

    def build(self, rows: Parts[Table], size: Size | None = None) -> Term:
        """Fit the basis to the training rows. `size` overrides an automatic size."""

    def too_small(self, size: Size) -> str:
        """The warning for a basis that may not grow, when the data ask for `size`."""


def describe(basis: Basis, table: Table, by: tuple[ArrayMapper, ...] = ()) -> tuple[Covariate, ...]:
    """The covariates that a basis reads, of which those in `by` are not axes."""
    found: dict[ArrayMapper, Covariate] = {}
    for leaf in leaves(basis):
        for input in leaf.inputs:
            role = "by" if input in by and isinstance(leaf, Levels | Columns) else "axis"
            if isinstance(leaf, Levels):
                covariate = Covariate(input, role, leaf.levels)
            else:
                values = table.numbers(input)
                low, high = float(values.min()), float(values.max())
                period, date = getattr(leaf, "period", None), table.kind(input) == "date"
                covariate = Covariate(input, role, None, low, high, period, date)
            if role == "axis" or input not in found:
                found[input] = covariate
    return tuple(sorted(found.values(), key=lambda covariate: covariate.role))
