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
        top = _features(knots, knots)
        size, total = top.shape
        bottom = np.hstack([top[:, size:].T, np.zeros((total - size, total - size))])
        cardinal = np.linalg.solve(np.vstack([top, bottom]), np.eye(total, size))
        return cls(inputs, origin, scale, knots, cardinal)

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
        contrasts = null_space(flat.T)
        variances, vectors = np.linalg.eigh(contrasts.T @ radial @ contrasts)
        kept = variances > 0
        return flat[:, 1:], contrasts @ vectors[:, kept] * np.sqrt(variances[kept])


def _features(at: Floats, knots: Floats) -> Floats:
    radial = cdist(at, knots, "sqeuclidean")
    radial *= 0.5 * np.log(radial + 1e-300) if knots.shape[1] == 2 else np.sqrt(radial)
    return np.hstack([radial, np.ones((len(at), 1)), at])
