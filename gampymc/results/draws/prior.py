"""Draws from the prior, with no model to compile."""

import numpy as np

from gampymc.errors import positive_count
from gampymc.inference.target import check_drawn
from gampymc.latent.structure import Structure
from gampymc.results.draws.ensemble import Ensemble

PRIOR_DRAWS = 500


def prior_ensemble(structure: Structure, draws: int, rng: np.random.Generator) -> Ensemble:
    """Hyperparameters from their priors, then coefficients given those."""
    check_drawn(positive_count("draws", draws), len(structure.penalty.fixed))
    free = [
        hyper.to_rho(hyper.prior.draw((draws, len(hyper.value)), rng))
        for hyper in structure.hypers
        if hyper.prior is not None
    ]
    rho = np.hstack([np.empty((draws, 0)), *free])
    logs, penalty = structure.hyperprior.to_logs(rho), structure.penalty
    latent = penalty.unstandardise(logs, rng.standard_normal((draws, len(penalty.fixed))))
    for label, prior in structure.non_normal.items():
        centre = structure.prior_mean(label)
        latent[:, structure.user_prior_spans[label]] = (
            prior.draw((draws, len(centre)), rng) - centre
        )
    return Ensemble(structure, rho[None], latent[None], structure.rectifier(latent).mean(axis=0))
