"""The default priors, which work without PyMC."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaln, gammaln

from gampymc.arrays import Floats
from gampymc.errors import GAMError, unknown
from gampymc.priors.spec import (
    spell,
)


def _half_t(value: Floats, nu: float, sigma: float) -> Floats:
    constant = np.log(2 / (sigma * np.sqrt(nu))) - betaln(nu / 2, 0.5)
    return constant - (nu + 1) / 2 * np.log1p((value / sigma) ** 2 / nu)


def _normal(value: Floats, mu: float, sigma: float) -> Floats:
    return -0.5 * ((value - mu) / sigma) ** 2 - np.log(sigma * np.sqrt(2 * np.pi))


def _gamma(value: Floats, alpha: float, beta: float) -> Floats:
    return alpha * np.log(beta) - gammaln(alpha) + (alpha - 1) * np.log(value) - beta * value


def _beta(value: Floats, alpha: float, beta: float) -> Floats:
    return (alpha - 1) * np.log(value) + (beta - 1) * np.log1p(-value) - betaln(alpha, beta)


class _Distribution(NamedTuple):
    """Functions of PyMC's arguments. `unscaled` are those that give a positive one a scale of 1."""

    log_density: Callable[..., Floats]
    draw: Callable[..., Floats]
    typical: Callable[..., float]
    unscaled: dict[str, float] | None = None
    support: Callable[..., tuple[float, float]] = lambda **_: (0.0, np.inf)


_DEFAULTS = {
    "HalfCauchy": _Distribution(
        lambda value, beta: _half_t(value, 1, beta),
        lambda rng, size, beta: beta * np.abs(rng.standard_cauchy(size)),
        lambda beta: beta,
        {"beta": 1},
    ),
    "HalfStudentT": _Distribution(
        _half_t,
        lambda rng, size, nu, sigma: sigma * np.abs(rng.standard_t(nu, size)),
        lambda nu, sigma: sigma,
        {"sigma": 1},
    ),
    "LogNormal": _Distribution(
        lambda value, mu, sigma: _normal(np.log(value), mu, sigma) - np.log(value),
        lambda rng, size, mu, sigma: rng.lognormal(mu, sigma, size),
        lambda mu, sigma: np.exp(mu),
        {"mu": 0},
    ),
    "Gamma": _Distribution(
        _gamma,
        lambda rng, size, alpha, beta: rng.gamma(alpha, 1 / beta, size),
        lambda alpha, beta: alpha / beta,
        {"beta": 1},
    ),
    "InverseGamma": _Distribution(
        lambda value, alpha, beta: _gamma(1 / value, alpha, beta) - 2 * np.log(value),
        lambda rng, size, alpha, beta: 1 / rng.gamma(alpha, 1 / beta, size),
        lambda alpha, beta: beta / alpha,
        {"beta": 1},
    ),
    "Beta": _Distribution(
        _beta,
        lambda rng, size, alpha, beta: rng.beta(alpha, beta, size),
        lambda alpha, beta: alpha / (alpha + beta),
        support=lambda **_: (0.0, 1.0),
    ),
    "Normal": _Distribution(
        _normal,
        lambda rng, size, mu, sigma: rng.normal(mu, sigma, size),
        lambda mu, sigma: mu,
        support=lambda **_: (-np.inf, np.inf),
    ),
    "Uniform": _Distribution(
        lambda value, lower, upper: np.full_like(value, -np.log(upper - lower)),
        lambda rng, size, lower, upper: rng.uniform(lower, upper, size),
        lambda lower, upper: (lower + upper) / 2,
        support=lambda lower, upper: (lower, upper),
    ),
}


@dataclass(frozen=True)
class DefaultPrior:
    """A prior on one number, by its PyMC name and arguments. It works without PyMC."""

    name: str
    arguments: dict[str, Any]

    def __post_init__(self) -> None:
        if self.name not in _DEFAULTS:
            raise unknown("default prior", self.name, _DEFAULTS)
        keywords = list(signature(_DEFAULTS[self.name].typical).parameters)
        if set(self.arguments) != set(keywords):
            raise GAMError(f"A default {self.name} prior takes {keywords}, not {self.arguments}.")

    @property
    def support(self) -> tuple[float, float]:
        return _DEFAULTS[self.name].support(**self.arguments)

    @property
    def typical(self) -> float:
        """A value in the bulk of the mass."""
        return _DEFAULTS[self.name].typical(**self.arguments)

    @property
    def unscaled(self) -> dict[str, float] | None:
        """For a prior on (0, ∞), the arguments that give the same shape at a scale of 1."""
        unscaled = _DEFAULTS[self.name].unscaled
        return unscaled and self.arguments | unscaled

    def log_density(self, value: Floats) -> Floats:
        return _DEFAULTS[self.name].log_density(value, **self.arguments)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        return _DEFAULTS[self.name].draw(rng, shape, **self.arguments)

    def distribution(self) -> Any:
        """The unnamed PyMC distribution."""
        import pymc as pm

        return getattr(pm, self.name).dist(**self.arguments)

    def __str__(self) -> str:
        return spell(self.name, self.arguments)
