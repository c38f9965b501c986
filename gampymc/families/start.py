"""The sums over a response from which a family takes its starting values and default priors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gampymc.arrays import Floats
from gampymc.data.parts import MOST_GATHERED, InMemory, Parts, append
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.families.response import Response

if TYPE_CHECKING:
    from gampymc.families.family import Family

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


def constant_fit(family: Family, rows: Parts[Batch]) -> tuple[float, float, bool]:
    """The response's mean, the constant η that fits it beside any offsets, and whether there are.

    A mean that lies on the support's edge is moved by half an observation.
    """
    link, support, (mass, average, ends) = family.link, family.support, totals_of(rows)
    if average <= support.lower:
        average = support.lower + 0.5 / (mass + 1)
    elif average >= support.upper:
        average = support.upper - 0.5 / (mass + 1)
    elif link.name == "log" and average <= 0:
        average = rows.fold(lambda part: ResidualSums.of(part.response, 0.0)).spread
    if not ends.any():
        return average, link.apply(average), False
    # Under a link that can leave the support, one of the other two keeps every row inside.
    located = link.locate(average, *_weighted_offsets(rows, ends))
    lower, upper = family.location_bounds
    for candidate in (located, *(link.apply(average) - ends)):
        mean = link.inverse(candidate + ends)
        if lower <= mean.min() and mean.max() <= upper:
            return average, candidate, True
    raise GAMError(
        f"The offset runs from {ends[0]:g} to {ends[1]:g}, which takes the mean out of its "
        f"range under the {link.name} link. Use link={family.links[0]!r}."
    )


def totals_of(rows: Parts[Batch]) -> tuple[float, float, Floats]:
    """The sum of the weights, the weighted mean of y, and the least and greatest offset."""

    def sums(part: Batch) -> tuple[Floats, Floats]:
        weights, offset = part.response.weights, part.offset
        ends = np.array([-np.min(offset), np.max(offset)])
        return np.array([weights.sum(), (weights * part.response.y).sum()]), ends

    (mass, total), ends = rows.fold(sums, lambda a, b: (a[0] + b[0], np.maximum(a[1], b[1])))
    return float(mass), float(total / mass), ends * [-1, 1]


def _weighted_offsets(rows: Parts[Batch], ends: Floats) -> tuple[Floats, Floats]:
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
