"""Families for a continuous response that is positive, or a proportion."""

from typing import Any

import numpy as np
from scipy import special

from gampymc.arrays import Floats
from gampymc.families.family import NOISE_FLOOR, Family, Guesses
from gampymc.families.jet import stirling
from gampymc.families.parameter import Parameter, log_normal
from gampymc.families.response import POSITIVE, PROPORTIONS, Response
from gampymc.families.series import LOG_ROOT_TWO_PI
from gampymc.families.start import ResidualSums


class Gamma(Family):
    """Positive values of variance μ² / `alpha`. A row of weight w has the shape w · `alpha`."""

    name = "gamma"
    links = ("log", "identity", "inverse")
    parameters = (Parameter("alpha"),)
    support = POSITIVE
    precision_weights = True

    def log_likelihood(self, response: Response, eta: Any, log_alpha: Any) -> Any:
        log_shape = log_alpha + response.log_weights
        log_ratio = np.log(response.y) - self.link.log_mean(eta)
        gammas = 0.5 * log_shape - stirling(log_shape)
        return (log_ratio - np.expm1(log_ratio)) * np.exp(log_shape) + gammas

    def log_constant(self, response: Response) -> Floats:
        return -np.log(response.y) - LOG_ROOT_TWO_PI

    def _residual_sums(self, response: Response, mean: Floats) -> ResidualSums:
        return ResidualSums.of(response, mean, [(response.y / mean - 1) ** 2])

    def _guess(self, residuals: ResidualSums) -> Guesses:
        weight, variation = residuals.weight, residuals.averages[1]
        return {"alpha": (1 / np.clip(variation, 1e-12, 20) / weight, log_normal(5 / weight, 4.0))}

    def _floor(self, residuals: ResidualSums) -> float:
        return NOISE_FLOOR**2 * residuals.weight

    def distribution(self, eta: Any, alpha: Any, *, weights: Any = 1.0, **_: Any) -> Any:
        import pymc as pm

        shape = alpha * weights
        return pm.Gamma, {"alpha": shape, "beta": shape / self.link.inverse(eta)}

    def variance(self, mean: Any, alpha: Any, *, weights: Any = 1.0, **_: Any) -> Floats:
        return mean**2 / (alpha * weights)

    def random(self, rng: Any, mean: Any, alpha: Any, *, weights: Any = 1.0, **_: Any) -> Any:
        shape = alpha * weights
        return rng.gamma(shape, mean / shape)

    def cdf(self, y: Any, mean: Any, alpha: Any, *, weights: Any = 1.0, **_: Any) -> Floats:
        shape = alpha * weights
        return special.gammainc(shape, shape * np.maximum(y, 0) / mean)


class Wald(Family):
    """The inverse Gaussian, of variance μ³ / `lam`. A row of weight w has the shape w · `lam`."""

    name = "wald"
    links = ("log", "identity", "inverse")
    parameters = (Parameter("lam"),)
    support = POSITIVE
    precision_weights = True

    def log_likelihood(self, response: Response, eta: Any, log_lam: Any) -> Any:
        excess = np.expm1(np.log(response.y) - self.link.log_mean(eta))
        return response.weigh(excess**2 / response.y) * (-0.5 * np.exp(log_lam)) + 0.5 * log_lam

    def log_constant(self, response: Response) -> Floats:
        return 0.5 * response.log_weights - 1.5 * np.log(response.y) - LOG_ROOT_TWO_PI

    def _residual_sums(self, response: Response, mean: Floats) -> ResidualSums:
        return ResidualSums.of(response, mean, [mean, (response.y / mean - 1) ** 2 / response.y])

    def _guess(self, residuals: ResidualSums) -> Guesses:
        weight, (_, mean, deviance) = residuals.weight, residuals.averages
        start = 1 / max(deviance, 1e-12 / mean) / weight
        return {"lam": (start, log_normal(5 * mean / weight, 4.0))}

    def _floor(self, residuals: ResidualSums) -> float:
        return NOISE_FLOOR**2 * residuals.weight / float(residuals.averages[1])

    def distribution(self, eta: Any, lam: Any, *, weights: Any = 1.0, **_: Any) -> Any:
        import pymc as pm

        return pm.Wald, {"mu": self.link.inverse(eta), "lam": lam * weights}

    def variance(self, mean: Any, lam: Any, *, weights: Any = 1.0, **_: Any) -> Floats:
        return mean**3 / (lam * weights)

    def random(self, rng: Any, mean: Any, lam: Any, *, weights: Any = 1.0, **_: Any) -> Any:
        return mean * rng.wald(1.0, np.clip(lam * weights / mean, 1e-100, 1e100))

    def cdf(self, y: Any, mean: Any, lam: Any, *, weights: Any = 1.0, **_: Any) -> Floats:
        ratio = np.maximum(y / mean, 1e-200)
        root = np.sqrt(lam * weights / mean / ratio)
        z = root * (ratio - 1)
        return special.ndtr(z) + np.exp(-z * z / 2) * special.erfcx(root * (ratio + 1) / 2**0.5) / 2


class Beta(Family):
    """Proportions of variance μ(1 − μ) / (1 + `kappa`). Weights multiply the log-likelihood."""

    name = "beta"
    links = ("logit", "probit", "cloglog")
    parameters = (Parameter("kappa"),)
    support = PROPORTIONS

    def log_likelihood(self, response: Response, eta: Any, log_kappa: Any) -> Any:
        def side(log_y: Floats, log_mean: Any) -> Any:
            log_shape = log_kappa + log_mean
            return np.exp(log_shape) * (log_y - log_mean) + 0.5 * log_shape - stirling(log_shape)

        successes = side(np.log(response.y), self.link.log_mean(eta))
        failures = side(np.log1p(-response.y), self.link.log_complement(eta))
        return response.weigh(successes + failures + (stirling(log_kappa) - 0.5 * log_kappa))

    def log_constant(self, response: Response) -> Floats:
        return response.weigh(-np.log(response.y) - np.log1p(-response.y) - LOG_ROOT_TWO_PI)

    def _residual_sums(self, response: Response, mean: Floats) -> ResidualSums:
        return ResidualSums.of(response, mean, [mean * (1 - mean)])

    def _guess(self, residuals: ResidualSums) -> Guesses:
        variance, most = residuals.averages
        share = variance / most
        return {"kappa": (1 / np.clip(share, 1e-12 * most, 0.9) - 1, log_normal(5 / most, 4.0))}

    def _floor(self, residuals: ResidualSums) -> float:
        """Higher than the others': two terms cancel, and kappa scales the error."""
        return (10 * NOISE_FLOOR) ** 2 * 4 * float(residuals.sums[1]) / residuals.n_rows

    def distribution(self, eta: Any, kappa: Any, **_: Any) -> Any:
        import pymc as pm

        log_odds = self.link.log_odds_tensor(eta)
        shapes = kappa * pm.math.sigmoid(log_odds), kappa * pm.math.sigmoid(-log_odds)
        return pm.Beta, dict(zip(("alpha", "beta"), shapes, strict=True))

    def variance(self, mean: Any, kappa: Any, **_: Any) -> Floats:
        return mean * (1 - mean) / (1 + kappa)

    def random(self, rng: Any, mean: Any, kappa: Any, **_: Any) -> Any:
        return rng.beta(*_shapes(mean, kappa))

    def cdf(self, y: Any, mean: Any, kappa: Any, **_: Any) -> Floats:
        return special.betainc(*_shapes(mean, kappa), np.clip(y, 0, 1))


def _shapes(mean: Any, kappa: Any) -> tuple[Floats, Floats]:
    """The beta's two shapes, kept positive where the mean has rounded to 0 or 1."""
    return np.maximum(kappa * mean, 1e-300), np.maximum(kappa * (1 - mean), 1e-300)
