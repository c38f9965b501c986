"""A model, its training rows and its posterior: all that any result is computed from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gampymc.arrays import Floats
from gampymc.data.observations import Observations
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.families import Response
from gampymc.formula.term import Term
from gampymc.inference.posterior import Posterior
from gampymc.latent.grouped import levels_of
from gampymc.latent.structure import Structure
from gampymc.linalg import Symmetric
from gampymc.results.draws.ensemble import Ensemble
from gampymc.results.draws.predictive import Predictive, sizes_of
from gampymc.results.draws.serial import Given, History


def needs_rows(what: str) -> GAMError:
    """The error for a call that a model fitted to a Dask DataFrame cannot answer."""
    return GAMError(
        f"{what} needs the training rows, and a model fitted to a Dask DataFrame does not hold "
        "them. Use predict(frame), which stays lazy, or fit to rows that fit in memory, such as "
        "frame.sample(frac=0.01).compute()."
    )


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """What a `Fit` holds. Everything else is derived from this when it is first needed.

    Attributes
    ----------
    total_rows : int, optional
        How many rows were fitted, if they are not all held. For a Dask DataFrame, `observations`
        and `response` are a sample.
    has_data : bool
        If not, there is no response, and the table is made up: see `storage.without_data`.
    rms, sizes, explained, typical_row : optional
        What the rows that are not held gave: the `term_sizes`, the share of the deviance that is
        explained, and the `typical` values.
    """

    structure: Structure
    observations: Observations
    response: Response
    posterior: Posterior
    total_rows: int | None = None
    rms: dict[str, float] | None = None
    has_data: bool = True
    sizes: dict[str, Floats] | None = None
    explained: float | None = None
    typical_row: Table | None = None

    @property
    def n_rows(self) -> int:
        """How many rows were fitted."""
        return self.total_rows or len(self.response)

    def typical(self, count: int = 1) -> Table:
        """`count` rows that have each column at its median or its most frequent level."""
        return (self.typical_row or self.observations.table.typical()).take(np.zeros(count, int))

    def without_rows(self, table: Table) -> Self:
        """The fit with no responses, and only `table` to compare new data with."""
        seen, none = self.observations, slice(0)
        seen = replace(seen, table=table, response=seen.response[none], weights=seen.weights[none])
        seen = replace(seen, trials=None, censoring=None, untransformed=None)
        return replace(self, observations=seen, response=self.response.take(none), typical_row=None)

    def require_data(self, what: str) -> None:
        """Refuse `what` if not even a sample of the training rows is held."""
        if not self.has_data:
            raise GAMError(
                f"{what} needs the training rows, and this fit was saved with data=False. Give "
                "rows to predict, effect or contrast, or use a fit that was saved with its data."
            )

    def require_rows(self, what: str) -> None:
        """Refuse `what` unless all the training rows are held."""
        self.require_data(what)
        if self.total_rows is not None:
            raise needs_rows(what)

    @cached_property
    def ensemble(self) -> Ensemble:
        """The draws, in the forms that predictions use."""
        drawn, levels = self.posterior, levels_of(self.structure.grouped)
        exact = (
            None if drawn.exact is None else Symmetric.from_sparse(drawn.exact, *levels).factor()
        )
        return Ensemble(self.structure, drawn.rho, drawn.latent, drawn.mean, exact)

    @cached_property
    def history(self) -> History:
        """The rows on whose residuals predictions are conditioned, if errors are autocorrelated."""
        errors = self.structure.errors
        assert errors is not None
        self.require_data(f"A prediction without exclude={errors.label!r}")
        return History(errors, self.observations.table, self.response)

    def conditioned(self, model: Predictive, given: Given = "past") -> Predictive:
        """The model given the training rows' residuals, if those say anything about it."""
        return self.history.condition(model, given) if self.structure.errors else model

    def model_at(
        self, table: Table, response: Response, given: Given = "past", seed: int = 0
    ) -> Predictive:
        """The whole model, `conditioned`, for rows with the weights and trials of `response`."""
        model = Predictive.at(self.ensemble, table, sizes=sizes_of(response), seed=seed)
        return self.conditioned(model, given)

    def predictor_of(self, term: Term) -> str:
        """The distribution parameter that a term belongs to."""
        groups = self.structure.terms.items()
        return next(
            name for name, terms in groups if any(each.label == term.label for each in terms)
        )

    @property
    def labels(self) -> list[str]:
        """The terms' labels, in the order of the formula."""
        return list(self.structure.by_label)

    @property
    def edf(self) -> dict[str, float]:
        """Each term's effective degrees of freedom, averaged over the posterior, by label."""
        return self.structure.edf(self.posterior.edf)
