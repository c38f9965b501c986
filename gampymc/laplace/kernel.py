"""The criterion of a `Quadratic` likelihood, compiled: values, gradients and draws of u given ρ.

`Criterion` gives the same values with Hessians, for the few points of a search. This serves the
thousands of points of a posterior.
"""

from typing import NamedTuple

import numpy as np

from gampymc.arrays import Floats, Integers
from gampymc.jit import jit
from gampymc.latent.hyperprior import Hyperprior, unpack
from gampymc.latent.penalty import correlation_factor
from gampymc.linalg.lapack import add_gram, cholesky, invert_lower

kernel = jit(error_model="numpy", fastmath={"reassoc", "contract"})


class Arrays(NamedTuple):
    """A `Quadratic` and a `Penalty`, flattened.

    Attributes
    ----------
    runs : (runs, 6)
        Each one's first coordinate, size, sd, length scale, and first and last place in `tables`.
    grids : (runs, 2)
        The `low` and `step` of each one's table.
    """

    head: Floats
    cross: Floats
    tail: Floats
    centre: Floats
    score: Floats
    squares: float
    count: float  # type: ignore[assignment]
    fixed: Floats
    strengths: Floats
    runs: Integers
    grids: Floats
    tables: Floats


class Solved(NamedTuple):
    """The posterior of u at one ρ.

    Attributes
    ----------
    misfit : float
        τ times the residual sum of squares.
    shrinkage : float
        û'Pû.
    lower, scaled, roots : (p, p), (q, p) and (q,)
        The Cholesky factor of τG + P, with the tail first: [[diag(roots), 0], [scaled', lower]].
    """

    value: float
    misfit: float
    shrinkage: float
    mean: Floats
    diagonal: Floats
    lower: Floats
    scaled: Floats
    roots: Floats


@kernel
def _dot(a: Floats, b: Floats, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += a[i] * b[i]
    return total


@kernel
def _run_factor(a: Arrays, r: int, logs: Floats, order: int) -> Floats:
    """Run r's Cholesky factor sd · L(ℓ), or its derivative with respect to log ℓ."""
    size, first, last = a.runs[r, 1], a.runs[r, 4], a.runs[r, 5]
    table = a.tables[first:last].reshape(((last - first) // size**2, size, size))
    factor = correlation_factor(table, a.grids[r, 0], a.grids[r, 1], logs[a.runs[r, 3]], order)
    factor *= np.exp(logs[a.runs[r, 2]])
    return factor


@kernel
def _back_substitute(lower: Floats, scaled: Floats, roots: Floats, v: Floats) -> None:
    """Overwrite v with L⁻ᵀv."""
    p = len(lower)
    for i in range(p - 1, -1, -1):
        v[i] = solved = v[i] / lower[i, i]
        for j in range(i):
            v[j] -= solved * lower[i, j]
    for j in range(len(roots)):
        v[p + j] = (v[p + j] - _dot(scaled[j], v, p)) / roots[j]


@kernel
def _solve(a: Arrays, logs: Floats) -> Solved:
    """Everything at one ρ but its prior. The value is infinite where ρ is infeasible."""
    p, q, sds = len(a.head), len(a.tail), len(a.strengths)
    log_sigma = logs[sds] if a.count else 0.0
    tau = np.exp(-2 * log_sigma)
    diagonal = a.fixed.copy()
    for k in range(sds):
        strength = np.exp(-2 * logs[k])
        for j in range(p + q):
            diagonal[j] += strength * a.strengths[k, j]

    lower, v, log_ratio = np.empty((p, p)), np.empty(p + q), 0.0
    for i in range(p):
        for j in range(p):
            lower[i, j] = tau * a.head[i, j]
    for j in range(p + q):
        v[j] = tau * a.score[j]
    whiteners = []
    for r in range(len(a.runs)):
        start, size = a.runs[r, 0], a.runs[r, 1]
        whitener, block = _run_factor(a, r, logs, 0), np.zeros((size, size))
        invert_lower(whitener)
        add_gram(block, 1.0, whitener)
        whiteners.append(whitener)
        for i in range(size):
            white = _dot(whitener[i], a.centre[start:], i + 1)
            log_ratio -= np.log(whitener[i, i] ** 2)
            diagonal[start + i] = 0.0
            for j in range(i + 1):
                lower[start + i, start + j] += block[i, j]
                v[start + j] -= whitener[i, j] * white
    for j in range(p + q):
        v[j] -= diagonal[j] * a.centre[j]
    for i in range(p):
        lower[i, i] += diagonal[i]

    scaled, roots = np.empty((q, p)), np.empty(q)
    for j in range(q):
        pivot = tau * a.tail[j] + diagonal[p + j]
        log_ratio += np.log(pivot / diagonal[p + j])
        roots[j] = np.sqrt(pivot)
        v[p + j] = solved = v[p + j] / roots[j]
        scale = tau / roots[j]
        for i in range(p):
            scaled[j, i] = scale * a.cross[j, i]
            v[i] -= solved * scaled[j, i]
    add_gram(lower, -1.0, scaled)
    if not cholesky(lower):
        return Solved(np.inf, np.nan, np.nan, v, diagonal, lower, scaled, roots)
    for i in range(p):
        v[i] = (v[i] - _dot(lower[i], v, i)) / lower[i, i]
        log_ratio += np.log(lower[i, i] ** 2 / (diagonal[i] if diagonal[i] else 1.0))
    _back_substitute(lower, scaled, roots, v)

    # Both sums are evaluated at the solution, so that its own error enters only squared.
    squares, shrinkage = a.squares - 2 * _dot(a.score, v, p + q), 0.0
    for i in range(p):
        squares += v[i] * (2 * _dot(a.head[i], v, i) + a.head[i, i] * v[i])
    for j in range(q):
        squares += v[p + j] * (2 * _dot(a.cross[j], v, p) + a.tail[j] * v[p + j])
    for j in range(p + q):
        v[j] += a.centre[j]
        shrinkage += diagonal[j] * v[j] ** 2
    for r in range(len(a.runs)):
        for i in range(a.runs[r, 1]):
            shrinkage += _dot(whiteners[r][i], v[a.runs[r, 0] :], i + 1) ** 2
    value = (tau * squares + shrinkage + log_ratio) / 2 + a.count * log_sigma
    if not abs(value) < np.inf or (a.count and squares < 0):  # rounding has taken over
        value = np.inf
    return Solved(value, tau * squares, shrinkage, v, diagonal, lower, scaled, roots)


@kernel
def _differentiate(a: Arrays, logs: Floats, s: Solved) -> tuple[Floats, Floats]:
    """The gradient with respect to the logs, and each coordinate's edf. Overwrites `s.lower`."""
    p, q, inverse = len(a.head), len(a.tail), s.lower
    invert_lower(inverse)
    variance = np.zeros(p + q)
    for i in range(p):
        inverse[i, i + 1 :] = 0.0
        for j in range(i + 1):
            variance[j] += inverse[i, j] ** 2
    spread = s.scaled @ inverse.T
    for j in range(q):
        variance[p + j] = (1 + _dot(spread[j], spread[j], p)) / s.roots[j] ** 2

    gradient, edf, excess = np.zeros(len(logs)), np.empty(p + q), np.zeros(p + q)
    for j in range(p + q):
        edf[j] = 1 - variance[j] * s.diagonal[j]
        if s.diagonal[j]:
            excess[j] = variance[j] + s.mean[j] ** 2 - 1 / s.diagonal[j]
    for k in range(len(a.strengths)):
        gradient[k] = -np.exp(-2 * logs[k]) * _dot(a.strengths[k], excess, p + q)
    for r in range(len(a.runs)):
        start, size = a.runs[r, 0], a.runs[r, 1]
        whitener = _run_factor(a, r, logs, 0)
        invert_lower(whitener)
        change = whitener @ _run_factor(a, r, logs, 1)
        white = inverse[start:, start : start + size].copy() @ whitener.T
        covariance, mean = white.T @ white, whitener @ s.mean[start : start + size]
        for i in range(size):
            edf[start + i] = 1 - covariance[i, i]
            gradient[a.runs[r, 2]] += edf[start + i] - mean[i] ** 2
            moment = _dot(change[i], covariance[i], size) + mean[i] * _dot(change[i], mean, size)
            gradient[a.runs[r, 3]] += change[i, i] - moment
    if a.count:
        gradient[len(a.strengths)] = a.count - s.misfit - edf.sum()
    return gradient, edf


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
    solved, gradient = _solve(a, logs), np.zeros(len(rho))
    if solved.value == np.inf:
        return np.inf, gradient, solved.mean
    by_logs, edf = _differentiate(a, logs, solved)
    for k in range(len(rho)):
        gradient[k] = chain[0, k] * by_logs[prior.free[k]] + cost[1, k]
    return solved.value + cost[0].sum(), gradient, edf


@kernel
def draw(a: Arrays, prior: Hyperprior, rho: Floats, noise: Floats) -> Floats:
    """Turn each standard normal row of `noise` into a draw of u given that row of `rho`.

    Adjacent repeats of ρ share a factorisation. Returns the sum of the conditional means.
    """
    total = np.zeros(noise.shape[1])
    i = 0
    while i < len(rho):
        first, s = i, _solve(a, unpack(prior, rho[i])[0])
        while i < len(rho) and (i == first or (rho[i] == rho[first]).all()):
            _back_substitute(s.lower, s.scaled, s.roots, noise[i])
            for j in range(len(total)):
                noise[i, j] += s.mean[j]
                total[j] += s.mean[j]
            i += 1
    return total
