"""Left sides that bound a response: `Surv`, `censored` and `interval`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.data.expression import ArrayMapper
from gampymc.data.spelling import first_few, in_formula
from gampymc.data.table import Table
from gampymc.errors import GAMError

FORMS = {
    "Surv": ((2, 3), "Surv(time, event) or Surv(start, stop, event)"),
    "censored": ((2,), "censored(y, status)"),
    "interval": ((2,), "interval(lower, upper)"),
}
"""Each left side, with the numbers of arguments that it takes, and its use."""

_STATUSES = ("left", "none", "right")


class OneTwoCodingError(GAMError):
    """The event of `Surv` is a number that is 1 in some rows, and 2 in all the others."""


@dataclass(frozen=True, eq=False)
class Censoring:
    """What is known of each row's value. Every array is (n,), and infinite where it says nothing.

    Attributes
    ----------
    lower, upper
        The value is above `lower` and at most `upper`, or exactly theirs where they are equal.
    entry
        The row is in the data only because its value is above this.
    closed
        Whether the value may also equal `lower`.
    """

    lower: Floats
    upper: Floats
    entry: Floats
    closed: bool = False

    @property
    def exact(self) -> Booleans:
        return self.lower == self.upper

    def take(self, rows: slice | Integers | Booleans) -> Censoring:
        return Censoring(self.lower[rows], self.upper[rows], self.entry[rows], self.closed)

    def followed_by(self, other: Censoring) -> Censoring:
        """These rows, then the other's."""
        lower, upper, entry = np.hstack([[c.lower, c.upper, c.entry] for c in (self, other)])
        return Censoring(lower, upper, entry, self.closed)

    def chances(
        self, cdf: Callable[[Floats], Floats], below: Floats, at_most: Floats
    ) -> tuple[Floats, Floats]:
        """The range of each row's cdf, given its entry. An exact row's is `below` to `at_most`."""

        def at(bound: Floats) -> Floats:
            finite = np.isfinite(bound)
            return np.where(finite, cdf(np.where(finite, bound, 0.0)), bound > 0)

        def given_entry(exact: Floats, bound: Floats) -> Floats:
            chance = np.where(self.exact, exact, at(bound))
            return np.clip((chance - before) / np.maximum(1 - before, 1e-300), 0, 1)

        before = at(self.entry)
        return given_entry(below, self.lower), given_entry(at_most, self.upper)


def read_censored(
    form: str, arguments: Sequence[ArrayMapper], table: Table
) -> tuple[Floats, Censoring]:
    """A finite value within each row's bounds, and those bounds."""
    if form == "censored":
        return _by_status(table, *arguments)
    return (_survival if form == "Surv" else _interval)(table, *arguments)


def require_both_ends(table: Table, lower: ArrayMapper, upper: ArrayMapper) -> None:
    """Refuse an interval with one missing end: R reads that as open, and dropping it is a bias."""
    ends, missing = (lower, upper), table.missing()
    none = np.zeros(len(table), bool)
    gaps = [np.any([missing.get(k, none) for k in table.sources(end)], axis=0) for end in ends]
    for end, own, other, fill in zip(ends, gaps, gaps[::-1], ("-np.inf", "np.inf"), strict=True):
        if (alone := own & ~other).any():
            raise GAMError(
                f"{end} is missing in row {table.rows[alone.argmax()]}, but the interval's other "
                f"end is not. For an open end, write {fill}. Otherwise drop the row."
            )


def _survival(table: Table, *arguments: ArrayMapper) -> tuple[Floats, Censoring]:
    *times, event = arguments
    for each in times:
        if table.kind(each) == "date":
            raise GAMError(
                f"{each} holds dates, but Surv() takes the time since each subject's own origin. "
                "Subtract that origin first: a duration counts in days."
            )
    stop, start = table.numbers(times[-1]), np.full(len(table), -np.inf)
    if len(times) == 2:
        start = table.numbers(times[0])
        _require_order(table, start < stop, start, stop, "Surv() needs a start before the stop")
    return stop, Censoring(stop, np.where(_events(table, event), stop, np.inf), start)


def _events(table: Table, event: ArrayMapper) -> Booleans:
    seen = table.factor(event)
    levels = seen.categories.tolist()
    if all(level in (0, 1) for level in levels):
        return np.array(levels, bool)[seen.codes]
    listed, column = first_few(levels), in_formula(table.sources(event)[0])
    error = OneTwoCodingError if levels == [1, 2] and not table.is_factor(event) else GAMError
    raise error(
        f"The event {event} holds {listed}, and which value is the event is never guessed. Name "
        f"it, as in Surv(time, {column} == {levels[-1]!r}), or give booleans, or 1 for an event "
        "and 0 for a censored time."
    )


def _by_status(table: Table, value: ArrayMapper, status: ArrayMapper) -> tuple[Floats, Censoring]:
    y, sides = table.numbers(value), table.factor(status)
    if (wrong := ~sides.isin(_STATUSES)).any():
        first = wrong.argmax()
        raise GAMError(
            f"The status {status} is {sides.tolist()[first]!r} in row {table.rows[first]}, but "
            "censored() takes 'left', 'none' or 'right'. For times and events, use Surv()."
        )
    lower = np.where(sides.isin(["left"]), -np.inf, y)
    upper = np.where(sides.isin(["right"]), np.inf, y)
    return y, Censoring(lower, upper, np.full(len(y), -np.inf), closed=True)


def _interval(table: Table, *ends: ArrayMapper) -> tuple[Floats, Censoring]:
    lower, upper = map(table.unbounded, ends)
    rule = "interval() needs a lower end that is at most the upper, and one of them finite"
    valid = (lower <= upper) & (np.isfinite(lower) | np.isfinite(upper))
    _require_order(table, valid, lower, upper, rule)
    y = np.where(np.isinf(lower), upper, np.where(np.isinf(upper), lower, (lower + upper) / 2))
    return y, Censoring(lower, upper, np.full(len(y), -np.inf), closed=True)


def _require_order(table: Table, valid: Booleans, first: Floats, last: Floats, rule: str) -> None:
    if not valid.all():
        at = valid.argmin()
        raise GAMError(
            f"Row {table.rows[at]} runs from {first[at]:g} to {last[at]:g}, but {rule}. Correct "
            "the row, or drop it."
        )
