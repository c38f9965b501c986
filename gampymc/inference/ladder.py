"""The ladder. Every decision to escalate is made here, and recorded with its reason."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gampymc.arrays import Floats
from gampymc.errors import GAMError, warn
from gampymc.inference.basins import joined
from gampymc.inference.certificate import K_HAT_LIMIT, Certificate, Tier
from gampymc.inference.importance import importance
from gampymc.inference.joint_check import Completed, complete
from gampymc.inference.joint_nuts import joint_nuts
from gampymc.inference.nuts import nuts
from gampymc.inference.plugin import plugin
from gampymc.inference.posterior import Posterior
from gampymc.inference.quadrature import quadrature
from gampymc.inference.spikes import refuse_missed_spikes
from gampymc.inference.target import Draws, Method, Request, Target, check_drawn
from gampymc.laplace.modes import shares
from gampymc.laplace.solution import Solution
from gampymc.progress import bar

METHODS: dict[str, tuple[Method, str]] = {
    "plugin": (plugin, "The plug-in at ρ̂"),
    "importance": (importance, "Importance sampling"),
    "quadrature": (quadrature, "Quadrature over ρ"),
    "nuts": (nuts, "NUTS over ρ"),
    "joint_nuts": (joint_nuts, "NUTS on the joint model"),
}
_EDF_DRAWS = 128
_MASS_THAT_COUNTS = 0.01

_log = logging.getLogger("gampymc")
_log.setLevel(logging.INFO)
if not logging.root.handlers:
    _log.addHandler(logging.StreamHandler())


class _Run(NamedTuple):
    """One climb of the ladder: what was done and why, and what speaks against its draws."""

    target: Target
    certificate: Certificate | None
    method: str
    result: Completed
    reasons: list[str]
    problem: str | None


def infer(solution: Solution, inference: str, request: Request) -> Posterior:
    """Draw from the posterior, by the method asked for or by the cheapest that passes."""
    check_drawn(request.total, solution.design.size)
    with bar(None, "Drawing the posterior"):
        runs = [_run(part, inference, request) for part in _basins(solution, inference)]
        target, certificate, method, result, reasons, problem = runs[0]
        draws, masses = result.draws, np.ones(1)
        if len(runs) > 1:
            draws, masses = joined([r.target for r in runs], [r.result.draws for r in runs])
            listed = ", ".join(f"{mass:.1%}" for mass in masses)
            reasons.append(f"{len(runs)} modes were drawn apart, and hold {listed} of the mass")
            heavy = [run for run, m in zip(runs, masses, strict=True) if m > _MASS_THAT_COUNTS]
            problem = next((run.problem for run in heavy if run.problem), draws.flaw)
    assert draws.latent is not None
    refuse_missed_spikes(solution, draws.latent)
    exact = not target.dimension and target.gaussian
    title = "The exact posterior" if exact and method == "plugin" else METHODS[method][1]
    reason = f"{title}: {'; '.join(reasons)}."
    _log.info(reason)
    if problem is not None:
        advice = "A simpler model or tighter priors may help."
        if inference != "auto" and (method not in ("nuts", "joint_nuts") or not result.passed):
            advice = "Use inference='auto'."
        warn(problem := f"{title} may be inaccurate: {problem}. {advice}")

    mode = solution.mode
    mean = draws.latent.mean(axis=(0, 1)) if draws.mean is None else draws.mean
    edf = mode.point.edf() if method == "plugin" else masses @ [_edf(run) for run in runs]
    if request.draws < request.length:
        # The middle of each stretch, since resampling puts too light a draw first in a chain.
        kept = (2 * np.arange(request.draws) + 1) * request.length // (2 * request.draws)
        draws = draws.take(np.tile(kept, (request.chains, 1)))
    assert draws.latent is not None
    return Posterior(
        rho=draws.rho,
        latent=draws.latent,
        mean=mean,
        exact=mode.point.sparse_hessian() if exact and method != "joint_nuts" else None,
        edf=edf,
        stats=draws.stats,
        method=method,
        reason=reason,
        problem=problem,
        certificate=certificate and replace(certificate, k_hat_joint=result.k_hat),
        rho_hat=mode.rho,
        hessian=mode.hessian,
    )


def _basins(solution: Solution, inference: str) -> list[Solution]:
    """The solution, or one for each mode if the modes may differ in which rows are outliers."""
    if inference == "plugin" or not solution.problem.family.heavy_tailed:
        return [solution]
    return [replace(solution, modes=[mode]) for mode in solution.modes]


def _run(solution: Solution, inference: str, request: Request) -> _Run:
    target = Target.from_solution(solution, request)
    certificate = target.weighed.certificate if target.dimension else None
    reasons = [_describe(certificate, len(target.modes))]
    if inference == "auto":
        method, result = _climb(target, certificate, reasons)
        return _Run(target, certificate, method, result, reasons, result.draws.flaw)
    result = _completed(target, _draw(target, inference))
    reasons = ["as asked", *reasons, *filter(None, [result.verdict])]
    problem = _unsupported(target, inference, certificate, result)
    return _Run(target, certificate, inference, result, reasons, problem)


def _edf(run: _Run) -> Floats:
    total = run.target.request.total
    rho = run.result.draws.rho.reshape(total, run.target.dimension)
    return run.target.marginal.edf(rho[:: total // _EDF_DRAWS])


def _climb(
    target: Target, certificate: Certificate | None, reasons: list[str]
) -> tuple[str, Completed]:
    if certificate is None:
        method = "plugin" if target.gaussian else "importance"
    else:
        method = "nuts" if certificate.tier == Tier.escalate else "importance"
    draws = _draw(target, method)
    if method == "importance" and draws.flaw:
        reasons.append(draws.flaw)
        method, draws = "nuts", nuts(target)
    result = _completed(target, draws)
    reasons.extend(filter(None, [result.verdict]))
    if result.passed:
        return method, result
    if not target.solution.problem.in_memory:
        raise GAMError(
            f"This posterior needs NUTS on the joint model: {'; '.join(reasons)}. That takes every "
            "row in memory, so it is not run on a Dask DataFrame. Call compute() on the frame, "
            f"simplify the model, or pass inference={method!r} to take these draws with a warning."
        )
    return "joint_nuts", Completed(joint_nuts(target), result.k_hat)


def _draw(target: Target, method: str) -> Draws:
    if target.dimension or method in ("plugin", "joint_nuts"):
        return METHODS[method][0](target)
    shape = target.request.chains, target.request.length
    return Draws(np.empty((*shape, 0)), {"lp": np.full(shape, -target.modes[0].point.value)})


def _completed(target: Target, draws: Draws) -> Completed:
    return complete(target, draws) if draws.latent is None else Completed(draws)


def _describe(certificate: Certificate | None, modes: int) -> str:
    if certificate is None:
        return "there are no free hyperparameters"
    if not np.isfinite(certificate.k_hat):
        return "the Laplace approximation of ρ could not be certified"
    side = "above" if certificate.tier == Tier.escalate else "within"
    mixed = f", with {modes} modes mixed" if modes > 1 else ""
    return f"k̂ = {certificate.k_hat:.2f} is {side} the limit of {K_HAT_LIMIT}{mixed}"


def _unsupported(
    target: Target, method: str, certificate: Certificate | None, result: Completed
) -> str | None:
    """What speaks against a method that the user forced."""
    allowed = {
        "plugin": [Tier.plug_in_certified],
        "importance": [Tier.plug_in_certified, Tier.importance_correct],
    }
    if certificate is not None and certificate.tier not in allowed.get(method, Tier):
        return f"the certificate (k̂ = {certificate.k_hat:.2f}) does not support it"
    # The certificate vouches for the mixture of all the modes.
    elsewhere = 1 - shares(target.solution.modes)[0]
    if method == "plugin" and elsewhere > _MASS_THAT_COUNTS:
        return f"it leaves out other modes, which hold {elsewhere:.0%} of the mass"
    return result.draws.flaw if result.passed else result.verdict
