"""NUTS from each mode: merging the runs, judging them, and trying again with more options.

A chain crosses between modes too seldom to weigh them, but often enough to desert one. So the
posterior is split by a smooth partition of unity, Σ r_m(ρ) = 1. Run m samples π(ρ) r_m(ρ), and the
runs are mixed by the masses of those parts.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import pdist
from scipy.special import softmax

from gampymc.arrays import Floats
from gampymc.inference.nuts.samplers import Diverged, NUTSOptions
from gampymc.inference.posterior import Draws
from gampymc.inference.proposal import Proposal
from gampymc.inference.target import Request
from gampymc.laplace.modes import Mode, shares

R_HAT_LIMIT = 1.01
_MOST_JUDGED = 100  # coefficients
_WORTH_A_RUN = 0.003  # of the mass
_SEPARATION = 20.0  # −log r_m at the nearest other mode

type Start = Callable[[Mode, Floats], Callable[[NUTSOptions], Draws]]
"""Makes the run at a mode from its partition M (modes, K + 1): −log r = logsumexp(M @ [ρ, 1])."""


def run_from_modes(
    start: Start,
    modes: Sequence[Mode],
    criterion: Callable[[Floats], Floats],
    evaluations: int,
    attempts: Sequence[NUTSOptions],
    request: Request,
) -> Draws:
    """Sample until healthy: with smaller steps after a divergence, and for longer after an R-hat.

    Each takes the next of the `attempts` for its own setting. A first run that was only too short
    makes up half of the second, and a third starts afresh. `criterion` weighs the modes, with
    `evaluations` for each.
    """
    modes = [mode for mode, share in zip(modes, shares(modes), strict=True) if share > _WORTH_A_RUN]
    scores = _scores(modes)
    runs = [start(mode, scores - own) for mode, own in zip(modes, scores, strict=True)]
    finer, longer, last = 0, 0, len(attempts) - 1
    earlier: Draws | None = None
    while True:
        options = attempts[max(finer, longer)]._replace(
            target_accept=attempts[finer].target_accept,
            thin=attempts[longer].thin - (earlier is not None),
            patient=finer == last,
        )
        try:
            draws, *others = parts = [run(options) for run in runs]
        except Diverged:
            finer, earlier = finer + 1, None
            continue
        if others:
            rho = np.concatenate([part.rho for part in parts]).reshape(-1, draws.rho.shape[2])
            fitted = Proposal.laplace(modes).heavier(rho, np.full(len(rho), 1 / len(rho)))
            rho = fitted.sample(evaluations * len(modes), request.rng)
            weights = softmax(-criterion(rho) - fitted.log_density(rho))
            masses = weights @ softmax(rho @ scores[:, :-1].T + scores[:, -1], axis=1)
            draws = _mix(parts, masses, request)
        draws = draws if earlier is None else _pooled(earlier, draws)
        flaw = _flaw(draws, request)
        if flaw is None or longer == last or draws.stats["diverging"].any():
            return replace(draws, flaw=flaw)
        longer, earlier = longer + 1, None if longer else draws


def _scores(modes: Sequence[Mode]) -> Floats:
    """Linear scores whose softmax is r: minus the squared distance to each mode, in one metric."""
    centres = np.array([mode.rho for mode in modes])
    if len(modes) == 1:
        return np.zeros((1, centres.shape[1] + 1))
    metric = np.linalg.inv(np.mean([mode.scale @ mode.scale.T for mode in modes], axis=0))
    metric *= _SEPARATION / pdist(centres, "mahalanobis", VI=metric).min() ** 2
    return np.column_stack([2 * centres @ metric, -np.vecdot(centres @ metric, centres)])


def _mix(parts: Sequence[Draws], masses: Floats, request: Request) -> Draws:
    """Take each draw from one run, chosen by its mass. It is flagged if that of any run was."""
    run = request.rng.choice(len(parts), (request.chains, request.length), p=masses)
    chosen = (run, *np.indices(run.shape))
    latents = [part.latent for part in parts if part.latent is not None]
    stats = {name: np.array([part.stats[name] for part in parts]) for name in parts[0].stats}
    return Draws(
        np.array([part.rho for part in parts])[chosen],
        {name: s.any(axis=0) if s.dtype == bool else s[chosen] for name, s in stats.items()},
        latent=np.array(latents)[chosen] if latents else None,
    )


def _pooled(first: Draws, second: Draws) -> Draws:
    """Every other draw of each run in turn, so that split R-hat compares all of their chains."""

    def joined(before: np.ndarray, after: np.ndarray) -> np.ndarray:
        both = np.concatenate([before, after], axis=1)
        return both[:, ::2] | both[:, 1::2] if both.dtype == bool else both[:, 1::2].copy()

    stats = {name: joined(each, second.stats[name]) for name, each in first.stats.items()}
    if first.latent is None or second.latent is None:
        return Draws(joined(first.rho, second.rho), stats)
    return Draws(joined(first.rho, second.rho), stats, latent=joined(first.latent, second.latent))


def least_mixed(latent: Floats) -> Floats:
    """The coefficients whose half chains differ most, since R-hat must sort each that it judges."""
    halves = [half for chain in latent for half in np.array_split(chain, 2)]
    between = np.var([half.mean(axis=0) for half in halves], axis=0)
    within = np.mean([half.var(axis=0) for half in halves], axis=0)
    order = np.argsort(np.arctan2(between, within))  # of their ratio, even for a constant
    return latent[:, :, order[-_MOST_JUDGED:]]


def _flaw(draws: Draws, request: Request) -> str | None:
    from arviz_stats.base import array_stats

    values = draws.rho
    if draws.latent is not None:
        values = np.concatenate([values, least_mixed(draws.latent)], axis=2)
    if request.chains == 1:
        values = values[:, : request.length // 2 * 2].reshape(2, -1, values.shape[2])
    r_hat = np.max(array_stats.rhat(values, chain_axis=0, draw_axis=1))
    flaws = []
    if divergences := int(draws.stats["diverging"].sum()):
        flaws.append(f"{divergences} divergence{'s' * (divergences > 1)}")
    if not r_hat < R_HAT_LIMIT:
        flaws.append(f"an R-hat of {r_hat:.3f}")
    return f"NUTS ended with {' and '.join(flaws)}" if flaws else None
