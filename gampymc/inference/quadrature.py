"""Quadrature: a deterministic tensor rule that is dense at each mode and reaches the far tails.

Each axis takes the trapezoid rule in t(ρ) = Σ asinh((ρ − mode) / scale), whose nodes spread out
geometrically, so that an exponential tail costs only a few.
"""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from gampymc.arrays import Floats
from gampymc.errors import GAMError
from gampymc.inference.certificate import kish_ess
from gampymc.inference.posterior import Draws
from gampymc.inference.target import Target, from_weights, resample

_NODES = {1: 201, 2: 61, 3: 29, 4: 17, 5: 11}  # an axis, by the number of axes
_DEPTH = 11.0  # an axis ends where the criterion has risen by this much


def quadrature(target: Target) -> Draws:
    request, count = target.request, target.dimension
    if count not in _NODES:
        raise GAMError(
            f"inference='quadrature' takes at most {max(_NODES)} hyperparameters, and this model "
            f"has {count}. Use inference='auto'."
        )
    edges = [_edges(target, k, _NODES[count]) for k in range(count)]
    cells = np.indices([_NODES[count]] * count).reshape(count, -1)
    low, middle, high = (
        np.column_stack([axis[2 * cell + i] for axis, cell in zip(edges, cells, strict=True)])
        for i in range(3)
    )
    at_nodes = target.values(middle)
    mass = softmax(np.log(high - low).sum(axis=1) - at_nodes)

    # Draws on the nodes would have lumpy quantiles: spread them over their cells, and reweigh.
    chosen = resample(mass[None], 4 * request.total, request.rng)[0]
    rho = request.rng.uniform(low[chosen], high[chosen])
    values = target.values(rho)
    weights = softmax(at_nodes[chosen] - values)
    draws = from_weights(request, rho, values, weights)
    if (ess := kish_ess(weights)) < request.least_ess:
        return replace(draws, flaw=f"the grid is too coarse for this posterior (ESS {ess:.0f})")
    return draws


def _edges(target: Target, k: int, nodes: int) -> Floats:
    """The ends and middles of the cells along axis k, in turn."""
    ends, centres, scales = [], [], []
    for mode in target.modes:
        ridge = mode.scale @ mode.scale[k]
        sd = np.sqrt(ridge[k])
        for sign in (-1, 1):
            steps = sign * sd * np.geomspace(2, 60, 40)
            paths = [ridge / ridge[k], np.eye(len(ridge))[k]]
            values = [target.values(mode.rho + np.outer(steps, path)) for path in paths]
            inside = np.min(values, axis=0) < target.modes[0].point.value + _DEPTH
            ends.append(mode.rho[k] + steps[min(np.flatnonzero(inside).max(initial=0) + 1, 39)])
        centres.append(mode.rho[k])
        scales.append(2 * sd)
    line = np.linspace(min(ends), max(ends), 20_001)
    t = np.arcsinh((line[:, None] - centres) / scales).sum(axis=1)
    return np.interp(np.linspace(t[0], t[-1], 2 * nodes + 1), t, line)
