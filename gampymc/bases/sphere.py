"""Thin-plate splines on the sphere (Wahba 1981; Wendelberger 1981)."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import spence

from gampymc.arrays import Floats
from gampymc.bases.basis import points
from gampymc.bases.rows import Rows
from gampymc.bases.thin_plate import bending_root, cardinal_weights
from gampymc.data.expression import ArrayMapper
from gampymc.data.table import Table
from gampymc.errors import GAMError

_POLE = 90.05  # degrees, with room for rounding and for the steps of a derivative


@dataclass(frozen=True)
class SphericalSpline:
    """For each knot, the least bent surface that is 1 there and 0 at the other knots.

    Bending is the integral of the squared Laplacian, which leaves only the constant free.

    Attributes
    ----------
    inputs
        The latitude and the longitude, in degrees.
    knots : (size, 3)
        Unit vectors.
    cardinal : (size + 1, size)
        The weights of the radial functions and of the constant.
    longitudes : (2,)
        The western and the eastern end of the shortest arc that holds the data.
    """

    inputs: tuple[ArrayMapper, ...]
    knots: Floats
    cardinal: Floats
    longitudes: Floats

    names = None

    @classmethod
    def through(
        cls, inputs: tuple[ArrayMapper, ...], knots: Floats, longitudes: Floats
    ) -> "SphericalSpline":
        return cls(inputs, knots, cardinal_weights(_features(knots, knots)), longitudes)

    @property
    def size(self) -> int:
        return len(self.knots)

    def rows(self, table: Table) -> Rows:
        return self.at(points(table, self.inputs))

    def at(self, places: Floats) -> Rows:
        """The functions at (n, 2) latitudes and longitudes."""
        features = _features(unit_vectors(self.inputs, places), self.knots)
        return Rows(features @ self.cardinal, None, self.size)

    def penalty_root(self, order: int = 2) -> tuple[Floats, Floats]:
        """No lines, and a root of the covariance of all but the constant."""
        radial, flat = np.hsplit(_features(self.knots, self.knots), [self.size])
        return flat[:, 1:], bending_root(radial, flat)


def unit_vectors(inputs: tuple[ArrayMapper, ...], places: Floats) -> Floats:
    """The (n, 3) points at these (n, 2) values of the latitude and the longitude."""
    if (beyond := np.abs(places[:, 0]) > _POLE).any():
        raise GAMError(
            f"The latitude {inputs[0]} is {places[beyond, 0][0]:g}, but must lie between -90 and "
            f"90. With bs='sos', give degrees, and the latitude first: are {inputs[0]} and "
            f"{inputs[1]} swapped?"
        )
    if (beyond := np.abs(places[:, 1]) > 360).any():
        raise GAMError(
            f"The longitude {inputs[1]} is {places[beyond, 1][0]:g}, but must lie between -360 and "
            "360. Give degrees, and NaN for a missing value."
        )
    north, east = np.radians(places[:, 0]), np.radians(places[:, 1] % 360)
    return np.column_stack(
        [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
    )


def _features(at: Floats, knots: Floats) -> Floats:
    """Σ_l (2l + 1) P_l(cos γ) / (l (l + 1))² is a constant plus Li₂(1 − chord² / 4)."""
    radial = spence(cdist(at, knots, "sqeuclidean") / 4) - spence(0)
    return np.hstack([radial, np.ones((len(at), 1))])
