"""Residuals at the posterior mean, for checks and plots."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gampymc.arrays import Floats
from gampymc.data.table import Table
from gampymc.families import Jet
from gampymc.inference.certificate import generator
from gampymc.laplace.working import working_values
from gampymc.results.fitted import Fitted
from gampymc.results.linear_predictor import LinearPredictor
from gampymc.results.predictive import Predictive
from gampymc.results.quadrature_rule import location_at
from gampymc.results.request import NewRows, at_data, per_row


def residual_table(fit: Fitted, random_seed: Any) -> pd.DataFrame:
    """See `Fit.residuals`."""
    fit.require_rows("Each row's residual")
    family, response = fit.structure.family, fit.response
    eta, *linked = Predictive.at(fit.ensemble, fit.observations.table).mean_arguments()
    values = [location_at(family, eta), *family.parameter_values(linked)]
    mean = family.mean(*values)
    sizes: dict[str, Any] = {"weights": response.weights, "trials": response.trials}
    below = family.cdf(response.observed, *values, **sizes)
    if family.discrete:
        before = family.cdf(response.observed - 1, *values, **sizes)
        below = before + generator(random_seed).random(len(eta)) * (below - before)
    columns = {
        "observed": response.y,
        "fitted": mean,
        "link": eta,
        "residual": response.y - mean,
        "quantile_residual": ndtri(np.clip(below, 1e-16, 1 - 1e-16)),
    }
    return pd.DataFrame(columns, pd.Index(fit.observations.rows))


def partial_residuals(fit: Fitted, label: str) -> pd.DataFrame:
    """See `Fit.partial_residuals`."""
    fit.require_rows("partial_residuals()")
    structure, table = fit.structure, fit.observations.table
    term = structure.term(label)
    if (name := fit.predictor_of(term)) == "mu":
        residuals = on_link_scale(fit, table, fit.response.y)
    else:
        residuals = working(fit)[name][0]
    effect = LinearPredictor(fit.ensemble, (term,), table, centred=True).mean()
    rows = NewRows.read(structure, table, None, ())
    values = np.column_stack([effect, effect + residuals])
    return rows.frame(values, ["effect", "partial_residual"], table.sources(*term.inputs))


def marginal_residuals(fit: Fitted, data: Any, y: Any) -> list[Floats]:
    """See `Fit.marginal_residuals`."""
    model, rows = at_data(fit, data, "mean")
    observed = per_row("y", y, data, len(rows.complete))[rows.complete]
    residuals = on_link_scale(fit, rows.table, observed)
    parts = (LinearPredictor(fit.ensemble, (term,), rows.table).mean() for term in model.mu.terms)
    return [rows.spread(part + residuals) for part in parts]


@np.errstate(all="ignore")
def on_link_scale(fit: Fitted, table: Table, y: Floats) -> Floats:
    """The working residuals of the mean at some rows: (y − μ) dη/dμ."""
    model = Predictive.at(fit.ensemble, table)
    mean = model.mean_at(Jet.variable(model.mu.mean(), 0, 1))
    residual = y - mean.derivative()
    return np.where(residual == 0, 0.0, residual / mean.derivative(0))  # the slope can underflow


def working(fit: Fitted) -> dict[str, tuple[Floats, Floats]]:
    """Each predictor's (n,) working residuals and weights."""
    model, found = Predictive.at(fit.ensemble, fit.observations.table), {}
    jet = model.family.expand(fit.response, model.mean_arguments(), 2)
    for d, name in enumerate(model.names):
        if name in fit.structure.terms:
            found[name] = working_values(jet.derivative(d), -jet.derivative(d, d), of_mean=d == 0)
    return found
