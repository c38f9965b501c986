"""The coordinates of a field, each written as its approximate conditional given those before it.

Let T̂ be the field's T at the mode, so that y = T̂u is standard normal a priori there. The data are
taken to give each y a precision g of its own. At another ρ, the standard normal Tu is z = ry + d,
where d depends on earlier coordinates alone. Then, as in `conditionals`,

    y = (c (1 + g) − rd) / (r² + g) + w / √(r² + g).

Here `t` holds T̂, and `ratios` each weight over its value at the mode.
"""

import numpy as np

from gampymc.arrays import Floats, Integers
from gampymc.backend.conditionals import Conditioned, Slopes
from gampymc.latent.blocks import kernel
from gampymc.latent.fields import Whitener


@kernel
def sequential(at: Conditioned, t: Whitener, ratios: Floats, owner: Integers, d: int) -> float:
    """The fields of predictor d."""
    density = 0.0
    for j in range(len(at.v)):
        last, there, here = t.starts[j + 1] - 1, 0.0, 0.0
        if last < t.starts[j] or owner[j] != d:
            continue
        for e in range(t.starts[j], last):
            product = t.values[e] * at.v[t.columns[e]]
            there, here = there + product, here + product * ratios[t.weight_of[e]]
        r = ratios[t.weight_of[last]]
        shift, total = here - r * there, r**2 + at.gain[j]
        y = (at.centre[j] * (1 + at.gain[j]) - r * shift) / total + at.w[j] / np.sqrt(total)
        at.v[j], at.z[j] = (y - there) / t.values[last], r * y + shift
        density -= (at.z[j] ** 2 + np.log(total / r**2)) / 2
    return density


@kernel
def sequential_back(
    at: Conditioned, by: Slopes, t: Whitener, ratios: Floats, owner: Integers, d: int
) -> Floats:
    """Returns the derivatives with respect to `ratios`."""
    by_ratios = np.zeros(len(ratios))
    for j in range(len(at.v) - 1, -1, -1):
        last, there = t.starts[j + 1] - 1, 0.0
        if last < t.starts[j] or owner[j] != d:
            continue
        for e in range(t.starts[j], last):
            there += t.values[e] * at.v[t.columns[e]]
        r, y, z = ratios[t.weight_of[last]], there + t.values[last] * at.v[j], at.z[j]
        shift, total = z - r * y, r**2 + at.gain[j]
        by_y = by.v[j] / t.values[last] - z * r
        by_shift = -z - by_y * r / total
        by_total = (by_y * (at.w[j] / np.sqrt(total) / 2 - y) - 0.5) / total
        by_there = -by.v[j] / t.values[last] - by_shift * r
        by.w[j] = by_y / np.sqrt(total)
        by.gain[j] = by_total + by_y * at.centre[j] / total
        by_r = 1 / r + 2 * r * by_total - z * y - by_y * shift / total - by_shift * there
        by_ratios[t.weight_of[last]] += by_r
        for e in range(t.starts[j], last):
            k, m = t.columns[e], t.weight_of[e]
            by.v[k] += t.values[e] * (by_there + by_shift * ratios[m])
            by_ratios[m] += t.values[e] * by_shift * at.v[k]
    return by_ratios
