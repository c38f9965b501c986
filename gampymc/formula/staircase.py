"""A monotone curve that moves in jumps: its knots crowd where they are, and it is not smooth."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gampymc.bases.basis import Basis, Sums
from gampymc.bases.penalties import rescaled, without_constant
from gampymc.bases.shapes import signs_of
from gampymc.bases.shrinkage import Shrinkage
from gampymc.formula.smooths import Smooth

_SOFTNESS = 0.35  # heights: the rms of an even rise whose t is one
_REACH = 4.0  # heights: so wide that most increments are far below zero, or far above
_SPREAD = 0.3  # The height is known, and a wide prior on the sd would only make a funnel.


@dataclass(frozen=True)
class Staircase(Smooth):
    """The increments of its coefficients are independent about their mean, and then rectified.

    That is a spike and slab for each. `height` is the curve's rms, in units of the predictor.
    """

    height: float = 1.0

    def _prior(self, basis: Basis, sums: tuple[Sums, ...], uncentred: bool) -> Shrinkage:
        size = basis.size
        increments = np.eye(size - 1) + (np.sqrt(size) - 1) / (size - 1)  # The mean is as wide.
        curves = np.tri(size, size - 1, -1) @ increments
        prior = Shrinkage(
            mean=np.zeros(size),
            root=np.column_stack([np.ones(size), curves - sums[0].means @ curves]),
            fixed=np.zeros(size),
            penalties=np.sign(np.arange(size, dtype=float))[None],
            names=("",),
            reach=np.array([_REACH * self.height]),
            rough=True,
            spread=_SPREAD,
        )
        prior = rescaled(prior, sums[0].gram)
        return prior if uncentred else without_constant(prior)

    def cone(self, basis: Basis, prior: Shrinkage) -> sparse.csr_array:
        size, sign = basis.size, signs_of(self.shapes)[1]
        step = np.sqrt(12) * _SOFTNESS * self.height / (size - 1)
        rows = sparse.coo_array(sign * np.diff(np.eye(size), axis=0) / step)
        return sparse.csr_array(sparse.block_diag([rows] * (len(prior.mean) // size)))
