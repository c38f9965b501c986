"""A monotone curve that may jump: a smooth, with freer increments where the jumps are likely."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

import numpy as np
from scipy import sparse

from gampymc.arrays import Floats
from gampymc.bases.basis import Basis, Sums
from gampymc.bases.penalties import root_of
from gampymc.bases.shrinkage import Shrinkage
from gampymc.bases.spline import Spline
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.formula.term import Size
from gampymc.formula.terms.shaped import ShapedSmooth
from gampymc.formula.terms.smooths import PlacedBasis

_REACH = 2.0  # the sd of a jump, over its expected size
_SOFTNESS = 0.35  # of that sd: what it adds to the increment whose t is one
_UNLIKELY = 0.01  # a chance that is not worth a coordinate


class Jumps(NamedTuple):
    """Where a curve may jump.

    Attributes
    ----------
    corners, located : (j, 4) and (j,)
        The knots of each increment that is made for a jump, and that jump's chance.
    marks, elsewhere : (m,) and (m − 1,)
        Values of the input, and the chance of any other jump between each and the next.
    height, unit : float
        A typical jump, and the predictor's unit.
    """

    corners: Floats
    located: Floats
    marks: Floats
    elsewhere: Floats
    height: float
    unit: float


@dataclass(frozen=True, kw_only=True)
class Staircase(ShapedSmooth):
    """Each increment of its coefficients is a smooth's plus a Normal jump, and is then rectified.

    As the chances of its `jumps` fade, it becomes the smooth.
    """

    jumps: Jumps = field(compare=False)

    def place(self, rows: Parts[Table], size: Size | None, copies: int = 1) -> PlacedBasis:
        smooth, corners = cast(Spline, super().place(rows, size, copies).basis), self.jumps.corners
        assert smooth.stiffness is not None
        inside = (smooth.breaks >= corners[:, :1]) & (smooth.breaks <= corners[:, -1:])
        breaks = np.union1d(smooth.breaks[~inside.any(axis=0)], corners)
        stiffness = np.interp(breaks, smooth.breaks, smooth.stiffness)
        spline = replace(Spline.clamped(self.input, breaks), stiffness=stiffness)
        return PlacedBasis(spline, spline.size)

    def _sds(self, basis: Basis) -> Floats:
        """Of each increment's jump. A chance is shared by the increments that rise there."""
        spline, jumps = cast(Spline, basis), self.jumps
        rises = np.diff(spline.at(jumps.marks).dense() @ _stairs(basis), axis=0)
        chances = jumps.elsewhere @ (rises / rises.sum(axis=1, keepdims=True))
        chances[spline.knots.searchsorted(jumps.corners[:, 0]) - 1] += jumps.located
        return np.where(chances > _UNLIKELY, _REACH * jumps.height * chances, 0)

    def _prior(self, basis: Basis, sums: tuple[Sums, ...], uncentred: bool) -> Shrinkage:
        smooth, sds = super()._prior(basis, sums, uncentred), self._sds(basis)
        steps = _stairs(basis)[:, sds > 0]
        return replace(
            smooth,
            root=np.hstack([root_of(smooth), steps - sums[0].means @ steps]),
            fixed=np.append(smooth.fixed, sds[sds > 0] ** -2),
            penalties=np.pad(smooth.penalties, [(0, 0), (0, steps.shape[1])]),
        )

    def cone(self, basis: Basis, prior: Shrinkage) -> sparse.csr_array:
        smooth = super().cone(basis, prior)
        own = 2 / abs(smooth).sum(axis=1)
        added = np.resize(_SOFTNESS * self._sds(basis) / self.jumps.unit, len(own))
        return sparse.csr_array(sparse.diags_array(own / (own + added)) @ smooth)


def _stairs(basis: Basis) -> Floats:
    """The coefficients from their increments."""
    return np.tri(basis.size, basis.size - 1, -1)
