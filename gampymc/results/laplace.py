"""The Laplace step on its own: a point fit, with the curvature around it."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from gampymc.arrays import Floats
from gampymc.console import printable
from gampymc.data.representative_rows import levels_only
from gampymc.data.source import is_dask
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.families.categories import Categories
from gampymc.laplace.solution import Solution
from gampymc.latent.variables import reported
from gampymc.results.draws.ensemble import Ensemble
from gampymc.results.draws.predictive import Predictive
from gampymc.results.draws.serial import History
from gampymc.results.fitted import needs_rows
from gampymc.results.lazy import lazily
from gampymc.results.request import Labels, NewRows, Selection


@dataclass(frozen=True, eq=False, repr=False)
class Laplace:
    """The heaviest mode ρ̂ of the hyperparameters, and the coefficients given ρ̂."""

    solution: Solution

    @property
    def rho_hat(self) -> Floats:
        """(K,) the minimum of the criterion."""
        return self.solution.mode.rho

    @property
    def hessian(self) -> Floats:
        """(K, K) the criterion's exact Hessian there."""
        return self.solution.mode.hessian

    def criterion(self, rho: Any) -> float | None:
        """−log π(ρ | y) up to a constant, or None where `rho` (K,) is infeasible."""
        values = np.atleast_1d(rho)
        if values.shape != self.rho_hat.shape or values.dtype.kind not in "iuf":
            names = ", ".join(map(str, self.solution.structure.vectors["rho"].coordinates))
            raise GAMError(
                f"rho has the shape {values.shape} and the type {values.dtype}. "
                f"Give {len(self.rho_hat)} numbers, for: {names}."
            )
        if not np.isfinite(values).all():
            return None
        point = self.solution.criterion.at(values.astype(float), self.solution.mode.point.latent)
        return None if point is None else point.value

    @property
    def coefficients(self) -> Floats:
        """(P,) the mode of the coefficients given ρ̂, term after term as in `labels`."""
        return self._ensemble.mean

    @cached_property
    def covariance(self) -> Floats:
        """(P, P) the covariance of the coefficients given ρ̂."""
        return self._ensemble.covariance.dense()

    @property
    def labels(self) -> list[str]:
        """The terms' labels, in the order of the formula."""
        return list(self.solution.structure.by_label)

    @property
    def edf(self) -> dict[str, float]:
        """Each term's effective degrees of freedom at ρ̂, by label."""
        return self.solution.structure.edf(self.solution.mode.point.edf())

    @property
    def hyperparameters(self) -> dict[str, float]:
        """The sds, the family's parameters, length scales and correlations at ρ̂."""
        structure = self.solution.structure
        return {
            label: float(value)
            for hyper in reported(structure, structure.values(self.rho_hat))
            for label, value in zip(hyper.labels, hyper.value, strict=True)
        }

    def predict(self, data: Any = None, *, exclude: Labels = None) -> Any:
        """The expected response at the mode, one value a row, without the terms in `exclude`.

        It is an array, or for a Dask DataFrame a lazy Series with the same index.
        """
        problem = self.solution.problem
        if data is None and not problem.in_memory:
            raise needs_rows("A prediction without data")
        training = problem.observations.table
        kept = Selection.of(self.solution.structure, "mean", exclude)
        history = History(kept.errors, training, problem.response) if kept.errors else None
        if not is_dask(data):
            return _predict(self._ensemble, kept, history, training, data)
        training = levels_only(training)
        return lazily(partial(_predict, self._ensemble, kept, history, training), data, training)

    def __repr__(self) -> str:
        family, rows = self.solution.structure.family, self.solution.problem.given.n_rows
        edf = ", ".join(f"{label} {value:.2f}" for label, value in self.edf.items())
        values = ", ".join(f"{name} {value:.4g}" for name, value in self.hyperparameters.items())
        return printable(
            f"Laplace step: {family.name} family, {family.link.name} link, {rows:,} rows\n"
            f"  edf: {edf}\n  hyperparameters: {values or 'none'}"
        )

    @cached_property
    def _ensemble(self) -> Ensemble:
        point = self.solution.mode.point
        rho, latent = point.rho[None, None], point.latent[None, None]
        return Ensemble(self.solution.structure, rho, latent, point.latent, point.factor)


def _predict(
    ensemble: Ensemble, kept: Selection, history: History | None, training: Table, data: Any
) -> Floats:
    rows = NewRows.read(ensemble.structure, training, data, kept.inputs)
    model = Predictive.at(ensemble, rows.table, kept.terms, offsets=kept.offsets)
    model = history.condition(model) if history else model
    if isinstance(family := model.family, Categories):
        eta, *linked = model.mean_arguments()
        chances = family.probabilities(eta, *family.parameter_values(linked))
        return rows.spread(np.column_stack(chances))
    return rows.spread(model.mean_at(model.mu.mean()))
