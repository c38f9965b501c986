"""The sums over a response from which a family takes its starting values and default priors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gampymc.arrays import Floats
from gampymc.data.parts import MOST_GATHERED, InMemory, Parts, append
from gampymc.data.table import Table
from gampymc.families.response import Response

_OFFSET_BINS = 4096


@dataclass(frozen=True, eq=False)
class Batch(InMemory):
    """Some training rows, with their checked response and each predictor's offset: (n,), or 0."""

    table: Table
    response: Response
    offsets: dict[str, Floats | float]

    def __len__(self) -> int:
        return len(self.table)

    @property
    def offset(self) -> Floats | float:
        """That of the mean."""
        return self.offsets["mu"]


@dataclass(frozen=True)
class ResidualSums:
    """Sums over the residuals of a response from some rough means.

    Attributes
    ----------
    mass : float
        The sum of the weights.
    size, largest : float
        The largest |y|, and the largest |y − mean|.
    sums : (1 + k,)
        The weighted sums of (y − mean)², and of the k values that the family asks for.
    """

    n_rows: int
    mass: float
    size: float
    largest: float
    sums: Floats

    @classmethod
    def of(
        cls, response: Response, mean: Floats | float, asked: Sequence[Floats] = ()
    ) -> ResidualSums:
        y, weights = response.y, response.weights
        residual = y - mean
        size, largest = (float(max(each.max(), -each.min())) for each in (y, residual))
        sums = np.array([weights @ values for values in (residual**2, *asked)])
        return cls(len(y), float(weights.sum()), size, largest, sums)

    def __add__(self, other: ResidualSums) -> ResidualSums:
        return ResidualSums(
            self.n_rows + other.n_rows,
            self.mass + other.mass,
            max(self.size, other.size),
            max(self.largest, other.largest),
            self.sums + other.sums,
        )

    @property
    def weight(self) -> float:
        """The mean weight."""
        return self.mass / self.n_rows

    @property
    def averages(self) -> Floats:
        return self.sums / self.mass

    @property
    def spread(self) -> float:
        """The weighted rms of y − mean. If that is only rounding: the size of y, or else 1."""
        if self.largest <= 4 * np.spacing(self.size):
            return self.size or 1.0
        return float(np.sqrt(self.averages[0]))


def totals_of(rows: Parts[Batch]) -> tuple[float, float, Floats]:
    """The sum of the weights, the weighted mean of y, and the least and greatest offset."""

    def sums(part: Batch) -> tuple[Floats, Floats]:
        weights, offset = part.response.weights, part.offset
        ends = np.array([-np.min(offset), np.max(offset)])
        return np.array([weights.sum(), (weights * part.response.y).sum()]), ends

    (mass, total), ends = rows.fold(sums, lambda a, b: (a[0] + b[0], np.maximum(a[1], b[1])))
    return float(mass), float(total / mass), ends * [-1, 1]


def weighted_offsets(rows: Parts[Batch], ends: Floats) -> tuple[Floats, Floats]:
    """The offsets and their weights. Too many are replaced by their ends, and the means of bins."""
    if rows.n_rows <= MOST_GATHERED:
        both = rows.fold(lambda part: np.column_stack([part.offset, part.response.weights]), append)
        return both[:, 0], both[:, 1]
    low, width = ends[0], ends[1] - ends[0] or 1.0

    def sums(part: Batch) -> tuple[Floats, ...]:
        shares, weights = (part.offset - low) / width, part.response.weights
        bins = np.rint(shares * _OFFSET_BINS).astype(np.intp)
        return tuple(np.bincount(bins, w, _OFFSET_BINS + 1) for w in (weights, weights * shares))

    masses, totals = rows.fold(sums)
    means = low + width * totals[masses > 0] / masses[masses > 0]
    return np.append(means, ends), np.append(masses[masses > 0], [0, 0])
