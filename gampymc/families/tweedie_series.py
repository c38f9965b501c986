"""The series in Tweedie's density (Dunn and Smyth 2005), with its derivatives.

    W = Σ_j exp(j L) / (j! Γ(j α)),    for j = 1, 2, ...

The terms are log-concave in j, so they are summed outwards from the largest. Where that peak is
wide, every few terms give the same sum, and so the cost of a row is bounded.
"""

import math
from typing import Any

import numpy as np

from gampymc.arrays import Floats
from gampymc.families.jet import Jet, taylor_terms, value_of
from gampymc.families.series import stirling_slopes
from gampymc.jit import jit

_NEGLIGIBLE = -32.0  # the log of a term, over the largest
_MOST_TERMS = 100  # on each side
_TABULATED = 1024  # values of j, whose log-gammas the rows share
EVERY_TERM, TERMS_PER_SD = 40.0, 1.4
"""Terms may be skipped around a peak beyond this j, if this many are left in each sd of it."""


def log_series(level: Any, log_shape: Any, wanted: Any) -> Any:
    """log W from L and log α, which may be jets. It is 0 at the rows that are not `wanted`."""
    order = max((each.order for each in (level, log_shape) if isinstance(each, Jet)), default=0)
    arrays = np.broadcast_arrays(value_of(level), value_of(log_shape), wanted)
    shape, flat = arrays[0].shape, [np.array(each, np.float64).ravel() for each in arrays]
    value = np.zeros(len(flat[0]))
    centres = np.zeros((2, len(value) * bool(order)))
    moments = np.zeros((order + 1, order + 1, centres.shape[1]))
    _sum(*flat, value, centres, moments)
    total = value.reshape(shape)
    if not order:
        return total
    for each, centre in zip((level, log_shape), centres, strict=True):
        total = total + each.delta * centre.reshape(shape) if isinstance(each, Jet) else total
    return total + np.log1p(taylor_terms(lambda at: moments[at].reshape(shape), level, log_shape))


@jit()
def with_slopes(levels: Floats, log_shapes: Floats, wanted: Floats) -> tuple[Floats, ...]:
    """`log_series` of vectors, and its derivatives in L and in log α."""
    n = len(levels)
    value, centres, moments = np.zeros(n), np.zeros((2, n)), np.zeros((2, 2, n))
    _sum(levels, log_shapes, wanted, value, centres, moments)
    return value, centres[0] + moments[1, 0], centres[1] + moments[0, 1]


@jit(error_model="numpy")
def _sum(
    levels: Floats,
    log_shapes: Floats,
    wanted: Floats,
    value: Floats,
    centres: Floats,
    moments: Floats,
) -> None:
    """Fill log W, and the derivatives of W over W, by their orders in L and in log α.

    Those `moments` leave out the largest term's two slopes, the `centres`, which would cancel.
    """
    order = len(moments) - 1
    table, known = np.empty((_TABULATED, 5)), np.full(_TABULATED, np.nan)
    bell = np.ones(5)
    for i in range(len(levels)):
        if not wanted[i]:
            continue
        level, log_shape = levels[i], log_shapes[i]
        shape = math.exp(log_shape)
        peak = max(1.0, np.rint(math.exp((level - shape * log_shape) / (1 + shape))))
        if not peak < 2.0**53:
            value[i] = np.nan
            continue
        stride = 1.0
        if peak > EVERY_TERM:
            stride = max(1.0, np.floor(math.sqrt(peak / (1 + shape)) / TERMS_PER_SD))
        total = top = slope = 0.0
        for side in (1, -1):
            for count in range(side < 0, _MOST_TERMS):
                j = peak + side * count * stride
                if j < 1:
                    break
                k = int(j) if j < _TABULATED else 0
                if not k or known[k] != log_shape:
                    _gammas(j, shape, log_shape, order, table[k])
                    known[k] = log_shape
                if not count:
                    top, slope = table[k, 0], table[k, 1]
                log_term = (j - peak) * level + (table[k, 0] - top)
                if not log_term > _NEGLIGIBLE:
                    break
                term = math.exp(log_term)
                total += term
                if order:
                    a, b, c, d = table[k, 1] - slope, table[k, 2], table[k, 3], table[k, 4]
                    bell[1], bell[2], bell[3] = a, a * a + b, a**3 + 3 * a * b + c
                    bell[4] = a**4 + 6 * a * a * b + 4 * a * c + 3 * b * b + d
                    for r in range(order + 1):
                        for s in range(order + 1 - r):
                            moments[r, s, i] += term * bell[s]
                        term *= j - peak
        value[i] = peak * level + top + np.log(total * stride)
        if order:
            centres[0, i], centres[1, i] = peak, slope
            for r in range(order + 1):
                for s in range(order + 1 - r):
                    moments[r, s, i] /= total


@jit(error_model="numpy")
def _gammas(j: float, shape: float, log_shape: float, order: int, out: Floats) -> None:
    """−log j! − log Γ(j α), and its four derivatives in log α if any are needed."""
    x, log_x = j * shape, math.log(j) + log_shape
    out[0] = -math.lgamma(j + 1) - math.lgamma(x)
    if order:
        slopes = stirling_slopes(log_x, x)
        for k in range(4):
            out[k + 1] = -x * (log_x + k) - slopes[k]
        out[1] += 0.5
