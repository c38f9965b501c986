"""Shorter stretches of time for a cox model with strong effects and a hazard that changes fast.

The likelihood holds each hazard constant within a stretch. What that leaves out is taken for a
change in who is at risk, which is the faster the more the rows' hazards differ. So the effects'
relative bias grows with the product of the two.
"""

from dataclasses import replace

import numpy as np

from gampymc.arrays import Floats
from gampymc.families.cox import Cox
from gampymc.laplace.solution import Solution, solve_terms
from gampymc.latent.problem import batch_of

_CHANGE = 0.2  # of a log hazard within a new stretch
_TOLERATED = 0.4  # for that product, which leaves a bias of about 1%
_MOST_STRETCHES, _MOST_CELLS = 200, 10**7  # the second is for rows times stretches
_TIMES, _FEW_ROWS, _MANY_ROWS = 400, 16, 10_000  # at which the hazard is read


def with_short_stretches(solution: Solution) -> Solution:
    """The solution as it is, or solved again with time cut where the fitted hazards change."""
    problem = solution.problem
    if not isinstance(family := problem.family, Cox):
        return solution
    times = family.possible_cuts(problem.response, _TIMES)
    changes = np.abs(np.diff(_log_hazards(solution, family, _FEW_ROWS, times))).mean(axis=0)
    spread = _log_hazards(solution, family, _MANY_ROWS, times[[len(times) // 2]]).std()
    stretches = family.stretch_of(times[1:])
    products = spread * np.bincount(stretches, changes)[stretches]
    room = min(_MOST_STRETCHES, _MOST_CELLS // problem.given.n_rows) - len(family.edges)
    if room <= 0 or products @ products <= len(products) * _TOLERATED**2:
        return solution
    steps = changes.cumsum() // max(_CHANGE, changes.sum() / room)
    edges = np.union1d(family.edges, times[1:][np.diff(steps, prepend=0) > 0])
    if len(edges) == len(family.edges):  # Tied events cannot be parted.
        return solution
    finer = problem.recut(replace(family, edges=tuple(edges.tolist())))
    return solve_terms(finer, solution.structure.terms)


def _log_hazards(solution: Solution, family: Cox, most: int, times: Floats) -> Floats:
    """(rows, times), at the mode, for at `most` so many of the rows."""
    sample, design = solution.problem.given.sample, solution.design
    count = min(most, len(sample))
    rows = np.linspace(0, len(sample) - 1, count).round().astype(int).repeat(len(times))
    table = family.with_time(sample.table.take(rows), np.tile(times, count))
    batch = batch_of(solution.problem.specification, table, sample.response.take(rows))
    logs = design.evaluate(batch, slice(None)).predictors(design.lift(solution.mode.point.latent))
    return logs.reshape(count, -1)
