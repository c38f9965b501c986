"""A family's own parameters: each has a range, and a link that maps the range onto the line."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from gampymc.errors import GAMError
from gampymc.families.links import Link, link_for
from gampymc.priors import DefaultPrior


@dataclass(frozen=True)
class Parameter:
    """One number of a family, which is constant or has a formula.

    Attributes
    ----------
    power
        For a positive parameter, whose value is exp(power · ρ).
    bounds
        ``(0, inf)`` has the log link, ``(-inf, inf)`` the identity, and a finite interval the
        logit of the position in it.
    like_mean
        Whether it takes the first formula's terms, unless it has a formula of its own.
    """

    name: str
    power: float = 1.0
    _: KW_ONLY
    bounds: tuple[float, float] = (0.0, np.inf)
    like_mean: bool = False

    def __post_init__(self) -> None:
        match self.bounds:
            case (0, np.inf):
                return
            case (lower, upper) if lower < upper and np.isfinite(lower) == np.isfinite(upper):
                return
        raise GAMError(
            f"The parameter {self.name!r} has bounds={self.bounds!r}. Give (0, np.inf), "
            "(-np.inf, np.inf), or two finite numbers in order. For one other bound, let the "
            "parameter be the distance from it."
        )

    @property
    def link(self) -> Link:
        return link_for(*self.bounds)

    def default(self) -> tuple[float, DefaultPrior]:
        """A starting value and a prior, for a parameter that has no units."""
        lower, upper = self.bounds
        if self.link.name == "log":
            return 1.0, log_normal(1.0, 3.0)
        if self.link.name == "identity":
            return 0.1, DefaultPrior("Normal", {"mu": 0.0, "sigma": 1.0})  # Many divide by it.
        return (lower + upper) / 2, DefaultPrior("Uniform", {"lower": lower, "upper": upper})


def log_normal(median: float, sigma: float) -> DefaultPrior:
    """The default for a dispersion: it spans many decades, and has Gaussian tails in ρ."""
    return DefaultPrior("LogNormal", {"mu": float(np.log(median)), "sigma": sigma})
