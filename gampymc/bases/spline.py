"""B-splines on any knots: their rows, and the prior that penalises their curvature."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import hilbert, null_space

from gampymc.arrays import Floats, Integers
from gampymc.bases.basis import column
from gampymc.bases.plain import OneInput
from gampymc.bases.rows import Rows
from gampymc.data.expression import ArrayMapper
from gampymc.data.table import Table
from gampymc.jit import jit, kernel


@dataclass(frozen=True)
class Spline(OneInput):
    """B-splines, held as one polynomial for each interval and function.

    Attributes
    ----------
    knots : (intervals + 1 + 2 degree,)
        The breaks between intervals, and `degree` more knots at each end.
    pieces : (intervals + 2, degree + 1, degree + 1)
        For each interval, the coefficients of its non-zero functions in rising powers of the
        position within it, from 0 to 1. The first and the last piece lie beyond the breaks.
    period : float, optional
        With one, the breaks span one period and the functions repeat.
    stiffness : (intervals + 1,), optional
        For a cubic with no period, the weight of f″² in the penalty at each break. One by default.
    trend : (2 + errors, 2, size), optional
        What gives the value and the slope of the curve's trend at each end, from the coefficients;
        and then, at some places within, the curve's distance from the trend and the trend's turn.
        With one, the curve passes into that line beyond its breaks, and not into its tangent.
    """

    knots: Floats
    pieces: Floats
    period: float | None = None
    stiffness: Floats | None = None
    trend: Floats | None = None

    @classmethod
    def on_knots(
        cls, input: ArrayMapper, knots: Floats, degree: int, extrapolate: bool = True
    ) -> "Spline":
        """B-splines that go on as straight lines beyond the breaks, or else are zero there."""
        inside = _polynomials(knots, degree)
        pieces = np.zeros((len(inside) + 2, degree + 1, degree + 1))
        pieces[1:-1] = inside
        if extrapolate:
            pieces[0, :, :2] = inside[0, :, :2]
            pieces[-1, :, 0] = inside[-1].sum(axis=1)
            pieces[-1, :, 1:2] = inside[-1] @ np.arange(degree + 1.0)[:, None]
        return cls(input, knots, pieces)

    @classmethod
    def clamped(cls, input: ArrayMapper, breaks: Floats, degree: int = 3) -> "Spline":
        """B-splines whose end knots are repeated."""
        knots = np.concatenate([[breaks[0]] * degree, breaks, [breaks[-1]] * degree])
        return cls.on_knots(input, knots, degree)

    @classmethod
    def cyclic(cls, input: ArrayMapper, breaks: Floats, period: float) -> "Spline":
        """Cubic B-splines, one for each of `breaks`, which lie within one period."""
        turns, which = np.divmod(np.arange(-3, len(breaks) + 4), len(breaks))
        knots = breaks[which] + turns * period
        return cls(input, knots, cls.on_knots(input, knots, 3).pieces, period)

    @property
    def degree(self) -> int:
        return self.pieces.shape[1] - 1

    @property
    def breaks(self) -> Floats:
        return self.knots[self.degree : len(self.knots) - self.degree]

    @property
    def size(self) -> int:
        return len(self.pieces) - 2 + (0 if self.period else self.degree)

    def rows(self, table: Table) -> Rows:
        return self.at(column(table, self.input))

    def at(self, values: Floats) -> Rows:
        """The functions at (n,) values of the input."""
        if self.period:
            values = wrap(values, self.breaks[0], self.period)
        values, order = np.require(values, float, ["C", "W"]), self.degree + 1
        value, index = np.empty((len(values), order)), np.empty((len(values), order), np.int32)
        found, width = intervals(self.breaks, values), (0,) * order
        _evaluate(values, found, self.breaks, self.pieces, self.size, width, value, index)
        rows = Rows(value, index, self.size)
        return rows if self.trend is None else self._along_trend(self.trend, values, rows)

    def _along_trend(self, trend: Floats, values: Floats, tangents: Rows) -> Rows:
        """The rows, with those beyond the breaks fading from the tangent into the trend."""
        breaks, upper = self.breaks, values > self.breaks[-1]
        beyond = values - np.clip(values, breaks[0], breaks[-1])
        fade = np.where(upper, breaks[-1] - breaks[-3], breaks[2] - breaks[0])
        out = np.flatnonzero(np.abs(beyond) > 1e-8 * fade)
        if not len(out):
            return tangents
        rows, (value, slope) = tangents.dense(), trend[upper[out].astype(int)].swapaxes(0, 1)
        share = np.exp(-((beyond / fade)[out, None] ** 2))
        rows[out] = share * rows[out] + (1 - share) * (value + beyond[out, None] * slope)
        return Rows(rows, None, self.size)

    def penalty_root(self, order: int = 2) -> tuple[Floats, Floats]:
        """The prior ∝ exp(−½ ∫ stiffness · f″²), with the breaks' span as the unit of length.

        Another `order` puts that derivative in place of f″.
        The penalty is never formed, since uneven knots make it too ill-conditioned to decompose.
        The jumps in the control polygon's slope have a well-conditioned covariance, and two
        running sums turn them into coefficients. Below degree 2 the jumps stand in for f″.

        Returns
        -------
        lines : (size, 0 or order − 1)
            The coefficients of a sloping line, and any other power that costs nothing. A cycle has
            none.
        root : (size, r)
            A root of the covariance, up to lines and constants.
        """
        size, order = self.size, min(order, max(self.degree, 2))
        root = self._jumps(order)
        if self.period:
            root = root @ null_space(root.sum(axis=0, keepdims=True))
            for lower in range(order - 1, 0, -1):
                steps, slopes = self._steps(lower)[:size], _running_sum(root[:-1])
                root = steps[:, None] * (slopes - steps @ slopes / steps.sum())
            return np.empty((size, 0)), _running_sum(root[:-1])
        if self.stiffness is not None:
            at = np.linspace(0, len(self.stiffness) - 1, len(root))
            weights = np.interp(at, np.arange(len(self.stiffness)), self.stiffness)
            root /= np.sqrt(weights ** ((2 * order - 1) / 3))[:, None]
        lines = np.empty((len(root), 0))
        for lower in range(order - 1, 0, -1):
            steps = self._steps(lower)[:, None]
            root, lines = (
                steps * _running_sum(root),
                np.hstack([steps, steps * _running_sum(lines)]),
            )
        return _running_sum(lines), _running_sum(root)

    @property
    def _gaps(self) -> Floats:
        return np.diff(self.knots) / (self.breaks[-1] - self.breaks[0])

    def _steps(self, order: int) -> Floats:
        """What turns this derivative's coefficients into differences of the next lower one's."""
        gaps, width = self._gaps, self.degree - order + 1
        if self.degree == 0:
            return (gaps[1:] + gaps[:-1]) / 2
        return np.convolve(gaps[order:-order], np.ones(width) / width, "valid")

    def _jumps(self, order: int) -> Floats:
        """A root of the covariance of those differences: a derivative is a lower spline."""
        if self.degree < order:
            steps = self._steps(1)
            return np.diag(np.sqrt((steps[1:] + steps[:-1]) / 2))
        count = self.size if self.period else self.size - order
        pieces = _polynomials(self.knots[order:-order], self.degree - order)
        mass = _mass(pieces, self._gaps[self.degree : -self.degree], count)
        scale = np.sqrt(np.diag(mass))
        inverse = np.linalg.inv(np.linalg.cholesky(mass / scale / scale[:, None]))
        return (self._steps(order)[:count] / scale)[:, None] * inverse.T


def wrap(values: Floats, start: float, period: float) -> Floats:
    """The values, moved by whole periods to lie in the one that begins at `start`."""
    return values - period * np.floor((values - start) / period)


def _running_sum(steps: Floats) -> Floats:
    """Rows whose differences are `steps`. The middle one is zero, so long tails cancel nothing."""
    middle = len(steps) // 2
    total = np.zeros((len(steps) + 1, steps.shape[1]))
    total[middle + 1 :] = steps[middle:].cumsum(axis=0)
    total[:middle] = -steps[:middle][::-1].cumsum(axis=0)[::-1]
    return total


def _polynomials(knots: Floats, degree: int) -> Floats:
    """The Cox-de Boor recursion, carried out on each interval's polynomials."""
    pieces = np.zeros((len(knots) - 2 * degree - 1, degree + 1, degree + 1))
    near = knots[np.arange(len(pieces))[:, None, None] + np.arange(2 * degree + 2)[:, None]]
    start, end = near[:, degree, None], near[:, degree + 1, None]
    pieces[:, 0, 0] = 1.0
    for d in range(1, degree + 1):
        low, high = near[:, degree + 1 - d : degree + 1], near[:, degree + 1 : degree + 1 + d]
        share, raised = pieces[:, :d] / (high - low), np.zeros((len(pieces), d, degree + 1))
        raised[..., 1:] = (end - start) * share[..., :-1]
        pieces[:, :d] = share * (high - start) - raised
        pieces[:, 1 : d + 1] += share * (start - low) + raised
    return pieces


def _mass(pieces: Floats, widths: Floats, size: int) -> Floats:
    """The integral of the product of each pair of B-splines."""
    mass, order = np.zeros((size, size)), pieces.shape[1]
    own = sliding_window_view(np.arange(len(pieces) + order - 1) % size, order)
    areas = widths[:, None, None] * pieces @ hilbert(order) @ pieces.mT
    np.add.at(mass, (own[:, :, None], own[:, None, :]), areas)
    return mass


def intervals(breaks: Floats, values: Floats) -> Integers:
    """The interval that holds each value, or the nearest one."""
    inner = breaks[1:-1]
    if len(inner) > 256:
        return np.searchsorted(inner, values, side="right")
    found = np.zeros(len(values), np.int64)
    _count_passed(inner, np.require(values, float, ["C", "W"]), found)
    return found


@kernel
def _count_passed(edges: Floats, values: Floats, out: Integers) -> None:
    """Counting beats bisection: it runs on vectors, and has no branch to mispredict."""
    for start in range(0, len(values), 512):
        counts, chunk = out[start : start + 512], values[start : start + 512]
        for edge in edges:
            for i in range(len(chunk)):
                counts[i] += chunk[i] >= edge


@jit()  # reordered sums would take twice as long
def _evaluate(
    values: Floats,
    found: Integers,
    breaks: Floats,
    pieces: Floats,
    size: int,
    width: tuple[int, ...],
    value: Floats,
    index: Integers,
) -> None:
    order = len(width)  # A tuple's length is known when compiling, so the inner loops unroll.
    for i in range(len(values)):
        at = found[i]
        low, high = breaks[np.uint32(at)], breaks[np.uint32(at + 1)]
        above = values[i] > high
        piece = np.uint32(at + 1 + above - (values[i] < low))
        position = (values[i] - (high if above else low)) / (high - low)
        for j in range(order):
            total = pieces[piece, j, order - 1]
            for power in range(order - 2, -1, -1):
                total = total * position + pieces[piece, j, power]
            value[i, j] = total
            index[i, j] = at + j - size * (at + j >= size)
