"""Curves that are monotone, convex or concave: a smooth whose slopes or bends are rectified.

A spline rises if its coefficients do, and is convex if their slopes rise. Those differences t of
an ordinary smooth are replaced by softplus(t), which leaves a large one as it is and makes a
negative one all but zero. So a flat stretch has prior mass, as in Neelon and Dunson (2004).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gampymc.arrays import Floats
from gampymc.bases.knots import without_gaps
from gampymc.bases.penalties import rescaled
from gampymc.bases.shrinkage import Shrinkage
from gampymc.bases.spline import Spline

SHAPES = {"increasing": (1, 1), "decreasing": (1, -1), "convex": (2, 1), "concave": (2, -1)}
"""The derivative that each constrains, and its sign."""

_SOFTNESS = {1: 0.25, 2: 0.1}
"""The rms of a line or of a parabola whose t is one, in units of the predictor.

A smaller one keeps a flat stretch flatter, but makes a corner that NUTS is slow to turn.
"""

_CALM_POWER, _CALM_REACH = 1.2, 0.5


def calmed(prior: Shrinkage, gram: Floats) -> Shrinkage:
    """A roughness prior with less in its fast bends, since the rectifier makes corners itself."""
    penalties, reach = prior.penalties**_CALM_POWER, _CALM_REACH * prior.reach
    return rescaled(replace(prior, penalties=penalties, reach=reach), gram)


def signs_of(shapes: tuple[str, ...]) -> dict[int, int]:
    """The sign of each derivative that is constrained."""
    return dict(SHAPES[shape] for shape in shapes)


def cone(spline: Spline, shapes: tuple[str, ...], prior: Shrinkage) -> sparse.csr_array:
    """The differences t from the coefficients, for each copy of the spline under the `prior`.

    The curves have the shape wherever t ≥ 0. A copy's first coordinates are polynomials with an rms
    of one over its rows, and give t its scale. They are polynomials with the gaps in x closed, but
    a bend acts across the gaps too, so its scale is that of a parabola over the whole range.
    """
    signs, root = signs_of(shapes), sparse.csr_array(prior.root)
    steps = spline.knots[spline.degree + 1 : -1] - spline.knots[1 : spline.size]
    slopes = np.diff(np.eye(spline.size), axis=0) / (steps / steps.sum())[:, None]
    rows = signs[2] * np.diff(slopes, axis=0) if 2 in signs else signs[1] * slopes
    if len(signs) == 2:  # The slope need only have its sign at the end where it is flattest.
        rows = np.vstack([signs[1] * slopes[0 if signs[1] == signs[2] else -1], rows])
    closed = np.ptp(without_gaps(spline).breaks) / np.ptp(spline.breaks)
    softness, blocks = _SOFTNESS[2] * closed**2 if 2 in signs else _SOFTNESS[1], []
    for first in range(0, root.shape[0], spline.size):
        own = root[first : first + spline.size]
        own = own[:, np.unique(own.indices)].toarray()
        varying = np.ptp(own, axis=0) > 1e-9 * np.abs(own).max(axis=0)
        polynomials = own[:, varying][:, : max(signs)]
        scales = softness * np.linalg.norm(rows @ polynomials, axis=1)
        blocks.append(rows / scales[:, None])
    return sparse.csr_array(sparse.block_diag([sparse.coo_array(each) for each in blocks]))


@dataclass(frozen=True)
class Rectifier:
    """u + sums @ (softplus(t) − t), for t = differences @ u: the nearest u with softplus(t)."""

    differences: sparse.csr_array
    sums: sparse.csr_array

    @classmethod
    def of(cls, cone: sparse.csr_array | None, prior: Shrinkage) -> "Rectifier":
        if cone is None:
            return cls(none := sparse.csr_array((0, len(prior.fixed))), none.T.tocsr())
        differences = sparse.csr_array(cone @ sparse.csr_array(prior.root))
        used = differences != 0
        count, curve = connected_components(used @ used.T)
        sums = sparse.lil_array(differences.shape[::-1])
        for rows in (np.flatnonzero(curve == each) for each in range(count)):
            columns = np.unique(differences[rows].indices)
            sums[np.ix_(columns, rows)] = np.linalg.pinv(differences[rows][:, columns].toarray())
        return cls(differences, sums.tocsr())

    @classmethod
    def joined(cls, parts: list["Rectifier"]) -> "Rectifier":
        """That of consecutive runs of coordinates."""
        differences = sparse.block_diag([part.differences for part in parts], format="csr")
        return cls(differences, sparse.block_diag([part.sums for part in parts], format="csr"))

    def __call__(self, u: Floats) -> Floats:
        """Along the last axis."""
        if not self.differences.nnz:
            return u
        t = self.differences @ u.reshape(-1, u.shape[-1]).T
        return u + (self.sums @ np.logaddexp(0, -t)).T.reshape(u.shape)
