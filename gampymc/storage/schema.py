"""The types of record that a file can hold, and the class that stands for each today.

The names of the types and of their fields are the format. A class or an attribute may be renamed,
merged or split, as long as its entry here gives and takes the same fields. To change the fields of
a released format, or what they mean, raise `VERSION`. A new field goes last, and its attribute's
default is the value that every older fit had. Any other change needs a step in `migration`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from gampymc.bases import composite, eigenbasis, kernels, plain
from gampymc.bases.field import Field, FieldShape
from gampymc.bases.levels import Levels, LevelsWithin
from gampymc.bases.markov import Times
from gampymc.bases.series import Autoregression
from gampymc.bases.shrinkage import Correlation, Shrinkage
from gampymc.bases.sphere import SphericalSpline
from gampymc.bases.spline import Spline
from gampymc.bases.summed import Summed
from gampymc.bases.thin_plate import ThinPlate
from gampymc.data.censoring import Censoring
from gampymc.data.column import Column
from gampymc.data.expression import ArrayMapper
from gampymc.data.observations import Observations
from gampymc.data.table import Table
from gampymc.data.wide import WideColumn
from gampymc.errors import GAMError
from gampymc.families import Response
from gampymc.formula.algebra import priors as algebra_priors
from gampymc.formula.algebra.formulas import AlgebraTerm, Formula
from gampymc.formula.parsing.constants import FrozenMapping
from gampymc.formula.specification import Specification
from gampymc.formula.term import Covariate, Term
from gampymc.inference.certificate import Certificate
from gampymc.latent.hypers import Hyper
from gampymc.latent.parts import Part
from gampymc.latent.structure import Structure
from gampymc.priors import DefaultPrior, UserPrior
from gampymc.priors.spec import DistributionSpec

VERSION = 5


@dataclass(frozen=True)
class Stored:
    """How one class is saved.

    Attributes
    ----------
    fields : by name in the file
        The attribute that holds each. The order is part of the format, since a user's functions
        are numbered in the order in which they are met.
    build
        It makes the object, from keywords that are named after the last part of each attribute.
    """

    cls: type
    fields: dict[str, str]
    build: Callable[..., Any]

    def split(self, value: Any) -> dict[str, Any]:
        return {name: attrgetter(attribute)(value) for name, attribute in self.fields.items()}

    def join(self, fields: dict[str, Any]) -> Any:
        return self.build(**{self.fields[k].split(".")[-1]: v for k, v in fields.items()})


def stored(cls: type, fields: str, build: Callable[..., Any] | None = None) -> Stored:
    """`fields` lists `name`, or `name=attribute` where the class calls it something else."""
    pairs = (field.split("=") for field in fields.split())
    return Stored(cls, {pair[0]: pair[-1] for pair in pairs}, build or cls)


def _sparse(data: Any, indices: Any, indptr: Any, shape: tuple[int, int]) -> csr_array:
    matrix = csr_array((data, indices, indptr), shape)
    matrix.check_format()
    return matrix


def _categorical(codes: Any, categories: tuple[Any, ...]) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, pd.Index(categories))


def _ufunc(__name__: str) -> np.ufunc:
    if not isinstance(function := vars(np).get(__name__), np.ufunc):
        raise GAMError(f"The saved model names {__name__!r}, which is not a NumPy ufunc.")
    return function


TYPES: dict[str, Stored] = {
    # The model
    "model": stored(
        Structure,
        "formula=specification family response terms parts hyperparameters=hypers "
        "user_priors variables=names floor errors",
    ),
    "formula": stored(Specification, "source=formula constants select", Specification.from_formula),
    "mapping": stored(FrozenMapping, "pairs"),
    "term": stored(Term, "label kind basis prior=shrinkage centre covariates sd size id cone"),
    "autoregression": stored(Autoregression, "label variable time by parameter step whole"),
    "covariate": stored(Covariate, "input role levels low high period date"),
    "expression": stored(ArrayMapper, "op args"),
    "part": stored(Part, "name predictor labels prior=shrinkage linear factor cone"),
    "hyperparameter": stored(Hyper, "name coordinates power prior value limits unit"),
    # Priors on coefficients
    "prior.diagonal": stored(
        Shrinkage,
        "mean root fixed penalties names reach correlation constant rough effects field "
        "straight borrowed spread",
    ),
    "correlation": stored(Correlation, "table low step typical shortest"),
    "field": stored(Field, "constants weight_of powers shape"),
    "field.shape": stored(FieldShape, "name limits prior arguments"),
    # Priors on single numbers
    "prior.default": stored(DefaultPrior, "name arguments"),
    "prior.user": stored(UserPrior, "distribution=spec", lambda spec: UserPrior(spec.build())),
    "distribution": stored(DistributionSpec, "name arguments shape"),
    # Bases
    "basis.constant": stored(plain.Constant, ""),
    "basis.columns": stored(plain.Columns, "input size"),
    "basis.powers": stored(plain.Powers, "input degrees"),
    "basis.polynomials": stored(plain.Polynomials, "input coefficients"),
    "basis.hinges": stored(plain.Hinges, "input corners low high"),
    "basis.functions": stored(plain.Functions, "input functions"),
    "basis.levels": stored(Levels, "input levels coding"),
    "basis.levels_within": stored(LevelsWithin, "input levels coding outer outer_codes"),
    "basis.times": stored(Times, "process series times levels tied pinned per_unit"),
    "basis.spline": stored(Spline, "input knots pieces period stiffness trend"),
    "basis.thin_plate": stored(ThinPlate, "inputs origin scale knots cardinal"),
    "basis.sphere": stored(SphericalSpline, "inputs knots cardinal longitudes"),
    "basis.eigen": stored(
        eigenbasis.Eigenbasis,
        "inputs kernel nodes functionals interpolant values outer region learned lost automatic",
    ),
    "basis.product": stored(composite.Product, "parts"),
    "basis.summed": stored(Summed, "parts"),
    "basis.stack": stored(composite.Stack, "parts"),
    "basis.named_stack": stored(composite.NamedStack, "parts names"),
    "region": stored(eigenbasis.Region, "centres radii edge"),
    "kernel.stationary": stored(kernels.Stationary, "profile corrlen variance shape period radius"),
    "kernel.mixture": stored(eigenbasis.KernelSum, "kernels"),
    "kernel.user": stored(kernels.UserKernel, "function options"),
    # A formula of the algebra
    "algebra.formula": stored(Formula, "terms"),
    "algebra.term": stored(AlgebraTerm, "label text basis prior sd"),
    "algebra.unstated": stored(algebra_priors.Unstated, "constant"),
    "algebra.stated": stored(algebra_priors.Stated, "mean precision"),
    "algebra.amplitude": stored(algebra_priors.Amplitude, ""),
    "algebra.rough": stored(algebra_priors.Rough, ""),
    "algebra.multiplied": stored(
        algebra_priors.Multiplied, "part", lambda part: algebra_priors.Multiplied((part,))
    ),
    "algebra.joined": stored(algebra_priors.Joined, "parts"),
    "algebra.crossed": stored(algebra_priors.Crossed, "parts"),
    # The rows
    "observations": stored(
        Observations,
        "table response response_name event trials weights weighted dropped n_dropped censoring "
        "untransformed labels",
    ),
    "table": stored(Table, "columns rows names flat named"),
    "column": stored(Column, "values kind levels zone ordered"),
    "column.wide": stored(WideColumn, "values kind levels zone ordered"),
    "response": stored(Response, "y weights trials event discrete censoring"),
    "censoring": stored(Censoring, "lower upper entry closed"),
    # The check of the draws, which `draws` saves
    "certificate": stored(Certificate, "k_hat weights k_hat_joint"),
    # Types of other libraries
    "sparse": stored(csr_array, "data indices indptr shape", _sparse),
    "categorical": stored(pd.Categorical, "codes levels=categories", _categorical),
    "ufunc": stored(np.ufunc, "name=__name__", _ufunc),
}
