"""The modes of π(ρ | y): Newton's method, and a scan for the modes that it would miss."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from gampymc.arrays import Floats
from gampymc.laplace.criterion import Criterion, Point
from gampymc.laplace.likelihood import Quadratic
from gampymc.laplace.marginal import Marginal

_MAX_STEPS = 100
_LONGEST_STEP = 5.0  # in any element of ρ
_SCAN_POINTS = 26
# Where a term's columns overlap on the data, its last degrees of freedom need a far larger sd
# than the curvature's diagonal suggests.
_FURTHER = np.arange(1.5, 10, 1.5)
_DIP_DEPTH = 25.0  # a dip further above the best mode than this is not worth a restart
# Laplace evidence understates a mode with a long tail, so this is well below the 1% that counts.
_SMALLEST_SHARE = 1e-3
# Where a likelihood is not log-concave, G + P can near a singularity, and its log determinant draws
# the criterion into a pit that holds no mass. The edf then falls below this, and the start is kept.
_FOLDED = -1.0


@dataclass(frozen=True)
class Mode:
    """A local minimum of the criterion, with its Hessian H and dû/dρ (K, size)."""

    point: Point
    hessian: Floats
    jacobian: Floats

    @property
    def rho(self) -> Floats:
        return self.point.rho

    @property
    def regular(self) -> bool:
        """Whether H is positive definite."""
        return bool((np.linalg.eigvalsh(self.hessian) > 0).all())

    @cached_property
    def scale(self) -> Floats:
        """L with LL' = H⁻¹. No direction is wider than the longest tail of a prior needs."""
        values, vectors = np.linalg.eigh(self.hessian)
        return np.linalg.cholesky((vectors / np.maximum(np.abs(values), 1e-2)) @ vectors.T)

    @property
    def log_evidence(self) -> float:
        return float(np.log(self.scale.diagonal()).sum() - self.point.value)

    def distance(self, rho: Floats) -> Floats:
        """How many posterior sds away ρ lies, along its last axis."""
        return np.linalg.norm((rho - self.rho) @ np.linalg.inv(self.scale).T, axis=-1)


def shares(modes: Sequence[Mode]) -> Floats:
    """Each mode's share of the mass, by the Laplace approximation."""
    return softmax([mode.log_evidence for mode in modes])


def leading(modes: Sequence[Mode]) -> list[Mode]:
    """The distinct modes that hold some mass, heaviest first."""
    distinct: list[Mode] = []
    for mode in sorted(modes, key=lambda mode: -mode.log_evidence):
        if all(other.distance(mode.rho) > 0.3 for other in distinct):
            distinct.append(mode)
    return [
        m for m, share in zip(distinct, shares(distinct), strict=True) if share > _SMALLEST_SHARE
    ]


def minimise(criterion: Criterion, rho: Floats, u: Floats, tolerance: float = 1e-7) -> Mode | None:
    """Newton's method from ρ, until a step is shorter than `tolerance`. None if ρ is infeasible."""
    point = criterion.at(rho, u)
    if point is None:
        return None
    start = point
    for _ in range(_MAX_STEPS):
        if not isinstance(criterion.likelihood, Quadratic) and point.edf().sum() < _FOLDED:
            return Mode(start, *criterion.derivatives(start)[1:])
        gradient, hessian, jacobian = criterion.derivatives(point)
        if not np.isfinite(hessian).all():
            return None
        values, vectors = np.linalg.eigh(hessian)
        step = -vectors @ (gradient @ vectors / np.maximum(np.abs(values), 1e-6))
        length = np.abs(step).max(initial=0)
        if length < tolerance:
            break
        step *= min(1, _LONGEST_STEP / length)
        # Rounding in the criterion can hide a small gain; the gradient still shows the way.
        slack = 1e-10 + 1e-13 * abs(point.value)
        for shrink in 0.25 ** np.arange(6 if -gradient @ step > 1e-6 else 1):
            trial = criterion.at(point.rho + shrink * step, point.latent + shrink * step @ jacobian)
            if trial is not None and trial.value < point.value + slack:
                point = trial
                break
        else:
            break
    return Mode(point, hessian, jacobian)


def initial_rho(criterion: Criterion, information: Floats) -> Floats:
    """A start at which each penalty halves the edf, given the diagonal of the curvature."""
    logs = criterion.hyperprior.logs.copy()
    for k in range(len(criterion.penalty.strengths)):
        turning = _turning_points(criterion, information, k)
        logs[k] = np.clip(np.median(turning), logs[k] - 10, logs[k] + 3)
    return criterion.hyperprior.to_rho(logs)


def _turning_points(criterion: Criterion, information: Floats, k: int) -> Floats:
    """The log sds at which penalty k and the data weigh the same on each of its coordinates."""
    typical, strength = criterion.hyperprior.logs[k], criterion.penalty.strengths[k]
    active = (strength > 0) & (information > 0)
    if not active.any() or any(run.sd == k for run in criterion.penalty.runs):
        return np.array([typical - 4, typical, typical + 2])
    turning = np.log(strength[active] / information[active]) / 2
    return np.clip(turning, typical - 20, typical + 12)


def dips(criterion: Criterion, marginal: Marginal, mode: Mode) -> Iterator[tuple[float, Floats]]:
    """The value and place of every other local minimum along each hyperparameter's whole range.

    Each penalty goes from no edf to all of it. Each length scale crosses its table, with its
    amplitudes chosen afresh. At each point the noise and all sds may also scale together.
    """
    prior, penalty = criterion.hyperprior, criterion.penalty
    logs, information = prior.to_logs(mode.rho), mode.point.expansion.curvature.diagonal()
    scales = np.arange(len(logs)) < criterion.family.stop
    misfit_here = marginal.evaluate(mode.rho[None])[1]
    for k, index in enumerate(prior.free):
        if runs := [run for run in penalty.runs if run.length == index]:
            table = runs[0].correlation
            line = np.linspace(np.log(table.shortest) - 0.5, np.log(table.typical) + 3, 18)
            grid = np.tile(logs, (len(line), 12, 1))
            grid[..., [run.sd for run in runs]] += 0.7 * np.arange(-5, 7)[:, None]
        elif index < len(penalty.strengths):
            ends = np.append(_turning_points(criterion, information, index), prior.logs[index])
            line = np.linspace(ends.min() - 2, ends.max() + 2, _SCAN_POINTS)
            line = np.append(line, line[-1] + _FURTHER)
            grid = np.tile(logs, (len(line), 1, 1))
        else:
            continue
        grid[..., index] = line[:, None]
        rho = prior.to_rho(grid).reshape(-1, len(prior.free))
        values, misfit = marginal.evaluate(rho)
        if marginal.arrays.count:
            shift = np.nan_to_num(np.log(np.maximum(misfit / misfit_here, 1e-12)) / 2)
            moved = rho + np.outer(shift, scales[prior.free] / prior.power)
            better = (there := marginal.values(moved)) < values
            rho[better], values[better] = moved[better], there[better]
        best = values.reshape(grid.shape[:2]).argmin(axis=1) + grid.shape[1] * np.arange(len(line))
        profile = np.concatenate([[np.inf], values[best], [np.inf]])
        lowest = (profile[1:-1] < profile[:-2]) & (profile[1:-1] <= profile[2:])
        for i in best[lowest]:
            if abs(rho[i, k] - mode.rho[k]) * abs(prior.power[k]) > line[1] - line[0]:
                yield float(values[i]), rho[i]


def find_modes(criterion: Criterion, starts: Sequence[Floats]) -> list[Mode]:
    """All modes of a quadratic criterion that hold some mass, heaviest first."""
    assert isinstance(criterion.likelihood, Quadratic)
    centre, marginal = criterion.likelihood.centre, Marginal.from_criterion(criterion)
    known = [mode for rho in starts if (mode := minimise(criterion, rho, centre))]
    scanned: list[Mode] = []
    while known and len(scanned) < 12:
        waiting = [m for m in leading(known) if all(s.distance(m.rho) > 0.3 for s in scanned)]
        if not waiting:
            break
        scanned.append(waiting[0])
        for value, rho in sorted(dips(criterion, marginal, waiting[0]), key=lambda dip: dip[0]):
            promising = value < min(mode.point.value for mode in known) + _DIP_DEPTH
            if promising and (mode := minimise(criterion, rho, centre)):
                known.append(mode)
    return leading(known) if known else []
