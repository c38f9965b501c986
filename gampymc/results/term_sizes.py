"""How large each term is: the root mean square of its effect over the training rows."""

from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from gampymc.arrays import Floats
from gampymc.data.parts import Parts, add
from gampymc.data.table import Table
from gampymc.formula.term import Term
from gampymc.parallel import slices, thread_map
from gampymc.results.draws.linear_predictor import centred_rows
from gampymc.results.fitted import Fitted

_BLOCK = 8192


def term_sizes(fit: Fitted, rows: Parts[Table]) -> tuple[dict[str, float], dict[str, Floats]]:
    """By label, that of the posterior mean and that of each of the S draws, from one pass."""
    ensemble, first = fit.ensemble, rows.sample.take(slice(1))
    terms = [_near_origin(term, first) for term in fit.structure.by_label.values()]
    sums = rows.fold(lambda table: tuple(_sums(term, table) for term in terms))
    of_mean, of_draws = {}, {}
    for term, (gram, total) in zip(terms, sums, strict=True):
        centre = total / rows.n_rows * (term.kind == "parametric")  # the others are centred
        rms, label = partial(_rms, gram / rows.n_rows, centre), term.label
        of_mean[label] = float(rms(ensemble.mean[None, fit.structure.spans[label]])[0])
        runs = slices(ensemble.count, 2**18 // len(total))
        of_draws[label] = np.concatenate([rms(ensemble.coefficients(label, run)) for run in runs])
    return of_mean, of_draws


def _near_origin(term: Term, first: Table) -> Term:
    """A parametric term less its value at a row, since a far origin would cancel in `_rms`."""
    dense = term.kind == "parametric" and (row := term.basis.rows(first)).index is None
    return replace(term, centre=row.value[0]) if dense else term


def _sums(term: Term, table: Table) -> tuple[Any, Floats]:
    """X'X and X'1, for the term's centred basis X."""

    def of_block(span: slice) -> tuple[Any, Floats]:
        matrix = centred_rows(term, table.take(span)).matrix()
        return matrix.T @ matrix, matrix.sum(axis=0)

    return reduce(add, thread_map(of_block, slices(len(table), _BLOCK)))


def _rms(gram: Any, centre: Floats, coefficients: Floats) -> Floats:
    squares = np.vecdot(coefficients @ gram, coefficients) - (coefficients @ centre) ** 2
    return np.sqrt(np.maximum(squares, 0))
