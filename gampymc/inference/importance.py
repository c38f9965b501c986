"""Importance sampling: the certificate's draws, and heavier-tailed ones, weighted as one mixture.

A long tail can pass the certificate by luck, and Gaussian draws would then miss its far end.
"""

from dataclasses import replace

import numpy as np

from gampymc.errors import GAMError
from gampymc.inference.certificate import K_HAT_LIMIT, psis
from gampymc.inference.target import Draws, Target, from_weights

_MOST_BATCHES = 4


def importance(target: Target) -> Draws:
    request, first = target.request, target.weighed
    heavy = first.proposal.heavier(first.rho, first.certificate.weights).with_excursions()
    rho, values = first.rho, first.values
    for _ in range(_MOST_BATCHES):
        more = heavy.sample(max(2000, request.total - 2000), request.rng)
        rho, values = np.vstack([rho, more]), np.append(values, target.marginal.values(more))
        mixture = np.logaddexp(
            np.log(len(first.rho)) + first.proposal.log_density(rho),
            np.log(len(rho) - len(first.rho)) + heavy.log_density(rho),
        )
        pooled = psis(-values - mixture)
        if pooled is None:
            raise GAMError("The criterion is not finite around its mode. Check any pinned values.")
        if pooled.ess >= 1.5 * request.least_ess:
            break
    assert pooled is not None
    draws = from_weights(request, rho, values, pooled.weights)
    if pooled.ess < request.least_ess:
        return replace(draws, flaw=f"the importance ESS is only {pooled.ess:.0f}")
    if pooled.k_hat > K_HAT_LIMIT and pooled.weights.max() > 2 / request.least_ess:
        return replace(draws, flaw=f"heavier-tailed draws gave k̂ = {pooled.k_hat:.2f}")
    return draws
