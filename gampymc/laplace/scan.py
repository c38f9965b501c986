"""Each hyperparameter's whole range: where in it to start, and where else the criterion dips."""

from statistics import median

import numpy as np

from gampymc.arrays import Floats
from gampymc.bases.partial_correlations import shares_of
from gampymc.laplace.criterion import Criterion, Point
from gampymc.laplace.lines import Line, penalised
from gampymc.laplace.marginal import Marginal
from gampymc.latent.blocks import EffectsBlock, ProcessBlock
from gampymc.latent.hyperprior import unpack
from gampymc.linalg import Symmetric

LOW_BARRIER = 1.0
"""A rise in the criterion that a chain crosses freely."""

_MANY = 50  # hyperparameters, whose shallow dips combine into more modes than can be listed
_STEPS = np.linspace(0, 1, 26)
# Where a term's columns overlap on the data, its last degrees of freedom need a far larger sd
# than the curvature's diagonal suggests.
_FURTHER = np.arange(1.5, 10, 1.5)
_COLLINEAR = 0.05  # the least eigenvalue of the columns' products, scaled to a unit diagonal
_SHIFTS = 0.01 * np.sinh(np.linspace(-8, 8, 65))  # of the log noise, at which the prior is read


def initial_rho(criterion: Criterion, information: Floats) -> Floats:
    """A start at which each penalty halves the edf, given the diagonal of the curvature."""
    logs = criterion.hyperprior.logs.copy()
    for k in range(len(criterion.penalty.strengths)):
        turning = _turning_points(criterion, information, k)
        logs[k] = min(max(median(turning.tolist()), logs[k] - 10), logs[k] + 3)
    return criterion.hyperprior.to_rho(logs)


def orthogonal_starts(criterion: Criterion, rho: Floats, curvature: Symmetric) -> list[Floats]:
    """ρ with effects that are independent on orthonormalised columns, if theirs are collinear.

    A slope on a calendar year has its mode on a narrow ridge, with a correlation close to −1. A
    quasi-Newton descent would leave the ridge, so Newton's method must follow from this start.
    """
    logs, collinear = criterion.hyperprior.to_logs(rho), False
    blocks = [block for block in criterion.penalty.blocks if isinstance(block, EffectsBlock)]
    for block in blocks:
        information = curvature.block(np.r_[block.span].reshape(block.copies, -1)).mean(axis=0)
        scale = np.sqrt(np.abs(information.diagonal()) + 1e-200)
        values, vectors = np.linalg.eigh(information / np.outer(scale, scale))
        collinear |= values[0] < _COLLINEAR
        covariance = vectors / np.maximum(values, 1e-11) @ vectors.T
        sds = np.sqrt(covariance.diagonal())
        logs[block.sds] = np.log(sds / scale)
        logs[block.shapes] = np.log(shares_of(covariance / np.outer(sds, sds)))
    return [criterion.hyperprior.to_rho(logs)] if collinear else []


def _processes(criterion: Criterion) -> list[ProcessBlock]:
    return [block for block in criterion.penalty.blocks if isinstance(block, ProcessBlock)]


def _turning_points(criterion: Criterion, information: Floats, k: int) -> Floats:
    """The log sds at which penalty k and the data weigh the same on each of its coordinates."""
    typical, strength = criterion.hyperprior.logs[k], criterion.penalty.strengths[k]
    active = (strength > 0) & (information > 0)
    if not active.any() or any(block.sds[0] == k for block in _processes(criterion)):
        return np.array([typical - 4, typical, typical + 2])
    turning = np.log(strength[active] / information[active]) / 2
    return np.clip(turning, typical - 20, typical + 12)


def dips(criterion: Criterion, marginal: Marginal, point: Point) -> list[tuple[float, Floats]]:
    """The value and place of every other local minimum along each hyperparameter, lowest first.

    A free Gaussian noise may also scale together with all the sds. The penalised misfit predicts
    what that gains, and each dip that shows with it or without is then evaluated both ways,
    exactly: among many levels a `Line` is only close. Among many hyperparameters, the dips that a
    chain leaves freely for the point are left out.
    """
    prior, found = criterion.hyperprior, []
    logs, here = prior.to_logs(point.rho), marginal.evaluate(point.rho[None])[1]
    scaling = (prior.free <= criterion.family.start) / prior.power
    cost, slopes, _ = unpack(prior, point.rho)[2]
    slopes *= scaling
    bends = prior.tables(point.rho + np.outer(_SHIFTS, scaling)) - cost - np.outer(_SHIFTS, slopes)
    free_noise = marginal.arrays.count and criterion.family.start in prior.free
    information, bend = point.expansion.curvature.diagonal(), bends.sum(axis=1)
    depth = LOW_BARRIER * (len(point.rho) > _MANY)
    for k, index in enumerate(prior.free.tolist()):
        grid = _line(criterion, information, logs, index)
        if not len(grid):
            continue
        moving = (grid[-1, -1] != grid[0, 0])[prior.free]
        own, rho = prior.holding(~moving, point.rho), np.tile(point.rho, (grid[..., 0].size, 1))
        rho[:, moving] = moved = own.to_rho(grid).reshape(len(rho), -1)
        if len(penalised(criterion, k)):
            rises, added = Line.through(criterion, point, k).rises(rho[:, k])
            values, misfit = point.value + rises, here + added
        else:
            values, misfit = marginal.evaluate(rho)
        rises, place = values - point.value, int(np.searchsorted(grid[:, 0, index], logs[index]))
        lowest, shift = _minima(rises, len(grid), place, depth), np.zeros(len(rho))
        if free_noise:
            shift = np.log(np.fmax(misfit / here, 1e-12)) / 2
            costs = own.tables(moved + np.outer(shift, scaling[moving])) - own.tables(moved)
            change = (here - misfit) / 2 + (here - slopes[moving].sum()) * shift + costs.sum(axis=1)
            change += np.interp(shift, _SHIFTS, bend - bends[:, moving].sum(axis=1))
            lowest |= _minima(rises + np.fmin(change, 0), len(grid), place, depth)
        for i in sorted(lowest):
            if abs((rho[i, k] - point.rho[k]) * prior.power[k]) > np.ptp(grid[:2, 0, index]):
                choices = rho[i] + np.outer([0, shift[i]], scaling)
                exact = marginal.values(choices)
                found.append((exact.min(), choices[exact.argmin()]))
    return sorted(found, key=lambda dip: dip[0])


def _line(criterion: Criterion, information: Floats, logs: Floats, index: int) -> Floats:
    """The logs (steps, choices, all) as one of them moves. The family's parameters have no steps.

    A penalty goes from no edf to all of it. A length scale crosses its table, with a choice of
    amplitudes at each step.
    """
    processes, line = (
        [block for block in _processes(criterion) if index in block.shapes],
        np.empty(0),
    )
    if processes:
        table = processes[0].correlation
        line = np.linspace(np.log(table.shortest) - 0.5, np.log(table.typical) + 3, 18)
    elif index < len(criterion.penalty.strengths):
        turning = _turning_points(criterion, information, index)
        ends = [*turning.tolist(), criterion.hyperprior.logs[index]]
        low, high = min(ends) - 2, max(ends) + 2
        line = np.concatenate([low + (high - low) * _STEPS, high + _FURTHER])
    grid = np.full((len(line), 12 if processes else 1, len(logs)), logs)
    grid[..., index] = line[:, None]
    for block in processes:
        grid[..., block.sds[0]] += 0.7 * np.arange(-5, 7)
    return grid


def _minima(rises: Floats, steps: int, place: int, depth: float) -> set[int]:
    """The places of the local minima along the steps, each at its best choice.

    The way from each to the point, which lies before step `place`, must climb by `depth`.
    """
    table = rises.reshape(steps, -1)
    best = table.argmin(axis=1) + np.arange(0, len(rises), table.shape[1])
    profile = np.concatenate([[np.inf], own := rises[best], [np.inf]])
    lowest = np.flatnonzero((own < profile[:-2]) & (own <= profile[2:])).tolist()
    ways = {i: own[min(i, place) : max(i + 1, place)] for i in lowest}
    return {int(best[i]) for i, way in ways.items() if not way.max(initial=0) - own[i] < depth}
