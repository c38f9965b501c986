"""The Laplace step for a model with shapes, by Gauss-Newton (Pya and Wood 2015).

The rectifier is replaced by its tangent, which leaves a linear model. That model's mode gives the
direction of each step, in the coefficients and in ρ.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.optimize import nnls
from scipy.special import expit

from gampymc.arrays import Floats
from gampymc.laplace.criterion import Criterion, Point
from gampymc.laplace.modes import Mode, minimise
from gampymc.laplace.solution import NoModeError, Solution
from gampymc.latent.likelihood import Quadratic
from gampymc.latent.model import LatentModel
from gampymc.latent.parts import Part
from gampymc.latent.structure import Structure

_RHO_STEPS, _LATENT_STEPS, _HALVINGS = 6, 30, 12
_FLAT = 0.01  # a rectified difference
_SETTLED = 0.01  # a gain in the log density
_CLOSE_ENOUGH = 0.1  # in ρ, and in the criterion


@dataclass(frozen=True, kw_only=True)
class Tangent(Solution):
    """The linear model that touches one with shapes, the `exact`. They share u, ρ and the prior."""

    exact: Solution

    def log_weights(self, rho: Floats, u: Floats) -> Floats:
        """log of the likelihood with the shapes over this one, at draws (m, K) and (m, size)."""
        phi, shaped = self.criterion.phi(rho), self.exact.structure.rectifier(u)
        return self.likelihood.totals(u, phi) - self.exact.likelihood.totals(shaped, phi)


def linearised(solution: Solution) -> Solution:
    """The linear model that touches one with shapes at its mode. Any other stays as it is."""
    if not solution.structure.shaped:
        return solution
    point = solution.mode.point
    start = min(point.latent, _constrained(solution), key=partial(_cost, solution, point))
    best = _settled(solution, point.rho, start)
    if best is None:
        raise NoModeError("The model has no finite mode with these shapes. Check their directions.")
    for _ in range(_RHO_STEPS):
        point = best.mode.point
        aim = minimise(best.criterion, point.rho, point.latent, _CLOSE_ENOUGH) or best.mode
        # A tangent can go where the rectifier cannot, so it may promise more than a step gives.
        steps = (share * (aim.rho - point.rho) for share in (1, 0.25))
        trials = filter(None, (_settled(solution, point.rho + s, point.latent) for s in steps))
        enough = point.value - _CLOSE_ENOUGH
        if not (better := next((t for t in trials if t.mode.point.value < enough), None)):
            break
        best = better
    return best


def _constrained(solution: Solution) -> Floats:
    """The u that is rectified to the free model's best curves of those shapes.

    A free curve can swing widely over a gap in its input. Rectified, it would keep only the rise,
    and miss every row beyond. The quadratic programme is solved as its dual, by NNLS.
    """
    point, rectifier = solution.mode.point, solution.structure.rectifier
    rows = rectifier.differences
    moves = point.factor.solve(rows.T.toarray())
    sds = np.sqrt(np.diag(covariance := rows @ moves))
    root = np.linalg.cholesky(covariance / np.outer(sds, sds) + 1e-9 * np.eye(len(sds)))
    lacking = np.linalg.solve(root, (_FLAT - rows @ point.latent) / sds)
    u = point.latent + moves @ (nnls(root.T, lacking, maxiter=100 * len(sds))[0] / sds)
    t = rows @ u
    return u + rectifier.sums @ ((own := t.clip(_FLAT)) + np.log(-np.expm1(-own)) - t)


def _settled(solution: Solution, rho: Floats, u: Floats) -> Tangent | None:
    """The tangent model at the mode of u given ρ, or None if there is none."""
    structure, gain = solution.structure, np.inf
    for left in reversed(range(_LATENT_STEPS)):
        model = LatentModel.of(solution.problem, _tangent(structure, u), solution.aliased)
        f = model.likelihood
        f = f.lifted(max(structure.floor, 1e-12 * f.squares)) if isinstance(f, Quadratic) else f
        criterion = Criterion(f, structure.penalty, structure.hyperprior)
        if (point := criterion.at(rho, u, _SETTLED)) is None:
            return None
        if gain < _SETTLED or not left:
            break
        u, gain = _towards(solution, u, point)
    assert point is not None
    _, hessian, jacobian = criterion.derivatives(point)
    promised = point.expansion.value + point.latent @ (point.precision @ point.latent) / 2
    value = point.value - float(promised) + _cost(solution, point, u)
    modes = [Mode(replace(point, latent=u, value=value), hessian, jacobian)]
    linear = model.problem, model.structure, model.design, f, model.aliased, modes
    return Tangent(*linear, widened=solution.widened, exact=replace(solution, modes=modes))


def _towards(solution: Solution, u: Floats, point: Point) -> tuple[Floats, float]:
    """Step to the point, or by halves for as long as that does better. Also gives the gain."""
    cost = partial(_cost, solution, point)
    best, least = u, (before := cost(u))
    for halvings in range(_HALVINGS):
        if (value := cost(trial := u + (point.latent - u) / 2**halvings)) < least:
            best, least = trial, value
        elif best is not u:
            break
    return best, before - least


@np.errstate(all="ignore")
def _cost(solution: Solution, point: Point, u: Floats) -> float:
    """The penalised negative log-likelihood with the shapes, at the point's ρ."""
    phi = solution.criterion.phi(point.rho)
    value = solution.likelihood.expand(solution.structure.rectifier(u), phi).value
    return float(np.nan_to_num(value + u @ (point.precision @ u) / 2, nan=np.inf))


def _tangent(structure: Structure, u: Floats) -> Structure:
    rectifier = structure.rectifier
    lost = sparse.diags_array(expit(-rectifier.differences @ u))
    change = -rectifier.sums @ lost @ rectifier.differences
    shift = rectifier(u) - u - change @ u
    spans = zip(structure.parts, structure.latent_spans.values(), strict=True)
    parts = (_moved(part, change[span, span], shift[span]) for part, span in spans)
    return replace(structure, parts=tuple(parts))


def _moved(part: Part, change: sparse.csr_array, shift: Floats) -> Part:
    """The part in which u + change @ u + shift stands for u."""
    prior = part.shrinkage
    if part.cone is None or prior.root is None:
        return part
    root = prior.root + prior.root @ change
    prior = replace(prior, mean=part.coefficients(shift), root=root)
    return replace(part, shrinkage=prior, cone=None)
