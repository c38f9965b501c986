"""Links between the mean μ of the response and the linear predictor η."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from gampymc.arrays import Floats
from gampymc.families import series
from gampymc.families.jet import differentiable, log_gompertz, softplus

# Beyond this η, exp η is held, so that a far row's impossible outcome adds 0 · log 0 = 0.
_SATURATED = 600.0
_rate = differentiable(lambda eta, order: series.exp(np.minimum(eta, _SATURATED), order))


@dataclass(frozen=True)
class Link:
    """η = apply(μ). The other methods take η as an array, a jet or, where stated, a tensor."""

    name: ClassVar[str]
    has_units: ClassVar[bool] = False  # whether η changes its scale with the response's units

    @property
    def bounds(self) -> tuple[float, float]:
        """The range of μ."""
        ends = self.inverse(np.array([-np.inf, np.inf]))
        return (float(ends[0]), float(ends[1])) if ends[0] < ends[1] else (-np.inf, np.inf)

    def apply(self, mean: Any) -> Any:
        raise NotImplementedError

    def inverse(self, eta: Any) -> Any:
        """μ, also of a PyTensor tensor."""
        raise NotImplementedError

    def log_mean(self, eta: Any) -> Any:
        """log μ, which is NaN for a negative mean."""
        return np.log(self.inverse(eta))

    def log_complement(self, eta: Any) -> Any:
        """log(1 − μ), which is NaN for a mean above 1."""
        return np.log1p(-self.inverse(eta))

    def log_odds_tensor(self, eta: Any) -> Any:
        """logit μ of a tensor: the form in which PyMC keeps both tails of a probability."""
        mean = self.inverse(eta)
        return np.log(mean) - np.log1p(-mean)

    def unit(self, mean: float, spread: float) -> float:
        """A large but plausible change in η, for a response of this mean and sd."""
        return 1.0

    def locate(self, mean: float, offset: Floats, weights: Floats) -> float:
        """The constant that, added to `offset`, gives means with the weighted average `mean`."""
        from scipy.optimize import brentq

        def excess(location: float) -> float:
            return np.average(self.inverse(location + offset), weights=weights) - mean

        centre = self.apply(mean)
        return brentq(excess, centre - offset.max() - 1, centre - offset.min() + 1)


class Identity(Link):
    name = "identity"
    has_units = True

    def apply(self, mean: Any) -> Any:
        return mean

    def inverse(self, eta: Any) -> Any:
        return eta

    def unit(self, mean: float, spread: float) -> float:
        return spread

    def locate(self, mean: float, offset: Floats, weights: Floats) -> float:
        return mean - np.average(offset, weights=weights)


class Log(Link):
    name = "log"

    def apply(self, mean: Any) -> Any:
        return np.log(mean)

    def inverse(self, eta: Any) -> Any:
        return np.exp(eta)

    def log_mean(self, eta: Any) -> Any:
        return eta

    def log_complement(self, eta: Any) -> Any:
        return log_gompertz(np.log(-eta))

    def locate(self, mean: float, offset: Floats, weights: Floats) -> float:
        return np.log(mean) - special.logsumexp(offset, b=weights / weights.sum())


class Inverse(Link):
    name = "inverse"
    has_units = True

    def apply(self, mean: Any) -> Any:
        return np.divide(1.0, mean)

    def inverse(self, eta: Any) -> Any:
        return np.divide(1.0, eta)

    def log_mean(self, eta: Any) -> Any:
        return -np.log(eta)

    def unit(self, mean: float, spread: float) -> float:
        return 1 / mean

    def locate(self, mean: float, offset: Floats, weights: Floats) -> float:
        """Only roughly: what matters is that every η stays on the right of the pole."""
        return 1 / mean - offset.min()


class Logit(Link):
    name = "logit"

    def apply(self, mean: Any) -> Any:
        return special.logit(mean)

    def inverse(self, eta: Any) -> Any:
        if not hasattr(eta, "owner"):
            return special.expit(eta)
        import pytensor.tensor as pt

        return pt.sigmoid(eta)

    def log_mean(self, eta: Any) -> Any:
        return -softplus(-eta)

    def log_complement(self, eta: Any) -> Any:
        return -softplus(eta)

    def log_odds_tensor(self, eta: Any) -> Any:
        return eta


class Probit(Link):
    name = "probit"

    def apply(self, mean: Any) -> Any:
        return special.ndtri(mean)

    def inverse(self, eta: Any) -> Any:
        if not hasattr(eta, "owner"):
            return special.ndtr(eta)
        import pytensor.tensor as pt

        return pt.erfc(-eta / np.sqrt(2)) / 2

    def log_mean(self, eta: Any) -> Any:
        return special.log_ndtr(eta)

    def log_complement(self, eta: Any) -> Any:
        return special.log_ndtr(-eta)

    def log_odds_tensor(self, eta: Any) -> Any:
        import pymc as pm

        return pm.logcdf(pm.Normal.dist(), eta) - pm.logcdf(pm.Normal.dist(), -eta)

    def unit(self, mean: float, spread: float) -> float:
        return 0.6  # Near μ = ½, this moves μ as far as one logit does.


class Cloglog(Link):
    name = "cloglog"

    def apply(self, mean: Any) -> Any:
        return np.log(-np.log1p(-mean))

    def inverse(self, eta: Any) -> Any:
        with np.errstate(over="ignore"):
            return -np.expm1(-np.exp(eta))

    def log_mean(self, eta: Any) -> Any:
        return log_gompertz(eta)

    def log_complement(self, eta: Any) -> Any:
        return -_rate(eta)

    def log_odds_tensor(self, eta: Any) -> Any:
        import pytensor.tensor as pt

        rate = pt.clip(eta, -_SATURATED, _SATURATED).exp()
        return pt.log1mexp(-rate) + rate

    def unit(self, mean: float, spread: float) -> float:
        return 0.7  # Near μ = ½, this moves μ as far as one logit does.


@dataclass(frozen=True)
class Interval(Link):
    """The logit of the position between two bounds."""

    name = "logit"

    lower: float
    upper: float

    def apply(self, mean: Any) -> Any:
        return np.log(mean - self.lower) - np.log(self.upper - mean)

    def inverse(self, eta: Any) -> Any:
        return self.lower + (self.upper - self.lower) * LINKS["logit"].inverse(eta)


@dataclass(frozen=True)
class Latent(Identity):
    """That of categories, whose methods take η itself, and apply the link `of` probabilities."""

    of: Link
    has_units = False

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.of.name


LINKS: dict[str, Link] = {
    link.name: link for link in (Identity(), Log(), Inverse(), Logit(), Probit(), Cloglog())
}


def link_for(lower: float, upper: float) -> Link:
    """The link of a parameter that is positive, real, or between two finite bounds."""
    if upper < np.inf:
        return Interval(lower, upper)
    return LINKS["log" if lower == 0 else "identity"]
