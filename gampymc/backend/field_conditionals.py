"""The coordinates of a field, each written as its approximate conditional given those before it.

Let T̂ be the field's T at the mode, so that y = T̂u is standard normal a priori there. The data are
taken to give each y a precision g of its own. At another ρ, the standard normal Tu is z = ry + d,
where d depends on earlier coordinates alone. Then, as in `conditionals`,

    y = (c (1 + g) − rd) / (r² + g) + w / √(r² + g).

A row's record holds its `diagonal` in T̂, and the places of its `y` and its `ratio` r. The rest of
T̂ is in compressed rows, with the place of each column's v. Only an entry whose weight is not its
diagonal's adds to d. These `others` are listed again, each with the place of its own ratio.
"""

from typing import Any

import numpy as np

from gampymc.jit import stamped


@stamped
def sequential(own: Any, x: Any, by: Any) -> float:
    (each, rows, (starts, columns, values), (firsts, others)), density = own[0], 0.0
    for j, at in enumerate(each):
        row, there, shift = rows[j], 0.0, 0.0
        r = x[row.ratio]
        for e in range(starts[j], starts[j + 1]):
            there += values[e] * x[columns[e]]
        for e in range(firsts[j], firsts[j + 1]):
            shift += others[e].value * x[others[e].v] * (x[others[e].ratio] - r)
        total = r * r + x[at.gain]
        y = (at.centre * (1 + x[at.gain]) - r * shift) / total + x[at.w] / np.sqrt(total)
        x[row.y], x[at.v], x[at.z] = y, (y - there) / row.diagonal, r * y + shift
        density -= (x[at.z] * x[at.z] + np.log(total / (r * r))) / 2
    return density


@stamped
def sequential_back(own: Any, x: Any, by: Any) -> float:
    each, rows, (starts, columns, values), (firsts, others) = own[0]
    for j in range(len(each) - 1, -1, -1):
        at, row = each[j], rows[j]
        r, y, z, by_there = x[row.ratio], x[row.y], x[at.z], -by[at.v] / row.diagonal
        shift, total = z - r * y, r * r + x[at.gain]
        by_y = -by_there - z * r
        by_shift = -z - by_y * r / total
        by_total = (by_y * (x[at.w] / np.sqrt(total) / 2 - y) - 0.5) / total
        by[at.w] += by_y / np.sqrt(total)
        by[at.gain] += by_total + by_y * at.centre / total
        by_r = 1 / r + 2 * r * by_total - z * y - by_y * shift / total
        for e in range(starts[j], starts[j + 1]):
            by[columns[e]] += values[e] * by_there
        for e in range(firsts[j], firsts[j + 1]):
            other, by_product = others[e], others[e].value * by_shift
            by[other.v] += by_product * (x[other.ratio] - r)
            by[other.ratio] += by_product * x[other.v]
            by_r -= by_product * x[other.v]
        by[row.ratio] += by_r
    return 0.0
