"""tr(A⁻¹BA⁻¹C) for many changes B and C of a factorised A, as the criterion's Hessian needs.

Each is the product of two whitened changes. Those in parts of the tail that never meet, as the
penalties of different levels are, are whitened together, so that all cost as much as one.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dsygst
from scipy.sparse.csgraph import connected_components

from gampymc.arrays import Floats, Integers
from gampymc.linalg import sparse_cholesky
from gampymc.linalg.symmetric import Cholesky, Entries, Symmetric

type Change = tuple[Symmetric | None, Sequence[Entries]]
"""A matrix, if there is one, plus entries."""


def pair_traces(factor: Cholesky, changes: Sequence[Change]) -> Floats:
    """The (K, K) traces, for each pair of changes."""
    z, t, p = factor.selected_inverse.root, factor.pattern, len(factor.head)
    heads, pairs = np.zeros((len(changes), p, p)), np.zeros((len(changes),) * 2)
    for k, (matrix, pieces) in enumerate(changes):
        heads[k] = sum(z[piece.span].T @ piece.times(z) for piece in pieces)
        if matrix is not None and matrix.is_dense:
            heads[k] += z.T @ (matrix @ z)

    # Those with a matrix are stacked, for one product. Each has two parts: the cross and the tail.
    count, stacked, earlier = sum(m is not None for m, _ in changes), list[int](), []
    stacks = np.empty((count, factor.cross.size)), np.empty((count, len(factor.tail)))
    for members, owners in _batches(factor, changes) if len(factor.tail) else ():
        product, tail = np.zeros(z.shape), np.zeros(len(factor.tail))
        if (matrix := changes[members[0]][0]) is not None:
            product, tail = matrix @ z, matrix.tail.copy()
            heads[members[0]] += z.T @ product
        pieces = [piece for k in members for piece in changes[k][1] if piece.start >= p]
        for piece in pieces:
            product[piece.span] += piece.times(z)
        dual, cross = _whiten(factor, product[p:], tail, pieces), product[p:].ravel()
        rows = (np.repeat(owners, p), owners[t.columns]) if len(members) > 1 else (None, None)
        if matrix is None:
            earlier.append((members, _parted((2 * cross, tail), rows, len(members))))
        else:
            stacks[0][len(stacked)], stacks[1][len(stacked)] = 2 * cross, tail
            stacked += members
        duals = _parted((cross, dual), rows, len(members))
        for others, parts in [*earlier, (stacked, [each[: len(stacked)] for each in stacks])]:
            block = np.add(*(_dense(a @ b.T) for a, b in zip(parts, duals, strict=True)))
            pairs[np.ix_(others, members)], pairs[np.ix_(members, others)] = block, block.T
    flat = heads.reshape(len(changes), p * p)
    return flat @ flat.T + pairs


def _batches(factor: Cholesky, changes: Sequence[Change]) -> list[tuple[list[int], Integers]]:
    """Changes that reach the tail and never meet, and which of them has each of its coordinates."""
    t, p = factor.pattern, len(factor.head)
    parents = t.rows[np.minimum(t.starts + 1, t.ends - 1)]  # in the elimination tree
    tree = sparse.csr_array((np.ones(len(parents)), parents, np.arange(len(parents) + 1)))
    tree.resize(len(parents), len(parents))
    count, component = connected_components(tree, directed=False)
    depth, batches = np.zeros(count, int), list[tuple[list[int], Integers]]()
    for k, (matrix, pieces) in enumerate(changes):
        spans = [np.r_[piece.span] - p for piece in pieces if piece.start >= p]
        if matrix is None and not spans:
            continue
        own = component[np.concatenate(spans)] if matrix is None else np.arange(count)
        if (turn := depth[own].max()) == len(batches):
            batches.append(([], np.zeros(count, int)))
        members, owners = batches[turn]
        depth[own], owners[own] = turn + 1, len(members)
        members.append(k)
    return [(members, owners[component]) for members, owners in batches]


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


def _parted(parts: Sequence[Floats], owners: Sequence[Integers | None], count: int) -> list[Any]:
    """Each part as a matrix, with its values in the rows of their owners, or in the only one."""
    matrices: list[Any] = []
    for values, rows in zip(parts, owners, strict=True):
        if rows is None and 4 * np.count_nonzero(values != 0) >= len(values):
            matrices.append(values[None])
            continue
        columns = np.flatnonzero(values)
        places = np.zeros_like(columns) if rows is None else rows[columns], columns
        matrices.append(sparse.csr_array((values[columns], places), (count, len(values))))
    return matrices


def _dense(matrix: Any) -> Floats:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
