"""The Normal that stands in for a non-Normal prior on a coefficient, in the Laplace step.

It is chosen as expectation propagation chooses it: so that the coefficient gets the posterior
mean and variance that the true prior would give. Draws are then weighted by the true prior.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gampymc.arrays import Floats
from gampymc.laplace.criterion import Point
from gampymc.latent.g_prior import Normal
from gampymc.latent.structure import Structure
from gampymc.priors import UserPrior
from gampymc.priors.spec import components

_FINEST, _STEP = 1e-12, 1.05  # of a grid's distances from each of its anchors


class Tilted(NamedTuple):
    """A term's true prior, beside what the data alone say of each of its k coefficients.

    Attributes
    ----------
    centre, precision : (k,)
        The likelihood, as a Normal.
    grid, log_prior : (m, k)
    """

    centre: Floats
    precision: Floats
    grid: Floats
    log_prior: Floats

    @classmethod
    def at(cls, structure: Structure, point: Point, label: str) -> "Tilted":
        """Divide the matched Normal out of the Laplace approximation at `point`."""
        span, prior = structure.user_prior_spans[label], structure.non_normal[label]
        mean, move = (
            structure.coefficients(point.latent)[structure.spans[label]],
            point.latent[span],
        )
        total, used = 1 / point.factor.inverse.diagonal()[span], structure.penalty.fixed[span]
        precision = np.maximum(total - used, 1e-8 * used)
        centre = mean - move + move * total / precision
        grid = prior_grid(prior, precision**-0.5, 30, centre)
        logs = prior.log_density(grid)
        return cls(centre, precision, grid, np.where(np.isfinite(logs), logs, -np.inf))

    @property
    def squares(self) -> Floats:
        """Each node's squared distance from the centre, in standard errors."""
        return self.precision * (self.grid - self.centre) ** 2

    def masses(self, log_likelihood: Floats) -> Floats:
        """Each node's share (m, k) of the prior times this likelihood."""
        logs = self.log_prior + log_likelihood
        weights = np.exp(logs - logs.max(axis=0)) * np.gradient(self.grid, axis=0)
        return weights / weights.sum(axis=0)

    def matched_normal(self) -> Normal:
        """A better match."""
        masses = self.masses(-self.squares / 2)
        mean = (masses * self.grid).sum(axis=0)
        variance = (masses * (self.grid - mean) ** 2).sum(axis=0)
        own = np.maximum(1 / variance - self.precision, 0.05 * self.precision)
        return mean + (mean - self.centre) * self.precision / own, own**-0.5


def prior_grid(prior: UserPrior, unit: Floats, reach: float, centre: Floats) -> Floats:
    """Sorted nodes (m, k), out to `reach` units from wherever mass may gather.

    That is at `centre`, in the bulk of the prior or of one of its components, or against a bound.
    """
    bounds = (np.where(np.isfinite(bound), bound, centre) for bound in prior.support)
    anchors = [centre, prior.typical, *bounds, *set(_peaks(prior))]
    steps = np.exp(np.arange(np.log(_FINEST), np.log(reach), np.log(_STEP)))
    around = np.concatenate([-steps, steps])[:, None] * unit
    return np.sort(np.concatenate([anchor + around for anchor in anchors]), axis=0)


def _peaks(prior: UserPrior) -> Iterator[float]:
    for part in map(UserPrior, components(prior.variable)):
        yield from (*part.typical.ravel().tolist(), *_peaks(part))
