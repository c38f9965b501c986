"""Unpenalised terms, with one coefficient for each column or level."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gampymc.bases.basis import Basis, check_size
from gampymc.bases.composite import NamedStack, Product, distinct
from gampymc.bases.levels import Levels
from gampymc.bases.penalties import unpenalised
from gampymc.bases.plain import Columns, Constant, Polynomials, Powers
from gampymc.data.expression import ArrayMapper
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula.term import Size, Term, describe


@dataclass(frozen=True)
class CodedInput:
    """An input of a parametric term: a number, its powers, all its levels, or all but the first.

    With `polynomials`, each of those combinations of 1 and the powers takes a power's place.
    """

    input: ArrayMapper
    coding: Literal["numeric", "powers", "full", "contrast"]
    degree: int = 1
    polynomials: tuple[tuple[float, ...], ...] = ()

    def basis(self, table: Table) -> Basis:
        if self.coding == "numeric":
            return Columns(self.input, table.numbers(self.input).size // len(table))
        if self.coding == "powers":
            degrees = np.arange(1, self.degree + 1)
            own: Basis = Powers(self.input, degrees.astype(float))
            if self.polynomials:
                own = Polynomials(self.input, np.array(self.polynomials))
            return NamedStack((own,), tuple(map(str, degrees)))
        levels = Levels.of(table, self.input, self.coding)
        if levels.size == 0:
            raise GAMError(
                f"The factor {self.input} has only the level {levels.levels[0]!r}, so there is "
                "nothing to contrast it with. Leave it out."
            )
        return levels


@dataclass(frozen=True)
class Unsized:
    """A term whose size the data dictate."""

    label: str

    automatic = False

    def too_small(self, size: Size) -> str:
        raise TypeError(f"{self.label} has no size to choose.")


@dataclass(frozen=True)
class Parametric(Unsized):
    """The unpenalised product of some factors. With none it is the intercept."""

    factors: tuple[CodedInput, ...] = ()

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]:
        return distinct(factor.input for factor in self.factors)

    def basis(self, table: Table) -> Basis:
        parts = tuple(factor.basis(table) for factor in self.factors) or (Constant(),)
        basis = parts[0] if len(parts) == 1 else Product(parts)
        check_size(self.label, basis.size, "Write a factor with many levels as re(g).")
        return basis

    def build(self, rows: Parts[Table], size: Size | None = None) -> Term:
        table = rows.sample
        basis = self.basis(table)
        sums_to_one = all(factor.coding == "full" for factor in self.factors)
        prior = unpenalised(basis.size, np.ones(basis.size) if sums_to_one else None)
        centre = np.zeros(basis.size)
        return Term(self.label, "parametric", basis, prior, centre, describe(basis, table))


def require_nonzero(label: str, table: Table, multiplier: ArrayMapper) -> None:
    """Refuse a term that is multiplied by zero in every row."""
    if not table.numbers(multiplier).any():
        raise GAMError(f"{label} is multiplied by {multiplier}, which is always 0. Leave it out.")
