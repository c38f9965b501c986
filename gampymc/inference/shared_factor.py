"""Draws of u given many values of ρ, from a few factorisations.

Take the factor of A = τ₀G + P₀ at a nearby ρ₀, the *anchor*, where u has the mode û. At another ρ,
let D = (τ₀/τ) P − P₀ and M = A⁻¹D. If x ~ Normal(0, A⁻¹), then exactly

    u = û − (I + M)⁻¹ Mû + (τ₀/τ)^½ (I + M)^−½ x

is a draw given ρ. The ratios of the penalties bound the eigenvalues of I + M, so both powers are
replaced by Chebyshev polynomials of known error, which take one solve a degree. See Chow and Saad
(2014), Preconditioned Krylov subspace methods for sampling multivariate Gaussian distributions.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial.chebyshev import chebpts1

from gampymc.arrays import Floats, Integers
from gampymc.inference.certificate import NEGLIGIBLE
from gampymc.laplace.criterion import Criterion
from gampymc.laplace.marginal import Marginal
from gampymc.latent.likelihood import Quadratic
from gampymc.parallel import slices, thread_map
from gampymc.progress import track

_LARGEST_ERROR = 1e-3  # in the sd of any combination of coefficients, as a share of it
_HIGHEST_DEGREE = 20  # beyond which powers of M lose their digits
_AT_ONCE = 128  # draws
_PYTHON_WORK = 2e7  # of an anchor beside its factorisation, in floating-point operations


def draw_latent(
    criterion: Criterion, marginal: Marginal, rho: Floats, noise: Floats
) -> tuple[Floats, Floats]:
    """`Marginal.draw`, with factorisations shared wherever that is less work."""
    if criterion.penalty.blocks:  # a correlation changes the precision by no known ratio
        return marginal.draw(rho, noise)
    sampler = SharedFactors(criterion, marginal, rho)
    cells = sampler.plan(np.arange(len(rho)))[1]
    if not cells:
        return marginal.draw(rho, noise)
    totals = thread_map(lambda cell: sampler.draw(cell, noise), cells)
    total = sum(track(totals, len(cells), "Drawing coefficients"), np.zeros(noise.shape[1]))
    if len(alone := np.setdiff1d(np.arange(len(rho)), np.concatenate(cells))):
        noise[alone], mean = marginal.draw(rho[alone], noise[alone])
        total += len(alone) * mean
    return noise, total / len(rho)


@dataclass(frozen=True)
class SharedFactors:
    """The rows of `rho` (m, K), to be drawn in cells that each have an anchor at their mean."""

    criterion: Criterion
    marginal: Marginal
    rho: Floats

    @cached_property
    def _penalties(self) -> Floats:
        """The diagonals (1 + sds, size) of which P is a weighted sum."""
        return np.vstack([self.criterion.penalty.fixed, self.criterion.penalty.strengths])

    def _log_weights(self, rho: Floats) -> Floats:
        """The logs of those weights in P/τ. The first is −log τ."""
        likelihood, logs = self.criterion.likelihood, self.criterion.hyperprior.to_logs(rho)
        assert isinstance(likelihood, Quadratic)
        log_sigma = logs[:, self.criterion.family].sum(axis=1, keepdims=True) * (
            likelihood.count > 0
        )
        return 2 * np.hstack([log_sigma, log_sigma - logs[:, : len(self._penalties) - 1]])

    def _log_ratios(self, cell: Integers) -> Floats:
        """The logs of each draw's weights over its anchor's."""
        rho = self.rho[cell]
        return self._log_weights(rho) - self._log_weights(rho.mean(axis=0, keepdims=True))

    def _degrees(self, log_ratios: Floats) -> Floats:
        """The degree that each draw needs. The error's part in joint weights is negligible too."""
        error = min(_LARGEST_ERROR, NEGLIGIBLE / np.sqrt(2 * self._penalties.shape[1]))
        width = np.clip(log_ratios.max(axis=1, initial=0) - log_ratios.min(1, initial=0), 1e-6, 40)
        return np.floor((np.log(error) - width / 2) / np.log(np.tanh(width / 4)))

    def plan(self, cell: Integers) -> tuple[float, list[Integers]]:
        """The least work for these draws, by bisection, and the cells that then get an anchor."""
        work = self.marginal.work
        solve = 2 * (3 * work) ** (2 / 3) + 500 * self._penalties.shape[1]
        anchor, best = 2 * work + _PYTHON_WORK, (len(cell) * work, list[Integers]())
        least = anchor + 2 * solve * len(cell)
        if best[0] <= least:
            return best
        log_ratios = self._log_ratios(cell)
        degrees = self._degrees(log_ratios)
        shared = anchor + solve * (degrees + 1).sum()
        if shared < best[0] and degrees.max() <= _HIGHEST_DEGREE:
            best = shared, [cell]
        if best[0] > least + anchor:
            above = log_ratios[:, log_ratios.std(axis=0).argmax()] > 0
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
        factor, log_ratios = anchor.factor, self._log_ratios(cell)
        weights = self._log_weights(anchor.rho[None])[0]
        penalties = self._penalties.T * np.exp(weights - weights[0])
        pulls = factor.solve(penalties * anchor.latent[:, None])
        degrees = self._degrees(log_ratios)
        order = np.argsort(degrees, kind="stable")

        def some(part: slice) -> Floats:
            rows, ratios = cell[order[part]], np.exp(log_ratios[order[part]].T)
            low, high = ratios.min(axis=0, initial=1), ratios.max(axis=0, initial=1)
            middle, half = (high + low) / 2, np.maximum((high - low) / 2, 1e-6)
            nodes = chebpts1(int(degrees[order[part]].max()) + 1)
            powers, values = np.vander(nodes), middle + half * nodes[:, None]
            by_noise = np.linalg.solve(powers, np.sqrt(ratios[0] / values))
            by_pull = np.linalg.solve(powers, -1 / values)

            # Horner's rule, in (I + M − middle) / half.
            x, change = factor.colour(noise[rows]).T, penalties @ ((ratios - 1) / half)
            u = by_noise[0] * x + pulls @ (by_pull[0] * (ratios - 1))
            for a, b in zip(by_noise[1:], by_pull[1:], strict=True):
                u = factor.solve(change * u) + (1 - middle) / half * u
                u += a * x + pulls @ (b * (ratios - 1))
            u += anchor.latent[:, None]
            noise[rows] = u.T
            return u.sum(axis=1) - x @ np.sqrt(ratios[0])

        return sum(thread_map(some, slices(len(cell), _AT_ONCE)), start)
