"""The check of an approximate criterion: fresh exact values accept, improve, correct or reject it.

They are taken at the draws that the approximation gave, so they measure its error where it counts.
"""

from dataclasses import replace

import numpy as np

from gampymc.arrays import Floats
from gampymc.inference.certificate import K_HAT_LIMIT, NEGLIGIBLE, psis
from gampymc.inference.posterior import Draws
from gampymc.inference.profiles import profile
from gampymc.inference.shared_factor import shareable
from gampymc.inference.target import Target, resample

_DEAR = 3e6  # the work of one value, times the number of hyperparameters
_CHECKS = (32, 32, 64, 128, 256)  # exact values, in each round
_MOST_INTERPOLATED = 10  # hyperparameters, beyond which so few values teach nothing
_MOST_BLENDED = 4  # hyperparameters, beyond which draws seldom can be interpolated
_REPEATS, _WORTH_REPEATING = 3, 5e6  # which leaves ρ the ESS that weights must; the least work
_IMPROVABLE = 10.0  # an sd of the errors, beyond which the draws are nowhere near the posterior
_LEAST_ESS = 0.8  # of exact weights, as a share of the draws
_CORRECTABLE = 0.7  # an sd of the errors, beyond which weights cannot have that ESS


def is_dear(target: Target) -> bool:
    """Whether thousands of exact values take longer than an approximation and its check."""
    return target.marginal.work * target.dimension > _DEAR


def economised(target: Target, draws: Draws) -> Draws:
    """The draws, with each run of a few replaced by one, if each ρ is to take a factorisation.

    The coefficients still get noise of their own, and ArviZ sees the repeats, which are adjacent.
    """
    most = _MOST_INTERPOLATED if shareable(target.criterion) else _MOST_BLENDED
    if target.dimension <= most or target.marginal.work < _WORTH_REPEATING:
        return draws
    chains, length = draws.rho.shape[:2]
    return draws.take(np.tile(np.arange(length) // _REPEATS * _REPEATS, (chains, 1)))


class Approximation:
    """The `profiles` of a target, the exact values that are known, and the last errors measured."""

    def __init__(self, target: Target) -> None:
        self.target, self.errors = target, np.empty(0)
        self.rho = np.array([mode.rho for mode in target.modes])
        self.values = np.array([mode.point.value for mode in target.modes])
        self.checks = list(_CHECKS if target.dimension <= _MOST_INTERPOLATED else _CHECKS[:1])
        self.profiles = profile(self._exact, target.criterion.hyperprior, target.modes)

    def _exact(self, rho: Floats) -> Floats:
        values = self.target.marginal.values(rho)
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
        chosen = order[(2 * np.arange(count) + 1) * len(order) // (2 * count)]
        rho = draws.rho.reshape(len(order), -1)[chosen]
        self.errors = self.values[:modes] - self.profiles.values(self.rho[:modes])
        for half in (rho[::2], rho[1::2]):
            self.errors = np.append(self.errors, self._exact(half) - self.profiles.values(half))
            if self.spread < NEGLIGIBLE / 2:  # by chance, once in 1,000 if it is not negligible
                break
        if not (self.checks and NEGLIGIBLE <= self.spread < _IMPROVABLE):
            return False
        feasible = np.isfinite(self.values)
        self.profiles = self.profiles.interpolating(self.rho[feasible], self.values[feasible])
        return True

    def correct(self, draws: Draws) -> tuple[Draws | None, str]:
        """The draws that were last measured, reweighted if need be, or None; and the verdict."""
        fresh = len(self.errors) - len(self.target.modes)
        verdict = (
            f"an approximate criterion, from {len(self.values) - fresh} exact values, erred by an "
            f"sd of {self.spread:.2g} at {fresh} more"
        )
        if self.spread < NEGLIGIBLE:
            return draws, f"{verdict}, which is negligible"
        if self.spread < _CORRECTABLE and np.ptp(self.errors[: len(self.target.modes)]) < 1:
            rho = draws.rho.reshape(-1, self.target.dimension)
            lp = -self.target.marginal.values(rho)
            check = psis(lp + self.profiles.values(rho))
            if check and check.k_hat <= K_HAT_LIMIT and check.ess >= _LEAST_ESS * len(rho):
                chains, length = shape = draws.rho.shape[:2]
                chosen = resample(check.weights.reshape(shape), length, self.target.request.rng)
                exact = replace(draws, stats=draws.stats | {"lp": lp.reshape(chains, length)})
                verdict += f", and exact weights corrected it (ESS {check.ess:.0f})"
                return exact.take(chosen), verdict
        return None, f"{verdict}, and was rejected for the exact one"
