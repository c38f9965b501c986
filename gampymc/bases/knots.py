"""Where a basis puts its knots. Nothing here depends on the rows' order, origin or units."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter
from scipy.spatial.distance import cdist

from gampymc.arrays import Floats
from gampymc.bases.spline import Spline, wrap
from gampymc.data.expression import ArrayMapper
from gampymc.errors import GAMError

ROUNDING = 8 * np.finfo(float).eps
_SAME_PHASE = 1e-9

_EVEN_SHARE = 0.25  # of the knots, so that a sparse tail has some
_STRETCHES = 16
_WIDEST = 4.0  # times the median piece
_ORDINARY_SPACING = 2.0  # times wider or narrower than the median


def distinct_values(values: Floats, period: float | None = None) -> Floats:
    """The sorted values, or phases, without those that differ only by rounding."""
    slack = 0.0 if period is None else phase_slack(values, period)
    ordered = np.sort(values if period is None else wrap(values, values.min() - slack, period))
    return ordered[np.diff(ordered, prepend=-np.inf) > slack + ROUNDING * np.abs(ordered)]


def phase_slack(values: Floats, period: float) -> float:
    """How far apart two phases of these values may lie, and still be one."""
    return _SAME_PHASE * period + ROUNDING * np.abs(values).max()


def require_variation(label: str, input: ArrayMapper, values: Floats) -> None:
    """Refuse an input that takes one value."""
    if values.max() - values.min() <= ROUNDING * abs(values[0]):
        raise GAMError(
            f"{label} needs at least two distinct values of {input}, but it is always "
            f"{values[0]:g}. Leave the term out."
        )


def quantile_spline(
    input: ArrayMapper, distinct: Floats, size: int, period: float | None
) -> Spline:
    """At most `size` B-splines, with knots that follow the sorted distinct values.

    They are cubic, except that three values make a parabola and two a line. The knots are at
    quantiles of the values, mixed with a uniform distribution where there is no period.
    """
    if period:
        size = max(3, min(size, len(distinct)))
        closed = np.append(distinct, distinct[0] + period)
        return Spline.cyclic(input, quantiles(closed, size + 1)[:-1], period)
    size = min(size, len(distinct))
    degree = min(3, size - 1)
    marks = quantiles(distinct, min(len(distinct), 8 * size))
    even = min(_EVEN_SHARE, 1 - size / len(distinct))  # One function a value has none to spare.
    along = (marks - marks[0]) / (marks[-1] - marks[0])
    shares = (1 - even) * np.linspace(0, 1, len(marks)) + even * along
    breaks = np.interp(np.linspace(0, shares[-1], size - degree + 1), shares, marks)
    spline = Spline.clamped(input, breaks, degree)
    return replace(spline, stiffness=_stiffness(distinct, breaks)) if degree == 3 else spline


def parted_spline(input: ArrayMapper, distinct: Floats) -> Spline:
    """Three B-splines for each of the sorted distinct values, none of which reaches another.

    Ordered coefficients can then give any ordered values. With one function a value they cannot.
    """
    breaks = quantiles(distinct, 3 * len(distinct) - 2)
    return replace(Spline.clamped(input, breaks), stiffness=_stiffness(distinct, breaks, 1))


def without_gaps(spline: Spline) -> Spline:
    """The spline with its pieces cut down where they are far wider than its stiffness expects."""
    widths = np.diff(spline.breaks)
    spacing = np.ones(len(widths) + 1) if spline.stiffness is None else np.cbrt(spline.stiffness)
    most = _WIDEST * np.median(widths) * np.maximum(spacing[:-1], spacing[1:]).clip(1)
    closed = spline.breaks - np.append(0, (widths - most).clip(0).cumsum())
    return replace(Spline.clamped(spline.input, closed, spline.degree), stiffness=spline.stiffness)


def _stiffness(distinct: Floats, breaks: Floats, window: int = 5) -> Floats:
    """The penalty's weight at each break: the cube of how unusually far apart the values lie.

    The cube lets a curve bend equally often among any equal number of values, so it can be quick in
    the bulk of a skewed covariate and calm in its tail. Ordinary spacing has the weight one, and
    so has a lone gap or outlier, which the running median over a `window` of gaps passes over.
    """
    marks = quantiles(distinct, min(len(distinct), _STRETCHES + 1))
    gaps = np.diff(marks)
    widths = median_filter(gaps, size=window, mode="mirror")
    spacing = widths / np.median(widths)
    unusual = spacing / spacing.clip(1 / _ORDINARY_SPACING, _ORDINARY_SPACING)
    return np.exp(3 * np.interp(breaks, marks[:-1] + gaps / 2, np.log(unusual)))


class Cloud(NamedTuple):
    """(n, d) points that cover the rows, and for each axis, values spread as the rows' are."""

    points: Floats
    axes: Sequence[Floats]


def spread_points(cloud: Cloud, count: int) -> Floats:
    """At most `count` of the points, by farthest-point sampling (Gonzalez 1985).

    Distance counts ranks as well as values, so that outliers cannot draw all the knots away from
    the bulk of the data.
    """
    points, shares = cloud.points, np.linspace(0, 1, 21)
    marks = np.array([np.quantile(axis, shares) for axis in cloud.axes])
    extents = marks[:, -1] - marks[:, 0]
    bulk = np.where(marks[:, -2] > marks[:, 1], marks[:, -2] - marks[:, 1], extents)
    ranks = [
        np.interp(axis, mark, shares) * width / bulk.max()
        for axis, mark, width in zip(points.T, marks, bulk, strict=True)
    ]
    features = np.column_stack([(points - marks[:, 0]) / extents.max(), *ranks])
    # A slight tilt settles the ties that gridded data are full of, whatever the rounding.
    tilt = 1 + 1e-3 * features @ np.cos(np.arange(1.0, features.shape[1] + 1))
    chosen, gaps = [int(tilt.argmax())], np.full(len(points), np.inf)
    while len(chosen) < count:
        gaps = np.minimum(gaps, tilt * cdist(features[chosen[-1:]], features, "sqeuclidean")[0])
        if gaps.max() <= 1e-16:
            break
        chosen.append(int(gaps.argmax()))
    return points[chosen]


def quantiles(ordered: Floats, count: int) -> Floats:
    """`count` evenly spaced quantiles of sorted values, from the first to the last."""
    return np.interp(np.linspace(0, len(ordered) - 1, count), np.arange(len(ordered)), ordered)
