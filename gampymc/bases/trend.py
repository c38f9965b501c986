"""The trend of a grown curve, which it follows beyond its data in place of its last wiggle."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.bases.basis import Basis
from gampymc.bases.composite import Product, with_leaves
from gampymc.bases.knots import quantiles
from gampymc.bases.penalties import root_of, roughness
from gampymc.bases.spline import Spline
from gampymc.data.table import Table
from gampymc.parallel import slices

_ERRORS = 50


def with_trends(larger: Basis, first: Basis, edf: float) -> Basis:
    """The basis, with a trend of so many `edf` for each spline that has outgrown the `first`."""
    if isinstance(larger, Product) and isinstance(first, Product):
        pairs = zip(larger.parts, first.parts, strict=True)
        return Product(tuple(with_trends(part, before, edf) for part, before in pairs))
    if isinstance(larger, Spline) and not larger.period and larger.size > max(first.size, 4):
        return replace(larger, trend=_trend(larger, min(edf, first.size / 2)))
    return larger


def _trend(spline: Spline, edf: float) -> Floats:
    """`Spline.trend`, from the smoothing spline through the curve that has so many `edf`."""
    breaks = spline.breaks
    # Weights that fade towards the ends keep an unfinished last wave from tilting it.
    along = np.linspace(0, 1, 4 * len(breaks))
    taper = min(1.5 / edf, 0.5)
    inside = np.minimum(along, 1 - along) / taper
    weights = np.sin(np.pi / 2 * np.minimum(inside, 1)) ** 2
    rows = spline.at(quantiles(breaks, len(along))).dense()
    gram = rows.T * (weights / weights.sum()) @ rows
    prior = roughness(*spline.penalty_root(), gram)
    root, penalty = root_of(prior), prior.penalties.sum(axis=0)

    def kept(log_strength: float) -> Floats:
        return 1 / (1 + np.exp(log_strength) * penalty)

    strength = brentq(lambda log: kept(log).sum() - max(edf, 2.01), -100, 100)
    smoother = (root * kept(strength)) @ root.T @ gram

    def at(places: Floats, step: float) -> Floats:
        """What gives the curve's value and slope (places, 2, size)."""
        here, there = (spline.at(places + by).dense() for by in (0, step))
        return np.stack([here, (there - here) / step], axis=1)

    span = breaks[-1] - breaks[0]
    ends = np.vstack([at(breaks[:1], -span), at(breaks[-1:], span)]) @ smoother
    # Steps of the golden ratio keep in phase with no cycle.
    shares, lag = np.arange(1, _ERRORS + 1) * (np.sqrt(5) - 1) / 2 % 1, min(2 / edf, 0.5)
    now, before = (
        at(np.interp(each, np.linspace(0, 1, len(breaks)), breaks), 1e-6 * span)
        for each in (lag + (1 - lag) * shares, (1 - lag) * shares)
    )
    wiggles, turns = now[:, 0] - now[:, 0] @ smoother, (now[:, 1] - before[:, 1]) @ smoother
    wiggles += turns * span * taper / 2  # The weights hide a turn that began within the taper.
    return np.vstack([ends, np.stack([wiggles, turns], axis=1)])


@dataclass(frozen=True)
class TrendErrors:
    """How far a curve may stray from its trend beyond its data: as far as it did within them.

    Each draw of the `coefficients` takes one of the spline's past errors, or its negative.
    """

    table: Table
    basis: Basis
    spline: Spline
    coefficients: Floats
    rows: Booleans

    def draws(self, rows: Integers) -> Floats:
        assert self.spline.trend is not None
        table, (ends, errors) = self.table.take(rows), np.split(self.spline.trend, [2])
        plain, out = self.basis.rows(table).matrix(), np.empty((len(rows), len(self.coefficients)))
        for i, error in enumerate(errors):
            trend = ends + np.stack([error * [[1], [-1]], error])  # A turn leads outwards.
            astray = self._with_trend(trend)
            own = slice(i, None, len(errors))
            out[:, own] = (astray.rows(table).matrix() - plain) @ self.coefficients[own].T
        return out * (-1.0) ** (np.arange(out.shape[1]) // len(errors))

    def _with_trend(self, trend: Floats) -> Basis:
        new = replace(self.spline, trend=trend)
        return with_leaves(self.basis, lambda leaf: new if leaf is self.spline else leaf)

    def mean(self, rows: Integers) -> Floats:
        return np.zeros(len(rows))

    def variance(self, rows: Integers) -> Floats:
        return np.concatenate(
            [np.mean(self.draws(rows[s]) ** 2, 1) for s in slices(len(rows), 512)]
        )
