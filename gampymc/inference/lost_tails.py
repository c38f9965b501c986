"""Signs that weighted draws have lost a tail, which the k̂ of their weights seldom shows.

Such a tail has little mass and much of the variance, so the signs are in the variances.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from gampymc.arrays import Floats, Integers
from gampymc.inference.certificate import psis
from gampymc.inference.posterior import Draws, middles
from gampymc.laplace.solution import Solution
from gampymc.laplace.widening import default_coordinates
from gampymc.parallel import slices

_LEAST_WIDTH = 0.85  # a ratio of sds that is beyond their Monte Carlo error
_VALUES_AT_ONCE = 2**20
_JUDGED = 4  # groups, since the largest k̂ of very many would exceed the limit by chance
_PRIOR_SHARE = 0.01  # of the precision, below which the data hold both tails
_LINES, _STEPS = 7, np.linspace(-7.5, 7.5, 25)  # along each axis, and on each in sds


def weighted_sds(values: Floats, weights: Floats) -> Floats:
    """Of each column of `values` (m, K), under `weights` (m,) that sum to one."""
    return np.sqrt(weights @ (values - weights @ values) ** 2)


def is_narrower(sds: Floats | float, better: Floats | float) -> bool:
    """Whether any of a sample's `sds` falls well short of a `better` estimate of it."""
    return bool(np.any(sds < _LEAST_WIDTH * better))


@np.errstate(all="ignore")
def variance_k_hat(batches: Sequence[Floats], weights: Floats, groups: Sequence[Integers]) -> float:
    """The largest k̂ among those `groups` of coordinates in which heavy draws lie farthest out.

    It is that of the weights times the squares that they average (Vehtari, Simpson, Gelman, Yao and
    Gabry 2024). Where data are separated, the weights are heaviest at a term's largest sds.

    The `batches` (m, size) have the `weights` (m, batches), which sum to one.
    """
    parts = slices(len(weights), _VALUES_AT_ONCE // batches[0].shape[1])
    pieces = [(batch[p], weights[p, i]) for i, batch in enumerate(batches) for p in parts]
    mean = np.sum([w @ u for u, w in pieces], axis=0)
    variances, heavy = np.sum([np.array([w, w**2]) @ (u - mean) ** 2 for u, w in pieces], axis=0)

    def k_hat(own: Integers) -> float:
        terms = [w * ((u[:, own] - mean[own]) ** 2 @ (1 / variances[own])) for u, w in pieces]
        return check.k_hat if (check := psis(np.log(np.concatenate(terms)))) else np.inf

    ranked = sorted(filter(len, groups), key=lambda own: np.mean(heavy[own] / variances[own]))
    return max(map(k_hat, ranked[-_JUDGED:]))


@np.errstate(all="ignore")
def kept_width(solution: Solution, draws: Draws) -> float:
    """The least ratio of the draws' sd to the exact density's, on lines through a few of them.

    The lines follow the axes on which the default priors count most. A level with no events has the
    prior's tail there, which a proposal can miss whatever its k̂. A line holds all else fixed, so
    on average it is no wider than the posterior, and a ratio above one is usual.
    """
    assert draws.latent is not None
    structure, latent = solution.structure, draws.latent.reshape(-1, solution.design.size)
    index = default_coordinates(structure)
    scale = np.sqrt(structure.penalty.fixed[index])
    z = latent[:, index] * scale
    z -= z.mean(axis=0)
    variances, axes = np.linalg.eigh(z.T @ z / len(z))
    if not len(wide := np.flatnonzero(variances > _PRIOR_SHARE)[-_JUDGED:]):
        return 1.0
    axes, some = axes[:, wide].T, middles(len(z), _LINES)
    steps = np.sqrt(variances[wide, None]) * _STEPS - (z[some] @ axes.T)[..., None]
    u = np.repeat(latent[some], steps[0].size, axis=0)
    u[:, index] += (steps[..., None] * axes[:, None]).reshape(len(u), -1) / scale
    rho = np.repeat(draws.rho.reshape(len(z), draws.rho.shape[-1])[some], steps[0].size, axis=0)
    costs = solution.likelihood.totals(structure.rectifier(u), solution.criterion.phi(rho))
    costs += u[:, index] ** 2 @ scale**2 / 2
    lines = softmax(-np.nan_to_num(costs, nan=np.inf).reshape(-1, len(_STEPS)), axis=1)
    sds = np.reshape([weighted_sds(_STEPS, line) for line in lines], steps.shape[:2])
    return float(1 / np.median(sds, axis=0).max())
