"""The certificate, divergences, R-hat and effective sample size of a fit's draws."""

import numpy as np
import pandas as pd

from gampymc.inference.nuts.chains import least_mixed
from gampymc.results.fitted import Fitted

MOST_R_HAT = 1.01
LEAST_ESS = 400

_MONITORED = 60  # coefficients, beside all of ρ


def sampler_health(fit: Fitted) -> tuple[pd.DataFrame, list[str]]:
    """One row of diagnostics, and a sentence for each that fails."""
    from arviz_stats.base import array_stats

    posterior, certificate = fit.posterior, fit.posterior.certificate
    if posterior.method == "joint_nuts":
        latent = least_mixed(posterior.latent)
    else:  # They are drawn afresh for each ρ, so the worst of thousands would be so by chance.
        latent = posterior.latent[..., :: 1 + posterior.latent.shape[-1] // _MONITORED]
    draws = np.concatenate([posterior.rho, latent], axis=-1).transpose(2, 0, 1)
    draws = draws[np.ptp(draws, axis=(1, 2)) > 0]
    chains, length = fit.ensemble.shape
    ess = array_stats.ess(draws, method="bulk").min() if length >= 4 else chains * length
    r_hat = array_stats.rhat(draws).max() if length >= 4 and chains > 1 else np.nan
    divergences = int(np.sum(posterior.stats.get("diverging", 0)))
    k_hat = certificate.k_hat if certificate else np.nan
    joint = certificate.k_hat_joint if certificate else None
    row = {"k_hat": k_hat, "k_hat_joint": joint, "divergences": divergences, "r_hat": r_hat}
    table = pd.DataFrame(row | {"ess": ess}, [posterior.method]).dropna(axis=1)
    if posterior.problem:
        return table, [posterior.problem]
    problems = []
    if divergences:
        problems.append(
            f"NUTS diverged in {divergences} of {chains * length:,} draws. A few do little harm; "
            "for more, drop the terms that do nothing, or state tighter priors on their sds."
        )
    if r_hat > MOST_R_HAT or ess < LEAST_ESS:
        mixing = "" if np.isnan(r_hat) else f", and R-hat reaches {r_hat:.3f}"
        problems.append(
            f"The smallest effective sample size is {ess:,.0f}{mixing}. Aim for {LEAST_ESS} and "
            f"an R-hat below {MOST_R_HAT}: fit again with more draws."
        )
    return table, problems
