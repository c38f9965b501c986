"""Priors on one number: the defaults, and the PyMC distributions that users state."""

from gampymc.priors.default import DefaultPrior
from gampymc.priors.support import default_transform
from gampymc.priors.user import LKJPrior, UserPrior, read_prior

type Prior = DefaultPrior | UserPrior

__all__ = ["DefaultPrior", "LKJPrior", "Prior", "UserPrior", "default_transform", "read_prior"]
