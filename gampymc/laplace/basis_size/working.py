"""Working residuals at the mode, and the tests that are made on them."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from gampymc.arrays import Floats
from gampymc.data.table import Table
from gampymc.families.start import Batch
from gampymc.laplace.solution import Solution
from gampymc.latent.likelihood import RowLikelihood
from gampymc.latent.serial import SerialQuadratic
from gampymc.linalg.design import Block


class Test(Protocol):
    def tally(self, table: Table, residuals: Floats, weights: Floats) -> tuple[Floats, ...]:
        """Sums over some rows, given their (n,) working residuals and weights."""


class Question(NamedTuple):
    """A test, on the working residuals of one predictor.

    With the `span` of the term's coordinates, rows are also counted whose leverage on it, times
    their squared studentised residual, passes the `limit`. That product is about the row's part in
    the term's penalty, which at ρ̂ sums to its edf.
    """

    test: Test
    predictor: int
    span: slice | None
    limit: float


def working_values(score: Floats, curvature: Floats, *, of_mean: bool) -> tuple[Floats, Floats]:
    """One predictor's (n,) working residuals and weights, from each row's score and curvature."""
    trusted = of_mean and not _misleading(score, curvature)
    return _working(score, curvature if trusted else np.full(len(score), np.mean(score**2)))


def tally(solution: Solution, questions: Sequence[Question]) -> tuple[Any, ...]:
    """Each test's totals, and its count of influential rows, in one pass or two."""
    criterion, design, point = solution.criterion, solution.design, solution.mode.point
    rows = criterion.likelihood if isinstance(criterion.likelihood, RowLikelihood) else None
    if isinstance(serial := criterion.likelihood, SerialQuadratic):
        value = solution.structure.values(point.rho)[serial.series.errors.name]
        design = serial.series.whitened(design, value[0])
    coefficients = design.lift(point.latent)
    phi, inverse = criterion.phi(point.rho), point.factor.inverse
    own = {
        q.span.start: design.lift_covariance(inverse.within(q.span)) for q in questions if q.span
    }
    whole = design.lift_covariance(inverse) if own else inverse

    def sums(flat: dict[int, float], batch: Batch, span: slice, block: Block) -> tuple[Any, ...]:
        eta, response, table = (
            block.predictors(coefficients),
            block.response,
            batch.table.take(span),
        )
        doubts, squares = 0, np.zeros(1)
        if rows is None:
            values = [(response.y - eta[0], response.weights * np.exp(-2 * phi[0]))]
        else:
            _, first, second = rows.tensors(response, eta, phi, 2)
            scores = -first[: len(eta)]
            doubts, squares = _misleading(scores[0], second[0, 0]), np.vecdot(scores, scores)
            values = [
                _working(score, np.full(len(score), flat[d]) if d in flat else second[d, d])
                for d, score in enumerate(scores)
            ]
        variance = block.matrix.leverage(whole) if own else np.empty(0)

        def influential(_: Test, d: int, span: slice | None, limit: float) -> int:
            if span is None:
                return 0
            (residuals, weights), total = values[d], variance[d, d]
            leverage = weights * np.minimum(block.matrix.leverage(own[span.start])[d, d], total)
            spare = np.maximum(1 - weights * total, 1e-6)
            return int(np.count_nonzero(leverage * weights * residuals**2 / spare > limit))

        answers = ((q.test.tally(table, *values[q.predictor]), influential(*q)) for q in questions)
        return doubts, squares, tuple(answers)

    doubts, squares, totals = design.sum_beside(partial(sums, {}))
    flat = {d: squares[d] / design.n_rows for _, d, _, _ in questions if d or doubts}
    return design.sum_beside(partial(sums, flat))[-1] if flat else totals


def _misleading(score: Floats, curvature: Floats) -> int:
    """How many curvatures are negative, or nil beside their score: no guide to its variance."""
    return int(np.count_nonzero(curvature < 1e-12 * score**2))


def _working(score: Floats, curvature: Floats) -> tuple[Floats, Floats]:
    weights = np.maximum(curvature, 1e-200)
    return score / weights, weights
