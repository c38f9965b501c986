"""Families for counts. A row's weight multiplies its log-likelihood."""

from typing import Any

import numpy as np
from scipy import special

from gampymc.arrays import Floats
from gampymc.families.family import Family, Guesses
from gampymc.families.jet import at_rows, softplus, stirling, value_of
from gampymc.families.parameter import Parameter, log_normal
from gampymc.families.response import COUNTS, Response
from gampymc.families.start import ResidualSums


class _Counts(Family):
    links = ("log", "identity")
    support = COUNTS
    discrete = True

    def log_constant(self, response: Response) -> Floats:
        return response.weigh(-special.gammaln(response.y + 1))


class Poisson(_Counts):
    """Counts whose variance is their mean."""

    name = "poisson"

    def log_likelihood(self, response: Response, eta: Any) -> Any:
        return response.weigh(response.y * self.link.log_mean(eta) - self.link.inverse(eta))

    def distribution(self, eta: Any, **_: Any) -> Any:
        import pymc as pm

        return pm.Poisson, {"mu": self.link.inverse(eta)}

    def variance(self, mean: Any, /, **_: Any) -> Floats:
        return np.array(mean, dtype=np.float64)

    def random(self, rng: Any, mean: Any, /, **_: Any) -> Any:
        return _poisson(rng, mean)

    def cdf(self, y: Any, mean: Any, /, **_: Any) -> Floats:
        return np.where(y < 0, 0.0, special.pdtr(np.maximum(y, 0), mean))


class NegativeBinomial(_Counts):
    """Counts of variance μ + μ² / `alpha`, which tend to Poisson as `alpha` grows."""

    name = "negativebinomial"
    parameters = (Parameter("alpha"),)

    def log_likelihood(self, response: Response, eta: Any, log_alpha: Any) -> Any:
        y, log_mean = response.y, self.link.log_mean(eta)
        if np.shape(value_of(log_alpha))[-1:] in ((), (1,)):  # the same for every row
            places, counts = response.distinct
            gammas = at_rows(places, _log_rising(counts, log_alpha))
        else:
            gammas = _log_rising(y, log_alpha)
        total = y + np.exp(log_alpha)
        return response.weigh(y * log_mean - total * softplus(log_mean - log_alpha) + gammas)

    def _residual_sums(self, response: Response, mean: Floats) -> ResidualSums:
        return ResidualSums.of(response, mean, [mean, mean**2])

    def _guess(self, residuals: ResidualSums) -> Guesses:
        variance, mean, square = residuals.averages
        excess = (variance - mean) / square
        return {"alpha": (1 / float(np.clip(excess, 0.02, 20)), log_normal(5.0, 3.0))}

    def distribution(self, eta: Any, alpha: Any, **_: Any) -> Any:
        import pymc as pm

        return pm.NegativeBinomial, {"mu": self.link.inverse(eta), "alpha": alpha}

    def variance(self, mean: Any, alpha: Any, **_: Any) -> Floats:
        return mean + mean**2 / alpha

    def random(self, rng: Any, mean: Any, alpha: Any, **_: Any) -> Any:
        return _poisson(rng, rng.gamma(alpha, mean / alpha))

    def cdf(self, y: Any, mean: Any, alpha: Any, **_: Any) -> Floats:
        # Of the two equal forms, take the one whose argument is not rounded towards 1.
        count, p = np.floor(np.maximum(y, 0)) + 1, np.minimum(mean, alpha) / (mean + alpha)
        below = np.zeros(np.broadcast(count, p).shape)
        special.betainc(alpha, count, p, out=below, where=(y >= 0) & (mean >= alpha))
        special.betaincc(
            count, alpha, p, out=below, where=(y >= 0) & ~np.greater_equal(mean, alpha)
        )
        return below


def _log_rising(y: Floats, log_alpha: Any) -> Any:
    """log Γ(y + α) − log Γ(α) − y log α, which tends to 0 as α grows."""
    total, step = y + np.exp(log_alpha), np.log1p(y * np.exp(-log_alpha))
    return (total - 0.5) * step - y + stirling(log_alpha + step) - stirling(log_alpha)


def _poisson(rng: np.random.Generator, mean: Any) -> Any:
    """Poisson draws as floats, for any mean: one from the prior can be beyond any integer type."""
    drawable = np.less(mean, 2.0**62)
    return np.where(drawable, rng.poisson(np.where(drawable, mean, 0.0)), mean)
