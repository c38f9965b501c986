"""Hyperparameters by name, and their place in ρ."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from gampymc.arrays import Floats
from gampymc.errors import GAMError
from gampymc.latent.hyperprior import Hyperprior, tabulate, unbounded
from gampymc.priors import DefaultPrior, Prior, StatedPrior

SD_POWER = -0.5  # the ρ of an sd is a log precision


@dataclass(frozen=True)
class Hyper:
    """One positive hyperparameter, or a term's several sds.

    Attributes
    ----------
    name : str
        Its variable in the posterior and the PyMC models.
    coordinates : names
        One an element; empty for a scalar.
    power : float
        The value is exp(power · ρ).
    prior : Prior, or None if the value is pinned
    value : (elements,)
        The pinned value, or where the search for it starts.
    """

    name: str
    coordinates: tuple[str, ...]
    power: float
    prior: Prior | None
    value: Floats

    @classmethod
    def choose(
        cls,
        name: str,
        power: float,
        default: DefaultPrior,
        stated: StatedPrior | Floats | None,
        coordinates: tuple[str, ...] = (),
        start: float | None = None,
    ) -> Self:
        """The hyperparameter under the user's prior if there is one, else under the default."""
        size = len(coordinates) or 1
        if stated is not None and stated.shape not in ((), (1,), (size,)):
            raise GAMError(
                f"The prior for {name!r} has shape {stated.shape}, but there are {size} of them. "
                "Give one prior for all, or one each."
            )
        if isinstance(stated, np.ndarray):
            if not (stated > 0).all():
                raise GAMError(f"{name!r} is pinned at {stated}, but it must be positive.")
            return cls(name, coordinates, power, None, np.resize(stated, size))
        prior = stated or default
        if np.any(prior.support[0] < 0):
            raise GAMError(
                f"The prior for {name!r}, {prior}, allows negative values. Use a positive "
                "distribution, such as pm.HalfNormal.dist(1), or pm.Truncated with lower=0."
            )
        value = prior.typical if start is None else start
        return cls(name, coordinates, power, prior, np.full(size, value, float))

    @property
    def labels(self) -> list[str]:
        return [f"{self.name}[{each}]" for each in self.coordinates] or [self.name]

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        """The lower end and the width of each free element's support."""
        assert self.prior is not None
        lower, upper = (np.full(len(self.value), end, float) for end in self.prior.support)
        return lower, upper - lower

    def to_rho(self, value: Floats) -> Floats:
        return unbounded(value, *self.bounds) / self.power


def hyperprior(hypers: Sequence[Hyper]) -> Hyperprior:
    """The engine's form of these hyperparameters, in this order."""
    logs = np.log(np.concatenate([np.empty(0), *(hyper.value for hyper in hypers)]))
    is_free = [hyper.prior is not None for hyper in hypers for _ in hyper.value]
    columns = [_columns(hyper, prior) for hyper in hypers if (prior := hyper.prior) is not None]
    columns = columns or [(*[np.empty(0)] * 5, np.empty((0, 4)))]
    return Hyperprior(
        logs, np.flatnonzero(is_free), *map(np.concatenate, zip(*columns, strict=True))
    )


def _columns(hyper: Hyper, prior: Prior) -> tuple[Floats, ...]:
    """A free hyperparameter's entries in each array of `Hyperprior`, from `power` on."""
    ones, bounds = np.ones(len(hyper.value)), hyper.bounds
    if isinstance(prior, DefaultPrior):
        low, step, table = _unscaled_table(prior.name, **prior.unscaled)
        tables = low + np.log(prior.typical * ones), step * ones, table * ones[:, None]
    else:
        tables = tabulate(prior.log_density, prior.typical * ones, *bounds)
    return hyper.power * ones, *bounds, *tables


@lru_cache
def _unscaled_table(name: str, **arguments: float) -> tuple[Floats, Floats, Floats]:
    """A default's table, starting from a typical value of 1. Its scale only moves that start."""
    prior, zero = DefaultPrior(name, arguments), np.zeros(1)
    low, step, table = tabulate(prior.log_density, zero + prior.typical, zero, zero + np.inf)
    return low - np.log(prior.typical), step, table
