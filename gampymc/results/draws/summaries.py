"""Moments and exact quantiles of the draws at each of many rows.

`np.quantile` would make `predict_interval` twenty times slower. Here the draws are standardised and
in single precision, so that one row's stay in the fastest cache, and a quantile is found by
counting the draws below a trial value, which compiles to vector code.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from gampymc.arrays import Floats, Integers
from gampymc.jit import jit
from gampymc.linalg import simd

type Singles = NDArray[np.float32]

DEGREE = 12
"""The highest moment."""

NO_QUANTILES = np.empty(0)

TILE = simd.SINGLES  # the draws that are summed as one vector
_BATCH = 128  # rows that share one reading of the tiles
_PATIENCE = 5  # guesses before ties are suspected
_MOST_TRIALS = 200  # more than bisection needs in single precision
_CACHE_LINE = 64


class DrawSummary(NamedTuple):
    """The distribution of the draws at each of n rows.

    Attributes
    ----------
    mean, sd : (n,)
    moments : (n, DEGREE + 1), or (n, 0) if they were not asked for
        Of the standardised draws, from the zeroth.
    quantiles : (n, q)
    """

    mean: Floats
    sd: Floats
    moments: Floats
    quantiles: Floats

    @classmethod
    def normal(cls, mean: Floats, sd: Floats, probabilities: Floats) -> Self:
        moments = np.zeros((len(mean), DEGREE + 1))
        moments[:, ::2] = np.cumprod([1, *range(1, DEGREE, 2)])
        return cls(mean, sd, moments, mean[:, None] + sd[:, None] * ndtri(probabilities))

    @classmethod
    def of_draws(cls, draws: Floats, probabilities: Floats, moments: bool = True) -> Self:
        """From (n, S) draws."""
        (n, count), mean = draws.shape, draws.mean(axis=1)
        centred = draws - mean[:, None]
        sd = np.sqrt(np.einsum("ij,ij->i", centred, centred) / count)
        centred /= np.where(sd > 0, sd, 1.0)[:, None]
        powers, z = np.empty((n, (DEGREE + 1) * moments)), np.empty((n, len(probabilities)))
        _describe(centred.astype(np.float32), count, probabilities, ndtri(probabilities), powers, z)
        return cls(mean, sd, powers, mean[:, None] + sd[:, None] * z)

    @classmethod
    def of_sums(
        cls,
        mean: Floats,
        sd: Floats,
        value: Floats,
        index: Integers,
        tiles: Singles,
        count: int,
        probabilities: Floats,
        moments: bool,
    ) -> Self:
        """From the draws mean[i] + Σ_a value[i, a] · table[index[i, a]], whose `sd` is known.

        The table has `count` centred draws in each row, and is given `tiled`.
        """
        n, singles = len(mean), (value / np.where(sd > 0, sd, np.inf)[:, None]).astype(np.float32)
        powers, z = np.empty((n, (DEGREE + 1) * moments)), np.empty((n, len(probabilities)))
        _of_sums(singles, index, tiles, count, probabilities, ndtri(probabilities), powers, z)
        return cls(mean, sd, powers, mean[:, None] + sd[:, None] * z)


def tiled(pieces: Iterable[Floats], count: int, factors: Floats) -> Singles:
    """The rows of a (P, count) table times (P,) factors, as (tiles, P, 64), padded with zeros.

    The table comes in `pieces` of whole tiles.
    """
    size = -(-count // TILE) * len(factors) * TILE
    spare = np.zeros(size + _CACHE_LINE, np.float32)
    first = -spare.ctypes.data % _CACHE_LINE // spare.itemsize  # no vector straddles two lines
    out = spare[first : first + size].reshape(-1, len(factors), TILE)
    parts = (each[:, at : at + TILE] for each in pieces for at in range(0, each.shape[1], TILE))
    for tile, part in zip(out, parts, strict=True):
        tile[:, : part.shape[1]] = part * factors[:, None]
    return out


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
    """One tile of every coefficient fits in the fastest cache, so a batch of rows shares it."""
    draws, zeros = np.empty((_BATCH, len(tiles) * TILE), np.float32), np.zeros(TILE, np.float32)
    for start in range(0, len(value), _BATCH):
        rows = slice(start, start + _BATCH)
        values, indices = value[rows], index[rows]
        for k, tile in enumerate(tiles):
            for i in range(len(values)):
                total = simd.load(zeros, 0)
                for a in range(values.shape[1]):
                    column = simd.load(tile, indices[i, a] * TILE)
                    total = simd.plus(total, simd.scaled(values[i, a], column))
                simd.store(draws, (i * len(tiles) + k) * TILE, total)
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
