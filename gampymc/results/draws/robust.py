"""The mean and sd of heavy-tailed draws, such that a few of the draws cannot decide them.

`tests/studies/point_prediction.py` compares the rule with others by held-out deviance.
"""

import numpy as np

from gampymc.arrays import Floats
from gampymc.jit import jit

TRIM = 50.0
"""A draw counts in full up to this many times the typical size, and not at all from twice that."""

_TRIM_SD = 20.0  # times the outer decile, so that the sd stays as wide as the interval
_MOST_TRIMMED = 0.1  # the share of trimmed draws at which the mean has become the median
_SORTED = 1000  # the draws that give the deciles: sorting more would take most of the time


def plain_band(draws: Floats, probabilities: Floats) -> Floats:
    """The mean, sd and quantiles (n, 2 + q) of (n, S) draws that are bounded."""
    return np.column_stack(
        [draws.mean(axis=1), draws.std(axis=1), _quantiles(draws, probabilities)]
    )


@np.errstate(all="ignore")
def robust_band(draws: Floats, probabilities: Floats, signed: bool = False) -> Floats:
    """The mean, sd and quantiles (n, 2 + q) of (n, S) draws that may have heavy tails.

    The mean is a trimmed one. It moves to the median as more is trimmed, and stays between the
    outer deciles. With nothing to trim, the mean and the sd are the plain ones. Unless the
    quantity is `signed`, a draw without the median's sign has crossed a pole, and is trimmed too.
    """
    thinned = draws[:, :: max(1, draws.shape[1] // _SORTED)]
    low, median, high = _quantiles(thinned, np.array([0.1, 0.5, 0.9])).T
    # Signed draws have a size even where their median is zero.
    typical = np.maximum(np.abs(median), np.minimum(np.abs(low), np.abs(high)))
    kept, mean, _ = _trimmed(draws, median, TRIM * typical, signed)
    trust = 1 - (1 - kept) / _MOST_TRIMMED
    mean = np.where(trust > 0, np.clip(median + trust * (mean - median), low, high), median)
    variance = _trimmed(draws, median, _TRIM_SD * np.maximum(np.abs(low), np.abs(high)), True)[2]
    sd = np.sqrt(np.where(np.isnan(variance), np.inf, variance))
    return np.column_stack([mean, sd, _quantiles(draws, probabilities)])


def _quantiles(draws: Floats, probabilities: Floats) -> Floats:
    """NumPy's default quantiles (n, q) of rows that may hold infinities."""
    ordered = np.sort(draws, axis=1) if len(probabilities) else draws
    position = probabilities * (draws.shape[1] - 1)
    below, above = (ordered[:, end(position).astype(int)] for end in (np.floor, np.ceil))
    return np.where(np.isfinite(above - below), below + position % 1 * (above - below), below)


@jit(fastmath={"reassoc", "contract"}, error_model="numpy")
def _trimmed(draws: Floats, centre: Floats, limit: Floats, signed: bool) -> Floats:
    """The share kept, mean and variance (3, n), with weights fading from `limit` to twice it."""
    out = np.empty((3, len(draws)))
    for i in range(len(draws)):
        count = first = second = 0.0
        row, middle, slope = draws[i], centre[i], 1 / max(limit[i], 1e-300)
        for s in range(len(row)):
            weight = 2 - abs(row[s]) * slope if signed or (row[s] < 0) == (middle < 0) else 0.0
            gap = row[s] - middle if weight > 0 else 0.0
            weight = min(weight, 1.0) if weight > 0 else 0.0
            count, first, second = count + weight, first + weight * gap, second + weight * gap**2
        shift = first / count
        out[:, i] = count / len(row), middle + shift, second / count - shift**2
    return out
