"""The coordinates of a field, each written as its approximate conditional given those before it.

Let T̂ be the field's T at the mode, so that y = T̂u is standard normal a priori there. The data are
taken to give each y a precision g of its own. At another ρ, the standard normal Tu is z = ry + d,
where d depends on earlier coordinates alone. Then, as in `conditionals`,

    y = (c (1 + g) − rd) / (r² + g) + w / √(r² + g).

Here `t` holds the coordinates' rows of T̂, with the places of v for its columns, and for its weights
the places of their ratios to those at the mode.
"""

from typing import Any

import numpy as np

from gampymc.jit import stamped


@stamped
def sequential(own: Any, x: Any, by: Any) -> float:
    (each, t), density = own[0], 0.0
    for j, at in enumerate(each):
        last, there, here = t.starts[j + 1] - 1, 0.0, 0.0
        for e in range(t.starts[j], last):
            product = t.values[e] * x[t.columns[e]]
            there, here = there + product, here + product * x[t.weight_of[e]]
        r = x[t.weight_of[last]]
        shift, total = here - r * there, r * r + x[at.gain]
        y = (at.centre * (1 + x[at.gain]) - r * shift) / total + x[at.w] / np.sqrt(total)
        x[at.v], x[at.z] = (y - there) / t.values[last], r * y + shift
        density -= (x[at.z] * x[at.z] + np.log(total / (r * r))) / 2
    return density


@stamped
def sequential_back(own: Any, x: Any, by: Any) -> float:
    each, t = own[0]
    for j in range(len(each) - 1, -1, -1):
        at, last, there = each[j], t.starts[j + 1] - 1, 0.0
        for e in range(t.starts[j], last):
            there += t.values[e] * x[t.columns[e]]
        r, y, z = x[t.weight_of[last]], there + t.values[last] * x[at.v], x[at.z]
        shift, total = z - r * y, r * r + x[at.gain]
        by_y = by[at.v] / t.values[last] - z * r
        by_shift = -z - by_y * r / total
        by_total = (by_y * (x[at.w] / np.sqrt(total) / 2 - y) - 0.5) / total
        by_there = -by[at.v] / t.values[last] - by_shift * r
        by[at.w] += by_y / np.sqrt(total)
        by[at.gain] += by_total + by_y * at.centre / total
        by_r = 1 / r + 2 * r * by_total - z * y - by_y * shift / total - by_shift * there
        by[t.weight_of[last]] += by_r
        for e in range(t.starts[j], last):
            v, ratio = t.columns[e], t.weight_of[e]
            by[v] += t.values[e] * (by_there + by_shift * x[ratio])
            by[ratio] += t.values[e] * by_shift * x[v]
    return 0.0
