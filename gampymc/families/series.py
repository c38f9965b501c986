"""Functions of one variable with their first four derivatives, in forms that hold in the tails.

Each takes `x` and an `order`, and returns ``[f(x), f′(x), ...]`` up to that order.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from gampymc.arrays import Floats
from gampymc.jit import jit

type Series = Callable[[Any, int], list[Any]]

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)

# Stirling's series: the coefficients of 1/x, 1/x³, ..., which reach rounding error from _LARGE on.
_STIRLING = np.array([special.bernoulli(k)[-1] / (k * (k - 1)) for k in range(2, 18, 2)])
_LARGE = 12.0
_LOG1P_RATIO = [np.poly1d(1 / np.arange(16, 0, -1) * [*[-1, 1] * 8]).deriv(k) for k in range(5)]


def exp(x: Floats, order: int) -> list[Floats]:
    return [np.exp(x)] * (order + 1)


def expm1(x: Floats, order: int) -> list[Floats]:
    return [np.expm1(x), *exp(x, order)[1:]]


def log(x: Floats, order: int) -> list[Floats]:
    return [np.log(x), *power(x, order - 1, -1.0)][: order + 1]


def log1p(x: Floats, order: int) -> list[Floats]:
    return [np.log1p(x), *power(1 + x, order - 1, -1.0)][: order + 1]


def log1p_ratio(x: Floats, order: int) -> list[Floats]:
    """log(1 + x) / x, which is 1 at 0."""
    x = np.asarray(x, dtype=np.float64)
    near = np.abs(x) < 0.05 if order else x == 0
    safe, terms = np.where(near, 1.0, x), [np.zeros(())]
    for k, slope in enumerate(log1p(safe, order)):
        terms.append(np.asarray((slope - k * terms[-1]) / safe))
        terms[-1][near] = _LOG1P_RATIO[k](x[near])
    return terms[1:]


def sinh(x: Floats, order: int) -> list[Floats]:
    return ([np.sinh(x), np.cosh(x) if order else x] * 3)[: order + 1]


def cosh(x: Floats, order: int) -> list[Floats]:
    return sinh(x, order + 1)[1:]


def arcsinh(x: Floats, order: int) -> list[Floats]:
    if not order:
        return [np.arcsinh(x)]
    r = 1 / np.sqrt(1 + x * x)
    t, square = x * r, r * r
    terms = [np.arcsinh(x), r, -t * square]
    if order > 2:
        terms += [(3 * t * t - 1) * square * r, (9 - 15 * t * t) * t * square**2]
    return terms[: order + 1]


def power(x: Floats, order: int, exponent: float) -> list[Floats]:
    terms = [np.asarray(x) ** exponent]
    for k in range(order):
        terms.append((exponent - k) * terms[-1] / x)
    return terms


def softplus(x: Floats, order: int) -> list[Floats]:
    """log(1 + eˣ)."""
    small = np.copysign(x, -1.0, out=np.empty(np.shape(x)))
    np.exp(small, out=small)
    value = np.log1p(small, out=None if order else small)
    value += np.maximum(x, 0.0)
    if not order:
        return [value]
    larger = 1 / (1 + small)
    smaller = small * larger
    p, variance = np.maximum(smaller, larger * (x > 0)), smaller * larger
    if order <= 2:
        return [value, p, variance][: order + 1]
    return [value, p, variance, variance * (1 - 2 * p), variance * (1 - 6 * variance)][: order + 1]


def log_ndtr(x: Floats, order: int) -> list[Floats]:
    """log Φ(x)."""
    value = special.log_ndtr(x)
    return [value, *_tabulate(_log_ndtr_slopes, 4, x, value)[:order]]


def log_gompertz(x: Floats, order: int) -> list[Floats]:
    """log(1 − exp(−eˣ))."""
    return _tabulate(_log_gompertz, order + 1, x, np.exp(x))


def stirling(log_x: Floats, order: int) -> list[Floats]:
    """What Stirling's formula misses, log Γ(x) − (x − ½) log x + x − ½ log 2π, by log x.

    Densities written with it lose no digits to the large terms that cancel among log-gammas.
    """
    return _tabulate(_stirling, order + 1, log_x, np.exp(log_x))


def _tabulate(kernel: Callable[..., None], count: int, *arguments: Floats) -> list[Floats]:
    """Run a kernel that fills `count` rows from flat arrays."""
    shape = np.shape(arguments[0])
    out = np.empty((count, math.prod(shape)))
    kernel(*(np.require(a, np.float64, ("C", "W")).reshape(-1) for a in arguments), out)
    return list(out.reshape(count, *shape))


@jit(error_model="numpy")
def _log_ndtr_slopes(xs: Floats, values: Floats, out: Floats) -> None:
    for i, x in enumerate(xs):
        if x > -5:
            ratio = math.exp(-0.5 * x * x - LOG_ROOT_TWO_PI - values[i])
            gap = x + ratio
            second = -ratio * gap
            third = -second * gap - ratio * (1 + second)
            fourth = -third * (gap + ratio) - 2 * second * (1 + second)
        else:
            # Φ/φ is the integral of exp(xz − z²/2) over z > 0, so its log has the cumulants of
            # that density as derivatives. A continued fraction gives the ratios of its moments.
            m1 = r2 = r3 = r4 = 0.0
            for k in range(40, 0, -1):
                m1, r2, r3, r4 = k / (m1 - x), m1, r2, r3
            m2, m3, m4 = m1 * r2, m1 * r2 * r3, m1 * r2 * r3 * r4
            ratio, second = m1 - x, m2 - m1**2 - 1
            third = m3 - 3 * m1 * m2 + 2 * m1**3
            fourth = m4 - 4 * m1 * m3 - 3 * m2**2 + 12 * m1**2 * m2 - 6 * m1**4
        out[0, i], out[1, i], out[2, i], out[3, i] = ratio, second, third, fourth


@jit(error_model="numpy")
def _log_gompertz(xs: Floats, rates: Floats, out: Floats) -> None:
    for i, u in enumerate(rates):
        if u < 0.05:  # x − u/2 + u²/24 − u⁴/2880 + u⁶/181440, term by term
            a, b, c, d = -u / 2, u**2 / 24, -(u**4) / 2880, u**6 / 181440
            for k in range(len(out)):
                out[k, i] = (xs[i] if k == 0 else 1.0 if k == 1 else 0.0) + a + b + c + d
                b, c, d = 2 * b, 4 * c, 6 * d
        elif u > 750:
            out[:, i] = 0.0
        else:
            q = math.exp(-u)
            first = u * q / (1 - q)
            gap = 1 - u - first
            second = first * gap
            third = second * gap - first * (u + second)
            fourth = third * gap - 2 * second * (u + second) - first * (u + third)
            terms = (math.log1p(-q), first, second, third, fourth)
            for k in range(len(out)):
                out[k, i] = terms[k]


@jit(error_model="numpy")
def _stirling(logs: Floats, xs: Floats, out: Floats) -> None:
    for i, x in enumerate(xs):
        if x < _LARGE:
            out[0, i] = math.lgamma(x + 1) - (x + 0.5) * logs[i] + x - LOG_ROOT_TWO_PI
        else:
            inverse, total = 1 / x, 0.0
            for j in range(len(_STIRLING) - 1, -1, -1):
                total = total * inverse**2 + _STIRLING[j]
            out[0, i] = total * inverse
        if len(out) > 1:
            slopes = stirling_slopes(logs[i], x)
            for k in range(1, len(out)):
                out[k, i] = slopes[k - 1]


@jit(error_model="numpy")
def stirling_slopes(log_x: float, x: float) -> tuple[float, float, float, float]:
    """The four derivatives of `stirling`, at one point."""
    # Γ(z + 1) = z Γ(z) carries a small x up to a z where the series holds.
    z, s1, s2, s3, s4 = x, 0.0, 0.0, 0.0, 0.0
    while z < _LARGE:
        z += 1
        r = x / z
        s1, s2, s3, s4 = s1 + r, s2 + r**2, s3 + r**3, s4 + r**4
    d1 = d2 = d3 = d4 = 0.0  # zᵏ times the series' k-th derivative in z
    term = inverse = 1 / z
    for j in range(len(_STIRLING)):
        part, m = _STIRLING[j] * term, 2.0 * j + 1
        d1 -= m * part
        d2 += m * (m + 1) * part
        d3 -= m * (m + 1) * (m + 2) * part
        d4 += m * (m + 1) * (m + 2) * (m + 3) * part
        term *= inverse**2
    if z != x:  # The same at x, by (z + ½) log z − (x + ½) log x − log((x + 1) ⋯ z).
        r = x * inverse
        d1 = r * (d1 + 0.5) + x * (math.log(z) - log_x) - 0.5 - s1
        d2 = r**2 * (d2 + z - 0.5) - x + 0.5 + s2
        d3 = r**3 * (d3 - z + 1) + x - 1 - 2 * s3
        d4 = r**4 * (d4 + 2 * z - 3) - 2 * x + 3 + 6 * s4
    return d1, d1 + d2, d1 + 3 * d2 + d3, d1 + 7 * d2 + 6 * d3 + d4
