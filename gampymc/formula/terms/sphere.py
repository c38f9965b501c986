"""A smooth on the sphere, of a latitude and a longitude in degrees."""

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
from gampymc.formula.term import Size
from gampymc.formula.terms.smooths import SURFACE_SIZE, PlacedBasis, Surface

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
        cloud = points_of(rows, self.inputs)
        default = max(4, min(SURFACE_SIZE, MOST_COEFFICIENTS // copies))
        knots = self._knots(cloud, self.k or cast(int, size) or default)
        if len(knots) < 3:
            raise GAMError(f"{self.label} needs at least three distinct places. Leave it out.")
        spline = SphericalSpline.through(self.inputs, knots, _arc(cloud.points))
        return PlacedBasis(spline, len(knots))

    def _knots(self, cloud: Cloud, count: int) -> Floats:
        """Evenly spread by their distance alone, since no axis is special."""
        vectors = unit_vectors(self.inputs, cloud.points)
        return spread_points(Cloud(vectors, [np.array([-1, 1])] * 3), count)


def _arc(places: Floats) -> Floats:
    """The ends of the longitudes, on either side of their widest gap."""
    ordered = np.unique(places[:, 1] % 360)
    gaps = np.diff(ordered, prepend=ordered[-1] - 360).round(6)
    return ordered[gaps.argmax()] + np.array([0, 360 - gaps.max()])
