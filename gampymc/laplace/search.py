"""The search for the criterion's modes, in as few passes over the rows as each family allows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gampymc.arrays import Booleans, Floats
from gampymc.laplace.criterion import Criterion, Point, descend
from gampymc.laplace.marginal import Marginal
from gampymc.laplace.modes import Mode, downhill, find_modes, leading, minimise
from gampymc.laplace.robust import Guess
from gampymc.laplace.scan import initial_rho, orthogonal_starts
from gampymc.latent.hyperprior import unpack
from gampymc.latent.likelihood import Expansion, Quadratic
from gampymc.latent.serial import SerialQuadratic
from gampymc.linalg.design import Design

_WORKING_STEPS = 15
_MOST_STARTS, _MOST_HALVINGS = 6, 8
_CONFLICT = 2.0  # in sds of the data
_SLOW = 30.0  # how many times longer the errors are remembered than at the first start


def gaussian_modes(
    criterion: Criterion, design: Design, floor: float
) -> tuple[Criterion, list[Mode]]:
    """Search a Gaussian model, and return the criterion that was searched.

    `floor` is added to the residual sum of squares, so that an exact fit has a proper posterior.
    Where the residuals are tiny beside the response, cancellation spoils the first pass's sums,
    and they are taken again around the fit.
    """
    sums = criterion.sums
    starts = _gaussian_starts(criterion, sums)
    for _ in range(3):
        lifted = sums.lifted(max(floor, 1e-12 * sums.squares))
        criterion = replace(criterion, likelihood=lifted)
        modes = find_modes(criterion, starts)
        if ridges := _on_ridges(criterion, modes[:1], 1e-6):
            modes = find_modes(criterion, [], [*modes, *ridges])
        if not modes or lifted.residual_squares(modes[0].point.latent) > 1e-4 * sums.squares:
            break
        sums = sums.around(design, modes[0].point.latent)
        starts = [mode.rho for mode in modes]
    return replace(criterion, likelihood=sums.lifted(floor)), modes


def _gaussian_starts(criterion: Criterion, sums: Quadratic) -> list[Floats]:
    """A start at the data's own noise, and another if the prior mean lies far from the data.

    The posterior may then believe the prior, and put the whole distance down to noise. With
    autocorrelated errors there is one more, at which those are slow, and the curves are not.
    """
    prior, family = criterion.hyperprior, criterion.family.start
    noise = np.exp(prior.logs[family])
    starts = [initial_rho(criterion, sums.gram.diagonal() / noise**2)]
    if (distance := np.sqrt(sums.squares / sums.count)) > _CONFLICT * noise:
        logs = prior.to_logs(initial_rho(criterion, sums.gram.diagonal() / distance**2))
        logs[family] = np.log(distance)
        starts.append(prior.to_rho(logs))
    if isinstance(sums, SerialQuadratic):
        logs = prior.to_logs(initial_rho(criterion, sums.gram.diagonal() / (_SLOW * noise) ** 2))
        logs[family + 1] += np.log(_SLOW)
        starts.append(prior.to_rho(logs))
    return starts


def general_modes(criterion: Criterion, rows: int) -> list[Mode]:
    """Search a model of any family.

    An evaluation of this criterion costs several passes, so the long moves and the scan are made
    on the working model, the likelihood's quadratic expansion, and Newton's method finishes.
    """
    prior, tolerance = criterion.hyperprior, _tolerance(rows)
    u = np.zeros(len(criterion.penalty.fixed))
    with np.errstate(all="ignore"):
        expansion = criterion.likelihood.expand(u, prior.logs[criterion.family])
    rho = initial_rho(criterion, expansion.curvature.diagonal())
    # A long approach can go astray, as when a modelled noise vanishes at a few rows.
    for steps in (_WORKING_STEPS, 1, 0):
        first = _approach(criterion, rho, u, expansion, rows, steps)
        if mode := minimise(criterion, *first, tolerance):
            break
    else:
        return []
    known = _other_smoothings(criterion, mode, first[0], rows)
    return leading([*known, *_on_ridges(criterion, [mode], tolerance)])


def _on_ridges(criterion: Criterion, modes: list[Mode], tolerance: float) -> list[Mode]:
    """The modes that Newton's method reaches from the `orthogonal_starts` of these."""
    found = (
        minimise(criterion, rho, mode.point.latent, tolerance)
        for mode in modes
        for rho in orthogonal_starts(criterion, mode.rho, mode.point.expansion.curvature)
    )
    return [mode for mode in found if mode]


def further_modes(
    criterion: Criterion, modes: list[Mode], starts: Sequence[Guess], rows: int
) -> list[Mode]:
    """The modes that hold some mass, among `modes` and those that are reached from `starts`."""
    known = list(modes)
    for rho, u in starts:
        with np.errstate(all="ignore"):
            expansion = criterion.likelihood.expand(u, criterion.phi(rho))
        rho, u = _approach(criterion, rho, u, expansion, rows, _WORKING_STEPS)
        mode = minimise(criterion, rho, u, _tolerance(rows))
        if mode and not any(seen.repeats(mode) for seen in known):
            known += _other_smoothings(criterion, mode, rho, rows)
    return leading(known)


def _other_smoothings(criterion: Criterion, mode: Mode, start: Floats, rows: int) -> list[Mode]:
    """A mode that was reached from `start`, and those to which its working model points."""
    known, starts, waiting = [mode], [start], list(_elsewhere(criterion, mode))
    while waiting and len(starts) < _MOST_STARTS:
        origin, rho, other = waiting.pop(0)
        if any(other.is_at(seen.rho[~family_mask(criterion)]) for seen in known):
            continue
        rho, u = _approach(criterion, rho, origin.latent, origin.expansion, rows, _WORKING_STEPS)
        if any(np.abs(rho - start).max(initial=0) < 0.1 for start in starts):
            continue
        starts.append(rho)
        found = minimise(criterion, rho, u, _tolerance(rows))
        if found and not any(seen.repeats(found) for seen in known):
            known.append(found)
            if any(found is each for each in leading(known)):
                waiting += _elsewhere(criterion, found)
    return known


def _elsewhere(criterion: Criterion, mode: Mode) -> Iterator[tuple[Point, Floats, Mode]]:
    """The modes of the working model at `mode`: that point, their whole ρ, and themselves."""
    point, smoothing = mode.point, ~family_mask(criterion)
    working = _working(criterion, mode.rho, point.latent, point.expansion)
    if here := working.at(mode.rho[smoothing], point.latent):
        same = Mode(here, mode.hessian[np.ix_(smoothing, smoothing)], mode.jacobian[smoothing])
        for other in find_modes(working, [], [same]):
            rho = mode.rho.copy()
            rho[smoothing] = other.rho
            yield point, rho, other


def _tolerance(rows: int) -> float:
    """How closely ρ̂ is found, where a posterior sd is near 1. With many rows, passes cost more."""
    return min(max(1e-5, 1e-11 * rows**2), 5e-3)


def family_mask(criterion: Criterion) -> Booleans:
    """Which elements of ρ are the family's own."""
    free = criterion.hyperprior.free
    return (criterion.family.start <= free) & (free < criterion.family.stop)


def _working(criterion: Criterion, rho: Floats, u: Floats, expansion: Expansion) -> Criterion:
    """The criterion of the expansion at u, with the family's parameters held."""
    held = criterion.hyperprior.holding(family_mask(criterion), rho)
    return Criterion(expansion.quadratic(u), criterion.penalty, held)


def _approach(
    criterion: Criterion, rho: Floats, u: Floats, expansion: Expansion, rows: int, steps: int
) -> tuple[Floats, Floats]:
    """Move ρ and u together towards a mode, with one pass a step, or two if φ moves."""
    prior, likelihood, own = criterion.hyperprior, criterion.likelihood, family_mask(criterion)
    rho, spread = rho.copy(), None
    for _ in range(steps):
        working = _working(criterion, rho, u, expansion)
        marginal = Marginal.from_criterion(working, rotate=False)
        spread = marginal.spread(rho[~own]) if spread is None else spread
        point = working.at(marginal.descend(rho[~own], 0.01, spread), u)
        if point is None:
            break
        step, precision = point.latent - u, point.precision
        rho[~own] = point.rho
        gain = step @ (point.posterior_precision @ step)
        logs, chain, cost = unpack(prior, rho)
        if gain < min(0.1, 1e-6 * rows) and not own.any():
            rho = marginal.descend(rho, _tolerance(rows) / 10, spread)
            return rho, (working.at(rho, point.latent) or point).latent
        try:
            u, expansion = descend(
                likelihood, logs[criterion.family], precision, u, expansion, step
            )
        except np.linalg.LinAlgError:
            break
        # With many coefficients a row, the likelihood alone would drive a dispersion to zero.
        if own.any() and point.edf().sum() < rows / 4:
            place, slope = prior.free[own] - criterion.family.start, chain[0, own]
            gradient = slope * expansion.phi_gradient[place] + cost[1, own]
            hessian = np.outer(slope, slope) * expansion.phi_hessian[np.ix_(place, place)]
            move = downhill(gradient, hessian + np.diag(cost[2, own]))
            gain -= gradient @ move
            rho, expansion = _family_step(criterion, rho, u, expansion, move)
        if gain < 0.1 and own.any():
            break
    return rho, u


def _family_step(
    criterion: Criterion, rho: Floats, u: Floats, expansion: Expansion, move: Floats
) -> tuple[Floats, Expansion]:
    """Move the family's parameters, less far if the fit worsens or a row leaves the support."""
    for halvings in range(_MOST_HALVINGS):
        trial = rho.copy()
        trial[family_mask(criterion)] += move / max(1, np.abs(move).max()) / 2**halvings
        there = criterion.likelihood.expand(u, criterion.phi(trial))
        costs = criterion.hyperprior.tables(np.stack([trial, rho])).sum(axis=1)
        if there.value + costs[0] < expansion.value + costs[1] + 1:
            return trial, there
    return rho, expansion
