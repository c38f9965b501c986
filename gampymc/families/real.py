"""Families for a response on the whole line. A row of weight w has the scale sigma / √w."""

from typing import Any, ClassVar

import numpy as np
from scipy import special

from gampymc.arrays import Floats
from gampymc.families.family import NOISE_FLOOR, Family, Guesses
from gampymc.families.jet import stirling
from gampymc.families.parameter import Parameter
from gampymc.families.response import Response
from gampymc.families.series import LOG_ROOT_TWO_PI
from gampymc.families.start import ResidualSums
from gampymc.priors import DefaultPrior

SIGMA = Parameter("sigma", power=-0.5)


class Scaled(Family):
    """A family whose first parameter is `SIGMA`, a scale in the units of the response."""

    links: ClassVar[tuple[str, ...]] = ("identity", "log")

    def _guess(self, residuals: ResidualSums) -> Guesses:
        scale = residuals.spread * (residuals.weight**0.5 if self.precision_weights else 1)
        return {"sigma": (scale, DefaultPrior("HalfStudentT", {"nu": 3.0, "sigma": scale}))}

    def _floor(self, residuals: ResidualSums) -> float:
        return (NOISE_FLOOR * self._guess(residuals)["sigma"][0]) ** 2


class _LocationScale(Scaled):
    precision_weights = True

    def log_constant(self, response: Response) -> Floats:
        return 0.5 * np.log(response.weights) - LOG_ROOT_TWO_PI

    def _squares(self, response: Response, eta: Any) -> Any:
        return response.weigh((response.y - self.link.inverse(eta)) ** 2)


class Gaussian(_LocationScale):
    """Normal noise of sd `sigma`."""

    name = "gaussian"
    parameters = (SIGMA,)

    @property
    def exact(self) -> bool:
        return self.link.name == "identity"

    def log_likelihood(self, response: Response, eta: Any, log_sigma: Any) -> Any:
        return self._squares(response, eta) * (-0.5 * np.exp(-2 * log_sigma)) - log_sigma

    def log_tail(self, response: Response, upper: bool, eta: Any, log_sigma: Any) -> Any:
        scale = np.exp(response.log_weights / 2 - log_sigma) * (1 - 2 * upper)
        return special.log_ndtr((response.y - self.link.inverse(eta)) * scale)

    def distribution(self, eta: Any, sigma: Any, *, weights: Any = 1.0, **_: Any) -> Any:
        import pymc as pm

        return pm.Normal, {"mu": self.link.inverse(eta), "sigma": sigma / np.sqrt(weights)}

    def variance(self, mean: Any, sigma: Any, *, weights: Any = 1.0, **_: Any) -> Floats:
        return sigma**2 / weights + np.zeros_like(mean)

    def random(self, rng: Any, mean: Any, sigma: Any, *, weights: Any = 1.0, **_: Any) -> Any:
        return rng.normal(mean, sigma / np.sqrt(weights))

    def cdf(self, y: Any, mean: Any, sigma: Any, *, weights: Any = 1.0, **_: Any) -> Floats:
        return special.ndtr((y - mean) * (np.sqrt(weights) / sigma))


class StudentT(_LocationScale):
    """Student's t noise of scale `sigma`, with `nu` degrees of freedom."""

    name = "t"
    parameters = (SIGMA, Parameter("nu"))
    heavy_tailed = True

    def log_likelihood(self, response: Response, eta: Any, log_sigma: Any, log_nu: Any) -> Any:
        nu, log_half = np.exp(log_nu), log_nu - np.log(2)
        step = np.log1p(np.exp(-log_nu))
        # log Γ((ν + 1)/2) − log Γ(ν/2) − ½ log(ν/2), which tends to 0 as ν grows
        gammas = 0.5 * (nu * step - 1) + stirling(log_half + step) - stirling(log_half)
        tails = np.log1p(self._squares(response, eta) * np.exp(-2 * log_sigma - log_nu))
        return tails * (-0.5 * (nu + 1)) + (gammas - log_sigma)

    def _guess(self, residuals: ResidualSums) -> Guesses:
        nu = 10.0, DefaultPrior("Gamma", {"alpha": 2.0, "beta": 0.1})
        return super()._guess(residuals) | {"nu": nu}

    def distribution(self, eta: Any, sigma: Any, nu: Any, *, weights: Any = 1.0, **_: Any) -> Any:
        import pymc as pm

        scale = sigma * weights**-0.5  # PyTensor logs a failed rewrite if this is a division
        return pm.StudentT, {"nu": nu, "mu": self.link.inverse(eta), "sigma": scale}

    def variance(self, mean: Any, sigma: Any, nu: Any, *, weights: Any = 1.0, **_: Any) -> Floats:
        """Infinite where `nu` is 2 or less."""
        with np.errstate(divide="ignore"):
            return sigma**2 * nu / np.maximum(nu - 2, 0) / weights + np.zeros_like(mean)

    def random(
        self, rng: Any, mean: Any, sigma: Any, nu: Any, *, weights: Any = 1.0, **_: Any
    ) -> Any:
        shape = np.broadcast(mean, sigma, nu, weights).shape
        return mean + sigma / np.sqrt(weights) * rng.standard_t(nu, shape)

    def cdf(
        self, y: Any, mean: Any, sigma: Any, nu: Any, *, weights: Any = 1.0, **_: Any
    ) -> Floats:
        return special.stdtr(nu, (y - mean) * (np.sqrt(weights) / sigma))
