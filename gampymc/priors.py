"""Priors on one number: the defaults, and the PyMC distributions that users state."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaln, gammaln

from gampymc.arrays import Floats
from gampymc.bases.partial_correlations import lkj_shapes
from gampymc.distribution_spec import (
    DistributionSpec,
    components,
    evaluate,
    name_of,
    parameters,
    shape_of,
    spell,
)
from gampymc.errors import GAMError, unknown
from gampymc.parallel import fork_safe

# A PyTensor function keeps its intermediate values in itself.
_EVALUATING = fork_safe(threading.Lock())
_FAR = 1e30  # In the search for a support, this is infinite and its reciprocal is zero.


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


@dataclass(frozen=True, eq=False)
class UserPrior:
    """A PyMC distribution from the user, such as `pm.HalfCauchy.dist(5)`, taken literally."""

    variable: Any

    @cached_property
    def spec(self) -> DistributionSpec | None:
        """The distribution as data, unless it is of the user's own making."""
        return DistributionSpec.of(self.variable)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return shape_of(self.variable)

    @cached_property
    def support(self) -> tuple[Floats, Floats]:
        """The lower and upper bound, which broadcast to `shape`."""
        return _support(self.variable)

    @cached_property
    def typical(self) -> Floats:
        """A value in the bulk of the mass, and strictly inside the support."""
        return _typical(self.variable)

    @cached_property
    def normal(self) -> tuple[Floats, Floats] | None:
        """The mean and sd, if this is a Normal."""
        if name_of(self.variable) != "Normal":
            return None
        mean, sd = map(evaluate, parameters(self.variable))
        return mean, sd

    def log_density(self, value: Floats) -> Floats:
        """The log density of each element. A vector of priors runs along the last axis."""
        matrix = np.reshape(value, (-1, *(np.shape(value)[-1:] or (1,))))
        with _EVALUATING, np.errstate(all="ignore"):
            return self._log_density(matrix).reshape(np.shape(value))

    @cached_property
    def _log_density(self) -> Callable[[Floats], Floats]:
        import pymc as pm
        import pytensor
        import pytensor.tensor as pt

        value = pt.dmatrix()
        return pytensor.function([value], pm.logp(self.variable, value), mode="FAST_COMPILE")

    def distribution(self) -> Any:
        """A copy of the distribution with a random stream of its own, for a model to name."""
        from pymc.distributions.shape_utils import change_dist_size

        return change_dist_size(self.variable, self.shape)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        import pymc as pm
        from pymc.distributions.shape_utils import change_dist_size

        variable = change_dist_size(self.distribution(), shape)
        try:
            return np.asarray(pm.draw(variable, random_seed=rng, mode="FAST_COMPILE"), dtype=float)
        except NotImplementedError:
            raise GAMError(
                f"PyMC cannot draw from the prior {self}. Give its CustomDist a dist= or a random=."
            ) from None

    def __str__(self) -> str:
        from pymc.printing import str_for_dist

        return str(self.spec or str_for_dist(self.variable))


type Prior = DefaultPrior | UserPrior


def _support(variable: Any) -> tuple[Floats, Floats]:
    import pytensor.tensor as pt

    inner = [_support(part) for part in components(variable)]
    match name_of(variable):
        case "Truncated":
            lower, upper = map(evaluate, parameters(variable))
            return np.maximum(lower, inner[0][0]), np.minimum(upper, inner[0][1])
        case "Mixture":
            lowers, uppers = (_by_component(variable, ends) for ends in zip(*inner, strict=True))
            return lowers.min(axis=-1), uppers.max(axis=-1)
        case "VonMises":
            return np.array(-np.pi), np.array(np.pi)
        case "Wald":
            return evaluate(parameters(variable)[2]), np.array(np.inf)
    if _is_opaque(variable):
        return _edge(variable, -1), _edge(variable, 1)
    node = variable.owner
    if (transform := default_transform(variable)) is None:
        return np.array(-np.inf), np.array(np.inf)
    with np.errstate(all="ignore"):
        ends = [
            evaluate(transform.backward(pt.constant(end, dtype="float64"), *node.inputs))
            for end in (-800.0, 800.0)
        ]
    return np.minimum(*ends), np.maximum(*ends)


def default_transform(variable: Any) -> Any:
    """PyMC's map from the real line onto the distribution's support, if it has one."""
    from pymc.distributions.transforms import _default_transform

    return _default_transform(variable.owner.op, variable)


def _is_opaque(variable: Any) -> bool:
    """Whether only the density can tell where the mass is, as for a `pm.CustomDist`."""
    return name_of(variable) is None and default_transform(variable) is None


def _edge(variable: Any, side: int) -> Floats:
    """Where the density ends on one side, by a search on ever finer grids."""
    density, far = UserPrior(variable).log_density, side * np.arcsinh(_FAR**2)
    inside = np.arcsinh(_typical(variable).ravel() * _FAR)
    outside, each = np.full(len(inside), far), np.arange(len(inside))
    for _ in range(7):
        grid = np.linspace(inside, outside, 257)
        last = 256 - (density(np.sinh(grid) / _FAR) > -np.inf)[::-1].argmax(axis=0)
        inside, outside = grid[last, each], grid[np.minimum(last + 1, 256), each]
    edge = np.where(np.abs(inside) < 1, 0, np.sinh(inside) / _FAR)
    return np.where(inside == far, side * np.inf, edge).reshape(shape_of(variable))


def _densest(variable: Any, guess: Floats) -> Floats:
    """The point with the most mass on a log scale, among those of a wide grid and by a guess."""
    guess = np.broadcast_to(guess, shape_of(variable)).ravel()
    sizes = np.geomspace(1 / _FAR, _FAR, 2000)[:, None] * np.ones(len(guess))
    points = np.vstack([guess * (1 - 1e-6), guess * (1 + 1e-6), sizes, -sizes])
    with np.errstate(all="ignore"):
        mass = UserPrior(variable).log_density(points) + np.log(np.abs(points))
    best = np.where(np.isfinite(mass), mass, -np.inf).argmax(axis=0)
    return points[best, np.arange(len(guess))].reshape(shape_of(variable))


def _typical(variable: Any) -> Floats:
    import pymc as pm
    from pymc.distributions.distribution import support_point

    inner = [_typical(part) for part in components(variable)]
    match name_of(variable):
        case "Truncated":
            height = np.exp(evaluate(pm.logp(components(variable)[0], inner[0])))
            value = _inside(inner[0], 0.4 / height, *_support(variable))
        case "TruncatedNormal":
            value = _inside(*map(evaluate, parameters(variable)))
        case "Mixture":  # The heaviest component's, since the mean may fall between them.
            weights = evaluate(parameters(variable)[0])
            values, weights = np.broadcast_arrays(_by_component(variable, inner), weights)
            value = np.take_along_axis(values, weights.argmax(-1)[..., None], -1)[..., 0]
        case "LogNormal":  # The median, since the mean of a wide one is far out in the tail.
            value = np.exp(evaluate(parameters(variable)[0]))
        case "Wald":
            mean, _, shift = map(evaluate, parameters(variable))
            value = mean + shift
        case _ if _is_opaque(variable):  # Its support point is often 0, even outside the support.
            value = _densest(variable, evaluate(support_point(variable)))
        case _:
            value = evaluate(support_point(variable))
    return np.broadcast_to(value, shape_of(variable)).copy()


def _inside(centre: Floats, width: Floats, lower: Floats, upper: Floats) -> Floats:
    """The nearest point to `centre` that is half a `width` inside the bounds, or else midway."""
    margin = np.minimum(width, upper - lower) / 2
    return np.clip(centre, lower + margin, upper - margin)


def _by_component(mixture: Any, values: Any) -> Floats:
    """Something of each of a mixture's components, along the last axis."""
    if len(values) == 1:
        return np.broadcast_to(values[0], shape_of(components(mixture)[0]))
    return np.stack(np.broadcast_arrays(*values), axis=-1)


class LKJPrior(UserPrior):
    """A user's `pm.LKJCorr`, as the Beta priors of `bases.partial_correlations`."""


def read_prior(label: str, prior: Any) -> UserPrior | Floats:
    """Check what the user gave for `label`: a distribution, or numbers that pin the value."""

    def refusal(fault: str) -> GAMError:
        return GAMError(
            f"The prior for {label!r} {fault}. Give a number, or a PyMC distribution such as "
            "pm.HalfNormal.dist(1)."
        )

    if isinstance(prior, UserPrior):
        return prior
    if not hasattr(prior, "owner"):
        try:
            pinned = np.asarray(prior)
        except ValueError:
            raise refusal("has rows of different lengths") from None
        if pinned.dtype.kind not in "iuf" or not pinned.size or not np.isfinite(pinned).all():
            raise refusal(f"is {prior!r:.200}")
        return pinned.astype(float)

    import pymc as pm
    from pymc.logprob.utils import ParameterValueError

    if prior.owner and isinstance(prior.owner.op, pm.LKJCorr.rv_type):
        count, eta = map(evaluate, parameters(prior)[-2:])
        if eta.ndim or not (eta > 0 and count > 1):
            raise refusal("has parameters outside their range")
        shapes = lkj_shapes(int(count), float(eta))
        return LKJPrior(pm.Beta.dist(shapes, shapes))
    if fault := _fault(prior):
        raise refusal(fault)
    stated = UserPrior(prior)
    try:
        with np.errstate(all="ignore"):
            valid = bool(np.isfinite(stated.log_density(stated.typical)).all())
    except ParameterValueError:
        valid = False
    except NotImplementedError:
        raise refusal("has no log density that PyMC can compute") from None
    if not valid:
        raise refusal("has parameters outside their range")
    return stated


def _fault(variable: Any) -> str | None:
    """What keeps a tensor from being a proper density of independent numbers."""
    import pymc as pm
    from pymc.distributions.mixture import _HurdleRV
    from pymc.logprob.abstract import MeasurableOp
    from pymc.pytensorf import rvs_in_graph

    op = variable.owner and variable.owner.op
    if not isinstance(op, MeasurableOp) or not variable.dtype.startswith("float"):
        return "is not a continuous distribution"
    if isinstance(op, (pm.Censored.rv_type, pm.DiracDelta.rv_type, _HurdleRV)):
        return "has mass on a single point, so it is not a continuous distribution"
    if isinstance(op, (pm.Flat.rv_type, pm.HalfFlat.rv_type)):
        return "is improper"
    if op.ndim_supp:
        return "is multivariate"
    if rvs_in_graph(parameters(variable)):
        return "has random parameters"
    return next(filter(None, map(_fault, components(variable))), None)
