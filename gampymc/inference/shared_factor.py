"""Draws of u given many values of ρ, from a few factorisations.

Take the factor of A = τ₀G + P₀ at a nearby ρ₀, the *anchor*, where u has the mode û. At another ρ,
let D = (τ₀/τ) P − P₀ and M = A⁻¹D. If x ~ Normal(0, A⁻¹), then exactly

    u = û − (I + M)⁻¹ Mû + (τ₀/τ)^½ (I + M)^−½ x

is a draw given ρ. The ratios of the penalties bound the eigenvalues of I + M, so both powers are
replaced by Chebyshev polynomials of known error, which take one solve a degree. See Chow and Saad
(2014), Preconditioned Krylov subspace methods for sampling multivariate Gaussian distributions.

Many levels fix their sds closely, and it is the few dense coordinates whose penalties vary most.
These are eliminated last, so each draw mends that corner of the factor, and they leave D.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial.chebyshev import chebpts1

from gampymc.arrays import Floats, Integers
from gampymc.inference.certificate import NEGLIGIBLE
from gampymc.inference.interpolated_draws import interpolate
from gampymc.laplace.criterion import Criterion
from gampymc.laplace.marginal import Marginal
from gampymc.latent.serial import SerialQuadratic
from gampymc.parallel import slices, thread_map
from gampymc.progress import track

_LARGEST_ERROR = 1e-3  # in the sd of any combination of coefficients, as a share of it
_HIGHEST_DEGREE = 20  # beyond which powers of M lose their digits
_LARGEST_BLOCK = 40  # of the prior, since each draw takes its eigenvalues
_LARGEST_CORNER = 160  # of the factor, since each draw factorises and inverts it
_FARTHEST_MEND = 20.0  # a log ratio of penalties, beyond which the corner loses its digits
_VALUES_AT_ONCE, _FEWEST_AT_ONCE = 2**18, 16  # of coefficients, and of draws
_LEAST_WORK = 1e6  # of a factorisation that is worth sharing, in floating-point operations
_PYTHON_WORK = 2e7  # of an anchor, beside its factorisation


def draw_latent(
    criterion: Criterion, marginal: Marginal, rho: Floats, noise: Floats
) -> tuple[Floats, Floats]:
    """`Marginal.draw`, with factorisations shared wherever that is less work."""
    if marginal.work < _LEAST_WORK:
        return marginal.draw(rho, noise)
    done, total = (_in_cells if shareable(criterion) else interpolate)(
        criterion, marginal, rho, noise
    )
    if not len(done):
        return marginal.draw(rho, noise)
    if len(alone := np.setdiff1d(np.arange(len(rho)), done)):
        noise[alone], mean = marginal.draw(rho[alone], noise[alone])
        total += len(alone) * mean
    return noise, total / len(rho)


def shareable(criterion: Criterion) -> bool:
    """Whether G is the same at every ρ, and the penalties' ratios are quick to bound."""
    largest = max((block.size for block in criterion.penalty.blocks), default=0)
    plain = criterion.penalty.summands is not None and largest <= _LARGEST_BLOCK
    return plain and not isinstance(criterion.likelihood, SerialQuadratic)


def _in_cells(
    criterion: Criterion, marginal: Marginal, rho: Floats, noise: Floats
) -> tuple[Integers, Floats]:
    """Turn rows of `noise` into draws, where that saves work. Gives them, and their means' sum."""
    sampler = SharedFactors(criterion, marginal, rho)
    cells = sampler.plan(np.arange(len(rho)))[1]
    totals = thread_map(lambda cell: sampler.draw(cell, noise), cells)
    total = sum(track(totals, len(cells), "Drawing coefficients"), np.zeros(noise.shape[1]))
    return np.concatenate([np.empty(0, int), *cells]), total


@dataclass(frozen=True)
class SharedFactors:
    """The rows of `rho` (m, K), to be drawn in cells that each have an anchor at their mean."""

    criterion: Criterion
    marginal: Marginal
    rho: Floats

    @cached_property
    def _diagonals(self) -> Floats:
        """The (1 + sds, size) of which P is a weighted sum, but for its blocks and `summands`."""
        penalty = self.criterion.penalty
        return np.vstack([penalty.fixed, penalty.strengths]) * penalty.independent

    @cached_property
    def _corner(self) -> int:
        """How many of the first coordinates get each draw's own diagonal penalties."""
        gram = self.criterion.sums.gram
        return len(gram.head) if len(gram.head) <= _LARGEST_CORNER and not gram.is_dense else 0

    @cached_property
    def _mended(self) -> Integers:
        """The sds whose diagonal penalties lie within the corner."""
        inside, outside = np.split(self._diagonals[1:], [self._corner], axis=1)
        return np.flatnonzero(inside.any(axis=1) & ~outside.any(axis=1))

    def _penalty(self, rho: Floats) -> list[Floats]:
        """P/τ at each ρ: those weights, of which the first is 1/τ, and then each dense block."""
        likelihood, penalty = self.criterion.sums, self.criterion.penalty
        logs = self.criterion.hyperprior.to_logs(rho)
        variance = np.exp(2 * logs[:, self.criterion.family].sum(axis=1) * (likelihood.count > 0))
        weights = np.exp(-2 * logs[:, : len(penalty.strengths)])
        weights = np.hstack([np.ones((len(rho), 1)), weights, penalty.field_weights(logs) ** 2])
        parts = [variance[:, None] * weights]
        for b in range(len(penalty.blocks)):
            root = np.linalg.inv([penalty.factor(b, row) for row in logs])
            parts.append(variance[:, None, None] * root.swapaxes(1, 2) @ root)
        return parts

    @cached_property
    def _penalties(self) -> list[Floats]:
        return self._penalty(self.rho)

    @np.errstate(all="ignore")
    def _log_ratios(self, cell: Integers) -> Floats:
        """The logs of the eigenvalues of each draw's penalties, relative to its anchor's."""
        weights, *blocks = (each[cell] for each in self._penalties)
        anchor = self.rho[cell].mean(axis=0)
        there, logs = self._penalty(anchor[None])[0], self.criterion.hyperprior.to_logs(anchor)
        ratios = [weights / there]
        mended = ratios[0][:, 1 + self._mended]
        ratios[0][:, 1 + self._mended] = np.where(abs(np.log(mended)) < _FARTHEST_MEND, 1, mended)
        for b, block in enumerate(blocks):
            lower = self.criterion.penalty.factor(b, logs)
            ratios.append(np.linalg.eigvalsh(lower.T @ block @ lower).clip(0) / there[0, 0])
        return np.log(np.hstack(ratios))

    def _degrees(self, log_ratios: Floats) -> Floats:
        """The degree that each draw needs. The error's part in joint weights is negligible too."""
        error = min(_LARGEST_ERROR, NEGLIGIBLE / np.sqrt(2 * self._diagonals.shape[1]))
        width = np.clip(log_ratios.max(axis=1, initial=0) - log_ratios.min(1, initial=0), 1e-6, 40)
        return np.floor((np.log(error) - width / 2) / np.log(np.tanh(width / 4)))

    def plan(self, cell: Integers) -> tuple[float, list[Integers]]:
        """The least work for these draws, by bisection, and the cells that then get an anchor."""
        work = self.marginal.work
        solve = 2 * (3 * work) ** (2 / 3) + 150 * self._diagonals.shape[1]
        anchor, best = 2 * work + _PYTHON_WORK, (len(cell) * work, list[Integers]())
        mends = 8 * self._corner**3 * len(cell)
        least = anchor + mends + 2 * solve * len(cell)
        spreads = self.rho[cell].std(axis=0)
        spreads[np.isin(self.criterion.hyperprior.free, self._mended)] = 0
        # A cell can have an sd of about one in each element of ρ, which says how many it takes.
        if best[0] <= max(least, anchor * np.maximum(spreads, 1).prod()):
            return best
        degrees = self._degrees(self._log_ratios(cell))
        shared = anchor + mends + solve * (degrees + 1).sum()
        if shared < best[0] and degrees.max() <= _HIGHEST_DEGREE:
            best = shared, [cell]
        if best[0] > least + anchor:
            widest = self.rho[cell, spreads.argmax()]
            above = widest > widest.mean()
            if 0 < above.sum() < len(cell):
                (left, first), (right, second) = self.plan(cell[above]), self.plan(cell[~above])
                best = min(best, (left + right, first + second), key=lambda plan: plan[0])
        return best

    def draw(self, cell: Integers, noise: Floats) -> Floats:
        """Turn the cell's rows of `noise` into draws. Gives their sum, less that of the x."""
        start = np.zeros(noise.shape[1])
        anchor = self.criterion.at(self.rho[cell].mean(axis=0), start)
        if anchor is None:
            noise[cell], mean = self.marginal.draw(self.rho[cell], noise[cell])
            return len(cell) * mean
        factor, log_ratios, mode = anchor.factor, self._log_ratios(cell), anchor.latent[:, None]
        there = self._penalty(anchor.rho[None])
        summands, count = self.criterion.penalty.summands or [], len(self._diagonals)
        pulls = factor.root(np.hstack([self._diagonals.T * mode, *(a @ mode for a in summands)]).T)
        degrees, p = self._degrees(log_ratios), self._corner
        order, corner = np.argsort(degrees, kind="stable"), factor.root_at(np.arange(p))[:, :p]

        def some(part: slice) -> Floats:
            rows, ratios = cell[order[part]], np.exp(log_ratios[order[part]].T)
            low, high = ratios.min(axis=0, initial=1), ratios.max(axis=0, initial=1)
            middle, half = (high + low) / 2, np.maximum((high - low) / 2, 1e-6)
            nodes = chebpts1(int(degrees[order[part]].max()) + 1)
            powers, values = np.vander(nodes), middle + half * nodes[:, None]
            by_noise = np.linalg.solve(powers, np.sqrt(ratios[0] / values))
            by_pull = np.linalg.solve(powers, -1 / values)

            pairs = zip(self._penalties, there, strict=True)
            weights, *blocks = ((each[rows] - own) / there[0][0, 0] for each, own in pairs)
            changes = weights[:, :count] @ self._diagonals[:, :p]
            mend = np.eye(p) + corner.T * changes[:, None] @ corner
            mend = np.linalg.inv(np.linalg.cholesky(mend))

            def mended(w: Floats, by: Floats = mend) -> Floats:
                w[:p] = np.matvec(by, w[:p].T).T
                return w

            pull, weights = pulls.T @ weights.T, weights.T / half
            if blocks:
                pull += factor.root(self._add_blocks(np.zeros_like(pull), blocks, mode).T).T
            pull, blocks = mended(pull), [each / half[:, None, None] for each in blocks]
            diagonal = self._diagonals.T @ weights[:count]
            diagonal[:p] = 0

            # Horner's rule, in (I + M − middle) / half, and in the coordinates w = L'u.
            z = np.ascontiguousarray(noise[rows].T)
            w = by_noise[0] * z + by_pull[0] * pull
            for a, b in zip(by_noise[1:], by_pull[1:], strict=True):
                step = (1 - middle) / half * w + a * z + b * pull
                u = factor.colour(mended(w, mend.mT).T).T
                product = self._add_blocks(diagonal * u, blocks, u)
                for summand, own in zip(summands, weights[count:], strict=True):
                    product += own * (summand @ u)
                w = mended(factor.root(product.T).T) + step
            # The corner's own pull can be long, so for it the polynomial is made exact at M = 0.
            missed = 1 + np.polyval(by_pull, (1 - middle) / half)
            w[:p] -= missed * mended(corner.T @ (changes.T * mode[:p]))
            noise[rows] = factor.colour(mended(w, mend.mT).T) + anchor.latent
            return w.sum(axis=1) - mended(z, mend.mT) @ np.sqrt(ratios[0])

        parts = slices(len(cell), max(_VALUES_AT_ONCE // len(start), _FEWEST_AT_ONCE))
        total = sum(thread_map(some, parts), start)
        return len(cell) * anchor.latent + factor.colour(total[None])[0]

    def _add_blocks(self, out: Floats, matrices: list[Floats], u: Floats) -> Floats:
        """Add to `out` (size, m) the product of each draw's dense blocks with its column of u."""
        for block, matrix in zip(self.criterion.penalty.blocks, matrices, strict=True):
            own = u[block.span].reshape(block.copies, block.size, -1).T
            out[block.span] += (matrix @ own).T.reshape(-1, len(matrix))
        return out
