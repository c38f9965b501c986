"""A curve whose smoothness varies along its input, as in mgcv's adaptive P-splines."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gampymc.arrays import Floats, Integers
from gampymc.bases.basis import MOST_COEFFICIENTS, Basis, Sums
from gampymc.bases.penalties import ROUGHNESS_REACH, centred, root_of, without_constant
from gampymc.bases.shrinkage import Shrinkage
from gampymc.bases.spline import Spline
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.formula import options
from gampymc.formula.term import Size
from gampymc.formula.terms.smooths import GROUP_CURVE_SIZE, PlacedBasis, Smooth

_ALONE, _BY_LEVEL = 75, 40  # functions at the start. Each level has sds of its own, which are dear.
_FUNCTIONS_PER_SD = 6  # With more, one sd must serve a burst and the calm beside it.
_SDS = 5, 12
_LARGE, _SDS_IF_LARGE = 200, 9  # With more, the criterion of such a basis is too dear to sample.


@dataclass(frozen=True)
class AdaptiveSmooth(Smooth):
    """A cubic spline whose penalty's weight runs straight between `sds` values of 1 / sd².

    The coordinates are the turns of the control polygon, in which every penalty is diagonal. Where
    the sds are equal, the prior is about that of a plain curve with that sd.
    """

    sds: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sds is not None:
            options.whole(self.label, "m", self.sds, 1)

    def place(self, rows: Parts[Table], size: Size | None, copies: int = 1) -> PlacedBasis:
        each = max(GROUP_CURVE_SIZE, min(_BY_LEVEL, MOST_COEFFICIENTS // copies))
        return super().place(rows, size or (_ALONE if copies == 1 else each), copies)

    def _prior(self, basis: Basis, sums: tuple[Sums, ...], uncentred: bool) -> Shrinkage:
        plain, gram = super()._prior(basis, sums, True), sums[0].gram
        usual = int(np.clip(basis.size // _FUNCTIONS_PER_SD, *_SDS))
        wanted = self.sds or (_SDS_IF_LARGE if basis.size > _LARGE else usual)
        count = min(wanted, basis.size // 2 - 1)  # Each has two turns or more.
        if count < 2 or not plain.rough:
            return super()._prior(basis, sums, uncentred)
        flat, turns = root_of(plain)[:, :2], _turns(cast(Spline, basis))
        turns -= flat @ (flat.T @ gram @ turns)
        squares = np.sum(turns * (gram @ turns), axis=0)
        places = (np.arange(len(squares)) + 0.5) / len(squares) * (count - 1)
        weights = np.maximum(1 - np.abs(places - np.arange(count)[:, None]), 0)
        prior = replace(
            plain,
            root=np.hstack([flat, turns / np.sqrt(squares.sum())]),
            fixed=np.zeros(basis.size),
            penalties=np.hstack([np.zeros((count, 2)), weights]),
            names=tuple(map(str, range(count))),
            reach=ROUGHNESS_REACH * np.sqrt((weights > 0) @ squares / squares.sum()),
        )
        return prior if uncentred else centred(without_constant(prior), sums[0].means)


def curves_of(prior: Shrinkage) -> Integers:
    """Which curve each sd belongs to, from 0. Along one curve, neighbours' penalties overlap."""
    apart = np.vecdot(prior.penalties[1:], prior.penalties[:-1]) == 0
    return np.cumsum([0, *apart])


def tied(prior: Shrinkage) -> Shrinkage:
    """The prior with one sd, of the same median, for each curve."""
    curves = curves_of(prior)
    members = curves == np.arange(curves[-1] + 1)[:, None]
    overlap = members.sum(axis=1).clip(max=2)
    return replace(
        prior,
        penalties=members @ prior.penalties,
        names=tuple(prior.names[first] for first in members.argmax(axis=1)),
        reach=np.sqrt(members @ prior.reach**2 / overlap),
    )


def _turns(spline: Spline) -> Floats:
    """The (size, size − 2) coefficients of a turn at each inner corner of the control polygon.

    Each is as large as the plain penalty expects over its stretch.
    """
    corners = sliding_window_view(spline.knots[1:-1] - spline.knots[0], 3).mean(axis=1)
    corners /= corners[-1]
    stretches = (corners[2:] - corners[:-2]) / 2
    if spline.stiffness is not None:
        stretches /= spline.stiffness
    return np.abs(corners[:, None] - corners[1:-1]) * np.sqrt(stretches)
