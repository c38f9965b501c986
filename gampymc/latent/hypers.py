"""Hyperparameters by name, and their place in ρ."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np

from gampymc.arrays import Floats
from gampymc.errors import GAMError
from gampymc.families import Jet, Link
from gampymc.families.links import link_for
from gampymc.latent.hyperprior import Hyperprior, tabulate, unbounded
from gampymc.priors import DefaultPrior, Prior, UserPrior

SD_POWER = -0.5  # the ρ of an sd is a log precision
_POSITIVE = (0.0, np.inf)


@dataclass(frozen=True)
class Hyper:
    """One hyperparameter, or a term's several sds or partial correlations.

    Attributes
    ----------
    name : str
        Its variable in the posterior and the PyMC models.
    coordinates : names
        One an element; empty for a scalar.
    power : float
        A positive value is exp(power · ρ).
    prior : Prior, or None if the value is pinned
    value : (elements,)
        The pinned value, or where the search for it starts.
    limits : (lower, upper)
        The values that it can take, which choose its link; see `Parameter`.
    unit : float
        The scale of a real parameter, and 0 for any other; see `hyperprior`.
    """

    name: str
    coordinates: tuple[str, ...]
    power: float
    prior: Prior | None
    value: Floats
    limits: tuple[float, float] = _POSITIVE
    unit: float = 0.0

    @classmethod
    def choose(
        cls,
        name: str,
        power: float,
        default: DefaultPrior,
        stated: UserPrior | Floats | None,
        coordinates: tuple[str, ...] = (),
        start: float | None = None,
        limits: tuple[float, float] = _POSITIVE,
        unit: float = 0.0,
    ) -> Self:
        """The hyperparameter under the user's prior if there is one, else under the default."""
        size = len(coordinates) or 1
        if stated is not None and stated.shape not in ((), (1,), (size,)):
            raise GAMError(
                f"The prior for {name!r} has shape {stated.shape}, but there are {size} of them. "
                "Give one prior for all, or one each."
            )
        lower, upper = limits
        allowed = "positive" if limits == _POSITIVE else f"between {lower:g} and {upper:g}"
        if isinstance(stated, np.ndarray):
            if not ((lower < stated) & (stated < upper)).all():
                raise GAMError(f"{name!r} is pinned at {stated}, but it must be {allowed}.")
            return cls(name, coordinates, power, None, np.resize(stated, size), limits, unit)
        prior = stated or default
        if limits == _POSITIVE and np.any(prior.support[0] < 0):
            raise GAMError(
                f"The prior for {name!r}, {prior}, allows negative values. Use a positive "
                "distribution, such as pm.HalfNormal.dist(1), or pm.Truncated with lower=0."
            )
        if np.any(prior.support[0] < lower) or np.any(prior.support[1] > upper):
            raise GAMError(
                f"The prior for {name!r}, {prior}, allows values that are not {allowed}. Use "
                f"pm.Uniform.dist({lower:g}, {upper:g}), or pm.Truncated with those bounds."
            )
        value = prior.typical if start is None else start
        if not np.all((lower < value) & (value < upper)):
            raise GAMError(f"The family starts {name!r} at {value}, but it must be {allowed}.")
        return cls(name, coordinates, power, prior, np.full(size, value, float), limits, unit)

    @property
    def link(self) -> Link:
        return link_for(*self.limits)

    @property
    def labels(self) -> list[str]:
        return [f"{self.name}[{each}]" for each in self.coordinates] or [self.name]

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        """The lower end and the width of each free element's support, in its positive form."""
        assert self.prior is not None
        with np.errstate(divide="ignore"):
            ends = (np.full(len(self.value), end, float) for end in self.prior.support)
            lower, upper = map(self.positive, ends)
        return lower, upper - lower

    def positive(self, value: Any) -> Any:
        """t, which rises from 0 to ∞ between the `limits`. Tensors work too."""
        if self.limits == _POSITIVE:
            return value
        return np.exp(np.arcsinh(value / self.unit) if self.unit else self.link.apply(value))

    def to_rho(self, value: Floats) -> Floats:
        return unbounded(self.positive(value), *self.bounds) / self.power

    def log_density(self, t: Floats) -> Floats:
        """The log prior density of the positive form."""
        assert self.prior is not None
        if self.limits == _POSITIVE:
            return self.prior.log_density(t)
        jet = Jet.variable(t, 0, 1)
        value = self.unit * (jet - 1 / jet) / 2 if self.unit else self.link.inverse(np.log(jet))
        return self.prior.log_density(value.derivative()) + np.log(value.derivative(0))


def hyperprior(hypers: Sequence[Hyper]) -> Hyperprior:
    """The engine's form of these hyperparameters, in this order."""
    logs = np.concatenate([np.empty(0), *(hyper.link.apply(hyper.value) for hyper in hypers)])
    is_free = [hyper.prior is not None for hyper in hypers for _ in hyper.value]
    columns = [_columns(hyper, prior) for hyper in hypers if (prior := hyper.prior) is not None]
    columns = columns or [(*[np.empty(0)] * 5, np.empty((0, 4)), np.empty(0))]
    return Hyperprior(
        logs, np.flatnonzero(is_free), *map(np.concatenate, zip(*columns, strict=True))
    )


def _columns(hyper: Hyper, prior: Prior) -> tuple[Floats, ...]:
    """A free hyperparameter's entries in each array of `Hyperprior`, from `power` on."""
    ones, bounds = np.ones(len(hyper.value)), hyper.bounds
    if isinstance(prior, DefaultPrior) and prior.unscaled and hyper.limits == _POSITIVE:
        low, step, table = _unscaled_table(prior.name, **prior.unscaled)
        tables = low + np.log(prior.typical * ones), step * ones, table * ones[:, None]
    else:
        tables = tabulate(hyper.log_density, hyper.positive(prior.typical * ones), *bounds)
    return hyper.power * ones, *bounds, *tables, hyper.unit * ones


@lru_cache
def _unscaled_table(name: str, **arguments: float) -> tuple[Floats, Floats, Floats]:
    """A default's table, starting from a typical value of 1. Its scale only moves that start."""
    prior, zero = DefaultPrior(name, arguments), np.zeros(1)
    low, step, table = tabulate(prior.log_density, zero + prior.typical, zero, zero + np.inf)
    return low - np.log(prior.typical), step, table
