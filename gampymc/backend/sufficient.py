"""A Gaussian likelihood from its sums: as many rows as coefficients, and nothing to compile."""

from typing import Any

import numpy as np

from gampymc.backend.likelihood import CompiledLikelihood
from gampymc.jit import stamped
from gampymc.laplace.solution import Solution
from gampymc.latent.likelihood import Quadratic

_ALWAYS, _ROW_WORK = 200, 30  # coefficients; and what a row costs, in entries of a dense matrix


def sufficient_likelihood(solution: Solution) -> CompiledLikelihood | None:
    """The likelihood of a root of the Gram matrix, if there is one and it saves work."""
    f, design, structure = solution.likelihood, solution.design, solution.structure
    if type(f) is not Quadratic or structure.non_normal:
        return None
    if design.size**2 > max(_ALWAYS**2, _ROW_WORK * design.n_rows):
        return None
    u, gram = structure.rectifier(solution.mode.point.latent), f.gram.to_sparse().toarray()
    scale = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    values, vectors = np.linalg.eigh(gram / scale / scale[:, None])
    seen = values > 1e-13 * values[-1]
    values, vectors = np.sqrt(values[seen]), vectors[:, seen]
    residuals = (f.score - gram @ (u - f.centre)) / scale @ vectors / values
    columns = scale[:, None] * vectors * values
    rest = max(f.residual_squares(u) - residuals @ residuals, structure.floor)
    data = np.array([solution.criterion.family.start, rest, f.count], float)
    return CompiledLikelihood(_gaussian, data, (-(u @ columns + residuals), columns))


@stamped
def _gaussian(own: Any, x: Any, by: Any) -> float:
    """Each row's predictor is its residual."""
    rows, logs, _, data = own[0]
    log_sigma, squares, count = logs[0] + int(data[0]), data[1], data[2]
    precision = np.exp(-2 * x[log_sigma])
    for i in range(rows[0], rows[1]):
        squares += x[i] * x[i]
    for i in range(rows[0], rows[1]):
        by[i] -= precision * x[i]
    by[log_sigma] += precision * squares - count
    return -precision * squares / 2 - count * x[log_sigma]
