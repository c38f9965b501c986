"""Interpolation of exact values by a Gaussian process, with one length scale for each input.

What the profiles miss mostly depends on a few hyperparameters, such as the sds and the correlation
of one factor's effects. The lengths find those, so that a few hundred values are enough. See
Rasmussen and Williams (2006), Gaussian Processes for Machine Learning, sections 5.1 and 5.4.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from gampymc.arrays import Floats, Integers

_LOG_RELEVANCE, _LOG_NUGGET = (-5.0, 1.5), (-12.0, 0.0)  # their bounds
_MOST_STEPS = 15


@dataclass(frozen=True)
class Kriging:
    """The correlation exp(−½ |relevance · (x − x')|²), with a `nugget` added at each node."""

    relevance: Floats
    nugget: float

    @classmethod
    def fit(cls, nodes: Floats, values: Floats) -> Self:
        """By the marginal likelihood of `values` (m,) at `nodes` (m, K)."""

        def cost(logs: Floats) -> tuple[float, Floats]:
            own = cls(np.exp(logs[:-1]), np.exp(logs[-1]))
            lower, z = own._factor(nodes), nodes * own.relevance
            inverse = cho_solve((lower, True), np.eye(len(nodes)))
            weights = inverse @ values
            variance = values @ weights / len(nodes) + 1e-200
            by_matrix = (inverse - np.outer(weights, weights) / variance) / len(nodes)
            by_logs = by_matrix * own._correlation(nodes, nodes)
            by_relevance = np.vecdot(z.T, (by_logs @ z).T) - by_logs.sum(axis=0) @ z**2
            value = np.log(variance) / 2 + np.log(lower.diagonal()).mean()
            return value, np.append(by_relevance, own.nugget * by_matrix.trace() / 2)

        bounds = [*[_LOG_RELEVANCE] * nodes.shape[1], _LOG_NUGGET]
        start = np.append(np.zeros(nodes.shape[1]), np.mean(_LOG_NUGGET))
        logs = minimize(cost, start, jac=True, bounds=bounds, options={"maxfun": _MOST_STEPS}).x
        return cls(np.exp(logs[:-1]), np.exp(logs[-1]))

    def _correlation(self, left: Floats, right: Floats) -> Floats:
        return np.exp(-cdist(left * self.relevance, right * self.relevance, "sqeuclidean") / 2)

    def _factor(self, nodes: Floats) -> Floats:
        matrix = self._correlation(nodes, nodes) + self.nugget * np.eye(len(nodes))
        return np.linalg.cholesky(matrix)

    def weights(self, nodes: Floats, values: Floats) -> Floats:
        """The mean at x is the sum of these times the nodes' correlations with x."""
        return cho_solve((self._factor(nodes), True), values)

    def least_known(self, nodes: Floats, candidates: Floats, count: int) -> Integers:
        """The `candidates` with the largest variance, each given the nodes and those before it."""
        known = solve_triangular(
            self._factor(nodes), self._correlation(nodes, candidates), lower=True
        )
        rows = np.vstack([known, np.zeros((count, len(candidates)))])
        variances, chosen = 1 - np.vecdot(known.T, known.T), []
        for row in rows[len(nodes) :]:
            chosen.append(i := int(variances.argmax()))
            covariances = self._correlation(candidates[[i]], candidates)[0] - rows[:, i] @ rows
            row[:] = covariances / np.sqrt(variances[i] + self.nugget)
            variances -= row**2
        return np.unique(chosen)
