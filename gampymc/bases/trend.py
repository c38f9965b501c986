"""The trend of a grown curve, which it follows beyond its data in place of its last wiggle."""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from gampymc.arrays import Floats
from gampymc.bases.basis import Basis
from gampymc.bases.composite import Product
from gampymc.bases.knots import quantiles
from gampymc.bases.penalties import root_of, roughness
from gampymc.bases.spline import Spline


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
    inside = np.minimum(along, 1 - along) * max(edf / 1.5, 2)
    weights = np.sin(np.pi / 2 * np.minimum(inside, 1)) ** 2
    rows = spline.at(quantiles(breaks, len(along))).dense()
    gram = rows.T * (weights / weights.sum()) @ rows
    prior = roughness(*spline.penalty_root(), gram)
    root, penalty = root_of(prior), prior.penalties.sum(axis=0)

    def kept(log_strength: float) -> Floats:
        return 1 / (1 + np.exp(log_strength) * penalty)

    strength = brentq(lambda log: kept(log).sum() - max(edf, 2.01), -100, 100)
    smoother = (root * kept(strength)) @ root.T @ gram
    span = breaks[-1] - breaks[0]
    ends, further = (spline.at(breaks[[0, -1]] + [-by, by]).dense() for by in (0, span))
    return np.stack([ends, (further - ends) / [[-span], [span]]], axis=1) @ smoother
