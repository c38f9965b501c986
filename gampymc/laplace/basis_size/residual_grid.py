"""Working residuals, summed in the cells of a fine grid over a term's inputs.

Rows that share their inputs share a cell, so repeated and clustered rows count as one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gampymc.arrays import Floats, Integers
from gampymc.bases.spline import intervals
from gampymc.laplace.basis_size.residual_field import ResidualField

_CELLS_A_ROW = 3
_MOST_ALONG, _MOST_A_GROUP, _MOST_CELLS = 2**12, 2**14, 2**17


@dataclass(frozen=True)
class Axis:
    """One direction of the grid.

    Attributes
    ----------
    marks : (m,)
        Increasing values, from end to end. The stretches between them get equally many cells.
    functions : int
        How many functions the basis has along it.
    """

    marks: Floats
    functions: int


@dataclass(frozen=True)
class Grid:
    """`side` cells along each axis, for each of `groups` that have a function of their own."""

    axes: tuple[Axis, ...]
    groups: int
    side: int

    @classmethod
    def over(cls, axes: Sequence[Axis], groups: int, n_rows: int) -> "Grid":
        cells = min(min(_CELLS_A_ROW * n_rows, _MOST_CELLS) / groups, _MOST_A_GROUP)
        return cls(tuple(axes), groups, int(np.clip(cells ** (1 / len(axes)), 2, _MOST_ALONG)))

    def tally(
        self, values: Sequence[Floats], groups: Integers | None, residuals: Floats, weights: Floats
    ) -> Floats:
        """Each cell's weighted sum and weight (2, cells) over some rows. They add up over others.

        The arguments are (n,): the values along each axis, any codes of groups from 0, and the
        residuals, each of which has a variance of 1 / weight if the model is right.
        """
        cell = np.zeros(len(residuals), int) if groups is None else groups.astype(int)
        for axis, own in zip(self.axes, values, strict=True):
            cell = cell * self.side + _cells(own, axis.marks, self.side)
        count = self.groups * self.side ** len(self.axes)
        return np.stack([np.bincount(cell, each, count) for each in (weights * residuals, weights)])

    def field(self, tally: Floats) -> ResidualField:
        sums, masses = tally.reshape(2, self.groups, *[self.side] * len(self.axes))
        return ResidualField(sums, masses, tuple(axis.functions for axis in self.axes))


def _cells(values: Floats, marks: Floats, side: int) -> Integers:
    """Each value's cell along one axis."""
    per_stretch, at = side / (len(marks) - 1), intervals(marks, values)
    position = (values - marks.take(at)) * (per_stretch / np.diff(marks)).take(at)
    position += at * per_stretch + 1e-4  # which keeps evenly spaced values off the cells' borders
    return position.clip(0, side - 1).astype(int)
