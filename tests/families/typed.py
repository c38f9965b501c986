"""Families of a user's own, whose parameters are real, bounded or ordered."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
from scipy import special, stats

from gampymc.families import COUNTS, POSITIVE, DefaultPrior, Family, Parameter

ANY = (-np.inf, np.inf)


class SkewNormal(Family):
    name = "skew_normal"
    links = ("identity",)
    parameters = (Parameter("sigma"), Parameter("alpha", bounds=ANY))

    def log_likelihood(self, response, eta, log_sigma, alpha):
        z = (response.y - eta) * np.exp(-log_sigma)
        constant = np.log(2 / np.pi) / 2
        return response.weigh(special.log_ndtr(alpha * z) - z**2 / 2 - log_sigma + constant)

    def distribution(self, eta, sigma, alpha, **_):
        return pm.SkewNormal, {"mu": eta, "sigma": sigma, "alpha": alpha}

    def mean(self, location, sigma, alpha):
        return location + sigma * alpha * np.sqrt(2 / np.pi / (1 + alpha**2))

    def variance(self, location, sigma, alpha, **_):
        return sigma**2 - self.mean(0 * location, sigma, alpha) ** 2

    def cdf(self, y, location, sigma, alpha, **_):
        z = (y - location) / sigma
        return special.ndtr(z) - 2 * special.owens_t(z, alpha)

    def random(self, rng, location, sigma, alpha, **_):
        return stats.skewnorm.rvs(alpha, location, sigma, random_state=rng)

    def guess(self, response, mean):
        sd, skew = np.std(response.y), stats.skew(response.y)
        return {
            "sigma": (sd, DefaultPrior("HalfStudentT", {"nu": 3, "sigma": sd})),
            "alpha": (np.sign(skew), DefaultPrior("Normal", {"mu": 0, "sigma": 4})),
        }


class Extreme(Family):
    """The generalised extreme value distribution. It has no PyMC form and no `random`."""

    name = "extreme"
    links = ("identity",)
    parameters = (Parameter("sigma"), Parameter("xi", bounds=ANY))

    def log_likelihood(self, response, eta, log_sigma, xi):
        log_t = -np.log1p(xi * (response.y - eta) * np.exp(-log_sigma)) / xi
        return response.weigh((xi + 1) * log_t - np.exp(log_t) - log_sigma)

    def mean(self, location, sigma, xi):
        return location + sigma * (special.gamma(1 - xi) - 1) / xi

    def variance(self, location, sigma, xi, **_):
        return (sigma / xi) ** 2 * (special.gamma(1 - 2 * xi) - special.gamma(1 - xi) ** 2)

    def cdf(self, y, location, sigma, xi, **_):
        return stats.genextreme.cdf(y, -xi, location, sigma)

    def quantile(self, probability, location, sigma, xi, **_):
        return location + sigma * ((-np.log(probability)) ** -xi - 1) / xi

    def guess(self, response, mean):
        sd = np.std(response.y)
        return {"sigma": (sd, DefaultPrior("HalfStudentT", {"nu": 3, "sigma": sd}))}


class ExtraZeros(Family):
    name = "extra_zeros"
    links = ("log",)
    parameters = (Parameter("psi", bounds=(0, 1)),)
    support = COUNTS
    discrete = True

    def log_likelihood(self, response, eta, logit_psi):
        y = response.y
        count = special.log_expit(logit_psi) + y * eta - np.exp(eta) - special.gammaln(y + 1)
        zero = np.logaddexp(count, special.log_expit(-logit_psi))
        return response.weigh((y > 0) * count + (y == 0) * zero)

    def distribution(self, eta, psi, **_):
        return pm.ZeroInflatedPoisson, {"psi": psi, "mu": self.link.inverse(eta)}

    def mean(self, rate, psi):
        return psi * rate

    def variance(self, rate, psi, **_):
        return psi * rate * (1 + (1 - psi) * rate)

    def cdf(self, y, rate, psi, **_):
        return (y >= 0) * (1 - psi) + psi * stats.poisson.cdf(y, rate)

    def random(self, rng, rate, psi, **_):
        rate, psi = np.broadcast_arrays(rate, psi)
        return rng.poisson(rate) * (rng.random(psi.shape) < psi)


class PowerGamma(Family):
    """A gamma distribution whose variance is the mean to a power between 1 and 2, over 4."""

    name = "power_gamma"
    links = ("log",)
    parameters = (Parameter("power", bounds=(1, 2)),)
    support = POSITIVE

    def log_likelihood(self, response, eta, logit):
        shape = 4 * np.exp(eta * special.expit(-logit))
        log_rate, log_y = np.log(shape) - eta, np.log(response.y)
        kernel = shape * (log_rate + log_y) - np.exp(log_rate + log_y) - log_y
        return response.weigh(kernel - special.gammaln(shape))

    def distribution(self, eta, power, **_):
        return pm.Gamma, {"mu": eta.exp(), "sigma": (eta * power / 2).exp() / 2}

    def variance(self, mean, power, **_):
        return mean**power / 4

    def cdf(self, y, mean, power, **_):
        return stats.gamma.cdf(y, 4 * mean ** (2 - power), scale=mean ** (power - 1) / 4)

    def random(self, rng, mean, power, **_):
        return rng.gamma(4 * mean ** (2 - power), mean ** (power - 1) / 4)


@dataclass(frozen=True)
class Ordered(Family):
    """Cumulative logits. The first cutpoint is 0, and positive gaps keep the others in order."""

    categories: int = 3

    name = "ordered"
    links = ("identity",)
    support = COUNTS
    discrete = True

    @property
    def parameters(self):
        return tuple(Parameter(f"gap{k}") for k in range(1, self.categories - 1))

    def log_likelihood(self, response, eta, *log_gaps):
        y, last = response.y, self.categories - 1
        lower = sum((y > k) * np.exp(log) for k, log in enumerate(log_gaps, 1))
        upper = sum((y >= k) * np.exp(log) for k, log in enumerate(log_gaps, 1))
        widths = sum(
            (y == k) * np.log(-np.expm1(-np.exp(log))) for k, log in enumerate(log_gaps, 1)
        )
        ends = (y > 0) * special.log_expit(eta - lower) + (y < last) * special.log_expit(
            upper - eta
        )
        return response.weigh(ends + widths)

    def mean(self, eta, *gaps):
        return sum(special.expit(eta - sum(gaps[:k])) for k in range(self.categories - 1))

    def variance(self, eta, *gaps, **_):
        tails = (special.expit(eta - sum(gaps[:k])) for k in range(self.categories - 1))
        return sum((2 * k + 1) * tail for k, tail in enumerate(tails)) - self.mean(eta, *gaps) ** 2

    def cdf(self, y, eta, *gaps, **_):
        cutpoint = sum((y >= k) * gap for k, gap in enumerate(gaps, 1))
        return np.where(y >= self.categories - 1, 1, (y >= 0) * special.expit(cutpoint - eta))
