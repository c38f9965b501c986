"""Proposals for ρ: one Gaussian or Student-t component a mode."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import gammaln

from gampymc.arrays import Floats, Integers
from gampymc.laplace.modes import Mode, shares

_HEAVY_DF = 5.0
_FARTHEST = 6.0  # the scale of an excursion in ρ, unless the posterior itself is that wide


@dataclass(frozen=True)
class Proposal:
    """A mixture with `centres` (modes, K), lower triangular `scales` (modes, K, K) and `shares`."""

    centres: Floats
    scales: Floats
    shares: Floats
    df: float = np.inf

    @classmethod
    def laplace(cls, modes: Sequence[Mode]) -> Self:
        """Normal(ρ̂, H⁻¹) at each mode, mixed by their evidence."""
        return cls(
            np.array([m.rho for m in modes]), np.array([m.scale for m in modes]), shares(modes)
        )

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        z = rng.standard_normal((count, self.centres.shape[1]))
        if np.isfinite(self.df):
            z /= np.sqrt(rng.chisquare(self.df, (count, 1)) / self.df)
        component = rng.choice(len(self.shares), count, p=self.shares)
        for i, (centre, scale) in enumerate(zip(self.centres, self.scales, strict=True)):
            z[component == i] = centre + z[component == i] @ scale.T
        return z

    def _components(self, rho: Floats) -> Floats:
        """The log of each component's share times its density, of shape (modes, m)."""
        k, df = rho.shape[1], self.df
        pairs = zip(self.centres, np.linalg.inv(self.scales), strict=True)
        whitened = ((rho - centre) @ inverse.T for centre, inverse in pairs)
        squares = np.array([np.vecdot(white, white) for white in whitened])
        if np.isfinite(df):
            constant = gammaln((df + k) / 2) - gammaln(df / 2) - k / 2 * np.log(df * np.pi)
            logs = constant - (df + k) / 2 * np.log1p(squares / df)
        else:
            logs = -(squares + k * np.log(2 * np.pi)) / 2
        volumes = np.log(self.scales.diagonal(axis1=1, axis2=2)).sum(axis=1)
        return logs + (np.log(self.shares) - volumes)[:, None]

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
                ess = w.sum() ** 2 / (w**2).sum()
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
        count, axes = self.centres.shape[1], np.eye(self.centres.shape[1])
        covariances = self.scales @ self.scales.swapaxes(1, 2)
        variances = covariances.diagonal(axis1=1, axis2=2)
        wide = np.minimum(25 * variances, np.maximum(_FARTHEST**2, 2 * variances))
        roaming = covariances[:, None] * (1 - axes)[:, :, None] * (1 - axes)[:, None, :]
        roaming += (wide[:, :, None] * axes)[..., None] * axes
        return Proposal(
            np.vstack([self.centres, np.repeat(self.centres, count, axis=0)]),
            np.vstack([self.scales, np.linalg.cholesky(roaming).reshape(-1, count, count)]),
            np.append(self.shares, np.repeat(self.shares / count, count)) / 2,
            self.df,
        )
