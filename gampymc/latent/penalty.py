"""The prior precision P of the engine's coordinates u, and its derivatives."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gampymc.arrays import Floats
from gampymc.bases.shrinkage import Correlation
from gampymc.jit import jit
from gampymc.latent.hyperprior import spline_weights
from gampymc.linalg import Arrow
from gampymc.linalg.lapack import invert_lower


@dataclass(frozen=True)
class ProcessBlock:
    """Consecutive coordinates with covariance sd² L(ℓ)L(ℓ)'. `sd` and `length` index the logs."""

    start: int
    sd: int
    length: int
    correlation: Correlation

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.correlation.table.shape[1])

    def factor(self, logs: Floats, order: int = 0) -> Floats:
        """L, or one of its derivatives with respect to log ℓ."""
        c = self.correlation
        return correlation_factor(c.table, c.low, c.step, logs[self.length], order)


class PenaltyDerivatives(NamedTuple):
    """With respect to the logs: those of P that are not zero, and those of log|P|."""

    first: dict[int, Arrow]
    second: dict[tuple[int, int], Arrow]
    gradient: Floats
    hessian: Floats


@dataclass(frozen=True)
class Penalty:
    """P = diag(fixed + Σ_k strengths[k] / sd_k²), but for the dense blocks of `runs`.

    The logs of the hyperparameters come in the order: sds, the family's, length scales.

    Attributes
    ----------
    fixed : (p + q,)
    strengths : (sds, p + q)
    head : int
        p, the number of coordinates before the tail.
    """

    fixed: Floats
    strengths: Floats
    runs: tuple[ProcessBlock, ...]
    head: int

    def diagonal(self, logs: Floats) -> Floats:
        """The precisions without the runs' correlations, from logs along the last axis."""
        return self.fixed + np.exp(-2 * logs[..., : len(self.strengths)]) @ self.strengths

    def exclusive(self, k: int) -> np.ndarray:
        """The coordinates of the head whose precision is a multiple of 1 / sd_k² and no more."""
        active = self.strengths[:, : self.head] > 0
        alone = active[k] & (active.sum(axis=0) == 1) & (self.fixed[: self.head] == 0)
        return np.flatnonzero(alone & all(run.sd != k for run in self.runs))

    def standardise(self, logs: Floats, u: Floats) -> Floats:
        """The z, standard normal a priori, that give draws u (m, size) under logs (m, all)."""
        z = u * np.sqrt(self.diagonal(logs))
        for run in self.runs:
            c = run.correlation
            _decorrelate(c.table, c.low, c.step, logs[:, run.length], z[:, run.span])
        return z

    def unstandardise(self, logs: Floats, z: Floats) -> Floats:
        """The inverse of `standardise`."""
        u = z / np.sqrt(self.diagonal(logs))
        for run in self.runs:
            for row, own in zip(u, logs, strict=True):
                row[run.span] = run.factor(own) @ row[run.span]
        return u

    def precision(self, logs: Floats) -> tuple[Arrow, float]:
        """P and log|P|."""
        diagonal = self.diagonal(logs)
        precision, log_determinant = (
            Arrow.from_diagonal(diagonal, self.head),
            np.log(diagonal).sum(),
        )
        for run in self.runs:
            inverse = run.factor(logs)
            invert_lower(inverse)
            precision.head[run.span, run.span] = diagonal[run.start] * inverse.T @ inverse
            log_determinant += np.log(inverse.diagonal() ** 2).sum()
        return precision, float(log_determinant)

    def derivatives(self, logs: Floats) -> PenaltyDerivatives:
        count = len(self.strengths)
        parts = np.exp(-2 * logs[:count, None]) * self.strengths
        shares = parts / self.diagonal(logs)
        gradient, hessian = np.zeros(len(logs)), np.zeros((len(logs), len(logs)))
        gradient[:count] = -2 * shares.sum(axis=1)
        hessian[:count, :count] = 4 * (np.diag(shares.sum(axis=1)) - shares @ shares.T)
        first = {k: Arrow.from_diagonal(-2 * part, self.head) for k, part in enumerate(parts)}
        second: dict[tuple[int, int], Arrow] = {}

        def blank() -> Arrow:
            return Arrow.from_diagonal(np.zeros(len(self.fixed)), self.head)

        for run in self.runs:
            # With T = L⁻¹ and M = T dL, dT = −MT. Products are formed between the two T, where
            # they are of moderate size however close to singular the correlation is.
            t = run.factor(logs)
            invert_lower(t)
            m = t @ run.factor(logs, 1)
            change = t @ run.factor(logs, 2) - m @ m
            both = m + m.T
            t *= np.exp(-logs[run.sd])
            slope = -t.T @ both @ t
            bend = t.T @ (m.T @ both + both @ m - change - change.T) @ t
            block, length = (run.span, run.span), run.length
            first[run.sd].head[block] = -2 * t.T @ t
            first.setdefault(length, blank()).head[block] = slope
            second.setdefault((run.sd, length), blank()).head[block] = -2 * slope
            second.setdefault((length, length), blank()).head[block] = bend
            gradient[length] -= 2 * np.trace(m)
            hessian[length, length] -= 2 * np.trace(change)
        second |= {(k, k): -2.0 * first[k] for k in range(count)}
        return PenaltyDerivatives(first, second, gradient, hessian)


@jit(fastmath={"contract"})
def correlation_factor(table: Floats, low: float, step: float, log: float, order: int) -> Floats:
    """L(log ℓ) of a `Correlation`, or its first or second derivative."""
    position, intervals, q = (log - low) / step, len(table) - 3, table.shape[1]
    first, weights = spline_weights(position, intervals)
    out = np.zeros((q, q))
    if order == 0 or 0 <= position <= intervals:
        for node in range(4):
            weight = weights[order, node] / step**order
            for i in range(q):
                for j in range(i + 1):
                    out[i, j] += weight * table[first + node, i, j]
    return out


@jit(fastmath={"reassoc", "contract"})
def _decorrelate(table: Floats, low: float, step: float, logs: Floats, u: Floats) -> None:
    """Overwrite each row of u with L⁻¹u, at that row's log ℓ."""
    for row in range(len(u)):
        lower = correlation_factor(table, low, step, logs[row], 0)
        for i in range(len(lower)):
            u[row, i] = (u[row, i] - (lower[i, :i] * u[row, :i]).sum()) / lower[i, i]
