"""A change of the position that makes its few worst directions close to standard normal.

The log sd of a faint term has a steep wall on one side and a long tail on the other. So has the
predictor of a far row with a zero count. Under any linear map, steps must suit the wall, and cross
the tail by a random walk.

A standard normal position x has the gradient −x, so earlier draws of x + gradient show the
directions Q in which it is not (Brennan, Bigoni, Zahm, Spantini and Marzouk 2020, Greedy inference
with structure-exploiting lazy maps). Along those, x gets the draws' Gaussian copula:

    Q'x = m(root @ Q'z),

where z is the new position, and each element of m takes Normal quantiles to the draws'. It is a
rising cubic spline that is straight beyond its ends, and its Jacobian is in the density. So the
draws shape the sampler, and not the posterior.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from gampymc.arrays import Floats, Integers
from gampymc.backend.tape import Tape, records
from gampymc.jit import stamped
from gampymc.latent.hyperprior import spline_weights

_STEP = 0.7
_KNOTS = _STEP * np.arange(-3, 4)
_ABNORMAL = 1.5  # the variance of x + gradient, from which a direction is mapped
_MOST_DIRECTIONS = 8  # among the coefficients, since each costs a pass over them
_CHANCE = 0.2  # a correlation that a few hundred draws may show by chance
_IDENTITY = 0.02  # its share in m and in the correlations, which keeps both invertible


class Transport(NamedTuple):
    """The map from z to `centre` + `scale` · x.

    Attributes
    ----------
    centre, scale : (size,)
    directions : (size, r)
        Q, which is orthonormal.
    root : (r, r)
    quantiles : (r, knots)
        m at the knots.
    """

    centre: Floats
    scale: Floats
    directions: Floats
    root: Floats
    quantiles: Floats

    @classmethod
    def fit(cls, draws: Floats, gradients: Floats, axes: int) -> Self | None:
        """For `draws` (m, size), if any direction needs it. The first `axes` are not rotated."""
        centre, sds = draws.mean(axis=0), np.std([draws, gradients], axis=1)
        if not sds.all():  # a chain that never moved
            return None
        x = (draws - centre) / (scale := np.sqrt(sds[0] / sds[1]))
        if not (directions := _abnormal(x + gradients * scale, axes)).size:
            return None
        scores = ndtri((rankdata(along := x @ directions, axis=0) - 0.5) / len(x))
        root = np.linalg.cholesky(scores.T @ scores / len(x) + _IDENTITY * np.eye(along.shape[1]))
        root[np.tril(np.abs(root) < _CHANCE, -1)] = 0
        quantiles = np.quantile(along, ndtr(_KNOTS), axis=0).T
        return cls(centre, scale, directions, root, quantiles + _IDENTITY * (_KNOTS - quantiles))

    def add_to(self, tape: Tape) -> Integers:
        """The places of the old position, with the log Jacobian up to a constant."""
        z, q = tape.position, self.directions
        before, after = tape.affine(0.0, q.T, z), tape.new(np.zeros(len(self.root)))
        scores = tape.affine(0.0, self.root, before)
        table = np.pad(self.quantiles, [(0, 0), (2, 2)], "reflect", reflect_type="odd")
        each = records(input=scores, output=after, slope=tape.slopes(after, scores))
        tape.step(_spline, (table, each))
        matrix = sparse.diags_array(self.scale) @ sparse.hstack([sparse.eye_array(len(z)), -q, q])
        return tape.affine(self.centre, matrix, np.concatenate([z, before, after]))


def _abnormal(excess: Floats, axes: int) -> Floats:
    """Q, from draws of x + gradient.

    The rotated directions are found in half of them, and judged by the others, since among
    thousands of coordinates some direction always stands out by chance.
    """
    first, second = np.array_split(excess[:, axes:] - excess[:, axes:].mean(axis=0), 2)
    found = np.linalg.svd(first, full_matrices=False)[2][:_MOST_DIRECTIONS].T
    found = found[:, (second @ found).var(axis=0) > _ABNORMAL]
    own = np.eye(excess.shape[1], axes)[:, excess[:, :axes].var(axis=0) > _ABNORMAL]
    return np.hstack([np.pad(found, [(axes, 0), (0, 0)]), own])


@stamped
def _spline(own: Any, x: Any, by: Any) -> float:
    (table, each), density = own[0], 0.0
    intervals = table.shape[1] - 3
    for k, at in enumerate(each):
        place = x[at.input] / _STEP + intervals / 2
        first, weights = spline_weights(place, intervals)
        value = slope = bend = 0.0
        for j in range(4):
            value += weights[0][j] * table[k, first + j]
            slope += weights[1][j] * table[k, first + j]
            bend += weights[2][j] * table[k, first + j]
        beyond = place - min(max(place, 0), intervals)
        x[at.output], x[at.slope] = value + beyond * slope, slope / _STEP
        by[at.input] += bend / slope / _STEP
        density += np.log(slope)
    return density
