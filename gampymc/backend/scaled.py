"""The joint model in coordinates where the Laplace step says that it is standard normal.

Neither a centred nor a non-centred model suits a smooth: the data fix its first coordinates,
and the prior fixes its last. So each coordinate is written as its own approximate conditional,
which moves between the two forms as the prior follows ρ, and as the likelihood follows the
dispersion; see `conditionals`. Then those and ρ are whitened at the mode.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve_triangular

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.laplace.modes import Mode
from gampymc.laplace.solution import Solution
from gampymc.latent.blocks import ProcessBlock
from gampymc.latent.defaults import scale
from gampymc.latent.fields import Whitener
from gampymc.latent.likelihood import RowLikelihood
from gampymc.linalg import Symmetric, as_sparse
from gampymc.linalg.design import Block
from gampymc.linalg.symmetric import Cholesky

_UNWHITENED = 0.1  # the variance, in the whole position, of what is left out of the whitening

# A process cannot be rotated, so its coordinates share what the data say, and may outnumber rows.
# Crediting each with all of that would centre too many of them, and make a funnel at large sds.
_OWN_SHARE = 0.2
# Where a curve turns flat, its fast coordinates move its whole rise, which the data see sharply.
# Crediting them with none of that makes a funnel at large sds, and with all of it one at small sds.
_RECTIFIED_SHARE = 0.1
_CORNER = 3.0  # a precision: however sharp the data, a flat difference is free below the corner
_LEEWAY = 8.0  # units of a predictor, by which even a row with no curvature lets it move
_ALONE = 1.5  # the weight of what the data say of a field's coordinate if no other offsets it
_PROBES = 64  # draws from which the information on a field's coordinates is estimated


class Wall(NamedTuple):
    """A row whose likelihood is flat until `sign` · η passes `sign` · `edge`; see `walls`."""

    row: int
    sign: int
    edge: float


@dataclass(frozen=True)
class Frame:
    """Coordinates v with u = axes @ v, whose prior sds are all 1 at the mode. A field keeps u.

    `factor` is that of the posterior precision of u at the mode's ρ, and whitens u. The `mode`
    and the factor are those of the model without the rows of any `walls`.
    """

    solution: Solution
    mode: Mode
    factor: Cholesky
    walls: tuple[Wall, ...] = ()

    @cached_property
    def logs(self) -> Floats:
        return self.solution.structure.hyperprior.to_logs(self.mode.rho)

    @cached_property
    def sds(self) -> Floats:
        sds = self.solution.structure.penalty.diagonal(self.logs) ** -0.5
        return np.where(self.in_field, 1, sds)

    @property
    def in_field(self) -> Booleans:
        return self.solution.structure.penalty.in_field

    @cached_property
    def weights(self) -> Floats:
        """Those of the fields."""
        return self.solution.structure.penalty.field_weights(self.logs)

    @cached_property
    def whitener(self) -> Whitener:
        """The fields' T."""
        t = self.solution.structure.penalty.whitener
        return t._replace(values=t.values * self.weights[t.weight_of])

    @cached_property
    def whitening(self) -> sparse.csr_array:
        """T in the fields, and the identity elsewhere."""
        return self.whitener.matrix() + sparse.diags_array(1.0 - self.in_field)

    @cached_property
    def working(self) -> tuple[Floats, Floats]:
        """Each row's slopes and curvatures (D, n) in its predictors, at the mode."""
        criterion, count = self.solution.criterion, len(self.fitted)
        phi = criterion.phi(self.mode.rho)
        _, first, second = criterion.rows.tensors(self.block.response, self.fitted, phi, 2)
        return first[:count], np.abs(second.diagonal().T[:count])

    @cached_property
    def curvature(self) -> Symmetric:
        """The likelihood's, with a least weight for each row.

        A zero count or a separated outcome has no curvature at the mode, and yet bars a large
        wiggle. Crediting it with nothing would make a funnel at large sds.
        """
        solution, curvature = self.solution, self.mode.point.expansion.curvature
        if not isinstance(solution.criterion.likelihood, RowLikelihood):
            return curvature
        weights = self.working[1]
        units = np.array([scale(solution.problem, key)[1] for key in solution.structure.terms])
        least = np.minimum((_LEEWAY * units) ** -2, weights.mean(axis=1))
        added = np.maximum(least[:, None] - weights, 0) * np.eye(len(weights))[:, :, None]
        added[..., [wall.row for wall in self.walls]] = 0
        return curvature + solution.design.lower_gram(self.block.matrix.gram(added))

    @cached_property
    def rotations(self) -> list[tuple[Integers, Floats, Floats]]:
        """Coordinates (m, r) under one penalty, rotated until the data see them one by one.

        With them come the likelihood's precisions (m, r), and the rotations (m, r, r).
        """
        penalty, found = self.solution.structure.penalty, []
        for k in range(len(penalty.strengths)):
            for index in penalty.by_level(penalty.exclusive(k)):
                sds = self.sds[index]
                information = self.curvature.block(index) * sds[:, None] * sds[:, :, None]
                found.append((index, *np.linalg.eigh(information)))
        return found

    @cached_property
    def axes(self) -> sparse.csr_array:
        turn = _with_blocks(np.ones(len(self.sds)), [(i, turn) for i, _, turn in self.rotations])
        return sparse.csr_array(turn * self.sds[:, None])

    @cached_property
    def inward(self) -> sparse.csr_array:
        """The inverse of `axes`."""
        return sparse.csr_array(self.axes.T / self.sds**2)

    @cached_property
    def information(self) -> Floats:
        """The likelihood's precision on each coordinate. It shapes the sampler, not the model."""
        information = self.curvature.diagonal() * self.sds**2
        for index, values, _ in self.rotations:
            information[index] = values
        for block in self.solution.structure.penalty.blocks:
            information[block.span] *= _OWN_SHARE if isinstance(block, ProcessBlock) else 1
        if self.in_field.any():
            information[self.in_field] = self._on_fields()[self.in_field]
        if self.solution.structure.shaped:
            information += _RECTIFIED_SHARE * self._on_differences()
        return np.abs(information)

    def _on_differences(self) -> Floats:
        """The precision if each of the rectifier's differences were seen on its own."""
        criterion, rectifier = self.solution.criterion, self.solution.structure.rectifier
        u, phi = rectifier(self.mode.point.latent), criterion.phi(self.mode.rho)
        curvature = criterion.likelihood.expand(u, phi).curvature.to_sparse()
        each = (rectifier.sums.T @ curvature @ rectifier.sums).diagonal()
        return np.minimum(np.abs(each), _CORNER) @ (rectifier.differences @ self.axes).power(2)

    def _on_fields(self) -> Floats:
        """1 / var(y) − 1 for y = Tu, which is the slope of T⁻ᵀGu on y among posterior draws.

        That is near zero for a coordinate that others can offset, such as a series' first value.
        But if it alone followed ρ, it would move every row. The mean square of T⁻ᵀGu measures that.
        """
        point, rng = self.mode.point, np.random.default_rng(0)
        u = point.factor.colour(rng.standard_normal((_PROBES, len(self.sds)))).T
        pull = spsolve_triangular(self.whitening.T, point.expansion.curvature @ u, lower=False)
        y = self.whitening @ u
        own = np.maximum(np.vecdot(y, pull), 0) / np.vecdot(y, y)
        return own + _ALONE * np.mean(pull**2, axis=1)

    @cached_property
    def block(self) -> Block:
        """All the rows."""
        design = self.solution.design
        return design.evaluate(design.rows.sample, slice(0, design.n_rows))

    @cached_property
    def fitted(self) -> Floats:
        """The predictors (D, n) at the mode."""
        u = self.solution.structure.rectifier(self.mode.point.latent)
        return self.block.predictors(self.solution.design.lift(u))

    @cached_property
    def owner(self) -> Integers:
        """The place of each coordinate's predictor. The mean's dense coordinates come first."""
        structure = self.solution.structure
        places = [list(structure.terms).index(part.predictor) for part in structure.parts]
        return np.repeat(places, [part.size for part in structure.parts])

    @cached_property
    def centre(self) -> Floats:
        """The mode of v, or in a field that of Tu."""
        return self.whitening @ (self.inward @ self.mode.point.latent)

    @cached_property
    def score(self) -> Floats:
        """The log-likelihood's gradient in v at the mode."""
        return -(self.axes.T @ self.mode.point.expansion.gradient)

    @cached_property
    def to_w(self) -> sparse.csr_array:
        """The matrix that gives w from u less its mode, at ρ̂."""
        penalty, information, blocks = self.solution.structure.penalty, self.information, []
        for b, block in enumerate(penalty.blocks):
            index = np.r_[block.span].reshape(block.copies, block.size)
            lower = penalty.factor(b, self.logs) / self.sds[index[0], None]
            weight, whitener = information[index] * lower.diagonal(), np.tril(np.linalg.inv(lower))
            spread = np.sqrt(1 + weight * lower.diagonal())
            own = whitener + weight[:, None] * np.eye(block.size)
            blocks.append((index, own / spread[:, :, None]))
        return _with_blocks(np.sqrt(1 + information), blocks) @ self.whitening @ self.inward

    @cached_property
    def posterior_sds(self) -> Floats:
        """Of u, at ρ̂."""
        return np.sqrt(self.factor.inverse.diagonal())

    @cached_property
    def predictor_sds(self) -> Floats:
        """The posterior sds (D, n) of the rows' predictors, at ρ̂."""
        covariance = self.solution.design.lift_covariance(self.factor.inverse)
        return np.sqrt(self.block.matrix.leverage(covariance).diagonal().T)

    @cached_property
    def upper(self) -> tuple[sparse.csr_array, Integers]:
        """`as_sparse.upper` of the posterior precision, without the entries that barely whiten."""
        matrix, order = as_sparse.upper(self.factor)
        squares = (matrix.data * self.posterior_sds[matrix.indices]) ** 2
        rising = np.argsort(squares)
        matrix.data[rising[squares[rising].cumsum() < _UNWHITENED]] = 0
        return matrix, order


def _with_blocks(diagonal: Floats, blocks: list[tuple[Integers, Floats]]) -> sparse.csr_array:
    """A diagonal matrix, but for blocks (m, r, r) at some coordinates (m, r)."""
    rest = np.delete(np.arange(len(diagonal)), [i for index, _ in blocks for i in index.flat])
    pieces: list[tuple[np.ndarray, ...]] = [(diagonal[rest], rest, rest)]
    pieces += [np.broadcast_arrays(own, at[:, :, None], at[:, None]) for at, own in blocks]
    values, *places = (np.concatenate(each, axis=None) for each in zip(*pieces, strict=True))
    used = values != 0
    entries = values[used], tuple(each[used] for each in places)
    return sparse.csr_array(entries, (len(diagonal),) * 2)
