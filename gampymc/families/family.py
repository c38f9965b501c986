"""What every family offers, and the little that each must supply."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from gampymc.arrays import Floats, Integers
from gampymc.data.column import Level
from gampymc.data.observations import Observations, Outcome
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.errors import GAMError, unknown
from gampymc.families.censored import censored_likelihood, censored_logp
from gampymc.families.jet import Jet
from gampymc.families.links import LINKS, Link
from gampymc.families.parameter import Parameter
from gampymc.families.response import REAL, Response, ResponseSource, Support
from gampymc.families.start import Batch, ResidualSums, constant_fit
from gampymc.families.tails import tail_from_cdf
from gampymc.priors import DefaultPrior

type Guesses = dict[str, tuple[float, DefaultPrior]]

NOISE_FLOOR = 1e-7  # noise below this share of the response's scale is rounding


class MissingMethodError(GAMError, NotImplementedError):
    """A user's family lacks a method that a call needs."""


@dataclass(frozen=True)
class Start:
    """What the response alone says about a model.

    Attributes
    ----------
    location
        A constant η, before the offset, that fits the response's mean.
    unit
        The scale of η, of which default priors are multiples.
    values
        A rough value for each of the family's parameters.
    priors
        The default prior of each.
    floor
        See `Family.floor`.
    """

    location: float
    unit: float
    values: dict[str, float]
    priors: dict[str, DefaultPrior]
    floor: float


@dataclass(frozen=True)
class Family:
    """A distribution for the response, with a link for its mean.

    A subclass sets the class attributes, and writes `log_likelihood`, `log_constant`,
    `distribution`, `variance`, `cdf`, and `random` or `quantile`. If the link gives some other
    location than the mean, it also writes `mean`. Arrays broadcast, with rows on the last axis.

    Attributes
    ----------
    links
        The names of the links that it takes, the default first.
    parameters
        Its own parameters, in the order in which its methods take them.
    atoms
        Whether the ends of a continuous support have probabilities of their own.
    precision_weights
        Whether a row's weight scales its precision. Otherwise it multiplies its log-likelihood.
    heavy_tailed
        Whether far rows can be set aside as outliers, which gives the coefficients several modes.
        The first parameter is then the scale of y − mean, and any other sets the tails.
    ordered
        Whether the observations have an order, and so a mean and quantiles.
    generative
        Whether it gives the whole distribution of a new observation.
    """

    link_name: str | None = None

    name: ClassVar[str] = "custom"
    links: ClassVar[tuple[str, ...]] = ("identity",)
    parameters: ClassVar[tuple[Parameter, ...]] = ()
    support: ClassVar[Support] = REAL
    discrete: ClassVar[bool] = False
    atoms: ClassVar[bool] = False
    precision_weights: ClassVar[bool] = False
    heavy_tailed: ClassVar[bool] = False
    ordered: ClassVar[bool] = True
    generative: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.link_name is None:
            object.__setattr__(self, "link_name", self.links[0])
        if self.link_name not in self.links:
            raise unknown(f"{self.name} link", self.link_name, self.links)

    @property
    def link(self) -> Link:
        return LINKS[str(self.link_name)]

    @property
    def exact(self) -> bool:
        """Whether the coefficients are exactly Gaussian, given the hyperparameters."""
        return False

    @property
    def link_gives_mean(self) -> bool:
        """Whether the inverse link of η is the mean, so that no other parameter bears on that."""
        return not self.overrides("mean")

    @property
    def location_bounds(self) -> tuple[float, float]:
        """The range in which the inverse link of η is possible."""
        support = self.support
        return (support.lower, support.upper) if self.link_gives_mean else self.link.bounds

    @property
    def link_has_edge(self) -> bool:
        """Whether some η gives an impossible mean, as the identity can for counts."""
        (lower, upper), (least, most) = self.location_bounds, self.link.bounds
        return least < lower or most > upper

    def overrides(self, method: str) -> bool:
        """Whether the family's class has its own version of an optional method."""
        return getattr(type(self), method) is not getattr(Family, method)

    @property
    def levels(self) -> tuple[Level, ...]:
        """The categories of the response, for a family that models each; otherwise none."""
        return ()

    @property
    def time(self) -> str:
        """The column that terms read as the time passes, if η is a log hazard; otherwise empty."""
        return ""

    @property
    def parameters_known(self) -> bool:
        """Whether `parameters` is final, and does not wait for `adapted`."""
        return True

    def with_outcome(self, outcome: Outcome | None) -> Self:
        """The family with any settings that it takes from the left side of the formula."""
        return self

    def readable(self, table: Table) -> Table:
        """The training rows as the terms read them."""
        return table

    def episodes(self, table: Table, response: Response) -> tuple[Table, Response]:
        """The rows that the likelihood sums over. Only a family with a `time` cuts them up."""
        return table, response

    def adapted(self, observations: Parts[Observations]) -> Self:
        """The family with any settings that it takes from the training data, such as levels."""
        return self

    def just_below(self, y: Any) -> Any:
        """Where `cdf` gives the probability of less than the observation `y`."""
        return y - 1 if self.discrete else np.nextafter(y, -np.inf)

    def parameter_values(self, linked: Iterable[Any]) -> list[Any]:
        """The parameters, from their values on the scales of their links."""
        return [p.link.inverse(each) for p, each in zip(self.parameters, linked, strict=True)]

    def log_likelihood(self, response: Response, eta: Any, *linked: Any, **_: Any) -> Any:
        """Each row's weighted log-likelihood, less `log_constant`, in NumPy and SciPy ufuncs.

        `linked` are the parameters on the scales of their links: a positive one's log, say. Any
        argument may be a `Jet`. Where the arguments are impossible, the result is NaN or −inf.
        """
        raise self._lacks("log_likelihood", "fitting")

    def log_constant(self, response: Response) -> Floats:
        """The terms of each row's log-likelihood that are free of η and the parameters, (n,)."""
        return np.zeros(len(response))

    def log_tail(self, response: Response, upper: bool, eta: Any, *linked: Any) -> Any:
        """log P(Y > y) if `upper`, and otherwise log P(Y ≤ y), for one observation at each row.

        It comes from `cdf`. A closed form in ufuncs, as for `log_likelihood`, is quicker.
        """
        return tail_from_cdf(self, response, upper, eta, *linked)

    def log_probability(self, response: Response, eta: Any, *linked: Any) -> Any:
        """`log_likelihood`, but for a censored row that of its bounds, and given any late entry."""
        if response.censoring is None:
            return self.log_likelihood(response, eta, *linked)
        return censored_likelihood(self, response, eta, *linked)

    def distribution(self, eta: Any, *values: Any, **sizes: Any) -> tuple[Any, dict[str, Any]]:
        """The PyMC distribution's class and its arguments, from tensors; see `variance`."""
        raise self._lacks("distribution", "a PyMC model")

    @property
    def in_pymc(self) -> bool:
        """Whether it has a PyMC model, which joint NUTS needs."""
        own = type(self)
        return own.distribution is not Family.distribution or own.observe is not Family.observe

    def mean(self, location: Any, *values: Any) -> Any:
        """The expected response, where `location`, the inverse link of η, may be a `Jet`."""
        return location

    def variance(self, location: Any, /, *values: Any, **sizes: Any) -> Floats:
        """The variance of an observation.

        `values` are the parameters themselves, in order or by name. `sizes` are `weights` and
        `trials`: both are optional, and a family ignores those that do not shape an observation.
        """
        raise self._lacks("variance", "residual tests and intervals for observations")

    def random(self, rng: np.random.Generator, location: Any, /, *values: Any, **sizes: Any) -> Any:
        """One observation for each element of the broadcast arguments; see `variance`."""
        if not self.overrides("quantile"):
            raise self._lacks("random", "drawing observations")
        shape = np.broadcast_shapes(*map(np.shape, (location, *values, *sizes.values())))
        return self.quantile(rng.random(shape), location, *values, **sizes)

    def cdf(self, y: Any, location: Any, /, *values: Any, **sizes: Any) -> Floats:
        """The probability of an observation of at most `y`, for any real `y`; see `variance`."""
        raise self._lacks("cdf", "residuals and intervals for observations")

    def quantile(self, probability: Any, location: Any, /, *values: Any, **sizes: Any) -> Floats:
        """The least y whose `cdf` reaches `probability`; see `variance`."""
        raise self._lacks("quantile", "this call")

    def _lacks(self, method: str, purpose: str) -> MissingMethodError:
        return MissingMethodError(
            f"The {self.name} family has no {method}(), which is needed for {purpose}. Add that "
            f"method to {type(self).__name__}."
        )

    def guess(self, response: Response, mean: Floats) -> Guesses:
        """A rough value and the default prior for some parameters, given rough means (n,).

        One that is left out has its `Parameter.default`.
        """
        return self._guess(self._residual_sums(response, mean))

    def floor(self, response: Response, mean: Floats) -> float:
        """The squared error that rounding alone gives a row, on the scale of 1 / `precision`.

        Each row is taken to have that much more, so that an exact fit has a proper posterior.
        """
        return self._floor(self._residual_sums(response, mean))

    def _residual_sums(self, response: Response, mean: Floats) -> ResidualSums:
        """All that `_guess` and `_floor` need to know of some rows."""
        return ResidualSums.of(response, mean)

    def _guess(self, residuals: ResidualSums) -> Guesses:
        return {parameter.name: parameter.default() for parameter in self.parameters}

    def _floor(self, residuals: ResidualSums) -> float:
        return 0.0

    def precision(self, log: Any) -> Any:
        """exp ρ of the first parameter, from its log: 1 / sigma², say. Jets and tensors work."""
        return np.exp(log * (1 / self.parameters[0].power))

    def expand(self, response: Response, arguments: Sequence[Floats | float], order: int) -> Jet:
        """The log-likelihood with its derivatives up to `order`, in η and then the parameters."""
        seeds = (Jet.variable(value, index, order) for index, value in enumerate(arguments))
        return self.log_probability(response, *seeds)

    def read(
        self,
        values: Floats | pd.Categorical,
        trials: Floats | None,
        weights: Floats,
        name: str,
        rows: Integers,
    ) -> Response:
        """Check the response called `name`, whose `rows` are positions in the user's data.

        A categorical must have the levels that the user declared, since their order names the
        event. Plain text is refused by `read_response`.
        """
        source = ResponseSource(name, rows, self.name)
        source.require(weights >= 0, "weights of 0 or more.", ("has the weight", weights))
        return self._read(values, trials, weights, source)

    def _read(
        self, values: Any, trials: Floats | None, weights: Floats, source: ResponseSource
    ) -> Response:
        if trials is not None:
            raise GAMError(
                f"The response {source.name!r} has trials, which the {self.name} family does not "
                "take. Use family='binomial'."
            )
        y = source.numbers(values)
        source.require(self.support.contains(y), self.support.rule, ("is", y))
        return Response(y, weights, discrete=self.discrete)

    def start(self, response: Response, offset: Floats | None = None) -> Start:
        """Starting values and default priors, which follow the response's location and scale."""
        table, offsets = Table({}, np.arange(len(response)), ()), 0.0 if offset is None else offset
        return self.start_from(Batch(table, response, {"mu": offsets}))

    def start_from(self, rows: Parts[Batch]) -> Start:
        """`start`, for rows in parts. A `guess` or `floor` of your own sees only their sample."""
        link, (average, location, shifted) = self.link, constant_fit(self, rows)

        def means(part: Batch) -> tuple[Response, Floats]:
            mean = link.inverse(location + part.offset) if shifted else np.full(len(part), average)
            return part.response, mean

        residuals = rows.fold(lambda part: self._residual_sums(*means(part)))
        guesses = self._guess(residuals)
        if self.overrides("guess"):
            guesses |= self._checked(self.guess(*means(rows.sample)))
        floor = (
            self.floor(*means(rows.sample)) if self.overrides("floor") else self._floor(residuals)
        )
        return Start(
            float(location),
            float(link.unit(average, residuals.spread)),
            {name: float(value) for name, (value, _) in guesses.items()},
            {name: prior for name, (_, prior) in guesses.items()},
            floor,
        )

    def _checked(self, guesses: Guesses) -> Guesses:
        names = [parameter.name for parameter in self.parameters]
        for name, guess in guesses.items():
            if name not in names:
                raise unknown(f"parameter in the {self.name} family's guess()", name, names)
            match guess:
                case (_, DefaultPrior()):
                    continue
            raise GAMError(
                f"The {self.name} family's guess() gives {guess!r:.200} for {name!r}. Give a "
                "value and a prior, such as (1.0, DefaultPrior('HalfCauchy', {'beta': 1}))."
            )
        return guesses

    def observe(
        self,
        name: str,
        eta: Any,
        parameters: Mapping[str, Any],
        response: Response,
        dims: str | Sequence[str] | None = None,
    ) -> Any:
        """Add the observed variable to the current PyMC model. `parameters` are values."""
        import pymc as pm
        import pytensor.tensor as pt

        kind, arguments = self.distribution(
            pt.as_tensor(eta),
            *(pt.as_tensor(parameters[own.name], dtype="float64") for own in self.parameters),
            weights=response.weigh(1.0),
            trials=response.trials,
        )
        data = {"observed": response.observed, "dims": dims}
        known = response.censoring
        repeats = np.ones(len(response)) if self.precision_weights else response.repeats
        if known is None and (repeats == 1).all():
            return kind(name, **arguments, **data)

        def draw(_: Any, *inputs: Any) -> Any:
            return kind.dist(**dict(zip([*arguments, "size"], inputs, strict=True)))

        def logp(value: Any, repeats: Any, *inputs: Any) -> Any:
            if known is None:
                return repeats * pm.logp(draw(repeats, *inputs, None), value)
            return repeats * censored_logp(known, lambda *own: draw(1, *own, None), value, *inputs)

        inputs, prefix = (repeats, *arguments.values()), "Censored" if known else "Weighted"
        return pm.CustomDist(
            name, *inputs, dist=draw, logp=logp, class_name=prefix + kind.__name__, **data
        )
