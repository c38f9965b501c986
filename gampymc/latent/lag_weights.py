"""The inverse of an autoregression's correlation matrix, as a sum of a few fixed matrices.

Let a value a and its predecessor b correlate by r. The quadratic form of a series is Σ a² plus,
for each such pair and for both signs s,

    (a − s b)² · s r / (2 (1 − s r)),

and the log determinant is Σ log(1 − s r). So pairs with the same gap share their sums of squares,
and only the weights of those sums depend on the correlation. Where the gaps take many values, the
weights are interpolated between a few *nodes*.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.jit import jit

SIGNS = (1.0, -1.0)

# Lags within this ratio share so many nodes, which gives each pair's weights to about 1e-5.
_RATIO, _NODES = 4.0, 8


class Nodes(NamedTuple):
    """K lags, at which the weights are taken.

    Attributes
    ----------
    lags, counts : (K,)
        With how many pairs each stands for.
    odd : (K,)
        Whether a negative parameter gives a negative correlation there.
    length : 0 or 1
        Whether the parameter is a length scale, and not the correlation at a lag of one.
    """

    lags: Floats
    counts: Floats
    odd: Booleans
    length: int  # Numba cannot load a bool through a pointer


class Band(NamedTuple):
    """Some pairs, the lags of their nodes, and each pair's shares (nodes, pairs) in those."""

    pairs: Integers
    lags: Floats
    shares: Floats
    odd: bool

    @property
    def counts(self) -> Floats:
        return self.shares.sum(axis=1)

    def loadings(self, lags: Floats) -> Floats:
        """The shares for a weight, which has a pole at 0: it times the lag is interpolated."""
        return self.shares * self.lags[:, None] / lags[self.pairs]


def bands(lags: Floats, odd: Booleans) -> Iterator[Band]:
    """The pairs by their lags: of one value where there are few, and else of a range."""
    linked = np.flatnonzero(np.isfinite(lags))
    ranges = np.floor(np.log(lags[linked].max() / lags[linked]) / np.log(_RATIO))
    keys = 2 * ranges + odd[linked]
    for key in np.unique(keys):
        pairs = linked[keys == key]
        own, sign = lags[pairs], bool(key % 2)
        if len(distinct := np.unique(own)) <= _NODES:
            for lag in distinct:
                same = pairs[own == lag]
                yield Band(same, np.array([lag]), np.ones((1, len(same))), sign)
            continue
        half, points = np.ptp(own) / 2, chebpts1(_NODES)
        at = chebvander((own - own.min()) / half - 1, _NODES - 1)
        shares = np.linalg.solve(chebvander(points, _NODES - 1).T, at.T)
        yield Band(pairs, own.min() + half * (points + 1), shares, sign)


@jit(error_model="numpy")
def lag_weights(nodes: Nodes, linked: float) -> tuple[Floats, Floats]:
    """The weights (3, 1 + 2K) of Σ a² and of each node and sign, and the log determinant (3,).

    That is up to a constant. Each comes with two derivatives in the parameter, which is given on
    the scale of its link.
    """
    if nodes.length:  # the log of the size of the correlation at a lag of one, and its derivatives
        slope = np.exp(-linked)
        level, bend = -slope, -slope
    else:
        linked = np.copysign(max(abs(linked), 1e-9), linked)
        level, slope = np.log1p(-2 / (np.exp(abs(linked)) + 1)), 1 / np.sinh(linked)
        bend = -slope / np.tanh(linked)
    weights, determinant = np.zeros((3, 1 + 2 * len(nodes.lags))), np.zeros(3)
    weights[0, 0] = 1
    for k, lag in enumerate(nodes.lags):
        for side, sign in enumerate(SIGNS):
            sign = -sign if nodes.odd[k] and linked < 0 else sign
            r = sign * np.exp(lag * level)
            room = -np.expm1(lag * level) if sign > 0 else 1 - r
            first, second = lag * slope * r / room, lag * (bend + lag * slope**2) * r / room
            weights[0, 1 + 2 * k + side] = r / room / 2
            weights[1, 1 + 2 * k + side] = first / room / 2
            weights[2, 1 + 2 * k + side] = (second + 2 * first**2) / room / 2
            determinant[0] += nodes.counts[k] * np.log(room)
            determinant[1] -= nodes.counts[k] * first
            determinant[2] -= nodes.counts[k] * (second + first**2)
    return weights, determinant
