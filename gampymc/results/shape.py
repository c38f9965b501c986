"""The shape of each row's draws: their moments and exact quantiles, with no sorting.

The draws are standardised and in single precision, so that one row's stay in the fastest cache.
A quantile is found by counting the draws below a trial value, which compiles to vector code.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from gampymc.arrays import Floats, Integers
from gampymc.jit import jit
from gampymc.results.tiles import TILE, Singles, sum_tile

DEGREE = 12
"""The highest moment."""

_BATCH = 128  # rows that share one reading of the tiles
_PATIENCE = 5  # guesses before ties are suspected
_MOST_TRIALS = 200  # more than bisection needs in single precision


class Shape(NamedTuple):
    """The moments (n, DEGREE + 1), from the zeroth, and quantiles (n, q) of standardised draws.

    Where the moments were not asked for, they are (n, 0).
    """

    moments: Floats
    quantiles: Floats

    @classmethod
    def empty(cls, n: int, probabilities: Floats, moments: bool) -> "Shape":
        return cls(np.empty((n, (DEGREE + 1) * moments)), np.empty((n, len(probabilities))))

    @classmethod
    def normal(cls, n: int, probabilities: Floats) -> "Shape":
        moments = np.zeros((n, DEGREE + 1))
        moments[:, ::2] = np.cumprod([1, *range(1, DEGREE, 2)])
        return cls(moments, np.tile(ndtri(probabilities), (n, 1)))


def shape_of_draws(
    draws: Floats, probabilities: Floats, moments: bool = True
) -> tuple[Floats, Floats, Shape]:
    """The (n,) average and sd of (n, S) draws, and their shape."""
    average = draws.mean(axis=1)
    centred = draws - average[:, None]
    sd = np.sqrt(np.einsum("ij,ij->i", centred, centred) / draws.shape[1])
    centred /= np.where(sd > 0, sd, 1.0)[:, None]
    shape, singles = Shape.empty(len(draws), probabilities, moments), centred.astype(np.float32)
    _describe(singles, draws.shape[1], probabilities, ndtri(probabilities), *shape)
    return average, sd, shape


def shape_of_sums(
    value: Floats, index: Integers, tiles: Singles, count: int, probabilities: Floats, moments: bool
) -> Shape:
    """The shape of Σ_a value[i, a] · table[index[i, a]] for each row i, which must have sd 1 or 0.

    `tiles` hold the table, which has `count` draws.
    """
    shape, singles = Shape.empty(len(value), probabilities, moments), value.astype(np.float32)
    _of_sums(singles, index, tiles, count, probabilities, ndtri(probabilities), *shape)
    return shape


@jit()
def _of_sums(
    value: Singles,
    index: Integers,
    tiles: Singles,
    count: int,
    probabilities: Floats,
    scores: Floats,
    moments: Floats,
    quantiles: Floats,
) -> None:
    sums = np.empty((_BATCH, len(tiles), TILE), np.float32)
    for start in range(0, len(value), _BATCH):
        rows = slice(start, start + _BATCH)
        values, indices = value[rows], index[rows]
        for k in range(len(tiles)):
            for i in range(len(values)):
                sum_tile(values, indices, tiles, sums, i, k)
        draws = sums.reshape(_BATCH, -1)
        _describe(draws, count, probabilities, scores, moments[rows], quantiles[rows])


@jit()
def _describe(
    draws: Singles,
    count: int,
    probabilities: Floats,
    scores: Floats,
    moments: Floats,
    quantiles: Floats,
) -> None:
    """Fill in `moments` and `quantiles` from the first `count` draws of each row."""
    for i in range(len(quantiles)):
        row = draws[i, :count]
        if moments.shape[1]:
            _moments(row, moments[i])
        for q in range(len(scores)):
            quantiles[i, q] = _quantile(row, probabilities[q], scores[q])


@jit(fastmath={"reassoc", "contract"})
def _moments(draws: Singles, out: Floats) -> None:
    s3 = s4 = s5 = s6 = s7 = s8 = s9 = s10 = s11 = s12 = np.float32(0)  # these stay in registers
    for s in range(len(draws)):
        z = draws[s]
        z2 = z * z
        z3, z4 = z2 * z, z2 * z2
        z5, z6 = z4 * z, z4 * z2
        s3, s4, s5, s6, s7 = s3 + z3, s4 + z4, s5 + z5, s6 + z6, s7 + z6 * z
        s8, s9, s10 = s8 + z6 * z2, s9 + z6 * z3, s10 + z6 * z4
        s11, s12 = s11 + z6 * z5, s12 + z6 * z6
    out[0], out[1], out[2] = 1.0, 0.0, 1.0
    for k, total in enumerate((s3, s4, s5, s6, s7, s8, s9, s10, s11, s12)):
        out[3 + k] = total / len(draws)


@jit()
def _quantile(draws: Singles, probability: float, score: float) -> float:
    """NumPy's default quantile, sought from the standard normal's, `score`."""
    position = probability * (len(draws) - 1)
    wanted = min(int(position) + 1, len(draws) - 1)  # the draws on the left of the quantile
    # The draws on either side of it are in [low, high]. No standardised draw lies beyond √S.
    high = np.float32(np.sqrt(len(draws)) + 1)
    low, guess, short, over = -high, score, 0, 0
    spacing = np.sqrt(2 * np.pi) * np.exp(score**2 / 2) / len(draws)
    for attempts in range(1, _MOST_TRIALS):
        below = above = trial = max(low, min(np.float32(guess), np.nextafter(high, low)))
        miss = wanted - _count_up_to(draws, trial)
        if miss == 0 or attempts > _PATIENCE:  # tied draws leave no value with the right count
            below, above = _neighbours(draws, trial)
        if miss == 0:
            return float(below + (position - wanted + 1) * (above - below))
        if miss > 0:
            low, short = above, miss
        else:
            high, over = below, -miss
        if not low < high:
            break
        if attempts > 2 * _PATIENCE:
            guess = float(low + high) / 2
        elif short and over:
            guess = float(low + (high - low) * short / (short + over))
        else:
            guess = float(trial) + miss * spacing * (1 + attempts // 3)
    return float(low)


@jit()
def _count_up_to(draws: Singles, limit: np.float32) -> int:
    count = np.int32(0)
    for s in range(len(draws)):
        count = np.int32(count + np.int32(draws[s] <= limit))
    return int(count)


@jit()
def _neighbours(draws: Singles, limit: np.float32) -> tuple[np.float32, np.float32]:
    """The largest draw up to `limit` and the smallest above it, to within rounding.

    A minimum vectorises over integers but not over floats. The least of the gaps is the smallest
    positive one if they are read as unsigned integers, and the smallest negative one if as signed.
    """
    left, right = np.uint32(2**32 - 1), np.int32(2**31 - 1)
    for s in range(len(draws)):
        gap = np.float32(limit - draws[s])
        left = min(left, np.float32(gap).view(np.uint32))
        right = min(right, np.float32(gap).view(np.int32))
    return limit - np.uint32(left).view(np.float32), limit - np.int32(right).view(np.float32)
