"""Each hyperparameter's whole range: where in it to start, and where else the criterion dips."""

from statistics import median

import numpy as np

from gampymc.arrays import Floats
from gampymc.laplace.criterion import Criterion, Point
from gampymc.laplace.marginal import Marginal

DIP_DEPTH = 25.0  # a dip further above the best mode than this is not worth a restart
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
    """The value and place of every other local minimum along each hyperparameter, lowest first."""
    prior, found = criterion.hyperprior, []
    grids = {k: grid for k in range(len(prior.free)) if len(grid := _line(criterion, point, k))}
    if not grids:
        return []
    rho = prior.to_rho(np.concatenate([grid.reshape(-1, grid.shape[2]) for grid in grids.values()]))
    values, first = _profile(criterion, marginal, point, rho), 0
    for k, grid in grids.items():
        length, width, _ = grid.shape
        rows = np.arange(first, first + length * width, width)
        best = rows + values[first : first + length * width].reshape(length, width).argmin(axis=1)
        profile, first = np.concatenate([[np.inf], values[best], [np.inf]]), first + length * width
        lowest = (profile[1:-1] < profile[:-2]) & (profile[1:-1] <= profile[2:])
        step = grid[1, 0, prior.free[k]] - grid[0, 0, prior.free[k]]
        for i in best[lowest]:
            if abs((rho[i, k] - point.rho[k]) * prior.power[k]) > step:
                found.append((float(values[i]), rho[i]))
    return sorted(found, key=lambda dip: dip[0])


def _line(criterion: Criterion, point: Point, k: int) -> Floats:
    """The logs (steps, choices, all) along element k of ρ. The family's parameters have no steps.

    A penalty goes from no edf to all of it. A length scale crosses its table, with a choice of
    amplitudes at each step.
    """
    prior, penalty = criterion.hyperprior, criterion.penalty
    logs, index = prior.to_logs(point.rho), prior.free[k]
    runs, line = [run for run in penalty.runs if run.length == index], np.empty(0)
    if runs:
        table = runs[0].correlation
        line = np.linspace(np.log(table.shortest) - 0.5, np.log(table.typical) + 3, 18)
    elif index < len(penalty.strengths):
        turning = _turning_points(criterion, point.expansion.curvature.diagonal(), index)
        low, high = min(turning.min(), prior.logs[index]), max(turning.max(), prior.logs[index])
        line = np.concatenate([low - 2 + (high - low + 4) * _STEPS, high + 2 + _FURTHER])
    grid = np.full((len(line), 12 if runs else 1, len(logs)), logs)
    grid[..., index] = line[:, None]
    for run in runs:
        grid[..., run.sd] += 0.7 * np.arange(-5, 7)
    return grid


def _profile(criterion: Criterion, marginal: Marginal, point: Point, rho: Floats) -> Floats:
    """The criterion at each row of `rho`, which moves if it gains by scaling the noise and all sds.

    The gain that the misfit predicts serves where it is too small to matter, or cannot be enough.
    """
    values, misfit = marginal.evaluate(np.vstack([point.rho, rho]))
    values, here, misfit = values[1:], misfit[0], misfit[1:]
    if not marginal.arrays.count:
        return values
    prior = criterion.hyperprior
    shift = np.nan_to_num(np.log(np.maximum(misfit / here, 1e-12)) / 2)
    gain = np.nan_to_num((misfit - here) / 2 - here * shift)
    tried = np.flatnonzero((gain > 0.02) & (values - gain < point.value + 2 * DIP_DEPTH))
    moved = rho[tried] + np.outer(shift[tried], (prior.free < criterion.family.stop) / prior.power)
    there, before = marginal.values(moved), values[tried]
    rho[tried[there < before]] = moved[there < before]
    values = values - gain
    values[tried] = np.minimum(there, before)
    return values
