"""NUTS from each mode: merging the runs, judging them, and trying again with more care."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from gampymc.arrays import Floats
from gampymc.inference.proposal import Proposal
from gampymc.inference.samplers import Care
from gampymc.inference.target import Draws, Request, resample
from gampymc.laplace.modes import Mode, shares

R_HAT_LIMIT = 1.01
_WORTH_A_RUN = 0.003  # of the mass


def heavy_modes(modes: Sequence[Mode]) -> list[Mode]:
    return [mode for mode, share in zip(modes, shares(modes), strict=True) if share > _WORTH_A_RUN]


def run_until_healthy(
    runs: Sequence[Callable[[Care], Draws]],
    modes: Sequence[Mode],
    criterion: Callable[[Floats], Floats],
    evaluations: int,
    attempts: Sequence[Care],
    request: Request,
) -> Draws:
    """Run a sampler at each mode. `criterion` weighs the modes, with `evaluations` for each."""
    for care in attempts:
        parts = [run(care) for run in runs]
        draws = (
            parts[0] if len(parts) == 1 else _merge(parts, modes, criterion, evaluations, request)
        )
        if (flaw := _flaw(draws, request)) is None:
            break
    return replace(draws, flaw=flaw)


def _merge(
    parts: Sequence[Draws],
    modes: Sequence[Mode],
    criterion: Callable[[Floats], Floats],
    evaluations: int,
    request: Request,
) -> Draws:
    """Give each mode's cell its true mass, however seldom the chains crossed between cells.

    Within a cell the draws follow the posterior. The masses come from importance sampling, with
    a proposal fitted to the draws.
    """

    def interleave(arrays: Sequence[np.ndarray]) -> np.ndarray:
        shape = arrays[0].shape
        return np.stack(arrays, axis=2).reshape(shape[0], shape[1] * len(arrays), *shape[2:])

    latents = [part.latent for part in parts if part.latent is not None]
    pooled = Draws(
        interleave([part.rho for part in parts]),
        {name: interleave([part.stats[name] for part in parts]) for name in parts[0].stats},
        latent=interleave(latents) if latents else None,
    )
    rho = pooled.rho.reshape(-1, pooled.rho.shape[2])
    fitted = Proposal.laplace(modes).heavier(rho, np.full(len(rho), 1 / len(rho)))
    proposals = fitted.sample(evaluations * len(modes), request.rng)
    weights = softmax(-criterion(proposals) - fitted.log_density(proposals))
    masses = np.bincount(fitted.cell(proposals), weights, len(modes))

    cells = fitted.cell(rho).reshape(pooled.rho.shape[:2])
    weights = np.array([masses[cell] / np.bincount(cell)[cell] for cell in cells])
    return pooled.take(resample(weights, request.length, request.rng))


def _flaw(draws: Draws, request: Request) -> str | None:
    from arviz_stats.base import array_stats

    values = draws.rho
    if draws.latent is not None:  # a spread of the coefficients, since R-hat sorts each one
        step = -(-draws.latent.shape[2] // 100)
        values = np.concatenate([values, draws.latent[:, :, ::step]], axis=2)
    if request.chains == 1:
        values = values[:, : request.length // 2 * 2].reshape(2, -1, values.shape[2])
    r_hat = np.max(array_stats.rhat(values, chain_axis=0, draw_axis=1))
    flaws = []
    if divergences := int(draws.stats["diverging"].sum()):
        flaws.append(f"{divergences} divergence{'s' * (divergences > 1)}")
    if not r_hat < R_HAT_LIMIT:
        flaws.append(f"an R-hat of {r_hat:.3f}")
    return f"NUTS ended with {' and '.join(flaws)}" if flaws else None
