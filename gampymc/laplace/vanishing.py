"""A modelled dispersion that vanishes at the mode, because the mean can pass through every row.

Its coefficients are maximised together with the mean's, so they see only the residuals, and not
how much of the noise the mean has taken up. A rough process, a map or slopes in small groups can
take all of it. That mode holds no mass, and says nothing of where the posterior is.

The search is then made with a higher `Family.floor`, which stands for the posterior variance of the
mean, as in an EM step. The dispersion is then near its restricted maximum likelihood (Smyth 2002,
An efficient algorithm for REML in heteroscedastic regression). The posterior has the true floor.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from gampymc.laplace.solution import NoModeError, Solution
from gampymc.latent.problem import Problem
from gampymc.linalg.design import Block

_NEARLY_ALL = 0.95  # the mean's edf a row
_STEPS, _SETTLED = 8, 0.15  # in the log of the floor


def with_some_noise(problem: Problem, solve: Callable[[Problem], Solution]) -> Solution:
    """Solve, under a higher floor if the noise vanishes, or takes the search down with it."""
    first = next(iter(problem.family.parameters), None)
    if not (problem.start.floor and first and first.name in problem.specification.predictors):
        return solve(problem)
    with suppress(NoModeError):
        if _leverage(solution := solve(problem)) <= _NEARLY_ALL:
            return solution
    return _lifted(problem, solve, problem.start.values[first.name])


def _lifted(problem: Problem, solve: Callable[[Problem], Solution], dispersion: float) -> Solution:
    """Under a floor that is the same share of the noise as the mean takes up.

    Each step equates the two shares' odds (MacKay 1992, Bayesian interpolation).
    """
    floor = 0.25 / problem.family.precision(np.log(dispersion))
    for _ in range(_STEPS):
        solution = solve(_floored(problem, floor))
        shares = np.clip([_leverage(solution), _floor_share(solution)], 0.01, _NEARLY_ALL)
        step = -np.diff(np.log(shares / (1 - shares))).item()
        floor *= np.exp(step)
        if abs(step) < _SETTLED:
            break
    return solution


def _floored(problem: Problem, floor: float) -> Problem:
    return replace(problem, start=replace(problem.start, floor=floor))


def with_floor(solution: Solution, floor: float) -> Solution:
    """Under another floor, with the first mode left where it is."""
    return replace(
        solution,
        problem=_floored(solution.problem, floor),
        structure=replace(solution.structure, floor=floor * solution.design.n_rows),
        likelihood=replace(solution.criterion.rows, floor=floor),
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
