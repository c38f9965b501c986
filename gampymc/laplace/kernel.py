"""The criterion of a `Quadratic` likelihood, compiled: values, gradients and draws of u given ρ.

`Criterion` brings any other likelihood to this form, and adds the Hessian.
"""

import math
from typing import NamedTuple

import numpy as np

from gampymc.arrays import Floats, Integers
from gampymc.jit import kernel, separate
from gampymc.latent import penalty
from gampymc.latent.hyperprior import Hyperprior, unpack
from gampymc.latent.lag_weights import Nodes, lag_weights
from gampymc.linalg import packed, solver


class Serial(NamedTuple):
    """What a `SerialQuadratic` adds to a `Quadratic`."""

    nodes: Nodes
    pairs: Floats


class Arrays(NamedTuple):
    """A `Quadratic` and a `Penalty`, for compiled code.

    A part that a model lacks is None, and is passed on as an argument of its own: only then does
    Numba leave out the code for it.
    """

    gram: solver.Storage
    centre: Floats
    score: Floats
    squares: float
    count: float  # type: ignore[assignment]
    penalty: penalty.PenaltyArrays
    couplings: penalty.Couplings | None
    serial: Serial | None


class Solved(NamedTuple):
    """The posterior of u at one ρ.

    Attributes
    ----------
    misfit : float
        τ times the residual sum of squares.
    shrinkage : float
        û'Pû.
    factor
        The Cholesky factor of τG + P.
    """

    value: float
    misfit: float
    shrinkage: float
    mean: Floats
    precision: penalty.Precision
    factor: solver.Storage


@kernel
def _sums(
    a: Arrays, serial: Serial | None, logs: Floats, order: int
) -> tuple[solver.Storage, Floats, float, float]:
    """The gram, score, squares and log determinant at the errors' correlation, or derivatives."""
    if serial is None:
        return a.gram, a.score, a.squares, 0.0
    weights, determinant = lag_weights(serial.nodes, logs[len(a.penalty.strengths) + 1])
    total = weights[order] @ serial.pairs
    squares = total[-1] + weights[order, 0] * a.squares
    return (
        packed.as_storage(total, a.gram),
        total[-1 - len(a.score) : -1],
        squares,
        determinant[order],
    )


@separate
def solve(a: Arrays, logs: Floats) -> Solved:
    """Everything at one ρ but its prior. The value is infinite where ρ is infeasible."""
    log_sigma = logs[len(a.penalty.strengths)] if a.count else 0.0
    tau, size = math.exp(-2 * log_sigma), len(a.centre)
    gram, score, squares, determinant = _sums(a, a.serial, logs, 0)
    factor, u, step = solver.scaled(tau, gram), np.zeros(size), np.empty((size, 1))
    precision = penalty.add_precision(a.penalty, a.couplings, logs, factor)
    log_ratio = solver.factorise(factor) - precision.log_determinant
    if not math.isfinite(log_ratio):
        return Solved(np.inf, np.nan, np.nan, u, precision, factor)
    penalty.subtract_product(a.couplings, precision, a.centre, u)
    for j in range(size):
        step[j, 0] = tau * score[j] + u[j]
    solver.forward(factor, step)
    solver.backward(factor, step)

    # Both sums are evaluated at the solution, so that its own error enters only squared.
    product = solver.product(gram, step)
    for j in range(size):
        squares += step[j, 0] * (product[j, 0] - 2 * score[j])
    for j in range(size):
        u[j] = a.centre[j] + step[j, 0]
    shrinkage = penalty.subtract_product(a.couplings, precision, u, np.zeros(size))
    value = (tau * squares + shrinkage + log_ratio + determinant) / 2 + a.count * log_sigma
    if not math.isfinite(value) or (a.count and squares < 0):  # rounding has taken over
        value = np.inf
    return Solved(value, tau * squares, shrinkage, u, precision, factor)


@kernel
def _serial_slope(
    a: Arrays,
    serial: Serial | None,
    logs: Floats,
    mean: Floats,
    inverse: solver.SelectedInverse,
    out: Floats,
) -> None:
    """Write the derivative in the errors' correlation to its place in the gradient."""
    if serial is None:
        return
    at, step = len(a.penalty.strengths), mean - a.centre
    gram, score, squares, determinant = _sums(a, serial, logs, 1)
    squares += step @ (solver.product(gram, step.reshape((-1, 1))).ravel() - 2 * score)
    squares += packed.trace(inverse, gram)
    out[at + 1] = (np.exp(-2 * logs[at]) * squares + determinant) / 2


@separate
def differentiate(a: Arrays, prior: Hyperprior, rho: Floats) -> tuple[float, Floats, Floats]:
    """The criterion, its gradient and each coordinate's edf, at one ρ."""
    logs, chain, cost = unpack(prior, rho)
    s, gradient = solve(a, logs), np.zeros(len(rho))
    if s.value == np.inf:
        return np.inf, gradient, s.mean
    inverse, value = solver.invert(s.factor), s.value
    by_logs, edf = penalty.expected_gradient(
        a.penalty, a.couplings, logs, s.precision, s.mean, inverse
    )
    if a.count:
        by_noise = a.count - s.misfit
        for each in edf:
            by_noise -= each
        by_logs[len(a.penalty.strengths)] = by_noise
    _serial_slope(a, a.serial, logs, s.mean, inverse, by_logs)
    for k in range(len(rho)):
        value += cost[0, k]
    for k in range(len(rho)):
        gradient[k] = chain[0, k] * by_logs[prior.free[k]] + cost[1, k]
    return value, gradient, edf


@kernel
def evaluate(
    a: Arrays, prior: Hyperprior, rho: Floats, starts: Integers, noise: Floats
) -> tuple[Floats, Floats]:
    """The criterion and the penalised misfit (m, 2) at each row of `rho`, and draws of u there.

    The standard normal rows `starts[i]` to `starts[i + 1]` of `noise` become the draws given row i.
    Also returns the sum of the draws' conditional means.
    """
    size = len(a.centre)
    out, total = np.empty((len(rho), 2)), np.zeros(size)
    for i in range(len(rho)):
        logs, _, cost = unpack(prior, rho[i])
        s, first, count = solve(a, logs), starts[i], starts[i + 1] - starts[i]
        out[i, 0], out[i, 1] = s.value, s.misfit + s.shrinkage
        for k in range(rho.shape[1]):
            out[i, 0] += cost[0, k]
        if count:
            columns = np.empty((size, count))
            for c in range(count):
                for j in range(size):
                    columns[j, c] = noise[first + c, j]
            solver.backward(s.factor, columns)
            for c in range(count):
                for j in range(size):
                    noise[first + c, j] = s.mean[j] + columns[j, c]
                    total[j] += s.mean[j]
    return out, total
