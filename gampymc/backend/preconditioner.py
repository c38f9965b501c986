"""A linear change of the position that mends the few directions in which the Laplace step erred.

A flat stretch of a curve with a shape, or the log sd of a faint term, is far wider than the
curvature at the mode says, and has a steep wall on one side. Earlier draws show the long
directions, and their gradients the steep ones. Within the span Q of both, the position is whitened
by the M for which M Cov(gradient) M = Cov(draw). That brings the gradients closest to a standard
normal's, as in nutpie's low-rank adaptation. The draws shape the sampler, and not the posterior.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from gampymc.arrays import Floats, Integers
from gampymc.backend.tape import Tape

_WIDE = 2.0  # the variance, of draws or of gradients, from which a direction is mended
_MOST_DIRECTIONS = 24  # of either kind, since each costs a pass over the position
_IDENTITY = 0.1  # added to both covariances, which keeps M definite


class Preconditioner(NamedTuple):
    """The map from z to `centre` + `scale` · (z + Q (root − I) Q'z).

    Attributes
    ----------
    centre, scale : (size,)
    directions : (size, r)
        Q, which is orthonormal.
    root : (r, r)
        Of M.
    """

    centre: Floats
    scale: Floats
    directions: Floats
    root: Floats

    @classmethod
    def fit(cls, draws: Floats, gradients: Floats) -> Self | None:
        """For `draws` (m, size), if any direction needs it."""
        centre, sds = draws.mean(axis=0), np.std([draws, gradients], axis=1)
        if not sds.all():  # a chain that never moved
            return None
        scale = np.sqrt(sds[0] / sds[1])
        both = (draws - centre) / scale, (gradients - gradients.mean(axis=0)) * scale
        if not (wide := np.hstack([_wide(each) for each in both])).size:
            return None
        directions = np.linalg.qr(wide).Q
        long, steep = (_root(each @ directions) for each in both)
        _, values, turn = np.linalg.svd(steep.T @ long)
        return cls(centre, scale, directions, long @ turn.T / np.sqrt(values))

    def add_to(self, tape: Tape) -> Integers:
        """The places of the old position."""
        z, q = tape.position, self.directions
        change = tape.affine(0.0, (self.root - np.eye(len(self.root))) @ q.T, z)
        matrix = sparse.diags_array(self.scale) @ sparse.hstack([sparse.eye_array(len(z)), q])
        return tape.affine(self.centre, matrix, np.append(z, change))


def _root(values: Floats) -> Floats:
    """Of the covariance of centred `values` (m, r)."""
    return np.linalg.cholesky(values.T @ values / len(values) + _IDENTITY * np.eye(values.shape[1]))


def _wide(values: Floats) -> Floats:
    """The principal axes (size, r) along which centred `values` (m, size) are too wide.

    Their number is judged on half of the draws, by the axes of the other half, since among
    thousands of coordinates some direction always stands out by chance.
    """
    first, second = np.array_split(values, 2)
    axes = np.linalg.svd(first, full_matrices=False).Vh[:_MOST_DIRECTIONS]
    count = np.sum((second @ axes.T).var(axis=0) > _WIDE)
    return np.linalg.svd(values, full_matrices=False).Vh[:count].T
