"""The modes of π(ρ | y): Newton's method, started again wherever a scan finds a dip."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpotrf
from scipy.special import softmax

from gampymc.arrays import Floats
from gampymc.laplace.criterion import Criterion, Point
from gampymc.laplace.marginal import Marginal
from gampymc.laplace.scan import dips
from gampymc.latent.likelihood import Quadratic

_MAX_STEPS = 100
_TRIAL_STEPS = 20  # a trial whose coefficients need more to settle has gone too far
_LONGEST_STEP = 5.0  # in any element of ρ
_TOLERANCE, _LOOSEST = 1e-7, 1e-3  # in ρ
_DEAR = 5e8  # the work of a value, from which the loosest serves
_FLATTEST = 1e-2  # curvature of a mode
_SAME_MODE = 0.3  # posterior sds: far beyond a search's error, and too near for a valley between
_DIP_DEPTH = 25.0  # a dip further above the best mode than this is not worth a restart
# Laplace evidence understates a mode with a long tail, so this is well below the 1% that counts.
_SMALLEST_SHARE = 1e-3
# Where a likelihood is not log-concave, G + P can near a singularity, and its log determinant draws
# the criterion into a pit that holds no mass. The edf then falls below this, and the point
# that came nearest to being a mode is kept.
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
        return _exceeds(self.hessian, 0.0)

    @cached_property
    def _whitener(self) -> Floats:
        """The inverse of `scale`."""
        hessian = self.hessian
        if not _exceeds(hessian, _FLATTEST):
            values, vectors = np.linalg.eigh(hessian)
            hessian = (vectors * np.maximum(np.abs(values), _FLATTEST)) @ vectors.T
        return np.flip(np.linalg.cholesky(np.flip(hessian))).T.copy()

    @cached_property
    def scale(self) -> Floats:
        """L with LL' = H⁻¹. No direction is wider than the longest tail of a prior needs."""
        return np.tril(np.linalg.inv(self._whitener))

    @property
    def sds(self) -> Floats:
        """Of each element of ρ, by the Laplace approximation."""
        return np.linalg.norm(self.scale, axis=1)

    @property
    def log_evidence(self) -> float:
        return float(-np.log(self._whitener.diagonal()).sum() - self.point.value)

    def distance(self, rho: Floats) -> Floats:
        """How many posterior sds away ρ lies, along its last axis."""
        return np.linalg.norm((rho - self.rho) @ self._whitener.T, axis=-1)

    def is_at(self, rho: Floats) -> bool:
        return bool(self.distance(rho) <= _SAME_MODE)

    def repeats(self, other: "Mode") -> bool:
        """Whether `other` is this mode again. At one ρ, u too may have several modes."""
        point, step = self.point, other.rho - self.rho
        move = other.point.latent - point.latent - step @ self.jacobian
        apart = move @ (point.posterior_precision @ move)
        return bool(self.is_at(other.rho) and apart <= 1)


def shares(modes: Sequence[Mode]) -> Floats:
    """Each mode's share of the mass, by the Laplace approximation."""
    return softmax([mode.log_evidence for mode in modes])


def leading(modes: Sequence[Mode]) -> list[Mode]:
    """The distinct modes that hold some mass, heaviest first."""
    distinct: list[Mode] = []
    for mode in sorted(modes, key=lambda mode: -mode.log_evidence):
        if not any(other.repeats(mode) for other in distinct):
            distinct.append(mode)
    return [
        m for m, share in zip(distinct, shares(distinct), strict=True) if share > _SMALLEST_SHARE
    ]


def _exceeds(hessian: Floats, least: float) -> bool:
    """Whether all its eigenvalues do. This takes a tenth of the time of finding them."""
    return not dpotrf(hessian - least * np.eye(len(hessian)))[1] if len(hessian) else True


def downhill(gradient: Floats, hessian: Floats) -> Floats:
    """Newton's step, turned round along any direction of negative curvature."""
    if _exceeds(hessian, 1e-6):
        return -np.linalg.solve(hessian, gradient)
    values, vectors = np.linalg.eigh(hessian)
    return -vectors @ (gradient @ vectors / np.maximum(np.abs(values), 1e-6))


def minimise(
    criterion: Criterion, rho: Floats, u: Floats, tolerance: float = _TOLERANCE
) -> Mode | None:
    """Newton's method from ρ, until a step is shorter than `tolerance`. None if ρ is infeasible."""
    point = criterion.at(rho, u, tolerance / 3)
    if point is None:
        return None
    least, steadiest, by_rows = np.inf, None, not isinstance(criterion.likelihood, Quadratic)
    for _ in range(_MAX_STEPS):
        if steadiest and by_rows and point.edf().sum() < _FOLDED:
            return steadiest
        gradient, hessian, jacobian = criterion.derivatives(point)
        if not np.isfinite(hessian).all():
            return None
        step = downhill(gradient, hessian)
        length, gain = np.abs(step).max(initial=0), float(-gradient @ step)
        if gain < least:
            least, steadiest = gain, Mode(point, hessian, jacobian)
        if length < tolerance and gain < 1e-3:  # a dispersion may be known more closely
            break
        step *= min(1, _LONGEST_STEP / length)
        # Rounding in the criterion can hide a small gain; the gradient still shows the way.
        slack = 1e-10 + 1e-13 * abs(point.value) + tolerance / 100
        for shrink in 0.25 ** np.arange(6 if -gradient @ step > 1e-6 else 1):
            u = point.latent + shrink * step @ jacobian
            trial = criterion.at(point.rho + shrink * step, u, tolerance / 3, _TRIAL_STEPS)
            if trial is not None and trial.value < point.value + slack:
                point = trial
                break
        else:
            break
    return Mode(point, hessian, jacobian)


def find_modes(
    criterion: Criterion, starts: Sequence[Floats], found: Sequence[Mode] = ()
) -> list[Mode]:
    """All modes of a quadratic criterion that hold some mass, heaviest first."""
    centre, marginal = criterion.sums.centre, Marginal.from_criterion(criterion)
    known = list(found)
    tolerance = float(np.clip(_LOOSEST * (marginal.work / _DEAR) ** 2, _TOLERANCE, _LOOSEST))

    def search(start: Floats) -> None:
        rho = marginal.descend(start, tolerance)
        new = not any(mode.is_at(rho) for mode in known)
        if new and (mode := minimise(criterion, rho, centre, tolerance)):
            known.append(mode)

    for rho in starts:
        search(rho)
    scanned: list[Mode] = []
    while known and len(scanned) < 12:
        waiting = [m for m in leading(known) if not any(s.is_at(m.rho) for s in scanned)]
        if not waiting:
            break
        scanned.append(waiting[0])
        for value, rho in dips(criterion, marginal, waiting[0].point):
            if value < min(mode.point.value for mode in known) + _DIP_DEPTH:
                search(rho)
    return leading(known) if known else []
