"""Families by name."""

from dataclasses import replace

from gampymc.errors import unknown
from gampymc.families.binary import Bernoulli, Binomial
from gampymc.families.bounded import Beta, Gamma
from gampymc.families.counts import NegativeBinomial, Poisson
from gampymc.families.family import Family
from gampymc.families.lifetimes import LogNormal, Weibull
from gampymc.families.real import Gaussian, StudentT

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        *(Gaussian, StudentT, Bernoulli, Binomial, Poisson, NegativeBinomial, Gamma, Beta),
        *(LogNormal, Weibull),
    )
}


def get_family(family: str | Family | type[Family], link: str | None = None) -> Family:
    """A family from its name, its class or itself, with `link` if that is given."""
    if isinstance(family, Family):
        return family if link is None else replace(family, link_name=link)
    if isinstance(family, type) and issubclass(family, Family):
        return family(link)
    if not isinstance(family, str) or family not in FAMILIES:
        raise unknown("family", family, FAMILIES)
    return FAMILIES[family](link)
