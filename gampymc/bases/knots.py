"""Where a basis puts its knots. Nothing here depends on the rows' order, origin or units."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gampymc.arrays import Floats, Integers
from gampymc.bases.spline import Spline, wrap
from gampymc.data.expression import ArrayMapper
from gampymc.errors import GAMError
from gampymc.jit import jit

LEAVE_OUT = "Leave the term out."

ROUNDING = 8 * np.finfo(float).eps
_SAME_PHASE = 1e-9

_EVEN_SHARE = 0.25  # of the knots, so that a sparse tail has some
_STRETCHES = 16
_ORDINARY_SPACING = 2.0  # times wider or narrower than the median


def distinct_values(values: Floats, period: float | None = None) -> Floats:
    """The sorted values, or phases, without those that differ only by rounding."""
    if period is None:
        return _thin(np.sort(values), 0.0)
    slack = phase_slack(values, period)
    return _thin(np.sort(wrap(values, values.min() - slack, period)), slack)


def phase_slack(values: Floats, period: float) -> float:
    """How far apart two phases of these values may lie, and still be one."""
    return _SAME_PHASE * period + ROUNDING * np.abs(values).max()


def require_variation(
    label: str | None, input: ArrayMapper, values: Floats, fix: str = LEAVE_OUT
) -> None:
    """Refuse an input that takes one value."""
    if values.max() - values.min() <= ROUNDING * abs(values[0]):
        raise GAMError(
            f"{label} needs at least two distinct values of {input}, but it is always "
            f"{values[0]:g}. {fix}"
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
    shares = (1 - even) * _up_to(1, len(marks)) + even * along
    breaks = np.interp(_up_to(shares[-1], size - degree + 1), shares, marks)
    spline = Spline.clamped(input, breaks, degree)
    return replace(spline, stiffness=_stiffness(distinct, breaks)) if degree == 3 else spline


def _stiffness(distinct: Floats, breaks: Floats) -> Floats:
    """The penalty's weight at each break: the cube of how unusually far apart the values lie.

    The cube lets a curve bend equally often among any equal number of values, so it can be quick in
    the bulk of a skewed covariate and calm in its tail. Ordinary spacing has the weight one, and
    so has a lone gap or outlier, which the running median passes over.
    """
    marks = quantiles(distinct, min(len(distinct), _STRETCHES + 1))
    gaps = marks[1:] - marks[:-1]
    mirrored = np.concatenate([gaps[2:0:-1], gaps, gaps[-2:-4:-1]])
    widths = np.sort(mirrored[np.arange(len(gaps))[:, None] + np.arange(5)])[:, 2]
    spacing = widths / quantiles(np.sort(widths), 3)[1]
    unusual = spacing / np.minimum(np.maximum(spacing, 1 / _ORDINARY_SPACING), _ORDINARY_SPACING)
    return np.exp(3 * np.interp(breaks, marks[:-1] + gaps / 2, np.log(unusual)))


class Cloud(NamedTuple):
    """(n, d) points that cover the rows, and for each axis, values spread as the rows' are."""

    points: Floats
    axes: Sequence[Floats]


def spread_points(cloud: Cloud, count: int) -> Floats:
    """At most `count` of the points, each as far as can be from those before it.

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
    return points[_farthest(features, tilt, count)]


def _up_to(stop: float, count: int) -> Floats:
    """`np.linspace` from zero, in a fifth of its time."""
    return np.arange(count) / (count - 1) * stop


@jit()
def quantiles(ordered: Floats, count: int) -> Floats:
    """`count` evenly spaced quantiles of sorted values, from the first to the last."""
    found, last = np.empty(count), len(ordered) - 1
    for i in range(count):
        below, beyond = divmod(i * last, count - 1)
        gap = ordered[min(below + 1, last)] - ordered[below]
        found[i] = ordered[below] + beyond / (count - 1) * gap
    return found


@jit()
def _thin(ordered: Floats, slack: float) -> Floats:
    count, last = 1, ordered[0]
    for value in ordered[1:]:
        ordered[count] = value
        count += value - last > slack + ROUNDING * abs(value)
        last = value
    return ordered[:count]


@jit()
def _farthest(features: Floats, tilt: Floats, count: int) -> Integers:
    chosen = np.empty(count, np.int64)
    gap = np.full(len(features), np.inf)
    best = int(np.argmax(tilt))
    for k in range(count):
        chosen[k] = best
        widest = 1e-16
        for i in range(len(features)):
            squared = 0.0
            for axis in range(features.shape[1]):
                squared += (features[i, axis] - features[chosen[k], axis]) ** 2
            gap[i] = min(gap[i], squared * tilt[i])
            if gap[i] > widest:
                widest, best = gap[i], i
        if best == chosen[k]:
            return chosen[: k + 1]
    return chosen
