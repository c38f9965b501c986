"""Distributions of the response: each likelihood, its derivatives and its PyMC distribution."""

from gampymc.families.family import Family, Start
from gampymc.families.jet import Jet
from gampymc.families.links import Link
from gampymc.families.parameter import Parameter
from gampymc.families.registry import FAMILIES, get_family
from gampymc.families.response import BINARY, COUNTS, POSITIVE, PROPORTIONS, REAL, Response, Support
from gampymc.priors import DefaultPrior

__all__ = [
    "BINARY",
    "COUNTS",
    "FAMILIES",
    "POSITIVE",
    "PROPORTIONS",
    "REAL",
    "DefaultPrior",
    "Family",
    "Jet",
    "Link",
    "Parameter",
    "Response",
    "Start",
    "Support",
    "get_family",
]
