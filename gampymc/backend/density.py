"""The joint log density of ρ and the coefficients over one whitened vector, with its gradient.

The change of coordinates is compiled once and cached, for every model. It ends at the linear
predictors, where it calls PyMC's likelihood through a pointer.
"""

from typing import NamedTuple

import numpy as np

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.backend import conditionals, field_conditionals
from gampymc.backend.conditionals import Conditioned, Slopes
from gampymc.backend.pointers import call
from gampymc.latent import blocks, fields, penalty
from gampymc.latent.blocks import kernel
from gampymc.latent.hyperprior import Hyperprior, unpack
from gampymc.linalg import solver
from gampymc.linalg.sparse_kernels import (
    Compressed,
    Runs,
    add_times,
    add_transpose_times,
    times,
    transpose_times,
)


class Whitening(NamedTuple):
    """ρ = centre + scale @ position[:K], within one mode; see `inference.chains`."""

    centre: Floats
    scale: Floats
    mode_partition: Floats


class Coordinates(NamedTuple):
    """The coordinates v; see `conditionals`.

    Attributes
    ----------
    factor, mix, shift
        w is shift + mix @ L⁻ᵀ position, where LL' is the posterior precision of u at the mode.
    penalty, couplings, sds
        The prior precision of v, whose blocks are those of u, in units of these sds.
    whitener, weights
        The fields' T at the mode, and their weights there.
    information : (size,)
        The likelihood's precision at the mode.
    owner : (size,)
        The predictor of each.
    single, normal : (size,)
        Which are conditioned on their own, and which have a Normal prior.
    bent, bends : (b,) and (b, 5)
        Those with another prior, and of each: the coefficient at v = 0, its change for a unit of v,
        the ends of its support, and the width over which it is bent into them.
    """

    factor: solver.Storage
    mix: Compressed
    shift: Floats
    centre: Floats
    penalty: penalty.PenaltyArrays
    couplings: penalty.Couplings
    sds: Floats
    whitener: fields.Whitener
    weights: Floats
    information: Floats
    owner: Integers
    single: Booleans
    normal: Booleans
    bent: Integers
    bends: Floats


class Rectifier(NamedTuple):
    """A `bases.shapes.Rectifier` of v."""

    differences: Compressed
    sums: Compressed


class Predictors(NamedTuple):
    """The D linear predictors at n rows, from v.

    Attributes
    ----------
    offsets, columns : (D, n) and (size or 0, n)
        The columns of a dense design.
    runs, ends
        The rows of a sparse one, in its own columns. Predictor d has the runs from `ends[d]` on.
    lift
        The coefficients of those columns, from v.
    """

    offsets: Floats
    columns: Floats
    runs: Runs
    ends: Integers
    lift: Compressed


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
    """A whole model. `likelihood` and `data` come from a `CompiledLikelihood`."""

    whitening: Whitening
    prior: Hyperprior
    coordinates: Coordinates
    rectifier: Rectifier
    predictors: Predictors
    sharpness: Sharpness
    likelihood: int
    data: Floats


class Pass(NamedTuple):
    """The way from a position to the likelihood's `inputs`, and what its gradient will need.

    `value` is the coefficients' log prior with the Jacobian. `v` is bent, and `at.v` is not.
    `lowers` holds each prior block's L, and `weights` the fields' `weights_at`.
    `lost` is the slope of softplus(−t), for the rectifier's differences t.
    """

    value: float
    at: Conditioned
    v: Floats
    inputs: Floats
    sharpness: Floats
    inverse: Floats
    lowers: list[Floats]
    weights: Floats
    lost: Floats


@kernel
def partition(mode_partition: Floats, rho: Floats) -> tuple[float, Floats]:
    """logsumexp(mode_partition @ [ρ, 1]), and its gradient."""
    scores = mode_partition @ np.append(rho, 1.0)
    shares = np.exp(scores - scores.max())
    return scores.max() + np.log(shares.sum()), (shares @ mode_partition)[:-1] / shares.sum()


@kernel
def _in_units(c: Coordinates, start: int, lower: Floats) -> Floats:
    """Divide the rows of a block's matrix by the units of v, in place."""
    for i in range(len(lower)):
        scale = 1 / c.sds[start + i]
        for j in range(i + 1):
            lower[i, j] *= scale
    return lower


@kernel
def _bend(c: Coordinates, at: Conditioned, b: int) -> tuple[float, float, float]:
    mean, sd, low, high, width = c.bends[b]
    return conditionals.bend(mean + sd * at.v[c.bent[b]], low, high, width)


@kernel
def _condition(
    c: Coordinates,
    d: int,
    sharpness: float,
    lowers: list[Floats],
    weights: Floats,
    at: Conditioned,
    v: Floats,
    stated: Floats,
) -> float:
    """Fill in predictor d's part of `at`, of v, and of the coefficients with `stated` priors."""
    value = 0.0
    for j in range(len(v)):
        if c.owner[j] == d:
            at.gain[j] = sharpness * c.information[j]
            if c.single[j]:
                value += conditionals.single(at, j, c.normal[j])
    for b, own in enumerate(c.couplings.blocks.records):
        if c.owner[own.start] == d:
            value += conditionals.correlated(at, own.start, own.copies, lowers[b])
    value += field_conditionals.sequential(at, c.whitener, weights[0] / c.weights, c.owner, d)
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
    c: Coordinates, d: int, logs: Floats, out: Pass, by: Slopes, by_logs: Floats, by_stated: Floats
) -> None:
    at = out.at
    for b, j in enumerate(c.bent):
        if c.owner[j] == d:
            _, slope, curve = _bend(c, at, b)
            by.v[j] = by.v[j] * slope + c.bends[b, 1] * (by_stated[b] * slope + curve)
    for b, own in enumerate(c.couplings.blocks.records):
        if c.owner[own.start] == d:
            by_lower = conditionals.correlated_back(at, by, own.start, own.copies, out.lowers[b])
            by_lower = _in_units(c, own.start, by_lower)
            blocks.add_gradient(c.couplings.blocks, b, logs, by_lower, by_logs)
    ratios = out.weights[0] / c.weights
    by_ratios = field_conditionals.sequential_back(at, by, c.whitener, ratios, c.owner, d)
    fields.add_gradient(c.couplings.fields, out.weights, by_ratios / c.weights, by_logs)
    for j in range(len(at.v)):
        if c.owner[j] == d and c.single[j]:
            conditionals.single_back(at, by, j, c.normal[j])


@kernel
def _rectified(r: Rectifier, v: Floats, lost: Floats) -> Floats:
    """It fills in `lost`."""
    t, out = np.zeros(len(lost)), v.copy()
    add_times(r.differences, 0, v, t)
    for i in range(len(t)):
        small = np.exp(-abs(t[i]))
        lost[i] = -(small if t[i] > 0 else 1.0) / (1 + small)
        t[i] = np.log1p(small) + max(-t[i], 0.0)
    add_times(r.sums, 0, t, out)
    return out


@kernel
def _rectified_back(r: Rectifier, lost: Floats, by_rectified: Floats, by_v: Floats) -> None:
    by_t = np.zeros(len(lost))
    add_transpose_times(r.sums, 0, by_rectified, by_t)
    by_t *= lost
    by_v += by_rectified
    add_transpose_times(r.differences, 0, by_t, by_v)


@kernel
def _sparse_part(x: Predictors, d: int) -> tuple[Runs, Floats]:
    """Predictor d's runs, and a zero for each column that they may address."""
    own, (start, value, extent) = slice(x.ends[d], x.ends[d + 1]), x.runs
    return Runs(start[own], value[own], extent[own]), np.zeros(len(x.lift.starts) - 1)


@kernel
def _predict(x: Predictors, owner: Integers, d: int, v: Floats, eta: Floats) -> None:
    """Add predictor d's terms to `eta` (n,)."""
    for j in range(len(x.columns)):
        if owner[j] == d:
            for i in range(len(eta)):
                eta[i] += v[j] * x.columns[j, i]
    runs, coefficients = _sparse_part(x, d)
    add_times(x.lift, 0, v, coefficients)
    times(runs, coefficients, eta)


@kernel
def _predict_back(x: Predictors, owner: Integers, d: int, by_v: Floats, by_eta: Floats) -> None:
    for j in range(len(x.columns)):
        if owner[j] == d:
            by_v[j] = x.columns[j] @ by_eta
    runs, by_coefficients = _sparse_part(x, d)
    transpose_times(runs, by_eta, by_coefficients)
    add_transpose_times(x.lift, 0, by_coefficients, by_v)


@kernel
def _split(x: Predictors, logs: int, inputs: Floats) -> tuple[Floats, Floats, Floats]:
    """Views of the likelihood's inputs: the predictors, the logs, and the stated coefficients."""
    end = x.offsets.size
    return inputs[:end].reshape(x.offsets.shape), inputs[end : end + logs], inputs[end + logs :]


@kernel
def forward(joint: Joint, logs: Floats, position: Floats) -> Pass:
    """From the logs of the hyperparameters, and the coefficients' part of a position."""
    c, x, s = joint.coordinates, joint.predictors, joint.sharpness
    size, move, w = len(position), position.copy(), c.shift.copy()
    solver.backward(c.factor, move.reshape((size, 1)))
    add_times(c.mix, 0, move, w)
    for j in range(s.together):
        w[j] = position[j]
    precision, still = penalty.diagonal_at(c.penalty, logs), np.zeros(len(logs), np.int64)
    lowers = [
        _in_units(c, own.start, blocks.factor(c.couplings.blocks, b, logs, still))
        for b, own in enumerate(c.couplings.blocks.records)
    ]
    weights = fields.weights_at(c.couplings.fields.weights, logs)
    at = Conditioned(c.centre, w, precision, np.zeros(size), np.zeros(size), np.zeros(size))
    inputs = np.concatenate((x.offsets.ravel(), logs, np.zeros(len(c.bent))))
    eta, _, stated = _split(x, len(logs), inputs)

    # The mean comes last, since the dispersion decides how sharply the data see it.
    value, v, inverse = 0.0, np.zeros(size), np.zeros((0, 0))
    lost = np.zeros(len(joint.rectifier.differences.starts) - 1)
    for d in range(1, len(eta)):
        value += _condition(c, d, 1.0, lowers, weights, at, v, stated)
        _predict(x, c.owner, d, _rectified(joint.rectifier, v, lost), eta[d])
    log_sharpness = s.by_predictor @ eta + (s.by_log @ logs - s.baseline)
    typical, sharpness = np.exp(log_sharpness.mean()), np.exp(log_sharpness[: len(s.weights)])
    if s.together:
        own, inverse = conditionals.together(
            at, x.columns[: s.together], s.weights * sharpness, s.pull * sharpness
        )
        value += own
    mean = np.int64(0)  # not a literal, for which Numba would compile these two again
    value += _condition(c, mean, typical, lowers, weights, at, v, stated)
    _predict(x, c.owner, mean, _rectified(joint.rectifier, v, lost), eta[0])
    return Pass(value, at, v, inputs, sharpness, inverse, lowers, weights, lost)


@kernel
def _backward(joint: Joint, logs: Floats, out: Pass, by_inputs: Floats) -> tuple[Floats, Floats]:
    """The gradients in the logs and in the coefficients' position, given the likelihood's."""
    c, x, s, at = joint.coordinates, joint.predictors, joint.sharpness, out.at
    size = len(at.v)
    by = Slopes(np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size))
    by_eta, by_logs, by_stated = _split(x, len(logs), by_inputs)
    by_sharpness = np.zeros(len(s.baseline))  # in its log
    for d in range(len(by_eta)):
        by_own = np.zeros(size)
        _predict_back(x, c.owner, d, by_own, by_eta[d] + s.by_predictor[d] * by_sharpness)
        _rectified_back(joint.rectifier, out.lost, by_own, by.v)
        _condition_back(c, d, logs, out, by, by_logs, by_stated)
        if d == 0 and s.together:
            by_weights, by_pull = conditionals.together_back(
                at, by, x.columns[: s.together], s.pull * out.sharpness, out.inverse
            )
            by_sharpness = (by_weights * s.weights + by_pull * s.pull) * out.sharpness
        elif d == 0:
            by_sharpness[:] = by.gain @ at.gain / len(by_sharpness)
    by_logs = by_logs + s.by_log * by_sharpness.sum()
    penalty.add_diagonal_gradient(c.penalty, logs, by.precision, by_logs)
    by_position = np.zeros(size)
    add_transpose_times(c.mix, s.together, by.w[s.together :], by_position)
    solver.forward(c.factor, by_position.reshape((size, 1)))
    for j in range(s.together):
        by_position[j] += by.w[j]
    return by_logs, by_position


@kernel
def log_density(joint: Joint, position: Floats) -> tuple[float, Floats]:
    """The log density, up to a constant, and its gradient."""
    centre, scale, mode_partition = joint.whitening
    rho = centre + scale @ position[: len(centre)]
    logs, chain, cost = unpack(joint.prior, rho)
    out = forward(joint, logs, position[len(rho) :])
    by_inputs = np.empty(len(out.inputs))
    value = call(joint.likelihood, out.inputs.ctypes, joint.data.ctypes, by_inputs.ctypes)
    by_logs, by_position = _backward(joint, logs, out, by_inputs)
    wall, slope = partition(mode_partition, rho)
    for k, free in enumerate(joint.prior.free):
        slope[k] = chain[0, k] * by_logs[free] - cost[1, k] - slope[k]
    return out.value + value - cost[0].sum() - wall, np.concatenate((slope @ scale, by_position))
