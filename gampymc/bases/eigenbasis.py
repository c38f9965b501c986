"""The leading eigenfunctions of a kernel on a grid, and their continuation beyond it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from gampymc.arrays import Floats
from gampymc.bases.basis import points
from gampymc.bases.kernels import Kernel, Stationary
from gampymc.bases.rows import Rows
from gampymc.bases.spline import Spline, wrap
from gampymc.data.expression import ArrayMapper
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.parallel import slices

NUGGET = 1e-10
"""The variance added to each weight when the length scale is learned."""

ENERGY = 1 - 1e-6
"""The share of the variance that a basis keeps by default, where its size allows."""

_ROUNDING = 1e-14  # Eigenvalues below this share of the largest are noise.
_BLOCK = 1_024


@dataclass(frozen=True)
class Region:
    """Where a basis stands for the whole process: a union of balls, with a soft edge.

    Attributes
    ----------
    centres : (balls, d)
    radii : (balls,)
    edge : float
        The edge's width.
    """

    centres: Floats
    radii: Floats
    edge: float

    def beyond(self, at: Floats) -> Floats:
        """For (n, d) points: 0 inside, rising smoothly to 1 across the edge."""
        depth = np.clip((cdist(self.centres, at) - self.radii[:, None]).min(0) / self.edge, 0, 1)
        return depth**2 * (3 - 2 * depth)


@dataclass(frozen=True)
class KernelSum:
    """The sum of some kernels that differ in length scale and variance."""

    kernels: tuple[Stationary, ...]

    def __call__(self, a: Floats, b: Floats) -> Floats:
        distances = self.kernels[0].distances(a, b)
        return sum((kernel.at(distances) for kernel in self.kernels), np.zeros_like(distances))


@dataclass(frozen=True)
class Eigenbasis:
    """A Gaussian process f, summarised by the weights w = `functionals`' f(`nodes`).

    Within the region the functions interpolate eigenvectors. Across its edge they pass into the
    process' mean given w, which fades to zero far away; `gp_conditional` supplies the rest.

    Attributes
    ----------
    nodes : (m, d)
    functionals : (m, size)
    interpolant : Spline or KernelSum
    values : (interpolant's size, size)
        The functions within the region, in terms of the interpolant's.
    outer : (m, size)
        The functions beyond it, in terms of the kernel at the nodes.
    learned : bool
        If so, `kernel` has the shortest length scale. If not, w is standard normal.
    lost : float
        The share of the variance at the nodes that truncation dropped.
    automatic : bool
        For the algebra: whether the truncation was left open, so that it may change.
    """

    inputs: tuple[ArrayMapper, ...]
    kernel: Kernel
    nodes: Floats
    functionals: Floats
    interpolant: Spline | KernelSum
    values: Floats
    outer: Floats
    region: Region
    learned: bool
    lost: float
    automatic: bool = False

    names = None

    @property
    def size(self) -> int:
        return self.values.shape[1]

    @property
    def period(self) -> float | None:
        return self.kernel.period

    def locate(self, table: Table) -> Floats:
        """The rows' (n, d) points. Under a period, those off the grid move to the nearest cycle."""
        at = points(table, self.inputs)
        if self.period is None:
            return at
        low, high = self.nodes[0, 0], self.nodes[-1, 0]
        start = low - max(0, self.period - (high - low)) / 2
        return np.where((at < low) | (at > high), wrap(at, start, self.period), at)

    def beyond(self, at: Floats) -> Floats:
        """How far located points have crossed the region's edge, from 0 to 1."""
        length = 2**20 // len(self.region.radii)
        return np.concatenate([self.region.beyond(at[block]) for block in slices(len(at), length)])

    def rows(self, table: Table) -> Rows:
        at = self.locate(table)
        value = np.empty((len(at), self.size))
        length = _BLOCK * (16 if isinstance(self.interpolant, Spline) else 1)
        for block in slices(len(at), length):
            value[block] = self.at(at[block])
        return Rows(value, None, self.size)

    def at(self, at: Floats) -> Floats:
        """The (n, size) functions at located points."""
        if isinstance(self.interpolant, Spline):
            value = self.interpolant.at(at[:, 0].copy()).matrix() @ self.values
        else:
            value = self.interpolant(at, self.nodes) @ self.values
        beyond = self.beyond(at)
        out = np.flatnonzero(beyond)
        share = beyond[out, None]
        value[out] = (1 - share) * value[out] + share * (
            self.kernel(at[out], self.nodes) @ self.outer
        )
        return value

    def given_weights(self, corrlen: float | None) -> tuple[Kernel, Floats, Floats]:
        """The kernel k at a length scale, and what conditions the process on its weights.

        Returns
        -------
        kernel : Kernel
        whitened : (m, size)
            k(x, nodes) @ whitened is the covariance of f(x) with the standardised weights.
        whitener : (size, size)
            It standardises the weights.
        """
        if corrlen is None or not isinstance(self.kernel, Stationary):
            return self.kernel, self.functionals, np.eye(self.size)
        kernel = replace(self.kernel, corrlen=corrlen)
        whitener = np.linalg.inv(weight_root(kernel(self.nodes, self.nodes), self.functionals))
        return kernel, self.functionals @ whitener.T, whitener


def weight_root(covariance: Floats, functionals: Floats) -> Floats:
    """The Cholesky factor of the weights' covariance, given that of the process at the nodes."""
    nugget = NUGGET * np.eye(functionals.shape[1])
    return np.linalg.cholesky(functionals.T @ covariance @ functionals + nugget)


def leading(covariance: Floats, spare: float, most: int) -> tuple[Floats, Floats, float]:
    """The fewest leading eigenpairs, at most `most`, that leave out at most `spare` of the trace.

    Returns the (q,) eigenvalues, the (m, q) eigenvectors, and the sum of the other eigenvalues.
    """
    if np.count_nonzero(covariance) == np.count_nonzero(np.diag(covariance)):
        order = np.argsort(-np.diag(covariance), kind="stable")
        variances, vectors = np.diag(covariance)[order], np.eye(len(order))[:, order]
    else:
        variances, vectors = (np.flip(part, -1) for part in np.linalg.eigh(covariance))
    asymmetry = np.abs(covariance - covariance.T).max()
    if variances[0] <= 0 or max(-variances[-1], asymmetry) > 1e-8 * variances[0]:
        raise GAMError(
            "The kernel is not a covariance: on the grid it must be symmetric, positive "
            f"semi-definite and not zero. Its eigenvalues run from {variances[-1]:.3g} to "
            f"{variances[0]:.3g}, and it differs from its transpose by {asymmetry:.3g}."
        )
    variances = np.where(variances > _ROUNDING * variances[0], variances, 0)
    tails = variances[::-1].cumsum()[::-1]
    count = min(most, max(1, int(np.sum(tails > spare * (1 + 1e-9)))))
    vectors = vectors[:, :count]
    first = np.argmax(np.abs(vectors) > 1e-6 * np.abs(vectors).max(axis=0), axis=0)
    signs = np.sign(vectors[first, np.arange(count)])
    return variances[:count], vectors * signs, float(variances[count:].sum())


def on_grid(
    input: ArrayMapper, kernel: Kernel, grid: Floats, energy: float, most: int | None = None
) -> Eigenbasis:
    """The columns of UΛ^½ for the kernel on a sorted grid, interpolated linearly.

    The region reaches one step past each end, since `arange` stops short of its end.
    """
    nodes = grid[:, None]
    covariance = kernel(nodes, nodes)
    trace = covariance.trace()
    variances, vectors, lost = leading(covariance, (1 - energy) * trace, most or len(grid))
    values, functionals = vectors * np.sqrt(variances), vectors / np.sqrt(variances)

    low, high = 2 * grid[0] - grid[1], 2 * grid[-1] - grid[-2]
    breaks = grid
    if kernel.period and 1e-9 < (grid[0] + kernel.period - grid[-1]) / (high - grid[-1]) <= 2:
        # The grid all but closes the cycle, so its ends are joined.
        breaks = np.concatenate([[grid[-1] - kernel.period], grid, [grid[0] + kernel.period]])
        values = np.vstack([values[-1], values, values[0]])
    edge = (grid[-1] - grid[0]) / len(variances)
    region = Region(np.array([[(low + high) / 2]]), np.array([(high - low) / 2]), edge)
    spline = Spline.clamped(input, breaks, 1)
    return Eigenbasis(
        (input,),
        kernel,
        nodes,
        functionals,
        spline,
        values,
        functionals,
        region,
        False,
        lost / trace,
    )
