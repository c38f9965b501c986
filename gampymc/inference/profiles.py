"""A cheap approximation of the criterion, for models in which one exact value is dear.

With δ = ρ − ρ̂, it is

    Σ_k V_k(δ_k) + ½ s'Cs + Σ_i w_i exp(−½ |x − x_i|²).

V_k is the criterion's profile along axis k, a spline through exact values. C is the Hessian off its
diagonal, and s is δ levelled off, as a term's effect on the others is once it has vanished. The
last sum interpolates what the first two miss at other exact values, in x = asinh(δ / length).
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.distance import cdist

from gampymc.arrays import Floats
from gampymc.jit import jit
from gampymc.laplace.modes import Mode
from gampymc.latent.hyperprior import Hyperprior, unpack

_DEPTH = 10.0  # a profile ends where the criterion has risen by this much
_REACH = 3.0  # and no nearer than this many posterior sds
_STEP = 4.6  # in sds, so that one step a side serves where the data determine ρ_k well
_BEND = 2.0  # the distance in ρ over which the criterion changes its shape
_MOST_NODES = 12  # on each side of a profile
_NUGGET = 1e-5

type Values = Callable[[Floats], Floats]


class Profiles(NamedTuple):
    """The approximation about `centre` (K,), as arrays for compiled code.

    Attributes
    ----------
    curves : Hyperprior
        The prior on ρ, with the profiles in place of its tables.
    coupling : (K, K)
    length : (K,)
        Where s levels off, and the scale of x.
    nodes, weights : (m, K) and (m,)
        The x_i and the w_i.
    """

    curves: Hyperprior
    centre: Floats
    coupling: Floats
    length: Floats
    nodes: Floats
    weights: Floats

    def values(self, rho: Floats) -> Floats:
        return _values(self, np.ascontiguousarray(rho))

    def interpolating(self, rho: Floats, exact: Floats) -> "Profiles":
        """With the last sum fitted to these exact values, as a Gaussian process's mean is."""
        plain = self._replace(nodes=self.nodes[:0], weights=self.weights[:0])
        nodes = np.arcsinh((rho - self.centre) / self.length)
        kernel = np.exp(-cdist(nodes, nodes, "sqeuclidean") / 2) + _NUGGET * np.eye(len(rho))
        weights = np.linalg.solve(kernel, exact - plain.values(rho))
        return self._replace(nodes=nodes, weights=weights)


def profile(criterion: Values, prior: Hyperprior, modes: Sequence[Mode]) -> Profiles:
    """Profile the exact `criterion` through the first mode, as far as the others and beyond."""
    mode, curves = modes[0], prior
    sds = np.linalg.norm(mode.scale, axis=1)
    for k, (offsets, values) in enumerate(_walk(criterion, modes, sds)):
        ends = np.array([min(offsets), max(offsets)]) + np.array([-1, 1]) * min(3 * sds[k], 0.3)
        curves = curves.replacing(k, _curve(prior, mode, k, offsets, values), mode.rho[k] + ends)
    coupling = np.ascontiguousarray(mode.hessian - np.diag(mode.hessian.diagonal()))
    length, nodes = np.minimum(5 * sds, _BEND), np.empty((0, len(sds)))
    return Profiles(curves, mode.rho.copy(), coupling, length, nodes, np.empty(0))


def _walk(
    criterion: Values, modes: Sequence[Mode], sds: Floats
) -> list[tuple[list[float], list[float]]]:
    """The offsets and values along each axis. All the axes step outwards together, both ways."""
    centre, least = modes[0].rho, modes[0].point.value
    axis, sign = np.repeat(np.arange(len(sds)), 2), np.tile([-1, 1], len(sds))
    reach = np.max([sign * (mode.rho - centre)[axis] for mode in modes], axis=0)
    reach, distance = reach + _REACH * np.minimum(sds, 1)[axis], np.zeros(len(axis))
    found: list[tuple[list[float], list[float]]] = [([], []) for _ in sds]
    going = np.arange(len(axis))
    for _ in range(_MOST_NODES):
        distance += np.maximum(np.minimum(_STEP * sds, _BEND / 2)[axis], distance / 3)
        offsets = (sign * distance)[going]
        values = criterion(centre + offsets[:, None] * np.eye(len(sds))[axis[going]])
        feasible = np.isfinite(values)
        for i in np.flatnonzero(feasible):
            found[axis[going[i]]][0].append(offsets[i])
            found[axis[going[i]]][1].append(values[i])
        going = going[feasible & ((values < least + _DEPTH) | (distance < reach)[going])]
        if not len(going):
            break
    return found


def _curve(
    prior: Hyperprior, mode: Mode, k: int, offsets: list[float], values: list[float]
) -> Values:
    """V_k as a function of ρ_k. The prior's part is exact, and the likelihood's is a spline."""

    def cost(at: Floats) -> Floats:
        return prior.tables(np.outer(at, np.ones(len(mode.rho))))[:, k]

    near = np.array([-0.02, 0, 0.02]) / np.sqrt(1 + abs(mode.hessian[k, k]))
    rises = np.append(mode.hessian[k, k] * near**2 / 2, np.subtract(values, mode.point.value))
    at = mode.rho[k] + np.append(near, offsets)
    order = np.argsort(at)
    spline = CubicSpline(at[order], (rises - cost(at))[order])
    return lambda rho: spline(rho) + cost(rho) + mode.point.value / len(mode.rho)


@jit(error_model="numpy")
def differentiate(profiles: Profiles, rho: Floats) -> tuple[float, Floats]:
    """The value and the gradient at one ρ."""
    cost = unpack(profiles.curves, rho)[2]
    scaled = (rho - profiles.centre) / profiles.length
    damping = (1 + scaled**4) ** -0.25
    levelled = profiles.length * scaled * damping
    pull = profiles.coupling @ levelled
    value, gradient = cost[0].sum() + levelled @ pull / 2, cost[1] + pull * damping**5
    x, by_x = np.arcsinh(scaled), np.zeros(len(rho))
    for i, node in enumerate(profiles.nodes):
        squares = 0.0
        for k in range(len(x)):
            squares += (x[k] - node[k]) ** 2
        bump = profiles.weights[i] * np.exp(-squares / 2)
        value += bump
        for k in range(len(x)):
            by_x[k] += bump * (node[k] - x[k])
    return value, gradient + by_x / (profiles.length * np.sqrt(1 + scaled**2))


@jit()
def _values(profiles: Profiles, rho: Floats) -> Floats:
    values = np.empty(len(rho))
    for i in range(len(rho)):
        values[i] = differentiate(profiles, rho[i])[0]
    return values
