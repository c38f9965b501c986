"""Draws from the prior, with no model to compile."""

from typing import Any

import numpy as np

from gampymc.arrays import Floats
from gampymc.errors import GAMError, positive_count
from gampymc.inference.target import check_drawn
from gampymc.latent.structure import Structure
from gampymc.priors import DefaultPrior, Prior
from gampymc.results.ensemble import Ensemble

PRIOR_DRAWS = 500

_SAMPLERS: dict[str, Any] = {
    "HalfCauchy": lambda rng, size, beta: beta * np.abs(rng.standard_cauchy(size)),
    "HalfStudentT": lambda rng, size, nu, sigma: sigma * np.abs(rng.standard_t(nu, size)),
    "LogNormal": lambda rng, size, mu, sigma: rng.lognormal(mu, sigma, size),
    "Gamma": lambda rng, size, alpha, beta: rng.gamma(alpha, 1 / beta, size),
    "InverseGamma": lambda rng, size, alpha, beta: 1 / rng.gamma(alpha, 1 / beta, size),
}


def prior_ensemble(structure: Structure, draws: int, rng: np.random.Generator) -> Ensemble:
    """Hyperparameters from their priors, then coefficients given those."""
    check_drawn(positive_count("draws", draws), len(structure.penalty.fixed))
    free = [
        hyper.to_rho(_draw(hyper.prior, (draws, len(hyper.value)), rng))
        for hyper in structure.hypers
        if hyper.prior is not None
    ]
    rho = np.hstack([np.empty((draws, 0)), *free])
    logs, penalty = structure.hyperprior.to_logs(rho), structure.penalty
    latent = penalty.unstandardise(logs, rng.standard_normal((draws, len(penalty.fixed))))
    origin = structure.coefficients(np.zeros(len(penalty.fixed)))
    for label, prior in structure.non_normal.items():
        centre = origin[structure.spans[label]]
        latent[:, structure.stated_spans[label]] = _draw(prior, (draws, len(centre)), rng) - centre
    return Ensemble(structure, rho[None], latent[None], latent.mean(axis=0))


def _draw(prior: Prior, shape: tuple[int, int], rng: np.random.Generator) -> Floats:
    if isinstance(prior, DefaultPrior):
        return _SAMPLERS[prior.name](rng, shape, **prior.arguments)
    import pymc as pm
    from pymc.distributions.shape_utils import change_dist_size

    variable = change_dist_size(prior.distribution(), shape)
    try:
        return np.asarray(pm.draw(variable, random_seed=rng, mode="FAST_COMPILE"), dtype=float)
    except NotImplementedError:
        raise GAMError(
            f"PyMC cannot draw from the prior {prior}. Give its CustomDist a dist= or a random=."
        ) from None
