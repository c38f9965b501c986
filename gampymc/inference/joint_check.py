"""The coefficients given ρ, and the check on them wherever that conditional is only approximate.

Each (ρ, u) draw is weighed by the exact joint density over the density that it was drawn from.
"""

from dataclasses import replace
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from gampymc.arrays import Floats
from gampymc.inference.certificate import K_HAT_LIMIT, NEGLIGIBLE, Certificate, psis
from gampymc.inference.joint_proposal import JointProposal, JointSample
from gampymc.inference.pilot_weights import pilot
from gampymc.inference.posterior import Draws
from gampymc.inference.target import Target, resample

_WIDTHS = (0, 1, 2, 1)  # of the batches, in turn
_MOST_BATCHES = 12
_MOST_VALUES = 5e7  # of coefficients, held at once
_MOST_EVALUATIONS = 1e9  # of one row's likelihood, in top-ups
_MOST_WORK = 1e8  # of a factorisation, since a wider batch takes several for each draw
_PILOT_ROWS = 5000  # beyond which a few draws are weighed first


class JointCheck(NamedTuple):
    """The joint k̂ if there was a check, and how that went."""

    k_hat: float | None = None
    verdict: str | None = None
    passed: bool = True


def complete(target: Target, draws: Draws) -> tuple[Draws, JointCheck]:
    """Draw the coefficients for each draw of ρ, and reweigh them if they need it."""
    request, solution = target.request, target.solution
    rho, shape = draws.rho.reshape(request.total, target.dimension), draws.rho.shape[:2]
    rows, size = solution.design.n_rows, solution.design.size

    def unweighted() -> Draws:
        latent, mean = target.draw(rho, request.noise(len(rho), size))
        return replace(draws, latent=latent.reshape(*shape, size), mean=mean)

    if target.gaussian:
        return unweighted(), JointCheck()
    how = ""
    if rows > _PILOT_ROWS and not solution.structure.non_normal and (seen := pilot(target, rho)):
        if seen.spread < NEGLIGIBLE:
            verdict = f"the joint correction is negligible (sd {seen.spread:.2g}), and was left out"
            return unweighted(), JointCheck(verdict=verdict)
        if seen.missed < NEGLIGIBLE:
            target, how = seen.target, f", on weights fitted to within an sd of {seen.missed:.2g}"

    batches, check = _weighed(target, rho)
    if check is None:
        return unweighted(), JointCheck(np.inf, "the joint check found no feasible draws", False)

    # Batches are interleaved, so that the order of the draws of ρ survives.
    chosen = resample(check.weights.reshape(request.chains, -1), request.length, request.rng)
    moved, latent = (
        np.stack(each, axis=1).reshape(request.chains, request.length * len(batches), -1)
        for each in ([batch.rho for batch in batches], [batch.latent for batch in batches])
    )
    kept = check.weights > 0  # an infeasible draw may not be finite
    reweighted = replace(
        draws.take(chosen // len(batches)),
        rho=np.take_along_axis(moved, chosen[:, :, None], axis=1),
        latent=np.take_along_axis(latent, chosen[:, :, None], axis=1),
        mean=check.weights[kept] @ latent.reshape(-1, size)[kept],
    )
    passed = check.k_hat <= K_HAT_LIMIT and check.ess >= request.least_ess
    figures = f"k̂ = {check.k_hat:.2f}, ESS {check.ess:.0f}{how}"
    verdict = f"the joint check {'passed' if passed else 'failed'} ({figures})"
    return reweighted, JointCheck(check.k_hat, verdict, passed)


def _weighed(target: Target, rho: Floats) -> tuple[list[JointSample], Certificate | None]:
    """One batch from the surrogate, joined by wider ones unless it passes with ESS to spare.

    Only the ESS decides how many join it, so k̂ is read once more at most, from all of them.
    """
    design, least = target.solution.design, target.request.least_ess
    most = min(_MOST_BATCHES, _MOST_VALUES / (len(rho) * design.size))
    if target.surrogate is None or target.surrogate.known_gap is None:
        most = min(most, 1 + _MOST_EVALUATIONS / (len(rho) * design.n_rows))
    proposal = JointProposal(target, rho)
    widths = cycle(_WIDTHS if target.surrogate and target.marginal.work < _MOST_WORK else [0])
    batches = [proposal.draw(next(widths))]
    check = psis(proposal.log_weights(batches).ravel())
    done = check is None or (check.k_hat <= K_HAT_LIMIT and check.ess > 2 * least)
    while not done and len(batches) + 1 <= most:
        count = min(len(_WIDTHS) - len(batches) % len(_WIDTHS), int(most) - len(batches))
        batches += map(proposal.draw, islice(widths, count))
        check = psis(proposal.log_weights(batches).ravel())
        done = check is None or check.ess > 2 * least or check.ess / len(batches) * most < least / 3
    return batches, check
