"""Population Monte Carlo: importance sampling from a mixture that is fitted to its own draws.

It follows a bent ridge, as of two variances whose sum alone is known, for a tenth of the exact
values that NUTS takes. See Cappé, Douc, Guillin, Marin and Robert (2008), Adaptive importance
sampling in general mixture classes. While it adapts, the largest √n of n weights are clipped, so
that many draws shape the mixture however poor it is (Koblents and Míguez 2015).
"""

from collections import deque
from dataclasses import replace
from math import isqrt

import numpy as np
from scipy.special import logsumexp, softmax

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
_KEPT, _STEPS = 3, 3  # the last batches, to which the mixture is fitted, and the steps of that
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
    """The mixture, after a fixed number of rounds: none is judged by its k̂.

    It starts at the modes too, since draws of a rejected approximation may lie anywhere.
    """
    rng, rough = target.request.rng, start.rho.reshape(-1, target.dimension)
    centres = np.array([*(mode.rho for mode in target.modes), rough.mean(axis=0)])
    scales = np.array([*(mode.scale for mode in target.modes), _scale(rough)])
    mixture = Proposal(centres, scales, np.full(len(centres), 1 / len(centres))).with_excursions()
    batches = deque[tuple[Proposal, Floats, Floats]](maxlen=_KEPT)
    for _ in track(range(_ROUNDS), _ROUNDS, "Population Monte Carlo"):
        fresh = mixture.sample(_BATCH, rng)
        batches.append((mixture, fresh, target.values(fresh)))
        mixtures, draws, values = zip(*batches, strict=True)
        rho = np.concatenate(draws)
        logs = -np.concatenate(values) - logsumexp([m.log_density(rho) for m in mixtures], axis=0)
        if not np.isfinite(ceiling := np.sort(logs)[-isqrt(len(logs))]):
            return None
        mixture = _fitted(rho, softmax(np.minimum(logs, ceiling)), rng)
    return mixture


def _fitted(rho: Floats, weights: Floats, rng: np.random.Generator) -> Proposal:
    """From new centres each round, so that components follow the mass as it is found."""
    centres = rng.choice(rho, _COMPONENTS, replace=False, p=weights)
    scales = np.tile(_scale(rho, weights), (_COMPONENTS, 1, 1))
    mixture = Proposal(centres, scales, np.full(_COMPONENTS, 1 / _COMPONENTS))
    for _ in range(_STEPS):
        mixture = mixture.heavier(rho, weights)
    reach = _EXCURSION * weighted_sds(rho, weights)
    return replace(mixture, excursions=np.tile(reach, (_COMPONENTS, 1)))


def _scale(rho: Floats, weights: Floats | None = None) -> Floats:
    return np.linalg.cholesky(np.atleast_2d(np.cov(rho.T, aweights=weights)))
