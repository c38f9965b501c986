"""Coordinates v written as their approximate conditionals, from standard normal w.

A coordinate with prior precision P and likelihood precision g, whose mode is at c when P = 1, is

    v = c (1 + g) / (P + g) + w / √(P + g),

which is centred where the data fix it and non-centred where the prior does. Each map here fills in
a `Conditioned`, and returns the log prior with the log Jacobian. Its `_back` twin is the chain
rule: it adds to `Slopes`, given the derivatives with respect to v.
"""

from typing import NamedTuple

import numpy as np

from gampymc.arrays import Floats
from gampymc.latent.blocks import kernel
from gampymc.linalg.lapack import cholesky, invert_lower


class Conditioned(NamedTuple):
    """Vectors with one element a coordinate. Only a prior block has a standard normal `z`."""

    centre: Floats
    w: Floats
    precision: Floats
    gain: Floats
    v: Floats
    z: Floats


class Slopes(NamedTuple):
    """The derivatives of the log density with respect to the parts of a `Conditioned`."""

    w: Floats
    precision: Floats
    gain: Floats
    v: Floats


@kernel
def single(at: Conditioned, j: int, normal: bool) -> float:
    """Coordinate j on its own. Unless its prior is `normal`, that is left to the caller."""
    total = at.precision[j] + at.gain[j]
    at.v[j] = at.centre[j] * (1 + at.gain[j]) / total + at.w[j] / np.sqrt(total)
    return -(normal * at.precision[j] * at.v[j] ** 2 + np.log(total / at.precision[j])) / 2


@kernel
def single_back(at: Conditioned, by: Slopes, j: int, normal: bool) -> None:
    precision, v, total = at.precision[j], at.v[j], at.precision[j] + at.gain[j]
    by_v = by.v[j] - normal * precision * v
    by_total = (by_v * (at.w[j] / np.sqrt(total) / 2 - v) - 0.5) / total
    by.w[j] = by_v / np.sqrt(total)
    by.gain[j] = by_total + by_v * at.centre[j] / total
    by.precision[j] += by_total + (1 / precision - normal * v**2) / 2


@kernel
def correlated(at: Conditioned, start: int, copies: int, lower: Floats) -> float:
    """Copies of a block v = Lz, where each z is conditioned on those before it."""
    density, size = 0.0, len(lower)
    for first in range(start, start + copies * size, size):
        z = at.z[first:]
        for i in range(size):
            k, own, earlier = first + i, lower[i, i], 0.0
            for j in range(i):
                earlier += lower[i, j] * z[j]
            total = 1 + at.gain[k] * own**2
            z[i] = at.gain[k] * own * (at.centre[k] - earlier) / total + at.w[k] / np.sqrt(total)
            at.v[k] = earlier + own * z[i]
            density -= (z[i] ** 2 + np.log(total)) / 2
    return density


@kernel
def correlated_back(at: Conditioned, by: Slopes, start: int, copies: int, lower: Floats) -> Floats:
    """Returns the derivative with respect to L."""
    by_lower, size = np.zeros(lower.shape), len(lower)
    for first in range(start, start + copies * size, size):
        z, later = at.z[first:], np.zeros(size)
        for i in range(size - 1, -1, -1):
            k, own = first + i, lower[i, i]
            gain, earlier = at.gain[k], at.v[k] - own * z[i]
            total, gap = 1 + gain * own**2, at.centre[k] - earlier
            by_z = (later[i] - z[i] + own * by.v[k]) / total
            by_total = by_z * (at.w[k] / np.sqrt(total) / 2 - z[i]) - 0.5 / total
            by_earlier = by.v[k] - by_z * gain * own
            by_lower[i, i] += by.v[k] * z[i] + gain * (by_z * gap + 2 * by_total * own)
            by.w[k] = by_z * np.sqrt(total)
            by.gain[k] = own * (by_z * gap + by_total * own)
            for j in range(i):
                later[j] += by_earlier * lower[i, j]
                by_lower[i, j] += by_earlier * z[j]
    return by_lower


@kernel
def together(at: Conditioned, x: Floats, weights: Floats, pull: Floats) -> tuple[float, Floats]:
    """The first m coordinates from their joint conditional, given their columns x (m, n).

    Its precision is H = x diag(weights) x' + P, and its mean H⁻¹ x pull. Also returns the inverse
    of H's Cholesky factor.
    """
    root = x * np.sqrt(weights)
    inverse = root @ root.T
    for j in range(len(x)):
        inverse[j, j] += at.precision[j]
        inverse[j, j + 1 :] = 0.0
    density = 0.0 if cholesky(inverse) else -np.inf
    invert_lower(inverse)
    v = (inverse @ (x @ pull) + at.w[: len(x)]) @ inverse
    for j in range(len(x)):
        at.v[j], precision = v[j], at.precision[j]
        density += (np.log(precision * inverse[j, j] ** 2) - precision * v[j] ** 2) / 2
    return density, inverse


@kernel
def together_back(
    at: Conditioned, by: Slopes, x: Floats, pull: Floats, inverse: Floats
) -> tuple[Floats, Floats]:
    """Returns the derivatives with respect to `weights` and `pull`."""
    m = len(x)
    by_w, mean = inverse @ (by.v[:m] - at.precision[:m] * at.v[:m]), inverse @ (x @ pull)
    for j in range(m):
        by.w[j] = by_w[j]
        by.precision[j] += (1 / at.precision[j] - at.v[j] ** 2) / 2
    by_precision, white = _through_factor(inverse, mean, at.w, by_w), inverse @ x
    for j in range(m):
        by.precision[j] += by_precision[j]
    return _through_factor(white, mean, at.w, by_w), by_w @ white


@kernel
def _through_factor(white: Floats, mean: Floats, w: Floats, by_w: Floats) -> Floats:
    """The derivative along H += aa', for each column L⁻¹a of `white`, where LL' = H.

    L⁻¹dL is the lower triangle of that column's outer product, with its diagonal halved. So running
    sums give its products with vectors.
    """
    slopes, sums = np.zeros(white.shape[1]), np.zeros((2, white.shape[1]))
    for i in range(len(white)):
        for r in range(white.shape[1]):
            a = white[i, r]
            slopes[r] -= a * (
                (mean[i] + w[i]) * (sums[0, r] + by_w[i] * a / 2)
                + by_w[i] * (sums[1, r] + mean[i] * a / 2)
                + a / 2
            )
            sums[0, r] += by_w[i] * a
            sums[1, r] += mean[i] * a
    return slopes


@kernel
def bend(raw: float, low: float, high: float, width: float) -> tuple[float, float, float]:
    """A value bent into (low, high) over a `width`, its slope, and the slope of the log of that."""
    above, beyond = (raw - low) / width, (raw - high) / width
    value = low + width * np.logaddexp(0.0, above) if low > -np.inf else raw
    rising, falling = 1 / (1 + np.exp(-above)), 1 / (1 + np.exp(-beyond))
    value -= width * np.logaddexp(0.0, beyond)
    return value, rising - falling, (1 - rising - falling) / width
