"""The prior on ρ, and the map from ρ to the hyperparameters, as arrays for compiled code.

The engine works with each hyperparameter on the scale of its link. Most are positive, so these
numbers are called the logs. Each has a positive form t, and a free one, whose prior holds t to
(lower, lower + width), has

    t = lower + 1 / (exp(−s) + 1 / width),    s = power · ρ,

which is exp(power · ρ) for the usual prior on (0, ∞). Under a log or logit link the log is log t. A
real parameter is unit · sinh(log t), so that its table also spans many decades.
"""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.jit import kernel, separate

_STEP = 0.01
_OFFSETS = _STEP * np.arange(-2003, 2004)

type Cost = Callable[[Floats], Floats]


class Hyperprior(NamedTuple):
    """K free hyperparameters, among others that are pinned.

    Attributes
    ----------
    logs : (all,)
        The log of each pinned value, and of a typical value of each free one.
    free : (K,)
        Which of them each element of ρ sets.
    power : (K,)
    lower : (K,)
    width : (K,)
    low : (K,)
        The s at which each table starts.
    step : (K,)
        The spacing of its nodes.
    table : (K, nodes)
        Uniform cubic B-spline coefficients of −log π(ρ_k) over s, Jacobian included. One table
        serves any distribution that a user may state, to about 1e-9.
    unit : (K,)
        The scale of a real parameter, and 0 for any other.
    """

    logs: Floats
    free: Integers
    power: Floats
    lower: Floats
    width: Floats
    low: Floats
    step: Floats
    table: Floats
    unit: Floats

    def to_logs(self, rho: Floats) -> Floats:
        """The logs of all hyperparameters, from ρ along the last axis."""
        logs = np.tile(self.logs, (*rho.shape[:-1], 1))
        log_t = np.log(bounded(self.power * rho, self.lower, self.width))
        real = self.unit > 0
        log_t[..., real] = self.unit[real] * np.sinh(log_t[..., real])
        logs[..., self.free] = log_t
        return logs

    def to_rho(self, logs: Floats) -> Floats:
        """The inverse of `to_logs`. A value beyond its bounds is taken to be just inside."""
        log_t, real = logs[..., self.free], self.unit > 0
        log_t[..., real] = np.arcsinh(log_t[..., real] / self.unit[real])
        return unbounded(np.exp(log_t), self.lower, self.width) / self.power

    def tables(self, rho: Floats) -> Floats:
        """−log π(ρ_k) for each k, from ρ of shape (m, K)."""
        return unpack(self, np.ascontiguousarray(rho).ravel())[2][0].reshape(rho.shape)

    def holding(self, held: Booleans, rho: Floats) -> "Hyperprior":
        """This prior with the `held` elements pinned where `rho` has them."""
        logs = self.logs.copy()
        logs[self.free[held]] = self.to_logs(rho)[self.free[held]]
        return Hyperprior(logs, *(field[~held] for field in self[1:]))  # type: ignore[arg-type]

    def replacing(self, costs: Mapping[int, tuple[Cost, Floats]]) -> "Hyperprior":
        """This prior with −log π(ρ_k) = cost between two ends, and linear beyond them, by k."""
        low, step, table = self.low.copy(), self.step.copy(), self.table.copy()
        for k, (cost, ends) in costs.items():
            first, last = np.sort(self.power[k] * ends)
            s = np.linspace(first, last, len(_OFFSETS))
            low[k], step[k], table[k] = s[3], s[1] - s[0], _coefficients(cost(s / self.power[k]))
        return self._replace(low=low, step=step, table=table)


def bounded(s: Floats, lower: Floats, width: Floats) -> Floats:
    """t at s; see the module's description. Tensors work too."""
    return lower + 1 / (np.exp(-s) + 1 / width)


def unbounded(value: Floats, lower: Floats, width: Floats) -> Floats:
    above = np.maximum(value - lower, 1e-3 * np.minimum(lower, width) + 1e-300)
    above = np.where(above < (1 - 1e-12) * width, above, 0.999 * width)
    return -np.log(1 / above - 1 / width)


def tabulate(
    log_density: Callable[[Floats], Floats], typical: Floats, lower: Floats, width: Floats
) -> tuple[Floats, Floats, Floats]:
    """`low`, `step` and `table` of K priors, whose `log_density` takes an (m, K) array."""
    s = unbounded(typical, lower, width) + _OFFSETS[:, None]
    with np.errstate(all="ignore"):
        cost = s + 2 * np.log(np.exp(-s) + 1 / width) - log_density(bounded(s, lower, width))
    for column in cost.T:  # where the density underflows, it goes on falling steeply
        usable = np.abs(column) < 1e100
        if not usable.all():
            first, last = np.flatnonzero(usable)[[0, -1]]
            column[:first] = column[first] + np.arange(first, 0, -1)
            column[last:] = column[last] + np.arange(len(column) - last)
    return s[3], np.full(len(typical), _STEP), np.ascontiguousarray(_coefficients(cost).T)


def _coefficients(values: Floats) -> Floats:
    """B-spline coefficients from values at the nodes. Local, and all but interpolating."""
    second = np.diff(values, 2, axis=0)
    return values[2:-2] - second[1:-1] / 6 + np.diff(second, 2, axis=0) / 36


@kernel
def spline_weights(position: float, intervals: int) -> tuple[int, tuple[tuple[float, ...], ...]]:
    """Where a uniform cubic B-spline is read: the first of four coefficients, and their weights.

    The weights (3, 4) give the value and two derivatives. `position` counts intervals, and is
    held to the table.
    """
    inside = (position if position < intervals else intervals) if position > 0 else 0.0
    first = int(inside) - (inside == intervals)
    f = inside - first
    g = 1 - f
    return first, (
        (g * g * g / 6, 2 / 3 - f * f * (1 - f / 2), 2 / 3 - g * g * (1 - g / 2), f * f * f / 6),
        (-g * g / 2, f * (1.5 * f - 2), g * (2 - 1.5 * g), f * f / 2),
        (g, 3 * f - 2, 3 * g - 2, f),
    )


@separate
def unpack(prior: Hyperprior, rho: Floats) -> tuple[Floats, Floats, Floats]:
    """Evaluate everything that depends on one element of ρ alone.

    Given several ρ end to end, it gives `chain` and `cost` likewise, and the `logs` of the last.

    Returns
    -------
    logs : (all,)
    chain : (2, K)
        The first and second derivative of each free log with respect to its ρ.
    cost : (3, K)
        −log π(ρ_k), and its two derivatives.
    """
    logs, chain, cost = prior.logs.copy(), np.empty((2, len(rho))), np.zeros((3, len(rho)))
    intervals = prior.table.shape[1] - 3
    for i in range(len(rho)):
        k = i % len(prior.free)
        power = prior.power[k]
        s = power * rho[i]
        above = 1 / (math.exp(-s) + 1 / prior.width[k])
        value, room = prior.lower[k] + above, 1 - above / prior.width[k]
        slope = above * room / value
        logs[prior.free[k]] = math.log(value)
        chain[0, i], chain[1, i] = power * slope, power * power * slope * (2 * room - 1 - slope)
        if prior.unit[k]:
            sinh, cosh = math.sinh(math.log(value)), math.cosh(math.log(value))
            logs[prior.free[k]] = prior.unit[k] * sinh
            chain[1, i] = prior.unit[k] * (cosh * chain[1, i] + sinh * chain[0, i] * chain[0, i])
            chain[0, i] *= prior.unit[k] * cosh

        position = (s - prior.low[k]) / prior.step[k]
        first, weights = spline_weights(position, intervals)
        for order in range(3):
            for j in range(4):
                cost[order, i] += weights[order][j] * prior.table[k, first + j]
        beyond = position if position < 0 else (position - intervals) * (position > intervals)
        cost[0, i] += beyond * cost[1, i]
        rate = power / prior.step[k]
        cost[1, i] *= rate
        cost[2, i] *= 0.0 if beyond else rate * rate
    return logs, chain, cost
