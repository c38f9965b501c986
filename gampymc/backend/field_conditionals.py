"""The coordinates of a field, each written as its approximate conditional given those before it.

Let T̂ be the field's T at the mode, so that y = T̂u is standard normal a priori there. The data are
taken to give each y a precision g of its own. At another ρ, the standard normal Tu is z = ry + d,
where d depends on earlier coordinates alone. Then, as in `conditionals`,

    y = (c (1 + g) − rd) / (r² + g) + w / √(r² + g).

The steps are given the coordinates' compressed rows of T̂. Each entry comes with the place of its
column's v, and that of its weight's ratio to the one at the mode.
"""

from typing import Any

import numpy as np

from gampymc.jit import stamped


@stamped
def sequential(own: Any, x: Any, by: Any) -> float:
    (each, starts, columns, values, ratios), density = own[0], 0.0
    for j, at in enumerate(each):
        last, there, here = starts[j + 1] - 1, 0.0, 0.0
        for e in range(starts[j], last):
            product = values[e] * x[columns[e]]
            there, here = there + product, here + product * x[ratios[e]]
        r = x[ratios[last]]
        shift, total = here - r * there, r * r + x[at.gain]
        y = (at.centre * (1 + x[at.gain]) - r * shift) / total + x[at.w] / np.sqrt(total)
        x[at.v], x[at.z] = (y - there) / values[last], r * y + shift
        density -= (x[at.z] * x[at.z] + np.log(total / (r * r))) / 2
    return density


@stamped
def sequential_back(own: Any, x: Any, by: Any) -> float:
    each, starts, columns, values, ratios = own[0]
    for j in range(len(each) - 1, -1, -1):
        at, last, there = each[j], starts[j + 1] - 1, 0.0
        for e in range(starts[j], last):
            there += values[e] * x[columns[e]]
        r, y, z = x[ratios[last]], there + values[last] * x[at.v], x[at.z]
        shift, total = z - r * y, r * r + x[at.gain]
        by_y = by[at.v] / values[last] - z * r
        by_shift = -z - by_y * r / total
        by_total = (by_y * (x[at.w] / np.sqrt(total) / 2 - y) - 0.5) / total
        by_there = -by[at.v] / values[last] - by_shift * r
        by[at.w] += by_y / np.sqrt(total)
        by[at.gain] += by_total + by_y * at.centre / total
        by_r = 1 / r + 2 * r * by_total - z * y - by_y * shift / total - by_shift * there
        by[ratios[last]] += by_r
        for e in range(starts[j], last):
            v, ratio = columns[e], ratios[e]
            by[v] += values[e] * (by_there + by_shift * x[ratio])
            by[ratio] += values[e] * by_shift * x[v]
    return 0.0
