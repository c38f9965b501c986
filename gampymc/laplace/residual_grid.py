"""Working residuals, summed in the cells of a fine grid over a term's inputs.

Rows that share their inputs share a cell, so repeated and clustered rows count as one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gampymc.arrays import Floats, Integers
from gampymc.bases.spline import intervals
from gampymc.jit import jit
from gampymc.laplace.residual_field import Field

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
        cell = np.zeros(len(residuals), np.int32) if groups is None else groups.astype(np.int32)
        for axis, own in zip(self.axes, values, strict=True):
            _refine(cell, own, axis.marks, self.side)
        return _tally(cell, residuals, weights, self.groups * self.side ** len(self.axes))

    def field(self, tally: Floats) -> Field:
        sums, masses = tally.reshape(2, self.groups, *[self.side] * len(self.axes))
        return Field(sums, masses, tuple(axis.functions for axis in self.axes))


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
    sums = np.zeros((2, count))
    for i in range(len(cell)):
        sums[0, np.uint32(cell[i])] += weights[i] * residuals[i]
        sums[1, np.uint32(cell[i])] += weights[i]
    return sums
