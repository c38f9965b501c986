"""Predictions under autocorrelated errors, given the residuals of the nearest rows in time.

Those shift a row's mean and narrow its noise, by amounts that differ from draw to draw. So both
are added to the draws of linear predictors, and the rest is as for any location-scale model.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.bases.bridges import Bridges
from gampymc.bases.out_of_sample import OutOfSample
from gampymc.bases.series import TIED, Autoregression, Timeline
from gampymc.data.table import Table
from gampymc.families import Response
from gampymc.parallel import slices
from gampymc.results.draws.ensemble import Ensemble, once
from gampymc.results.draws.linear_predictor import WINDOW, PredictorBlock
from gampymc.results.draws.predictive import Predictive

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
        errors, ensemble = self.errors, model.mu.ensemble
        line = errors.timeline(model.mu.table)
        rows, gaps, own = known = self.timeline.neighbours(line, TIED * errors.step)
        if given == "past":
            gaps[1, own >= 0] = np.inf
        elif given == "nothing":
            gaps[:], rows[:], own[:] = np.inf, 0, -1
        nearest = np.where(own >= 0, own, np.where(np.isfinite(gaps[0]), *rows))
        weights = model.sizes.get("weights", self.response.weights[nearest])
        bridges = Bridges(errors, line, known, ensemble.values[errors.name][:, 0], model.mu.seed)
        shift, spread = _Shift(self, ensemble, bridges, weights), _LogSd(ensemble, bridges)
        mu, sigma = (OutOfSample(p.rows, ensemble.count, (p,), False) for p in (shift, spread))
        predictors = {
            "mu": replace(model.mu, errors=mu),
            "sigma": replace(model.mu, terms=(), offsets=(), errors=sigma),
        }
        return _Paths(predictors, model.sizes, bridges)


@dataclass(frozen=True, eq=False)
class _Shift:
    """What the neighbours' residuals add to the mean of rows with these `weights`."""

    history: History
    ensemble: Ensemble
    bridges: Bridges
    weights: Floats

    @property
    def rows(self) -> Booleans:
        return np.isfinite(self.bridges.known.gaps).any(axis=0)

    def draws(self, rows: Integers) -> Floats:
        return self._carried(rows, self.bridges.shares(rows), PredictorBlock.draws)

    def mean(self, rows: Integers) -> Floats:
        def by_stratum(trend: PredictorBlock) -> Floats:
            return trend.mean[:, None] + trend.rows.matrix() @ self._deviations

        return self._carried(rows, self.bridges.stratum_shares(rows), by_stratum).mean(axis=1)

    @once
    def _deviations(self) -> Floats:
        return self.ensemble.deviations_of(self.bridges.strata)

    def _carried(
        self, rows: Integers, shares: Floats, of: Callable[[PredictorBlock], Floats]
    ) -> Floats:
        """The neighbours' residuals from some form `of` the trend, in these shares."""
        history, total = self.history, np.zeros(shares.shape[1:])
        for side in self.bridges.sides(rows):
            there = self.bridges.known.rows[side, rows]
            trend = Predictive.at(self.ensemble, history.table.take(there)).mu.block(
                slice(0, len(rows))
            )
            ratio = np.sqrt(history.response.weights[there] / self.weights[rows])
            total += shares[side] * ratio[:, None] * (history.response.y[there, None] - of(trend))
        return total


@dataclass(frozen=True, eq=False)
class _LogSd:
    """The log of the sd that is left to a row of weight one."""

    ensemble: Ensemble
    bridges: Bridges

    @property
    def rows(self) -> Booleans:
        return np.ones(len(self.bridges.known.own), bool)

    def draws(self, rows: Integers) -> Floats:
        return np.log(self.ensemble.values["sigma"].T ** 2 * self.bridges.shares(rows)[2]) / 2

    def mean(self, rows: Integers) -> Floats:
        left = np.log(self.bridges.stratum_shares(rows)[2]).mean(axis=1)
        return np.log(self.ensemble.values["sigma"]).mean() + left / 2


@dataclass(frozen=True, eq=False)
class _Paths(Predictive):
    """A model whose draws of observations are correlated in time."""

    bridges: Bridges

    def draws(self, kind: str) -> Floats:
        if kind != "observation":
            return super().draws(kind)
        out, order = super().draws("link"), self.bridges.timeline.order
        by_row, sigma = out.reshape(self.mu.ensemble.count, -1).T, self.mu.ensemble.values["sigma"]
        for span in slices(len(order), WINDOW):
            rows = order[span]
            scale = sigma.T / np.sqrt(self.sizes["weights"][rows, None])
            by_row[rows] += scale * self.bridges.noise(rows)
        return out
