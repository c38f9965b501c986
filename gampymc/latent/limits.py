"""How large a whole model may be."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from gampymc.bases.basis import MOST_COEFFICIENTS
from gampymc.data.expression import ArrayMapper
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula.term import Term, TermSpec
from gampymc.formula.terms.factor_smooths import FactorSmooth
from gampymc.formula.terms.parametric import CodedInput, Parametric
from gampymc.formula.terms.smooths import Smoother
from gampymc.formula.terms.varying import By
from gampymc.latent.grouped import is_grouped, leading, level_means, worth_grouping

MOST_DERIVATIVES = 250_000_000
"""The most entries in the derivatives: for each sd, a matrix of the dense part, and vectors."""

_VECTORS = 6  # of the grouped coordinates, that are held for each sd
_BANDS = 20  # and for each change in X'WX, beside its dense columns

type Terms = Mapping[str, Sequence[Term]]


def build_within_limits(
    specs: Mapping[str, Sequence[TermSpec]], rows: Parts[Table]
) -> dict[str, tuple[Term, ...]]:
    """Build each predictor's terms, stopping as soon as the model passes a limit."""
    terms: dict[str, tuple[Term, ...]] = dict.fromkeys(specs, ())
    asked = [(predictor, spec) for predictor, group in specs.items() for spec in group]
    some = rows.sample.take(slice(3 * MOST_COEFFICIENTS))
    sizes = {str(spec.label): _fewest(spec, some) for _, spec in asked}
    by = [(_levels(s.by, some), s.term) for _, s in asked if isinstance(s, By) and s.factor]
    sds, grouped = sum(n for n, _ in by), sum(n * _fewest(term, some) for n, term in by)
    fault = _too_large(sizes) or _too_large({}, sds, grouped)
    if fault and max(sizes.values(), default=0) <= MOST_COEFFICIENTS:
        raise GAMError(fault)  # A term that is too large alone has advice of its own.
    for predictor, term in rows.each(lambda own, pair: (pair[0], pair[1].build(own)), asked):
        terms[predictor] += (term,)
        if term.shrinkage.root is not None:  # the others cost next to nothing
            check_size(terms, by_rows=False)
    return terms


def check_size(terms: Terms, by_rows: bool, stated: Collection[str] = ()) -> None:
    """Refuse terms, by predictor, that are too large to fit together.

    `by_rows` says that the likelihood's curvature changes with every sd, as Gaussian sums do not.
    `stated` are the labels that have the user's priors.
    """
    if fault := _excess(terms, by_rows, stated):
        raise GAMError(fault)


def has_room(terms: Terms, larger: Term, by_rows: bool) -> bool:
    """Whether the model stays within the limits, with `larger` for the term of its label."""
    return not _excess(replaced(terms, larger), by_rows)


def replaced(terms: Terms, new: Term) -> dict[str, tuple[Term, ...]]:
    """The terms, with `new` for the one of its label."""
    return {
        predictor: tuple(new if term.label == new.label else term for term in group)
        for predictor, group in terms.items()
    }


def _fewest(spec: TermSpec, table: Table) -> int:
    """A lower bound on a term's dense coordinates, which spares building a refused model."""
    match spec:
        case By(term=term, by=group, factor=True) | FactorSmooth(term=term, group=group):
            levels = _levels(group, table)
            size = _fewest(term, table) * levels
            return 0 if worth_grouping(levels, size) else size
        case By():
            return spec.term.fewest(table)
        case Smoother():
            return spec.fewest(table) - 1
        case Parametric(factors=[CodedInput(input=group, coding="full" | "contrast")]):
            return _levels(group, table) - 1
    return 0


def _levels(group: ArrayMapper, table: Table) -> int:
    return len(np.unique(table.factor(group).codes))


def _too_large(
    dense: Mapping[str, int], sds: int = 0, grouped: int = 0, changes: int = 0
) -> str | None:
    """What is wrong with terms of these `dense` sizes, beside so many `grouped` coordinates.

    `changes` counts the derivatives of X'WX that are taken.
    """
    if (size := sum(dense.values())) > MOST_COEFFICIENTS:
        largest = ", ".join(sorted(dense, key=lambda label: -dense[label])[:3])
        return (
            f"The model has {size:,} coefficients or more; the limit is {MOST_COEFFICIENTS:,}, "
            f"apart from grouped terms. Most are in {largest}. Use a smaller k, or re() for a "
            "factor with many levels."
        )
    values = sds * (size**2 + grouped * _VECTORS) + changes * grouped * (_BANDS + size)
    if values > MOST_DERIVATIVES:
        return (
            f"The model has {sds:,} sds, whose derivatives need {values:,} values or more; the "
            f"limit is {MOST_DERIVATIVES:,}. Use a smaller k, or fs() in place of a by= with many "
            "levels."
        )
    return None


def _excess(terms: Terms, by_rows: bool, stated: Collection[str] = ()) -> str | None:
    every, means = [term for group in terms.values() for term in group], level_means(terms, stated)
    dense = {t.label: len(t.shrinkage.fixed) for t in every if not (is_grouped(t) or t is means)}
    grouped = sum(len(term.shrinkage.fixed) for term in every) - sum(dense.values())
    sds = sum(len(t.shrinkage.penalties) for t in every)
    whitened = {t.label: t.basis.size for t in every if t.unpenalised}  # densely, grouped or not
    # The levels of one factor share theirs, unless another grouped term links them.
    apart = len({leading(t.basis).inputs for t in every if is_grouped(t) or t is means}) == 1
    changes = min(sds, 2 * (sum(dense.values()) + len(every))) if apart else sds
    return _too_large(whitened) or _too_large(dense, sds, grouped, by_rows * changes)
