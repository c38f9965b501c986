"""Skew the surrogate's noise as the posterior is skewed, by a short Hamiltonian flow.

On a map, thousands of coordinates are each a little skewed. Let V(z) be the exact negative
log-likelihood less the surrogate's, at the draw that the noise z gives. Its variance, which is that
of the log weights, grows with their number.

So z is given a standard normal momentum p. Left alone, they would swing as z cos t + p sin t. At a
few times t, p gets a kick of −a∇V. That preserves volume, so the weights stay exact whatever the
kicks are (Neal 2005, Hamiltonian importance sampling). To first order, they add Σ a dV/dt to the
log weight. A term of V with degree k swings at the frequencies k, k − 2 and so on. The times and
sizes are a quadrature rule under which that sum cancels V, at the frequencies that matter.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.cluster.vq import kmeans, vq

from gampymc.arrays import Floats
from gampymc.inference.target import Target
from gampymc.linalg import Cholesky
from gampymc.parallel import slices, thread_map
from gampymc.progress import track

type Kicks = tuple[tuple[float, float], ...]

RULES: tuple[Kicks, ...] = (
    ((-0.9553, 0.6124), (-2.1863, 0.6124)),
    ((-1.9806, 0.2136), (-0.8397, 0.4085), (1.9806, -0.2136), (0.8397, -0.4085)),
)
"""Pairs (t, a), for the frequencies 1 and 3 of a skew, and for all up to 4."""

_ANCHORS = 8
_VALUES_AT_ONCE, _FEWEST_AT_ONCE = 2**18, 16  # of coefficients, and of draws


class Anchor(NamedTuple):
    """The surrogate at one ρ, where the noise z gives u = mode + L⁻ᵀz."""

    rho: Floats
    mode: Floats
    factor: Cholesky


@dataclass(frozen=True)
class Annealing:
    """Each draw takes its kicks from the nearest of the `anchors`, by the distance |metric · ρ|."""

    target: Target
    anchors: list[Anchor]
    metric: Floats
    kicks: Kicks = RULES[0]

    @classmethod
    def around(cls, target: Target, rho: Floats) -> Self:
        """For the draws `rho` (m, K). An element of ρ counts by how it changes the shrinkage."""
        criterion, point = target.criterion, target.modes[0].point
        anchors, metric = [Anchor(point.rho, point.latent, point.factor)], np.zeros(rho.shape[1])
        if target.dimension:
            ends = point.rho + np.array([-1, 1])[:, None, None] * np.diag(rho.std(axis=0))
            prior = criterion.penalty.diagonal(criterion.hyperprior.to_logs(ends))
            information = target.quadratic.gram.diagonal()
            low, high = np.sqrt(information / (information + prior))
            metric = np.linalg.norm(high - low, axis=1) / rho.std(axis=0)
            scaled = rho * metric
            centres = kmeans(scaled, _ANCHORS - 1, iter=1, rng=target.request.rng)[0]
            found = thread_map(lambda i: criterion.at(rho[i], point.latent), vq(centres, scaled)[0])
            anchors += [Anchor(each.rho, each.latent, each.factor) for each in found if each]
        return cls(target, anchors, metric)

    def move(self, rho: Floats, noise: Floats) -> Floats:
        """Move the `noise` (m, size) in place. Gives what that adds to each log weight."""
        gaps = (rho[:, None] - [anchor.rho for anchor in self.anchors]) * self.metric
        nearest = np.vecdot(gaps, gaps).argmin(axis=1)
        most = max(_VALUES_AT_ONCE // noise.shape[1], _FEWEST_AT_ONCE)
        cells = [np.flatnonzero(nearest == each) for each in np.unique(nearest)]
        parts = [cell[part] for cell in cells for part in slices(len(cell), most)]
        logs, seeds = np.empty(len(rho)), self.target.request.rng.integers(2**63, size=len(parts))

        @np.errstate(all="ignore")
        def some(i: int) -> None:
            rows, rng = parts[i], np.random.default_rng(seeds[i])
            anchor, phi = self.anchors[nearest[rows[0]]], self.target.criterion.phi(rho[rows])
            z = np.asfortranarray(noise[rows])  # as the solver takes it
            p = rng.standard_normal(z.T.shape).T
            before = _energy(z, p)
            for time, size in self.kicks:
                cos, sin = np.cos(time), np.sin(time)
                slope = self._slope(anchor, phi, cos * z + sin * p)
                z += size * sin * slope
                p -= size * cos * slope
            noise[rows], logs[rows] = z, before - _energy(z, p)

        list(track(thread_map(some, range(len(parts))), len(parts), "Annealing the draws"))
        return logs

    @cached_property
    def _surrogate(self) -> tuple[sparse.csr_array, Floats]:
        """G and b, where the surrogate's gradient is Gu − b."""
        f = self.target.quadratic
        gram = f.gram.to_sparse()
        gram.eliminate_zeros()
        return gram, gram @ f.centre + f.score

    def _slope(self, anchor: Anchor, phi: Floats, z: Floats) -> Floats:
        """∇V (m, size). It is finite everywhere, so that the flow can reach every draw."""
        (gram, score), u = self._surrogate, anchor.factor.colour(z)
        u += anchor.mode
        gradient = self.target.rows.gradients(u, phi)
        gradient -= (gram @ u.T).T
        gradient += score
        gradient[~np.isfinite(gradient)] = 0
        return anchor.factor.root(gradient)


def _energy(z: Floats, p: Floats) -> Floats:
    return (np.einsum("ij,ij->i", z, z) + np.einsum("ij,ij->i", p, p)) / 2
