"""A Gaussian likelihood from its sums: as many rows as coefficients, and nothing to compile."""

from typing import Any

import numpy as np
from numba import carray, cfunc

from gampymc.backend.likelihood import CompiledLikelihood
from gampymc.backend.pointers import CALLEE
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
    places = len(values), solution.criterion.family.start, len(structure.hyperprior.logs)
    data = np.array([*places, rest, f.count], float)
    return CompiledLikelihood(_gaussian, data, (-(u @ columns + residuals), columns))


@cfunc(CALLEE, cache=True, error_model="numpy")
@stamped
def _gaussian(inputs: Any, data: Any, gradient: Any) -> float:
    """The inputs are the rows' residuals, then the logs of the hyperparameters."""
    rows, sigma, logs = int(data[0]), int(data[1]), int(data[2])
    squares, count, log_sigma = data[3], data[4], inputs[rows + sigma]
    precision = np.exp(-2 * log_sigma)
    for i in range(rows):
        squares += inputs[i] ** 2
        gradient[i] = -precision * inputs[i]
    carray(gradient, rows + logs)[rows:] = 0.0
    gradient[rows + sigma] = precision * squares - count
    return -precision * squares / 2 - count * log_sigma
