"""Skewed families on the whole line. A row's weight multiplies its log-likelihood.

The link gives a location that is not the mean.
"""

from typing import Any

import numpy as np
from scipy import special

from gampymc.arrays import Floats
from gampymc.families.custom import Custom, shaped
from gampymc.families.family import Guesses
from gampymc.families.jet import Jet, log1p_ratio
from gampymc.families.parameter import Parameter, log_normal
from gampymc.families.real import SIGMA, Scaled
from gampymc.families.response import Response
from gampymc.families.series import LOG_ROOT_TWO_PI
from gampymc.families.start import ResidualSums
from gampymc.priors import DefaultPrior

_ANY = (-np.inf, np.inf)
_NEARLY_GUMBEL = 1e-5  # Below this |xi|, the moments lose more to rounding than to using it.


class GeneralisedExtremeValue(Scaled):
    """Maxima, of scale `sigma`. They are bounded above if `xi` < 0, and heavy-tailed if `xi` > 0.

    The sign of `xi` is that of Coles (2001), and the opposite of SciPy's `c`.
    """

    name = "gev"
    parameters = (SIGMA, Parameter("xi", bounds=_ANY))

    def log_likelihood(self, response: Response, eta: Any, log_sigma: Any, xi: Any) -> Any:
        z = (response.y - self.link.inverse(eta)) * np.exp(-log_sigma)
        with np.errstate(invalid="ignore"):
            log_t = -z * log1p_ratio(stretch := xi * z)
            rows = response.weigh((1 + xi) * log_t - np.exp(log_t) - log_sigma)
        return rows if isinstance(rows, Jet) else np.where(stretch > -1, rows, -np.inf)

    def _guess(self, residuals: ResidualSums) -> Guesses:
        """At `xi` = 0 every row is possible."""
        xi = 0.0, DefaultPrior("Normal", {"mu": 0.0, "sigma": 0.5})
        return super()._guess(residuals) | {"xi": xi}

    def distribution(self, eta: Any, sigma: Any, xi: Any, **_: Any) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        def logp(y: Any, mu: Any, sigma: Any, xi: Any) -> Any:
            z = (y - mu) / sigma
            log_t = -pt.log1p(xi * z) / xi
            return pt.switch(xi * z > -1, (1 + xi) * log_t - log_t.exp() - sigma.log(), -np.inf)

        def logcdf(y: Any, mu: Any, sigma: Any, xi: Any) -> Any:
            base = pt.maximum(xi * (y - mu) / sigma, -1 + 1e-15)  # at the end of the support
            return -pt.exp(pt.minimum(-pt.log1p(base) / xi, 300))

        def draw(mu: Any, sigma: Any, xi: Any, size: Any) -> Any:
            gumbel = pm.Gumbel.dist(0, 1, size=shaped(size, mu, sigma, xi))
            return mu + sigma * pt.expm1(xi * gumbel) / xi

        xi = xi + 1e-9 * pt.eq(xi, 0)
        return Custom("GEV", logp, draw, logcdf), {
            "mu": self.link.inverse(eta),
            "sigma": sigma,
            "xi": xi,
        }

    def mean(self, location: Any, sigma: Any, xi: Any) -> Any:
        """Infinite where `xi` is 1 or more."""
        xi = np.where(np.abs(xi) < _NEARLY_GUMBEL, _NEARLY_GUMBEL, xi)
        return location + sigma * (np.expm1(special.gammaln(np.maximum(1 - xi, 0))) / xi)

    def variance(self, location: Any, sigma: Any, xi: Any, **_: Any) -> Floats:
        """Infinite where `xi` is ½ or more."""
        xi = np.where(np.abs(xi) < _NEARLY_GUMBEL, _NEARLY_GUMBEL, np.minimum(xi, 0.5))
        first, second = 2 * special.gammaln(1 - xi), special.gammaln(1 - 2 * xi)
        standard = np.exp(first) * np.expm1(second - first) / xi**2
        return sigma**2 * standard + np.zeros_like(location)

    def cdf(self, y: Any, location: Any, sigma: Any, xi: Any, **_: Any) -> Floats:
        z = (y - location) / sigma
        return np.where(xi * z <= -1, 1.0 * (xi < 0), np.exp(-special.inv_boxcox(-z, -xi)))

    def quantile(self, probability: Any, location: Any, sigma: Any, xi: Any, **_: Any) -> Floats:
        return location - sigma * special.boxcox(-np.log(probability), -xi)


class SinhArcsinh(Scaled):
    """sinh(`delta` · asinh(z) − `epsilon`) is standard normal, for z = (y − μ) / (`sigma` `delta`).

    A positive `epsilon` skews it to the right, and a `delta` below 1 gives it heavier tails than
    the normal (Jones and Pewsey 2009). The parameters are those of mgcv's `shash`.
    """

    name = "shash"
    parameters = (SIGMA, Parameter("epsilon", bounds=_ANY), Parameter("delta"))

    def log_likelihood(
        self, response: Response, eta: Any, log_sigma: Any, epsilon: Any, log_delta: Any
    ) -> Any:
        z = (response.y - self.link.inverse(eta)) * np.exp(-log_sigma - log_delta)
        angle = np.arcsinh(z)
        moved = np.exp(log_delta) * angle - epsilon
        square = np.square(np.sinh(moved))
        return response.weigh(0.5 * (np.log1p(square) - square - np.log1p(z * z)) - log_sigma)

    def log_constant(self, response: Response) -> Floats:
        return -LOG_ROOT_TWO_PI * response.weights

    def _guess(self, residuals: ResidualSums) -> Guesses:
        epsilon = 0.0, DefaultPrior("Normal", {"mu": 0.0, "sigma": 1.0})
        return super()._guess(residuals) | {"epsilon": epsilon, "delta": (1.0, log_normal(1, 0.5))}

    def distribution(self, eta: Any, sigma: Any, epsilon: Any, delta: Any, **_: Any) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        def logp(y: Any, mu: Any, sigma: Any, epsilon: Any, delta: Any) -> Any:
            z = (y - mu) / (sigma * delta)
            moved = delta * pt.arcsinh(z) - epsilon
            slope = pt.cosh(moved) / (sigma * pt.sqrt(1 + z**2))
            return pm.logp(pm.Normal.dist(), pt.sinh(moved)) + pt.log(slope)

        def logcdf(y: Any, mu: Any, sigma: Any, epsilon: Any, delta: Any) -> Any:
            moved = delta * pt.arcsinh((y - mu) / (sigma * delta)) - epsilon
            return pm.logcdf(pm.Normal.dist(), pt.sinh(moved))

        def draw(mu: Any, sigma: Any, epsilon: Any, delta: Any, size: Any) -> Any:
            normal = pm.Normal.dist(size=shaped(size, mu, sigma, epsilon, delta))
            return mu + sigma * delta * pt.sinh((pt.arcsinh(normal) + epsilon) / delta)

        arguments = {
            "mu": self.link.inverse(eta),
            "sigma": sigma,
            "epsilon": epsilon,
            "delta": delta,
        }
        return Custom("SinhArcsinh", logp, draw, logcdf), arguments

    def mean(self, location: Any, sigma: Any, epsilon: Any, delta: Any) -> Any:
        return location + sigma * (delta * np.sinh(epsilon / delta) * _expected_cosh(1 / delta))

    def variance(self, location: Any, sigma: Any, epsilon: Any, delta: Any, **_: Any) -> Floats:
        square = (np.cosh(2 * epsilon / delta) * _expected_cosh(2 / delta) - 1) / 2
        standard = delta**2 * square - self.mean(0.0, 1.0, epsilon, delta) ** 2
        return sigma**2 * standard + np.zeros_like(location)

    def cdf(self, y: Any, location: Any, sigma: Any, epsilon: Any, delta: Any, **_: Any) -> Floats:
        return special.ndtr(np.sinh(delta * np.arcsinh((y - location) / sigma / delta) - epsilon))

    def quantile(
        self, probability: Any, location: Any, sigma: Any, epsilon: Any, delta: Any, **_: Any
    ) -> Floats:
        angle = (np.arcsinh(special.ndtri(probability)) + epsilon) / delta
        return location + sigma * delta * np.sinh(angle)


def _expected_cosh(power: Any) -> Floats:
    """The mean of cosh(power · asinh Z), for a standard normal Z."""
    bessels = special.kve((power + 1) / 2, 0.25) + special.kve((power - 1) / 2, 0.25)
    return bessels / np.sqrt(8 * np.pi)
