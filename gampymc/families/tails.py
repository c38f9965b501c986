"""The log of a tail's probability, with derivatives, for a family that has only a cdf.

The derivatives are those of the polynomial through a small grid of values. Where the cdf is too
near 0 or 1 to give those values, the density is integrated.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import factorial, logsumexp

from gampymc.arrays import Floats
from gampymc.families.jet import Jet, taylor_terms, value_of
from gampymc.families.response import Response

if TYPE_CHECKING:
    from gampymc.families.family import Family

_NODES = np.arange(-2.0, 3.0)
_DERIVATIVES = np.linalg.inv(np.vander(_NODES, increasing=True) / factorial(range(5)))
_STEP = 0.02  # of the distance over which the tail changes
_LEAST_UPPER, _LEAST_LOWER = 1e-4, 1e-280  # tails that a cdf still gives to 12 digits
_IMPOSSIBLE = -1e100  # stands for the log of 0, so that differences are defined
_SPACING = 0.3
_LOG_DISTANCES = np.arange(-30, 20, _SPACING)[:, None]
_COUNTED = 100  # values of a discrete tail, beyond which their sum is an integral


@np.errstate(all="ignore")
def tail_from_cdf(family: Family, response: Response, upper: bool, *arguments: Any) -> Any:
    """See `Family.log_tail`."""
    centre = list(map(value_of, arguments))
    value = _log_tail(family, response, upper, centre)
    moved = {i: each for i, each in enumerate(arguments) if isinstance(each, Jet)}
    if not moved:
        return value
    grid, steps = list(centre), _steps(family, response, centre, value)
    for axis, i in enumerate(moved):
        grid[i] = centre[i] + steps[i] * _NODES.reshape(
            -1, *[1] * (len(moved) - axis - 1 + value.ndim)
        )
    table = _log_tail(family, response, upper, grid) - value
    for axis in range(len(moved)):
        table = np.moveaxis(np.tensordot(_DERIVATIVES, table, (1, axis)), 0, axis)
    moves = (jet * (1 / steps[i]) for i, jet in moved.items())
    return taylor_terms(table.__getitem__, *moves) + value


def _steps(family: Family, response: Response, centre: list[Any], value: Floats) -> list[Floats]:
    """A step in each argument, from how fast the density at the bound changes with it."""
    at = Response(np.maximum(response.y, family.support.lower), _own_weights(family, response))
    density, steps = family.expand(at, centre, 2), []
    for i, link in enumerate([family.link, *(each.link for each in family.parameters)]):
        information = np.abs(density.derivative(i, i)) + density.derivative(i) ** 2 / (
            1 - 2 * value
        )
        reach = np.where(information > 0, information**-0.5, 1.0)
        reach = np.where(reach > 0, reach, 1.0)
        steps.append(_STEP * (reach if link.has_units else np.fmin(reach, 1)))
    return steps


def _own_weights(family: Family, response: Response) -> Floats:
    """The weights that shape one observation."""
    return response.weights if family.precision_weights else np.ones(len(response))


def _log_tail(family: Family, response: Response, upper: bool, arguments: list[Any]) -> Floats:
    y, weights, (eta, *linked) = response.y, _own_weights(family, response), arguments
    below = family.cdf(
        y, family.link.inverse(eta), *family.parameter_values(linked), weights=weights
    )
    log = np.log1p(-below) if upper else np.log(below)
    if (far := 1 - below < _LEAST_UPPER if upper else below < _LEAST_LOWER).any():
        own = (np.broadcast_to(each, far.shape)[far] for each in (y, weights, *arguments))
        log[far] = _integrated(family, upper, *own)
    return np.maximum(log, _IMPOSSIBLE)


def _integrated(family: Family, upper: bool, y: Floats, weights: Floats, *arguments: Any) -> Floats:
    """A far tail (m,), by the trapezoidal rule in the log of the distance from its bound."""
    sign, end = (1, family.support.upper) if upper else (-1, family.support.lower)
    eta, *linked = arguments
    location, values = family.link.inverse(eta), family.parameter_values(linked)
    scale = np.fmin(np.sqrt(family.variance(location, *values, weights=weights)), abs(y - location))

    def log_density(points: Floats) -> Floats:
        own, *tiled = (np.tile(each, len(points)) for each in (weights, *arguments))
        rows = Response(points.ravel(), own)
        log = (family.log_likelihood(rows, *tiled) + family.log_constant(rows)).reshape(
            points.shape
        )
        return np.where((sign * (end - points) >= 0) & ~np.isnan(log), log, -np.inf)

    terms = []
    if family.discrete:
        counted = y + upper + sign * np.arange(_COUNTED)[:, None]
        terms, y = [log_density(counted)], counted[-1] + sign / 2
    room = np.maximum(sign * (end - y), 1e-300)
    free = np.minimum(scale, room) * np.exp(_LOG_DISTANCES)
    share = 1 / (1 + free / room)  # keeps the nodes within the support
    terms.append(log_density(y + sign * free * share) + np.log(_SPACING * free * share**2))
    return logsumexp(np.vstack(terms), axis=0)
