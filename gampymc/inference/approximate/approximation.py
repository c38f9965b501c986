"""The check of an approximate criterion: fresh exact values accept, improve, correct or reject it.

They are taken at the draws that the approximation gave, so they measure its error where it counts.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice, takewhile

import numpy as np

from gampymc.arrays import Floats
from gampymc.inference.approximate.kriging import Kriging
from gampymc.inference.approximate.profiles import profile
from gampymc.inference.certificate import NEGLIGIBLE, psis
from gampymc.inference.lost_tails import is_narrower, weighted_sds
from gampymc.inference.posterior import Draws, middles
from gampymc.inference.shared_factor import shareable
from gampymc.inference.target import Target, resample
from gampymc.laplace.lines import MOST_COUPLED, Line, penalised
from gampymc.laplace.modes import shares
from gampymc.parallel import slices

_DEAR = 3e6  # the work of one value, times the number of hyperparameters
_CHECKS = (32, 32, 64, 128, 256)  # exact values, in each round
_MOST_INTERPOLATED = 10  # hyperparameters, beyond which so few values teach nothing
_MOST_BLENDED = 4  # hyperparameters, beyond which draws seldom can be interpolated
_SLOW = 5e6  # the work of a value, from which tens of thousands of them take too long
_REPEATS = 3  # which leaves ρ the ESS that weights must
_IMPROVABLE = 10.0  # an sd of the errors, beyond which the draws are nowhere near the posterior
_QUICKLY_IMPROVABLE = 2.0  # and beyond which more exact values serve better, unless they are slow
_LEAST_ESS = 0.8  # of exact weights, as a share of the draws that are kept
_MOST_RUNS = 10  # that are weighed, for about a tenth of the work of NUTS on the exact criterion
_TAIL, _BEYOND = 0.01, 1.5  # a share of the draws, and times their distance: 4 sds of a Normal
_EMPTY = 7.0  # a rise of the criterion, beyond which a tail holds little of the variance
_PIECE = 250  # draws of each further chain that are weighed at a time


def is_dear(target: Target) -> bool:
    """Whether thousands of exact values take longer than an approximation and its check."""
    return target.marginal.work * target.dimension > _DEAR


def economised(target: Target, draws: Draws) -> Draws:
    """The draws, with each run of a few replaced by one, if each ρ is to take a factorisation.

    The coefficients still get noise of their own, and ArviZ sees the repeats, which are adjacent.
    """
    most = _MOST_INTERPOLATED if shareable(target.criterion) else _MOST_BLENDED
    if target.dimension <= most or target.marginal.work < _SLOW:
        return draws
    chains, length = draws.rho.shape[:2]
    return draws.take(np.tile(np.arange(length) // _REPEATS * _REPEATS, (chains, 1)))


class Approximation:
    """The `profiles` of a target, the exact values that are known, and the last errors measured."""

    def __init__(self, target: Target) -> None:
        self.target, self.errors, self.cut_short = target, np.empty(0), False
        self.rho = np.array([mode.rho for mode in target.modes])
        self.values = np.array([mode.point.value for mode in target.modes])
        self.checks = list(_CHECKS if target.dimension <= _MOST_INTERPOLATED else _CHECKS[:1])
        criterion, widest = target.criterion, min(MOST_COUPLED, target.marginal.work ** (1 / 3))
        self._lines = {
            k: Line.through(criterion, target.modes[0].point, k)
            for k in range(target.dimension)
            if 0 < len(penalised(criterion, k)) <= widest
        }
        self.profiles = profile(self._exact, criterion.hyperprior, target.modes)

    def _exact(self, rho: Floats) -> Floats:
        """Rows of `rho` on a `Line` through the first mode take no factorisation."""
        mode, values = self.target.modes[0], np.empty(len(rho))
        moved = rho != mode.rho
        axes = np.where(moved.sum(axis=1) == 1, moved.argmax(axis=1), -1)
        for k in self._lines.keys() & set(axes):
            values[axes == k] = mode.point.value + self._lines[k].rises(rho[axes == k, k])[0]
        rest = ~np.isin(axes, list(self._lines))
        values[rest] = self.target.marginal.values(rho[rest])
        self.rho, self.values = np.vstack([self.rho, rho]), np.append(self.values, values)
        return values

    @property
    def spread(self) -> float:
        """The sd of the errors. It bounds the shift of any posterior mean, in its own sds."""
        return float(np.std(self.errors, ddof=1)) if np.isfinite(self.errors).all() else np.inf

    def improve(self, draws: Draws) -> bool:
        """Measure the error at `draws`, and say whether the profiles were then changed.

        The fresh values are spread evenly from the highest density to the lowest. The modes join
        them, since the draws would not show a mode that the approximation has lost.
        """
        count, modes = self.checks.pop(0), len(self.target.modes)
        order = np.argsort(draws.stats["lp"], axis=None)
        chosen = order[middles(len(order), count)]
        every = draws.rho.reshape(len(order), -1).copy()
        if ridge := self.target.ridge:  # the joint check takes values after its move too
            every[::2] = ridge.moved(every[::2])
        rho = every[chosen]
        self.errors = self.values[:modes] - self.profiles.values(self.rho[:modes])
        for half in (rho[::2], rho[1::2]):
            self.errors = np.append(self.errors, self._exact(half) - self.profiles.values(half))
            if self.spread < NEGLIGIBLE / 2:  # by chance, once in 1,000 if it is not negligible
                break
        improvable = _QUICKLY_IMPROVABLE if self.target.marginal.work < _SLOW else _IMPROVABLE
        uneven = NEGLIGIBLE <= self.spread < improvable
        if len(self.profiles.nodes) and not (self.checks and uneven):
            self.cut_short = self._cuts_a_tail(every)
        if not (self.checks and (uneven or self.cut_short)):
            return False
        self._interpolate(np.unique(every, axis=0), count)
        return True

    def _cuts_a_tail(self, draws: Floats) -> bool:
        """Whether the exact density is twice the approximate one, just beyond an end of the draws.

        Interpolation is right only near its nodes. Where a ridge bends, the draws can end with the
        nodes, and then show no error.
        """
        order, count = draws.argsort(axis=0), int(np.ceil(_TAIL * len(draws)))
        ends, mean = draws[np.hstack([order[:count], order[-count:]])].mean(axis=0), draws.mean(0)
        rho, empty = mean + _BEYOND * (ends - mean), self.values[0] + _EMPTY
        values = self.target.marginal.values(rho)
        cut = values < np.minimum(self.profiles.values(rho) - np.log(2), empty)
        self.rho, self.values = np.vstack([self.rho, rho[cut]]), np.append(self.values, values[cut])
        return bool(cut.any())

    def _interpolate(self, draws: Floats, count: int) -> None:
        """Fit the profiles to all exact values, with more at the `draws` where they say least."""
        profiles, (rho, values) = self.profiles, self._feasible()
        nodes = profiles.inputs(rho)
        kriging = Kriging.fit(nodes, profiles.missed(rho, values))
        self._exact(draws[kriging.least_known(nodes, profiles.inputs(draws), count)])
        self.profiles = profiles.interpolating(*self._feasible(), kriging)

    def _feasible(self) -> tuple[Floats, Floats]:
        return self.rho[finite := np.isfinite(self.values)], self.values[finite]

    def correct(self, draws: Draws, further: Iterable[Draws]) -> tuple[Draws | None, str]:
        """The draws that were last measured, reweighted if need be, or None; and the verdict.

        `further` gives independent runs on the same approximation, as they are needed.
        """
        fresh = len(self.errors) - len(self.target.modes)
        verdict = (
            f"an approximate criterion, from {len(self.values) - fresh} exact values, erred by an "
            f"sd of {self.spread:.2g} at {fresh} more"
        )
        if self.cut_short:
            return None, f"{verdict}, but cut a tail short, and was rejected for the exact one"
        if self.spread < NEGLIGIBLE:
            return economised(self.target, draws), f"{verdict}, which is negligible"
        if reweighted := self._reweighted(draws, further):
            draws, ess = reweighted
            return draws, f"{verdict}, and exact weights corrected it (ESS {ess:.0f})"
        return None, f"{verdict}, and was rejected for the exact one"

    def _reweighted(self, first: Draws, further: Iterable[Draws]) -> tuple[Draws, float] | None:
        """Weigh exactly, and lengthen the chains until the weights' ESS nears the draws wanted.

        k̂ must pass at every length, so that a longer one is no second chance.
        """
        chains, length = first.rho.shape[:2]
        least, pieces, logs = _LEAST_ESS * chains * length, [], np.empty((chains, 0))
        for piece in self._pieces(first, further):
            piece, own = self._weighed(piece)
            pieces.append(piece)
            logs = np.hstack([logs, own])
            if (check := psis(logs.ravel())) is None or not check.passes():
                return None
            ess = min(check.ess, logs.size * self._among_modes())
            if ess >= least:
                draws = self._resampled(pieces, check.weights)
                return None if draws is None else (draws, ess)
            if ess / logs.shape[1] * _MOST_RUNS * length <= least:  # all the runs would be too few
                return None
        return None

    def _pieces(self, first: Draws, further: Iterable[Draws]) -> Iterator[Draws]:
        """The first run whole, and then the further ones a stretch at a time.

        A flawed run ends them, since to skip it would be to keep only runs that missed a hard tail.
        """
        yield economised(self.target, first)
        if first.flaw:
            return
        chains, length = first.rho.shape[:2]
        indices = np.tile(np.arange(length), (chains, 1))
        for run in takewhile(lambda run: not run.flaw, islice(further, _MOST_RUNS - 1)):
            run = economised(self.target, run)
            yield from (run.take(indices[:, span]) for span in slices(length, _PIECE))

    def _weighed(self, draws: Draws) -> tuple[Draws, Floats]:
        """The draws with their exact log density, and their log weights (chains, m)."""
        shape, rho = draws.rho.shape[:2], draws.rho.reshape(-1, self.target.dimension)
        lp = -self.target.marginal.values(rho).reshape(shape)
        logs = lp + self.profiles.values(rho).reshape(shape)
        return replace(draws, stats=draws.stats | {"lp": lp}), logs

    def _resampled(self, pieces: list[Draws], weights: Floats) -> Draws | None:
        """From the pieces end to end. None if the weights show that they have lost a tail."""
        stats = {name: np.hstack([each.stats[name] for each in pieces]) for name in pieces[0].stats}
        pooled = Draws(np.hstack([each.rho for each in pieces]), stats, pieces[0].flaw)
        rho, (chains, length) = pooled.rho.reshape(len(weights), -1), pieces[0].rho.shape[:2]
        if is_narrower(rho.std(axis=0), weighted_sds(rho, weights)):
            return None
        return pooled.take(resample(weights.reshape(chains, -1), length, self.target.request.rng))

    @np.errstate(all="ignore")
    def _among_modes(self) -> float:
        """The ESS a draw that the errors at the modes imply. No draw shows a mode that is lost."""
        masses, ratios = shares(self.target.modes), np.exp(self.errors[: len(self.target.modes)])
        return float(np.nan_to_num(1 / (masses @ ratios) / (masses @ (1 / ratios))))
