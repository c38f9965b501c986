"""Population Monte Carlo: importance sampling from a mixture that is fitted to its own draws.

It follows a bent ridge, as of two variances whose sum alone is known, for a tenth of the exact
values that NUTS takes. See Cappé, Douc, Guillin, Marin and Robert (2008), Adaptive importance
sampling in general mixture classes.
"""

from dataclasses import replace

import numpy as np

from gampymc.arrays import Floats
from gampymc.inference.certificate import psis
from gampymc.inference.lost_tails import weighted_sds
from gampymc.inference.posterior import Draws
from gampymc.inference.proposal import Proposal
from gampymc.inference.target import Target, from_weights
from gampymc.progress import track

POPULATION = "population Monte Carlo"

_MOST_ELEMENTS = 12  # of ρ, beyond which the mixture has too many parameters
_COMPONENTS, _ROUNDS, _BATCH = 10, 10, 2000
_KEPT = 3  # batches, to which the mixture is fitted in as many steps
_EXCURSION = 3.0  # in posterior sds. With none, a tail beyond a bend is lost and k̂ still passes.
_MOST_FINAL = 4  # times the draws wanted


def population(target: Target, start: Draws) -> tuple[Draws, str] | None:
    """Draws that pass the checks of importance sampling, and the verdict. `start` is rough."""
    if target.dimension > _MOST_ELEMENTS or not (mixture := _adapted(target, start)):
        return None
    request, rho, values = target.request, np.empty((0, target.dimension)), np.empty(0)
    for _ in range(_MOST_FINAL):
        more = mixture.sample(request.total, request.rng)
        rho, values = np.vstack([rho, more]), np.append(values, target.values(more))
        if (check := psis(-values - mixture.log_density(rho))) is None:
            return None
        if check.ess >= 2 * request.least_ess:
            break
    assert check is not None
    if not check.passes(request.least_ess):
        return None
    figures = f"k̂ = {check.k_hat:.2f}, ESS {check.ess:.0f}"
    verdict = f"its draws were approximate, and {POPULATION} from them passed ({figures})"
    return from_weights(request, rho, values, check.weights), verdict


def _adapted(target: Target, start: Draws) -> Proposal | None:
    """The mixture, after a fixed number of rounds: none is judged by its k̂."""
    rng, rho = target.request.rng, start.rho.reshape(-1, target.dimension)
    centres = np.vstack([*(mode.rho for mode in target.modes), rng.choice(rho, _COMPONENTS)])
    scale = np.linalg.cholesky(np.atleast_2d(np.cov(rho.T)))
    equal = np.full(len(centres), 1 / len(centres))
    mixture = Proposal(centres, np.tile(scale, (len(centres), 1, 1)), equal)
    mixture, weights = _fitted(mixture, rho, np.ones(len(rho))), np.zeros(len(rho))
    for _ in track(range(_ROUNDS), _ROUNDS, "Population Monte Carlo"):
        fresh = mixture.sample(_BATCH, rng)
        if (check := psis(-target.values(fresh) - mixture.log_density(fresh))) is None:
            return None
        rho = np.vstack([rho, fresh])[-_KEPT * _BATCH :]
        weights = np.append(weights / 2, check.weights)[-len(rho) :]
        mixture = _fitted(mixture, rho, weights)
    return mixture


def _fitted(mixture: Proposal, rho: Floats, weights: Floats) -> Proposal:
    weights = weights / weights.sum()
    for _ in range(_KEPT):
        mixture = mixture.heavier(rho, weights)
    sds = weighted_sds(rho, weights)
    return replace(mixture, excursions=np.tile(_EXCURSION * sds, (len(mixture.shares), 1)))
