"""The means of a factor's levels, as far as the other terms of a predictor leave them out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, null_space, solve_triangular

from gampymc.arrays import Floats, Integers
from gampymc.bases.basis import Basis
from gampymc.bases.penalties import unpenalised
from gampymc.data.expression import ArrayMapper
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.formula.term import Size, Term
from gampymc.formula.terms.parametric import CodedInput, Parametric
from gampymc.parallel import slices

_ROUNDING = 1e-12  # of a sum of squares
_HELD = 1e-7  # of the norm of a column
_SCREENED = 20_000  # rows, which mostly suffice to show that columns vary within the levels


@dataclass(frozen=True, kw_only=True)
class RemainingMeans(Parametric):
    """A value for each level of its one factor, within the span of `contrasts` (levels, r)."""

    contrasts: Floats = field(compare=False)

    def build(self, rows: Parts[Table], size: Size | None = None) -> Term:
        term, free = super().build(rows), unpenalised(self.contrasts.shape[1])
        return replace(term, shrinkage=replace(free, mean=term.shrinkage.mean, root=self.contrasts))


def missing_means(
    label: str,
    factor: ArrayMapper,
    plain: Sequence[Parametric],
    groups: Sequence[ArrayMapper],
    table: Table,
) -> list[Parametric]:
    """The term, if one is needed, that completes the levels' means.

    The `plain` terms hold each combination of their columns that the level determines, and the
    random intercepts of coarser `groups` hold their differences. The term is orthogonal to those
    over the levels, so that they keep the meaning of averages, and not of some reference level.
    """
    codes, examples = table.level_rows(factor)
    bases, levels = [term.basis(table) for term in plain], table.take(examples)
    step = len(table) // _SCREENED + 1
    held = _determined(bases, levels, table.take(slice(0, None, step)), codes[::step])
    if step > 1 and held.shape[1] > any(not term.factors for term in plain):
        held = _determined(bases, levels, table, codes)
    tied = table.constant_within(factor)
    for group in (group for group in groups if set(table.sources(group)) <= tied):
        own = levels.level_rows(group)[0]
        members = own[:, None] == np.arange(own.max() + 1)
        held = np.hstack([held, members - members.mean(axis=0)])
    axes, sizes, _ = np.linalg.svd(held, full_matrices=False)
    held, full = axes[:, sizes > _HELD], (CodedInput(factor, "full"),)
    if not held.size:
        return [Parametric(label, full)]
    if held.shape[1] == len(levels):
        return []
    if np.ptp(held, axis=0).max() < _HELD:  # only an intercept
        return [Parametric(label, (CodedInput(factor, "contrast"),))]
    return [RemainingMeans(label, full, contrasts=null_space(held.T))]


def _determined(bases: list[Basis], levels: Table, table: Table, codes: Integers) -> Floats:
    """At each of `levels`, a basis of the columns' combinations that are constant within them."""
    if not bases:
        return np.empty((len(levels), 0))

    def columns(rows: Table) -> sparse.csr_array:
        return sparse.hstack([sparse.csr_array(b.rows(rows).matrix()) for b in bases], "csr")

    at, gram, squares = columns(levels), 0, 0
    for span in slices(len(table), _SCREENED):
        own = columns(table.take(span))
        within = own - at[codes[span]]
        gram, squares = gram + within.T @ within, squares + own.power(2).sum(axis=0)
    sizes = np.sqrt(squares + at.power(2).sum(axis=0)) + 1e-150
    products = (sparse.csr_array(gram).toarray() / sizes).T / sizes
    scale = np.sqrt(products.diagonal() + _ROUNDING)
    root, order, rank, _ = lapack.dpstrf(products / np.outer(scale, scale), 10 * _ROUNDING)
    rank *= products.diagonal().max() > _ROUNDING**2  # LAPACK takes the first pivot untested.
    null = np.empty((len(order), len(order) - rank))
    null[order - 1] = np.vstack(
        [-solve_triangular(root[:rank, :rank], root[:rank, rank:]), np.eye(len(order) - rank)]
    )
    null /= scale[:, None]
    return at @ (null / np.linalg.norm(null, axis=0) / sizes[:, None]) * np.sqrt(len(table))
