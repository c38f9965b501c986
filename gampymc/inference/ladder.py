"""The ladder. Every decision to escalate is made here, and recorded with its reason."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gampymc.arrays import Floats
from gampymc.errors import GAMError, unknown, warn
from gampymc.inference.approximate.approximation import Approximation, economised, is_dear
from gampymc.inference.approximate.population import population
from gampymc.inference.basins import joined
from gampymc.inference.certificate import (
    K_HAT_LIMIT,
    N_SAMPLES,
    NEGLIGIBLE,
    PLUG_IN_LIMIT,
    Certificate,
    Tier,
)
from gampymc.inference.importance import importance
from gampymc.inference.joint.check import JointCheck, complete, early_failure
from gampymc.inference.joint.rehearsal import rehearse
from gampymc.inference.nuts.joint import can_run, joint_nuts
from gampymc.inference.nuts.over_rho import nuts
from gampymc.inference.plugin import plugin
from gampymc.inference.posterior import Draws, Posterior, middles
from gampymc.inference.proposal import Proposal
from gampymc.inference.quadrature import quadrature
from gampymc.inference.spikes import refuse_missed_spikes
from gampymc.inference.target import Method, Request, Target, certify, check_drawn
from gampymc.laplace.linearised import linearised
from gampymc.laplace.modes import shares
from gampymc.laplace.solution import Solution
from gampymc.parallel import thread_map

METHODS: dict[str, tuple[Method, str]] = {
    "plugin": (plugin, "The plug-in at ρ̂"),
    "importance": (importance, "Importance sampling"),
    "quadrature": (quadrature, "Quadrature over ρ"),
    "nuts": (nuts, "NUTS over ρ"),
    "joint_nuts": (joint_nuts, "NUTS on the joint model"),
}
_WITH_COEFFICIENTS = ("plugin", "joint_nuts")
_EDF_POINTS, _EDF_WORK = (4, 128), 5e8
_MASS_THAT_COUNTS = 0.01
_ROUGHLY_RIGHT = 0.5  # the sd of an approximate criterion's errors

_log = logging.getLogger("gampymc")
_log.setLevel(logging.INFO)
if not logging.root.handlers:
    _log.addHandler(logging.StreamHandler())


class _Run(NamedTuple):
    """One climb of the ladder: what was done and why. `draws.flaw` is what speaks against it."""

    target: Target
    method: str
    draws: Draws
    reasons: list[str]
    check: JointCheck = JointCheck()


def check_inference(inference: str) -> None:
    if inference not in (known := ["auto", *METHODS]):
        raise unknown("inference", inference, known)


def infer(solution: Solution, inference: str, request: Request) -> Posterior:
    """Draw from the posterior, by the method asked for or by the cheapest that passes."""
    check_drawn(request.total, solution.design.size)
    runs = [_run(part, inference, request) for part in _basins(linearised(solution), inference)]
    target, method, draws, reasons, check = runs[0]
    problem, masses = draws.flaw, np.ones(1)
    if len(runs) > 1:
        draws, masses = joined([r.target for r in runs], [r.draws for r in runs])
        listed = ", ".join(f"{mass:.1%}" for mass in masses)
        reasons.append(f"{len(runs)} modes were drawn apart, and hold {listed} of the mass")
        heavy = [run for run, m in zip(runs, masses, strict=True) if m > _MASS_THAT_COUNTS]
        problem = next((run.draws.flaw for run in heavy if run.draws.flaw), draws.flaw)
    assert draws.latent is not None
    refuse_missed_spikes(solution, draws.latent)
    exact = not target.dimension and target.gaussian
    title = "The exact posterior" if exact and method == "plugin" else METHODS[method][1]
    reason = f"{title}: {'; '.join(reasons)}."
    _log.info(reason)
    if problem is not None:
        advice = "A simpler model or tighter priors may help."
        if inference != "auto" and (method not in ("nuts", "joint_nuts") or not check.passed):
            advice = "Use inference='auto'."
        warn(problem := f"{title} may be inaccurate: {problem}. {advice}")

    mode, mean = target.solution.mode, draws.mean
    if mean is None or solution.structure.shaped:
        mean = solution.structure.rectifier(draws.latent).mean(axis=(0, 1))
    edf = mode.point.edf() if method == "plugin" else masses @ [_edf(run) for run in runs]
    precision = mode.point.posterior_precision if exact and method != "joint_nuts" else None
    if request.draws < request.length:
        # The middle of each stretch, since resampling puts too light a draw first in a chain.
        kept = middles(request.length, request.draws)
        draws = draws.take(np.tile(kept, (request.chains, 1)))
    assert draws.latent is not None
    return Posterior(
        rho=draws.rho,
        latent=draws.latent,
        mean=mean,
        exact=None if precision is None else precision.to_sparse(),
        edf=edf,
        stats=draws.stats,
        method=method,
        reason=reason,
        problem=problem,
        certificate=target.certificate and replace(target.certificate, k_hat_joint=check.k_hat),
        rho_hat=mode.rho,
        hessian=mode.hessian,
    )


def _basins(solution: Solution, inference: str) -> list[Solution]:
    """The solution, or one for each mode if the modes may differ in which rows are outliers."""
    if inference == "plugin" or not solution.problem.family.heavy_tailed:
        return [solution]
    return [replace(solution, modes=[mode]) for mode in solution.modes]


def _run(solution: Solution, inference: str, request: Request) -> _Run:
    """Draw ρ, then the coefficients, and go on to joint NUTS if their check fails."""
    run = _over_rho(Target.from_solution(solution, request), inference)
    if inference in _WITH_COEFFICIENTS:
        run = run._replace(method=inference, draws=_draw(run.target, inference))
    elif run.check.passed:
        run = _with_coefficients(run, inference)
    target, method, draws, reasons, check = run
    if inference != "auto":
        reasons.insert(0, "as asked")
        flaw = _unsupported(target, method) or (draws.flaw if check.passed else check.verdict)
        draws = replace(draws, flaw=flaw)
    elif not check.passed:
        if not can_run(target):
            raise GAMError(
                f"This posterior needs NUTS on the joint model: {'; '.join(reasons)}. That takes "
                "every row in memory, so it is not run on a Dask DataFrame. Call compute() on the "
                f"frame, simplify the model, or pass inference={method!r} to take these draws with "
                "a warning."
            )
        method, draws = "joint_nuts", joint_nuts(target)
        reasons = [reasons[-1], f"before that, {reasons[0]}", *reasons[1:-1]]  # the cause first
    return _Run(target, method, draws, reasons, check)


def _with_coefficients(run: _Run, inference: str) -> _Run:
    """Draw and check them, after drawing ρ again if a few weights show that it is off centre."""
    flat = run.target.request.total, run.target.dimension
    rehearsal = rehearse(run.target, run.draws.rho.reshape(flat))
    if rehearsal.tilted:
        run = _over_rho(run.target.tilted(rehearsal.tilted), inference)
        proposal = rehearsal.proposal.at(run.target, run.draws.rho.reshape(flat))
        rehearsal = replace(rehearsal, proposal=proposal)
    draws, check = complete(rehearsal, run.draws, needed=inference != "auto")
    reasons = [*run.reasons, *filter(None, [check.verdict])]
    return run._replace(draws=draws, reasons=reasons, check=check)


def _over_rho(target: Target, inference: str) -> _Run:
    """Certify and draw ρ, on an approximation of the criterion first if exact values are dear.

    The certificate's draws are made once, whatever they are then weighed by.
    """
    if not target.dimension:
        method = inference if inference != "auto" else "plugin" if target.gaussian else "importance"
        shape = target.request.chains, target.request.length
        draws = Draws(np.empty((*shape, 0)), {"lp": np.full(shape, -target.modes[0].point.value)})
        return _Run(target, method, draws, ["there are no free hyperparameters"])
    proposals = Proposal.laplace(target.modes).sample(N_SAMPLES, target.request.rng)
    if not is_dear(target):
        return _climb(certify(target, proposals), inference)
    approximation, improved = Approximation(target), True
    while improved:
        approximate = replace(target, profiles=approximation.profiles)
        run = _climb(certify(approximate, proposals), inference)
        improved = approximation.improve(run.draws)
    # A correction takes thousands of exact values, for which joint NUTS has no use.
    plain = inference == "auto" and not target.gaussian and not target.solution.design.grouped
    if plain and NEGLIGIBLE <= approximation.spread < _ROUGHLY_RIGHT:
        rho = run.draws.rho.reshape(-1, target.dimension)
        if check := early_failure(rehearse(run.target, rho)):
            reasons = [*run.reasons, "the criterion was approximate", str(check.verdict)]
            return run._replace(reasons=reasons, check=check)
    corrected, verdict = approximation.correct(run.draws, _further(approximate, run.method))
    if corrected is None:
        run = _climb(certify(target, proposals), inference, rejected=run)
        corrected = economised(target, run.draws)
    elif target.ridge and approximation.spread >= NEGLIGIBLE:  # so that it is weighed exactly
        run = run._replace(target=replace(run.target, profiles=None))
    return run._replace(draws=corrected, reasons=[*run.reasons, verdict])


def _further(target: Target, method: str) -> Iterator[Draws]:
    """More runs of a method over ρ. None shares the certificate's draws, or is judged by it."""
    while method not in _WITH_COEFFICIENTS:
        proposals = Proposal.laplace(target.modes).sample(N_SAMPLES, target.request.rng)
        yield _draw(certify(target, proposals), method)


def _climb(target: Target, inference: str, rejected: _Run | None = None) -> _Run:
    """Draw ρ by the method asked for, or by the first that passes.

    NUTS on a `rejected` approximation may still show where exact values should be taken.
    """
    certificate = target.certificate
    assert certificate is not None and target.certified is not None
    reasons = [_describe(certificate, len(target.modes), inference)]
    if inference in _WITH_COEFFICIENTS:  # of which only the certificate uses the criterion
        rho, values = target.certified
        return _Run(target, inference, Draws(rho[None], {"lp": -values[None]}), reasons)
    if inference != "auto":
        return _Run(target, inference, _draw(target, inference), reasons)
    if certificate.tier != Tier.escalate:
        draws = importance(target)
        if draws.flaw is None:
            return _Run(target, "importance", draws, reasons)
        reasons = [f"{draws.flaw}, though {reasons[0]}"]
    if rejected is not None:
        rough = rejected.draws if rejected.method == "nuts" else nuts(rejected.target)
        if exact := population(target, rough):
            draws, verdict = exact
            return _Run(target, "nuts", draws, [*reasons, verdict])
    return _Run(target, "nuts", nuts(target), reasons)


def _edf(run: _Run) -> Floats:
    """The mean over a Latin hypercube of ρ, with fewer points where each is dear."""
    target = run.target
    count = int(np.clip(_EDF_WORK / target.marginal.work, *_EDF_POINTS))
    rho = run.draws.rho.reshape(target.request.total, target.dimension)
    chosen = middles(len(rho), count)
    ranks = rho[chosen].argsort(axis=0).argsort(axis=0)
    points = np.take_along_axis(np.sort(rho, axis=0)[chosen], ranks, axis=0)
    parts = np.array_split(points, _EDF_POINTS[0] if count < _EDF_POINTS[1] else 1)
    return np.average(list(thread_map(target.marginal.edf, parts)), 0, list(map(len, parts)))


def _draw(target: Target, method: str) -> Draws:
    return METHODS[method][0](target)


def _describe(certificate: Certificate, modes: int, inference: str) -> str:
    if not np.isfinite(certificate.k_hat):
        return "the Laplace approximation of ρ could not be certified"
    limit = PLUG_IN_LIMIT if inference == "plugin" else K_HAT_LIMIT
    side = "within" if certificate.k_hat <= limit else "above"
    mixed = f", with {modes} modes mixed" if modes > 1 else ""
    return f"k̂ = {certificate.k_hat:.2f} is {side} the limit of {limit}{mixed}"


def _unsupported(target: Target, method: str) -> str | None:
    """What speaks against a method that the user forced."""
    certificate = target.certificate
    allowed = {
        "plugin": [Tier.plug_in_certified],
        "importance": [Tier.plug_in_certified, Tier.importance_correct],
    }
    if certificate is not None and certificate.tier not in allowed.get(method, Tier):
        return f"the certificate (k̂ = {certificate.k_hat:.2f}) does not support it"
    if method == "plugin" and (labels := target.exact.structure.shaped):
        return f"it is not checked against the shape of {', '.join(labels)}"
    # The certificate vouches for the mixture of all the modes.
    elsewhere = 1 - shares(target.solution.modes)[0]
    if method == "plugin" and elsewhere > _MASS_THAT_COUNTS:
        return f"it leaves out other modes, which hold {elsewhere:.0%} of the mass"
    return None
