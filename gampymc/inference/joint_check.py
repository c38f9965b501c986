"""The coefficients given ρ, and the check on them wherever that conditional is only approximate.

Each (ρ, u) draw is weighed by the exact joint density over the density that it was drawn from.
"""

from dataclasses import dataclass, replace

import numpy as np

from gampymc.arrays import Floats
from gampymc.inference.certificate import K_HAT_LIMIT, smooth
from gampymc.inference.target import Draws, Target, resample

_MOST_BATCHES = 12
_MOST_VALUES = 5e7  # of coefficients, held at once
_MOST_EVALUATIONS = 1e9  # of one row's likelihood, in top-ups

# With many rows the correction is tiny, and a few draws show that it can be left out.
_PROBE_ROWS, _PROBE_DRAWS, _NEGLIGIBLE = 20_000, 128, 0.1


@dataclass(frozen=True)
class Completed:
    """Draws with their coefficients, the joint k̂ if there was a check, and how that went."""

    draws: Draws
    k_hat: float | None = None
    verdict: str | None = None
    passed: bool = True


def complete(target: Target, draws: Draws) -> Completed:
    """Draw the coefficients for each draw of ρ, and reweigh them if they need it."""
    request, solution = target.request, target.solution
    rho, shape = draws.rho.reshape(request.total, target.dimension), draws.rho.shape[:2]
    rows, size = solution.design.n_rows, solution.design.size

    def unweighted() -> Draws:
        latent, mean = target.marginal.draw(rho, request.rng.standard_normal((len(rho), size)))
        return replace(draws, latent=latent.reshape(*shape, size), mean=mean)

    if target.surrogate is None and not solution.structure.non_normal:
        return Completed(unweighted())
    if rows >= _PROBE_ROWS and not solution.structure.non_normal:
        some = rho[np.linspace(0, len(rho) - 1, _PROBE_DRAWS).astype(int)]
        latent, _ = target.marginal.draw(some, request.rng.standard_normal((len(some), size)))
        with np.errstate(invalid="ignore"):
            spread = _log_weights(target, some, latent).std()
        if spread < _NEGLIGIBLE:
            verdict = f"the joint correction is negligible (sd {spread:.2g}), and was left out"
            return Completed(unweighted(), verdict=verdict)

    # Only the ESS decides how many batches there are. k̂ is read once, from all of them.
    most = min(
        _MOST_BATCHES, _MOST_VALUES / (len(rho) * size), 1 + _MOST_EVALUATIONS / (rows * len(rho))
    )
    batches = [_batch(target, rho)]
    while check := smooth(np.column_stack([logs for _, logs in batches]).ravel()):
        hopeless = check.ess / len(batches) * most < request.least_ess / 3
        if hopeless or check.ess > 2 * request.least_ess or len(batches) + 1 > most:
            break
        batches.append(_batch(target, rho))
    if check is None:
        return Completed(unweighted(), np.inf, "the joint check found no feasible draws", False)

    # Batches are interleaved, so that the order of the draws of ρ survives.
    stacked = np.stack([u for u, _ in batches], axis=1).reshape(request.chains, -1, size)
    chosen = resample(check.weights.reshape(request.chains, -1), request.length, request.rng)
    reweighted = replace(
        draws.take(chosen // len(batches)),
        latent=np.take_along_axis(stacked, chosen[:, :, None], axis=1),
        mean=check.weights @ stacked.reshape(len(check.weights), -1),
    )
    passed = check.k_hat <= K_HAT_LIMIT and check.ess >= request.least_ess
    figures = f"k̂ = {check.k_hat:.2f}, ESS {check.ess:.0f}"
    verdict = f"the joint check {'passed' if passed else 'failed'} ({figures})"
    return Completed(reweighted, check.k_hat, verdict, passed)


def _batch(target: Target, rho: Floats) -> tuple[Floats, Floats]:
    """Draws of u with their log weights, from Student-t noise.

    A count's or a proportion's likelihood falls more slowly than any Gaussian on one side. With
    few coefficients that would leave the weights unbounded; with many, heavy tails cost more than
    they gain. So the degrees of freedom grow with the number of coefficients.
    """
    rng, size = target.request.rng, target.solution.design.size
    df = 4 + 3 * size
    noise = rng.standard_normal((len(rho), size)) / np.sqrt(rng.chisquare(df, (len(rho), 1)) / df)
    squares = np.vecdot(noise, noise)
    latent, _ = target.marginal.draw(rho, noise)
    tails = (df + size) / 2 * np.log1p(squares / df) - squares / 2
    return latent, _log_weights(target, rho, latent) + tails


def _log_weights(target: Target, rho: Floats, latent: Floats) -> Floats:
    structure, logs = target.solution.structure, np.zeros(len(rho))
    if target.surrogate is not None:
        logs += target.surrogate.log_weights(rho, latent)
    coefficients = structure.coefficients(latent) if structure.non_normal else latent
    for label, prior in structure.non_normal.items():
        span = structure.stated_spans[label]
        logs += prior.log_density(coefficients[:, structure.spans[label]]).sum(axis=1)
        logs += latent[:, span] ** 2 @ structure.penalty.fixed[span] / 2
    return logs
