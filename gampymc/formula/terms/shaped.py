"""A curve that is monotone, convex or concave. `bases/shapes.py` gives the method."""

from dataclasses import dataclass
from typing import cast

from scipy.sparse import csr_array

from gampymc.arrays import Floats
from gampymc.bases.basis import Basis, Sums
from gampymc.bases.knots import parted_spline, without_gaps
from gampymc.bases.shapes import calmed, cone
from gampymc.bases.shrinkage import Shrinkage
from gampymc.bases.spline import Spline
from gampymc.formula.terms.smooths import Smooth

LARGEST_SHAPED = 60  # NUTS draws it, at a cost that grows about as the cube of its size


@dataclass(frozen=True, kw_only=True)
class ShapedSmooth(Smooth):
    """A smooth whose slopes or bends are rectified, so that it has the `shapes`."""

    shapes: tuple[str, ...]

    @property
    def selectable(self) -> bool:
        return False  # It can vanish as it is.

    def largest(self, copies: int) -> int:
        return min(super().largest(copies), LARGEST_SHAPED)

    def _spline(self, distinct: Floats, size: int, default: int) -> Spline:
        if 6 < 3 * len(distinct) <= (self.k or 2 * default):
            return parted_spline(self.input, distinct)
        return super()._spline(distinct, size, default)

    def _prior(self, basis: Basis, sums: tuple[Sums, ...], uncentred: bool) -> Shrinkage:
        closed = without_gaps(cast(Spline, basis))  # A shape cannot undo a swing over a wide gap.
        return calmed(super()._prior(closed, sums, uncentred), sums[0].gram)

    def cone(self, basis: Basis, prior: Shrinkage) -> csr_array:
        return cone(cast(Spline, basis), self.shapes, prior)
