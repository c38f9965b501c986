"""A quadratic criterion as one sd moves, from one small decomposition and no factorisation.

Let the sd's penalty be a diagonal D. With (G + P)⁻¹ = V and D^½ V D^½ = UΛU', adding δD to P adds
Σ log(1 + δλ) to log|G + P|, and Σ δz² / (1 + δλ) to the misfit, where z = U'D^½û.
"""

from dataclasses import dataclass

import numpy as np

from gampymc.arrays import Floats, Integers
from gampymc.laplace.criterion import Criterion, Point
from gampymc.latent.hyperprior import Hyperprior

MOST_COUPLED = 200
"""Coordinates of several levels that are decomposed together. Beyond, V is cut between levels."""


def penalised(criterion: Criterion, k: int) -> Integers:
    """The coordinates on which element k of ρ sets a diagonal penalty, if it does."""
    index, a = criterion.hyperprior.free[k], criterion.penalty.arrays
    if index >= len(a.strengths):
        return np.empty(0, int)
    start, stop = a.spans[index]
    return start + np.flatnonzero(a.strengths[index, start:stop])


@dataclass(frozen=True)
class Line:
    """The criterion through a point, along an element of ρ that has `penalised` coordinates.

    Attributes
    ----------
    prior : Hyperprior
        That of this element alone, which is `centre` at the point.
    values, squares, shares : (coordinates,)
        λ, z², and D over the diagonal of P.
    """

    prior: Hyperprior
    centre: float
    values: Floats
    squares: Floats
    shares: Floats

    @classmethod
    def through(cls, criterion: Criterion, point: Point, k: int) -> "Line":
        prior = criterion.hyperprior.holding(np.arange(len(point.rho)) != k, point.rho)
        (index,), parts = prior.free, []
        strength = np.exp(-2 * prior.to_logs(point.rho[k : k + 1])[index])
        for group, covariance in _covariances(criterion, point, penalised(criterion, k)):
            own = strength * criterion.penalty.arrays.strengths[index, group]
            root, whole = np.sqrt(own), point.precision.block(group[..., None])[..., 0, 0]
            values, vectors = np.linalg.eigh(covariance * root[:, None] * root[:, :, None])
            squares = np.vecmat(root * point.latent[group], vectors) ** 2
            parts.append(
                np.reshape([values.clip(0, 1), squares, (own / whole).clip(0, 1)], (3, -1))
            )
        return cls(prior, point.rho[k], *np.hstack(parts))

    def rises(self, rho: Floats) -> tuple[Floats, Floats]:
        """What the criterion and the penalised misfit gain, where the element is `rho` (m,)."""
        rho = np.append(self.centre, rho)[:, None]
        logs, cost = self.prior.to_logs(rho)[:, self.prior.free], self.prior.tables(rho)[:, 0]
        ratio = np.exp(2 * (logs[0] - logs[1:]))
        grown = 1 - self.values + ratio * self.values
        added = (ratio - 1) / grown @ self.squares
        volume = np.log(grown / (1 - self.shares + ratio * self.shares)).sum(axis=1)
        return (added + volume) / 2 + cost[1:] - cost[0], added


def _covariances(
    criterion: Criterion, point: Point, used: Integers
) -> list[tuple[Integers, Floats]]:
    """The coordinates in groups (m, r), with the posterior covariance (m, r, r) of each group."""
    if len(used) <= MOST_COUPLED and np.ptp(criterion.penalty.levels[used]):
        root = point.factor.root_at(used)
        return [(used[None], (root @ root.T)[None])]
    return [(each, point.factor.inverse.block(each)) for each in criterion.penalty.by_level(used)]
