"""A few weighted points that replace a row's draws, and the quantiles of an observation."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.polynomial.chebyshev import chebpts1
from numpy.polynomial.polynomial import polyvander
from scipy.special import ndtr, ndtri

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.cubature import sparse_product
from gampymc.families import Family, Link
from gampymc.results.draws.summaries import DEGREE, NO_QUANTILES, DrawSummary

LARGEST = 1e150  # its square is still finite

_STRATA = 256


@dataclass(frozen=True)
class QuadratureRule:
    """m weighted values of D quantities, for each of n rows.

    Attributes
    ----------
    weights : (m, n)
    nodes : D arrays (m, n)
        In these and in `weights`, a single column stands for all the rows.
    """

    weights: Floats
    nodes: tuple[Floats, ...]

    @classmethod
    def matching(cls, draws: DrawSummary) -> Self:
        """The three points, one of them at the centre, that have each row's first four moments."""
        skewness, kurtosis = draws.moments[:, 3:5].T
        room = np.maximum(kurtosis - skewness**2, 1.0)
        half = np.sqrt(room + skewness**2 / 4)
        low, high = skewness / 2 - half, skewness / 2 + half
        weights = np.stack([-1 / (2 * half * low), 1 - 1 / room, 1 / (2 * half * high)])
        return cls(weights, (draws.mean + draws.sd * np.stack([low, np.zeros_like(low), high]),))

    @classmethod
    def spanning(cls, draws: DrawSummary, count: int, degree: int) -> Self:
        """Chebyshev points over each row's `count` draws, with their moments up to `degree`.

        The weights, which may be negative, average the polynomial through the points.
        """
        reach = np.maximum(count * draws.moments[:, DEGREE], 1.0) ** (1 / DEGREE)
        points = chebpts1(degree + 1)
        moments = np.divide(draws.moments.T[: degree + 1], polyvander(reach, degree).T, order="C")
        weights = np.einsum("kj,ki->ji", np.linalg.inv(polyvander(points, degree)), moments)
        return cls(weights, (draws.mean + draws.sd * reach * points[:, None],))

    @classmethod
    def of_shared(cls, draws: Floats) -> "QuadratureRule":
        """A few points with the covariance of (D, S) draws, and their shape along its axes."""
        centre = draws.mean(axis=1, keepdims=True)
        centred = draws - centre
        axes = np.linalg.eigh(centred @ centred.T)[1]
        rules = [
            cls.matching(DrawSummary.of_draws(along[None], NO_QUANTILES))
            for along in axes.T @ centred
        ]
        joint = cls.sparse(rules)
        points = centre + axes @ np.reshape(joint.nodes, (len(draws), len(joint.weights)))
        return cls(joint.weights, tuple(points[:, :, None]))

    @classmethod
    def independent(cls, parts: Sequence["QuadratureRule"]) -> Self:
        """Every combination of the parts' points."""
        picks = np.array(list(product(*(range(len(part.weights)) for part in parts))), dtype=int)
        weights, nodes = np.ones((len(picks), 1)), []
        for part, pick in zip(parts, picks.T, strict=True):
            weights = weights * part.weights[pick]
            nodes += [each[pick] for each in part.nodes]
        return cls(weights, tuple(nodes))

    @classmethod
    def sparse(cls, parts: Sequence["QuadratureRule"]) -> Self:
        """`independent` for `matching` rules, with at most two off their centres at once."""
        found = sparse_product([part.weights for part in parts])
        weights = np.reshape(np.broadcast_arrays(*found.values()), (len(found), -1))
        picks = zip(parts, zip(*found, strict=True), strict=True)
        return cls(weights, tuple(part.nodes[0][list(pick)] for part, pick in picks))

    @classmethod
    def stratified(cls, draws: Sequence[Floats]) -> Self:
        """A few hundred draws, spread over the first quantity, and closest in its tails.

        `draws` are D arrays (n, S), or (1, S) after the first.
        The other quantities keep their ranks among the chosen draws, but take their values from
        their own quantiles. That keeps the dependence, and adds no noise to any margin.
        """
        first, *others = draws
        count = first.shape[1]
        edges = np.unique(np.rint(count * np.sin(np.linspace(0, np.pi / 2, _STRATA + 1)) ** 2))
        weights = np.diff(edges) / count
        chosen = np.argsort(first, axis=1)[:, ((edges[:-1] + edges[1:]) // 2).astype(int)]
        nodes = [np.take_along_axis(first, chosen, 1)]
        for other in others:
            order = np.argsort(np.take_along_axis(other, chosen, 1), axis=1)
            ranks = np.empty_like(order)
            middles = np.cumsum(weights[order], axis=1) - weights[order] / 2
            np.put_along_axis(ranks, order, (middles * count).astype(int), 1)
            nodes.append(np.take_along_axis(np.sort(other, axis=1), ranks, 1))
        return cls(weights[:, None], tuple(each.T for each in nodes))

    def take(self, rows: Integers | Booleans) -> "QuadratureRule":
        """Some of the rows, of a rule whose first quantity has a column for each."""
        n = self.nodes[0].shape[1]
        weights, *nodes = (
            a[:, rows] if a.shape[1] == n else a for a in (self.weights, *self.nodes)
        )
        return QuadratureRule(weights, tuple(nodes))

    def expect(self, values: Floats) -> Floats:
        """The (n,) weighted average of (m, n) values."""
        return np.einsum("ij,ij->j", *np.broadcast_arrays(self.weights, values))

    def moments(self, values: Floats) -> tuple[Floats, Floats]:
        """Their mean and variance."""
        mean = self.expect(values)
        centred = values - mean
        return mean, self.expect(np.square(centred, out=centred))


def nearly_linear(rule: QuadratureRule, link: Link) -> Booleans:
    """For which rows three matching points stand for η once it is through the inverse link."""
    eta = rule.nodes[0]
    low, middle, high = link.inverse(eta)
    bent = np.abs(low + high - 2 * middle) > 0.4 * np.abs(high - low)
    return (link.name == "identity") | (~bent & (np.abs(eta - eta[1]).max(axis=0) < 0.8))


def location_at(family: Family, eta: Floats) -> Floats:
    """The inverse link of η, held to the values that the family can take."""
    lower, upper = np.clip(family.location_bounds, -LARGEST, LARGEST)
    return np.clip(family.link.inverse(eta), lower or 1 / LARGEST, upper)


def values_at(family: Family, arguments: Sequence[Any]) -> list[Any]:
    """The location and the parameters, from η and the linked parameters."""
    return [location_at(family, arguments[0]), *family.parameter_values(arguments[1:])]


def observation_quantiles(
    family: Family, rule: QuadratureRule, sizes: dict[str, Floats], probabilities: Floats
) -> Floats:
    """The (n, q) quantiles of an observation, under a rule for η and the linked parameters."""
    from scipy.optimize.elementwise import bracket_root, find_root

    (eta, *linked), lower, upper = rule.nodes, family.support.lower, family.support.upper
    given = QuadratureRule(rule.weights, tuple(values_at(family, rule.nodes)))

    def cdf(y: Floats, rows: Integers) -> Floats:
        some, own = given.take(rows), {name: size[rows] for name, size in sizes.items()}
        if family.atoms and not family.discrete:
            inside = np.clip(y, lower, family.just_below(upper))
            below = some.expect(family.cdf(inside, *some.nodes, **own))
            # An end's own probability is spread beyond it, so that the root is clipped to it.
            return ndtr(ndtri(below.clip(1e-16, 1 - 1e-16)) + (y - inside) / unit[rows])
        if not family.discrete:
            return some.expect(family.cdf(y, *some.nodes, **own))
        below, above = (
            some.expect(family.cdf(np.floor(y) + k, *some.nodes, **own)) for k in (0, 1)
        )
        return below + y % 1 * (above - below)  # so that the root rounds up to the count

    # On the normal scale, and in units of a rough spread, the equation is close to a line.
    middle, variance = rule.moments(eta)
    typical, *values = values_at(family, [middle, *map(rule.expect, linked)])
    trials = sizes.get("trials", 1.0)
    noise = family.variance(typical, *values, **sizes)
    reach = (location_at(family, middle + np.sqrt(variance)) - typical) * trials
    centre = typical * trials - family.discrete / 2
    if family.levels:  # η is not on the response's scale
        centre, reach = family.mean(typical, *values) - 0.5, 0 * reach
    unit = np.sqrt(np.nan_to_num(noise, posinf=1.0) + reach**2) + family.discrete / 2
    unit = np.maximum(unit, 1e-12 * np.abs(centre))

    def excess(t: Any, rows: Any, score: Any) -> Floats:
        flat, rows = t.ravel(), rows.ravel()
        found = np.clip(cdf(centre[rows] + unit[rows] * flat, rows), 1e-16, 1 - 1e-16)
        return ndtri(found).reshape(t.shape) - score

    arguments = np.broadcast_arrays(np.arange(len(centre))[:, None], ndtri(probabilities))
    guess = arguments[1]
    if family.overrides("quantile"):
        guess = (
            (family.quantile(probabilities[:, None], typical, *values, **sizes) - centre) / unit
        ).T
    ends = bracket_root(excess, guess - 0.4, guess + 0.4, args=arguments).bracket
    tolerances = {"fatol": 1e-6}
    roots = find_root(excess, ends, args=arguments, tolerances=tolerances).x
    y = centre[:, None] + unit[:, None] * roots
    if family.discrete:
        y = np.ceil(y)
    return np.clip(y, lower, upper * np.reshape(trials, (-1, 1))) + 0.0
