"""Signs that weighted draws have lost a tail, which the k̂ of their weights seldom shows.

Such a tail has little mass and much of the variance, so the signs are in the variances.
"""

from collections.abc import Sequence

import numpy as np

from gampymc.arrays import Floats, Integers
from gampymc.inference.certificate import psis
from gampymc.parallel import slices

_LEAST_WIDTH = 0.85  # a ratio of sds that is beyond their Monte Carlo error
_VALUES_AT_ONCE = 2**20
_JUDGED = 4  # groups, since the largest k̂ of very many would exceed the limit by chance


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
