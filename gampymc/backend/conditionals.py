"""Coordinates v written as their approximate conditionals, from standard normal w.

A coordinate with prior precision P and likelihood precision g, whose mode is at c when P = 1, is

    v = c (1 + g) / (P + g) + w / √(P + g),

which is centred where the data fix it and non-centred where the prior does. Each step here writes
v, and returns the log prior with the log Jacobian. A coordinate's record holds its `centre` c,
the likelihood's `score` there, whether its prior is `normal`, and the places of its `w`,
`precision`, `gain` g and `v`, and of the standard normal `z` that it has in a prior block.
"""

from typing import Any

import numpy as np

from gampymc.arrays import Floats
from gampymc.backend.tape import view
from gampymc.jit import stamped
from gampymc.latent import blocks
from gampymc.latent.blocks import kernel
from gampymc.linalg.lapack import add_gram, cholesky, invert_lower


@stamped
def single(own: Any, x: Any, by: Any) -> float:
    """Each coordinate on its own. Unless its prior is normal, that is left to a later step."""
    density = 0.0
    for at in own[0]:
        precision, total = x[at.precision], x[at.precision] + x[at.gain]
        v = x[at.v] = at.centre * (1 + x[at.gain]) / total + x[at.w] / np.sqrt(total)
        density -= (at.normal * precision * v * v + np.log(total / precision)) / 2
    return density


@stamped
def single_back(own: Any, x: Any, by: Any) -> float:
    for at in own[0]:
        precision, v, variance = x[at.precision], x[at.v], 1 / (x[at.precision] + x[at.gain])
        by_v, sd = by[at.v] - at.normal * precision * v, np.sqrt(variance)
        by_total = (by_v * (x[at.w] * sd / 2 - v) - 0.5) * variance
        by[at.w] += by_v * sd
        by[at.gain] += by_total + by_v * at.centre * variance
        by[at.precision] += by_total + (1 / precision - at.normal * v * v) / 2
    return 0.0


@stamped
def correlated(own: Any, x: Any, by: Any) -> float:
    """Copies (copies, size) of prior block b, v = Lz, with each z conditioned on those before it.

    Each z is pulled by the copy's `score` through its column of L, so that thousands of copies
    follow a change in L with no change in w. L's rows are divided by the `units` of v, and `kept`.
    """
    copies, every, b, units, logs, kept = own[0]
    factor = blocks.factor(every, b, view(x, logs), np.zeros(logs[1] - logs[0], np.int64))
    lower, z, density = view(x, kept).reshape(factor.shape), np.empty(len(units)), 0.0
    for i in range(len(z)):
        for j in range(i + 1):
            lower[i, j] = factor[i, j] / units[i]
    for copy in range(len(copies)):
        for i in range(len(z)):
            at, sd, earlier = copies[copy, i], lower[i, i], 0.0
            for j in range(i):
                earlier += lower[i, j] * z[j]
            total, pull = 1 + x[at.gain] * sd * sd, x[at.gain] * sd * (at.centre - earlier)
            for j in range(i, len(z)):
                pull += lower[j, i] * copies[copy, j].score
            z[i] = pull / total + x[at.w] / np.sqrt(total)
            x[at.v], x[at.z] = earlier + sd * z[i], z[i]
            density -= (z[i] * z[i] + np.log(total)) / 2
    return density


@stamped
def correlated_back(own: Any, x: Any, by: Any) -> float:
    copies, every, b, units, logs, kept = own[0]
    size = len(units)
    lower, by_factor = view(x, kept).reshape((size, size)), np.zeros((size, size))
    z, later = np.empty(size), np.empty(size)
    for copy in range(len(copies)):
        for i in range(size):
            z[i], later[i] = x[copies[copy, i].z], 0.0
        for i in range(size - 1, -1, -1):
            at, sd = copies[copy, i], lower[i, i]
            gain, earlier = x[at.gain], x[at.v] - sd * z[i]
            total, gap = 1 + gain * sd * sd, at.centre - earlier
            by_z = (later[i] - z[i] + sd * by[at.v]) / total
            by_total = by_z * (x[at.w] / np.sqrt(total) / 2 - z[i]) - 0.5 / total
            by_earlier = by[at.v] - by_z * gain * sd
            by_sd = by[at.v] * z[i] + gain * (by_z * gap + 2 * by_total * sd)
            by[at.w] += by_z * np.sqrt(total)
            by[at.gain] += sd * (by_z * gap + by_total * sd)
            by_factor[i, i] += by_sd / units[i]
            for j in range(i):
                later[j] += by_earlier * lower[i, j]
                by_factor[i, j] += by_earlier / units[i] * z[j]
            for j in range(i, size):
                by_factor[j, i] += by_z / units[j] * copies[copy, j].score
    blocks.add_gradient(every, b, view(x, logs), by_factor, view(by, logs))
    return 0.0


@stamped
def together(own: Any, x: Any, by: Any) -> float:
    """The m coordinates from their joint conditional, given their `columns` X (n, m).

    Each row's `weights` and `pull` are multiplied by its `sharpness`. The precision is then
    H = X' diag(weights) X + P, and the mean H⁻¹ X' pull. The inverse L⁻¹ of H's Cholesky factor is
    `kept`, and z is L⁻¹ X' pull.
    """
    each, columns, weights, pull, sharpness, kept = own[0]
    (n, m), sharp = columns.shape, view(x, sharpness)
    inverse, root, score = view(x, kept).reshape((m, m)), np.empty((n, m)), np.zeros(m)
    for r in range(n):
        scale, own_pull = np.sqrt(weights[r] * sharp[r]), pull[r] * sharp[r]
        for j in range(m):
            root[r, j] = scale * columns[r, j]
            score[j] += own_pull * columns[r, j]
    for j, at in enumerate(each):
        inverse[j, j] = x[at.precision]
    add_gram(inverse, 1.0, root)
    density = 0.0 if cholesky(inverse) else -np.inf
    invert_lower(inverse)
    for i, at in enumerate(each):
        for j in range(i + 1):
            x[at.z] += inverse[i, j] * score[j]
        for j in range(i + 1):
            x[each[j].v] += inverse[i, j] * (x[at.z] + x[at.w])
    for i, at in enumerate(each):
        precision = x[at.precision]
        density += (np.log(precision * inverse[i, i] ** 2) - precision * x[at.v] ** 2) / 2
    return density


@stamped
def together_back(own: Any, x: Any, by: Any) -> float:
    each, columns, weights, pull, sharpness, kept = own[0]
    n, m = columns.shape
    inverse, mean, w, by_w = view(x, kept).reshape((m, m)), np.empty(m), np.empty(m), np.zeros(m)
    for i, at in enumerate(each):
        mean[i], w[i] = x[at.z], x[at.w]
        for j in range(i + 1):
            by_w[i] += inverse[i, j] * (by[each[j].v] - x[each[j].precision] * x[each[j].v])
    by_precision = _through_factor(inverse, mean, w, by_w)[0]
    for i, at in enumerate(each):
        by[at.w] += by_w[i]
        by[at.precision] += by_precision[i] + (1 / x[at.precision] - x[at.v] ** 2) / 2
    by_rows = _through_factor(inverse @ columns.T, mean, w, by_w)
    for r in range(n):
        by[sharpness[0] + r] += by_rows[0, r] * weights[r] + by_rows[1, r] * pull[r]
    return 0.0


@kernel
def _through_factor(white: Floats, mean: Floats, w: Floats, by_w: Floats) -> Floats:
    """For each column L⁻¹a of `white`, the derivatives along H += aa' and along X' pull += a.

    L⁻¹dL is the lower triangle of that column's outer product, with its diagonal halved. So running
    sums give its products with vectors.
    """
    sums = np.zeros((3, white.shape[1]))
    for i in range(len(white)):
        for r in range(white.shape[1]):
            a = white[i, r]
            sums[0, r] -= a * (
                (mean[i] + w[i]) * (sums[1, r] + by_w[i] * a / 2)
                + by_w[i] * (sums[2, r] + mean[i] * a / 2)
                + a / 2
            )
            sums[1, r] += by_w[i] * a
            sums[2, r] += mean[i] * a
    return sums
