"""A score test for structure in the residuals that is finer than a basis can follow.

The residuals are summed in the cells of a fine grid, which stands for a much larger basis, and
turned by a cosine transform. Noise gives a flat spectrum; a missed pattern lifts a band or a peak.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.fft import dctn
from scipy.special import chdtri

from gampymc.arrays import Floats, Integers
from gampymc.bases.spline import intervals

FALSE_ALARMS = 0.005
"""A bound on the chance that pure noise fails the test."""

_FUNCTIONS_PER_HALF_WAVE = 2.5
_SLOWEST = 0.5  # In half-waves a function: a basis follows anything slower.


@dataclass(frozen=True)
class Axis:
    """One direction of the grid.

    Attributes
    ----------
    values : (n,)
    marks : (m,)
        Increasing values, from end to end. The stretches between them get equally many cells.
    functions : float
        How many functions the basis has along it.
    """

    values: Floats
    marks: Floats
    functions: float


def shortfall(
    axes: list[Axis],
    residuals: Floats,
    weights: Floats,
    groups: Integers | None = None,
    interaction_only: bool = False,
) -> Floats | None:
    """How many times more functions each axis needs, or None if the residuals look like noise.

    Parameters
    ----------
    residuals : (n,)
    weights : (n,)
        A residual has a variance of about 1 / weight.
    groups : (n,), optional
        Codes from 0. Each group has its own function, and is tested alone and with the others.
    interaction_only : bool
        Whether to ignore patterns that are constant along an axis.
    """
    dimensions, count = len(axes), 1 if groups is None else int(groups.max()) + 1
    cells = min(2 * len(residuals) / (3 * count), 1_024 if dimensions == 1 else 8_192)
    side = max(2, int(cells ** (1 / dimensions)))
    cell = np.zeros(len(residuals), np.int32) if groups is None else groups.astype(np.int32)
    for axis in axes:
        _refine(cell, axis.values, axis.marks, side)
    scores = _scores(cell, residuals, weights, count * side**dimensions)
    scores = scores.reshape(count, *[side] * dimensions)
    for along in range(1, dimensions + 1):  # Values that are few or clustered close ranks.
        used = np.moveaxis(scores, along, 0).reshape(side, -1).any(axis=1)
        if 0 < used.mean() < 0.6:
            scores = scores.compress(used, along)

    power = dctn(scores, axes=range(1, dimensions + 1), norm="ortho").reshape(count, -1) ** 2
    filled = np.count_nonzero(scores.reshape(count, -1), axis=1) / power.shape[1]
    waves = np.indices(scores.shape[1:]).reshape(dimensions, -1).T
    speeds = waves / [axis.functions for axis in axes]
    tested = (speeds.max(axis=1) >= _SLOWEST) & (waves.all(axis=1) | (not interaction_only))
    if not tested.any():
        return None
    found = _strongest(power[:, tested], speeds[tested], filled)
    if found is None:
        return None
    growth = np.maximum(_FUNCTIONS_PER_HALF_WAVE * found, 1)
    growth[found.argmax()] = max(growth.max(), 2 ** (1 / dimensions))
    return growth


def _strongest(power: Floats, speeds: Floats, filled: Floats) -> Floats | None:
    """The (d,) speed of the peak or octave that is furthest past its threshold, if any is.

    Empty cells make the power less variable than χ², so the thresholds err on the safe side.
    """
    half_octave = (2 * np.log2(speeds.max(axis=1) / _SLOWEST)).astype(int)
    starts = np.arange(max(half_octave.max(), 1))[:, None]
    octaves = (half_octave == starts) | (half_octave == starts + 1)
    fastest = speeds.argmax(axis=1) == np.arange(speeds.shape[1])[:, None]
    bands = (fastest[:, None] & octaves).reshape(-1, len(speeds))
    peak_limit = chdtri(1, FALSE_ALARMS / 2 / power.size)
    group, peak = np.unravel_index(power.argmax(), power.shape)
    best, found = power[group, peak] / peak_limit, speeds[peak]

    if len(power) > 1:
        power, filled = np.vstack([power, power.sum(axis=0)]), np.append(filled, filled.sum())
    freedom = np.maximum(filled[:, None] * bands.sum(axis=1), 1)
    excess = power @ bands.T / chdtri(freedom, FALSE_ALARMS / 2 / freedom.size)
    if excess.max() > best:
        group, band = np.unravel_index(excess.argmax(), excess.shape)
        best, found = excess.max(), np.average(speeds, 0, (power[group] * bands[band]) ** 2)
    return found if best > 1 else None


@njit(cache=True, nogil=True, error_model="numpy")
def _refine(cell: Integers, values: Floats, marks: Floats, side: int) -> None:
    per_stretch = side / (len(marks) - 1)
    slopes = per_stretch / (marks[1:] - marks[:-1])
    found = intervals(marks, values)
    for i in range(len(values)):
        at = np.uint32(found[i])
        # The nudge keeps evenly spaced values off the cells' borders.
        position = at * per_stretch + (values[i] - marks[at]) * slopes[at] + 1e-4
        cell[i] = cell[i] * side + int(min(max(position, 0.0), side - 1.0))


@njit(cache=True, nogil=True)
def _scores(cell: Integers, residuals: Floats, weights: Floats, count: int) -> Floats:
    """Each cell's standardised sum, allowing for overdispersion. An empty cell has zero."""
    sums, masses = np.zeros(count), np.full(count, 1e-300)
    squares, rows = 0.0, 0
    for i in range(len(cell)):
        sums[np.uint32(cell[i])] += weights[i] * residuals[i]
        masses[np.uint32(cell[i])] += weights[i]
        squares += weights[i] * residuals[i] * residuals[i]
        rows += weights[i] > 0
    return sums / np.sqrt(masses * max(1.0, squares / max(rows, 1)))
