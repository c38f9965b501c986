"""Residuals on the scales that tests of misfit need, with each row's leverage."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from gampymc.arrays import Booleans, Floats
from gampymc.families import Family, Jet, Response
from gampymc.families.start import Batch
from gampymc.inference.certificate import DEFAULT_SEED
from gampymc.parallel import slices
from gampymc.results.draws.ensemble import Ensemble
from gampymc.results.draws.linear_predictor import LinearPredictor
from gampymc.results.draws.predictive import Predictive, sizes_of
from gampymc.results.draws.quadrature_rule import location_at
from gampymc.results.fitted import Fitted
from gampymc.results.scores.residuals import cdf_bounds

LEVEL = 0.002
"""The chance that one kind of test fails on a right model, at most."""

_DRAWS = 500
_SKETCH = 48  # draws that stand for the hat matrix
_MOST_LEVERAGE = 0.95  # Nearer to 1, the draws do not tell 1 − h.
_TRUSTED = 0.85  # of a leverage, which the hyperparameters' uncertainty inflates
_FARTHEST = 8.0  # the normal quantile beyond which a cdf is rounded to 1


def few_draws(fit: Fitted) -> Ensemble:
    """A few of the draws, which are enough for leverages, at the mean of any dispersion.

    Where effects can take the noise's place, a far row's η moves much with the dispersion. That is
    no leverage, and would make the row seem an outlier, so it is regressed out.
    """
    whole, family = fit.ensemble, fit.structure.family
    step = slice(None, None, 1 + whole.count // _DRAWS)
    few = replace(whole, rho=whole.rho[:, step], latent=whole.latent[:, step])
    linked = [p.link.apply(few.values[p.name]) for p in family.parameters if p.name in few.values]
    if not linked or not family.link_gives_mean:
        return few
    latent, changes = few.latent.reshape(few.count, -1), np.hstack([v - v[0] for v in linked])
    changes -= changes.mean(axis=0)
    held = latent - changes @ (np.linalg.pinv(changes) @ latent)
    return replace(few, latent=held.reshape(few.latent.shape))


@dataclass(frozen=True, eq=False)
class Residuals:
    """Some training rows, at the posterior mean of each predictor. Every array is (n,)."""

    fit: Fitted
    ensemble: Ensemble
    rows: Batch

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def response(self) -> Response:
        """The response, in which a 0 or 1 of weight w is w rows, and not w trials."""
        given, stated = self.rows.response, self.fit.structure.specification.trials
        if given.trials is None or stated is not None or (given.y % 1).any():
            return given
        return replace(given, trials=np.ones(len(given)))

    @cached_property
    def counts(self) -> Floats:
        """How many times the likelihood counts each row."""
        precision = self._family.precision_weights
        return np.ones(len(self)) if precision else self.response.repeats

    def cdf(self, y: Any, location: Floats | None = None) -> Floats:
        """The model's chance that each row's observation is at most `y`."""
        at = self._location if location is None else location
        return self._family.cdf(y, at, *self._values, **sizes_of(self.response))

    def chance_of_zero(self) -> Floats:
        """Averaged over the uncertainty in the mean, to which the fit has lost some zeros."""
        (lower, upper), at = self._family.location_bounds, self._location
        room = 0.99 * np.minimum(at - lower, upper - at)
        step = np.minimum(np.abs(self._location_jet.derivative(0)) * np.sqrt(self._variance), room)
        return (self.cdf(0 * at, at - step) + self.cdf(0 * at, at + step)) / 2

    @cached_property
    def interval(self) -> tuple[Floats, Floats]:
        """The chances of an observation below each row's, and of one that is at most each row's."""
        return cdf_bounds(self._family, self.response, [self._location, *self._values])

    @cached_property
    def quantile(self) -> Floats:
        """Randomised quantile residuals (Dunn and Smyth 1996)."""
        lower, upper = self.interval
        # A stream of its own, since the data may have been simulated with the default seed.
        uniform = np.random.default_rng([DEFAULT_SEED, len(self), 1]).random(len(self))
        return self._normal(lower + uniform * (upper - lower))

    @cached_property
    def interior(self) -> Floats:
        """Quantile residuals given that a row is at neither end of the support, or else NaN."""
        family, y = self._family, self.response.y
        lower, upper = (
            np.full(len(y), end) for end in (family.support.lower, family.support.upper)
        )
        first = self.cdf(lower)
        last = self.cdf(family.just_below(upper)) if np.isfinite(upper).all() else 1.0
        z = self._normal((self.interval[1] - first) / (last - first))
        return np.where((lower < y) & (y < upper), z, np.nan)

    @cached_property
    def pearson(self) -> Floats:
        """Pearson residuals, or quantile residuals with censoring or an infinite variance."""
        if np.isfinite(self._sd).all() and self.response.censoring is None:
            return self.raw / self._sd
        return special.ndtri(np.clip(sum(self.interval) / 2, 1e-16, 1 - 1e-16))

    @cached_property
    def raw(self) -> Floats:
        """The response less its fitted mean."""
        return self.response.y - self.mean

    @cached_property
    def mean(self) -> Floats:
        return self._family.mean(self._location, *self._values)

    @cached_property
    def leverage(self) -> Floats:
        """The posterior variance of η, times the row's information about it."""
        return np.clip(self._variance * -self._jet.derivative(0, 0), 0, _MOST_LEVERAGE)

    @cached_property
    def deleted(self) -> Floats:
        """The size of each row's quantile residual, had the fit left that row out.

        A count gets the smallest residual that randomising could give. A large value can raise
        its own observed information, so the expected information bounds its leverage.
        """
        nearest = np.abs(self._normal(np.clip(0.5, *self.interval)))
        expected = self._variance * self.counts * (self._slope / self._sd) ** 2
        return nearest / np.sqrt(1 - _TRUSTED * np.fmin(self.leverage, expected))

    @cached_property
    def studentised(self) -> Floats:
        """`deleted`, over the other rows' scatter: rows that all scatter widely have no outlier."""
        bulk = self.deleted < _FARTHEST * max(1.0, np.median(self.deleted))
        squares = bulk * self.quantile**2 * self.counts / self.counts.mean()
        scale = np.sqrt((squares.sum() - squares) / self.residual_df)
        return self.deleted / np.maximum(scale, 1e-9 if self._family.parameters else 1)

    @cached_property
    def residual_df(self) -> float:
        """The degrees of freedom of that scatter."""
        return max(np.sum(1 - self.leverage) - 1, 1)

    def critical_value(self, chance: float) -> float:
        """What any `studentised` residual of all the data passes by at most this chance."""
        return -special.stdtrit(self.residual_df, chance / self.n_tests)

    @property
    def n_tests(self) -> float:
        """Two for each row of all the data: the multiplier of Bonferroni's bound."""
        return 2 * self.fit.n_rows * max(1, self.counts.mean())

    @cached_property
    def outlying(self) -> Booleans:
        return self.studentised > self.critical_value(LEVEL)

    @cached_property
    def scores(self) -> Floats:
        """The scores of η, scaled to a covariance of I − H for the hat matrix H. Outliers' are 0.

        In an exponential family they are Pearson residuals, times `counts`.
        """
        unit = np.where(np.isfinite(self._sd), self._sd, 1) / self._slope
        if not self._family.ordered:  # The mean has no meaning, and may not move.
            unit = np.sqrt(self.counts / -self._jet.derivative(0, 0))
        scores = self._jet.derivative(0) * unit
        scores[self.outlying | ~np.isfinite(scores)] = 0
        return scores * np.sqrt(np.sum(1 - self.leverage) / (scores @ scores or 1.0))

    @cached_property
    def dffits(self) -> Floats:
        """How far each row moves its own η, in posterior sds: Belsley, Kuh and Welsch's DFFITS."""
        return np.abs(self._jet.derivative(0)) * np.sqrt(self._variance) / (1 - self.leverage)

    @cached_property
    def hat_root(self) -> Floats:
        """(n, draws), whose product with its transpose is about the hat matrix."""
        root = self._sketch
        return root * np.sqrt(self.leverage / np.maximum(np.vecdot(root, root), 1e-300))[:, None]

    @cached_property
    def _sketch(self) -> Floats:
        """(n, draws) deviations of η from its mean, less what the other parameters make up for.

        The score of η may depend only on how far it is from a cutpoint, or from the other log odds,
        and that can be far better known than η itself.
        """
        family, root = self._family, self._deviations("mu")
        if family.link_gives_mean:
            return root
        jet = family.expand(self.response, self._arguments, 2)
        # Only the unordered categories' curvatures are free of the response, and so of its noise.
        pooled = np.sum if family.ordered else np.asarray
        own = np.minimum(pooled(jet.derivative(0, 0)), -1e-300)
        for j, parameter in enumerate(family.parameters, 1):
            share = np.reshape(pooled(jet.derivative(0, j)) / own, (-1, 1))
            root = root + share * self._deviations(parameter.name)
        return root

    def _deviations(self, name: str) -> Floats:
        """(n or 1, draws) of η or a parameter from its mean, on the scale of its link."""
        chosen = slice(None, None, 1 + self.ensemble.count // _SKETCH)
        if name not in self._linears:
            link = next(p.link for p in self._family.parameters if p.name == name)
            linked = link.apply(self.ensemble.values[name]).reshape(1, -1)
            return linked[:, chosen] - linked.mean()
        linear, deviations = self._linears[name], self.ensemble.deviations_at(chosen)
        root = np.vstack(list(linear.map(lambda at: at.rows.matrix() @ deviations)))
        if (errors := linear.errors) is not None:
            carried = np.vstack([errors.draws(span)[:, chosen] for span in slices(len(self), 512)])
            root += carried - carried.mean(axis=1, keepdims=True)
        return root

    @cached_property
    def _linears(self) -> dict[str, LinearPredictor]:
        return self.fit.conditioned(Predictive.at(self.ensemble, self.rows.table)).predictors

    @cached_property
    def _moments(self) -> Floats:
        """The (2, n) posterior mean and variance of η."""
        return np.hstack(list(self._linears["mu"].map(lambda at: [at.mean, at.variance])))

    @cached_property
    def _variance(self) -> Floats:
        """That of what `_sketch` holds a few draws of."""
        if self._family.link_gives_mean:
            return self._moments[1]
        whole = np.maximum(self._deviations("mu").var(axis=1), 1e-300)
        return self._moments[1] * self._sketch.var(axis=1) / whole

    @cached_property
    def _arguments(self) -> list[Any]:
        """η, and the family's parameters on the scales of their links."""
        linears, values = self._linears, self.fit.ensemble.values
        linked = [
            linears[p.name].mean() if p.name in linears else p.link.apply(values[p.name]).mean()
            for p in self._family.parameters
        ]
        return [self._moments[0], *linked]

    @property
    def _family(self) -> Family:
        return self.fit.structure.family

    @cached_property
    def _values(self) -> list[Any]:
        return self._family.parameter_values(self._arguments[1:])

    @cached_property
    def _jet(self) -> Jet:
        """The log-likelihood, with two derivatives in η."""
        eta, *linked = self._arguments
        return self._family.log_probability(self.response, Jet.variable(eta, 0, 2), *linked)

    @cached_property
    def _location(self) -> Floats:
        return location_at(self._family, self._arguments[0])

    @cached_property
    def _location_jet(self) -> Jet:
        return self._family.link.inverse(Jet.variable(self._arguments[0], 0, 1))

    @cached_property
    def _sd(self) -> Floats:
        """Of the response, on the scale of its mean."""
        variance = self._family.variance(self._location, *self._values, **sizes_of(self.response))
        trials = self.response.trials
        return np.sqrt(np.maximum(variance, 1e-300)) / (1 if trials is None else trials)

    @cached_property
    def _slope(self) -> Floats:
        """dμ/dη."""
        return self._family.mean(self._location_jet, *self._values).derivative(0)

    def _normal(self, chances: Floats) -> Floats:
        """Normal quantiles. Where rounding hides them, Pearson residuals take over."""
        z = special.ndtri(chances)
        beyond = np.copysign(np.maximum(np.abs(self.pearson), _FARTHEST), z)
        return np.where(np.abs(z) < _FARTHEST, z, beyond)
