"""The joint log density of ρ and the coefficients over one whitened vector, with its gradient.

The change of coordinates is compiled once and cached, for every model. It ends at the linear
predictors, where it calls PyMC's likelihood through a pointer.
"""

from typing import NamedTuple

import numpy as np

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.backend import conditionals
from gampymc.backend.conditionals import Point, Slopes
from gampymc.backend.pointers import call
from gampymc.laplace.kernel import kernel
from gampymc.latent.hyperprior import Hyperprior, unpack


class Whitening(NamedTuple):
    """ρ = centre + scale @ position[:K], kept to one mode by `walls`; see `inference.chains`."""

    centre: Floats
    scale: Floats
    walls: Floats


class Coordinates(NamedTuple):
    """The coordinates v, p in the head and q in the tail; see `conditionals`.

    Attributes
    ----------
    root, tail, shift : (p + q, p), (q,) and (p + q,)
        w is shift + root @ the head's position, and in the tail, plus `tail` times its own.
    fixed, strengths : (p + q,) and (sds, p + q)
        As in `Penalty`.
    information : (p + q,)
        The likelihood's precision at the mode.
    owner : (p + q,)
        The predictor of each.
    single, normal : (p + q,)
        Which are conditioned on their own, and which have a Normal prior.
    runs : (runs, 5)
        Each one's first coordinate, size, length scale, and first and last place in `tables`.
    grids : (runs, 2)
        The `low` and `step` of each one's table.
    bent, bends : (b,) and (b, 5)
        Those with another prior, and of each: the coefficient at v = 0, its change for a unit of v,
        the ends of its support, and the width over which it is bent into them.
    """

    root: Floats
    tail: Floats
    shift: Floats
    centre: Floats
    fixed: Floats
    strengths: Floats
    information: Floats
    owner: Integers
    single: Booleans
    normal: Booleans
    runs: Integers
    grids: Floats
    tables: Floats
    bent: Integers
    bends: Floats


class Predictors(NamedTuple):
    """The D linear predictors at n rows, from v.

    Attributes
    ----------
    offsets, columns : (D, n) and (p, n)
    levels, loads : (n,), or empty with no tail
        The coordinate of the tail that each row reads, and its factor.
    """

    offsets: Floats
    columns: Floats
    levels: Integers
    loads: Floats


class Sharpness(NamedTuple):
    """Each row's precision on the mean, over that at the mode.

    Its log is by_predictor @ predictors + by_log @ logs − baseline.

    Attributes
    ----------
    together : int
        How many coordinates are conditioned jointly: all of the mean's, or none.
    weights, pull : (n,), or empty with none
        For those, the working weights at the mode, and their product with the working response.
    """

    by_predictor: Floats
    by_log: Floats
    baseline: Floats
    together: int
    weights: Floats
    pull: Floats


class Joint(NamedTuple):
    """A whole model. `likelihood` is the address of a `Likelihood`, and `data` its constants."""

    whitening: Whitening
    prior: Hyperprior
    coordinates: Coordinates
    predictors: Predictors
    sharpness: Sharpness
    likelihood: int
    data: Floats


class Pass(NamedTuple):
    """The way from a position to the likelihood's `inputs`, and what its gradient will need.

    `value` is the coefficients' log prior with the Jacobian. `v` is bent, and `at.v` is not.
    """

    value: float
    at: Point
    v: Floats
    inputs: Floats
    sharpness: Floats
    inverse: Floats


@kernel
def partition(walls: Floats, rho: Floats) -> tuple[float, Floats]:
    """logsumexp(walls @ [ρ, 1]), and its gradient."""
    scores = walls @ np.append(rho, 1.0)
    shares = np.exp(scores - scores.max())
    return scores.max() + np.log(shares.sum()), (shares @ walls)[:-1] / shares.sum()


@kernel
def _run(c: Coordinates, r: int, logs: Floats) -> tuple[int, Floats, float]:
    """Run r's first coordinate, its table, and its position in that."""
    size, first, last = c.runs[r, 1], c.runs[r, 3], c.runs[r, 4]
    table = c.tables[first:last].reshape(((last - first) // size**2, size, size))
    return c.runs[r, 0], table, (logs[c.runs[r, 2]] - c.grids[r, 0]) / c.grids[r, 1]


@kernel
def _bend(c: Coordinates, at: Point, b: int) -> tuple[float, float, float]:
    mean, sd, low, high, width = c.bends[b]
    return conditionals.bend(mean + sd * at.v[c.bent[b]], low, high, width)


@kernel
def _condition(
    c: Coordinates, d: int, sharpness: float, logs: Floats, at: Point, v: Floats, stated: Floats
) -> float:
    """Fill in predictor d's part of `at`, of v, and of the coefficients with `stated` priors."""
    value = 0.0
    for j in range(len(v)):
        if c.owner[j] == d:
            at.gain[j] = sharpness * c.information[j]
            if c.single[j]:
                value += conditionals.single(at, j, c.normal[j])
    for r in range(len(c.runs)):
        start, table, position = _run(c, r, logs)
        if c.owner[start] == d:
            value += conditionals.correlated(at, start, table, position)
    for j in range(len(v)):
        if c.owner[j] == d:
            v[j] = at.v[j]
    for b, j in enumerate(c.bent):
        if c.owner[j] == d:
            stated[b], slope, _ = _bend(c, at, b)
            v[j] = (stated[b] - c.bends[b, 0]) / c.bends[b, 1]
            value += np.log(slope)
    return value


@kernel
def _condition_back(
    c: Coordinates, d: int, logs: Floats, at: Point, by: Slopes, by_logs: Floats, by_stated: Floats
) -> None:
    for b, j in enumerate(c.bent):
        if c.owner[j] == d:
            _, slope, curve = _bend(c, at, b)
            by.v[j] = by.v[j] * slope + c.bends[b, 1] * (by_stated[b] * slope + curve)
    for r in range(len(c.runs)):
        start, table, position = _run(c, r, logs)
        if c.owner[start] == d:
            by_position = conditionals.correlated_back(at, by, start, table, position)
            by_logs[c.runs[r, 2]] += by_position / c.grids[r, 1]
    for j in range(len(at.v)):
        if c.owner[j] == d and c.single[j]:
            conditionals.single_back(at, by, j, c.normal[j])


@kernel
def _predict(x: Predictors, owner: Integers, d: int, v: Floats, eta: Floats) -> None:
    """Add predictor d's terms to `eta` (n,)."""
    for j in range(len(x.columns)):
        if owner[j] == d:
            for i in range(len(eta)):
                eta[i] += v[j] * x.columns[j, i]
    for i in range(len(x.levels) if owner[-1] == d else 0):
        eta[i] += v[x.levels[i]] * x.loads[i]


@kernel
def _predict_back(x: Predictors, owner: Integers, d: int, by_v: Floats, by_eta: Floats) -> None:
    for j in range(len(x.columns)):
        if owner[j] == d:
            by_v[j] = x.columns[j] @ by_eta
    for i in range(len(x.levels) if owner[-1] == d else 0):
        by_v[x.levels[i]] += by_eta[i] * x.loads[i]


@kernel
def _split(x: Predictors, logs: int, inputs: Floats) -> tuple[Floats, Floats, Floats]:
    """Views of the likelihood's inputs: the predictors, the logs, and the stated coefficients."""
    end = x.offsets.size
    return inputs[:end].reshape(x.offsets.shape), inputs[end : end + logs], inputs[end + logs :]


@kernel
def forward(joint: Joint, logs: Floats, position: Floats) -> Pass:
    """From the logs of the hyperparameters, and the coefficients' part of a position."""
    c, x, s = joint.coordinates, joint.predictors, joint.sharpness
    p, size = len(x.columns), len(position)
    w = c.shift + c.root @ position[:p]
    for j in range(p, size):
        w[j] += c.tail[j - p] * position[j]
    precision = c.fixed + np.exp(-2 * logs[: len(c.strengths)]) @ c.strengths
    at = Point(c.centre, w, precision, np.zeros(size), np.zeros(size), np.zeros(size))
    inputs = np.concatenate((x.offsets.ravel(), logs, np.zeros(len(c.bent))))
    eta, _, stated = _split(x, len(logs), inputs)

    # The mean comes last, since the dispersion decides how sharply the data see it.
    value, v, inverse = 0.0, np.zeros(size), np.zeros((0, 0))
    for d in range(1, len(eta)):
        value += _condition(c, d, 1.0, logs, at, v, stated)
        _predict(x, c.owner, d, v, eta[d])
    log_sharpness = s.by_predictor @ eta + (s.by_log @ logs - s.baseline)
    typical, sharpness = np.exp(log_sharpness.mean()), np.exp(log_sharpness[: len(s.weights)])
    if s.together:
        own, inverse = conditionals.together(
            at, x.columns[: s.together], s.weights * sharpness, s.pull * sharpness
        )
        value += own
    mean = np.int64(0)  # not a literal, for which Numba would compile these two again
    value += _condition(c, mean, typical, logs, at, v, stated)
    _predict(x, c.owner, mean, v, eta[0])
    return Pass(value, at, v, inputs, sharpness, inverse)


@kernel
def _backward(joint: Joint, logs: Floats, out: Pass, by_inputs: Floats) -> tuple[Floats, Floats]:
    """The gradients in the logs and in the coefficients' position, given the likelihood's."""
    c, x, s, at = joint.coordinates, joint.predictors, joint.sharpness, out.at
    p, size = len(x.columns), len(at.v)
    by = Slopes(np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size))
    by_eta, by_logs, by_stated = _split(x, len(logs), by_inputs)
    by_sharpness = np.zeros(len(s.baseline))  # in its log
    for d in range(len(by_eta)):
        _predict_back(x, c.owner, d, by.v, by_eta[d] + s.by_predictor[d] * by_sharpness)
        _condition_back(c, d, logs, at, by, by_logs, by_stated)
        if d == 0 and s.together:
            by_weights, by_pull = conditionals.together_back(
                at, by, x.columns[: s.together], s.pull * out.sharpness, out.inverse
            )
            by_sharpness = (by_weights * s.weights + by_pull * s.pull) * out.sharpness
        elif d == 0:
            by_sharpness[:] = by.gain @ at.gain / len(by_sharpness)
    by_logs = by_logs + s.by_log * by_sharpness.sum()
    for k in range(len(c.strengths)):
        by_logs[k] -= 2 * np.exp(-2 * logs[k]) * (c.strengths[k] @ by.precision)
    return by_logs, np.concatenate((by.w @ c.root, c.tail * by.w[p:]))


@kernel
def log_density(joint: Joint, position: Floats) -> tuple[float, Floats]:
    """The log density, up to a constant, and its gradient."""
    centre, scale, walls = joint.whitening
    rho = centre + scale @ position[: len(centre)]
    logs, chain, cost = unpack(joint.prior, rho)
    out = forward(joint, logs, position[len(rho) :])
    by_inputs = np.empty(len(out.inputs))
    value = call(joint.likelihood, out.inputs.ctypes, joint.data.ctypes, by_inputs.ctypes)
    by_logs, by_position = _backward(joint, logs, out, by_inputs)
    wall, slope = partition(walls, rho)
    for k, free in enumerate(joint.prior.free):
        slope[k] = chain[0, k] * by_logs[free] - cost[1, k] - slope[k]
    return out.value + value - cost[0].sum() - wall, np.concatenate((slope @ scale, by_position))
