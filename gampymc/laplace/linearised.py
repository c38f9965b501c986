"""The Laplace step for a model with shapes, by Gauss-Newton (Pya and Wood 2015).

The rectifier is replaced by its tangent, which leaves a linear model. That model's mode gives ρ,
and a direction in which to move the point of the tangent.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import expit

from gampymc.arrays import Floats
from gampymc.laplace.criterion import Criterion, Point
from gampymc.laplace.modes import minimise
from gampymc.laplace.solution import Solution
from gampymc.latent.likelihood import Quadratic
from gampymc.latent.model import LatentModel
from gampymc.latent.structure import Part, Structure

_MOST_ROUNDS, _HALVINGS = 40, 12
_SETTLED = 0.01  # a gain in the log density
_RHO_TOLERANCE = 0.1


def linearised(solution: Solution) -> Solution:
    """The linear model that touches one with shapes at its mode. Any other stays as it is."""
    structure, mode = solution.structure, solution.mode
    if not structure.shaped:
        return solution
    u, gain = mode.point.latent, np.inf
    for turn in range(_MOST_ROUNDS):
        model = LatentModel.of(solution.problem, _tangent(structure, u), solution.aliased)
        f = model.likelihood
        f = f.lifted(max(structure.floor, 1e-12 * f.squares)) if isinstance(f, Quadratic) else f
        criterion = Criterion(f, structure.penalty, structure.hyperprior)
        mode = minimise(criterion, mode.rho, u, _RHO_TOLERANCE) or mode
        if gain < _SETTLED or turn == _MOST_ROUNDS - 1:
            break
        u, gain = _towards(solution, u, mode.point)
    modes = [replace(mode, point=replace(mode.point, latent=u))]
    return Solution(model.problem, model.structure, model.design, f, model.aliased, modes)


@np.errstate(all="ignore")
def _towards(solution: Solution, u: Floats, point: Point) -> tuple[Floats, float]:
    """Step to the point, or by halves for as long as that does better. Also gives the gain."""
    phi = solution.criterion.phi(point.rho)

    def cost(at: Floats) -> float:
        value = solution.likelihood.expand(solution.structure.rectifier(at), phi).value
        return float(np.nan_to_num(value + at @ (point.precision @ at) / 2, nan=np.inf))

    best, least = u, (before := cost(u))
    for halvings in range(_HALVINGS):
        if (value := cost(trial := u + (point.latent - u) / 2**halvings)) < least:
            best, least = trial, value
        elif best is not u:
            break
    return best, before - least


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
