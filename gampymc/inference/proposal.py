"""Proposals for ρ: one Gaussian or Student-t component a mode."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import gammaln, logsumexp

from gampymc.arrays import Floats, Integers
from gampymc.inference.certificate import kish_ess
from gampymc.laplace.modes import Mode, shares

_HEAVY_DF = 5.0
_FARTHEST = 6.0  # the scale of an excursion in ρ, unless the posterior itself is that wide


@dataclass(frozen=True)
class Proposal:
    """A mixture with `centres` (modes, K), lower triangular `scales` (modes, K, K) and `shares`.

    With `excursions` (modes, K), half the draws have one element, chosen at random, drawn apart
    from the others at that scale.
    """

    centres: Floats
    scales: Floats
    shares: Floats
    df: float = np.inf
    excursions: Floats | None = None

    @classmethod
    def laplace(cls, modes: Sequence[Mode]) -> Self:
        """Normal(ρ̂, H⁻¹) at each mode, mixed by their evidence."""
        return cls(
            np.array([m.rho for m in modes]), np.array([m.scale for m in modes]), shares(modes)
        )

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        k = self.centres.shape[1]
        z = rng.standard_normal((count, k + (self.excursions is not None)))
        if np.isfinite(self.df):
            z /= np.sqrt(rng.chisquare(self.df, (count, 1)) / self.df)
        component, steps = rng.choice(len(self.shares), count, p=self.shares), np.empty((count, k))
        for i, scale in enumerate(self.scales):
            steps[component == i] = z[component == i, :k] @ scale.T
        if self.excursions is not None:
            rows = np.flatnonzero(rng.random(count) < 0.5)
            axes = rng.integers(k, size=len(rows))
            steps[rows, axes] = z[rows, k] * self.excursions[component[rows], axes]
        return self.centres[component] + steps

    def _standard(self, squares: Floats) -> Floats:
        """The log density with a unit scale, at these squared distances."""
        k, df = self.centres.shape[1], self.df
        if not np.isfinite(df):
            return -(squares + k * np.log(2 * np.pi)) / 2
        constant = gammaln((df + k) / 2) - gammaln(df / 2) - k / 2 * np.log(df * np.pi)
        return constant - (df + k) / 2 * np.log1p(squares / df)

    def _component(self, i: int, rho: Floats) -> Floats:
        """The log of one component's share times its density."""
        steps, inverse = rho - self.centres[i], np.linalg.inv(self.scales[i])
        white = steps @ inverse.T
        squares = np.vecdot(white, white)
        logs = self._standard(squares)
        if self.excursions is not None:
            # An element's conditional given the others makes way for its excursion.
            wide, given = self.excursions[i], 1 / np.linalg.norm(inverse, axis=0)
            changed = squares[:, None] - (white @ inverse * given) ** 2 + (steps / wide) ** 2
            roaming = logsumexp(self._standard(changed), axis=1, b=given / wide / len(wide))
            logs = np.logaddexp(logs, roaming) - np.log(2)
        return logs + np.log(self.shares[i]) - np.log(self.scales[i].diagonal()).sum()

    def _components(self, rho: Floats) -> Floats:
        return np.array([self._component(i, rho) for i in range(len(self.shares))])

    def log_density(self, rho: Floats) -> Floats:
        return np.logaddexp.reduce(self._components(rho))

    def cell(self, rho: Floats) -> Integers:
        """The component that each row of `rho` most likely belongs to."""
        return self._components(rho).argmax(axis=0)

    def heavier(self, rho: Floats, weights: Floats) -> "Proposal":
        """A Student-t mixture, moved towards the moments of these weighted draws."""
        cell, centres, scales, masses = self.cell(rho), [], [], []
        for i, (centre, scale) in enumerate(zip(self.centres, self.scales, strict=True)):
            own, w = rho[cell == i], weights[cell == i]
            covariance = scale @ scale.T
            if w.sum() > 1e-12:
                ess = kish_ess(w)
                trust, mean = ess / (ess + 5 * len(centre)), np.average(own, axis=0, weights=w)
                seen = (w / w.sum() * (own - mean).T) @ (own - mean)
                centre, covariance = (
                    centre + trust * (mean - centre),
                    covariance + trust * (seen - covariance),
                )
            centres.append(centre)
            scales.append(np.linalg.cholesky(covariance))
            masses.append(w.sum() + 0.05)
        return Proposal(
            np.array(centres), np.array(scales), np.array(masses) / sum(masses), _HEAVY_DF
        )

    def with_excursions(self) -> "Proposal":
        """This mixture, with half its mass on components that each roam far along one axis.

        Where a term may just as well be straight, its ρ has a long, low shoulder that is no mode
        and that the Hessian does not show.
        """
        variances = np.vecdot(self.scales, self.scales)
        wide = np.minimum(25 * variances, np.maximum(_FARTHEST**2, 2 * variances))
        return replace(self, excursions=np.sqrt(wide))
