"""The joint model in coordinates where the Laplace step says that it is standard normal.

Neither a centred nor a non-centred model suits a smooth: the data fix its first coordinates,
and the prior fixes its last. So each coordinate is written as its own approximate conditional,
which moves between the two forms as the prior follows ρ, and as the likelihood follows the
dispersion; see `conditionals`. Then those and ρ are whitened at the mode.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve_triangular

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.backend import density
from gampymc.backend.likelihood import CompiledLikelihood
from gampymc.laplace.modes import Mode
from gampymc.laplace.solution import Solution
from gampymc.latent.blocks import ProcessBlock
from gampymc.latent.fields import Whitener
from gampymc.latent.likelihood import RowLikelihood
from gampymc.linalg.design import Block
from gampymc.linalg.matrices import SparseMatrix
from gampymc.linalg.sparse_kernels import SPARE, Compressed, Runs, pack

_JOINT_WORK = 3e6  # rows × coefficients²

# A process cannot be rotated, so its coordinates share what the data say, and may outnumber rows.
# Crediting each with all of that would centre too many of them, and make a funnel at large sds.
_OWN_SHARE = 0.2
# Where a curve turns flat, its fast coordinates move its whole rise, which the data see sharply.
# Crediting them with none of that makes a funnel at large sds, and with all of it one at small sds.
_RECTIFIED_SHARE = 0.1
_PROBES = 64  # draws from which the information on a field's coordinates is estimated


@dataclass(frozen=True)
class Frame:
    """Coordinates v with u = axes @ v, whose prior sds are all 1 at the mode. A field keeps u."""

    solution: Solution
    mode: Mode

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
    def rotations(self) -> list[tuple[Integers, Floats, Floats]]:
        """Coordinates (m, r) under one penalty, rotated until the data see them one by one.

        With them come the likelihood's precisions (m, r), and the rotations (m, r, r).
        """
        penalty, curvature = self.solution.structure.penalty, self.mode.point.expansion.curvature
        found = []
        for k in range(len(penalty.strengths)):
            for index in penalty.by_level(penalty.exclusive(k)):
                sds = self.sds[index]
                information = curvature.block(index) * sds[:, None] * sds[:, :, None]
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
        information = self.mode.point.expansion.curvature.diagonal() * self.sds**2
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
        return np.abs(each) @ (rectifier.differences @ self.axes).power(2)

    def _on_fields(self) -> Floats:
        """1 / var(y) − 1 for y = Tu, which is the slope of T⁻ᵀGu on y among posterior draws."""
        point, rng = self.mode.point, np.random.default_rng(0)
        u = point.factor.colour(rng.standard_normal((_PROBES, len(self.sds)))).T
        pull = spsolve_triangular(self.whitening.T, point.expansion.curvature @ u, lower=False)
        y = self.whitening @ u
        return np.maximum(np.vecdot(y, pull), 0) / np.vecdot(y, y)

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

    def joint(self, likelihood: CompiledLikelihood, mode_partition: Floats) -> density.Joint:
        """The model, with logsumexp(mode_partition @ [ρ, 1]) taken off its log density."""
        sharpness, rectifier = _sharpness(self, likelihood), self.solution.structure.rectifier
        return density.Joint(
            density.Whitening(
                *map(np.ascontiguousarray, (self.mode.rho, self.mode.scale, mode_partition))
            ),
            self.solution.structure.hyperprior,
            _coordinates(self, sharpness.together),
            density.Rectifier(
                Compressed.of(rectifier.differences @ self.axes),
                Compressed.of(self.inward @ rectifier.sums),
            ),
            _predictors(self, sharpness.together, likelihood),
            sharpness,
            likelihood.function.address,
            likelihood.data,
        )

    def outward(self, joint: density.Joint, positions: Floats) -> tuple[Floats, Floats]:
        """ρ and u, from positions along the last axis."""
        count = len(self.mode.rho)
        rho = self.mode.rho + positions[..., :count] @ self.mode.scale.T
        logs, v = joint.prior.to_logs(rho), positions[..., count:].copy()
        for draw in np.ndindex(v.shape[:-1]):
            v[draw] = density.forward(joint, logs[draw], v[draw]).v
        return rho, (v.reshape(-1, v.shape[-1]) @ self.axes.T).reshape(v.shape)


def _with_blocks(diagonal: Floats, blocks: list[tuple[Integers, Floats]]) -> sparse.csr_array:
    """A diagonal matrix, but for blocks (m, r, r) at some coordinates (m, r)."""
    rest = np.delete(np.arange(len(diagonal)), [i for index, _ in blocks for i in index.flat])
    pieces: list[tuple[np.ndarray, ...]] = [(diagonal[rest], rest, rest)]
    pieces += [np.broadcast_arrays(own, at[:, :, None], at[:, None]) for at, own in blocks]
    values, *places = (np.concatenate(each, axis=None) for each in zip(*pieces, strict=True))
    used = values != 0
    entries = values[used], tuple(each[used] for each in places)
    return sparse.csr_array(entries, (len(diagonal),) * 2)


def _coordinates(frame: Frame, together: int) -> density.Coordinates:
    penalty, point = frame.solution.structure.penalty, frame.mode.point
    inward = frame.whitening @ frame.inward
    centre, information = inward @ point.latent, frame.information
    shift, single, blocks = np.zeros(len(centre)), penalty.independent.copy(), []
    single[:together] = False
    for b, block in enumerate(penalty.blocks):  # At ρ̂, u is then its mode plus L⁻ᵀ position.
        index = np.r_[block.span].reshape(block.copies, block.size)
        lower = penalty.factor(b, frame.logs) / frame.sds[index[0], None]
        weight, whitener = information[index] * lower.diagonal(), np.tril(np.linalg.inv(lower))
        scale = np.sqrt(1 + weight * lower.diagonal())
        own = whitener + weight[:, None] * np.eye(block.size)
        blocks.append((index, own / scale[:, :, None]))
        shift[index] = centre[index] @ whitener.T / scale

    (bent, bends), prior = _bends(frame), penalty.arrays
    return density.Coordinates(
        factor=point.factor.storage,
        mix=Compressed.of(_with_blocks(np.sqrt(1 + information), blocks) @ inward),
        shift=shift,
        centre=centre,
        penalty=prior._replace(
            fixed=prior.fixed * frame.sds**2, strengths=prior.strengths * frame.sds**2
        ),
        couplings=penalty.couplings,
        sds=frame.sds,
        whitener=frame.whitener,
        weights=frame.weights,
        information=information,
        owner=frame.owner,
        single=single,
        normal=~np.isin(np.arange(len(centre)), bent),
        bent=bent,
        bends=bends,
    )


def _bends(frame: Frame) -> tuple[Integers, Floats]:
    """The coordinates with a non-Normal prior, and how each is bent into its support."""
    structure, point = frame.solution.structure, frame.mode.point
    bent, bends = [np.empty(0, np.int64)], [np.empty((0, 5))]
    for label, prior in structure.non_normal.items():
        span = structure.user_prior_spans[label]
        mean = structure.coefficients(np.zeros(len(point.latent)))[structure.spans[label]]
        width = np.sqrt(point.factor.inverse.diagonal()[span])
        bent.append(np.arange(span.start, span.stop))
        columns = np.broadcast_arrays(mean, frame.sds[span], *prior.support, width)
        bends.append(np.column_stack(columns))
    return np.concatenate(bent), np.concatenate(bends)


def _predictors(frame: Frame, together: int, likelihood: CompiledLikelihood) -> density.Predictors:
    design = frame.solution.design
    offsets = likelihood.rows[0][None] if likelihood.rows else frame.block.offset
    pieces, columns = [(-1, pack([], offsets.shape[1]))], np.empty((0, offsets.shape[1]))
    lift = sparse.block_diag([*design.roots, sparse.eye_array(design.grouped)], "csr") @ frame.axes
    if likelihood.rows:
        columns, lift = frame.axes.T @ likelihood.rows[1], lift[:0]
    elif isinstance(matrix := frame.block.matrix, SparseMatrix) and not together:
        pieces += sorted(matrix.pieces, key=lambda piece: piece[0])
    else:
        columns = matrix.times(lift.T.toarray())[frame.owner, np.arange(design.size)]
        lift = lift[:0]
    owners = [d for d, runs in pieces for _ in runs.start]
    return density.Predictors(
        offsets=np.ascontiguousarray(offsets),
        columns=np.ascontiguousarray(columns),
        runs=Runs(*map(np.concatenate, zip(*(runs for _, runs in pieces), strict=True))),
        ends=np.searchsorted(owners, np.arange(len(offsets) + 1)),
        lift=Compressed.of(sparse.vstack([lift, sparse.csr_array((SPARE, design.size))], "csr")),
    )


def _sharpness(frame: Frame, likelihood: CompiledLikelihood) -> density.Sharpness:
    solution, structure = frame.solution, frame.solution.structure
    by_predictor, by_log = np.zeros(len(structure.terms)), np.zeros(len(frame.logs))
    dispersion = next((p for p in structure.family.parameters if p.link.name == "log"), None)
    if dispersion and not structure.family.discrete:
        if dispersion.name in structure.terms:
            by_predictor[list(structure.terms).index(dispersion.name)] = 1 / dispersion.power
        else:
            by_log[structure.hyper_spans[dispersion.name]] = 1 / dispersion.power
    fitted = likelihood.rows[0][None] if likelihood.rows else frame.fitted
    baseline = by_predictor @ fitted + by_log @ frame.logs
    if not (by_predictor.any() and _affordable(frame)):
        return density.Sharpness(by_predictor, by_log, baseline, 0, np.empty(0), np.empty(0))
    rows, phi = solution.criterion.likelihood, frame.logs[solution.criterion.family]
    assert isinstance(rows, RowLikelihood)
    _, first, second = rows.tensors(frame.block.response, frame.fitted, phi, 2)
    weights, together = np.abs(second[0, 0]), int(np.sum(frame.owner == 0))
    pull = weights * (frame.fitted[0] - frame.block.offset[0]) - first[0]
    return density.Sharpness(by_predictor, by_log, baseline, together, weights, pull)


def _affordable(frame: Frame) -> bool:
    """Whether the mean's coordinates can be conditioned jointly, at each step of the sampler."""
    structure = frame.solution.structure
    special = [block.start for block in structure.penalty.blocks]
    special += [structure.user_prior_spans[label].start for label in structure.non_normal]
    special += [structure.latent_spans[p.name].start for p in structure.parts if p.cone is not None]
    plain = not structure.grouped and all(frame.owner[special])
    return plain and frame.solution.design.n_rows * int(np.sum(frame.owner == 0)) ** 2 < _JOINT_WORK
