"""One posterior from several runs, each of which explored the basin of one mode.

Under a heavy-tailed likelihood, modes differ in which rows are outliers. No one quadratic stands in
for them all, and no chain crosses between them often enough to weigh them. So each point belongs to
the nearest mode, each run keeps the draws in its own part, and the parts' masses are estimated by
importance sampling with the exact joint density.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from gampymc.arrays import Floats, Integers
from gampymc.inference.joint.proposal import JointProposal
from gampymc.inference.posterior import Draws
from gampymc.inference.proposal import Proposal
from gampymc.inference.target import Target, resample
from gampymc.laplace.modes import Mode

_WORST_ERROR = 0.03  # the standard error of a mode's share


def joined(targets: Sequence[Target], runs: Sequence[Draws]) -> tuple[Draws, Floats]:
    """The runs mixed by their parts' masses, and those shares. Each target has one mode."""
    modes, request = [target.solution.mode for target in targets], targets[0].request
    inside, logs = [], []
    for i, (target, run) in enumerate(zip(targets, runs, strict=True)):
        assert run.latent is not None
        rho, latent = _rows(run.rho), _rows(run.latent)
        inside.append(_nearest(modes, rho, latent) == i)
        logs.append(np.where(inside[i].any(), _log_weights(target, rho, modes, i), -np.inf))
    weights = np.exp(logs - logsumexp(logs))
    shares = weights.sum(axis=1)
    variances = request.total * weights.var(axis=1)
    error = np.sqrt((1 - 2 * shares) * variances + shares**2 * variances.sum()).max()
    flaw = None
    if error > _WORST_ERROR:
        flaw = f"the shares of its {len(modes)} modes are known only to ±{error:.0%}"

    source = request.rng.choice(len(runs), request.total, p=shares)
    place = np.empty(request.total, np.intp)
    for i in np.unique(source):
        place[source == i] = resample(1.0 * inside[i][None], np.sum(source == i), request.rng)[0]
    chosen = (source, *np.divmod(place, request.length))

    def pick(arrays: list[np.ndarray]) -> np.ndarray:
        return np.array(arrays)[chosen].reshape(arrays[0].shape)

    stats = {
        name: pick([run.stats.get(name, np.zeros_like(values)) for run in runs])
        for name, values in runs[0].stats.items()
    }
    stats["mode"] = source.reshape(runs[0].rho.shape[:2])
    latent = pick([run.latent for run in runs if run.latent is not None])
    return Draws(pick([run.rho for run in runs]), stats, flaw, latent), shares


def _rows(draws: Floats) -> Floats:
    return draws.reshape(draws.shape[0] * draws.shape[1], draws.shape[2])


def _nearest(modes: Sequence[Mode], rho: Floats, latent: Floats) -> Integers:
    """The mode whose Laplace approximation is highest at each draw, without the prior on u."""
    costs = []
    for mode in modes:
        move, curvature = latent - mode.point.latent, mode.point.expansion.curvature.definite()
        squares = mode.distance(rho) ** 2 + np.vecdot(move, (curvature @ move.T).T)
        costs.append(mode.point.value + squares / 2)
    return np.argmin(costs, axis=0)


def _log_weights(target: Target, drawn: Floats, modes: Sequence[Mode], own: int) -> Floats:
    """Importance weights whose mean is the mass of one part, from a proposal like the `drawn` ρ."""
    proposal = Proposal.laplace(target.modes).heavier(drawn, np.full(len(drawn), 1 / len(drawn)))
    rho = proposal.sample(len(drawn), target.request.rng)
    joint = JointProposal(target, rho)
    batch = joint.draw(0)
    logs = joint.log_weights([batch])[:, 0] - target.marginal.values(rho)
    logs -= proposal.log_density(rho)
    return np.where(np.isfinite(logs) & (_nearest(modes, rho, batch.latent) == own), logs, -np.inf)
