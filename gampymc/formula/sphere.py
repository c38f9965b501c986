"""A smooth on the sphere, of a latitude and a longitude in degrees."""

import math
from dataclasses import dataclass
from typing import cast

import numpy as np

from gampymc.arrays import Floats
from gampymc.bases.basis import MOST_COEFFICIENTS
from gampymc.bases.knots import Cloud, spread_points
from gampymc.bases.quantile_sketch import points_of
from gampymc.bases.sphere import SphericalSpline, unit_vectors
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula.smooths import SURFACE_SIZE, PlacedBasis, Surface
from gampymc.formula.term import Size

EAST, NORTH = ("lon", "long", "lng", "longitude"), ("lat", "latitude")
"""The names by which the columns of a map are known."""


@dataclass(frozen=True)
class Sphere(Surface):
    """A spherical spline through `k` of the data's places."""

    def __post_init__(self) -> None:
        super().__post_init__()
        first, second = (str(input) for input in self.inputs)
        if first.lower() in EAST or second.lower() in NORTH:
            raise GAMError(
                f"In {self.label}, {first} and {second} seem swapped. With bs='sos' the latitude "
                f"comes first: write {second}, {first}."
            )

    def fewest(self, table: Table) -> int:
        return 1

    def place(self, rows: Parts[Table], size: Size | None, copies: int = 1) -> PlacedBasis:
        places = points_of(rows, self.inputs).points
        default = max(4, min(SURFACE_SIZE, MOST_COEFFICIENTS // copies))
        knots = self._knots(places, self.k or cast(int, size) or default)
        if len(knots) < 3:
            raise GAMError(f"{self.label} needs at least three distinct places. Leave it out.")
        return PlacedBasis(SphericalSpline.through(self.inputs, knots, _arc(places)), len(knots))

    def enlarged(self, size: Size, growth: Floats, rows: Parts[Table], copies: int = 1) -> int:
        wanted = min(math.ceil(cast(int, size) * growth.max() ** 2), self.largest(copies))
        return len(self._knots(points_of(rows, self.inputs).points, wanted))

    def _knots(self, places: Floats, count: int) -> Floats:
        """Evenly spread by their distance alone, since no axis is special."""
        return spread_points(
            Cloud(unit_vectors(self.inputs, places), [np.array([-1, 1])] * 3), count
        )


def _arc(places: Floats) -> Floats:
    """The ends of the longitudes, on either side of their widest gap."""
    ordered = np.unique(places[:, 1] % 360)
    gaps = np.diff(ordered, prepend=ordered[-1] - 360).round(6)
    return ordered[gaps.argmax()] + np.array([0, 360 - gaps.max()])
