"""The prior precision P of the engine's coordinates u, and its derivatives."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.jit import kernel, separate
from gampymc.latent import blocks, fields
from gampymc.latent.blocks import Blocks, PriorBlock
from gampymc.latent.fields import FieldBlock, Fields, Whitener
from gampymc.linalg import Entries, Symmetric, solver
from gampymc.linalg.lapack import invert_lower


class PenaltyArrays(NamedTuple):
    """A `Penalty`'s diagonal for compiled code. It is zero in the `Couplings`.

    Row k of `strengths` is also zero outside `range(*spans[k])`: one term, or one of its levels.
    """

    fixed: Floats
    strengths: Floats
    spans: Integers


class Couplings(NamedTuple):
    """The rest of a `Penalty`. Given None instead, a kernel does not compile the code for them."""

    blocks: Blocks
    fields: Fields


class Precision(NamedTuple):
    """P at some hyperparameters: its diagonal, the blocks' L⁻¹ in turn, and the fields' entries."""

    diagonal: Floats
    whiteners: Floats
    entries: Floats
    log_determinant: float


class PenaltyDerivatives(NamedTuple):
    """With respect to the logs: those of P that are not zero, and the Hessian of log|P|."""

    first: dict[int, list[Entries]]
    second: dict[tuple[int, int], list[Entries]]
    hessian: Floats


@dataclass(frozen=True)
class Penalty:
    """P = diag(fixed + Σ_k strengths[k] / sd_k²), but for dense `blocks` and sparse `fields`.

    The logs of the hyperparameters come in the order: sds, the family's, the blocks' shapes.

    Attributes
    ----------
    fixed : (size,)
    strengths : (sds, size)
    levels : (size,)
        The coordinates of each level of a grouped term share a number. All others have −1.
    """

    fixed: Floats
    strengths: Floats
    blocks: tuple[PriorBlock, ...]
    levels: Integers
    fields: tuple[FieldBlock, ...] = ()

    @property
    def coupled(self) -> tuple[PriorBlock | FieldBlock, ...]:
        return *self.blocks, *self.fields

    @cached_property
    def independent(self) -> Booleans:
        """Which coordinates are in no block or field."""
        mask = np.ones(len(self.fixed), bool)
        for block in self.coupled:
            mask[block.span] = False
        return mask

    @cached_property
    def arrays(self) -> PenaltyArrays:
        strengths = self.strengths * self.independent if self.coupled else self.strengths
        strengths = np.ascontiguousarray(strengths)
        used = map(np.flatnonzero, strengths > 0)
        spans = np.array([(own[0], own[-1] + 1) if len(own) else (0, 0) for own in used], np.int64)
        return PenaltyArrays(self.fixed * self.independent, strengths, spans.reshape(-1, 2))

    @cached_property
    def couplings(self) -> Couplings:
        return Couplings(blocks.compiled(self.blocks), fields.compiled(self.fields))

    @property
    def couplings_if_any(self) -> Couplings | None:
        return self.couplings if self.coupled else None

    @cached_property
    def whitener(self) -> Whitener:
        return fields.whitener(self.fields, len(self.fixed))

    @cached_property
    def summands(self) -> list[sparse.csr_array] | None:
        """The matrices that the fields' squared weights multiply in P, if those make up P."""
        weights, (rows, columns, left, right), values = self.couplings.fields
        if (left != right).any():
            return None
        halved, shape = values / (1 + (rows == columns)), (len(self.fixed),) * 2
        parts = (left == m for m in range(len(weights)))
        lowers = (sparse.csr_array((halved[k], (rows[k], columns[k])), shape) for k in parts)
        return [lower + lower.T for lower in lowers]

    def field_weights(self, logs: Floats) -> Floats:
        """The fields' weights, from logs along the last axis."""
        weights = self.couplings.fields.weights
        out = np.empty((*logs.shape[:-1], len(weights)))
        for draw in np.ndindex(logs.shape[:-1]) if self.fields else ():
            out[draw] = fields.weights_at(weights, logs[draw].copy())[0]
        return out

    def diagonal(self, logs: Floats) -> Floats:
        """The precisions without the blocks' correlations, from logs along the last axis.

        In a field, they are those of each coordinate given the earlier ones.
        """
        diagonal = self.fixed + np.exp(-2 * logs[..., : len(self.strengths)]) @ self.strengths
        t, weights = self.whitener, self.field_weights(logs)
        for block in self.fields:
            last = t.starts[1:][block.span] - 1
            diagonal[..., block.span] = (t.values[last] * weights[..., t.weight_of[last]]) ** 2
        return diagonal

    @cached_property
    def unlinked(self) -> Booleans:
        """Which coordinates are independent of all others, in a field or outside any block."""
        rows, columns = self.couplings.fields.places[:2]
        linked = np.isin(
            np.arange(len(self.fixed)), [rows[rows != columns], columns[rows != columns]]
        )
        return (self.independent | self.in_field) & ~linked

    @cached_property
    def in_field(self) -> Booleans:
        return np.diff(self.whitener.starts) > 0

    @cached_property
    def _alone(self) -> Booleans:
        return ((self.strengths > 0).sum(axis=0) == 1) & (self.fixed == 0) & self.independent

    def exclusive(self, k: int) -> Integers:
        """The coordinates whose precision is a multiple of 1 / sd_k² and no more."""
        return np.flatnonzero(self._alone & (self.strengths[k] > 0))

    def by_level(self, index: Integers) -> Iterator[Integers]:
        """Sorted coordinates of one term, as (levels, r) arrays of the levels that have r."""
        _, firsts, counts = np.unique(self.levels[index], return_index=True, return_counts=True)
        for count in np.unique(counts):
            yield index[firsts[counts == count, None] + np.arange(count)]

    def factor(self, b: int, logs: Floats, *along: int) -> Floats:
        """PriorBlock b's L, or its derivative `along` one or two of the logs."""
        orders = np.bincount(np.array(along, int), minlength=len(logs))
        return blocks.factor(self.couplings.blocks, b, np.ascontiguousarray(logs), orders)

    def standardise(self, logs: Floats, u: Floats) -> Floats:
        """The z, standard normal a priori, that give draws u (m, size) under logs (m, all)."""
        z = u * np.where(self.independent, np.sqrt(self.diagonal(logs)), 1)
        return self._through_couplings(logs, z, whiten=True)

    def unstandardise(self, logs: Floats, z: Floats) -> Floats:
        """The inverse of `standardise`."""
        u = z / np.where(self.independent, np.sqrt(self.diagonal(logs)), 1)
        return self._through_couplings(logs, u, whiten=False)

    def _through_couplings(self, logs: Floats, draws: Floats, whiten: bool) -> Floats:
        """Whiten the draws of the blocks and the fields in place, or else do the reverse."""
        logs = np.ascontiguousarray(logs)
        if self.blocks:
            _transform(self.couplings.blocks, logs, draws, whiten)
        if self.fields:
            fields.transform(self.couplings.fields, self.whitener, logs, draws, whiten)
        return draws

    def precision(self, logs: Floats, like: Symmetric) -> tuple[Symmetric, float]:
        """P, on the pattern of another matrix, and log|P|."""
        matrix, logs = like.zeros(), np.ascontiguousarray(logs)
        own = add_precision(self.arrays, self.couplings_if_any, logs, matrix.storage)
        return matrix, own.log_determinant

    def derivatives(self, logs: Floats) -> PenaltyDerivatives:
        _, strengths, spans = self.arrays
        scales, diagonal = np.exp(-2 * logs), self.diagonal(logs)
        hessian = np.zeros((len(logs), len(logs)))
        out = PenaltyDerivatives(defaultdict(list), defaultdict(list), hessian)
        for k, (start, stop) in enumerate(spans.tolist()):
            if start < stop:
                part, whole = scales[k] * strengths[k, start:stop], diagonal[start:stop]
                near = np.flatnonzero((spans[:, 0] < stop) & (start < spans[:, 1]))
                shares = scales[near, None] * strengths[near, start:stop] / whole
                hessian[k, near] = -4 * shares @ (part / whole)
                hessian[k, k] += 4 * (part / whole).sum()
                out.first[k].append(Entries(start, -2 * part))
                out.second[k, k].append(Entries(start, 4 * part))
        for b in range(len(self.blocks)):
            self._differentiate_block(b, logs, out)
        for field in self.fields:
            _differentiate_field(field, logs, out)
        return out

    def _differentiate_block(self, b: int, logs: Floats, out: PenaltyDerivatives) -> None:
        """With T = L⁻¹ and M = T dL, dT = −MT.

        Products are formed between the two T, where they are of moderate size however close to
        singular the correlation is.
        """
        block, t = self.blocks[b], self.factor(b, logs)
        invert_lower(t)
        moves = {i: t @ self.factor(b, logs, i) for i in (*block.sds, *block.shapes)}
        for i, m in moves.items():
            out.first[i].append(Entries(block.start, -t.T @ (m + m.T) @ t, block.copies))
        for (i, m), (j, n) in combinations_with_replacement(moves.items(), 2):
            change = t @ self.factor(b, logs, i, j) - n @ m
            half = (m + m.T) @ n - change
            out.second[i, j].append(Entries(block.start, t.T @ (half + half.T) @ t, block.copies))
            out.hessian[i, j] -= 2 * block.copies * np.trace(change)
            out.hessian[j, i] = out.hessian[i, j]


def _differentiate_field(block: FieldBlock, logs: Floats, out: PenaltyDerivatives) -> None:
    """P is proportional to 1 / sd²."""
    (value, slope, curve), twice = block.along_shape(logs)
    (k,), start = block.sds, block.start
    out.first[k].append(Entries(start, -2 * value))
    out.second[k, k].append(Entries(start, 4 * value))
    for i in block.shapes:
        out.first[i].append(Entries(start, slope))
        out.second[k, i].append(Entries(start, -2 * slope))
        out.second[i, i].append(Entries(start, curve))
        out.hessian[i, i] += twice


@kernel
def diagonal_at(a: PenaltyArrays, logs: Floats) -> Floats:
    diagonal = a.fixed.copy()
    for k in range(len(a.strengths)):
        strength = math.exp(-2 * logs[k])
        for j in range(np.uint64(a.spans[k, 0]), np.uint64(a.spans[k, 1])):
            diagonal[j] += strength * a.strengths[k, j]
    return diagonal


@kernel
def add_diagonal_gradient(a: PenaltyArrays, logs: Floats, by_diagonal: Floats, out: Floats) -> None:
    """The chain rule through `diagonal_at`."""
    for k in range(len(a.strengths)):
        total = 0.0
        for j in range(np.uint64(a.spans[k, 0]), np.uint64(a.spans[k, 1])):
            total += a.strengths[k, j] * by_diagonal[j]
        out[k] -= 2 * math.exp(-2 * logs[k]) * total


@kernel
def _whitener(own: Any, whiteners: Floats) -> Floats:
    return whiteners[own.at : own.at + own.size * own.size].reshape((own.size, own.size))


@separate
def add_precision(
    a: PenaltyArrays, c: Couplings | None, logs: Floats, matrix: solver.Storage
) -> Precision:
    """Add P to a matrix, and return it."""
    diagonal, log_determinant = diagonal_at(a, logs), 0.0
    solver.add_diagonal(matrix, diagonal)
    for value in diagonal:
        log_determinant += math.log(value) if value else 0.0
    if c is None:
        return Precision(diagonal, diagonal[:0], diagonal[:0], log_determinant)
    squares = 0
    for own in c.blocks.records:
        squares += own.size * own.size
    whiteners = np.empty(squares)
    for b, own in enumerate(c.blocks.records):
        whitener = blocks.factor(c.blocks, b, logs, np.zeros(len(logs), np.int64))
        invert_lower(whitener)
        solver.add_blocks(matrix, own.start, own.copies, whitener.T @ whitener)
        for i in range(own.size):
            log_determinant += 2 * own.copies * math.log(abs(whitener[i, i]))
            for j in range(own.size):
                whiteners[own.at + i * own.size + j] = whitener[i, j]
    entries, volume = fields.entries_at(c.fields, fields.weights_at(c.fields.weights, logs))
    solver.add_entries(matrix, c.fields.places[0], c.fields.places[1], entries)
    return Precision(diagonal, whiteners, entries, log_determinant + volume)


@kernel
def copies_of(own: Any, u: Floats) -> Floats:
    """A view (copies, size) of one block's part of a vector."""
    return u[own.start : own.start + own.copies * own.size].reshape((own.copies, own.size))


@kernel
def subtract_product(c: Couplings | None, precision: Precision, u: Floats, out: Floats) -> float:
    """Subtract Pu from `out`, and return u'Pu."""
    total = 0.0
    for j in range(len(u)):
        out[j] -= precision.diagonal[j] * u[j]
    for j in range(len(u)):
        total += precision.diagonal[j] * u[j] * u[j]
    if c is None:
        return total
    total += fields.subtract_product(c.fields, precision.entries, u, out)
    for own in c.blocks.records:
        whitener = _whitener(own, precision.whiteners)
        white = copies_of(own, u) @ whitener.T
        total += white.ravel() @ white.ravel()
        for j, value in enumerate((white @ whitener).ravel()):
            out[own.start + j] -= value
    return total


@separate
def expected_gradient(
    a: PenaltyArrays,
    c: Couplings | None,
    logs: Floats,
    precision: Precision,
    mean: Floats,
    v: solver.SelectedInverse,
) -> tuple[Floats, Floats]:
    """The gradient of ½ (u'Pu − log|P|) in the logs, averaged over u ~ Normal(mean, V).

    Also gives each coordinate's edf. The copies of a block share theirs equally.
    """
    gradient, edf, excess = np.zeros(len(logs)), solver.variances(v), np.zeros(len(mean))
    for j in range(len(mean)):
        value = precision.diagonal[j]
        excess[j] = (edf[j] + mean[j] * mean[j] - 1 / value) / 2 if value else 0.0
        edf[j] = 1 - edf[j] * value
    add_diagonal_gradient(a, logs, excess, gradient)
    if c is None:
        return gradient, edf
    fields.add_expected_gradient(c.fields, logs, mean, v, gradient, edf)
    for b, own in enumerate(c.blocks.records):
        whitener = _whitener(own, precision.whiteners)
        moment = solver.block_covariance(v, own.start, own.copies, whitener)
        for copy, i in np.ndindex((own.copies, own.size)):
            edf[own.start + copy * own.size + i] = 1 - moment[i, i] / own.copies
        white = copies_of(own, mean) @ whitener.T
        squares = white.T @ white
        for i, j in np.ndindex(moment.shape):
            moment[i, j] = own.copies * (i == j) - moment[i, j] - squares[i, j]
        blocks.add_gradient(c.blocks, b, logs, whitener.T @ moment, gradient)
    return gradient, edf


@kernel
def _transform(every: Blocks, logs: Floats, u: Floats, invert: bool) -> None:
    """Multiply each block of each row of u by its L, or L⁻¹, at that row's logs."""
    for row, b in np.ndindex((len(u), len(every.records))):
        own = every.records[b]
        lower = blocks.factor(every, b, logs[row], np.zeros(logs.shape[1], np.int64))
        for first in range(own.start, own.start + own.copies * own.size, own.size):
            for step in range(own.size):
                i, earlier = step if invert else own.size - 1 - step, 0.0
                for j in range(i):
                    earlier += lower[i, j] * u[row, first + j]
                value = u[row, first + i]
                value = (value - earlier) / lower[i, i] if invert else earlier + value * lower[i, i]
                u[row, first + i] = value
