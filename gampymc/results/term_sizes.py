"""How large each term is: the root mean square of its effect over the training rows."""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

import numpy as np

from gampymc.arrays import Floats
from gampymc.bases.rows import Rows
from gampymc.data.parts import Parts, add
from gampymc.data.table import Table
from gampymc.formula.term import Term
from gampymc.parallel import slices, thread_map
from gampymc.results.fitted import Fitted

_BLOCK = 8192


def effect_rms(fit: Fitted, terms: Iterable[Term], rows: Parts[Table]) -> dict[str, float]:
    """That of each term's centred posterior mean, by label."""
    mean, spans = fit.ensemble.mean, fit.structure.spans
    effects = [(term, mean[spans[term.label]]) for term in terms]

    def squares(table: Table) -> Floats:
        return np.array([np.sum((_centred(t, table).matrix() @ own) ** 2) for t, own in effects])

    totals = rows.fold(
        lambda part: sum(
            thread_map(lambda span: squares(part.take(span)), slices(len(part), _BLOCK))
        )
    )
    labels = (term.label for term, _ in effects)
    return dict(zip(labels, np.sqrt(totals / rows.n_rows).tolist(), strict=True))


def size_draws(fit: Fitted) -> dict[str, Floats]:
    """That of each of the S draws, over the rows that the fit holds, for each term that varies."""
    terms = (term for term in fit.structure.by_label.values() if term.inputs)
    return {term.label: _size_draws(fit, term) for term in terms}


def _size_draws(fit: Fitted, term: Term) -> Floats:
    table, uncentred = fit.observations.table, term.kind == "parametric"
    if uncentred and (first := term.basis.rows(table.take(slice(1)))).index is None:
        term = replace(term, centre=first.value[0])  # or a far origin would cancel

    def sums(span: slice) -> tuple[Floats, Floats]:
        matrix = _centred(term, table.take(span)).matrix()
        return matrix.T @ matrix, matrix.sum(axis=0)

    gram, total = reduce(add, thread_map(sums, slices(len(table), _BLOCK)))

    def size(run: slice) -> Floats:
        draws = fit.ensemble.coefficients(term.label, run)
        mean = draws @ total / len(table) if uncentred else 0.0
        return np.sqrt(np.maximum(np.vecdot(draws @ gram, draws) / len(table) - mean**2, 0))

    return np.concatenate([size(run) for run in slices(fit.ensemble.count, 2**18 // len(total))])


def _centred(term: Term, table: Table) -> Rows:
    own = term.basis.rows(table)
    return replace(own, value=own.value - term.centre[own.columns]) if term.centre.any() else own
