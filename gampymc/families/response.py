"""The checked response, and the rules that families hold it to."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.data.censoring import Censoring
from gampymc.data.spelling import first_few, in_formula
from gampymc.errors import GAMError


@dataclass(frozen=True, eq=False)
class Response:
    """What a likelihood needs to know of each row.

    Attributes
    ----------
    y : (n,)
        The response, on the scale of the mean: for binomial data, the proportion.
    weights : (n,)
        A GLM's prior weights, times the trials where there are any.
    trials : (n,) or None
        The trials of binomial data.
    event
        What counts as 1 in binary data.
    discrete
        Whether the observations are whole numbers.
    censoring : optional
        The bounds of censored rows, whose `y` is only some value within them.
    """

    y: Floats
    weights: Floats
    trials: Floats | None = None
    event: str | None = None
    discrete: bool = False
    censoring: Censoring | None = None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: slice | Integers | Booleans) -> Response:
        """Some of the rows. A slice copies nothing."""
        trials = None if self.trials is None else self.trials[rows]
        known = self.censoring and self.censoring.take(rows)
        return Response(self.y[rows], self.weights[rows], trials, self.event, self.discrete, known)

    @property
    def observed(self) -> NDArray[Any]:
        """What PyMC and ArviZ see: counts are integers, and binomial data count successes."""
        values = self.y if self.trials is None else self.y * self.trials
        return np.rint(values).astype(np.int64) if self.discrete else values

    @property
    def repeats(self) -> Floats:
        """The weights without the trials."""
        if self.trials is None:
            return self.weights
        return np.divide(self.weights, self.trials, out=np.ones(len(self)), where=self.trials > 0)

    def weigh(self, values: Any) -> Any:
        """`values` times the weights, at no cost where those are all 1."""
        return values * self.weights if self._weighted else values

    @cached_property
    def log_weights(self) -> Floats | float:
        """The log of the weights, or a plain 0 where those are all 1."""
        return np.log(self.weights) if self._weighted else 0.0

    @cached_property
    def distinct(self) -> tuple[Integers, Floats]:
        """Each row's place among the distinct values of `y`, and those values."""
        return pd.factorize(self.y, use_na_sentinel=False)

    @cached_property
    def _weighted(self) -> bool:
        return bool((self.weights != 1).any())


@dataclass(frozen=True)
class Support:
    """The values that a response may take.

    Attributes
    ----------
    contains
        Which of an array's values are allowed.
    rule
        The end of a sentence that starts "The family needs", and what to do otherwise.
    lower
        The lower bound of the response.
    upper
        Its upper bound.
    """

    contains: Callable[[Floats], Booleans]
    rule: str
    lower: float = -np.inf
    upper: float = np.inf


def is_count(values: Floats) -> Booleans:
    """Which values are whole numbers from 0 up to where a float stops holding every one."""
    return (values >= 0) & (values <= 2**53) & (values == np.rint(values))


REAL = Support(np.isfinite, "finite numbers.")
POSITIVE = Support(
    lambda y: y > 0,
    "values above 0. For exact zeros, use family='tweedie' or 'hurdle_gamma'. For negative "
    "values, use family='gaussian' with link='log'.",
    lower=0,
)
AMOUNTS = Support(
    lambda y: y >= 0,
    "values from 0 up. For negative values, use family='gaussian' with link='log', or 'shash'.",
    lower=0,
)
COUNTS = Support(
    is_count,
    "counts: whole numbers from 0 up. For a rate, give the count and add offset(log(exposure)). "
    "For an amount, use family='tweedie'.",
    lower=0,
)
PROPORTIONS = Support(
    lambda y: (y > 0) & (y < 1),
    "values strictly between 0 and 1. For exact zeros and ones, use family='ordered_beta'. For "
    "successes out of trials, use family='binomial'.",
    lower=0,
    upper=1,
)
CLOSED_PROPORTIONS = Support(
    lambda y: (y >= 0) & (y <= 1),
    "values from 0 to 1. Divide by the scale's range, or for successes out of trials use "
    "family='binomial'.",
    lower=0,
    upper=1,
)
BINARY = Support(
    lambda y: (y == 0) | (y == 1),
    "0 or 1. Name the event in the formula, as in I(y == 2) ~, or for successes out of trials "
    "use family='binomial' with p(successes, trials) ~. For more categories, use "
    "family='categorical' or 'cumulative'.",
    lower=0,
    upper=1,
)


_MANY = ", or use family='categorical' or 'cumulative'"


@dataclass(frozen=True, eq=False)
class ResponseSource:
    """Where a response came from, so that errors can point at the user's own data."""

    name: str
    rows: Integers
    family: str

    def require(self, valid: Booleans, rule: str, *shown: tuple[str, Floats]) -> None:
        """Refuse the first row that is not `valid`, with its values of the `shown` arrays."""
        if valid.all():
            return
        first, others = valid.argmin(), np.count_nonzero(~valid) - 1
        values = " ".join(f"{words} {_number(array[first])}" for words, array in shown)
        more = f" (and {others} more like it)" if others else ""
        raise GAMError(
            f"The response {self.name!r} {values} in row {self.rows[first]}{more}, but the "
            f"{self.family} family needs {rule}"
        )

    def numbers(self, values: Floats | pd.Categorical) -> Floats:
        """The response as floats; labels are refused."""
        if not isinstance(values, pd.Categorical):
            return np.asarray(values, dtype=np.float64)
        unreadable = pd.isna(pd.to_numeric(values.categories.astype(str), errors="coerce"))
        first = unreadable[values.codes].argmax()
        advice = ", or use family='bernoulli'" if len(values.categories) == 2 else _MANY
        raise GAMError(
            f"The response {self.name!r} holds labels, such as {str(values[first])!r} in row "
            f"{self.rows[first]}, but the {self.family} family needs numbers. Convert it{advice}."
        )

    def events(self, values: Floats | pd.Categorical) -> tuple[Floats, str]:
        """A binary response as floats, and its event: 1, or the second of two levels."""
        if not isinstance(values, pd.Categorical):
            return self.numbers(values), "1"
        levels = values.categories.tolist()
        if len(levels) == 2:
            return values.codes.astype(np.float64), str(levels[1])
        listed, column = first_few(levels), in_formula(self.name)
        raise GAMError(
            f"The response {self.name!r} has the levels {listed}, and the event is never guessed. "
            f"Name it in the formula, as in {column}[{levels[-1]!r}] ~, or give a categorical "
            f"with two levels, the second of which is the event{_MANY}."
        )


def _number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")
