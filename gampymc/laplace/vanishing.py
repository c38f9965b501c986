"""A modelled dispersion that vanishes at the mode, because the mean can pass through every row.

Its coefficients are maximised together with the mean's, so they see only the residuals, and not
how much of the noise the mean has taken up. A rough process, a map or slopes in small groups can
take all of it. That mode holds no mass, and says nothing of where the posterior is.

The search is then made with a higher `Family.floor`, which stands for the posterior variance of the
mean, as in an EM step. The dispersion is then near its restricted maximum likelihood (Smyth 2002,
An efficient algorithm for REML in heteroscedastic regression). The posterior has the true floor.
"""

from dataclasses import replace

import numpy as np

from gampymc.laplace.solution import Solution, solve_model
from gampymc.latent.likelihood import RowLikelihood
from gampymc.latent.problem import Problem
from gampymc.linalg.design import Block

_NEARLY_ALL = 0.95  # the mean's edf a row
_STEPS, _SETTLED = 8, 0.15  # in the log of the floor


def has_vanished(solution: Solution) -> bool:
    rows = solution.likelihood
    modelled = isinstance(rows, RowLikelihood) and rows.floor and rows.modelled[0]
    return bool(modelled and _leverage(solution) > _NEARLY_ALL)


def lifted(solution: Solution) -> Problem:
    """The problem with a floor that is the same share of the noise as the mean takes up.

    Each step equates the two shares' odds (MacKay 1992, Bayesian interpolation).
    """
    problem, first = solution.problem, solution.structure.family.parameters[0]
    floor = 0.25 / problem.family.precision(np.log(problem.start.values[first.name]))
    for _ in range(_STEPS):
        solution = solve_model(with_floor(solution, floor))
        shares = np.clip([_leverage(solution), _floor_share(solution)], 0.01, _NEARLY_ALL)
        step = -np.diff(np.log(shares / (1 - shares))).item()
        floor *= np.exp(step)
        if abs(step) < _SETTLED:
            break
    return with_floor(solution, floor).problem


def with_floor(solution: Solution, floor: float) -> Solution:
    """Under another floor, with the first mode left where it is."""
    problem, rows = solution.problem, solution.criterion.rows
    return replace(
        solution,
        problem=replace(problem, start=replace(problem.start, floor=floor)),
        structure=replace(solution.structure, floor=floor * solution.design.n_rows),
        likelihood=replace(rows, floor=floor),
        modes=solution.modes[:1],
    )


def _leverage(solution: Solution) -> float:
    """The mean's edf a row."""
    parts, edf = solution.structure.parts, solution.mode.point.edf()
    own = np.repeat([part.predictor == "mu" for part in parts], [part.size for part in parts])
    return float(edf[own].sum() / solution.design.n_rows)


def _floor_share(solution: Solution) -> float:
    """The floor over each row's variance, on average."""
    design, rows = solution.design, solution.criterion.rows
    coefficients = design.lift(solution.mode.point.latent)

    def sums(block: Block) -> tuple[float]:
        return (rows.family.precision(block.predictors(coefficients)[1]).sum(),)

    return rows.floor * design.sum(sums)[0] / design.n_rows
