"""Distributions of the response: each likelihood, its derivatives and its PyMC distribution."""

from gampymc.families.family import Family, Parameter, Start
from gampymc.families.jet import Jet
from gampymc.families.links import Link
from gampymc.families.registry import FAMILIES, get_family
from gampymc.families.response import BINARY, COUNTS, POSITIVE, PROPORTIONS, REAL, Response, Support

__all__ = [
    "BINARY",
    "COUNTS",
    "FAMILIES",
    "POSITIVE",
    "PROPORTIONS",
    "REAL",
    "Family",
    "Jet",
    "Link",
    "Parameter",
    "Response",
    "Start",
    "Support",
    "get_family",
]
