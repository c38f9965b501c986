"""`Additive`: our terms inside the user's own PyMC model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from gampymc.arrays import Floats
from gampymc.bases.basis import Basis, moments
from gampymc.bases.rows import Rows
from gampymc.console import printable
from gampymc.data.expression import ArrayMapper
from gampymc.data.observations import Observations
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.families import get_family
from gampymc.formula.algebra.formulas import Formula
from gampymc.formula.parsing.completion import with_columns, with_moments
from gampymc.formula.parsing.syntax import split, summands
from gampymc.formula.specification import Specification
from gampymc.formula.term import Term
from gampymc.formula.terms.autoregression import with_priors
from gampymc.latent.model import assemble
from gampymc.latent.problem import Problem
from gampymc.latent.structure import Structure
from gampymc.priors import read_prior

if TYPE_CHECKING:
    from gampymc.backend.embedding import Embedding

type Dims = str | Sequence[str] | None


class Additive:
    """A sum of terms to put in a PyMC model of your own, as a `pm.gp` process is.

    A string has no intercept unless it says ``1 +``: its smooths and parametric terms are centred
    over the rows of `data`, and the level is left to your model. With no response to consult, a
    basis keeps its first size, so give `k` for a very wiggly function.

    Parameters
    ----------
    terms : str or Formula
        The right side of a formula, such as ``"s(x) + re(g)"``, or a formula of the algebra.
    data : frame, dict of columns, or array
        With no missing values in the columns that are used.
    scale : float
        The unit of the default priors: roughly how much the sum varies. 1 suits a log or a logit.
        In the response's own units, give its sd.
    priors : dict, optional
        By label, as for `GAM`.
    constants : dict, optional
        As for `GAM`.
    """

    def __init__(
        self,
        terms: str | Formula,
        data: Any,
        *,
        scale: float = 1.0,
        priors: Mapping[str, Any] | None = None,
        constants: Mapping[str, Any] | None = None,
    ) -> None:
        specification = with_columns(Specification.from_formula(terms, constants), data)
        if specification.outcome is not None or not isinstance(terms, str | Formula):
            raise GAMError(
                f"Additive takes one right side, such as 's(x) + re(g)', not {terms!r:.200}. The "
                "response belongs to your own likelihood."
            )
        if not (isinstance(scale, Real) and 0 < float(scale) < np.inf):
            raise GAMError(f"scale is {scale!r}, but it must be a positive number.")
        if not isinstance(priors, Mapping | None):
            raise GAMError(f"priors is {priors!r}. Give a dict from labels to priors.")
        self._scale: float = float(scale)
        self._table: Table = Table.read(data, specification.inputs, wide=True).copy()
        if not len(self._table):
            raise GAMError("The data have no rows.")
        specification = with_moments(specification, self._table)
        self._structure: Structure = _assemble(specification, self._table, scale, priors or {})
        self._embedding: Embedding | None = None

    @property
    def labels(self) -> list[str]:
        """The terms' labels, in the order of the formula."""
        return list(self._structure.by_label)

    def prior(self, name: str, *, dims: Dims = None) -> Any:
        """Add the terms to the current model, and give their (rows,) sum, recorded as `name`.

        A term's variables are named as in a fit, after ``<name>_``: ``f_s(x)``, ``f_s(x)_sd``.
        """
        from gampymc.backend.embedding import Embedding

        if self._embedding is not None and self._embedding.is_current():
            raise GAMError(
                "These terms are already in this model. For a second function of the same "
                "covariates, make a second Additive."
            )
        self._embedding = Embedding.declare(name, self._structure, self._table, self._scale)
        return self._embedding.total(name, self._table, dims, new=False)

    def conditional(self, name: str, new_data: Any, *, dims: Dims = None) -> Any:
        """The (rows,) sum at `new_data`, recorded as `name`, for `pm.sample_posterior_predictive`.

        A group that was not in the data gets a fresh effect in each draw, and a Gaussian process
        returns to its prior away from the data.
        """
        if self._embedding is None or not self._embedding.is_current():
            raise GAMError("conditional needs the terms in the current model. Call prior first.")
        table, complete = self._structure.specification.read(new_data, self._table)
        if not complete.all():
            raise GAMError(
                f"The new data have a missing value in row {complete.argmin()}. Drop that row."
            )
        return self._embedding.total(name, table.copy(), dims, new=True)

    def __repr__(self) -> str:
        return printable(f"<Additive of {', '.join(self.labels)}: {len(self._table):,} rows>")


@dataclass(frozen=True)
class _Centred:
    """A basis, less its (size,) `means`."""

    basis: Basis
    means: Floats

    @property
    def size(self) -> int:
        return self.basis.size

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]:
        return self.basis.inputs

    @property
    def names(self) -> tuple[str, ...] | None:
        return self.basis.names

    def rows(self, table: Table) -> Rows:
        return Rows(self.basis.rows(table).dense() - self.means, None, self.size)


def _assemble(
    specification: Specification, table: Table, scale: float, priors: Mapping[str, Any]
) -> Structure:
    """The priors that a fit would have on a link scale with this unit, around zero."""
    terms = tuple(
        with_priors(spec, priors).build(table) for spec in specification.resolve(table)["mu"]
    )
    if isinstance(specification.formula, str):
        side = split(specification.formula)[1]
        if all(side.leaf(node, "number") != "1" for node in summands(side.tree)):
            terms = _without_intercept(terms, table)
    stated = {label: read_prior(label, prior) for label, prior in priors.items()}
    # A Poisson response of ones stands in for none: that family has no parameters to add.
    ones = np.ones(len(table))
    observations = Observations(table, ones, "y", None, None, ones, False, {}, 0)
    problem = Problem.pose(specification, get_family("poisson"), stated, observations)
    start = replace(problem.start, location=0.0, unit=scale)
    return assemble(replace(problem, start=start), {"mu": terms}, {}).structure


def _without_intercept(terms: tuple[Term, ...], table: Table) -> tuple[Term, ...]:
    """Drop the intercept, if there is one, and centre the terms that relied on it."""
    rest = tuple(term for term in terms if term.inputs)
    if len(rest) == len(terms):
        return terms
    return tuple(
        replace(term, basis=_Centred(term.basis, moments(term.basis, table)[0]))
        if term.kind == "parametric"
        else term
        for term in rest
    )
