"""The means of a factor's levels, as far as the other terms of a predictor leave them out."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, solve_triangular

from gampymc.arrays import Floats, Integers
from gampymc.bases.basis import Basis
from gampymc.data.expression import ArrayMapper, crossed
from gampymc.data.table import Table
from gampymc.formula.terms.parametric import CodedInput, Parametric
from gampymc.parallel import slices

_ROUNDING = 1e-12  # of a sum of squares
_SCREENED = 20_000  # rows, which mostly suffice to show that columns vary within the levels


def missing_means(
    label: str,
    factor: ArrayMapper,
    plain: Sequence[Parametric],
    others: Sequence[tuple[ArrayMapper, ...]],
    table: Table,
) -> list[Parametric]:
    """The term, if one is needed, that completes the levels' means and repeats no other's effect.

    Parameters
    ----------
    plain
        Unpenalised terms. They hold each combination of their columns that the level determines.
    others
        The inputs of penalised terms. One whose inputs the level determines holds the differences
        between their values.
    """
    codes, examples = table.level_rows(factor)
    bases, levels = [term.basis(table) for term in plain], table.take(examples)
    step = len(table) // _SCREENED + 1
    held = _determined(bases, levels, table.take(slice(0, None, step)), codes[::step])
    if step > 1 and held.shape[1] > any(not term.factors for term in plain):
        held = _determined(bases, levels, table, codes)
    tied = table.constant_within(factor)
    for inputs in others:
        if inputs and set(table.sources(*inputs)) <= tied:
            own = levels.level_rows(crossed(*inputs))[0]
            members = own[:, None] == np.arange(own.max() + 1)
            held = np.hstack([held, members - members.mean(axis=0)])
    merged = _independent_rows(held)
    coded = CodedInput(factor, "contrast" if merged else "full", merged=merged)
    return [Parametric(label, (coded,))] if len(merged) < len(levels) else []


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


def _independent_rows(matrix: Floats) -> tuple[int, ...]:
    """The position of each row that is no combination of earlier ones."""
    span, found = np.empty((min(matrix.shape), matrix.shape[1])), list[int]()
    for i, row in enumerate(matrix):
        earlier = span[: len(found)]
        for _ in range(2):  # Once more, for what rounding left.
            row = row - earlier @ row @ earlier
        if (norm := np.linalg.norm(row)) > 1e-7:
            span[len(found)] = row / norm
            found.append(i)
    return tuple(found)
