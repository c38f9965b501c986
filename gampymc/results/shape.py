"""The shape of each row's draws: skewness, kurtosis and exact quantiles, with no sorting.

The draws are standardised and in single precision, so that one row's stay in the fastest cache.
A quantile is found by counting the draws below a trial value, which compiles to vector code.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.special import ndtri

from gampymc.arrays import Floats, Integers

type Singles = NDArray[np.float32]

_MOST_TRIALS = 24
_LARGEST = np.iinfo(np.int32).max


class Shape(NamedTuple):
    """Of n rows' draws: (n,) third and fourth moments, and (n, q) quantiles, all standardised."""

    skewness: Floats
    kurtosis: Floats
    quantiles: Floats


def shape_of_draws(draws: Floats, probabilities: Floats) -> tuple[Floats, Floats, Shape]:
    """The (n,) average and sd of (n, S) draws, and their shape."""
    average = draws.mean(axis=1)
    centred = draws - average[:, None]
    sd = np.sqrt(np.einsum("ij,ij->i", centred, centred) / draws.shape[1])
    centred /= np.where(sd > 0, sd, 1.0)[:, None]
    found = _of_draws(centred.astype(np.float32), probabilities, ndtri(probabilities))
    return average, sd, Shape(found[:, 0], found[:, 1], found[:, 2:])


def shape_of_sums(value: Floats, index: Integers, table: Singles, probabilities: Floats) -> Shape:
    """The shape of Σ_a value[i, a] · table[index[i, a]] for each row i, which must have sd 1."""
    found = _of_sums(value.astype(np.float32), index, table, probabilities, ndtri(probabilities))
    return Shape(found[:, 0], found[:, 1], found[:, 2:])


@njit(cache=True, nogil=True)
def _of_draws(draws: Singles, probabilities: Floats, scores: Floats) -> Floats:
    out = np.empty((len(draws), 2 + len(scores)))
    for i in range(len(draws)):
        _describe(draws[i], probabilities, scores, out[i])
    return out


@njit(cache=True, nogil=True, fastmath={"contract"})
def _of_sums(
    value: Singles, index: Integers, table: Singles, probabilities: Floats, scores: Floats
) -> Floats:
    n, width = value.shape
    out, draws = np.empty((n, 2 + len(scores))), np.empty(table.shape[1], np.float32)
    for i in range(n):
        draws[:] = 0
        for a in range(0, width - 3, 4):
            v0, v1, v2, v3 = value[i, a], value[i, a + 1], value[i, a + 2], value[i, a + 3]
            t0, t1 = table[index[i, a]], table[index[i, a + 1]]
            t2, t3 = table[index[i, a + 2]], table[index[i, a + 3]]
            for s in range(len(draws)):
                draws[s] += v0 * t0[s] + v1 * t1[s] + v2 * t2[s] + v3 * t3[s]
        for a in range(width - width % 4, width):
            v0, t0 = value[i, a], table[index[i, a]]
            for s in range(len(draws)):
                draws[s] += v0 * t0[s]
        _describe(draws, probabilities, scores, out[i])
    return out


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _describe(draws: Singles, probabilities: Floats, scores: Floats, out: Floats) -> None:
    third, fourth = np.float32(0), np.float32(0)
    for s in range(len(draws)):
        square = draws[s] * draws[s]
        third += square * draws[s]
        fourth += square * square
    out[:2] = third / len(draws), fourth / len(draws)
    for q in range(len(scores)):
        out[2 + q] = _quantile(draws, probabilities[q], scores[q]) if fourth > 0 else 0.0


@njit(cache=True, nogil=True)
def _quantile(draws: Singles, probability: float, score: float) -> float:
    """NumPy's default quantile, sought from the standard normal's, `score`."""
    position = probability * (len(draws) - 1)
    rank = int(position)
    # No standardised draw lies beyond √S. At most `rank` draws are up to `low`, and more to `high`.
    high = np.float32(np.sqrt(len(draws)) + 1)
    low, trial = -high, np.float32(score)
    spacing = np.sqrt(2 * np.pi) * np.exp(score**2 / 2) / len(draws)
    for attempt in range(_MOST_TRIALS):
        count = _count_up_to(draws, trial)
        if count <= rank:
            low = trial
        else:
            high = trial
        if rank - 1 <= count <= rank:
            break
        trial = np.float32(trial + (rank - 0.5 - count) * spacing * (1 + attempt // 3))
        if not low < trial < high:
            trial = np.float32((low + high) / 2)
    while True:
        low = _next_above(draws, low)
        count = _count_up_to(draws, low)
        if count > rank:
            break
    if count > rank + 1 or count == len(draws):
        return float(low)
    return float(low + (position - rank) * (_next_above(draws, low) - low))


@njit(cache=True, nogil=True)
def _count_up_to(draws: Singles, limit: np.float32) -> int:
    count = np.int32(0)
    for s in range(len(draws)):
        count = np.int32(count + np.int32(draws[s] <= limit))
    return int(count)


@njit(cache=True, nogil=True)
def _next_above(draws: Singles, limit: np.float32) -> np.float32:
    """The smallest draw above `limit`. A minimum vectorises over integers, but not over floats."""
    bits, least = draws.view(np.int32), np.int32(_LARGEST)
    for s in range(len(draws)):
        least = min(least, _ordered(bits[s]) if draws[s] > limit else np.int32(_LARGEST))
    return np.int32(_ordered(least)).view(np.float32)


@njit(cache=True, nogil=True)
def _ordered(bits: np.int32) -> np.int32:
    """Map a float's bits to an integer that sorts as the float does, or back."""
    return np.int32(bits ^ ((bits >> 31) & _LARGEST))
