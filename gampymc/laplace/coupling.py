"""How the family's parameters go with each other, and with the coefficients.

A surrogate draws them all independently, though an intercept moves with a cutpoint, and a scale
with a tail. Two maps of constant Jacobian add that dependence, and exact weights follow them.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import exprel

from gampymc.arrays import Floats, Integers
from gampymc.laplace.criterion import Criterion, Point
from gampymc.laplace.modes import Mode
from gampymc.laplace.search import family_mask

_LEAST_EDF = 0.8  # Below this, how far a coordinate can move depends on its term's sd.
_NEARLY_NORMAL = 0.2  # the largest sd of an element of ρ whose dependence is taken to be linear
_SLIGHT = 0.1  # in the coefficients' sds, for one sd of a parameter


@dataclass(frozen=True)
class Coupling:
    """A change d in φ_k moves u by `slopes[k]` times (exp(b d) − 1) / b, for b = `bends[k]`.

    So the move can be linear in the parameter, in its log, or in its reciprocal, and levels off
    where the parameter ceases to matter. Before that, the elements of ρ that are `linked` are
    multiplied, about their `middle`, by the `mixing` that gives them their correlation.
    """

    exact: Criterion
    centre: Floats
    slopes: Floats
    bends: Floats
    linked: Integers
    middle: Floats
    mixing: Floats

    @classmethod
    def at(cls, exact: Criterion, mode: Mode, point: Point) -> "Coupling":
        """From the cross derivatives at the mode, and the surrogate's `point` there."""
        centre, mixed = exact.phi(mode.rho), mode.point.expansion.mixed
        steps = mode.scale.T * 1e-4
        sds = np.linalg.norm(exact.phi(mode.rho + steps) - centre, axis=0) / 1e-4
        slopes, bends = np.zeros_like(mixed), np.zeros(len(centre))
        if sds.any():
            movable = (point.edf() > _LEAST_EDF) & exact.penalty.independent
            slopes = -point.factor.solve(mixed.T).T * movable
            slopes[-np.vecdot(slopes, mixed) * sds**2 < _SLIGHT**2] = 0
        if len(moved := np.flatnonzero(slopes.any(axis=1))):
            along = np.zeros_like(slopes[moved]), np.eye(len(centre))[moved]
            further = exact.likelihood.hessian_derivatives(
                mode.point.latent, centre, mode.point.factor.inverse, *along
            ).mixed[np.arange(len(moved)), moved]
            ratios = np.vecdot(slopes[moved], further) / np.vecdot(slopes, mixed)[moved]
            bends[moved] = np.clip(ratios, -1 / sds[moved], 1 / sds[moved])
        linked = np.flatnonzero(family_mask(exact) & (mode.sds < _NEARLY_NORMAL))
        spreads = mode.sds[linked, None]
        axes, lengths, _ = np.linalg.svd(mode.scale[linked] / spreads, full_matrices=False)
        mixing = (axes * lengths) @ axes.T * (spreads / spreads.T)
        return cls(exact, centre, slopes, bends, linked, mode.rho[linked], mixing)

    def correlated(self, rho: Floats) -> Floats:
        """Draws (m, K) after the mixing. The other methods take these."""
        rho = rho.copy()
        rho[:, self.linked] = self.middle + (rho[:, self.linked] - self.middle) @ self.mixing.T
        return rho

    @np.errstate(all="ignore")
    def amounts(self, rho: Floats) -> Floats:
        """How many times (m, F) each of the `slopes` is taken, at draws (m, K)."""
        change = self.exact.phi(rho) - self.centre
        return change * exprel(self.bends * change)

    def shift(self, rho: Floats) -> Floats:
        """The moves (m, size), or zeros (m, 1) if there are none."""
        return self.amounts(rho) @ self.slopes if self.slopes.any() else np.zeros((len(rho), 1))

    @np.errstate(over="ignore")  # a draw that far out has no weight
    def moved(self, rho: Floats, u: Floats) -> tuple[Floats, Floats]:
        """The coefficients `u` after their moves, and what those add to ½ u'Pu."""
        if not self.slopes.any():
            return u, np.zeros(len(rho))
        shift = self.shift(rho)
        precisions = self.exact.penalty.diagonal(self.exact.hyperprior.to_logs(rho))
        return u + shift, np.vecdot(precisions * shift, u + shift / 2)
