"""Thin-plate splines through a set of knots."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space
from scipy.spatial.distance import cdist

from gampymc.arrays import Floats
from gampymc.bases.basis import points
from gampymc.bases.rows import Rows
from gampymc.data.expression import ArrayMapper
from gampymc.data.table import Table


@dataclass(frozen=True)
class ThinPlate:
    """For each knot, the least bent surface that is 1 there and 0 at the other knots.

    A coefficient is therefore the surface's value at its knot. The radial function is r² log r
    in the plane, and r³ in more dimensions.

    Attributes
    ----------
    origin : (d,)
    scale : float
        One for all axes, so that distances are not distorted.
    knots : (size, d)
        Shifted and scaled.
    cardinal : (size + 1 + d, size)
        The weights of the radial functions, the constant and the coordinates.
    """

    inputs: tuple[ArrayMapper, ...]
    origin: Floats
    scale: float
    knots: Floats
    cardinal: Floats

    names = None

    @classmethod
    def through(cls, inputs: tuple[ArrayMapper, ...], knots: Floats) -> "ThinPlate":
        origin = np.median(knots, axis=0)
        scale = float(np.median(np.linalg.norm(knots - origin, axis=1)))
        knots = (knots - origin) / scale
        return cls(inputs, origin, scale, knots, cardinal_weights(_features(knots, knots)))

    @property
    def size(self) -> int:
        return len(self.knots)

    def rows(self, table: Table) -> Rows:
        return self.at(points(table, self.inputs))

    def at(self, places: Floats) -> Rows:
        """The functions at (n, d) values of the inputs."""
        scaled = (places - self.origin) / self.scale
        return Rows(_features(scaled, self.knots) @ self.cardinal, None, self.size)

    def penalty_root(self, order: int = 2) -> tuple[Floats, Floats]:
        """The planes (size, d), which cost nothing, and a root of the covariance of the rest.

        At `order` 1 the planes are penalised too, and the radial function is −r (Duchon 1977).
        """
        radial, flat = np.hsplit(_features(self.knots, self.knots), [self.size])
        if order == 1:
            radial, flat = -cdist(self.knots, self.knots), flat[:, :1]
        return flat[:, 1:], bending_root(radial, flat)


def cardinal_weights(features: Floats) -> Floats:
    """Those that give 1 at each knot in turn, from the radial and the flat functions there."""
    size, total = features.shape
    bottom = np.hstack([features[:, size:].T, np.zeros((total - size, total - size))])
    return np.linalg.solve(np.vstack([features, bottom]), np.eye(total, size))


def bending_root(radial: Floats, flat: Floats) -> Floats:
    """A root of the covariance at the knots, apart from the `flat` functions."""
    contrasts = null_space(flat.T)
    variances, vectors = np.linalg.eigh(contrasts.T @ radial @ contrasts)
    kept = variances > 0
    return contrasts @ vectors[:, kept] * np.sqrt(variances[kept])


def _features(at: Floats, knots: Floats) -> Floats:
    radial = cdist(at, knots, "sqeuclidean")
    radial *= 0.5 * np.log(radial + 1e-300) if knots.shape[1] == 2 else np.sqrt(radial)
    return np.hstack([radial, np.ones((len(at), 1)), at])
