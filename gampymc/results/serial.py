"""Predictions under autocorrelated errors, given the residuals of the nearest rows in time.

Those shift a row's mean and narrow its noise, by amounts that differ from draw to draw. So both
are added to the draws of linear predictors, and the rest is as for any location-scale model.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.bases.out_of_sample import OutOfSample
from gampymc.bases.series import TIED, Autoregression, Neighbours, Timeline, bridge, linked_noise
from gampymc.data.table import Table
from gampymc.families import Response
from gampymc.parallel import slices
from gampymc.results.ensemble import Ensemble, once
from gampymc.results.linear_predictor import LinearPredictor
from gampymc.results.predictive import Predictive

_STRATA = 32  # quantiles of the correlation, over which the weights of a mean are averaged

type Given = Literal["past", "others", "nothing"]


@dataclass(frozen=True, eq=False)
class History:
    """The rows that a model with autocorrelated errors was fitted to."""

    errors: Autoregression
    table: Table
    response: Response

    @once
    def timeline(self) -> Timeline:
        return self.errors.timeline(self.table)

    def condition(self, model: Predictive, given: Given = "past") -> Predictive:
        """The model, given residuals. A time that was not fitted has those on both sides of it.

        One that was is given its "past" or all the "others". With "nothing", the rows are new
        series.
        """
        line = self.errors.timeline(model.mu.table)
        known = self.timeline.neighbours(line, TIED * self.errors.step)
        rows, gaps, own = map(line.by_row, known)
        if given == "past":
            gaps[1, own >= 0] = np.inf
        elif given == "nothing":
            gaps[:], rows[:], own[:] = np.inf, 0, -1
        nearest = np.where(own >= 0, own, np.where(np.isfinite(gaps[0]), *rows))
        weights = model.sizes.get("weights", self.response.weights[nearest])
        errors = _Errors(self, model.mu.ensemble, Neighbours(rows, gaps, own), weights)
        mu = _adding(model.mu, np.isfinite(gaps).any(axis=0), errors.shift, errors.mean_shift)
        every = np.ones(len(mu), bool)
        sigma = _adding(replace(mu, terms=(), offsets=()), every, errors.log_sd, errors.mean_log_sd)
        return _Paths({"mu": mu, "sigma": sigma}, model.sizes, errors, line)


@dataclass(frozen=True, eq=False)
class _Errors:
    """The errors of some rows with these `weights`, given their `neighbours` in the history."""

    history: History
    ensemble: Ensemble
    neighbours: Neighbours
    weights: Floats

    @cached_property
    def values(self) -> Floats:
        """The (S,) draws of the correlation's parameter."""
        return self.ensemble.values[self.history.errors.name][:, 0]

    def correlations(self, rows: Integers) -> Floats:
        """(2, m, S), with the neighbours before and after."""
        return self.history.errors.correlation(self.values, self.neighbours.gaps[:, rows, None])

    def shift(self, rows: Integers) -> Floats:
        """The (m, S) draws of their conditional means."""
        shares = self._bridge(rows, self.values)
        return self._carried(rows, shares, lambda trend: trend.block(slice(0, len(trend))).draws())

    def mean_shift(self, rows: Integers) -> Floats:
        """Its (m,) mean, in which the correlation and the trend are taken to be independent."""
        shares = self._bridge(rows, self._strata).mean(axis=-1, keepdims=True)
        return self._carried(rows, shares, lambda trend: trend.mean()[:, None])[:, 0]

    def log_sd(self, rows: Integers) -> Floats:
        """The (m, S) draws of the log of their conditional sds, at a weight of one."""
        return self._log_sigma + np.log(self._bridge(rows, self.values)[2]) / 2

    def mean_log_sd(self, rows: Integers) -> Floats:
        return self._log_sigma.mean() + np.log(self._bridge(rows, self._strata)[2]).mean(axis=1) / 2

    @cached_property
    def _log_sigma(self) -> Floats:
        return np.log(self.ensemble.values["sigma"][:, 0])

    @cached_property
    def _strata(self) -> Floats:
        return np.quantile(self.values, (np.arange(_STRATA) + 0.5) / _STRATA)

    def _bridge(self, rows: Integers, values: Floats) -> Floats:
        """`bridge` (3, m, values). Most rows have the same gaps as others."""
        gaps = self.neighbours.gaps[:, rows]
        new = np.append(True, (gaps[:, 1:] != gaps[:, :-1]).any(axis=0))
        found = bridge(*self.history.errors.correlation(values, gaps[:, new, None]))
        return np.array(found)[:, np.cumsum(new) - 1]

    def _carried(
        self, rows: Integers, shares: Floats, of: Callable[[LinearPredictor], Floats]
    ) -> Floats:
        """The neighbours' residuals from some form `of` the trend, in these shares."""
        history, total = self.history, np.zeros(shares.shape[1:])
        for side in np.flatnonzero(np.isfinite(self.neighbours.gaps[:, rows]).any(axis=1)):
            there = self.neighbours.rows[side, rows]
            trend = of(Predictive.at(self.ensemble, history.table.take(there)).mu)
            ratio = np.sqrt(history.response.weights[there] / self.weights[rows])
            total += shares[side] * ratio[:, None] * (history.response.y[there, None] - trend)
        return total


@dataclass(frozen=True, eq=False)
class _Added:
    """A part of an `OutOfSample` that is a function of the draws."""

    rows: Booleans
    draws: Callable[[Integers], Floats]
    mean: Callable[[Integers], Floats]

    def variance(self, rows: Integers) -> Floats:
        return np.zeros(len(rows))


def _adding(linear: LinearPredictor, rows: Booleans, *draws_and_mean: Callable) -> LinearPredictor:
    parts = (_Added(rows, *draws_and_mean),)
    return replace(linear, errors=OutOfSample(rows, linear.ensemble.count, parts))


@dataclass(frozen=True, eq=False)
class _Paths(Predictive):
    """A model whose draws of observations are correlated along the rows' `timeline`."""

    errors: _Errors
    timeline: Timeline

    def draws(self, kind: str) -> Floats:
        if kind != "observation":
            return super().draws(kind)
        out, order = super().draws("link"), self.timeline.order
        by_row, rng = out.reshape(-1, len(order)).T, np.random.default_rng(self.mu.seed)
        last = np.zeros(len(self.errors.values))
        for span in slices(len(order), 256):
            noise = linked_noise(self._links(span), last, rng)
            rows, last = order[span], noise[-1]
            sds = np.exp(self.errors.log_sd(rows)) / np.sqrt(self.errors.weights[rows, None])
            by_row[rows] += sds * noise
        return out

    def _links(self, span: slice) -> Floats:
        """The correlation (m, S) of each place with the one before, given the same neighbours."""
        errors, line, near = self.errors, self.timeline, self.errors.neighbours
        now, then = line.order[span], line.previous[span]
        same = (near.rows[:, now] == near.rows[:, then]).all(axis=0)
        same &= near.own[now] == near.own[then]
        gaps = np.where(same, line.gaps[span], np.inf)[:, None]
        (early, late), (earlier, later) = (1 - errors.correlations(k) ** 2 for k in (now, then))
        shared = np.sqrt(earlier * late / (early * later))
        return errors.history.errors.correlation(errors.values, gaps) * shared
