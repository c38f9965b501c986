"""Prior blocks: coordinates whose prior covariance LL' is dense, with L set by hyperparameters.

A kind of block is a class that fills in a `RECORD`, and a branch of `factor`. Everything else (the
precision, its derivatives, draws, the samplers) works from `factor` alone.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gampymc.arrays import Floats
from gampymc.bases.shrinkage import Correlation
from gampymc.jit import kernel, separate
from gampymc.latent.hyperprior import spline_weights

RECORD = np.dtype(
    [(name, np.int64) for name in ("start", "size", "copies", "sd", "sds", "shape", "shapes")]
    + [("first", np.int64), ("last", np.int64), ("low", float), ("step", float), ("at", np.int64)]
)
"""A `PriorBlock` for compiled code. A process has its table's place, and that table's grid.
`at` is where its matrix starts, if those of all blocks lie in one vector."""


class Blocks(NamedTuple):
    """One `RECORD` for each block, and the processes' tables one after another."""

    records: np.ndarray
    tables: Floats


@dataclass(frozen=True)
class PriorBlock:
    """From `start` on, independent `copies` of a Normal of `size` coordinates.

    Attributes
    ----------
    sds, shapes
        Its hyperparameters among the logs: those that scale it, and those of its correlation.
    """

    start: int
    size: int
    copies: int
    sds: range
    shapes: range

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.copies * self.size)

    def record(self, tables: dict[range, Floats]) -> tuple[float, ...]:
        """Its `RECORD`. Any table that it needs is added to `tables`."""
        hypers = self.sds.start, len(self.sds), self.shapes.start, len(self.shapes)
        return self.start, self.size, self.copies, *hypers, *self._table(tables)

    def _table(self, tables: dict[range, Floats]) -> tuple[float, ...]:
        return 0, 0, 0.0, 0.0


@dataclass(frozen=True)
class EffectsBlock(PriorBlock):
    """Each level's correlated effects. The shapes are those of `bases.partial_correlations`."""


@dataclass(frozen=True)
class ProcessBlock(PriorBlock):
    """A process with one sd and a length scale."""

    correlation: Correlation

    def _table(self, tables: dict[range, Floats]) -> tuple[float, ...]:
        own = self.correlation
        tables.setdefault(self.shapes, own.table.ravel())
        earlier = list(tables)[: list(tables).index(self.shapes)]
        first = sum(len(tables[shapes]) for shapes in earlier)
        return first, first + own.table.size, own.low, own.step


def compiled(blocks: tuple[PriorBlock, ...]) -> Blocks:
    tables: dict[range, Floats] = {}
    starts = np.cumsum([0, *(block.size**2 for block in blocks)])
    records = [(*block.record(tables), at) for block, at in zip(blocks, starts, strict=False)]
    return Blocks(np.array(records, RECORD), np.concatenate([np.empty(0), *tables.values()]))


@separate
def factor(blocks: Blocks, b: int, logs: Floats, orders: np.ndarray) -> Floats:
    """Block b's lower triangular L, differentiated `orders[i]` times in each log i, up to twice."""
    own = blocks.records[b]
    out = np.zeros((own.size, own.size))
    if own.last:
        _process(own, blocks.tables[own.first : own.last], logs, orders[own.shape], out)
    else:
        _effects(own, logs, orders, out)
    return out


@kernel
def _process(own: Any, table: Floats, logs: Floats, order: int, out: Floats) -> None:
    """sd · L(ℓ), as `Correlation` defines it."""
    q = len(out)
    nodes = table.reshape((len(table) // q**2, q, q))
    position, intervals = (logs[own.shape] - own.low) / own.step, len(nodes) - 3
    if order and not 0 <= position <= intervals:
        return
    first, weights = spline_weights(position, intervals)
    a, b, c, d = np.array(weights[order]) * (np.exp(logs[own.sd]) / own.step**order)
    for i in range(q):
        for j in range(i + 1):
            low = a * nodes[first, i, j] + b * nodes[first + 1, i, j]
            out[i, j] = low + c * nodes[first + 2, i, j] + d * nodes[first + 3, i, j]


@kernel
def _effects(own: Any, logs: Floats, orders: np.ndarray, out: Floats) -> None:
    """L_ij = sd_i · r_ij · Π √(1 − r_ik²) over k < j. Each factor has one log of its own."""
    total = orders.sum()
    for i in range(len(out)):
        rest, taken = np.exp(logs[own.sd + i]), orders[own.sd + i]
        for j in range(i):
            k = own.shape + i * (i - 1) // 2 + j
            share, room = np.exp(logs[k]), -np.expm1(logs[k])
            taken += orders[k]
            out[i, j] = rest * (2 * share - (orders[k] == 0)) * (taken == total)
            slope = (1 - share / room) / 2
            change = (1.0, slope, slope**2 - share / room**2 / 2)[orders[k]]
            rest *= 2 * np.sqrt(share * room) * change
        out[i, i] = rest * (taken == total)


@kernel
def add_gradient(blocks: Blocks, b: int, logs: Floats, by_factor: Floats, out: Floats) -> None:
    """The chain rule: add to the gradient in the logs what that in block b's L implies."""
    own, orders = blocks.records[b], np.zeros(len(logs), np.int64)
    for k in range(own.sds + own.shapes):
        index = own.sd + k if k < own.sds else own.shape + k - own.sds
        orders[index] = 1
        out[index] += by_factor.ravel() @ factor(blocks, b, logs, orders).ravel()
        orders[index] = 0
