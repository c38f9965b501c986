"""Each term's own contribution at some rows, as the formula algebra reports it."""

from typing import Any

from gampymc.arrays import Floats
from gampymc.results.fitted import Fitted
from gampymc.results.linear import Linear
from gampymc.results.request import NewRows, at_data, per_row
from gampymc.results.residuals import on_link_scale


def predict_marginals(fit: Fitted, data: Any) -> list[Floats]:
    terms = fit.structure.by_label.values()
    inputs = [each for term in terms for each in term.inputs]
    rows = NewRows.read(fit.structure, fit.observations.table, data, inputs)
    return [rows.spread(Linear(fit.ensemble, (term,), rows.table).mean()) for term in terms]


def marginal_residuals(fit: Fitted, data: Any, y: Any) -> list[Floats]:
    model, rows = at_data(fit, data, "link")
    observed = per_row("y", y, data, len(rows.complete))[rows.complete]
    residuals = on_link_scale(model.family.link, observed, model.mu.mean())
    parts = (Linear(fit.ensemble, (term,), rows.table).mean() for term in model.mu.terms)
    return [rows.spread(part + residuals) for part in parts]
