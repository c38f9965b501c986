"""The search for the criterion's modes, in as few passes over the rows as each family allows."""

from dataclasses import replace

import numpy as np

from gampymc.arrays import Booleans, Floats
from gampymc.design import Design
from gampymc.laplace.criterion import Criterion, descend
from gampymc.laplace.hyperprior import unpack
from gampymc.laplace.likelihood import Expansion, Quadratic, RowLikelihood
from gampymc.laplace.modes import Mode, find_modes, initial_rho, leading, minimise

_WORKING_STEPS = 15
_RESTARTS = 6
_CONFLICT = 2.0  # in sds of the data


def gaussian_modes(
    criterion: Criterion, design: Design, floor: float
) -> tuple[Criterion, list[Mode]]:
    """Search a Gaussian model, and return the criterion that was searched.

    `floor` is added to the residual sum of squares, so that an exact fit has a proper posterior.
    Where the residuals are tiny beside the response, cancellation spoils the first pass's sums,
    and they are taken again around the fit.
    """
    sums = criterion.likelihood
    assert isinstance(sums, Quadratic)
    starts = _gaussian_starts(criterion, sums)
    for _ in range(3):
        lifted = replace(sums, squares=sums.squares + max(floor, 1e-12 * sums.squares))
        criterion = replace(criterion, likelihood=lifted)
        modes = find_modes(criterion, starts)
        if not modes or lifted.residual_squares(modes[0].point.latent) > 1e-4 * sums.squares:
            break
        sums = Quadratic.from_gaussian(design, modes[0].point.latent)
        starts = [mode.rho for mode in modes]
    return replace(criterion, likelihood=replace(sums, squares=sums.squares + floor)), modes


def _gaussian_starts(criterion: Criterion, sums: Quadratic) -> list[Floats]:
    """A start at the data's own noise, and another if the prior mean lies far from the data.

    The posterior may then believe the prior, and put the whole distance down to noise.
    """
    prior, family = criterion.hyperprior, criterion.family
    noise = np.exp(prior.logs[family])
    starts = [initial_rho(criterion, sums.gram.diagonal() / noise**2)]
    if (distance := np.sqrt(sums.squares / sums.count)) > _CONFLICT * noise[0]:
        logs = prior.to_logs(initial_rho(criterion, sums.gram.diagonal() / distance**2))
        logs[family] = np.log(distance)
        starts.append(prior.to_rho(logs))
    return starts


def general_modes(criterion: Criterion, rows: int) -> list[Mode]:
    """Search a model of any family.

    An evaluation of this criterion costs several passes, so the long moves and the scan are made
    on the working model, the likelihood's quadratic expansion, and Newton's method finishes.
    """
    assert isinstance(criterion.likelihood, RowLikelihood)
    tolerance = min(1e-7 * criterion.likelihood.laxity, 5e-3)
    prior, u = criterion.hyperprior, np.zeros(len(criterion.penalty.fixed))
    with np.errstate(all="ignore"):
        expansion = criterion.likelihood.expand(u, prior.logs[criterion.family])
    rho = initial_rho(criterion, expansion.curvature.diagonal())
    waiting = [_approach(criterion, rho, u, expansion, rows), (rho, u)]
    smoothing, known = ~family_mask(criterion), list[Mode]()
    for _ in range(_RESTARTS):
        if not waiting:
            break
        mode = minimise(criterion, *waiting.pop(0), tolerance)
        if mode is None:
            continue
        if not known:
            waiting.clear()  # the plain start is only for when the approach has gone astray
        new = all(other.distance(mode.rho) > 0.3 for other in known)
        known.append(mode)
        if not new or all(mode is not other for other in leading(known)):
            continue
        working = _working(criterion, mode.rho, mode.point.latent, mode.point.expansion)
        for other in find_modes(working, [mode.rho[smoothing]]):
            if all(other.distance(seen.rho[smoothing]) > 1.5 for seen in known):
                rho = mode.rho.copy()
                rho[smoothing] = other.rho
                waiting.append(
                    _approach(criterion, rho, mode.point.latent, mode.point.expansion, rows)
                )
    return leading(known) if known else []


def family_mask(criterion: Criterion) -> Booleans:
    """Which elements of ρ are the family's own."""
    free = criterion.hyperprior.free
    return (criterion.family.start <= free) & (free < criterion.family.stop)


def _working(criterion: Criterion, rho: Floats, u: Floats, expansion: Expansion) -> Criterion:
    """The criterion of the expansion at u, with the family's parameters held."""
    quadratic = Quadratic(u, 0.0, -expansion.gradient, expansion.curvature.definite(), 0)
    held = criterion.hyperprior.holding(family_mask(criterion), rho)
    return Criterion(quadratic, criterion.penalty, held)


def _approach(
    criterion: Criterion, rho: Floats, u: Floats, expansion: Expansion, rows: int
) -> tuple[Floats, Floats]:
    """Move ρ and u together towards a mode, with one pass a step, or two if φ moves."""
    prior, likelihood, own = criterion.hyperprior, criterion.likelihood, family_mask(criterion)
    rho, tolerance = rho.copy(), 1e-4 if rows > 50_000 else 0.3
    for _ in range(_WORKING_STEPS):
        mode = minimise(_working(criterion, rho, u, expansion), rho[~own], u, tolerance)
        if mode is None:
            break
        step, precision = mode.point.latent - u, mode.point.precision
        rho[~own] = mode.rho
        gain = step @ ((expansion.curvature + precision) @ step)
        logs, chain, cost = unpack(prior, rho)
        if gain < 0.1 and not own.any():
            return rho, u + step
        try:
            u, expansion = descend(
                likelihood, logs[criterion.family], precision, u, expansion, step
            )
        except np.linalg.LinAlgError:
            break
        # With many coefficients a row, the likelihood alone would drive a dispersion to zero.
        if own.any() and mode.point.edf().sum() < rows / 4:
            place, slope = prior.free[own] - criterion.family.start, chain[0, own]
            gradient = slope * expansion.phi_gradient[place] + cost[1, own]
            hessian = np.outer(slope, slope) * expansion.phi_hessian[np.ix_(place, place)]
            values, vectors = np.linalg.eigh(hessian + np.diag(cost[2, own]))
            move = -vectors @ (gradient @ vectors / np.maximum(np.abs(values), 1e-6))
            rho[own] += move / max(1, np.abs(move).max())
            gain -= gradient @ move
            expansion = likelihood.expand(u, prior.to_logs(rho)[criterion.family])
        if gain < 0.1:
            break
    return rho, u
