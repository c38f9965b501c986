"""Where a PyMC distribution has its mass: its density, its bounds and a typical value."""

import threading
from typing import Any

import numpy as np

from gampymc.arrays import Floats
from gampymc.parallel import fork_safe
from gampymc.priors.spec import (
    components,
    evaluate,
    name_of,
    parameters,
    shape_of,
)

# A PyTensor function keeps its intermediate values in itself.
_EVALUATING = fork_safe(threading.Lock())
_FAR = 1e30  # In the search for a support, this is infinite and its reciprocal is zero.


class LogDensity:
    """Of each element, as a function of arrays. A vector of priors runs along the last axis."""

    def __init__(self, variable: Any) -> None:
        import pymc as pm
        import pytensor
        import pytensor.tensor as pt

        value = pt.dmatrix()
        self._function = pytensor.function([value], pm.logp(variable, value), mode="FAST_COMPILE")

    def __call__(self, value: Floats) -> Floats:
        matrix = np.reshape(value, (-1, *(np.shape(value)[-1:] or (1,))))
        with _EVALUATING, np.errstate(all="ignore"):
            return self._function(matrix).reshape(np.shape(value))


def support_of(variable: Any) -> tuple[Floats, Floats]:
    import pytensor.tensor as pt

    inner = [support_of(part) for part in components(variable)]
    match name_of(variable):
        case "Truncated":
            lower, upper = map(evaluate, parameters(variable))
            return np.maximum(lower, inner[0][0]), np.minimum(upper, inner[0][1])
        case "Mixture":
            lowers, uppers = (_by_component(variable, ends) for ends in zip(*inner, strict=True))
            return lowers.min(axis=-1), uppers.max(axis=-1)
        case "VonMises":
            return np.array(-np.pi), np.array(np.pi)
        case "Wald":
            return evaluate(parameters(variable)[2]), np.array(np.inf)
    if _is_opaque(variable):
        return _edge(variable, -1), _edge(variable, 1)
    node = variable.owner
    if (transform := default_transform(variable)) is None:
        return np.array(-np.inf), np.array(np.inf)
    with np.errstate(all="ignore"):
        ends = [
            evaluate(transform.backward(pt.constant(end, dtype="float64"), *node.inputs))
            for end in (-800.0, 800.0)
        ]
    return np.minimum(*ends), np.maximum(*ends)


def default_transform(variable: Any) -> Any:
    """PyMC's map from the real line onto the distribution's support, if it has one."""
    from pymc.distributions.transforms import _default_transform

    return _default_transform(variable.owner.op, variable)


def _is_opaque(variable: Any) -> bool:
    """Whether only the density can tell where the mass is, as for a `pm.CustomDist`."""
    return name_of(variable) is None and default_transform(variable) is None


def _edge(variable: Any, side: int) -> Floats:
    """Where the density ends on one side, by a search on ever finer grids."""
    density, far = LogDensity(variable), side * np.arcsinh(_FAR**2)
    inside = np.arcsinh(typical_of(variable).ravel() * _FAR)
    outside, each = np.full(len(inside), far), np.arange(len(inside))
    for _ in range(7):
        grid = np.linspace(inside, outside, 257)
        last = 256 - (density(np.sinh(grid) / _FAR) > -np.inf)[::-1].argmax(axis=0)
        inside, outside = grid[last, each], grid[np.minimum(last + 1, 256), each]
    edge = np.where(np.abs(inside) < 1, 0, np.sinh(inside) / _FAR)
    return np.where(inside == far, side * np.inf, edge).reshape(shape_of(variable))


def _densest(variable: Any, guess: Floats) -> Floats:
    """The point with the most mass on a log scale, among those of a wide grid and by a guess."""
    guess = np.broadcast_to(guess, shape_of(variable)).ravel()
    sizes = np.geomspace(1 / _FAR, _FAR, 2000)[:, None] * np.ones(len(guess))
    points = np.vstack([guess * (1 - 1e-6), guess * (1 + 1e-6), sizes, -sizes])
    with np.errstate(all="ignore"):
        mass = LogDensity(variable)(points) + np.log(np.abs(points))
    best = np.where(np.isfinite(mass), mass, -np.inf).argmax(axis=0)
    return points[best, np.arange(len(guess))].reshape(shape_of(variable))


def typical_of(variable: Any) -> Floats:
    import pymc as pm
    from pymc.distributions.distribution import support_point

    inner = [typical_of(part) for part in components(variable)]
    match name_of(variable):
        case "Truncated":
            height = np.exp(evaluate(pm.logp(components(variable)[0], inner[0])))
            value = _inside(inner[0], 0.4 / height, *support_of(variable))
        case "TruncatedNormal":
            value = _inside(*map(evaluate, parameters(variable)))
        case "Mixture":  # The heaviest component's, since the mean may fall between them.
            weights = evaluate(parameters(variable)[0])
            values, weights = np.broadcast_arrays(_by_component(variable, inner), weights)
            value = np.take_along_axis(values, weights.argmax(-1)[..., None], -1)[..., 0]
        case "LogNormal":  # The median, since the mean of a wide one is far out in the tail.
            value = np.exp(evaluate(parameters(variable)[0]))
        case "Wald":
            mean, _, shift = map(evaluate, parameters(variable))
            value = mean + shift
        case _ if _is_opaque(variable):  # Its support point is often 0, even outside the support.
            value = _densest(variable, evaluate(support_point(variable)))
        case _:
            value = evaluate(support_point(variable))
    return np.broadcast_to(value, shape_of(variable)).copy()


def _inside(centre: Floats, width: Floats, lower: Floats, upper: Floats) -> Floats:
    """The nearest point to `centre` that is half a `width` inside the bounds, or else midway."""
    margin = np.minimum(width, upper - lower) / 2
    return np.clip(centre, lower + margin, upper - margin)


def _by_component(mixture: Any, values: Any) -> Floats:
    """Something of each of a mixture's components, along the last axis."""
    if len(values) == 1:
        return np.broadcast_to(values[0], shape_of(components(mixture)[0]))
    return np.stack(np.broadcast_arrays(*values), axis=-1)
