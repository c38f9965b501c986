"""Families by name."""

from dataclasses import replace

from gampymc.errors import GAMError, unknown
from gampymc.families import zeros
from gampymc.families.binary import Bernoulli, Binomial
from gampymc.families.bounded import Beta, Gamma, Wald
from gampymc.families.categories import Categorical, Cumulative
from gampymc.families.counts import NegativeBinomial, Poisson
from gampymc.families.cox import Cox
from gampymc.families.family import Family
from gampymc.families.lifetimes import LogNormal, Weibull
from gampymc.families.ordered_beta import OrderedBeta
from gampymc.families.other_names import advice_for
from gampymc.families.real import Gaussian, StudentT
from gampymc.families.skewed import GeneralisedExtremeValue, SinhArcsinh
from gampymc.families.tweedie import Tweedie

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        *(Gaussian, StudentT, Bernoulli, Binomial, Poisson, NegativeBinomial, Gamma, Beta),
        *(LogNormal, Weibull, Wald, GeneralisedExtremeValue, SinhArcsinh),
        *(Tweedie, OrderedBeta, zeros.HurdleGamma, zeros.HurdlePoisson),
        *(zeros.ZeroInflatedPoisson, zeros.ZeroInflatedNegativeBinomial),
        *(Cumulative, Categorical, Cox),
    )
}


def get_family(family: str | Family | type[Family], link: str | None = None) -> Family:
    """A family from its name, its class or itself, with `link` if that is given."""
    if isinstance(family, Family):
        return family if link is None else replace(family, link_name=link)
    if isinstance(family, type) and issubclass(family, Family):
        return family(link)
    if not isinstance(family, str):
        raise unknown("family", family, FAMILIES)
    if family in FAMILIES:
        return FAMILIES[family](link)
    if advice := advice_for(family):
        raise GAMError(f"There is no family called {family!r:.80}. {advice}")
    raise unknown("family", family, FAMILIES)
