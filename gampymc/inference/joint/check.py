"""The coefficients given ρ, and the check on them wherever that conditional is only approximate.

Each (ρ, u) draw is weighed by the exact joint density over the density that it was drawn from.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gampymc.arrays import Floats
from gampymc.inference.certificate import K_HAT_LIMIT, Certificate, kish_ess, psis
from gampymc.inference.joint.proposal import JointProposal, JointSample
from gampymc.inference.joint.rehearsal import Rehearsal, reconsidered
from gampymc.inference.lost_tails import is_narrower, kept_width, variance_k_hat
from gampymc.inference.posterior import Draws
from gampymc.inference.target import Request, Target, resample
from gampymc.laplace.lines import penalised
from gampymc.progress import bar

_PLAIN, _WIDTHS = (0,), (0, 1, 2, 1)  # of the batches, in turn
_SPARE = 2  # times the least ESS, from which no more batches are drawn
_WIDER = 3  # times the ESS in proportion, which more batches of mixed widths may reach
_EVEN = 0.5  # an ESS a draw, from which the weights change too little to hide a tail
_FINITE_VARIANCE = 0.5  # the k̂ below which an average's error has one
_LEAST_KEPT = 0.93  # of an exact sd: three Monte Carlo errors at the least ESS
_ROW_WORK = 300  # of one row's likelihood, in floating-point operations
_GRADIENTS, _NUTS_START = 30, 1.5e7  # what a draw costs in joint NUTS, with its share of the set-up
_DENSE_GRADIENTS = 10  # which are enough where no term is grouped
_OVERRATED = 4  # times a batch's ESS a draw: that of a rehearsal, when it is low


class JointCheck(NamedTuple):
    """The joint k̂ if there was a check, and how that went."""

    k_hat: float | None = None
    verdict: str | None = None
    passed: bool = True


def complete(rehearsal: Rehearsal, draws: Draws, needed: bool) -> tuple[Draws, JointCheck]:
    """Draw the coefficients for each draw of ρ, and reweigh them if they need it.

    Unless they are `needed` whatever the verdict, none are drawn for a check that is bound to fail.
    """
    proposal, how = rehearsal.proposal, rehearsal.how
    target, request = proposal.target, proposal.target.request
    if rehearsal.negligible:
        return _unweighted(proposal, draws), JointCheck(verdict=how)
    if not needed and (failure := early_failure(rehearsal)):
        return draws, failure
    batches = [proposal.draw(0)]
    first = psis(proposal.log_weights(batches).ravel())
    promising = first and first.passes(request.least_ess)
    if first and not promising and (better := reconsidered(proposal, first)):
        del batches
        return complete(better, draws, needed)
    if first is None or (check := _joined(proposal, batches, first)) is None:
        verdict = "the joint check found no feasible draws"
        return _unweighted(proposal, draws), JointCheck(np.inf, verdict, False)

    weights = check.weights.reshape(-1, len(batches))
    for batch, own in zip(batches, weights.T, strict=True):
        batch.latent[own == 0] = 0  # an infeasible draw may not be finite
    passed, figures = _judged(proposal, batches, check)
    if promising and not passed and (better := reconsidered(proposal, first)):
        del batches, batch
        return complete(better, draws, needed)
    reweighted = _resampled(request, draws, batches, weights)
    if passed and _leaves_ridge(target, draws, reweighted):
        passed, figures = False, "its weights lose a tail of the dispersion"
    if passed and (width := kept_width(target.exact, reweighted)) < _LEAST_KEPT:
        passed, figures = False, f"its draws have {width:.0%} of an unpenalised coefficient's sd"
    verdict = f"the joint check {'passed' if passed else 'failed'} ({figures}{how})"
    return reweighted, JointCheck(check.k_hat, verdict, passed)


def early_failure(rehearsal: Rehearsal) -> JointCheck | None:
    """The failed check, if the rehearsal shows that it cannot pass with less work than NUTS."""
    proposal, spread, share = rehearsal.proposal, rehearsal.spread, rehearsal.share
    target, request = proposal.target, proposal.target.request
    # Log weights with this sd leave an ESS of exp(−sd²) of the draws, if their tail is no longer.
    reach = _WIDER * _affordable(proposal)[0] * request.total * np.exp(-(spread**2))
    figures = f"its log weights have an sd of {spread:.2g}"
    if reach >= request.least_ess:
        batches = _nuts_work(target, _DENSE_GRADIENTS) / _plain_work(proposal)
        enough = batches * request.total * share / _OVERRATED >= _SPARE * request.least_ess
        if enough or target.solution.design.grouped or not _has_nuts(target):
            return None
        figures = f"its first draws have an ESS of {share:.0%}"
    return JointCheck(None, f"the joint check failed ({figures}{rehearsal.how})", False)


def _unweighted(proposal: JointProposal, draws: Draws) -> Draws:
    target, rho, size = proposal.target, proposal.rho, proposal.target.solution.design.size
    latent, mean = target.draw(rho, target.request.noise(len(rho), size))
    moved, shift = target.coupled(rho)
    latent += shift
    return replace(
        draws,
        rho=moved.reshape(draws.rho.shape),
        latent=latent.reshape(*draws.rho.shape[:2], size),
        mean=mean + shift.mean(axis=0),
    )


def _resampled(
    request: Request, draws: Draws, batches: list[JointSample], weights: Floats
) -> Draws:
    """By the `weights` (m, batches). The result takes over the memory of the first batch.

    Batches are interleaved, so that the order of the draws of ρ survives.
    """
    chosen = resample(weights.reshape(request.chains, -1), request.length, request.rng)
    places, sources = np.divmod(chosen, len(batches))
    moved, mean = np.empty(draws.rho.shape), np.zeros(batches[0].latent.shape[1])
    latent = batches[0].latent.reshape(*chosen.shape, len(mean))  # whose own draws are picked first
    for i, batch in enumerate(batches):
        mean += weights[:, i] @ batch.latent
        for chain, own in enumerate(sources == i):
            picked = chain * request.length + places[chain, own]
            moved[chain, own], latent[chain, own] = batch.rho[picked], batch.latent[picked]
    return replace(draws.take(places), rho=moved, latent=latent, mean=mean)


def _judged(
    proposal: JointProposal, batches: list[JointSample], check: Certificate
) -> tuple[bool, str]:
    """Whether the weighted draws pass, and the figures that say so.

    A missed tail lowers k̂ too, so it is given no benefit of the doubt where joint NUTS is quick.
    """
    target, weights = proposal.target, check.weights.reshape(-1, len(batches))
    figures = f"k̂ = {check.k_hat:.2f}, ESS {check.ess:.0f}"
    if target.dimension:
        figures += f" and {_ess_of_rho(proposal.rho, weights):.0f} for rho"
    passed = check.passes(target.request.least_ess)
    if not passed or check.ess >= _EVEN * check.n_samples:
        return passed, figures
    groups = [penalised(target.criterion, k) for k in range(target.dimension)]
    groups.append(np.arange(target.solution.design.size))
    k_hat = variance_k_hat([batch.latent for batch in batches], weights, groups)
    quick = _has_nuts(target) and _nuts_work(target) < 2 * _NUTS_START
    limit = _FINITE_VARIANCE if quick else K_HAT_LIMIT
    return k_hat <= limit, f"{figures}, k̂ = {k_hat:.2f} for variances against a limit of {limit}"


def _ess_of_rho(rho: Floats, weights: Floats) -> float:
    """A value of ρ counts once, though every batch uses it and adjacent draws may repeat it."""
    fresh = np.append(True, (rho[1:] != rho[:-1]).any(axis=1))
    return kish_ess(np.add.reduceat(weights.sum(axis=1), np.flatnonzero(fresh)))


def _leaves_ridge(target: Target, drawn: Draws, reweighted: Draws) -> bool:
    """Whether the weights narrowed a ridge's dispersion, which was `drawn` from its true marginal.

    Far along the ridge, u is so unlike the surrogate's that its heavy weights are never seen.
    """
    if (ridge := target.ridge) is None:
        return False
    return is_narrower(reweighted.rho[..., ridge.k].std(), drawn.rho[..., ridge.k].std())


def _has_nuts(target: Target) -> bool:
    return target.solution.problem.in_memory and target.solution.problem.family.in_pymc


def _nuts_work(target: Target, gradients: int = _GRADIENTS) -> float:
    rows = _ROW_WORK * target.solution.design.n_rows
    return gradients * (2 * rows + 10 * target.marginal.solve_work) + _NUTS_START


def _plain_work(proposal: JointProposal) -> float:
    marginal, rows = proposal.target.marginal, proposal.target.solution.design.n_rows
    return proposal.passes * _ROW_WORK * rows + min(marginal.work, 20 * marginal.solve_work)


def _affordable(proposal: JointProposal) -> tuple[int, tuple[int, ...]]:
    """How many batches take no more work than joint NUTS would, and their widths in turn."""
    target, most = proposal.target, proposal.most_batches
    nuts = _nuts_work(target)
    wide = _ROW_WORK * target.solution.design.n_rows + 3 * target.marginal.work
    if target.surrogate and proposal.passes == 1 and len(_WIDTHS) <= min(most, nuts / wide):
        return int(min(most, nuts / wide)), _WIDTHS
    return int(np.clip(nuts / _plain_work(proposal), 1, most)), _PLAIN


def _joined(
    proposal: JointProposal, batches: list[JointSample], first: Certificate
) -> Certificate | None:
    """Add to the one batch in `batches`, unless its check passes with ESS to spare.

    Only the ESS decides that enough have joined it, so k̂ has one more chance at most to pass.
    """
    least = proposal.target.request.least_ess
    if first.passes(_SPARE * least):
        return first
    most, widths = _affordable(proposal)
    if proposal.target.profiles and first.passes(_SPARE * least / most):
        widths = _PLAIN  # Wider ones are not needed, and take thousands of dear exact values.
    if widths == _PLAIN and _reach(first, most, widths) < least:
        return first
    check: Certificate | None = first
    with bar(most - 1, "More draws for the joint check, at most") as update:
        for count in range(2, most + 1):
            batches.append(proposal.draw(widths[len(batches) % len(widths)]))
            update(count - 1)
            if count % len(widths) and count < most:  # they are weighed after each whole turn
                continue
            check = psis(proposal.log_weights(batches).ravel())
            if check is None or check.ess > _SPARE * least:
                break
            if _reach(check, most / count, widths) < least:
                break
    return check


def _reach(check: Certificate, times: float, widths: tuple[int, ...]) -> float:
    """The ESS to hope for from so many times as many batches.

    Beyond its limit, k̂ slows the growth for one width (Vehtari and others 2024).
    """
    if widths != _PLAIN:
        return _WIDER * check.ess * times
    return float(check.ess * times ** (1 if check.passes() else 2 * (1 - check.k_hat)))
