"""tr(A⁻¹BA⁻¹C) for many changes B and C of a factorised A, as the criterion's Hessian needs.

Each is the product of two whitened changes. Those in parts of the tail that never meet, as the
penalties of different levels are, are whitened together, so that all cost as much as one.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dsygst
from scipy.sparse.csgraph import connected_components

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.linalg import sparse_cholesky
from gampymc.linalg.symmetric import Cholesky, Entries, Symmetric

type Pieces = Sequence[Entries]


class Batch(NamedTuple):
    """Changes that never meet, and if they are several, which has each coordinate of the tail."""

    members: list[int]
    owners: Integers | None = None

    def parted(self, values: Floats, coordinates: Integers | slice = slice(None)) -> Any:
        """A matrix with a row for each member, of the values at its `coordinates` of the tail."""
        if self.owners is None and 4 * np.count_nonzero(values != 0) >= len(values):
            return values[None]
        columns = np.flatnonzero(values)
        rows = np.zeros_like(columns) if self.owners is None else self.owners[coordinates][columns]
        shape = len(self.members), len(values)
        return sparse.csr_array((values[columns], (rows, columns)), shape)


def batched(factor: Cholesky, changes: Sequence[Pieces], alone: Booleans) -> list[Batch]:
    """Few batches for the changes. Those that are `alone` or keep to the head get one each."""
    t, p = factor.pattern, len(factor.head)
    spans = {
        k: np.concatenate(own)
        for k, pieces in enumerate(changes)
        if not alone[k] and (own := [np.r_[each.span] - p for each in pieces if each.start >= p])
    }
    singles = [Batch([k]) for k in range(len(changes)) if k not in spans]
    if not spans:
        return singles
    parents = t.rows[np.minimum(t.starts + 1, t.ends - 1)]  # in the elimination tree
    tree = sparse.csr_array((np.ones(len(parents)), parents, np.arange(len(parents) + 1)))
    tree.resize(len(parents), len(parents))
    count, component = connected_components(tree, directed=False)
    depth, batches = np.zeros(count, int), list[tuple[list[int], Integers]]()
    for k, span in spans.items():
        own = component[span]
        if (turn := depth[own].max()) == len(batches):
            batches.append(([], np.zeros(count, int)))
        members, owners = batches[turn]
        depth[own], owners[own] = turn + 1, len(members)
        members.append(k)
    return singles + [Batch(m, owners[component] if len(m) > 1 else None) for m, owners in batches]


def pair_traces(
    factor: Cholesky,
    changes: Sequence[Pieces],
    batches: Sequence[tuple[Batch, Symmetric | None]],
    heads: Floats,
) -> Floats:
    """The (K, K) traces, for each pair of changes.

    A change is its pieces, plus its part of its batch's matrix, if there is one. Where several
    share a matrix, `heads` (K, p, p) must have Z'BZ for each one's part B, with the root Z of
    `SelectedInverse`. It is zero otherwise, and is overwritten.
    """
    z, t, p = factor.selected_inverse.root, factor.pattern, len(factor.head)
    for head, pieces in zip(heads, changes, strict=True):
        head += sum(z[piece.span].T @ piece.times(z) for piece in pieces)

    # Each whitened change has two parts: the cross and the tail. Full ones are stacked.
    count = sum(matrix is not None and batch.owners is None for batch, matrix in batches)
    stacks = np.empty((count, factor.cross.size)), np.empty((count, len(factor.tail)))
    pairs, stacked, earlier = np.zeros((len(changes),) * 2), list[int](), []
    several = any(batch.owners is not None for batch, _ in batches)
    places: Any = (np.repeat(np.arange(len(t.order)), p), t.columns) if several else [slice(0)] * 2
    for batch, matrix in batches:
        product = np.zeros(z.shape) if matrix is None else matrix @ z
        if full := matrix is not None and batch.owners is None:
            heads[batch.members[0]] += z.T @ product
        pieces = [piece for k in batch.members for piece in changes[k] if piece.start >= p]
        if not pieces and (matrix is None or matrix.is_dense):
            continue
        for piece in pieces:
            product[piece.span] += piece.times(z)
        tail = np.zeros(len(factor.tail)) if matrix is None else matrix.tail.copy()
        dual, cross = _whiten(factor, product[p:], tail, pieces), product[p:].ravel()
        if full:
            stacks[0][len(stacked)], stacks[1][len(stacked)] = 2 * cross, tail
            stacked += batch.members
        else:
            earlier.append((batch.members, list(map(batch.parted, (2 * cross, tail), places))))
        duals = list(map(batch.parted, (cross, dual), places))
        for others, parts in [*earlier, (stacked, [each[: len(stacked)] for each in stacks])]:
            block = np.add(*(products(a, b) for a, b in zip(parts, duals, strict=True)))
            pairs[np.ix_(others, batch.members)] = block
            pairs[np.ix_(batch.members, others)] = block.T
    flat = heads.reshape(len(changes), p * p)
    return flat @ flat.T + pairs


def _whiten(factor: Cholesky, cross: Floats, tail: Floats, pieces: Sequence[Entries]) -> Floats:
    """Overwrite the parts of a change, as `sparse_cholesky.whiten` does, and give the dual."""
    t, p, links = factor.pattern, len(factor.head), factor.storage.pattern
    sparse_cholesky.forward(links, factor.tail, cross)
    own = Symmetric(np.empty((0, 0)), np.empty((len(t.order), 0)), tail, t)
    own.add(piece._replace(start=piece.start - p) for piece in pieces)
    dual = sparse_cholesky.whiten(links, factor.tail, factor.selected_inverse.tail, tail)
    if t.dense:
        square, lower, twin = (sparse_cholesky.square(t, x) for x in (tail, factor.tail, dual))
        dsygst(square.T, lower.T, lower=True, overwrite_a=True)
        np.multiply(square, 2, out=twin)
        np.fill_diagonal(twin, square.diagonal())
    return dual


def products(left: Any, right: Any) -> Floats:
    """The products of each pair of rows, of two dense or sparse matrices."""
    matrix = left @ right.T
    return matrix.toarray() if sparse.issparse(matrix) else matrix
