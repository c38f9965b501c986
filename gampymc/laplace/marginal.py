"""A quadratic criterion at many values of ρ, on all cores."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gampymc.arrays import Floats, Integers
from gampymc.laplace import descent, kernel
from gampymc.laplace.criterion import Criterion, compiled
from gampymc.latent.hyperprior import Hyperprior, unpack
from gampymc.latent.likelihood import Quadratic
from gampymc.latent.penalty import Penalty
from gampymc.latent.serial import SerialQuadratic
from gampymc.parallel import slices, thread_map
from gampymc.progress import track

_FELLNER_SCHALL_STEPS, _LEAST_EXCESS = 2, 0.2
_WORK_PER_TASK = 4e7  # floating-point operations: a few milliseconds


@dataclass(frozen=True)
class Marginal:
    """π(ρ | y) and π(u | ρ, y) under a `Quadratic` likelihood.

    In a dense model, the largest block with a single penalty is rotated until it is diagonal, so
    that a lone smooth costs O(p) a value.

    Attributes
    ----------
    order : (size,)
        The coordinate of u at each place of the kernel's.
    rotation : (q, q), or None
        Takes the kernel's last q coordinates to those of u.
    work, solve_work : float
        About how many floating-point operations a value takes, and a solve with its factor.
    """

    arrays: kernel.Arrays
    hyperprior: Hyperprior
    order: Integers
    rotation: Floats | None
    work: float
    solve_work: float

    @classmethod
    def from_criterion(cls, criterion: Criterion, rotate: bool = True) -> Self:
        """Rotating pays from some tens of evaluations on."""
        f, penalty = criterion.sums, criterion.penalty
        rotate &= f.gram.is_dense and not isinstance(f, SerialQuadratic)  # whose gram varies
        order, rotation, sds = np.arange(len(f.centre)), None, len(penalty.strengths) * rotate
        if len(block := max(map(penalty.exclusive, range(sds)), key=len, default=order[:0])):
            order, p = np.concatenate([np.delete(order, block), block]), len(order) - len(block)
            scale = np.sqrt(penalty.strengths[:, block].sum(axis=0))
            gram, turn = f.gram.diagonalised(block, scale)
            rotation, centre, score = turn.T / scale[:, None], f.centre[order], f.score[order]
            centre[p:], score[p:] = turn @ (scale * centre[p:]), score[p:] @ rotation
            f = Quadratic(centre, f.squares, score, gram, f.count)
            penalty = _rotated(penalty, order, p)
        arrays = compiled(f, penalty)
        work = f.gram.work + 500 * len(order) + sum(each.size**3 for each in penalty.blocks)
        work += 4 * arrays.serial.pairs.size if arrays.serial else 0
        solve_work = f.gram.solve_work + 150 * len(order)
        return cls(arrays, criterion.hyperprior, order, rotation, work, solve_work)

    def _sweep(self, rho: Floats, noise: Floats, task: str) -> tuple[Floats, Floats]:
        """`kernel.evaluate`, with one row of `noise` a row of `rho`, or none at all.

        Adjacent repeats of ρ share a factorisation.
        """
        fresh = np.append(True, (rho[1:] != rho[:-1]).any(axis=1))[: len(rho)]
        rho = np.ascontiguousarray(rho[fresh])
        starts = np.minimum(np.append(np.flatnonzero(fresh), len(fresh)), len(noise))

        def evaluate(part: slice) -> tuple[Floats, Floats]:
            own = starts[part.start : part.stop + 1]
            return kernel.evaluate(self.arrays, self.hyperprior, rho[part], own, noise)

        parts = slices(len(rho), int(_WORK_PER_TASK / self.work))
        values, totals = zip(*track(thread_map(evaluate, parts), len(parts), task), strict=True)
        return np.concatenate(values)[np.cumsum(fresh) - 1], np.sum(totals, axis=0)

    def evaluate(self, rho: Floats) -> tuple[Floats, Floats]:
        """The criterion, and the penalised misfit τ·rss + û'Pû, at each row of `rho`."""
        values, misfits = self._sweep(rho, np.empty((0, 0)), "Weighing values of ρ")[0].T
        return values, misfits

    def values(self, rho: Floats) -> Floats:
        """The criterion at each row of `rho`; infinite where that is infeasible."""
        return self.evaluate(rho)[0]

    def gradient(self, rho: Floats) -> tuple[float, Floats]:
        """The criterion and its gradient at one ρ."""
        return kernel.differentiate(self.arrays, self.hyperprior, rho)[:2]

    def spread(self, rho: Floats) -> Floats:
        """A guess at the inverse Hessian, for `descend`."""
        edf = kernel.differentiate(self.arrays, self.hyperprior, rho)[2]
        return np.diag(1 / self._curvatures(rho, edf))

    def _curvatures(self, rho: Floats, edf: Floats) -> Floats:
        """H's diagonal, roughly: an edf or a row says as much about a log sd as a draw does."""
        a, prior = self.arrays, self.hyperprior
        _, chain, cost = unpack(prior, rho)
        edf = np.nan_to_num(edf).clip(0, 1)
        counts = np.full(len(prior.logs), 2.0)
        strengths = a.penalty.strengths
        counts[: len(strengths)] = [(edf[own > 0] ** 2).sum() for own in strengths]
        counts[len(strengths) : len(strengths) + (a.count > 0)] = a.count
        if a.serial:
            counts[len(strengths) + 1] = a.count / 10
        if a.couplings:
            blocks, fields = a.couplings
            for own in blocks.records:
                total = (edf[own["start"] :][: own["copies"] * own["size"]] ** 2).sum()
                counts[own["sd"] :][: own["sds"]] = total / own["sds"]
                counts[own["shape"] :][: own["shapes"]] *= own["copies"] ** 0.5
            for own in fields.weights[fields.weights["count"] > 0]:
                counts[own["sd"]] += own["count"] * np.mean(edf**2)
        return 2 * counts[prior.free] * chain[0] ** 2 + np.maximum(cost[2], 0.03)

    @np.errstate(all="ignore")
    def _approach(self, rho: Floats) -> tuple[Floats, tuple[float, Floats], Floats]:
        """A better start, with its value and gradient, and the `spread` there.

        Each variance is multiplied by how far its squares exceed their expectation (Wood and
        Fasiolo 2017). Far from the mode, that is much nearer the mark than a quasi-Newton step.
        """
        value, gradient, edf = kernel.differentiate(self.arrays, self.hyperprior, rho)
        signs = -np.sign(unpack(self.hyperprior, rho)[1][0])
        for _ in range(_FELLNER_SCHALL_STEPS):
            excess = np.maximum(1 + signs * gradient / self._curvatures(rho, edf), _LEAST_EXCESS)
            trial = rho - signs * np.minimum(np.log(excess), descent.LONGEST_STEP)
            if not (there := kernel.differentiate(self.arrays, self.hyperprior, trial))[0] < value:
                break
            rho, (value, gradient, edf) = trial, there
        return rho, (value, gradient), np.diag(1 / self._curvatures(rho, edf))

    def descend(self, rho: Floats, tolerance: float, spread: Floats | None = None) -> Floats:
        """A local minimum below ρ, or a point on the way. A given `spread` is improved in place."""
        if not len(rho):
            return rho
        rho = rho.copy()
        start = self._approach(rho) if spread is None else (rho, self.gradient(rho), spread)
        return descent.descend(self.gradient, *start, tolerance)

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
        total = self._sweep(rho, draws, "Drawing coefficients")[1]
        return self._restore(draws), self._restore(total / len(rho))

    def _restore(self, ours: Floats) -> Floats:
        if self.rotation is None:
            return ours
        p = len(self.order) - len(self.rotation)
        ours[..., p:] = ours[..., p:] @ self.rotation.T
        return np.take(ours, np.argsort(self.order), axis=-1)


def _rotated(penalty: Penalty, order: Integers, p: int) -> Penalty:
    """The penalty in this order, with a strength of one on all but the first p coordinates."""
    strengths, place = penalty.strengths[:, order], np.argsort(order)
    strengths[:, p:] = strengths[:, p:] > 0
    blocks = tuple(replace(block, start=place[block.start]) for block in penalty.blocks)
    return replace(penalty, fixed=penalty.fixed[order], strengths=strengths, blocks=blocks)
