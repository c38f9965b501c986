"""Where the Cholesky factor of a sparse matrix has entries: the symbolic factorisation.

See chapter 4 of Davis (2006), Direct Methods for Sparse Linear Systems.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from gampymc.arrays import Integers
from gampymc.jit import jit


class Pattern(NamedTuple):
    """The lower triangle of q coordinates in the order of elimination, column by column.

    Attributes
    ----------
    order, place : (q,)
        The coordinate that is eliminated at each step, and the step of each coordinate.
    starts, ends : (q,)
        Where each coordinate's column lies among the values. Its diagonal comes first.
    rows : (values,)
        The coordinate of each value's row. Within a column they follow `order`.
    dense : int
        How many of the last columns are full. They are stored as a square, for LAPACK.
    """

    order: Integers
    place: Integers
    starts: Integers
    ends: Integers
    rows: Integers
    dense: int

    @property
    def columns(self) -> Integers:
        """The coordinate of each value's column."""
        return np.repeat(self.order, np.diff(self.starts[self.order], append=len(self.rows)))


def diagonal_pattern(size: int) -> Pattern:
    each = np.arange(size)
    return Pattern(each, each, each, each + 1, each.astype(np.int32), 0)


def analyse(
    widths: Integers, ranks: Integers, links: sparse.csr_array, most: int
) -> Pattern | None:
    """The pattern of a matrix of blocks, or None if more than `most` coordinates become dense.

    Parameters
    ----------
    widths : (blocks,)
        How many consecutive coordinates each block has.
    ranks : (blocks,)
        Blocks are eliminated by rank, and within a rank those with the fewest links go first.
    links : (blocks, blocks)
        Has an entry, on both sides of the diagonal, for each pair of blocks that is not zero.
    """
    turn = np.lexsort((np.diff(links.indptr), ranks))
    links, steps = links[turn][:, turn], np.repeat(np.arange(len(turn)), widths[turn])
    starts, below = _fill(links.indptr.astype(int), links.indices.astype(int), widths[turn], most)
    size, count = len(steps), widths[turn[: len(starts) - 1]].sum()
    if (dense := int(size - count)) > most:
        return None
    order = np.argsort(np.repeat(np.argsort(turn), widths), stable=True)
    blocks = sparse.csr_array((np.ones(len(below)), below, starts), (len(starts) - 1, len(turn)))
    columns = sparse.triu(blocks[steps[:count]][:, steps], format="csr").sorted_indices()
    square = columns.nnz + dense * np.arange(dense)
    place = np.argsort(order)
    return Pattern(
        order,
        place,
        np.concatenate([columns.indptr[:-1], square + np.arange(dense)])[place],
        np.concatenate([columns.indptr[1:], square + dense])[place],
        np.concatenate([order[columns.indices], np.tile(order[count:], dense)], dtype=np.int32),
        dense,
    )


@jit()
def _fill(
    starts: Integers, links: Integers, widths: Integers, most: int
) -> tuple[Integers, Integers]:
    """The blocks in each column of the factor, until a column is half full or longer than `most`.

    A column has its own links, and those of its children in the elimination tree.
    """
    n, left = len(widths), widths.sum()
    ends, found = np.zeros(n + 1, np.int64), np.empty(2 * n, np.int64)
    seen, child, sibling = np.full(n, -1), np.full(n, -1), np.full(n, -1)
    for j in range(n):
        if len(found) < ends[j] + n:
            found = np.concatenate((found, found))
        found[ends[j]], end, height, parent = j, ends[j] + 1, 0, n
        candidates, source = links[starts[j] : starts[j + 1]], child[j]
        while True:
            for i in candidates:
                if i > j and seen[i] != j:
                    seen[i], found[end], parent = j, i, min(parent, i)
                    end, height = end + 1, height + widths[i]
            if source < 0:
                break
            candidates, source = found[ends[source] : ends[source + 1]], sibling[source]
        left -= widths[j]
        if height > min(left // 2, most):
            return ends[: j + 1], found[: ends[j]]
        ends[j + 1] = end
        if height:
            sibling[j], child[parent] = child[parent], j
    return ends, found[: ends[n]]
