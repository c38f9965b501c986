"""The coefficients given ρ, and the check on them wherever that conditional is only approximate.

Each (ρ, u) draw is weighed by the exact joint density over the density that it was drawn from.
"""

from dataclasses import replace
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from gampymc.inference.certificate import K_HAT_LIMIT, Certificate, psis
from gampymc.inference.joint_proposal import JointProposal, JointSample
from gampymc.inference.posterior import Draws
from gampymc.inference.rehearsal import Rehearsal
from gampymc.inference.target import Target, resample
from gampymc.inference.variances import variance_k_hat
from gampymc.laplace.lines import penalised
from gampymc.progress import bar

_WIDTHS = (0, 1, 2, 1)  # of the batches, in turn
_SPARE = 2  # times the least ESS, from which no more batches are drawn
_WIDER = 3  # times the ESS in proportion, which more batches of mixed widths may reach
_EVEN = 0.5  # an ESS a draw, from which the weights change too little to hide a tail
_FINITE_VARIANCE = 0.5  # the k̂ below which an average's error has one
_ROW_WORK = 300  # of one row's likelihood, in floating-point operations
_GRADIENTS, _NUTS_START = 30, 1.5e7  # what a draw costs in joint NUTS, with its share of the set-up


class JointCheck(NamedTuple):
    """The joint k̂ if there was a check, and how that went."""

    k_hat: float | None = None
    verdict: str | None = None
    passed: bool = True


def complete(rehearsal: Rehearsal, draws: Draws, needed: bool) -> tuple[Draws, JointCheck]:
    """Draw the coefficients for each draw of ρ, and reweigh them if they need it.

    Unless they are `needed` whatever the verdict, none are drawn for a check that is bound to fail.
    """
    proposal, spread, how = rehearsal.proposal, rehearsal.spread, rehearsal.how
    target, rho, shape = proposal.target, proposal.rho, draws.rho.shape[:2]
    request, size = target.request, target.solution.design.size

    def unweighted() -> Draws:
        latent, mean = target.draw(rho, request.noise(len(rho), size))
        moved, shift = target.coupled(rho)
        latent += shift
        moved, mean = moved.reshape(draws.rho.shape), mean + shift.mean(axis=0)
        return replace(draws, rho=moved, latent=latent.reshape(*shape, size), mean=mean)

    if rehearsal.negligible:
        return unweighted(), JointCheck(verdict=how)
    # Log weights with this sd leave an ESS of exp(−sd²) of the draws, if their tail is no longer.
    reach = _WIDER * max(_affordable(proposal)[0], 1) * request.total * np.exp(-(spread**2))
    if reach < request.least_ess and not needed:
        verdict = f"the joint check failed (its log weights have an sd of {spread:.2g}{how})"
        return draws, JointCheck(None, verdict, False)
    batches, check = _weighed(proposal)
    if check is None:
        return unweighted(), JointCheck(np.inf, "the joint check found no feasible draws", False)

    for i, batch in enumerate(batches):  # an infeasible draw may not be finite
        batch.latent[check.weights[i :: len(batches)] == 0] = 0
    passed, figures = _judged(target, batches, check)

    # Batches are interleaved, so that the order of the draws of ρ survives.
    chosen = resample(check.weights.reshape(request.chains, -1), request.length, request.rng)
    places, sources = np.divmod(chosen, len(batches))
    moved, mean = np.empty(draws.rho.shape), np.zeros(size)
    latent = batches[0].latent.reshape(*shape, size)  # whose own draws are picked first
    for i, batch in enumerate(batches):
        mean += check.weights[i :: len(batches)] @ batch.latent
        for chain, own in enumerate(sources == i):
            picked = chain * request.length + places[chain, own]
            moved[chain, own], latent[chain, own] = batch.rho[picked], batch.latent[picked]
    reweighted = replace(draws.take(places), rho=moved, latent=latent, mean=mean)
    verdict = f"the joint check {'passed' if passed else 'failed'} ({figures}{how})"
    return reweighted, JointCheck(check.k_hat, verdict, passed)


def _judged(target: Target, batches: list[JointSample], check: Certificate) -> tuple[bool, str]:
    """Whether the weighted draws pass, and the figures that say so.

    A missed tail lowers k̂ too, so it is given no benefit of the doubt where joint NUTS is quick.
    """
    figures = f"k̂ = {check.k_hat:.2f}, ESS {check.ess:.0f}"
    passed = check.k_hat <= K_HAT_LIMIT and check.ess >= target.request.least_ess
    if not passed or check.ess >= _EVEN * check.n_samples:
        return passed, figures
    groups = [penalised(target.criterion, k) for k in range(target.dimension)]
    groups.append(np.arange(target.solution.design.size))
    latents = [batch.latent for batch in batches]
    k_hat = variance_k_hat(latents, check.weights.reshape(-1, len(batches)), groups)
    problem = target.solution.problem
    quick = problem.in_memory and problem.family.in_pymc and _nuts_work(target) < 2 * _NUTS_START
    limit = _FINITE_VARIANCE if quick else K_HAT_LIMIT
    return k_hat <= limit, f"{figures}, k̂ = {k_hat:.2f} for variances against a limit of {limit}"


def _nuts_work(target: Target) -> float:
    rows = _ROW_WORK * target.solution.design.n_rows
    return _GRADIENTS * (2 * rows + 10 * target.marginal.solve_work) + _NUTS_START


def _affordable(proposal: JointProposal) -> tuple[int, tuple[int, ...]]:
    """How many batches take no more work than joint NUTS would, and their widths in turn."""
    target, most = proposal.target, proposal.most_batches
    design, passes = target.solution.design, proposal.passes
    rows, work = _ROW_WORK * design.n_rows, target.marginal.work
    solve, nuts = target.marginal.solve_work, _nuts_work(target)
    plain = passes * rows + min(work, 20 * solve)
    wide = rows + 3 * work
    if target.surrogate and passes == 1 and len(_WIDTHS) <= min(most, nuts / wide):
        return int(min(most, nuts / wide)), _WIDTHS
    return int(min(most, nuts / plain)), (0,)


def _weighed(proposal: JointProposal) -> tuple[list[JointSample], Certificate | None]:
    """One batch from the surrogate, joined by wider ones unless it passes with ESS to spare.

    Only the ESS decides that enough have joined it, so k̂ has one more chance at most to pass.
    """
    (most, turns), least = _affordable(proposal), proposal.target.request.least_ess
    batches = [proposal.draw(0)]
    check = psis(proposal.log_weights(batches).ravel())
    bounded = check is not None and check.k_hat <= K_HAT_LIMIT
    done = check is None or (bounded and check.ess > _SPARE * least)
    if check and bounded and proposal.target.profiles and check.ess * most > _SPARE * least:
        turns = (0,)  # Wider ones are not needed, and take thousands of exact values that are dear.
    widths = islice(cycle(turns), 1, None)
    if check and turns != _WIDTHS:
        done = done or _reach(check, most) < least
    with bar(most - 1, "More draws for the joint check, at most") as update:
        while not done and len(batches) < most:
            count = min(len(turns) - len(batches) % len(turns), most - len(batches))
            for width in islice(widths, count):
                batches.append(proposal.draw(width))
                update(len(batches) - 1)
            check = psis(proposal.log_weights(batches).ravel())
            ess, times = check.ess if check else 0.0, most / len(batches)
            reach = _WIDER * ess * times if turns == _WIDTHS or not check else _reach(check, times)
            done = ess > _SPARE * least or reach < least
    return batches, check


def _reach(check: Certificate, times: float) -> float:
    """The ESS to hope for from so many times as many draws of the same proposal.

    Beyond its limit, k̂ slows the growth (Vehtari, Simpson, Gelman, Yao and Gabry 2024).
    """
    return float(check.ess * times ** (1 if check.k_hat <= K_HAT_LIMIT else 2 * (1 - check.k_hat)))
