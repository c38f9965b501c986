"""Proposals for (ρ, u): the surrogate itself, and wider copies of it that bound the weights.

A surrogate is too narrow where a term's sd is large, where a dispersion is, and on the side where a
count's or a proportion's likelihood falls slowly. A wider copy stretches the draws of ρ about
their mean, and draws u from the surrogate's likelihood raised to a power below one. Every draw is
weighed against the mixture of all that were drawn from.

With `Annealing` there is only the first, and ρ is moved along any ridge before u is drawn. With a
`LevelProposal` too there is one width, and its noise is that of the other coefficients.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from gampymc.arrays import Floats
from gampymc.inference.joint.annealing import Annealing
from gampymc.inference.joint.level_proposal import LevelProposal
from gampymc.inference.target import Target
from gampymc.laplace.linearised import Tangent
from gampymc.laplace.marginal import Marginal
from gampymc.parallel import slices, thread_map
from gampymc.progress import track

# Each width adds this many sds to the radius of the draws, whatever their dimension.
_RHO_STEP, _LATENT_STEP = 0.4, 0.9
_VALUES_AT_ONCE, _DRAWS_AT_ONCE = 2**18, (16, 500)
_MOST_BATCHES, _MOST_VALUES = 12, 5e7  # that are held


@dataclass(frozen=True)
class JointSample:
    """Draws at one width, of shapes (m, K) and (m, size).

    Attributes
    ----------
    squares : (m,)
        The squared length of the noise behind each draw of u.
    log_ratio : (m,)
        The log of the exact joint density over the surrogate's.
    """

    width: int
    rho: Floats
    latent: Floats
    squares: Floats
    log_ratio: Floats


@dataclass(frozen=True)
class JointProposal:
    """Width 0 is the surrogate, at the draws `rho` (m, K) from its marginal."""

    target: Target
    rho: Floats
    levels: LevelProposal | None = None
    annealing: Annealing | None = None
    _targets: dict[int, Target] = field(default_factory=dict)
    _evaluated: dict[tuple[int, int], tuple[Floats, Floats]] = field(default_factory=dict)

    def at(self, target: Target, rho: Floats) -> "JointProposal":
        """For other draws of ρ, from a surrogate that differs at most in its prior on them."""
        return JointProposal(target, rho, self.levels, self.annealing)

    @property
    def most_batches(self) -> int:
        values = len(self.rho) * self.target.solution.design.size
        return int(np.clip(_MOST_VALUES / values, 1, _MOST_BATCHES))

    @property
    def passes(self) -> int:
        """How many passes over the rows a draw takes."""
        if self.levels:
            return self.levels.levels.rule.nodes
        return 1 + len(self.annealing.kicks) if self.annealing else 1

    @np.errstate(all="ignore")  # An annealed draw can overflow, and then has no weight.
    def draw(self, width: int) -> JointSample:
        rng, rho = self.target.request.rng, self._stretched(width)
        noise = self.target.request.noise(len(rho), self.target.solution.design.size)
        noise /= np.sqrt(rng.chisquare(self._df, (len(rho), 1)) / self._df)
        squares, logs = np.vecdot(noise, noise), np.zeros(len(rho))
        if self.annealing:
            rho, logs = self._along_ridge
            logs = logs + self.annealing.move(rho, noise)
        latent, _ = self._tempered(width).draw(rho, noise)
        if self.levels is not None:
            rho, logs, integrated = self.levels.redraw(rho, latent)
            squares -= integrated
        elif self.target.surrogate is not None:
            logs += self._exact_ratios(rho, latent)
            rho, shift = self.target.coupled(rho)
            latent += shift
        if isinstance(tangent := self.target.solution, Tangent):
            logs += tangent.log_weights(rho, latent)
        return JointSample(width, rho, latent, squares, logs + _stated(self.target, latent))

    @cached_property
    def _along_ridge(self) -> tuple[Floats, Floats]:
        """The moved draws of ρ, and what the move adds to their log weights."""
        if (ridge := self.target.ridge) is None:
            return self.rho, np.zeros(len(self.rho))
        moved = ridge.moved(self.rho)
        logs = self.target.values(self.rho) - self.target.values(moved)
        return moved, logs + ridge.log_jacobian(self.rho)

    def _exact_ratios(self, rho: Floats, latent: Floats) -> Floats:
        """`Surrogate.log_weights`. Rows that are not in memory are read once, for all the draws."""
        surrogate, most = self.target.surrogate, len(rho)
        assert surrogate is not None
        if self.target.solution.problem.in_memory:
            most = int(np.clip(_VALUES_AT_ONCE / latent.shape[1], *_DRAWS_AT_ONCE))
        parts = slices(len(rho), most)
        each = thread_map(lambda part: surrogate.log_weights(rho[part], latent[part]), parts)
        return np.concatenate(list(track(each, len(parts), "Weighing the draws")))

    @np.errstate(all="ignore")
    def log_weights(self, batches: list[JointSample]) -> Floats:
        """Of every draw, with shape (m, batches)."""
        widths, counts = np.unique([batch.width for batch in batches], return_counts=True)

        def mixture(batch: JointSample) -> Floats:
            if len(widths) == 1:
                return self._log_tails(batch.squares)
            return logsumexp(self._log_densities(batch, widths.tolist()), 0, counts[:, None])

        return np.column_stack([batch.log_ratio - mixture(batch) for batch in batches])

    def _log_densities(self, batch: JointSample, widths: list[int]) -> Floats:
        """The log of each width's density over the surrogate's, at the batch."""
        shift = self.target.coupled(self._stretched(batch.width))[1]
        misfit = self.target.quadratic.residual_squares(batch.latent - shift)
        least_here, logs = self._evaluate(batch.width, batch.width)[1], []
        for width in widths:
            value, least = self._evaluate(width, batch.width)
            power, before = self._power**width, self._evaluate(0, batch.width - width)[0]
            squares = batch.squares + (power - self._power**batch.width) * misfit
            tails = self._log_tails(squares - least + least_here)
            volume = width * self.rho.shape[1] * np.log(self._stretch)
            logs.append(value - before - volume + (1 - power) * misfit / 2 + tails)
        return np.array(logs)

    def _log_tails(self, squares: Floats) -> Floats:
        """The log of the noise's density over that of standard normal noise."""
        return squares / 2 - (self._df + self._size) / 2 * np.log1p(squares / self._df)

    @property
    def _size(self) -> int:
        """How many coefficients keep their noise."""
        integrated = self.levels.levels.size if self.levels else 0
        return int(self.target.solution.design.size - integrated)

    @property
    def _df(self) -> int:
        """The noise is Student-t. With many coefficients, heavy tails cost more than they gain."""
        return 4 + 3 * self._size

    @cached_property
    def _power(self) -> float:
        edf = max(1.0, self.target.modes[0].point.edf().sum())
        return float(1 + _LATENT_STEP / np.sqrt(edf)) ** -2

    @property
    def _stretch(self) -> float:
        return 1 + _RHO_STEP / max(1, self.rho.shape[1]) ** 0.5

    def _stretched(self, times: int) -> Floats:
        return self.rho + (self._stretch**times - 1) * (self.rho - self.rho.mean(axis=0))

    def _tempered(self, width: int) -> Target:
        if width and width not in self._targets:
            f, power = self.target.quadratic, self._power**width
            f = replace(f, squares=power * f.squares, score=power * f.score, gram=power * f.gram)
            criterion = replace(self.target.criterion, likelihood=f)
            marginal = Marginal.from_criterion(criterion)
            self._targets[width] = replace(self.target, criterion=criterion, marginal=marginal)
        return self._targets.get(width, self.target)

    def _evaluate(self, width: int, times: int) -> tuple[Floats, Floats]:
        """`Marginal.evaluate` at one width, with ρ stretched so many times."""
        if (width, times) not in self._evaluated:
            marginal = self._tempered(width).marginal
            self._evaluated[width, times] = marginal.evaluate(self._stretched(times))
        return self._evaluated[width, times]


def _stated(target: Target, latent: Floats) -> Floats:
    """The log of the non-Normal priors over their matched Normals, at draws (m, size)."""
    structure, logs = target.solution.structure, np.zeros(len(latent))
    coefficients = structure.coefficients(latent) if structure.non_normal else latent
    for label, prior in structure.non_normal.items():
        span = structure.user_prior_spans[label]
        logs += prior.log_density(coefficients[:, structure.spans[label]]).sum(axis=1)
        logs += latent[:, span] ** 2 @ structure.penalty.fixed[span] / 2
    return logs
