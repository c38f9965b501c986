"""Tweedie's compound Poisson distribution: a Poisson number of gamma amounts, added up."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from gampymc.arrays import Floats
from gampymc.data.observations import Observations
from gampymc.data.parts import Parts
from gampymc.families.counts import Poisson
from gampymc.families.custom import Custom, shaped
from gampymc.families.family import Guesses
from gampymc.families.jet import softplus, stirling
from gampymc.families.parameter import Parameter
from gampymc.families.real import SIGMA, Scaled
from gampymc.families.response import AMOUNTS, Response
from gampymc.families.start import ResidualSums
from gampymc.families.tweedie_series import EVERY_TERM, TERMS_PER_SD, log_series
from gampymc.priors import DefaultPrior

_NEGLIGIBLE = 1e-13  # the chance of a number of amounts


@dataclass(frozen=True)
class Tweedie(Scaled):
    """Amounts with exact zeros, of variance `sigma`² (μ / `reference`)^`power` / weight.

    So `sigma` is the sd of a row whose mean is the `reference`, which is the mean of the data
    unless it is given. The usual dispersion, sigma² / reference^power, has units that depend on
    the power, so that no default prior suits it and the two are learned only together.
    """

    reference: float | None = None

    name = "tweedie"
    links = ("log",)
    parameters = (SIGMA, Parameter("power", bounds=(1, 2)))
    support = AMOUNTS
    atoms = True
    precision_weights = True

    def adapted(self, observations: Parts[Observations]) -> Self:
        def sums(seen: Observations) -> tuple[Any, Any]:
            response = self.read(seen.response, None, seen.weights, seen.response_name, seen.rows)
            return response.weights @ response.y, response.weights.sum()

        return replace(self, reference=self.reference or float(np.divide(*observations.fold(sums))))

    @property
    def _unit(self) -> float:
        return self.reference or 1.0

    def log_likelihood(self, response: Response, eta: Any, log_sigma: Any, logit: Any) -> Any:
        y, log_unit = response.y / self._unit, np.log(self._unit)
        log_mean, log_precision = eta - log_unit, 2 * (log_unit - log_sigma) + response.log_weights
        # The logs of power − 1 and of 2 − power, whose ratio is the amounts' shape
        log_above, log_below, shape = -softplus(-logit), -softplus(logit), np.exp(-logit)
        count = np.exp(np.exp(log_below) * log_mean + (log_precision - log_below))
        rate = np.exp((log_precision - log_above) - np.exp(log_above) * log_mean)
        level = (1 + shape) * log_precision - log_below - shape * log_above
        level = level + shape * np.log(np.where(y > 0, y, 1))
        return log_series(level, -logit, y > 0) - count - y * rate

    def log_constant(self, response: Response) -> Floats:
        return -np.log(np.where(response.y > 0, response.y, 1))

    def _guess(self, residuals: ResidualSums) -> Guesses:
        """Near a power of 1 the density is a comb, which any rounded data would fit."""
        power = 1.5, DefaultPrior("Uniform", {"lower": 1.01, "upper": 1.99})
        return super()._guess(residuals) | {"power": power}

    def _compound(self, eta: Any, sigma: Any, power: Any, weights: Any) -> tuple[Any, Any, Any]:
        """The logs of the expected number of amounts, and of their shape and rate."""
        scale = (2 - power) * (eta - np.log(self._unit)) + 2 * np.log(self._unit / sigma)
        scale, above, below = scale + np.log(weights), np.log(power - 1), np.log(2 - power)
        return scale - below, below - above, scale - above - eta

    def distribution(
        self, eta: Any, sigma: Any, power: Any, *, weights: Any = 1.0, **_: Any
    ) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        from gampymc.families import tweedie_op

        def logp(y: Any, log_count: Any, log_shape: Any, log_rate: Any) -> Any:
            log_y = pt.log(pt.switch(y > 0, y, 1.0))
            level = log_count + log_shape.exp() * (log_rate + log_y)
            series = tweedie_op.log_series(level, log_shape, y > 0)
            return pt.switch(y < 0, -np.inf, series - log_y - log_count.exp() - log_rate.exp() * y)

        def draw(log_count: Any, log_shape: Any, log_rate: Any, size: Any) -> Any:
            size = shaped(size, log_count, log_shape, log_rate)
            number = pm.Poisson.dist(log_count.exp(), size=size)
            total = pm.Gamma.dist(pt.maximum(number, 1) * log_shape.exp(), log_rate.exp())
            return (number > 0) * total

        logs = self._compound(eta, sigma, power, weights)
        arguments = dict(zip(("log_count", "log_alpha", "log_beta"), logs, strict=True))
        return Custom("Tweedie", logp, draw), arguments

    def variance(
        self, mean: Any, sigma: Any, power: Any, *, weights: Any = 1.0, **_: Any
    ) -> Floats:
        return sigma**2 * (mean / self._unit) ** power / weights

    def random(
        self, rng: Any, mean: Any, sigma: Any, power: Any, *, weights: Any = 1.0, **_: Any
    ) -> Any:
        count, shape, rate = map(np.exp, self._compound(np.log(mean), sigma, power, weights))
        return rng.gamma(Poisson().random(rng, count) * shape) / rate

    def cdf(
        self, y: Any, mean: Any, sigma: Any, power: Any, *, weights: Any = 1.0, **_: Any
    ) -> Floats:
        """Summed over the number of amounts, outwards from the likeliest, as the density is."""
        count, shape, rate = map(np.exp, self._compound(np.log(mean), sigma, power, weights))
        arrays = np.broadcast_arrays(count, shape, rate * np.maximum(y, 0))
        count, shape, x = (each.ravel() for each in arrays)
        stride = np.maximum(np.floor(np.sqrt(count / (1 + shape)) / TERMS_PER_SD), 1)
        stride, total, mass = np.where(count > EVERY_TERM, stride, 1), *np.zeros((2, len(x)))
        for side in (1, -1):
            rows, j = np.arange(len(x)), np.floor(count) - (side < 0) * stride
            chance = np.ones(len(x))
            while (kept := (j >= 0) & (chance > _NEGLIGIBLE * mass[rows])).any():
                rows, j = rows[kept], j[kept]
                chance = _poisson_chance(j, count[rows])
                below = np.where(j > 0, special.gammainc(j * shape[rows], x[rows]), 1)
                total[rows] += chance * below
                mass[rows] += chance
                j = j + side * stride[rows]
        return (total / mass).reshape(arrays[0].shape) * (y >= 0)


def _poisson_chance(j: Floats, count: Floats) -> Floats:
    """A Poisson probability, in Stirling's form so that it holds for any mean."""
    held = np.maximum(j, 1)
    log_j = np.log(held)
    logs = held - count - held * np.log1p((held - count) / count) - log_j / 2 - stirling(log_j)
    return np.where(j > 0, np.exp(logs) / np.sqrt(2 * np.pi), np.exp(-count))
