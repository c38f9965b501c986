"""Shorter stretches of time for a cox model whose hazards change fast.

The likelihood holds each hazard constant within a stretch. What that leaves out is taken for a
change in who is at risk, which biases the effects by about the square of the hazard's change.
Strong effects are the worst: they spread the events over a vast range of the baseline hazard.
"""

from dataclasses import replace

import numpy as np

from gampymc.families.cox import Cox
from gampymc.laplace.solution import Solution, solve_terms
from gampymc.latent.problem import batch_of

_CHANGE = 0.2  # of a log hazard within a new stretch
_TOLERATED = 0.3  # the rms over the events of that change within their stretches
_MOST_STRETCHES, _MOST_CELLS = 200, 10**7  # the second is for rows times stretches
_ROWS, _TIMES = 16, 400  # at which the hazard is read


def with_short_stretches(solution: Solution) -> Solution:
    """The solution as it is, or solved again with time cut where the fitted hazards change."""
    problem = solution.problem
    if not isinstance(family := problem.family, Cox):
        return solution
    sample, edges = problem.given.sample, np.array(family.edges)
    times = family.possible_cuts(sample.response, _TIMES)
    rows = np.linspace(0, len(sample) - 1, _ROWS).astype(int).repeat(len(times))
    table = family.with_time(sample.table.take(rows), np.tile(times, _ROWS))
    batch = batch_of(problem.specification, table, sample.response.take(rows))
    block = solution.design.evaluate(batch, slice(None))
    logs = block.predictors(solution.design.lift(solution.mode.point.latent)).reshape(_ROWS, -1)
    changes, stretches = np.abs(np.diff(logs)).mean(axis=0), family.stretch_of(times[1:])
    room = min(_MOST_STRETCHES, _MOST_CELLS // problem.given.n_rows) - len(edges)
    squares = np.bincount(stretches, changes)[stretches] ** 2
    if room <= 0 or squares.sum() <= len(squares) * _TOLERATED**2:
        return solution
    steps = changes.cumsum() // max(_CHANGE, changes.sum() / room)
    edges = np.union1d(edges, times[1:][np.diff(steps, prepend=0) > 0])
    if len(edges) == len(family.edges):  # Tied events cannot be parted.
        return solution
    finer = problem.recut(replace(family, edges=tuple(edges.tolist())))
    return solve_terms(finer, solution.structure.terms)
