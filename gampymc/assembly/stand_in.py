"""The Normal that stands in for a non-Normal prior on a coefficient, in the Laplace step.

It is chosen as expectation propagation chooses it: so that the coefficient gets the posterior
mean and variance that the true prior would give. Draws are then weighted by the true prior.
"""

import numpy as np

from gampymc.assembly.linear import Normal
from gampymc.priors import StatedPrior

_STEPS = np.geomspace(1e-8, 30, 400)


def matched_normal(prior: StatedPrior, used: Normal, posterior: Normal) -> Normal:
    """A better stand-in, from the one that was `used` and the `posterior` that it gave."""
    precision = np.maximum(posterior[1] ** -2 - used[1] ** -2, 1e-8 * used[1] ** -2)
    centre = used[0] + (posterior[0] - used[0]) / posterior[1] ** 2 / precision
    sd = precision**-0.5  # with `centre`, what the data alone say

    # The mass lies near the data, near the prior's bulk, or against one of its bounds.
    anchors = [centre, prior.typical, *(np.where(np.isfinite(b), b, centre) for b in prior.support)]
    around = np.concatenate([-_STEPS, _STEPS])[:, None] * sd
    grid = np.sort(np.concatenate([anchor + around for anchor in anchors]), axis=0)
    logs = prior.log_density(grid) - precision * (grid - centre) ** 2 / 2
    logs[~np.isfinite(logs)] = -np.inf
    weights = np.exp(logs - logs.max(axis=0)) * np.gradient(grid, axis=0)
    mean = np.average(grid, axis=0, weights=weights)
    variance = np.average((grid - mean) ** 2, axis=0, weights=weights)
    own = np.maximum(1 / variance - precision, 0.05 * precision)
    return mean + (mean - centre) * precision / own, own**-0.5
