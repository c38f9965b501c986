"""Each hyperparameter's whole range: where in it to start, and where else the criterion dips."""

from statistics import median

import numpy as np

from gampymc.arrays import Floats
from gampymc.laplace.criterion import Criterion, Point
from gampymc.laplace.marginal import Marginal
from gampymc.latent.hyperprior import unpack

_STEPS = np.linspace(0, 1, 26)
# Where a term's columns overlap on the data, its last degrees of freedom need a far larger sd
# than the curvature's diagonal suggests.
_FURTHER = np.arange(1.5, 10, 1.5)


def initial_rho(criterion: Criterion, information: Floats) -> Floats:
    """A start at which each penalty halves the edf, given the diagonal of the curvature."""
    logs = criterion.hyperprior.logs.copy()
    for k in range(len(criterion.penalty.strengths)):
        turning = _turning_points(criterion, information, k)
        logs[k] = min(max(median(turning.tolist()), logs[k] - 10), logs[k] + 3)
    return criterion.hyperprior.to_rho(logs)


def _turning_points(criterion: Criterion, information: Floats, k: int) -> Floats:
    """The log sds at which penalty k and the data weigh the same on each of its coordinates."""
    typical, strength = criterion.hyperprior.logs[k], criterion.penalty.strengths[k]
    active = (strength > 0) & (information > 0)
    if not active.any() or any(run.sd == k for run in criterion.penalty.runs):
        return np.array([typical - 4, typical, typical + 2])
    turning = np.log(strength[active] / information[active]) / 2
    return np.clip(turning, typical - 20, typical + 12)


def dips(criterion: Criterion, marginal: Marginal, point: Point) -> list[tuple[float, Floats]]:
    """The value and place of every other local minimum along each hyperparameter, lowest first.

    A free Gaussian noise may also scale together with all the sds. The penalised misfit predicts
    what that gains, and each dip that shows with it or without is then evaluated both ways.
    """
    prior, found = criterion.hyperprior, []
    logs, here = prior.to_logs(point.rho), marginal.evaluate(point.rho[None])[1]
    scaling = (prior.free < criterion.family.stop) / prior.power
    slope = unpack(prior, point.rho)[2][1] @ scaling
    free_noise = marginal.arrays.count and criterion.family.start in prior.free
    for k, index in enumerate(prior.free.tolist()):
        grid = _line(criterion, point, logs, index)
        if not len(grid):
            continue
        rho = prior.to_rho(grid).reshape(-1, len(prior.free))
        values, misfit = _updated(criterion, point, here, rho, index) or marginal.evaluate(rho)
        lowest, shift = _minima(values, len(grid)), np.zeros(len(rho))
        if free_noise:
            shift = np.log(np.fmax(misfit / here, 1e-12)) / 2
            costs = prior.tables(rho + np.outer(shift, scaling)) - prior.tables(rho)
            change = (here - misfit) / 2 + (here - slope) * shift + costs.sum(axis=1)
            lowest |= _minima(values + np.fmin(change, 0), len(grid))
        for i in sorted(lowest):
            if abs((rho[i, k] - point.rho[k]) * prior.power[k]) > np.ptp(grid[:2, 0, index]):
                choices = rho[i] + np.outer([0, shift[i]], scaling)
                exact = marginal.values(choices)
                found.append((exact.min(), choices[exact.argmin()]))
    return sorted(found, key=lambda dip: dip[0])


def _line(criterion: Criterion, point: Point, logs: Floats, index: int) -> Floats:
    """The logs (steps, choices, all) as one of them moves. The family's parameters have no steps.

    A penalty goes from no edf to all of it. A length scale crosses its table, with a choice of
    amplitudes at each step.
    """
    runs, line = [run for run in criterion.penalty.runs if run.length == index], np.empty(0)
    if runs:
        table = runs[0].correlation
        line = np.linspace(np.log(table.shortest) - 0.5, np.log(table.typical) + 3, 18)
    elif index < len(criterion.penalty.strengths):
        turning = _turning_points(criterion, point.expansion.curvature.diagonal(), index)
        ends = [*turning.tolist(), criterion.hyperprior.logs[index]]
        low, high = min(ends) - 2, max(ends) + 2
        line = np.concatenate([low + (high - low) * _STEPS, high + _FURTHER])
    grid = np.full((len(line), 12 if runs else 1, len(logs)), logs)
    grid[..., index] = line[:, None]
    for run in runs:
        grid[..., run.sd] += 0.7 * np.arange(-5, 7)
    return grid


def _updated(
    criterion: Criterion, point: Point, misfit: Floats, rho: Floats, index: int
) -> tuple[Floats, Floats] | None:
    """`Marginal.evaluate` as one sd moves from `point`, if its penalty is a diagonal D in the head.

    With (G + P)⁻¹ = V and D^½ V D^½ = UΛU', adding δD to P adds Σ log(1 + δλ) to log|G + P|, and
    Σ δz² / (1 + δλ) to the misfit, where z = U'D^½û. So one decomposition serves the whole line.
    """
    penalty, prior = criterion.penalty, criterion.hyperprior
    if index >= len(penalty.strengths) or any(run.sd == index for run in penalty.runs):
        return None
    used = np.flatnonzero(penalty.strengths[index])
    if not len(used) or used[-1] >= penalty.head:
        return None
    rho = np.vstack([point.rho, rho])
    strength = np.exp(-2 * prior.to_logs(rho)[:, index, None])
    own, ratio = strength[0] * penalty.strengths[index, used], strength[1:] / strength[0]
    root = np.sqrt(own)
    block = point.factor.inverse.head[used][:, used]
    values, vectors = np.linalg.eigh(block * root * root[:, None])
    values, shares = values.clip(0, 1), np.minimum(own / point.precision.head[used, used], 1)
    grown = 1 - values + ratio * values
    added = (ratio - 1) / grown @ (root * point.latent[used] @ vectors) ** 2
    volume = np.log(grown / (1 - shares + ratio * shares)).sum(axis=1)
    cost = prior.tables(rho).sum(axis=1)
    return point.value + (added + volume) / 2 + cost[1:] - cost[0], misfit + added


def _minima(values: Floats, steps: int) -> set[int]:
    """The places of the local minima along the steps, each at its best choice."""
    table = values.reshape(steps, -1)
    best = table.argmin(axis=1) + np.arange(0, len(values), table.shape[1])
    profile = np.concatenate([[np.inf], values[best], [np.inf]])
    return set(best[(profile[1:-1] < profile[:-2]) & (profile[1:-1] <= profile[2:])].tolist())
