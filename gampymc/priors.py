"""Priors on one number: the defaults, and the PyMC distributions that users state."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import betaln, gammaln

from gampymc.arrays import Floats
from gampymc.errors import GAMError


def _half_t(value: Floats, nu: float, sigma: float) -> Floats:
    constant = np.log(2 / (sigma * np.sqrt(nu))) - betaln(nu / 2, 0.5)
    return constant - (nu + 1) / 2 * np.log1p((value / sigma) ** 2 / nu)


def _log_normal(value: Floats, mu: float, sigma: float) -> Floats:
    return -0.5 * ((np.log(value) - mu) / sigma) ** 2 - np.log(value * sigma * np.sqrt(2 * np.pi))


def _gamma(value: Floats, alpha: float, beta: float) -> Floats:
    return alpha * np.log(beta) - gammaln(alpha) + (alpha - 1) * np.log(value) - beta * value


def _inverse_gamma(value: Floats, alpha: float, beta: float) -> Floats:
    return _gamma(1 / value, alpha, beta) - 2 * np.log(value)


# For each default: its log density, and a value in the bulk of its mass.
_DEFAULTS: dict[str, tuple[Callable[..., Floats], Callable[..., float]]] = {
    "HalfCauchy": (lambda value, beta: _half_t(value, 1, beta), lambda beta: beta),
    "HalfStudentT": (_half_t, lambda nu, sigma: sigma),
    "LogNormal": (_log_normal, lambda mu, sigma: np.exp(mu)),
    "Gamma": (_gamma, lambda alpha, beta: alpha / beta),
    "InverseGamma": (_inverse_gamma, lambda alpha, beta: beta / alpha),
}


@dataclass(frozen=True)
class DefaultPrior:
    """A prior on a positive number, by its PyMC name and arguments. It works without PyMC."""

    name: str
    arguments: dict[str, Any]

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, np.inf

    @property
    def typical(self) -> float:
        return _DEFAULTS[self.name][1](**self.arguments)

    def log_density(self, value: Floats) -> Floats:
        return _DEFAULTS[self.name][0](value, **self.arguments)

    def distribution(self) -> Any:
        """The unnamed PyMC distribution."""
        import pymc as pm

        return getattr(pm, self.name).dist(**self.arguments)

    def __str__(self) -> str:
        def show(value: float | Floats) -> str:
            return np.array2string(np.array(value), formatter={"all": "{:.3g}".format})

        return f"{self.name}({', '.join(f'{k}={show(v)}' for k, v in self.arguments.items())})"


@dataclass(frozen=True, eq=False)
class StatedPrior:
    """A PyMC distribution from the user, such as `pm.HalfCauchy.dist(5)`, taken literally."""

    variable: Any

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(int(length) for length in _evaluate(self.variable.shape))

    @cached_property
    def support(self) -> tuple[Floats, Floats]:
        """The lower and upper bound."""
        import pytensor.tensor as pt
        from pymc.distributions.transforms import _default_transform

        node = self.variable.owner
        transform = _default_transform(node.op, self.variable)
        if transform is None:
            return np.array(-np.inf), np.array(np.inf)
        with np.errstate(all="ignore"):
            ends = [
                _evaluate(transform.backward(pt.constant(end, dtype="float64"), *node.inputs))
                for end in (-800.0, 800.0)
            ]
        return np.minimum(*ends), np.maximum(*ends)

    @cached_property
    def typical(self) -> Floats:
        from pymc.distributions.distribution import support_point

        return _evaluate(support_point(self.variable))

    @cached_property
    def normal(self) -> tuple[Floats, Floats] | None:
        """The mean and sd, if this is a Normal."""
        import pymc as pm

        node = self.variable.owner
        if not isinstance(node.op, pm.Normal):
            return None
        mean, sd = map(_evaluate, node.op.dist_params(node))
        return mean, sd

    def log_density(self, value: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self._log_density(np.atleast_2d(value)).reshape(np.shape(value))

    @cached_property
    def _log_density(self) -> Callable[[Floats], Floats]:
        import pymc as pm
        import pytensor
        import pytensor.tensor as pt

        value = pt.matrix()
        return pytensor.function([value], pm.logp(self.variable, value), mode="FAST_COMPILE")

    def distribution(self) -> Any:
        """A copy of the distribution, for a model to name."""
        return self.variable.owner.clone().default_output()

    def __str__(self) -> str:
        from pymc.printing import str_for_dist

        return str_for_dist(self.variable)


type Prior = DefaultPrior | StatedPrior


def _evaluate(tensor: Any) -> Floats:
    return np.asarray(tensor.eval(mode="FAST_COMPILE"), dtype=float)


def read_prior(label: str, prior: Any) -> StatedPrior | Floats:
    """Check what the user gave for `label`: a distribution, or numbers that pin the value."""
    advice = "Give a number, or a PyMC distribution such as pm.HalfNormal.dist(1)."
    if isinstance(prior, StatedPrior):
        return prior
    if not hasattr(prior, "owner"):
        pinned = np.asarray(prior)
        if pinned.dtype.kind not in "iuf" or not np.isfinite(pinned).all():
            raise GAMError(f"The prior for {label!r} is {prior!r}. {advice}")
        return pinned.astype(float)

    from pymc.logprob.abstract import MeasurableOp
    from pymc.pytensorf import rvs_in_graph

    node = prior.owner
    if node is None or not isinstance(node.op, MeasurableOp) or not prior.dtype.startswith("float"):
        raise GAMError(f"The prior for {label!r} is not a continuous distribution. {advice}")
    if node.op.ndim_supp or rvs_in_graph(list(node.op.dist_params(node))) and not _wraps(node.op):
        raise GAMError(
            f"The prior for {label!r} is multivariate, or has random parameters. {advice} "
            "For a richer prior, put the terms in your own PyMC model with gm.Additive."
        )
    return StatedPrior(prior)


def _wraps(op: Any) -> bool:
    """Whether the distribution's inputs are its own components, as a mixture's are."""
    return "Mixture" in type(op).__name__
