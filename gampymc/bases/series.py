"""Rows as series in time, and a first-order autoregression along them.

Two values of one series that lie a time d apart correlate by φ^d. With whole steps that is the
AR(1) process, and with uneven ones the Ornstein-Uhlenbeck process.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.bases.basis import column
from gampymc.data.expression import ArrayMapper
from gampymc.data.table import Table

TIED = 1e-9  # of a usual gap: times that are closer differ only by rounding

_WHOLE = 0.1  # of a step, which allows for the lengths of months, and for daylight saving
_COMMON = 0.1  # the share of the gaps that must be one step long
_LENGTH_SPREAD = 3.0  # so that the shortest gaps may be independent, or the longest not


class Neighbours(NamedTuple):
    """For n points in time, the nearest row of the same series before each, and after it.

    Attributes
    ----------
    rows, gaps : (2, n)
        Where there is no such row, the gap is infinite.
    own : (n,)
        The row at that very time, or −1.
    """

    rows: Integers
    gaps: Floats
    own: Integers


@dataclass(frozen=True, eq=False)
class Timeline:
    """Rows in the order of their series, and within each series of time.

    Attributes
    ----------
    order : (n,)
        The row at each place.
    series, times : (n,)
        The code of its series among the `levels`, and its time.
    """

    order: Integers
    series: Integers
    times: Floats
    levels: pd.Index

    @classmethod
    def of(cls, table: Table, time: ArrayMapper, by: ArrayMapper | None) -> Self:
        times, series, levels = column(table, time), np.zeros(len(table), int), pd.Index([0])
        if by is not None:
            factor = table.factor(by)
            series, levels = factor.codes.astype(int), factor.categories
        order = np.lexsort((times, series))
        return cls(order, series[order], times[order], levels)

    @cached_property
    def gaps(self) -> Floats:
        """The time since the place before, which is infinite where a series starts."""
        return np.where(np.diff(self.series, prepend=-1), np.inf, np.diff(self.times, prepend=0))

    @property
    def previous(self) -> Integers:
        """The row at the place before, or the place's own where a series starts."""
        return np.where(np.isfinite(self.gaps), np.roll(self.order, 1), self.order)

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """Values for the places, along the last axis, in the order of the rows."""
        out = np.empty_like(values)
        out[..., self.order] = values
        return out

    def neighbours(self, other: "Timeline", tied: float) -> Neighbours:
        """For each row of `other`. Times within `tied` of each other are the same."""
        series = self.levels.get_indexer(other.levels)[other.series]
        keys = series + 1j * other.times  # complex numbers sort by one part and then the other
        first, last = (np.searchsorted(self._keys, keys + 1j * side) for side in (-tied, tied))
        last += self._keys.take(last, mode="clip") == keys
        places = np.stack([first - 1, last])
        inside = places.clip(0, len(self.order) - 1)
        found = (places == inside) & (self.series[inside] == series)
        gaps = np.where(found, np.abs(self.times[inside] - other.times), np.inf)
        own = np.where(last > first, self.order.take(first, mode="clip"), -1)
        return Neighbours(*map(other.by_row, (self.order[inside], gaps, own)))

    @cached_property
    def _keys(self) -> np.ndarray:
        return self.series + 1j * self.times


@dataclass(frozen=True)
class Autoregression:
    """The correlation along `time`, within each level of `by`, as one parameter sets it.

    Attributes
    ----------
    variable : str
        The label, as the names of variables start with it.
    parameter : "corr", "step_corr" or "corrlen"
        The correlation one unit apart, or one `step` apart, or the time in which it falls to 1/e.
    step : float
        The usual gap.
    whole : bool
        Whether every gap is a whole number of steps, so that the correlation may be negative. Gaps
        that are nearly so, as those of a calendar are, count as those whole numbers.
    """

    label: str
    variable: str
    time: ArrayMapper
    by: ArrayMapper | None
    parameter: str
    step: float
    whole: bool

    @classmethod
    def over(cls, label: str, time: ArrayMapper, by: ArrayMapper | None, gaps: Floats) -> Self:
        """With the parameter that suits these gaps, whatever their unit."""
        short = np.quantile(gaps, _COMMON, method="lower")
        step = float(gaps[np.rint(gaps / short) == 1].mean())
        step = float(gaps.sum() / np.rint(gaps / step).sum())  # with less rounding error
        if not _whole(gaps / step):
            return cls(label, label, time, by, "corrlen", float(np.median(gaps)), False)
        if abs(step - 1) * gaps.sum() < _WHOLE and _whole(gaps):
            return cls(label, label, time, by, "corr", 1.0, True)
        return cls(label, label, time, by, "step_corr", step, True)

    def with_parameter(self, parameter: str, gaps: Floats) -> Self:
        """With the parameter "corr" or "corrlen", for which the user has stated a prior."""
        return replace(self, parameter=parameter, whole=parameter == "corr" and _whole(gaps))

    @property
    def name(self) -> str:
        """The parameter's variable."""
        return f"{self.variable}_{self.parameter}"

    @property
    def limits(self) -> tuple[float, float]:
        return (0.0, np.inf) if self.parameter == "corrlen" else (-1.0, 1.0)

    @property
    def default_prior(self) -> tuple[str, dict[str, float]]:
        """A distribution's name and arguments."""
        if self.parameter == "corrlen":
            return "LogNormal", {"mu": float(np.log(self.step)), "sigma": _LENGTH_SPREAD}
        return "Uniform", {"lower": -1.0, "upper": 1.0}

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]:
        return (self.time,) if self.by is None else (self.time, self.by)

    def timeline(self, table: Table) -> Timeline:
        return Timeline.of(table, self.time, self.by)

    def lags(self, gaps: Floats) -> Floats:
        """Gaps in the unit of the parameter, without their rounding errors."""
        lags = gaps / self.step if self.parameter == "step_corr" else gaps
        with np.errstate(invalid="ignore"):
            near = self.whole & (np.abs(lags - np.rint(lags)) < _WHOLE) & (lags > 0.5)
        return np.where(near, np.rint(lags), lags)

    def odd(self, lags: Floats) -> Booleans:
        """The lags at which a negative parameter gives a negative correlation."""
        return self.whole & (np.rint(np.nan_to_num(lags, posinf=0)) % 2 == 1)

    def correlation(self, value: Any, gaps: Floats, xp: Any = np) -> Any:
        """Across these gaps, for the parameter's values or their tensor, which broadcast."""
        lags = self.lags(gaps)
        linked, finite = np.isfinite(lags), np.where(np.isfinite(lags), lags, 1)
        if self.parameter == "corrlen":
            return linked * xp.exp(-finite / value)
        return linked * xp.where(self.odd(lags), xp.sign(value), 1) * abs(value) ** finite

    def per_unit(self, value: Any, xp: Any = np) -> Any:
        """The correlation one unit apart, with the sign of that between neighbours."""
        if self.parameter == "corrlen":
            return xp.exp(-1 / value)
        return xp.sign(value) * abs(value) ** (1 / self.step)


def _whole(lags: Floats) -> bool:
    lags = lags[np.isfinite(lags)]
    return bool((np.abs(lags - np.maximum(np.rint(lags), 1)) < _WHOLE).all())
