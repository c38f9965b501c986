"""Steps of a `Tape` that need no `back` of their own. Each is added by the function above it."""

from typing import Any

import numpy as np

from gampymc.arrays import Floats, Integers
from gampymc.backend.tape import Tape, records, span, view
from gampymc.jit import stamped
from gampymc.latent import fields
from gampymc.latent.hyperprior import Hyperprior, unpack


def within_mode(tape: Tape, rho: Integers, mode_partition: Floats) -> None:
    """Take logsumexp(mode_partition @ [ρ, 1]) from the density; see `chains`."""
    if len(mode_partition) > 1:
        tape.step(_partition, tape.affine(mode_partition[:, -1], mode_partition[:, :-1], rho))


@stamped
def _partition(own: Any, x: Any, by: Any) -> float:
    total = -np.inf
    for score in own[0]:
        total = np.logaddexp(total, x[score])
    for score in own[0]:
        by[score] -= np.exp(x[score] - total)
    return -total


def hyperparameters(tape: Tape, prior: Hyperprior, rho: Integers) -> Integers:
    """The logs of all the hyperparameters, with the prior on ρ."""
    logs = tape.new(prior.logs)
    each = records(rho=rho, log=logs[prior.free], slope=tape.slopes(logs[prior.free], rho))
    tape.step(_hyperparameters, (prior, span(rho), each))
    return logs


@stamped
def _hyperparameters(own: Any, x: Any, by: Any) -> float:
    prior, rho, each = own[0]
    (logs, chain, cost), density = unpack(prior, view(x, rho)), 0.0
    for k, at in enumerate(each):
        x[at.log], x[at.slope] = logs[prior.free[k]], chain[0, k]
        by[at.rho] -= cost[1, k]
        density -= cost[0, k]
    return density


def _elementwise(tape: Tape, kernel: Any, inputs: Integers, **constants: Any) -> Integers:
    outputs = tape.new(np.zeros(len(inputs)))
    slopes = tape.slopes(outputs, inputs)
    tape.step(kernel, records(output=outputs, input=inputs, slope=slopes, **constants))
    return outputs


def exp(tape: Tape, inputs: Integers) -> Integers:
    return _elementwise(tape, _exp, inputs)


@stamped
def _exp(own: Any, x: Any, by: Any) -> float:
    for at in own[0]:
        x[at.output] = x[at.slope] = np.exp(x[at.input])
    return 0.0


def power(tape: Tape, inputs: Integers, exponent: float) -> Integers:
    return _elementwise(tape, _power, inputs, exponent=exponent)


@stamped
def _power(own: Any, x: Any, by: Any) -> float:
    for at in own[0]:
        x[at.output] = x[at.input] ** at.exponent
        x[at.slope] = at.exponent * x[at.output] / x[at.input]
    return 0.0


def product(tape: Tape, left: Integers, right: Integers) -> Integers:
    """Of each place on the left with its own on the right, or with a single one."""
    outputs = tape.new(np.zeros(len(left)))
    slopes = {"by_left": tape.slopes(outputs, left), "by_right": tape.slopes(outputs, right)}
    tape.step(_product, records(output=outputs, left=left, right=right, **slopes))
    return outputs


@stamped
def _product(own: Any, x: Any, by: Any) -> float:
    for at in own[0]:
        x[at.by_left], x[at.by_right] = x[at.right], x[at.left]
        x[at.output] = x[at.left] * x[at.right]
    return 0.0


def normal_ratio(tape: Tape, before: Integers, after: Integers, precisions: Integers) -> None:
    """Take Normal priors at the places `after`, where the density has them `before`."""
    tape.step(_normal_ratio, records(before=before, after=after, precision=precisions))


@stamped
def _normal_ratio(own: Any, x: Any, by: Any) -> float:
    density = 0.0
    for at in own[0]:
        gain, precision = (x[at.before] ** 2 - x[at.after] ** 2) / 2, x[at.precision]
        density += precision * gain
        by[at.before] += precision * x[at.before]
        by[at.after] -= precision * x[at.after]
        by[at.precision] += gain
    return density


def softplus(tape: Tape, inputs: Integers) -> Integers:
    return _elementwise(tape, _softplus, inputs)


@stamped
def _softplus(own: Any, x: Any, by: Any) -> float:
    for at in own[0]:
        t = x[at.input]
        small = np.exp(-abs(t))
        x[at.output] = np.log1p(small) + max(t, 0.0)
        x[at.slope] = (1.0 if t > 0 else small) / (1 + small)
    return 0.0


def bend(tape: Tape, inputs: Integers, low: Any, high: Any, width: Floats) -> Integers:
    """The inputs, bent into (low, high) over a `width`, with the log Jacobian."""
    return _elementwise(tape, _bend, inputs, low=1.0 * low, high=1.0 * high, width=width)


@stamped
def _bend(own: Any, x: Any, by: Any) -> float:
    density = 0.0
    for at in own[0]:
        raw = x[at.input]
        above, beyond = (raw - at.low) / at.width, (raw - at.high) / at.width
        value = at.low + at.width * np.logaddexp(0.0, above) if at.low > -np.inf else raw
        rising, falling = 1 / (1 + np.exp(-above)), 1 / (1 + np.exp(-beyond))
        x[at.output], x[at.slope] = value - at.width * np.logaddexp(0.0, beyond), rising - falling
        by[at.input] += (1 - rising - falling) / at.width
        density += np.log(rising - falling)
    return density


def field_ratios(tape: Tape, weights: np.ndarray, logs: Integers, before: Floats) -> Integers:
    """The fields' weights, over their values `before`."""
    ratios = tape.new(np.zeros(len(weights)))
    by_sd, by_shape = (tape.slopes(ratios, logs[weights[name]]) for name in ("sd", "shape"))
    each = records(ratio=ratios, by_sd=by_sd, by_shape=by_shape, before=before)
    tape.step(_field_ratios, (weights, span(logs), each))
    return ratios


@stamped
def _field_ratios(own: Any, x: Any, by: Any) -> float:
    weights, logs, each = own[0]
    values = fields.weights_at(weights, view(x, logs))
    for m, at in enumerate(each):
        x[at.ratio] = values[0, m] / at.before
        x[at.by_sd], x[at.by_shape] = -x[at.ratio], values[1, m] / at.before
    return 0.0
