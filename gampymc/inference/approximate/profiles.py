"""A cheap approximation of the criterion, for models in which one exact value is dear.

With ρ = ρ̂ + Bδ, it is

    Σ_k V_k(δ_k) + ½ s'Cs + Σ_i w_i exp(−½ |x − x_i|²).

B is the identity, but for axes that follow a ridge, as of a process's sd and its length scale. V_k
is the criterion's profile along axis k, a spline through exact values. C is the Hessian off its
diagonal, and s is δ levelled off, as a term's effect on the others is once it has vanished. The
last sum interpolates what the first two miss at other exact values. Its x is asinh(δ / length),
times the relevance of each element; see `kriging`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from gampymc.arrays import Floats, Integers
from gampymc.inference.approximate.kriging import Kriging
from gampymc.jit import jit
from gampymc.laplace.modes import Mode
from gampymc.latent.hyperprior import Hyperprior, unpack

_DEPTH = 10.0  # a profile ends where the criterion has risen by this much
_REACH = 3.0  # and no nearer than this many posterior sds
_STEP = 4.6  # in sds, so that one step a side serves where the data determine ρ_k well
_BEND = 2.0  # the distance in ρ over which the criterion changes its shape
_RIDGE = 0.5  # the partial correlation from which one element of ρ follows another
_MOST_NODES = 12  # on each side of a profile
_UNCOUPLED = 0.01  # the sd of what all the entries of C that are left out may add up to

type Values = Callable[[Floats], Floats]


class Triplets(NamedTuple):
    """A sparse (K, K) matrix. The sds of a factor's levels meet little but the noise."""

    rows: Integers
    columns: Integers
    values: Floats

    @classmethod
    def of(cls, matrix: Floats) -> "Triplets":
        rows, columns = map(np.ascontiguousarray, matrix.nonzero())
        return cls(rows, columns, matrix[rows, columns])


class Profiles(NamedTuple):
    """The approximation about `centre` (K,), as arrays for compiled code.

    Attributes
    ----------
    curves : Hyperprior
        The prior on ρ, with the profiles over δ in place of its tables.
    shear, coupling : Triplets
        B⁻¹ and C.
    length, relevance : (K,)
        Where s levels off, and the scales of x.
    nodes, weights : (m, K) and (m,)
        The x_i and the w_i.
    """

    curves: Hyperprior
    centre: Floats
    shear: Triplets
    coupling: Triplets
    length: Floats
    relevance: Floats
    nodes: Floats
    weights: Floats

    def values(self, rho: Floats) -> Floats:
        return _values(self, np.ascontiguousarray(rho))

    def inputs(self, rho: Floats) -> Floats:
        """asinh(δ / length) at each row of `rho`."""
        return np.arcsinh([_times(self.shear, each) / self.length for each in rho - self.centre])

    def missed(self, rho: Floats, exact: Floats) -> Floats:
        """What the first two sums leave of these exact values."""
        return exact - self._replace(nodes=self.nodes[:0], weights=self.weights[:0]).values(rho)

    def interpolating(self, rho: Floats, exact: Floats, kriging: Kriging) -> "Profiles":
        """With the last sum fitted to these exact values."""
        inputs, relevance = self.inputs(rho), kriging.relevance
        weights = kriging.weights(inputs, self.missed(rho, exact))
        return self._replace(relevance=relevance, nodes=inputs * relevance, weights=weights)


def profile(criterion: Values, prior: Hyperprior, modes: Sequence[Mode]) -> Profiles:
    """Profile the exact `criterion` through the first mode, as far as the others and beyond."""
    mode, curves, axes = modes[0], {}, _axes(modes[0])
    shear, hessian = np.linalg.inv(axes), axes.T @ mode.hessian @ axes
    sds = np.linalg.norm(shear @ mode.scale, axis=1)
    others = np.array([each.rho - mode.rho for each in modes]) @ shear.T

    def rise(axis: Integers, offsets: Floats) -> Floats:
        return criterion(mode.rho + offsets[:, None] * axes.T[axis]) - mode.point.value

    for k, (offsets, rises) in enumerate(_walk(rise, others, sds)):
        near = np.array([-0.02, 0, 0.02]) / np.sqrt(1 + abs(hessian[k, k]))
        offsets, rises = np.append(near, offsets), np.append(hessian[k, k] * near**2 / 2, rises)
        heights = rises + mode.point.value / len(sds)
        ends = np.array([offsets.min(), offsets.max()]) + np.array([-1, 1]) * min(3 * sds[k], 0.3)
        curves[k] = _curve(prior, mode.rho, axes[:, k], offsets, heights), ends
    coupling, length = hessian - np.diag(hessian.diagonal()), np.minimum(5 * sds, _BEND)
    coupling[np.abs(coupling) * np.outer(sds, sds) < _UNCOUPLED / len(sds)] = 0
    linear = Triplets.of(shear), Triplets.of(coupling)
    bumps = np.ones(len(sds)), np.empty((0, len(sds))), np.empty(0)
    return Profiles(prior.replacing(curves), mode.rho.copy(), *linear, length, *bumps)


def _axes(mode: Mode) -> Floats:
    """B. Along each axis, the earlier elements that are tied to it stay at their best."""
    precision = np.linalg.inv(mode.scale @ mode.scale.T)
    tied = np.abs(precision) > _RIDGE * np.sqrt(np.outer(*[precision.diagonal()] * 2))
    axes = np.eye(len(precision))
    for k in range(len(axes)):
        some = np.flatnonzero(tied[k, :k])
        axes[some, k] = -np.linalg.solve(precision[np.ix_(some, some)], precision[some, k])
    return axes


def _walk(
    rise: Callable[[Integers, Floats], Floats], others: Floats, sds: Floats
) -> list[tuple[Floats, Floats]]:
    """The offsets and rises along each axis, past the `others`. All step outwards together."""
    axis, sign = np.repeat(np.arange(len(sds)), 2), np.tile([-1, 1], len(sds))
    reach = (sign * others[:, axis]).max(axis=0) + _REACH * np.minimum(sds, 1)[axis]
    offsets, rises = np.zeros((2, len(axis), _MOST_NODES)) + np.nan
    distance, going = np.zeros(len(axis)), np.ones(len(axis), bool)
    for i in range(_MOST_NODES):
        distance += np.maximum(np.minimum(_STEP * sds, _BEND / 2)[axis], distance / 3)
        offsets[:, i] = sign * distance
        rises[going, i] = rise(axis[going], offsets[going, i])
        going &= np.isfinite(rises[:, i]) & ((rises[:, i] < _DEPTH) | (distance < reach))
        if not going.any():
            break
    pairs = zip(offsets.reshape(len(sds), -1), rises.reshape(len(sds), -1), strict=True)
    return [(at[np.isfinite(own)], own[np.isfinite(own)]) for at, own in pairs]


def _curve(prior: Hyperprior, centre: Floats, axis: Floats, at: Floats, heights: Floats) -> Values:
    """A profile through these points. The prior's part is exact, and the likelihood's a spline."""
    moving = prior.holding(axis == 0, centre)

    def cost(offsets: Floats) -> Floats:
        return moving.tables(centre[axis != 0] + np.outer(offsets, axis[axis != 0])).sum(axis=1)

    spline = CubicSpline(np.sort(at), (heights - cost(at))[np.argsort(at)])

    def curve(offsets: Floats) -> Floats:
        """Past its last point the spline may not fall, or the approximation could be improper."""
        within = np.clip(offsets, at.min(), at.max())
        return np.maximum(spline(offsets), spline(within)) + cost(offsets)

    return curve


@jit()
def _times(matrix: Triplets, x: Floats) -> Floats:
    (rows, columns, values), out = matrix, np.zeros(len(x))
    for e in range(len(values)):
        out[rows[e]] += values[e] * x[columns[e]]
    return out


@jit(error_model="numpy")
def differentiate(profiles: Profiles, rho: Floats) -> tuple[float, Floats]:
    """The value and the gradient at one ρ."""
    delta = _times(profiles.shear, rho - profiles.centre)
    cost, scaled = unpack(profiles.curves, delta)[2], delta / profiles.length
    damping = 1 / np.sqrt(np.sqrt(1 + scaled**4))
    levelled = profiles.length * scaled * damping
    pull = _times(profiles.coupling, levelled)
    value, gradient = cost[0].sum() + levelled @ pull / 2, cost[1] + pull * damping**5
    x = profiles.relevance * np.arcsinh(scaled) if len(profiles.nodes) else scaled
    by_x = np.zeros(len(rho))
    for i, node in enumerate(profiles.nodes):
        squares = 0.0
        for k in range(len(x)):
            squares += (x[k] - node[k]) ** 2
        bump = profiles.weights[i] * np.exp(-squares / 2)
        value += bump
        for k in range(len(x)):
            by_x[k] += bump * (node[k] - x[k])
    rows, columns, values = profiles.shear
    gradient += by_x * profiles.relevance / (profiles.length * np.sqrt(1 + scaled**2))
    return value, _times(Triplets(columns, rows, values), gradient)


@jit()
def _values(profiles: Profiles, rho: Floats) -> Floats:
    values = np.empty(len(rho))
    for i in range(len(rho)):
        values[i] = differentiate(profiles, rho[i])[0]
    return values
