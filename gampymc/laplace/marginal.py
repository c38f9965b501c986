"""A quadratic criterion at many values of ρ, on all cores."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from gampymc.arrays import Floats, Integers
from gampymc.laplace import descent, kernel
from gampymc.laplace.criterion import Criterion
from gampymc.latent.hyperprior import Hyperprior, unpack
from gampymc.latent.likelihood import Quadratic
from gampymc.linalg import Arrow
from gampymc.parallel import slices, thread_map
from gampymc.progress import track

_WORK_PER_TASK = 4e7  # floating-point operations: a few milliseconds


@dataclass(frozen=True)
class Marginal:
    """π(ρ | y) and π(u | ρ, y) under a `Quadratic` likelihood.

    The kernel eliminates a diagonal block first. Where the model has none, the largest block
    with a single penalty is rotated until it is one, so that a lone smooth costs O(p) a value.

    Attributes
    ----------
    order : (size,)
        The coordinate of u at each place of the kernel's.
    rotation : (q, q), or None
        Takes the kernel's tail to those coordinates.
    """

    arrays: kernel.Arrays
    hyperprior: Hyperprior
    order: Integers
    rotation: Floats | None

    @classmethod
    def from_criterion(cls, criterion: Criterion, rotate: bool = True) -> Self:
        """Rotating pays from some tens of evaluations on."""
        f, penalty = criterion.likelihood, criterion.penalty
        assert isinstance(f, Quadratic)
        order, rotation, gram = np.arange(len(f.centre)), None, f.gram
        blocks = [penalty.exclusive(k) for k in range(len(penalty.strengths)) if rotate]
        block = max(blocks, key=len, default=order[:0])
        rotate = len(block) > 0 and len(gram.tail) == 0
        if rotate:
            order = np.concatenate([np.delete(order, block), block])
        centre, score, strengths = f.centre[order], f.score[order], penalty.strengths[:, order]
        if rotate:
            p = len(order) - len(block)
            scale = np.sqrt(strengths[:, p:].sum(axis=0))
            gram, turn = _diagonalise(gram.head, order[:p], block, scale)
            rotation = turn.T / scale[:, None]
            centre[p:], score[p:] = turn @ (scale * centre[p:]), score[p:] @ rotation
            strengths[:, p:] = strengths[:, p:] > 0

        tables = {run.length: run.correlation.table for run in penalty.runs}
        sizes = [table.size for table in tables.values()]
        ends, place = dict(zip(tables, np.cumsum(sizes), strict=True)), np.argsort(order)
        runs = [
            (place[run.start], table.shape[1], run.sd, run.length, end - table.size, end)
            for run in penalty.runs
            for table, end in [(tables[run.length], ends[run.length])]
        ]
        grids = [(run.correlation.low, run.correlation.step) for run in penalty.runs]
        arrays = kernel.Arrays(
            np.ascontiguousarray(gram.head),
            np.ascontiguousarray(gram.cross),
            np.ascontiguousarray(gram.tail),
            centre,
            score,
            float(f.squares),
            float(f.count),
            penalty.fixed[order],
            np.ascontiguousarray(strengths),
            np.array(runs, dtype=np.int64).reshape(-1, 6),
            np.array(grids, dtype=float).reshape(-1, 2),
            np.concatenate([np.empty(0), *(table.ravel() for table in tables.values())]),
        )
        return cls(arrays, criterion.hyperprior, order, rotation)

    @property
    def work(self) -> float:
        """The time of one evaluation, as a number of floating-point operations."""
        q, p = self.arrays.cross.shape
        return p**3 / 3 + q * p**2 + 500 * (p + q) + (self.arrays.runs[:, 1] ** 3).sum()

    def _in_parts[R](self, function: Callable[[slice], R], count: int, task: str) -> list[R]:
        parts = slices(count, int(_WORK_PER_TASK / self.work))
        return list(track(thread_map(function, parts), len(parts), task))

    def evaluate(self, rho: Floats) -> tuple[Floats, Floats]:
        """The criterion, and the penalised misfit τ·rss + û'Pû, at each row of `rho`."""
        rho, out = np.ascontiguousarray(rho), np.empty((len(rho), 2))
        self._in_parts(
            lambda part: kernel.evaluate(self.arrays, self.hyperprior, rho[part], out[part]),
            len(rho),
            "Weighing values of ρ",
        )
        return out[:, 0], out[:, 1]

    def values(self, rho: Floats) -> Floats:
        """The criterion at each row of `rho`; infinite where that is infeasible."""
        return self.evaluate(rho)[0]

    def gradient(self, rho: Floats) -> tuple[float, Floats]:
        """The criterion and its gradient at one ρ."""
        return kernel.differentiate(self.arrays, self.hyperprior, rho)[:2]

    def spread(self, rho: Floats) -> Floats:
        """A rough inverse Hessian: an edf or a row says as much about a log sd as a draw does."""
        a, prior = self.arrays, self.hyperprior
        _, chain, cost = unpack(prior, rho)
        edf = np.nan_to_num(kernel.differentiate(a, prior, rho)[2]).clip(0, 1)
        counts = np.full(len(prior.logs), 2.0)
        counts[: len(a.strengths)] = (a.strengths > 0) @ edf**2
        counts[len(a.strengths) : len(a.strengths) + (a.count > 0)] = a.count
        return np.diag(1 / (2 * counts[prior.free] * chain[0] ** 2 + np.maximum(cost[2], 0.03)))

    def descend(self, rho: Floats, tolerance: float, spread: Floats | None = None) -> Floats:
        """A local minimum below ρ, or a point on the way. A given `spread` is improved in place."""
        if not len(rho):
            return rho
        spread = self.spread(rho) if spread is None else spread
        return descent.descend(self.arrays, self.hyperprior, rho.copy(), spread, tolerance)

    def edf(self, rho: Floats) -> Floats:
        """The mean edf over the rows of `rho`. Only its sum over a whole term has a meaning."""
        edf = np.empty(len(self.order))
        each = [kernel.differentiate(self.arrays, self.hyperprior, row.copy())[2] for row in rho]
        edf[self.order] = np.mean(each, axis=0)
        return edf

    def draw(self, rho: Floats, draws: Floats) -> tuple[Floats, Floats]:
        """One draw of u for each row of `rho`, and the average of their conditional means.

        `draws` (m, size) holds standard normal noise, and is overwritten.
        """
        rho = np.ascontiguousarray(rho)
        totals = self._in_parts(
            lambda part: kernel.draw(self.arrays, self.hyperprior, rho[part], draws[part]),
            len(rho),
            "Drawing coefficients",
        )
        return self._restore(draws), self._restore(np.sum(totals, axis=0) / len(rho))

    def _restore(self, ours: Floats) -> Floats:
        if self.rotation is None:
            return ours
        p = len(self.arrays.head)
        ours[..., p:] = ours[..., p:] @ self.rotation.T
        return np.take(ours, np.argsort(self.order), axis=-1)


def _diagonalise(
    gram: Floats, others: Integers, block: Integers, scale: Floats
) -> tuple[Arrow, Floats]:
    """The Gram matrix in coordinates `turn @ (scale * u[block])`, and that orthogonal `turn`.

    It works on a square root, since the block's eigenvalues may span sixteen decades.
    """
    q, first = len(block), np.concatenate([block, others])
    lower = np.linalg.cholesky(gram[np.ix_(first, first)])
    left, values, turn = np.linalg.svd(lower[:q, :q].T / scale)
    cross = values[:, None] * (lower[q:, :q] @ left).T
    return Arrow(gram[np.ix_(others, others)], cross, values**2), turn
