"""Families whose log has a location and a scale: accelerated failure times.

A row's weight multiplies its log-likelihood.
"""

from typing import Any

import numpy as np
from scipy import special

from gampymc.arrays import Floats
from gampymc.families.family import NOISE_FLOOR, Family, Guesses
from gampymc.families.jet import log_gompertz
from gampymc.families.parameter import Parameter, log_normal
from gampymc.families.response import POSITIVE, Response
from gampymc.families.series import LOG_ROOT_TWO_PI
from gampymc.families.start import ResidualSums


class _LogLocationScale(Family):
    links = ("log",)
    support = POSITIVE

    def _residual_sums(self, response: Response, mean: Floats) -> ResidualSums:
        return ResidualSums.of(response, mean, [np.log(response.y / mean) ** 2])

    def _floor(self, residuals: ResidualSums) -> float:
        return NOISE_FLOOR**2 * residuals.weight

    @staticmethod
    def _log_spread(residuals: ResidualSums) -> float:
        return float(np.sqrt(max(residuals.averages[1], 1e-12)))


class LogNormal(_LogLocationScale):
    """Positive values whose log is normal, with the mean η and the sd `sigma`."""

    name = "lognormal"
    parameters = (Parameter("sigma", power=-0.5),)

    def log_likelihood(self, response: Response, eta: Any, log_sigma: Any) -> Any:
        squares = (np.log(response.y) - eta) ** 2
        return response.weigh(squares * (-0.5 * np.exp(-2 * log_sigma)) - log_sigma)

    def log_constant(self, response: Response) -> Floats:
        return response.weigh(-np.log(response.y) - LOG_ROOT_TWO_PI)

    def log_tail(self, response: Response, upper: bool, eta: Any, log_sigma: Any) -> Any:
        return special.log_ndtr((np.log(response.y) - eta) * (np.exp(-log_sigma) * (1 - 2 * upper)))

    def _guess(self, residuals: ResidualSums) -> Guesses:
        return {"sigma": (self._log_spread(residuals), log_normal(0.5, 2.0))}

    def distribution(self, eta: Any, sigma: Any, **_: Any) -> Any:
        import pymc as pm

        return pm.LogNormal, {"mu": eta, "sigma": sigma}

    def mean(self, median: Any, sigma: Any) -> Any:
        return median * np.exp(sigma**2 / 2)

    def variance(self, median: Any, sigma: Any, **_: Any) -> Floats:
        return self.mean(median, sigma) ** 2 * np.expm1(sigma**2)

    @np.errstate(divide="ignore")
    def cdf(self, y: Any, median: Any, sigma: Any, **_: Any) -> Floats:
        return special.ndtr(np.log(np.maximum(y, 0) / median) / sigma)

    def quantile(self, probability: Any, median: Any, sigma: Any, **_: Any) -> Floats:
        return median * np.exp(sigma * special.ndtri(probability))


class Weibull(_LogLocationScale):
    """Positive values of mean μ, whose hazard is proportional to y to the power `alpha` − 1."""

    name = "weibull"
    parameters = (Parameter("alpha", power=0.5),)

    @staticmethod
    def _log_cumulative_hazard(y: Any, log_mean: Any, alpha: Any) -> Any:
        return (np.log(y) + special.gammaln(1 + 1 / alpha) - log_mean) * alpha

    def log_likelihood(self, response: Response, eta: Any, log_alpha: Any) -> Any:
        z = self._log_cumulative_hazard(response.y, eta, np.exp(log_alpha))
        return response.weigh(z - np.exp(z) + log_alpha)

    def log_constant(self, response: Response) -> Floats:
        return response.weigh(-np.log(response.y))

    def log_tail(self, response: Response, upper: bool, eta: Any, log_alpha: Any) -> Any:
        z = self._log_cumulative_hazard(response.y, eta, np.exp(log_alpha))
        return -np.exp(z) if upper else log_gompertz(z)

    def _guess(self, residuals: ResidualSums) -> Guesses:
        return {"alpha": (1 / self._log_spread(residuals), log_normal(2.0, 2.0))}

    def distribution(self, eta: Any, alpha: Any, **_: Any) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        return pm.Weibull, {"alpha": alpha, "beta": pt.exp(eta - pt.gammaln(1 + 1 / alpha))}

    def variance(self, mean: Any, alpha: Any, **_: Any) -> Floats:
        ratio = special.gammaln(1 + 2 / alpha) - 2 * special.gammaln(1 + 1 / alpha)
        return mean**2 * np.expm1(ratio)

    @np.errstate(divide="ignore", over="ignore")
    def cdf(self, y: Any, mean: Any, alpha: Any, **_: Any) -> Floats:
        z = self._log_cumulative_hazard(np.maximum(y, 0), np.log(mean), alpha)
        return -np.expm1(-np.exp(z))

    def quantile(self, probability: Any, mean: Any, alpha: Any, **_: Any) -> Floats:
        return mean * np.exp(
            np.log(-np.log1p(-probability)) / alpha - special.gammaln(1 + 1 / alpha)
        )
