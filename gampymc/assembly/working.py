"""Working residuals at the mode, and the tests of size that are made on them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from gampymc.arrays import Floats
from gampymc.assembly.problem import Batch
from gampymc.assembly.solution import Solution
from gampymc.design import Block
from gampymc.formula.sizing import SizeTest
from gampymc.laplace.likelihood import RowLikelihood


def working_values(score: Floats, curvature: Floats, *, of_mean: bool) -> tuple[Floats, Floats]:
    """One predictor's (n,) working residuals and weights, from each row's score and curvature."""
    trusted = of_mean and not _misleading(score, curvature)
    return _working(score, curvature if trusted else np.full(len(score), np.mean(score**2)))


def tally(solution: Solution, tests: Sequence[tuple[int, SizeTest]]) -> tuple[Any, ...]:
    """The totals of each test on the `working_values` of its predictor, in one pass or two."""
    criterion, design, point = solution.criterion, solution.design, solution.mode.point
    rows = criterion.likelihood if isinstance(criterion.likelihood, RowLikelihood) else None
    coefficients = design.lift(point.latent)
    phi = criterion.phi(point.rho)

    def sums(flat: dict[int, float], batch: Batch, span: slice, block: Block) -> tuple[Any, ...]:
        eta, response, table = (
            block.predictors(coefficients),
            block.response,
            batch.table.take(span),
        )
        doubts, squares = 0, np.zeros(1)
        if rows is None:
            values = [(response.y - eta[0], response.weights * np.exp(-2 * phi))]
        else:
            _, first, second = rows.tensors(response, eta, phi, 2)
            scores = -first[: len(eta)]
            doubts, squares = _misleading(scores[0], second[0, 0]), np.vecdot(scores, scores)
            values = [
                _working(score, np.full(len(score), flat[d]) if d in flat else second[d, d])
                for d, score in enumerate(scores)
            ]
        return doubts, squares, tuple(test.tally(table, *values[d]) for d, test in tests)

    doubts, squares, totals = design.sum_beside(partial(sums, {}))
    flat = {d: squares[d] / design.n_rows for d, _ in tests if d or doubts}
    return design.sum_beside(partial(sums, flat))[-1] if flat else totals


def _misleading(score: Floats, curvature: Floats) -> int:
    """How many curvatures are negative, or nil beside their score: no guide to its variance."""
    return int(np.count_nonzero(curvature < 1e-12 * score**2))


def _working(score: Floats, curvature: Floats) -> tuple[Floats, Floats]:
    weights = np.maximum(curvature, 1e-200)
    return score / weights, weights
