"""The posterior's ridge, where a dispersion and some sds do one job, as on a map of counts.

The surrogate's marginal of a dispersion holds the effects fixed. Where they can take its place that
is far too narrow, and no weights would show the tail that it misses. So the exact criterion is
minimised over the rest of ρ at a few values of the dispersion, which gives its marginal (Tierney
and Kadane 1986) and the path that the rest follow.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gampymc.arrays import Floats
from gampymc.laplace.criterion import Criterion
from gampymc.laplace.modes import Mode, minimise
from gampymc.laplace.search import family_mask

_LEAST_CORRELATION = 0.5  # beyond which independent draws have weights of infinite variance
_OFFSETS = np.array([0.7, 1.4, 2.2, 3.2, 4.5, 6.5, 11])  # in sds, on each side
_FAR = 8.0  # a fall in the log density, beyond which the ridge is not followed
_TOLERANCE = 0.02  # in ρ


@dataclass(frozen=True)
class Ridge:
    """Element k of ρ has the negative log marginal `costs` at the `knots`.

    Attributes
    ----------
    moves, log_stretches : (knots, K)
        How far each other element's conditional mode lies from the joint one, the `centre`, and how
        much larger its sd is than there.
    """

    k: int
    knots: Floats
    costs: Floats
    centre: Floats
    moves: Floats
    log_stretches: Floats

    @classmethod
    def through(cls, criterion: Criterion, mode: Mode) -> Self | None:
        """None unless the family has one free parameter, much correlated with the rest of ρ."""
        if len(own := np.flatnonzero(family_mask(criterion))) != 1:
            return None
        k, variance = int(own[0]), np.sum(mode.scale[own] ** 2)
        if variance * mode.hessian[k, k] * (1 - _LEAST_CORRELATION**2) < 1:
            return None
        steps = min(np.sqrt(variance), 1.0) * _OFFSETS
        below, above = (
            list(_followed(criterion, mode, k, each)) for each in (np.append(0, -steps), steps)
        )
        if len(below) < 3 or len(above) < 2:
            return None
        rho, sds, costs = map(np.array, zip(*below[::-1], *above, strict=True))
        moves, stretches = rho - mode.rho, np.maximum(sds / below[0][1], 1)
        moves[:, k] = 0
        return cls(k, rho[:, k], costs, mode.rho, moves, np.log(stretches))

    def moved(self, rho: Floats) -> Floats:
        """Draws (m, K) with the rest moved along the ridge, and stretched where it is wider."""
        growth = np.expm1(self._at(rho, self.log_stretches))
        return rho + self._at(rho, self.moves) + growth * (rho - self.centre)

    def log_jacobian(self, rho: Floats) -> Floats:
        return self._at(rho, self.log_stretches).sum(axis=1)

    def _at(self, rho: Floats, table: Floats) -> Floats:
        return np.transpose([np.interp(rho[:, self.k], self.knots, each) for each in table.T])


def _followed(
    criterion: Criterion, mode: Mode, k: int, steps: Floats
) -> Iterator[tuple[Floats, Floats, float]]:
    """The conditional mode and sds of ρ at each step in its element k, and that element's cost."""
    prior, held = criterion.hyperprior, np.arange(len(mode.rho)) == k
    rho, u = mode.rho, mode.point.latent
    for step in steps:
        rho = np.where(held, mode.rho + step, rho)
        holding = replace(criterion, hyperprior=prior.holding(held, rho))
        if (found := minimise(holding, rho[~held], u, _TOLERANCE)) is None:
            return
        rho[~held], u = found.rho, found.point.latent
        own = prior.tables(rho[None])[0, k]
        yield rho, np.insert(found.sds, k, 1), own - found.log_evidence
        if own + found.point.value > mode.point.value + _FAR:
            return
