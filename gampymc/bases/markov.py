"""A latent first-order autoregression, held exactly: one coefficient for each time that was seen.

Its precision is tridiagonal, since each value depends only on the one before it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.bases.bridges import Bridges
from gampymc.bases.field import Field, FieldShape
from gampymc.bases.rows import Rows
from gampymc.bases.series import Autoregression, Timeline
from gampymc.data.expression import ArrayMapper
from gampymc.data.table import Table


@dataclass(frozen=True, eq=False)
class Times:
    """The process' value at each of some times. At any other time the rows are zero.

    Attributes
    ----------
    series, times : (size,)
        Sorted by the code among the `levels`, and then by time.
    tied : float
        Times that are this close are the same.
    pinned : float, optional
        The length scale, if that is not a hyperparameter.
    per_unit : bool
        Whether the correlation one unit apart is reported.
    """

    process: Autoregression
    series: Integers
    times: Floats
    levels: tuple[Any, ...]
    tied: float
    pinned: float | None = None
    per_unit: bool = False
    names = None

    @property
    def size(self) -> int:
        return len(self.times)

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]:
        return self.process.inputs

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(np.arange(self.size), self.series, self.times, pd.Index(self.levels))

    def rows(self, table: Table) -> Rows:
        own = self.timeline.neighbours(self.process.timeline(table), self.tied).own[:, None]
        return Rows((own >= 0).astype(float), np.maximum(own, 0).astype(np.int32), self.size)

    def field(self, prior: tuple[str, dict[str, float]]) -> Field:
        """The coefficients' prior, with this default for the parameter.

        After a lag d the whitened value is (u − x^d u_before) / √(1 − x^2d).
        """
        process, linked = self.process, np.isfinite(self.timeline.gaps)
        lags, kinds = np.unique(process.lags(self.timeline.gaps[linked]), return_inverse=True)
        on_own = np.column_stack([0 * lags, 2 * lags, np.full(len(lags), -0.5)])
        powers = np.vstack([np.zeros(3), on_own, on_own + np.outer(lags, [1, 0, 0])])
        entries = np.column_stack([linked, np.ones(self.size, bool)])
        weight_of = np.zeros(entries.shape, int)
        weight_of[linked] = 1 + kinds[:, None] + [len(lags), 0]
        weight_of, values = weight_of[entries], np.broadcast_to([-1.0, 1.0], entries.shape)[entries]
        shape: FieldShape | None = FieldShape(process.parameter, process.limits, *prior)
        if self.pinned is not None:
            a, b, c = powers.T
            weights = np.exp(-a / self.pinned) * (-np.expm1(-b / self.pinned)) ** c
            values, weight_of, powers = values * weights[weight_of], 0 * weight_of, powers[:1]
            shape = None
        columns = (np.arange(self.size)[:, None] - [1, 0])[entries]
        starts = np.append(0, np.cumsum(1 + linked))
        constants = sparse.csr_array((values, columns, starts), (self.size, self.size))
        return Field(constants, weight_of, powers, shape)


@dataclass(frozen=True, eq=False)
class NewTimes:
    """What `Times` leaves out at its `rows`: the process, given its values on either side.

    Attributes
    ----------
    coefficients : (S, size)
    sd : (S,)
    """

    bridges: Bridges
    coefficients: Floats
    sd: Floats

    @property
    def rows(self) -> Booleans:
        return self.bridges.known.own < 0

    def draws(self, rows: Integers) -> Floats:
        ends = self.coefficients.T[self.bridges.known.rows[:, rows]]
        return (self.bridges.shares(rows)[:2] * ends).sum(0) + self.sd * self.bridges.noise(rows)

    def mean(self, rows: Integers) -> Floats:
        ends = self._averages[self.bridges.known.rows[:, rows]]
        return (self.bridges.stratum_shares(rows)[:2] * ends).sum(axis=0).mean(axis=1)

    @cached_property
    def _averages(self) -> Floats:
        return (self.bridges.strata @ self.coefficients).T
