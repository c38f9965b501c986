"""The likelihood of censored rows and of late entry, from the two tails of any family."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gampymc.arrays import Floats, Integers
from gampymc.data.censoring import Censoring
from gampymc.data.observations import Observations
from gampymc.errors import GAMError
from gampymc.families.jet import at_rows, log_gompertz, summed_at_rows
from gampymc.families.response import Response, ResponseSource

if TYPE_CHECKING:
    from gampymc.families.family import Family

type Tail = Callable[[Integers, Floats, bool], Any]
"""At some rows, log P(Y > bound) if the flag is set, and otherwise log P(Y ≤ bound)."""


def read_response(family: Family, seen: Observations, name: str) -> Response:
    """The response of some rows, held to the family's rules, with any censoring."""
    if seen.labels and seen.labels.kind == "text" and not family.levels:
        raise GAMError(
            f"The response {name!r} is text, and the event is never guessed. Name it, as in "
            f'"{name}[{seen.labels.levels[-1]!r}] ~ ...", or give 0 and 1, booleans, or a '
            "categorical whose second level is the event. To model every level, use "
            "family='categorical'."
        )
    if (given := seen.censoring) is None:
        return family.read(seen.response, seen.trials, seen.weights, name, seen.rows)
    few = family.levels or (family.discrete and family.support.upper < np.inf)
    if few or not family.overrides("cdf"):
        raise GAMError(
            f"The {family.name} family takes no censored response, which needs a count or an "
            "amount with a cdf. For times to an event, use family='cox' or 'weibull'."
        )
    y = np.asarray(seen.response)
    if family.discrete:
        for end in (given.lower, given.upper):
            ResponseSource(name, seen.rows, family.name).require(
                end == np.floor(end), "whole numbers as bounds.", ("has the bound", end)
            )
        y = np.floor(y)
    known, support = _within_support(family, given), family.support
    # A row that is censored at the very end of the support rules nothing out, and needs a value.
    inside = support.contains(y)
    idle = (
        np.isinf(known.lower) & np.isinf(known.upper) & np.isin(y, [support.lower, support.upper])
    )
    y = np.where(idle & ~inside, y[inside].min() if inside.any() else 0.5, y)
    return replace(family.read(y, None, seen.weights, name, seen.rows), censoring=known)


def _within_support(family: Family, given: Censoring) -> Censoring:
    """The bounds with their lower ends open, and infinite where they rule nothing out."""
    lower, support = given.lower - (family.discrete and given.closed), family.support
    # Above the support's end is certain, unless the end itself has a mass and is ruled out.
    reached = bool(support.contains(np.array([support.lower]))[0])

    def says_nothing(bound: Floats, closed: bool) -> Any:
        return bound < support.lower if reached and not closed else bound <= support.lower

    lower = np.where(says_nothing(lower, given.closed and not family.discrete), -np.inf, lower)
    upper = np.where(given.upper >= support.upper, np.inf, given.upper)
    exact = given.exact | (given.closed & (given.lower == support.upper))  # "at least 1" is 1
    lower, upper = np.where(exact, given.lower, [lower, upper])
    return Censoring(lower, upper, np.where(says_nothing(given.entry, False), -np.inf, given.entry))


def require_bounded(name: str, known: Censoring | None) -> None:
    """Refuse a response that no row bounds from below, or none from above."""
    for side, ends in [("left", known.lower), ("right", known.upper)] if known else ():
        if np.isinf(ends).all():
            raise GAMError(
                f"Every row of {name} is censored on the {side}, so the data cannot place the "
                "response. Check how the events are coded."
            )


def log_constant(family: Family, response: Response) -> Floats:
    """What `Family.log_probability` leaves out of each row's log-likelihood."""
    constant, known = family.log_constant(response), response.censoring
    return constant if known is None else np.where(known.exact, constant, 0.0)


def _bounded_terms(
    known: Censoring, tail: Tail, log1mexp: Callable[[Any], Any]
) -> list[tuple[Integers, Any]]:
    """Sets of rows, each with what its bounds add to its log-likelihood, for arrays or tensors.

    An interval's chance is written F(u) S(l) − F(l) S(u), which cancels in neither tail.
    """
    lower, upper = known.lower, known.upper
    below, above = np.isfinite([lower, upper]) & ~known.exact

    def between(rows: Integers) -> Any:
        whole = tail(rows, upper, False) + tail(rows, lower, True)
        return whole + log1mexp(tail(rows, lower, False) + tail(rows, upper, True) - whole)

    kinds: list[tuple[Any, Callable[[Integers], Any]]] = [
        (below & ~above, lambda rows: tail(rows, lower, True)),
        (above & ~below, lambda rows: tail(rows, upper, False)),
        (below & above, between),
        (np.isfinite(known.entry), lambda rows: -tail(rows, known.entry, True)),
    ]
    return [(rows, term(rows)) for mask, term in kinds if len(rows := np.flatnonzero(mask))]


def censored_likelihood(family: Family, response: Response, *arguments: Any) -> Any:
    """See `Family.log_probability`."""
    known, plain = response.censoring, replace(response, censoring=None)
    assert known is not None

    def tail(rows: Integers, bound: Floats, upper: bool) -> Any:
        own = replace(plain.take(rows), y=bound[rows])
        log = family.log_tail(own, upper, *(at_rows(rows, each) for each in arguments))
        return log if family.precision_weights else own.weigh(log)

    terms = _bounded_terms(known, tail, lambda x: log_gompertz(np.log(-x)))
    if len(rows := np.flatnonzero(known.exact)):
        own = (at_rows(rows, each) for each in arguments)
        terms.append((rows, family.log_likelihood(plain.take(rows), *own)))
    return summed_at_rows(terms, arguments, len(response))


def censored_logp(known: Censoring, draw: Callable[..., Any], value: Any, *inputs: Any) -> Any:
    """Each row's log-likelihood in PyMC, where `draw(*inputs)` is the uncensored variable."""
    import pymc as pm
    import pytensor.tensor as pt

    def at(rows: Integers) -> Any:
        return draw(*(pt.broadcast_to(each, known.lower.shape)[rows] for each in inputs))

    def tail(rows: Integers, bound: Floats, upper: bool) -> Any:
        try:
            return (pm.logccdf if upper else pm.logcdf)(at(rows), bound[rows])
        except NotImplementedError as error:
            raise GAMError(
                "This family's PyMC distribution has no logcdf, which a PyMC model and joint NUTS "
                "need for a censored response. Use inference='nuts', or another family."
            ) from error

    terms = _bounded_terms(known, tail, pt.log1mexp)
    if len(exact := np.flatnonzero(known.exact)):
        terms.append((exact, pm.logp(at(exact), value[exact])))
    total = pt.zeros(known.lower.shape, "float64")
    for rows, term in terms:
        total = total[rows].inc(term)
    return total
