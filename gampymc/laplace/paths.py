"""How û moves with each hyperparameter, and the derivatives of log|G + P| along those paths.

Each path changes G in its own way, and a factor can have an sd for each of its levels. But with
(G + P)⁻¹ = ZZ' + T⁻¹ as in `SelectedInverse`, such an sd moves û by Zc + t, where t stays within
its level. So one solve serves all the levels, and the rows are differentiated only along the sum
of their t, and along the p columns of Z.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, cast

import numpy as np

from gampymc.arrays import Floats
from gampymc.latent.likelihood import HessianDerivatives, Likelihood, Quadratic
from gampymc.linalg import Cholesky, Symmetric
from gampymc.linalg.traces import Batch, Pieces, batched, pair_traces, products


class Determinant(NamedTuple):
    """The derivatives of log|G + P|.

    Attributes
    ----------
    gradient, phi_gradient : (size,) and (F,)
        In u and in φ.
    adjoint : (size,)
        (G + P)⁻¹ times the first. The second derivatives of û enter through it.
    hessian : (K, K)
        Along the paths, without the terms that are linear in a derivative of P.
    """

    gradient: Floats
    phi_gradient: Floats
    adjoint: Floats
    hessian: Floats


@dataclass(frozen=True)
class Paths:
    """The paths of K hyperparameters through the mode `u`, of which `slopes` are the changes in P.

    Attributes
    ----------
    directions : (batches, size + F)
        The change in u and φ: a lone member's own, or the sum of the members' t.
    shared : (K, p)
        Each c, or zero for a lone member.
    """

    likelihood: Likelihood
    u: Floats
    factor: Cholesky
    slopes: Sequence[Pieces]
    batches: list[Batch]
    directions: Floats
    shared: Floats

    @classmethod
    def through(
        cls,
        likelihood: Likelihood,
        u: Floats,
        factor: Cholesky,
        slopes: Sequence[Pieces],
        dphi: Floats,
        mixed: Floats,
    ) -> Self:
        """û moves so that the gradient in u stays zero, given the changes (K, F) in φ, and f_φu."""
        z, count = factor.selected_inverse.root, len(slopes)
        batches = batched(factor, slopes, dphi.any(axis=1))
        if not isinstance(likelihood, Quadratic) and len(batches) + z.shape[1] >= count:
            batches = [Batch([k]) for k in range(count)]
        dphi, shared = dphi[[each.members[0] for each in batches]], np.zeros((count, z.shape[1]))
        pushes, common = -dphi @ mixed, np.zeros((len(batches), z.shape[1]))
        for i, (members, owners) in enumerate(batches):
            for k in members:
                for piece in slopes[k]:
                    pushes[i, piece.span] -= (push := piece.times(u))
                    shared[k] -= 0 if owners is None else push @ z[piece.span]
            common[i] = shared[members].sum(axis=0)
        directions = np.hstack([factor.solve(pushes.T).T - common @ z.T, dphi])
        return cls(likelihood, u, factor, slopes, batches, directions, shared)

    def jacobian(self) -> Floats:
        """dû (K, size)."""
        size, p = (z := self.factor.selected_inverse.root).shape
        du = self.shared @ z.T
        for (members, owners), direction in zip(self.batches, self.directions, strict=True):
            if owners is None:
                du[members[0]] = direction[:size]
            else:
                du[np.take(members, owners), np.arange(p, size)] += direction[p:size]
        return du

    def determinant(self, phi: Floats) -> Determinant:
        """The columns of Z count as further changes, of which each path then takes its c."""
        z, (count, p), size = self.factor.selected_inverse.root, self.shared.shape, len(self.u)
        used = p if len(self.batches) < count and not isinstance(self.likelihood, Quadratic) else 0
        batches = self.batches + [Batch([count + j]) for j in range(used)]
        directions = np.vstack([self.directions, np.hstack([z.T, np.zeros((p, len(phi)))])[:used]])
        bend = self.likelihood.hessian_derivatives(
            self.u, phi, self.factor.inverse, directions[:, :size], directions[:, size:]
        )
        adjoint, heads = self.factor.solve(bend.gradient), np.zeros((count + used, p, p))
        hessian = _paired(batches, directions, _responses(bend, adjoint), slice(p, size))

        # The third derivatives are symmetric, so Z'G'(t)Z can be read from G'(Z).
        for batch, direction in zip(self.batches, self.directions, strict=True):
            for j in range(0 if batch.owners is None else used):
                change = cast(Symmetric, bend.changes[len(self.batches) + j])
                heads[batch.members, j] = batch.parted(direction[p:size]) @ (change @ z)[p:]
        matrices = list(zip(batches, bend.changes, strict=True))
        hessian -= pair_traces(self.factor, [*self.slopes, *[()] * used], matrices, heads)
        hessian = hessian[:count] + self.shared[:, :used] @ hessian[count:]
        hessian = hessian[:, :count] + hessian[:, count:] @ self.shared[:, :used].T
        return Determinant(bend.gradient, bend.phi_gradient, adjoint, hessian)


def _responses(bend: HessianDerivatives, adjoint: Floats) -> Floats:
    """The change (directions, size + F) in the gradient of tr(VG) − adjoint'f_u."""
    responses, size = bend.hessian.copy(), len(adjoint)
    responses[:, size:] -= bend.mixed @ adjoint
    for response, change in zip(responses, bend.changes, strict=True):
        response[:size] -= 0 if change is None else change @ adjoint
    return responses


def _paired(batches: Sequence[Batch], directions: Floats, responses: Floats, tail: slice) -> Floats:
    """Each member's direction times each one's response, which is symmetric."""
    lone = np.array([batch.owners is None for batch in batches], bool)
    own = np.array([batch.members[0] for batch in batches], int)[lone]
    pairs = np.zeros((sum(len(batch.members) for batch in batches),) * 2)
    pairs[np.ix_(own, own)] = directions[lone] @ responses[lone].T
    for i in (several := np.flatnonzero(~lone).tolist()):
        members, t = batches[i].members, batches[i].parted(directions[i, tail])
        pairs[np.ix_(members, own)] = block = t @ responses[lone, tail].T
        pairs[np.ix_(own, members)] = block.T
        for j in several:
            other = batches[j].parted(responses[j, tail])
            pairs[np.ix_(members, batches[j].members)] = products(t, other)
    return pairs
