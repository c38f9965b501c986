"""The coordinates v of a series, written as their conditional given all the others.

Where a modelled noise could vanish, the rows pin the series to them, and only the whole
conditional follows that. Its precision H = T'T + X'WX is tridiagonal, so a Cholesky factor L takes
one pass (Rue 2001, Fast sampling of Gaussian Markov random fields):

    v = L⁻ᵀ(z + w),  z = L⁻¹X'(pull − W rest).

A link's record holds the places of T's entries `a` on the diagonal and `b` before it, of L's
entries `d` and `e` there, and of its `z`, `w` and `v`. An idle link stands at each end. A row's
record holds the number of its `link`, its `weight` and `pull` on that, and the places of the
`sharpness` that multiplies both, and of the `rest` of its predictor.
"""

from typing import Any

import numpy as np
from scipy import sparse

from gampymc.arrays import Booleans, Integers
from gampymc.backend.tape import Tape, records
from gampymc.jit import stamped
from gampymc.latent.fields import Whitener


def is_series(whitening: sparse.csr_array, columns: sparse.csr_array, own: Booleans) -> bool:
    """Whether each `own` coordinate depends on the last alone, and each row adds one of them."""
    seen, distant = columns[:, own], sparse.tril(whitening[own][:, own], -2)
    return not distant.nnz and bool(np.all(np.diff(seen.indptr) == 1) and np.all(seen.data == 1))


def links_of(
    tape: Tape, whitener: Whitener, ratios: Integers, each: np.ndarray, own: Booleans
) -> np.ndarray:
    """From T at the mode, the places of its weights' `ratios`, and the coordinates' records."""
    first, last = whitener.starts[:-1][own], whitener.starts[1:][own] - 1
    entries = tape.affine(0.0, sparse.diags_array(whitener.values), ratios[whitener.weight_of])
    (zero, one), (d, e, z) = tape.new([0.0, 1.0]), tape.new(np.zeros((3, len(last))))
    places = {"a": entries[last], "b": np.where(first < last, entries[first], zero), "e": e, "z": z}
    places |= {"w": each["w"][own], "v": each["v"][own]}
    padded = {name: np.r_[zero, inner, zero] for name, inner in places.items()}
    return records(d=np.r_[one, d, one], **padded)


@stamped
def series(own: Any, x: Any, by: Any) -> float:
    (links, rows), density = own[0], 0.0
    for row in rows:
        at, sharpness = links[row.link], x[row.sharpness]
        x[at.d] += sharpness * row.weight
        x[at.z] += sharpness * (row.pull - row.weight * x[row.rest])
    for j in range(1, len(links) - 1):
        before, at, after = links[j - 1], links[j], links[j + 1]
        x[at.e] = x[at.a] * x[at.b] / x[before.d]
        x[at.d] = np.sqrt(x[at.d] + x[at.a] ** 2 + x[after.b] ** 2 - x[at.e] ** 2)
        x[at.z] = (x[at.z] - x[at.e] * x[before.z]) / x[at.d]
    for j in range(len(links) - 2, 0, -1):
        at, after = links[j], links[j + 1]
        x[at.v] = (x[at.z] + x[at.w] - x[after.e] * x[after.v]) / x[at.d]
    for j in range(1, len(links) - 1):
        before, at = links[j - 1], links[j]
        density += np.log(x[at.a] / x[at.d]) - (x[at.a] * x[at.v] + x[at.b] * x[before.v]) ** 2 / 2
    return density


@stamped
def series_back(own: Any, x: Any, by: Any) -> float:
    links, rows = own[0]
    for j in range(1, len(links) - 1):
        before, at = links[j - 1], links[j]
        innovation = x[at.a] * x[at.v] + x[at.b] * x[before.v]
        by[at.a] += 1 / x[at.a] - innovation * x[at.v]
        by[at.b] -= innovation * x[before.v]
        by[at.v] -= innovation * x[at.a]
        by[before.v] -= innovation * x[at.b]
    for j in range(1, len(links) - 1):
        at, after = links[j], links[j + 1]
        by[at.z] = by[at.v] / x[at.d]
        by[at.w] += by[at.z]
        by[at.d] = -by[at.z] * x[at.v] - 1 / x[at.d]
        by[after.e] = -by[at.z] * x[after.v]
        by[after.v] -= by[at.z] * x[after.e]
    for j in range(len(links) - 2, 0, -1):  # z and d become the rows' sums again
        before, at, after = links[j - 1], links[j], links[j + 1]
        by[at.z] /= x[at.d]
        by[at.d] = (by[at.d] - by[at.z] * x[at.z]) / (2 * x[at.d])
        by_product = (by[at.e] - by[at.z] * x[before.z] - 2 * by[at.d] * x[at.e]) / x[before.d]
        by[before.z] -= by[at.z] * x[at.e]
        by[before.d] -= by_product * x[at.e]
        by[at.a] += 2 * by[at.d] * x[at.a] + by_product * x[at.b]
        by[at.b] += by_product * x[at.a]
        by[after.b] += 2 * by[at.d] * x[after.b]
    for row in rows:
        at = links[row.link]
        by[row.sharpness] += by[at.d] * row.weight
        by[row.sharpness] += by[at.z] * (row.pull - row.weight * x[row.rest])
        by[row.rest] -= by[at.z] * x[row.sharpness] * row.weight
    return 0.0
