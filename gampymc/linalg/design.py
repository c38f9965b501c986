"""The whole design: blocks of rows, and the map from the engine's coordinates to their columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from gampymc.arrays import Floats
from gampymc.data.parts import InMemory, Parts, add
from gampymc.families import Response
from gampymc.linalg import Symmetric, block_diagonal
from gampymc.linalg.matrices import Matrix
from gampymc.parallel import slices, thread_map

# Blocks are kept between passes up to this many bytes, and evaluated again beyond it.
CACHE_BYTES = 500_000_000
_JOINED = 48  # columns


@dataclass(frozen=True)
class Block:
    """Some rows of the data. Their predictors are `offset` (D, n) plus `matrix` times β."""

    matrix: Matrix
    offset: Floats
    response: Response

    def predictors(self, coefficients: Floats) -> Floats:
        """(size,) to (D, n), or (m, size) to (D, m, n)."""
        eta = self.matrix.times(coefficients)
        eta += self.offset if coefficients.ndim == 1 else self.offset[:, None]
        return eta


@dataclass(frozen=True)
class Design[T: InMemory]:
    """X = B · blockdiag(*roots, I), where the columns of B are sparse and X's are the engine's.

    Sums run over B, block by block, and only their totals are transformed.

    Attributes
    ----------
    rows : the data
    evaluate : callable
        Makes the block of some rows of one of their parts, given as a slice or by position.
    block_rows : int
        The most rows in a block.
    roots : arrays
        For each group of columns of B before the grouped terms, (its columns, its coordinates).
    grouped : int
        The number of columns of the grouped terms, which are the same in B and X.
    """

    rows: Parts[T]
    evaluate: Callable[[T, Any], Block]
    block_rows: int
    roots: Sequence[Floats]
    grouped: int
    _cache: dict[int, Block] = field(default_factory=dict, repr=False)

    @property
    def size(self) -> int:
        return sum(root.shape[1] for root in self.roots) + self.grouped

    @property
    def n_rows(self) -> int:
        return self.rows.n_rows

    def map[R](self, function: Callable[[Block], R]) -> Iterator[R]:
        """Apply `function` to each block, on all cores. The rows must be in memory."""
        return self._over(self.rows, lambda _, __, block: function(block))

    def sum[R: tuple[Any, ...]](self, function: Callable[[Block], R]) -> R:
        """Add up, part by part and in a fixed order, the tuples that `function` gives."""
        return self.sum_beside(lambda _, __, block: function(block))

    def sum_beside[R: tuple[Any, ...]](self, function: Callable[[T, slice, Block], R]) -> R:
        """`sum`, for a function that is also given the rows of which each block was made."""

        def quietly(part: T, span: slice, block: Block) -> R:
            with np.errstate(all="ignore"):  # a trial step may overflow, and is then rejected
                return function(part, span, block)

        return self.rows.fold(lambda part: reduce(add, self._over(part, quietly)))

    def _over[R](self, part: Any, function: Callable[[T, slice, Block], R]) -> Iterator[R]:
        spans, in_memory = slices(len(part), self.block_rows), part is self.rows

        def visit(i: int) -> R:
            block = self._cache.get(i) or self.evaluate(part, spans[i])
            if in_memory and (i + 1) * block.matrix.nbytes <= CACHE_BYTES:
                self._cache[i] = block
            return function(part, spans[i], block)

        return thread_map(visit, range(len(spans)))

    @cached_property
    def _diagonal(self) -> list[Floats]:
        """The roots, joined until each is worth a product of its own."""
        joined: list[Floats] = [np.empty((0, 0))]
        for root in self.roots:
            if len(joined[-1]) + len(root) <= _JOINED:
                joined[-1] = block_diagonal([joined[-1], root])
            else:
                joined.append(root)
        return joined

    @cached_property
    def _rounding(self) -> list[Floats]:
        return [1e-15 * len(root) * root**2 for root in self._diagonal]

    def lift(self, latent: Floats) -> Floats:
        """Coefficients of B from the engine's, along the last axis."""
        return _times(latent, [root.T for root in self._diagonal])

    def lift_covariance(self, covariance: Symmetric) -> Symmetric:
        head = self.lift(self.lift(covariance.head).T)
        return replace(covariance, head=head, cross=self.lift(covariance.cross))

    def lower(self, total: Floats) -> Floats:
        """X'v from B'v, along the last axis."""
        return _times(total, self._diagonal)

    def lower_gram(self, gram: Symmetric) -> Symmetric:
        """X'WX from B'WB, with its rounding error added to the diagonal so that none is negative.

        A coordinate that the rows hardly see is a sum of large columns that cancel, so its error
        can be far larger than itself.
        """
        head = self.lower(self.lower(gram.head).T)
        head.flat[:: len(head) + 1] += _times(gram.head.diagonal(), self._rounding)
        return replace(gram, head=head, cross=self.lower(gram.cross))


def _times(left: Floats, blocks: list[Floats]) -> Floats:
    """left @ blockdiag(*blocks, I)"""
    products, start = [], 0
    for block in blocks:
        products.append(left[..., start : start + len(block)] @ block)
        start += len(block)
    return np.concatenate([*products, left[..., start:]], axis=-1)
