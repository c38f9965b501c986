"""Draws of u given many values of ρ, interpolated between exact ones.

With its noise z held, a draw û(ρ) + L(ρ)⁻ᵀz is a smooth function of ρ, whatever the prior. So where
ρ has few elements, a polynomial through that draw at some tens of anchors gives it at any other ρ,
for one solve an anchor. The anchors are approximate Fekete points (Sommariva and Vianello 2009).
"""

from functools import partial
from itertools import combinations_with_replacement, count
from math import comb

import numpy as np
from scipy.linalg import qr

from gampymc.arrays import Floats, Integers
from gampymc.inference.certificate import NEGLIGIBLE
from gampymc.inference.posterior import middles
from gampymc.laplace.criterion import Criterion, Point
from gampymc.laplace.marginal import Marginal
from gampymc.parallel import slices, thread_map
from gampymc.progress import track

_CHECKS = 12  # exact draws, against which each degree is measured
_OUTER = 0.01  # the share of the draws that lie too far out, and are drawn exactly
_DRAWS_AN_ANCHOR = 20  # at least
_VALUES_AT_ONCE, _FEWEST_AT_ONCE = 2**19, 16  # of coefficients, and of draws


def interpolate(
    criterion: Criterion, marginal: Marginal, rho: Floats, noise: Floats
) -> tuple[Integers, Floats]:
    """Turn rows of `noise` into draws, where that saves work. Gives them, and their means' sum."""
    most = min(len(rho) / _DRAWS_AN_ANCHOR, marginal.work / marginal.solve_work / 2)
    nothing = np.empty(0, int), np.zeros(noise.shape[1])
    if comb(rho.shape[1] + 2, 2) > most or len(np.unique(rho, axis=0)) < 4 * most:
        return nothing
    x = np.linalg.svd(rho - rho.mean(axis=0), full_matrices=False)[0] * np.sqrt(len(rho))
    rows = np.argsort(np.vecdot(x, x))[: round((1 - _OUTER) * len(rho))]
    checked = middles(len(rows), _CHECKS)
    rho, z = rho[rows], noise[rows]
    exact = [criterion.at(each, np.zeros(z.shape[1])) for each in rho[checked]]
    for degree in count(2):
        if comb(rho.shape[1] + degree, degree) > most or not all(exact):
            return nothing
        anchors, weights = _lagrange(x[rows], degree)
        draws = _blend(criterion, rho[anchors], weights[:, checked], z[checked])[0]
        if np.mean(list(map(_squared_error, exact, draws, z[checked]))) < NEGLIGIBLE**2:
            break
    noise[rows], total = _blend(criterion, rho[anchors], weights, z)
    return rows, total


def _squared_error(exact: Point | None, draw: Floats, z: Floats) -> float:
    """In the posterior's own metric, so that it bounds the error of any combination, in its sds."""
    assert exact is not None
    error = draw - exact.latent - exact.factor.colour(z[None])[0]
    return float(error @ (exact.expansion.curvature @ error + exact.precision @ error))


def _lagrange(x: Floats, degree: int) -> tuple[Integers, Floats]:
    """Anchors among the points x (m, K), and the weight (anchors, m) of each at every point."""
    factors = np.vstack([np.ones(len(x)), x.T])
    picks = combinations_with_replacement(range(len(factors)), degree)
    basis = np.linalg.qr(np.transpose([factors[list(pick)].prod(axis=0) for pick in picks])).Q.T
    anchors = qr(basis, mode="r", pivoting=True)[1][: len(basis)]
    return anchors, np.linalg.solve(basis[:, anchors], basis)


def _blend(
    criterion: Criterion, anchors: Floats, weights: Floats, z: Floats
) -> tuple[Floats, Floats]:
    """The weighted sum of the draws that the noise z gives at each anchor, and of their modes."""
    total, modes = np.zeros(z.shape), np.full((len(anchors), z.shape[1]), np.nan)
    parts = slices(len(z), max(_VALUES_AT_ONCE // z.shape[1], _FEWEST_AT_ONCE))

    def add(point: Point, own: Floats, part: slice) -> None:
        total[part] += own[part, None] * point.factor.colour(z[part])

    for a in track(range(len(anchors)), len(anchors), "Drawing coefficients"):
        if point := criterion.at(anchors[a], np.zeros(z.shape[1])):
            modes[a] = point.latent
            list(thread_map(partial(add, point, weights[a]), parts))
    total += weights.T @ modes
    return total, weights.sum(axis=1) @ modes
