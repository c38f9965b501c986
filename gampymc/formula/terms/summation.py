"""Smooths summed over 2-D columns: distributed lags and signal regression.

Row i gets Σ_j L_ij f(X_ij), a linear functional of f (Wood 2017, Generalized Additive Models).
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from gampymc.arrays import Booleans, Floats
from gampymc.bases.basis import Sums
from gampymc.bases.composite import Product, distinct
from gampymc.bases.penalties import centred, restricted, root_of
from gampymc.bases.plain import Columns
from gampymc.bases.shrinkage import Shrinkage
from gampymc.bases.summed import Summed
from gampymc.data.expression import ArrayMapper
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula.term import Size, Term, TermSpec
from gampymc.formula.terms.parametric import require_nonzero
from gampymc.formula.terms.smooths import PlacedBasis, Smoother
from gampymc.formula.terms.varying import By, Varying

_ROUNDING = 1e-9

_FIXED_TOTAL = 0.01
"""Totals of `by` that vary by less than this share of what its entries do are rounded constants."""


@dataclass(frozen=True)
class Summation(Smoother):
    """`term` at each entry of a row, times that entry of any `by`, and summed over the row.

    A function that adds the same to every row cannot be told from the intercept, and is left out:
    the constant if the rows of `by` have one total, and in ``te(X, lag)`` any of the lag alone.
    Without its constant, the term is centred over all the entries.
    """

    term: Smoother
    by: ArrayMapper | None = None

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]:
        return self.term.inputs if self.by is None else distinct((*self.term.inputs, self.by))

    @property
    def automatic(self) -> bool:
        return self.term.automatic

    def largest(self, copies: int) -> int:
        return self.term.largest(copies)

    def place(self, rows: Parts[Table], size: Size | None, copies: int = 1) -> PlacedBasis:
        return replace(self.term, label=self.label).place(rows.sample.entries(*self.inputs), size)

    def enlarged(self, size: Size, growth: Floats, rows: Parts[Table], copies: int = 1) -> Size:
        return self.term.enlarged(size, growth, rows.sample.entries(*self.inputs))

    def build(self, rows: Parts[Table], size: Size | None = None) -> Term:
        table, term = rows.sample, replace(self.term, label=self.label)
        entries, placed = table.entries(*self.inputs), self.place(rows, size)
        by = () if self.by is None else (self.by,)
        for each in by:
            require_nonzero(self.label, entries, each)
        parts = placed.basis.parts if isinstance(placed.basis, Product) else (placed.basis,)
        basis = Summed((*map(Columns, by), *parts))
        sums, design = term.sums(placed.basis, entries, self.by), basis.rows(table).value
        whole = _turned(term.prior(placed, sums, multiplied=True), design)
        varies = self._varying(whole, design, sums[0].gram, table)
        if whole.constant is not None and not varies[0] and not term.point:
            whole = centred(whole, Sums.of(placed.basis, entries).means)
        return term.finished(placed, basis, restricted(whole, varies), rows, *by)

    def _varying(self, prior: Shrinkage, design: Floats, gram: Floats, table: Table) -> Booleans:
        """Which coordinates differ between the rows. Any constant function is the first.

        Rounding is judged by the size of what is summed, from the entries' `gram`.
        """
        shape = len(table), table.width(*self.inputs)
        weights = np.ones(shape) if self.by is None else table.numbers(self.by)
        totals, root = weights.sum(axis=1), root_of(prior)
        size = shape[1] * np.sqrt(np.sum(root * (gram @ root), axis=0).max())
        varies = np.ptp(design @ root, axis=0) > _ROUNDING * size
        if prior.constant is not None:
            varies[0] &= totals.std() > _FIXED_TOTAL * np.sqrt(weights.var(axis=0).sum())
        if not varies.any():
            raise GAMError(
                f"{self.label} adds the same to every row, since its 2-D columns do not vary "
                "between rows. For a lag curve, write s(lag, by=exposure)."
            )
        return varies


def _turned(prior: Shrinkage, design: Floats) -> Shrinkage:
    """The slopes as their principal components, so that any that no row shows stands apart."""
    root, slopes = root_of(prior).copy(), np.flatnonzero(prior.free)[prior.constant is not None :]
    columns = design @ root[:, slopes]
    triangle = np.linalg.qr(columns - columns.mean(axis=0), mode="r")
    root[:, slopes] = root[:, slopes] @ np.linalg.svd(triangle).Vh.T
    return replace(prior, root=root)


def summed(spec: TermSpec, table: Table) -> TermSpec:
    """The term as it is, or its `Summation` if it reads 2-D columns."""
    if all(table.width(input) == 1 for input in spec.inputs):
        return spec
    term, by = (spec.term, spec.by) if isinstance(spec, By) else (spec, None)
    if isinstance(term, Smoother) and term.summable and not (isinstance(spec, By) and spec.factor):
        table.width(*spec.inputs)  # which must agree
        return Summation(term.label, term, by)
    raise _not_summed(spec.inputs, table)


def smoother_of(spec: TermSpec) -> Smoother | None:
    """The smooth that a term is, or that it varies or sums, if there is one."""
    own = spec.term if isinstance(spec, Varying | Summation) else spec
    return own if isinstance(own, Smoother) else None


def require_plain(inputs: Iterable[ArrayMapper], table: Table) -> None:
    """Refuse inputs that read a 2-D column."""
    for input in inputs:
        if set(table.sources(input)) - set(table.plain):
            raise _not_summed([input], table)


def _not_summed(inputs: Iterable[ArrayMapper], table: Table) -> GAMError:
    name = next(name for name in table.sources(*inputs) if name not in table.plain)
    return GAMError(
        f"Column {name!r} has the shape {table.columns[name].values.shape}, where one value a row "
        "is needed. Only splines are summed over a row's entries, as in s(X), s(lag, by=X) or "
        "te(X, lag), and with no factor or scale(). For a curve in each level, give each level a "
        "term, with a 2-D by= that is zero in the rows of the others."
    )
