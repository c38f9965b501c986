"""All that a file can name, and how the records of older formats are brought up to date.

Tags are part of the format, and never change: a class may be moved or renamed freely. To change
a stored class' fields, or what they mean, add a function to `UPGRADES`, which starts a new format.
"""

from collections.abc import Callable
from typing import Any

from gampymc.bases import composite, eigenbasis, kernels, plain
from gampymc.bases.levels import Levels, LevelsWithin
from gampymc.bases.shrinkage import Correlation, Shrinkage
from gampymc.bases.spline import Spline
from gampymc.bases.thin_plate import ThinPlate
from gampymc.data.column import Column
from gampymc.data.expression import ArrayMapper
from gampymc.data.observations import Observations
from gampymc.data.table import Table
from gampymc.distribution_spec import DistributionSpec
from gampymc.families import Response
from gampymc.formula import algebra_priors
from gampymc.formula.algebra import AlgebraTerm, Formula
from gampymc.formula.term import Covariate, Term
from gampymc.inference.certificate import Certificate
from gampymc.inference.posterior import Posterior
from gampymc.latent.hypers import Hyper
from gampymc.latent.structure import Part, Structure
from gampymc.linalg import Factor
from gampymc.priors import DefaultPrior

type Record = tuple[str, dict[str, Any]]
"""A tag and fields, each a JSON scalar, a list (for a tuple), or ``{"record": position}``."""


def _with_totals(records: list[Record]) -> list[Record]:
    """From format 2, a fit may hold only a sample of its rows, with totals over them all."""
    tag, fit = records[-1]
    return [*records[:-1], (tag, fit | {"total_rows": None, "rms": None})]


def _with_data(records: list[Record]) -> list[Record]:
    """From format 3, a fit may be saved without its rows."""
    tag, fit = records[-1]
    return [*records[:-1], (tag, fit | {"has_data": True})]


UPGRADES: tuple[Callable[[list[Record]], list[Record]], ...] = (_with_totals, _with_data)
"""Function i turns the records of format i + 1 into those of the next."""

VERSION = 1 + len(UPGRADES)

DATACLASSES: dict[str, type] = {
    "structure": Structure,
    "part": Part,
    "hyper": Hyper,
    "term": Term,
    "covariate": Covariate,
    "shrinkage": Shrinkage,
    "correlation": Correlation,
    "observations": Observations,
    "table": Table,
    "column": Column,
    "expression": ArrayMapper,
    "response": Response,
    "posterior": Posterior,
    "certificate": Certificate,
    "precision": Factor,
    "prior.default": DefaultPrior,
    "prior.recipe": DistributionSpec,
    "basis.constant": plain.Constant,
    "basis.columns": plain.Columns,
    "basis.powers": plain.Powers,
    "basis.hinges": plain.Hinges,
    "basis.functions": plain.Functions,
    "basis.levels": Levels,
    "basis.levels_within": LevelsWithin,
    "basis.spline": Spline,
    "basis.thin_plate": ThinPlate,
    "basis.eigen": eigenbasis.Eigenbasis,
    "basis.product": composite.Product,
    "basis.stack": composite.Stack,
    "basis.named_stack": composite.NamedStack,
    "region": eigenbasis.Region,
    "kernel.stationary": kernels.Stationary,
    "kernel.mixture": eigenbasis.Mixture,
    "kernel.user": kernels.UserKernel,
    "algebra.formula": Formula,
    "algebra.term": AlgebraTerm,
    "algebra.unstated": algebra_priors.Unstated,
    "algebra.stated": algebra_priors.Stated,
    "algebra.amplitude": algebra_priors.Amplitude,
    "algebra.rough": algebra_priors.Rough,
    "algebra.multiplied": algebra_priors.Multiplied,
    "algebra.joined": algebra_priors.Joined,
    "algebra.crossed": algebra_priors.Crossed,
}
