"""Smooths with the same ``id=``, which all use the sds of the first."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from gampymc.errors import GAMError
from gampymc.formula.term import Term
from gampymc.latent.parts import sd_name


def sharing(terms: Sequence[Term], names: Mapping[str, str]) -> tuple[Term, ...]:
    """One predictor's terms, each naming any sds that it borrows."""
    firsts: dict[Any, Term] = {}

    def tied(term: Term) -> Term:
        prior = term.shrinkage
        if term.id is None or prior.borrowed or not prior.names:
            return term
        if (first := firsts.setdefault(term.id, term)) is term:
            return term
        if (len(prior.names), prior.straight) != (
            len(first.shrinkage.names),
            first.shrinkage.straight,
        ):
            raise GAMError(
                f"{first.label} and {term.label} have the same id, but not the same kinds of "
                "penalty. Give them different ids."
            )
        borrowed = sd_name(names[first.label], first.shrinkage)
        return replace(term, shrinkage=replace(prior, borrowed=borrowed))

    return tuple(map(tied, terms))
