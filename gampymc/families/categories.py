"""Families for a response in categories. A row's weight multiplies its log-likelihood.

Each category has a score, which is what residuals, new observations and PyMC see: the level itself
if the levels are whole numbers in rising order, and otherwise its position, counted from 0.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from gampymc.arrays import Floats, Integers
from gampymc.data.column import Level
from gampymc.data.observations import Observations
from gampymc.data.parts import Parts
from gampymc.errors import GAMError
from gampymc.families.custom import Custom, shaped
from gampymc.families.family import Family, Start
from gampymc.families.jet import log_gompertz, value_of
from gampymc.families.links import LINKS, Latent, Link
from gampymc.families.parameter import Parameter, log_normal
from gampymc.families.response import Response, ResponseSource, Support, is_count
from gampymc.families.start import Batch, totals_of
from gampymc.priors import DefaultPrior

_WHOLE = Support(
    lambda y: is_count(np.abs(y)),
    "whole numbers, or a categorical. For a measured response, use family='gaussian'.",
)


@dataclass(frozen=True)
class Categories(Family):
    """What the two families share. The methods take η itself as the location.

    Attributes
    ----------
    categories
        The levels in order, which are found in the data unless they are given.
    chosen
        The position of a category whose probability is the `mean`, in place of the mean score.
    """

    categories: tuple[Level, ...] = ()
    chosen: int | None = None

    support = _WHOLE
    discrete = True
    most: ClassVar[int]

    @property
    def link(self) -> Link:
        return Latent(LINKS[str(self.link_name)])

    @property
    def levels(self) -> tuple[Level, ...]:
        return self.categories

    @property
    def parameters_known(self) -> bool:
        return bool(self.categories)

    @cached_property
    def scores(self) -> Floats:
        """(K,) the number that stands for each category."""
        if all(type(level) in (int, float) for level in self.categories):
            numbers = np.array(self.categories, float)
            if _WHOLE.contains(numbers).all() and (np.diff(numbers) > 0).all():
                return numbers
        return np.arange(len(self.categories), dtype=float)

    def probabilities(self, eta: Any, *values: Any) -> list[Any]:
        """That of each category, from arrays or jets."""
        raise NotImplementedError

    def describe(self) -> str:
        """The levels, and how the parameters concern them."""
        raise NotImplementedError

    def adapted(self, observations: Parts[Observations]) -> Self:
        if self.categories:
            return self
        seen = observations.sample
        levels = self._declared(seen) if seen.labels else self._numbered(observations)
        if len(levels) < 2:
            raise GAMError(
                f"The response {seen.response_name!r} has only the level {levels[0]!r}. Give a "
                "categorical that declares the other levels too."
            )
        self._limit(seen, len(levels))
        return replace(self, categories=levels)

    def _declared(self, seen: Observations) -> tuple[Level, ...]:
        assert seen.labels is not None
        return seen.labels.levels

    def _numbered(self, observations: Parts[Observations]) -> tuple[Level, ...]:
        def distinct(seen: Observations) -> set[Any]:
            source = ResponseSource(seen.response_name, seen.rows, self.name)
            return set(np.unique(Family._read(self, seen.response, None, seen.weights, source).y))

        return tuple(sorted(map(int, observations.fold(distinct, lambda a, b: a | b))))

    def _limit(self, seen: Observations, count: int) -> None:
        if count > self.most:
            raise GAMError(
                f"The response {seen.response_name!r} has {count:,} categories, and the "
                f"{self.name} family takes at most {self.most}. Merge some, or give a categorical "
                "of those that count. For counts, use family='negativebinomial'."
            )

    def _read(
        self, values: Any, trials: Floats | None, weights: Floats, source: ResponseSource
    ) -> Response:
        places = pd.Index(self.categories).get_indexer(np.asarray(values))
        if (places < 0).any():
            first = (places < 0).argmax()
            raise GAMError(
                f"The response {source.name!r} is {np.asarray(values).tolist()[first]!r} in row "
                f"{source.rows[first]}, which is not among the categories {self.categories}."
            )
        return super()._read(self.scores[places], trials, weights, source)

    def positions(self, y: Any) -> Integers:
        """That of the last category whose score is at most `y`, or else −1."""
        return np.searchsorted(self.scores, y, side="right") - 1

    def _masses(self, rows: Parts[Batch]) -> Floats:
        """(K,) the weight in each category, with half a row added so that none is empty."""

        def masses(part: Batch) -> Floats:
            response = part.response
            return np.bincount(self.positions(response.y), response.weights, len(self.scores))

        return rows.fold(masses) + 0.5

    def _shift(self, rows: Parts[Batch]) -> float:
        """The middle of the offsets."""
        return float(totals_of(rows)[2].mean())

    def mean(self, eta: Any, *values: Any) -> Any:
        chances = self.probabilities(eta, *values)
        if self.chosen is not None:
            return chances[self.chosen]
        return sum(score * p for score, p in zip(self.scores, chances, strict=True))

    def variance(self, eta: Any, /, *values: Any, **_: Any) -> Any:
        pairs = list(zip(self.scores, self.probabilities(eta, *values), strict=True))
        mean = sum(score * p for score, p in pairs)
        return sum((score - mean) ** 2 * p for score, p in pairs)

    def cdf(self, y: Any, eta: Any, /, *values: Any, **_: Any) -> Floats:
        pairs = zip(self.scores, self.probabilities(eta, *values), strict=True)
        below = sum((y >= score) * p for score, p in pairs)
        return np.where(y >= self.scores[-1], 1.0, np.minimum(below, 1))

    def quantile(self, probability: Any, eta: Any, /, *values: Any, **_: Any) -> Floats:
        totals = accumulate(self.probabilities(eta, *values)[:-1])
        return self.scores[sum(probability > total for total in totals)]

    def _distribution(self, log_probabilities: list[Any]) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        def logp(y: Any, *logs: Any) -> Any:
            found: Any = -np.inf
            for score, log in zip(self.scores, logs, strict=True):
                found = pt.switch(pt.eq(y, score), log, found)
            return found

        def draw(*inputs: Any) -> Any:
            *logs, size = inputs
            uniform = pm.Uniform.dist(size=shaped(size, *logs))
            totals = accumulate(map(pt.exp, logs[:-1]))
            places = sum((uniform > total).astype("int64") for total in totals)
            return pt.constant(self.scores.astype(np.int64))[places]

        arguments = {f"log_p{k}": each for k, each in enumerate(log_probabilities)}
        return Custom(self.name.title(), logp, draw), arguments


class Categorical(Categories):
    """Unordered categories: η, `mu2`, `mu3`, ... are the log odds of each against the first."""

    name = "categorical"
    links = ("logit",)
    ordered = False
    most = 12

    @property
    def parameters(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        later = range(2, len(self.categories))
        return tuple(Parameter(f"mu{k}", bounds=(-np.inf, np.inf), like_mean=True) for k in later)

    def describe(self) -> str:
        first, *others = self.categories
        pairs = zip(others, ["mu", *(each.name for each in self.parameters)], strict=True)
        return f"{', '.join(f'{level} ({name})' for level, name in pairs)}, each against {first}"

    def position_of(self, predictor: str) -> int:
        """That of the category whose log odds a predictor gives."""
        return int(predictor.removeprefix("mu") or 1)

    def _relative(self, *etas: Any) -> list[Any]:
        """Each category's log odds, less a constant that keeps them from overflowing."""
        top = np.maximum(np.max(np.broadcast_arrays(*map(value_of, etas)), axis=0), 0)
        return [-top, *(eta - top for eta in etas)]

    def log_likelihood(self, response: Response, *etas: Any) -> Any:  # type: ignore[override]
        logs, places = self._relative(*etas), self.positions(response.y)
        own = sum(log * (places == k) for k, log in enumerate(logs))
        return response.weigh(own - np.log(sum(map(np.exp, logs))))

    def probabilities(self, *etas: Any) -> list[Any]:  # type: ignore[override]
        odds = list(map(np.exp, self._relative(*etas)))
        share = 1 / sum(odds)
        return [each * share for each in odds]

    def start_from(self, rows: Parts[Batch]) -> Start:
        first, *others = np.log(self._masses(rows)).tolist()
        names = [parameter.name for parameter in self.parameters]
        values = {name: log - first for name, log in zip(names, others[1:], strict=True)}
        priors = dict.fromkeys(names, DefaultPrior("Normal", {"mu": 0.0, "sigma": 1.0}))
        return Start(others[0] - first - self._shift(rows), 1.0, values, priors, 0.0)

    def distribution(self, *etas: Any, **_: Any) -> Any:  # type: ignore[override]
        import pytensor.tensor as pt

        total = pt.logsumexp(pt.stack(pt.broadcast_arrays(pt.zeros(()), *etas)), axis=0)
        return self._distribution([eta - total for eta in (0.0, *etas)])


@dataclass(frozen=True)
class Cumulative(Categories):
    """Ordered categories: P(y ≤ category k) = inverse link of (cutpoint k − η) (McCullagh 1980).

    `gap1`, `gap2`, ... are the distances between the cutpoints, of which one is held at 0.

    Attributes
    ----------
    anchor
        The position of that one. Unless it is given, it is the one that best halves the data, so
        that the intercept is well determined however rare the outer categories are.
    """

    anchor: int | None = None

    name = "cumulative"
    links = ("logit", "probit", "cloglog")
    most = 24

    @property
    def parameters(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        return tuple(Parameter(f"gap{k}") for k in range(1, len(self.categories) - 1))

    def adapted(self, observations: Parts[Observations]) -> Self:
        family = super().adapted(observations)
        if family.anchor is not None:
            return family

        def masses(seen: Observations) -> Floats:
            read = family.read(seen.response, None, seen.weights, seen.response_name, seen.rows)
            return np.bincount(family.positions(read.y), read.weights, len(family.scores))

        below = np.cumsum(observations.fold(masses))
        return replace(family, anchor=int(np.abs(below[:-1] / below[-1] - 0.5).round(9).argmin()))

    def _declared(self, seen: Observations) -> tuple[Level, ...]:
        levels = super()._declared(seen)
        numbers = all(type(level) is int for level in levels) and list(levels) == sorted(levels)
        if seen.labels and not (seen.labels.ordered or numbers):
            raise GAMError(
                f"The response {seen.response_name!r} has the levels {list(levels[:8])}, and "
                "their order is never guessed. Give whole numbers, or pd.Categorical(values, "
                "categories=[...], ordered=True). If they have no order, use family='categorical'."
            )
        return levels

    def _numbered(self, observations: Parts[Observations]) -> tuple[Level, ...]:
        """Every step from the least number to the greatest, so that one between may be empty."""
        seen = np.array(super()._numbered(observations))
        steps = range(seen[0], seen[-1] + 1, np.gcd.reduce(np.diff(seen)) or 1)
        self._limit(observations.sample, len(steps))
        return tuple(steps)

    def describe(self) -> str:
        below = self.categories[self.anchor or 0]
        return f"{' < '.join(map(str, self.categories))}, with the cutpoint above {below} at 0"

    def cutpoints(self, *gaps: Any) -> list[Any]:
        """The K − 1 cutpoints, from arrays, jets or tensors."""
        anchor = self.anchor or 0
        below = accumulate(gaps[:anchor][::-1], lambda total, gap: total - gap, initial=0.0)
        return [*list(below)[:0:-1], *accumulate(gaps[anchor:], initial=0.0)]

    def log_likelihood(self, response: Response, eta: Any, *log_gaps: Any) -> Any:
        places, last = self.positions(response.y), len(self.categories) - 1
        anchor, gaps = self.anchor or 0, list(map(np.exp, log_gaps))

        def cutpoint(k: Integers) -> Any:
            return sum(gap * ((k >= j) * 1.0 - (anchor >= j)) for j, gap in enumerate(gaps, 1))

        def of_row(values: Any) -> Any:
            """The value that belongs to each row's gap, or 0 in the outer categories."""
            return sum(value * (places == j) for j, value in enumerate(values, 1))

        # In an outer category, the missing cutpoint is the same as the other one.
        upper, lower = cutpoint(places) - eta, cutpoint(places - 1) - eta
        link = LINKS[str(self.link_name)]
        if link.name == "probit":  # on the side of 0 where the two tails do not cancel
            inner = (places > 0) & (places < last)
            flipped = np.where(inner, value_of(upper) + value_of(lower) > 0, places > 0)
            near = upper * ~flipped - lower * flipped
            whole, cut = link.log_mean(near), link.log_mean(near - of_row(gaps))
            return response.weigh(whole + log_gompertz(np.log(whole - cut + ~inner)) * inner)
        width = of_row(map(log_gompertz, log_gaps))  # log(1 − exp(−gap))
        below = (
            link.log_mean(upper) + width if link.name == "logit" else link.log_mean(upper + width)
        )
        return response.weigh(below * (places < last) + link.log_complement(lower) * (places > 0))

    def probabilities(self, eta: Any, *gaps: Any) -> list[Any]:
        link, cutpoints = LINKS[str(self.link_name)], self.cutpoints(*gaps)
        below = [np.exp(link.log_mean(cutpoint - eta)) for cutpoint in cutpoints]
        last = np.exp(link.log_complement(cutpoints[-1] - eta))
        return [below[0], *(b - a for a, b in pairwise(below)), last]

    def start_from(self, rows: Parts[Batch]) -> Start:
        totals, link = np.cumsum(self._masses(rows)), LINKS[str(self.link_name)]
        cutpoints, unit = link.apply(totals[:-1] / totals[-1]), link.unit(0.5, 0.5)
        names = [parameter.name for parameter in self.parameters]
        values = dict(zip(names, np.diff(cutpoints).tolist(), strict=True))
        priors = dict.fromkeys(names, log_normal(4 * unit / len(cutpoints), 2.0))
        location = -cutpoints[self.anchor or 0] - self._shift(rows)
        return Start(float(location), unit, values, priors, 0.0)

    def distribution(self, eta: Any, *gaps: Any, **_: Any) -> Any:
        """By the log odds of each cutpoint, in which no tail is lost."""
        import pytensor.tensor as pt

        link = LINKS[str(self.link_name)]
        odds = [link.log_odds_tensor(cutpoint - eta) for cutpoint in self.cutpoints(*gaps)]
        inner = [pt.log1mexp(a - b) - pt.softplus(a) - pt.softplus(-b) for a, b in pairwise(odds)]
        return self._distribution([-pt.softplus(-odds[0]), *inner, -pt.softplus(odds[-1])])
