"""How large a whole model may be."""

from collections.abc import Mapping, Sequence

import numpy as np

from gampymc.bases.basis import MOST_COEFFICIENTS
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula.smooths import Smoother
from gampymc.formula.term import Term, TermSpec
from gampymc.formula.varying import By, FactorSmooth

MOST_DERIVATIVES = 250_000_000
"""The most entries in the derivatives of the precision matrix: one such matrix for each sd."""

_SMALLEST_TAIL = 50

type Terms = Mapping[str, Sequence[Term]]


def tail_term(terms: Terms) -> Term | None:
    """The mean's largest grouping factor, if its diagonal block is worth eliminating first."""
    groups = [
        term
        for term in terms["mu"]
        if term.kind == "group" and term.shrinkage.root is None
        if term.basis.size >= _SMALLEST_TAIL
    ]
    return max(groups, key=lambda term: term.basis.size, default=None)


def build_within_limits(
    specs: Mapping[str, Sequence[TermSpec]], rows: Parts[Table]
) -> dict[str, tuple[Term, ...]]:
    """Build each predictor's terms, stopping as soon as the model passes a limit."""
    terms: dict[str, tuple[Term, ...]] = dict.fromkeys(specs, ())
    asked = [(predictor, spec) for predictor, group in specs.items() for spec in group]
    some = rows.sample.take(slice(3 * MOST_COEFFICIENTS))
    sizes = {str(spec.label): _fewest(spec, some) for _, spec in asked}
    if max(sizes.values(), default=0) <= MOST_COEFFICIENTS and (fault := _too_many(sizes)):
        raise GAMError(fault)  # A term that is too large alone has advice of its own.
    for predictor, term in rows.each(lambda own, pair: (pair[0], pair[1].build(own)), asked):
        terms[predictor] += (term,)
        if term.shrinkage.root is not None:  # the others cost next to nothing
            check_size(terms)
    return terms


def check_size(terms: Terms) -> None:
    """Refuse terms, by predictor, that are too large to fit together."""
    if fault := _excess(terms):
        raise GAMError(fault)


def has_room(terms: Terms, larger: Term) -> bool:
    """Whether the model stays within the limits, with `larger` for the term of its label."""
    return not _excess(replaced(terms, larger))


def replaced(terms: Terms, new: Term) -> dict[str, tuple[Term, ...]]:
    """The terms, with `new` for the one of its label."""
    return {
        predictor: tuple(new if term.label == new.label else term for term in group)
        for predictor, group in terms.items()
    }


def _fewest(spec: TermSpec, table: Table) -> int:
    """A lower bound on a smooth's coordinates, which spares building those of a refused model."""
    match spec:
        case By(term=term, by=group, factor=True) | FactorSmooth(term=term, group=group):
            return _fewest(term, table) * len(np.unique(table.factor(group).codes))
        case By():
            return spec.term.fewest(table)
        case Smoother():
            return spec.fewest(table) - 1
    return 0


def _too_many(sizes: Mapping[str, int]) -> str | None:
    if (size := sum(sizes.values())) <= MOST_COEFFICIENTS:
        return None
    return (
        f"The model has {size:,} coefficients or more; the limit is {MOST_COEFFICIENTS:,}, "
        f"apart from one grouping factor. Most are in {_largest(sizes)}. Use a smaller k, or re() "
        "for a factor with many levels."
    )


def _largest(sizes: Mapping[str, int]) -> str:
    return ", ".join(sorted(sizes, key=lambda label: -sizes[label])[:3])


def _excess(terms: Terms) -> str | None:
    every, tail = [term for group in terms.values() for term in group], tail_term(terms)
    dense = {term.label: len(term.shrinkage.fixed) for term in every if term is not tail}
    size, total = sum(dense.values()), sum(len(term.shrinkage.fixed) for term in every)
    sds = sum(len(term.shrinkage.penalties) for term in every)
    if fault := _too_many(dense):
        return fault
    if sds * size * total > MOST_DERIVATIVES:
        return (
            f"The model has {sds:,} sds for {total:,} coefficients, whose derivatives need "
            f"{sds * size * total:,} values; the limit is {MOST_DERIVATIVES:,}. Use a smaller k in "
            f"{_largest(dense)}, or fs() in place of a by= with many levels."
        )
    return None
