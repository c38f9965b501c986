"""Importance sampling: the certificate's draws, and heavier-tailed ones, weighted as one mixture.

A long tail can pass the certificate by luck, and Gaussian draws would then miss its far end.
"""

from dataclasses import replace

import numpy as np

from gampymc.errors import GAMError
from gampymc.inference.certificate import K_HAT_LIMIT, psis
from gampymc.inference.posterior import Draws
from gampymc.inference.proposal import Proposal
from gampymc.inference.target import Target, from_weights

_MOST_BATCHES = 4
_PLENTY = 10  # times as many draws, where values are cheap and the joint check will resample them


def importance(target: Target) -> Draws:
    assert target.certificate is not None and target.certified is not None
    request, laplace, (rho, values) = (
        target.request,
        Proposal.laplace(target.modes),
        target.certified,
    )
    heavy, first = laplace.heavier(rho, target.certificate.weights).with_excursions(), len(rho)
    count = max(2000, request.total - 2000) * (
        _PLENTY if target.profiles and target.surrogate else 1
    )
    for _ in range(_MOST_BATCHES):
        more = heavy.sample(count, request.rng)
        rho, values = np.vstack([rho, more]), np.append(values, target.values(more))
        mixture = np.logaddexp(
            np.log(first) + laplace.log_density(rho),
            np.log(len(rho) - first) + heavy.log_density(rho),
        )
        pooled = psis(-values - mixture)
        if pooled is None:
            raise GAMError("The criterion is not finite around its mode. Check any pinned values.")
        hopeless = pooled.ess * _MOST_BATCHES < request.least_ess / 3
        if hopeless or pooled.ess >= 1.5 * request.least_ess:
            break
    assert pooled is not None
    draws = from_weights(request, rho, values, pooled.weights)
    if pooled.ess < request.least_ess:
        return replace(draws, flaw=f"the importance ESS is only {pooled.ess:.0f}")
    if pooled.k_hat > K_HAT_LIMIT and pooled.weights.max() > 2 / request.least_ess:
        return replace(draws, flaw=f"heavier-tailed draws gave k̂ = {pooled.k_hat:.2f}")
    return draws
