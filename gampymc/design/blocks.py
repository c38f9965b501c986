"""The whole design: blocks of rows, and the map from the engine's coordinates to their columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from gampymc.arrays import Floats
from gampymc.data.parts import Parts, add
from gampymc.design.matrices import Matrix
from gampymc.families import Response
from gampymc.linalg import Arrow
from gampymc.parallel import slices, thread_map

# Blocks are kept between passes up to this many bytes, and evaluated again beyond it.
CACHE_BYTES = 500_000_000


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
class Design[T]:
    """X = B · blockdiag(transform, I), where the columns of B are sparse and X's are the engine's.

    Sums run over B, block by block, and only their totals are transformed.

    Attributes
    ----------
    rows : the data
    evaluate : callable
        Makes the block of some rows of one of their parts.
    block_rows : int
        The most rows in a block.
    transform : (columns of B outside the tail, p)
    tail : int
        The number of columns of the grouping factor that is eliminated first.
    """

    rows: Parts[T]
    evaluate: Callable[[T, slice], Block]
    block_rows: int
    transform: Floats
    tail: int
    _cache: dict[int, Block] = field(default_factory=dict, repr=False)

    @property
    def size(self) -> int:
        return self.transform.shape[1] + self.tail

    @property
    def n_rows(self) -> int:
        return self.rows.n_rows

    @property
    def spans(self) -> list[slice]:
        """The blocks that the rows make, if they are in memory."""
        return slices(self.n_rows, self.block_rows)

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

    def lift(self, latent: Floats) -> Floats:
        """Coefficients of B from the engine's, along the last axis."""
        p = self.transform.shape[1]
        return np.concatenate([latent[..., :p] @ self.transform.T, latent[..., p:]], axis=-1)

    def lift_covariance(self, covariance: Arrow) -> Arrow:
        t = self.transform
        return Arrow(t @ covariance.head @ t.T, covariance.cross @ t.T, covariance.tail)

    def lower(self, total: Floats) -> Floats:
        """X'v from B'v, along the last axis."""
        p = len(self.transform)
        return np.concatenate([total[..., :p] @ self.transform, total[..., p:]], axis=-1)

    def lower_gram(self, gram: Arrow) -> Arrow:
        """X'WX from B'WB."""
        t = self.transform
        return Arrow(t.T @ gram.head @ t, gram.cross @ t, gram.tail)
