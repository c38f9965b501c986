"""The shape of each row's draws: their moments and exact quantiles, with no sorting.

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

DEGREE = 12
"""The highest moment."""

_MOST_TRIALS = 24


class Shape(NamedTuple):
    """The moments (n, DEGREE + 1), from the zeroth, and quantiles (n, q) of standardised draws."""

    moments: Floats
    quantiles: Floats

    @classmethod
    def normal(cls, n: int, probabilities: Floats) -> "Shape":
        moments = np.zeros((n, DEGREE + 1))
        moments[:, ::2] = np.cumprod([1, *range(1, DEGREE, 2)])
        return cls(moments, np.tile(ndtri(probabilities), (n, 1)))


def shape_of_draws(draws: Floats, probabilities: Floats) -> tuple[Floats, Floats, Shape]:
    """The (n,) average and sd of (n, S) draws, and their shape."""
    average = draws.mean(axis=1)
    centred = draws - average[:, None]
    sd = np.sqrt(np.einsum("ij,ij->i", centred, centred) / draws.shape[1])
    centred /= np.where(sd > 0, sd, 1.0)[:, None]
    found = _of_draws(centred.astype(np.float32), probabilities, ndtri(probabilities))
    return average, sd, Shape(*np.split(found, [DEGREE + 1], axis=1))


def shape_of_sums(value: Floats, index: Integers, table: Singles, probabilities: Floats) -> Shape:
    """The shape of Σ_a value[i, a] · table[index[i, a]] for each row i, which must have sd 1."""
    found = _of_sums(value.astype(np.float32), index, table, probabilities, ndtri(probabilities))
    return Shape(*np.split(found, [DEGREE + 1], axis=1))


@njit(cache=True, nogil=True)
def _of_draws(draws: Singles, probabilities: Floats, scores: Floats) -> Floats:
    out = np.empty((len(draws), DEGREE + 1 + len(scores)))
    for i in range(len(draws)):
        _describe(draws[i], probabilities, scores, out[i])
    return out


@njit(cache=True, nogil=True, fastmath={"contract"})
def _of_sums(
    value: Singles, index: Integers, table: Singles, probabilities: Floats, scores: Floats
) -> Floats:
    n, width = value.shape
    out, draws = np.empty((n, DEGREE + 1 + len(scores))), np.empty(table.shape[1], np.float32)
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
    s3 = s4 = s5 = s6 = s7 = s8 = s9 = s10 = s11 = s12 = np.float32(0)  # these stay in registers
    for s in range(len(draws)):
        z = draws[s]
        z2 = z * z
        z3, z4 = z2 * z, z2 * z2
        z5, z6 = z4 * z, z4 * z2
        s3, s4, s5, s6, s7 = s3 + z3, s4 + z4, s5 + z5, s6 + z6, s7 + z6 * z
        s8, s9, s10 = s8 + z6 * z2, s9 + z6 * z3, s10 + z6 * z4
        s11, s12 = s11 + z6 * z5, s12 + z6 * z6
    out[:3] = 1.0, 0.0, 1.0
    for k, total in enumerate((s3, s4, s5, s6, s7, s8, s9, s10, s11, s12)):
        out[3 + k] = total / len(draws)
    for q in range(len(scores)):
        out[DEGREE + 1 + q] = _quantile(draws, probabilities[q], scores[q]) if s4 > 0 else 0.0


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
    """The smallest draw above `limit`, to within rounding.

    A minimum vectorises over integers but not over floats. Read as unsigned integers less one,
    the positive gaps sort as they should, and all the others come after them.
    """
    least = np.uint32(2**32 - 1)
    for s in range(len(draws)):
        least = min(least, np.uint32(np.float32(draws[s] - limit).view(np.uint32) - 1))
    return limit + np.uint32(least + 1).view(np.float32)
