"""The Laplace step for a model with shapes, in which each rectifier is replaced by a line.

The line has the rectifier's mean and its rms slope under the Laplace approximation itself, and the
two are found in turn (posterior linearisation; García-Fernández and others 2015).
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import expit, roots_hermitenorm

from gampymc.arrays import Floats
from gampymc.laplace.criterion import Point
from gampymc.laplace.solution import Solution, solve_model
from gampymc.latent.model import LatentModel
from gampymc.latent.structure import Part, Structure

_ROUNDS = 6
_FLOOR = 0
_NODES, _WEIGHTS = roots_hermitenorm(21)


def linearised(solution: Solution) -> Solution:
    """The linear model that stands in for one with shapes, at its mode. Any other is as it was."""
    structure, problem, aliased = solution.structure, solution.problem, solution.aliased
    if not structure.shaped:
        return solution
    for _ in range(_ROUNDS):
        linear = _about(structure, solution.mode.point)
        solution = solve_model(LatentModel.of(problem, linear, aliased))
    last = _about(structure, solution.mode.point)  # in which the mode itself has the shapes
    return replace(solution, structure=last, modes=[solution.mode])


def _about(structure: Structure, point: Point) -> Structure:
    rectifier = structure.rectifier
    t = rectifier.differences @ point.latent
    spread = np.sqrt(point.factor.variances(rectifier.differences))
    nodes, weights = t[:, None] + spread[:, None] * _NODES, _WEIGHTS / _WEIGHTS.sum()
    mean, slope = np.logaddexp(0, nodes) @ weights, np.sqrt(expit(nodes) ** 2 @ weights)
    slope = np.maximum(slope, _FLOOR)
    change = rectifier.sums @ sparse.diags_array(slope - 1) @ rectifier.differences
    shift = rectifier.sums @ (mean - slope * t)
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
