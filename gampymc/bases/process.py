"""An eigenbasis that covers the data, for a length scale that is given or is to be learned."""

import math
from dataclasses import replace

import numpy as np
from scipy.interpolate import make_interp_spline

from gampymc.arrays import Floats, Integers
from gampymc.bases.eigenbasis import Eigenbasis, KernelSum, Region, leading, weight_root
from gampymc.bases.kernels import Stationary
from gampymc.bases.shrinkage import Correlation
from gampymc.bases.spline import Spline
from gampymc.data.expression import ArrayMapper

NODES_PER_FUNCTION = 3

_TABLE_STEP = 0.1
_RUNG = 4.0  # Each kernel of the mixture is this many times longer, and heavier, than the last.


def lattice(at: Floats, count: int) -> tuple[Floats, float]:
    """About `count` nodes of a lattice that lie near the (n, d) points, and its step.

    Empty stretches get no nodes, so an outlier does not coarsen the lattice for the bulk.
    """
    dimensions = at.shape[1]
    low, extents = at.min(axis=0), np.ptp(at, axis=0)
    reach = {1: count // 8, 2: 2}.get(dimensions, 0)
    steps = np.geomspace(extents.max(), extents.max() / count, 200) * 0.999
    step = steps[np.prod(np.ceil(extents / steps[:, None]) + 1, axis=1) <= count].min(
        initial=extents.max() * 1.001
    )
    around = np.indices((2 * reach + 2,) * dimensions).reshape(dimensions, -1).T - reach
    occupied = 0
    for _ in range(12):
        last = np.ceil(extents / step).astype(np.int64)
        cells = _distinct_rows(((at - low) * (last / extents) + 1e-6).astype(np.int64), last)
        near = _distinct_rows((cells[:, None] + around).reshape(-1, dimensions).clip(0, last), last)
        if occupied and len(near) > 1.25 * count:
            break
        nodes, spacing = low + near * (extents / last), float(step)
        resolved = len(cells) == occupied and len(cells) > 8
        finer = step * (len(near) / count) ** (1 / dimensions)
        if len(near) > 0.6 * count or resolved or np.prod(extents / finer + 2) > 2.0**60:
            break
        step, occupied = finer, len(cells)
    return nodes, spacing


def _distinct_rows(cells: Integers, last: Integers) -> Integers:
    shape = tuple(last + 1)
    flat = np.unique(np.ravel_multi_index(tuple(cells.T), shape))
    return np.column_stack(np.unravel_index(flat, shape))


def covering(
    inputs: tuple[ArrayMapper, ...],
    kernel: Stationary,
    nodes: Floats,
    step: float,
    energy: float,
    most: int,
    learned: bool,
) -> Eigenbasis:
    """The kernel's eigenfunctions on a lattice, interpolated smoothly.

    For a length scale that is `learned`, the kernel has the shortest. Longer kernels are then mixed
    in, since short eigenfunctions alone follow a slow trend badly near the lattice's ends.
    """
    count = len(nodes)
    distances = kernel.distances(nodes, nodes)
    rungs = 1 + learned * min(
        3, max(1, math.ceil(math.log(distances.max() / kernel.corrlen, _RUNG)))
    )
    mixture = KernelSum(
        tuple(
            replace(kernel, corrlen=kernel.corrlen * _RUNG**rung, variance=_RUNG**rung)
            for rung in range(rungs)
        )
    )
    variances, vectors, lost = leading(mixture(nodes, nodes), (1 - energy) * count, most)
    scale = np.sqrt(count if learned else variances)
    functionals = outer = vectors / scale
    if learned:
        whitener = np.linalg.inv(weight_root(kernel.at(distances), functionals))
        outer = functionals @ whitener.T @ whitener

    dimensions = nodes.shape[1]
    edge = step * (count / len(variances)) ** (1 / dimensions)
    interpolant: Spline | KernelSum
    if dimensions > 1:
        interpolant, values = mixture, vectors * scale / variances
        region = Region(nodes, np.full(count, 0.501 * step * np.sqrt(dimensions)), edge)
    else:
        grid = nodes[:, 0]
        if kernel.period:
            interpolant = Spline.cyclic(inputs[0], grid, kernel.period)
            region = Region(nodes[:1], np.array([2 * kernel.period]), edge)
        else:
            interpolant = Spline.clamped(inputs[0], np.delete(grid, [1, -2]))
            runs = np.split(grid, np.flatnonzero(np.diff(grid) > 1.5 * step) + 1)
            low, high = np.array([run[[0, -1]] for run in runs]).T
            region = Region((low + high)[:, None] / 2, (high - low + step) / 2, edge)
        values = np.linalg.solve(interpolant.at(grid.copy()).dense(), vectors * scale)
    return Eigenbasis(
        inputs,
        kernel,
        nodes,
        functionals,
        interpolant,
        values,
        outer,
        region,
        learned,
        lost / count,
    )


def tabulate(basis: Eigenbasis, kernel: Stationary, typical: float) -> Correlation:
    """The root of the weights' covariance, as a cubic spline in the log length scale.

    It runs from a fifth of the kernel's own length scale to 200 times the `typical` one.
    """
    distances, where = np.unique(kernel.distances(basis.nodes, basis.nodes), return_inverse=True)
    low = math.log(kernel.corrlen / 5)
    intervals = math.ceil((math.log(200 * max(typical, kernel.corrlen)) - low) / _TABLE_STEP)
    roots = [
        weight_root(replace(kernel, corrlen=corrlen).at(distances)[where], basis.functionals)
        for corrlen in np.exp(low + _TABLE_STEP * np.arange(intervals + 1))
    ]
    sites, knots = np.arange(intervals + 1.0), np.arange(-3.0, intervals + 4)
    cardinal = make_interp_spline(sites, np.eye(len(sites)), t=knots, bc_type="natural").c
    table = np.tensordot(cardinal, roots, axes=1)
    return Correlation(table, low, _TABLE_STEP, typical, kernel.corrlen)
