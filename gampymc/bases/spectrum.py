"""A score test for structure in the residuals that is finer than a basis can follow.

The residuals are summed in the cells of a fine grid, which stands for a much larger basis, and
turned by a cosine transform. Noise gives a flat spectrum; a missed pattern lifts a band or a peak.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.fft import dctn
from scipy.special import chdtrc, chdtri

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.bases.spline import intervals
from gampymc.jit import jit

FALSE_ALARMS = 0.005
"""A bound on the chance that pure noise fails the test."""

_FUNCTIONS_PER_HALF_WAVE = 2.5
_SLOWEST = 0.5  # In half-waves a function: a basis follows anything slower.


@dataclass(frozen=True)
class Axis:
    """One direction of the grid.

    Attributes
    ----------
    marks : (m,)
        Increasing values, from end to end. The stretches between them get equally many cells.
    functions : float
        How many functions the basis has along it.
    """

    marks: Floats
    functions: float


@dataclass(frozen=True)
class Grid:
    """`side` cells along each axis, for each of `groups` that have a function of their own."""

    axes: tuple[Axis, ...]
    groups: int
    side: int

    @classmethod
    def over(cls, axes: Sequence[Axis], groups: int, n_rows: int) -> "Grid":
        cells = min(2 * n_rows / (3 * groups), 1_024 if len(axes) == 1 else 8_192)
        return cls(tuple(axes), groups, max(2, int(cells ** (1 / len(axes)))))

    def tally(
        self, values: Sequence[Floats], groups: Integers | None, residuals: Floats, weights: Floats
    ) -> Floats:
        """Sums over some rows, which add up over others.

        The arguments are (n,): the values along each axis, any codes of groups from 0, and the
        residuals, each with a variance of about 1 / weight. The result is (cells + 1, 2): each
        cell's weighted sum and weight, and then the weighted sum of squares and the count of rows.
        """
        cell = np.zeros(len(residuals), np.int32) if groups is None else groups.astype(np.int32)
        for axis, own in zip(self.axes, values, strict=True):
            _refine(cell, own, axis.marks, self.side)
        return _tally(cell, residuals, weights, self.groups * self.side ** len(self.axes))


def shortfall(grid: Grid, tally: Floats, interaction_only: bool = False) -> Floats | None:
    """How many times more functions each axis needs, or None if the residuals look like noise.

    Each group is tested alone and with the others. With `interaction_only`, patterns that are
    constant along an axis are ignored.
    """
    dimensions, count, side = len(grid.axes), grid.groups, grid.side
    (sums, masses), (squares, rows) = tally[:-1].T, tally[-1]
    overdispersion = max(1.0, squares / max(rows, 1))
    scores = (sums / np.sqrt((masses + 1e-300) * overdispersion)).reshape(
        count, *[side] * dimensions
    )
    for along in range(1, dimensions + 1):  # Values that are few or clustered close ranks.
        used = scores.swapaxes(along, 0).reshape(side, -1).any(axis=1)
        if 0 < np.count_nonzero(used) < 0.6 * side:
            scores = scores.compress(used, along)

    power = dctn(scores, axes=range(1, dimensions + 1), norm="ortho").reshape(count, -1) ** 2
    filled = (scores.reshape(count, -1) != 0).sum(axis=1) / power.shape[1]
    functions = tuple(axis.functions for axis in grid.axes)
    tested, speeds, bands = _waves(scores.shape[1:], functions, interaction_only)
    found = _strongest(power[:, tested], speeds, bands, filled) if len(tested) else None
    if found is None:
        return None
    growth = np.maximum(_FUNCTIONS_PER_HALF_WAVE * found, 1)
    growth[found.argmax()] = max(growth.max(), 2 ** (1 / dimensions))
    return growth


@lru_cache(maxsize=8)  # The terms of a model mostly share them.
def _waves(
    shape: tuple[int, ...], functions: tuple[float, ...], interaction_only: bool
) -> tuple[Integers, Floats, Booleans]:
    """The m waves that are tested, their (m, d) speeds, and the (b, m) octaves along each axis."""
    waves = np.indices(shape).reshape(len(shape), -1).T
    speeds = waves / functions
    tested = (speeds.max(axis=1) >= _SLOWEST) & (waves.all(axis=1) | (not interaction_only))
    speeds = speeds[tested]
    half_octave = (2 * np.log2(speeds.max(axis=1) / _SLOWEST)).astype(int)
    starts = np.arange(half_octave.max(initial=1))[:, None]
    octaves = (half_octave == starts) | (half_octave == starts + 1)
    fastest = speeds.argmax(axis=1) == np.arange(len(shape))[:, None]
    return np.flatnonzero(tested), speeds, np.concatenate(fastest[:, None] & octaves)


def _strongest(power: Floats, speeds: Floats, bands: Booleans, filled: Floats) -> Floats | None:
    """The (d,) speed of the peak or octave that is furthest past its threshold, if any is.

    Empty cells make the power less variable than χ², so the thresholds err on the safe side.
    """
    peak_excess = power.max() / chdtri(1, FALSE_ALARMS / 2 / power.size)
    pooled = power
    if len(power) > 1:
        pooled, filled = np.vstack([power, power.sum(axis=0)]), np.append(filled, filled.sum())
    freedom = np.maximum(filled[:, None] * bands.sum(axis=1), 1)
    sums, chance = pooled @ bands.T, FALSE_ALARMS / 2 / freedom.size
    if peak_excess <= 1 and chdtrc(freedom, sums).min() >= chance:  # far quicker than `chdtri`
        return None
    excess = sums / chdtri(freedom, chance)
    if excess.max() <= peak_excess:
        return speeds[power.argmax() % len(speeds)]
    group, band = np.unravel_index(excess.argmax(), excess.shape)
    return np.average(speeds, 0, (pooled[group] * bands[band]) ** 2)


@jit(error_model="numpy")
def _refine(cell: Integers, values: Floats, marks: Floats, side: int) -> None:
    per_stretch = side / (len(marks) - 1)
    slopes = per_stretch / (marks[1:] - marks[:-1])
    found = intervals(marks, values)
    for i in range(len(values)):
        at = np.uint32(found[i])
        # The nudge keeps evenly spaced values off the cells' borders.
        position = at * per_stretch + (values[i] - marks[at]) * slopes[at] + 1e-4
        cell[i] = cell[i] * side + int(min(max(position, 0.0), side - 1.0))


@jit()
def _tally(cell: Integers, residuals: Floats, weights: Floats, count: int) -> Floats:
    sums = np.zeros((count + 1, 2))
    squares, rows = 0.0, 0
    for i in range(len(cell)):
        sums[np.uint32(cell[i]), 0] += weights[i] * residuals[i]
        sums[np.uint32(cell[i]), 1] += weights[i]
        squares += weights[i] * residuals[i] * residuals[i]
        rows += weights[i] > 0
    sums[count, 0], sums[count, 1] = squares, rows
    return sums
