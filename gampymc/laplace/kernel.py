"""The criterion of a `Quadratic` likelihood, compiled: values, gradients and draws of u given ρ.

`Criterion` gives the same values with Hessians, for the few points of a search. This serves the
thousands of points of a posterior.
"""

from typing import NamedTuple

import numpy as np

from gampymc.arrays import Floats
from gampymc.latent import penalty
from gampymc.latent.blocks import kernel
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


@kernel
def _solve(a: Arrays, logs: Floats) -> Solved:
    """Everything at one ρ but its prior. The value is infinite where ρ is infeasible."""
    log_sigma = logs[len(a.penalty.strengths)] if a.count else 0.0
    tau = np.exp(-2 * log_sigma)
    gram, score, squares, determinant = _sums(a, a.serial, logs, 0)
    factor, u = solver.scaled(tau, gram), tau * score
    precision = penalty.add_precision(a.penalty, a.couplings, logs, factor)
    log_ratio = solver.factorise(factor) - precision.log_determinant
    if not abs(log_ratio) < np.inf:
        return Solved(np.inf, np.nan, np.nan, u, precision, factor)
    penalty.subtract_product(a.couplings, precision, a.centre, u)
    step = u.reshape((len(u), 1))
    solver.forward(factor, step)
    solver.backward(factor, step)

    # Both sums are evaluated at the solution, so that its own error enters only squared.
    product = solver.product(gram, step).ravel()
    for j in range(len(u)):
        squares += u[j] * (product[j] - 2 * score[j])
        u[j] += a.centre[j]
    shrinkage = penalty.subtract_product(a.couplings, precision, u, product)
    value = (tau * squares + shrinkage + log_ratio + determinant) / 2 + a.count * log_sigma
    if not abs(value) < np.inf or (a.count and squares < 0):  # rounding has taken over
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


@kernel
def evaluate(a: Arrays, prior: Hyperprior, rho: Floats, out: Floats) -> None:
    """For each row of `rho`, write the criterion and the penalised misfit to a row of `out`."""
    for i in range(len(rho)):
        logs, _, cost = unpack(prior, rho[i])
        solved = _solve(a, logs)
        out[i, 0], out[i, 1] = solved.value + cost[0].sum(), solved.misfit + solved.shrinkage


@kernel
def differentiate(a: Arrays, prior: Hyperprior, rho: Floats) -> tuple[float, Floats, Floats]:
    """The criterion, its gradient and each coordinate's edf, at one ρ."""
    logs, chain, cost = unpack(prior, rho)
    s, gradient = _solve(a, logs), np.zeros(len(rho))
    if s.value == np.inf:
        return np.inf, gradient, s.mean
    inverse = solver.invert(s.factor)
    by_logs, edf = penalty.expected_gradient(
        a.penalty, a.couplings, logs, s.precision, s.mean, inverse
    )
    if a.count:
        by_logs[len(a.penalty.strengths)] = a.count - s.misfit - edf.sum()
    _serial_slope(a, a.serial, logs, s.mean, inverse, by_logs)
    for k in range(len(rho)):
        gradient[k] = chain[0, k] * by_logs[prior.free[k]] + cost[1, k]
    return s.value + cost[0].sum(), gradient, edf


@kernel
def draw(a: Arrays, prior: Hyperprior, rho: Floats, noise: Floats) -> Floats:
    """Turn each standard normal row of `noise` into a draw of u given that row of `rho`.

    Adjacent repeats of ρ share a factorisation. Returns the sum of the conditional means.
    """
    total, first = np.zeros(noise.shape[1]), 0
    while first < len(rho):
        s, last = _solve(a, unpack(prior, rho[first])[0]), first + 1
        while last < len(rho) and (rho[last] == rho[first]).all():
            last += 1
        columns = noise[first:last].T.copy()
        solver.backward(s.factor, columns)
        for i in range(first, last):
            for j in range(len(total)):
                noise[i, j] = s.mean[j] + columns[j, i - first]
                total[j] += s.mean[j]
        first = last
    return total
