"""Where the values of inputs lie: all of them if they are few, and otherwise a sketch.

A sketch is exact in what it counts, so it is the same however the rows are ordered or cut, and
it follows any shift or change of units.
"""

import numpy as np
import pandas as pd

from gampymc.arrays import Floats, Integers
from gampymc.bases.basis import column, points
from gampymc.bases.knots import ROUNDING, Cloud, distinct_values, phase_slack, quantiles
from gampymc.bases.spline import wrap
from gampymc.data.expression import ArrayMapper
from gampymc.data.parts import MOST_GATHERED, Parts, append
from gampymc.data.table import Table
from gampymc.jit import jit

_BINS = 2**14
_HEAVY = 1 / 128  # A bin with more than this share of the values is divided again,
_ROUNDS = 4  # in up to so many passes.
_QUANTILES = 2**13 + 1
_CELLS = 2**16


def distinct_of(rows: Parts[Table], input: ArrayMapper, period: float | None = None) -> Floats:
    """An input's sorted distinct values or phases, or evenly spaced quantiles of too many.

    The quantiles come from bins, each with its count and its own least and greatest value. A
    value that has a bin to itself counts once, and crowded bins are divided until it has.
    """
    if rows.n_rows <= MOST_GATHERED:
        return distinct_values(rows.fold(lambda table: column(table, input), append), period)
    seen = column(rows.sample, input)
    low, high, slack = seen.min(), seen.max(), 0.0
    if period:
        slack = phase_slack(seen, period)
        low, high = low - slack, low - slack + period

    def binned(table: Table, *cells: np.ndarray) -> Floats:
        values = column(table, input)
        return _bin(wrap(values, low, period) if period else values, *cells)

    whole = np.array([low]), np.array([high]), np.array([0, _BINS])
    few, bins = rows.fold(
        lambda table: (_few(column(table, input)), binned(table, *whole)),
        lambda a, b: (_both(a[0], b[0]), _merged(a[1], b[1])),
    )
    if few is not None:
        return distinct_values(few, period)
    for remaining in reversed(range(_ROUNDS)):
        counts, lows, highs = bins[bins[:, 0] > 0].T.copy()
        counts[highs - lows <= slack + ROUNDING * np.abs(highs)] = 1
        shares = counts / counts.sum()
        if not remaining or not (shares[counts > 1] > _HEAVY).any():
            break
        firsts = np.append(0, np.ceil(_BINS * shares).cumsum()).astype(np.int64)
        cells = lows, highs, firsts
        bins = rows.fold(lambda table, cells=cells: binned(table, *cells), _merged)  # type: ignore[misc]
    last = counts.cumsum() - 1
    ranks, ends = np.column_stack([last - counts + 1, last]), np.column_stack([lows, highs])
    wanted = np.linspace(0, last[-1], min(_QUANTILES, int(last[-1]) + 1))
    return distinct_values(np.interp(wanted, ranks.ravel(), ends.ravel()), period)


def points_of(rows: Parts[Table], inputs: tuple[ArrayMapper, ...]) -> Cloud:
    """The values of some inputs; of too many rows, one in each cell of a fine grid.

    Half of the grid's lines are evenly spaced, and half follow the values. The points that are
    kept include both ends of each input.
    """
    if rows.n_rows <= MOST_GATHERED:
        every = rows.fold(lambda table: points(table, inputs), append)
        return Cloud(every, list(every.T))
    axes = list(rows.each(distinct_of, inputs))
    half = max(1, int(_CELLS ** (1 / len(inputs))) // 2)
    low, extent = np.array([(axis[0], axis[-1] - axis[0]) for axis in axes]).T
    # An irrational share keeps the lines off evenly spaced values, and the tilt settles ties.
    shares = (np.arange(half) + np.sqrt(0.2)) / half
    lines = [np.interp(shares, np.linspace(0, 1, half + 1), quantiles(a, half + 1)) for a in axes]
    lines = [
        np.union1d(*pair) for pair in zip(lines, (low + extent * shares[:, None]).T, strict=True)
    ]
    tilt = np.cos(np.arange(1.0, len(inputs) + 1)) / extent

    def thinned(at: Floats) -> Floats:
        height, cell, ends = (at - low) @ tilt, np.zeros(len(at), np.int64), []
        for values, own in zip(at.T, lines, strict=True):
            cell = cell * (len(own) + 1) + np.searchsorted(own, values)
            for end in (values.min(), values.max()):
                ends.append(np.where(values == end, height, -np.inf).argmax())
        highest = pd.Series(height).groupby(cell, sort=False).idxmax()
        return np.unique(at[np.append(highest, ends)], axis=0)

    kept = rows.fold(
        lambda table: thinned(points(table, inputs)), lambda a, b: thinned(append(a, b))
    )
    return Cloud(kept, axes)


def _few(values: Floats) -> Floats | None:
    """The distinct values, or None if they are too many. The first rows often show that."""
    head = np.unique(values[: MOST_GATHERED + MOST_GATHERED // 8])
    found = head if len(head) > MOST_GATHERED else np.unique(values)
    return None if len(found) > MOST_GATHERED else found


def _both(first: Floats | None, second: Floats | None) -> Floats | None:
    return None if first is None or second is None else _few(append(first, second))


def _merged(a: Floats, b: Floats) -> Floats:
    return np.column_stack(
        [a[:, 0] + b[:, 0], np.fmin(a[:, 1], b[:, 1]), np.fmax(a[:, 2], b[:, 2])]
    )


@jit(error_model="numpy")
def _bin(values: Floats, lows: Floats, highs: Floats, firsts: Integers) -> Floats:
    """Each bin's count, least and greatest value. Cell i is cut evenly, from bin `firsts[i]`."""
    bins = np.zeros((firsts[-1], 3))
    bins[:, 1], bins[:, 2] = np.inf, -np.inf
    sizes, widths = firsts[1:] - firsts[:-1], np.where(highs > lows, highs - lows, 1.0)
    for value in values:
        i = max(np.searchsorted(lows, value, side="right") - 1, 0) if len(lows) > 1 else 0
        within = min(max((value - lows[i]) / widths[i] * sizes[i], 0.0), sizes[i] - 1.0)
        at = np.uint32(firsts[i] + int(within))
        bins[at, 0] += 1
        bins[at, 1], bins[at, 2] = min(bins[at, 1], value), max(bins[at, 2], value)
    return bins
