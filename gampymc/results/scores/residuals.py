"""Residuals, for checks and plots: of the training rows at the posterior mean, and of new ones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gampymc.arrays import Floats
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.families import Family, Jet, Response
from gampymc.inference.certificate import generator
from gampymc.laplace.basis_size.working import working_values
from gampymc.results.draws.linear_predictor import LinearPredictor
from gampymc.results.draws.observation_bands import ObservationBand
from gampymc.results.draws.predictive import Predictive, PredictiveBlock, sizes_of
from gampymc.results.draws.quadrature_rule import values_at
from gampymc.results.fitted import Fitted
from gampymc.results.hazards import cumulative_hazards
from gampymc.results.request import NewRows, at_data, per_row, seed_of
from gampymc.results.scores.new_observations import observed_rows


def residual_table(fit: Fitted, random_seed: Any) -> pd.DataFrame:
    """See `Fit.residuals`."""
    fit.require_rows("Each row's residual")
    family, response = fit.structure.family, fit.response
    model = fit.model_at(fit.observations.table, response)
    if family.time:
        columns = _martingale_columns(model, response, random_seed)
    else:
        values = values_at(family, arguments := model.mean_arguments())
        bounds = cdf_bounds(family, response, values)
        columns = _columns(
            family, response, family.mean(*values), arguments[0], bounds, random_seed
        )
    return pd.DataFrame(columns, pd.Index(fit.observations.rows))


def new_residuals(fit: Fitted, data: Any, y: Any, weights: Any, random_seed: Any) -> pd.DataFrame:
    """`residual_table` for new rows, under their posterior predictive distribution."""
    response, rows = observed_rows(fit, data, y, weights)
    model = fit.model_at(rows.table, response, seed=seed_of(random_seed))

    def averaged(at: PredictiveBlock) -> Floats:
        own = response.take(at.span)
        out = np.empty((2, len(own)))
        for chosen, rule in ObservationBand(at).rules():
            bounds = cdf_bounds(model.family, own.take(chosen), values_at(model.family, rule.nodes))
            out[:, chosen] = [rule.expect(each) for each in bounds]
        return out

    if model.family.time:
        columns = _martingale_columns(model, response, random_seed)
    else:
        before, below = np.hstack(list(model.map(averaged, 2048)))
        means = model.mean(), model.mu.mean()
        columns = _columns(model.family, response, *means, (before, below), random_seed)
    return rows.frame(np.column_stack(list(columns.values())), columns)


def cdf_bounds(family: Family, response: Response, values: Sequence[Any]) -> tuple[Floats, Floats]:
    """The probabilities of less than each observation, and of at most that or its upper bound."""

    def cdf(y: Floats) -> Floats:
        return family.cdf(y, *values, **sizes_of(response))

    upper, known = cdf(response.observed), response.censoring
    lower = cdf(family.just_below(response.observed)) if family.discrete or family.atoms else upper
    return (lower, upper) if known is None else known.chances(cdf, lower, upper)


def _martingale_columns(model: Predictive, response: Response, seed: Any) -> dict[str, Floats]:
    """`_columns` of a cox model: each row's events, against its cumulative hazard."""
    assert response.censoring is not None
    expected, least, most = cumulative_hazards(model.mu, response)
    events = response.censoring.exact
    bounds = -np.expm1(-least), np.where(events, -np.expm1(-most), 1.0)
    counts = replace(response, y=events.astype(float))
    return _columns(model.family, counts, expected, model.mu.mean(), bounds, seed)


def _columns(
    family: Family,
    response: Response,
    mean: Floats,
    eta: Floats,
    bounds: tuple[Floats, Floats],
    random_seed: Any,
) -> dict[str, Floats]:
    """The quantile residuals are those of Dunn and Smyth (1996).

    Unordered categories have no mean, so what is fitted is the probability of the one observed.
    """
    (before, below), target = bounds, response.y
    if not family.ordered:
        mean, target = below - before, np.ones(len(eta))
    below = before + generator(random_seed).random(len(eta)) * (below - before)
    return {
        "observed": response.y,
        "fitted": mean,
        "link": eta,
        "residual": target - mean,
        "quantile_residual": ndtri(np.clip(below, 1e-16, 1 - 1e-16)),
    }


def partial_residuals(fit: Fitted, label: str) -> pd.DataFrame:
    """See `Fit.partial_residuals`."""
    fit.require_rows("partial_residuals()")
    structure, table = fit.structure, fit.observations.table
    term = structure.term(label)
    name = fit.predictor_of(term)
    if structure.family.time:
        residuals = residual_table(fit, 0)["residual"].to_numpy()
    elif name == "mu" and fit.response.censoring is None and not structure.family.levels:
        residuals = on_link_scale(fit, table, fit.response.y)
    else:
        residuals = working(fit)[name][0]
    effect = LinearPredictor(fit.ensemble, (term,), table, centred=True).mean()
    rows = NewRows.read(structure, table, None, ())
    values = np.column_stack([effect, effect + residuals])
    return rows.frame(values, ["effect", "partial_residual"], table.sources(*term.inputs))


def marginal_residuals(fit: Fitted, data: Any, y: Any) -> list[Floats]:
    """See `Fit.marginal_residuals`."""
    if fit.structure.family.levels:
        raise GAMError("Categories have no marginal residuals. Use partial_residuals().")
    model, rows = at_data(fit, data, "mean", trend=True)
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
    if fit.structure.errors:  # the innovations, in units of sigma
        mean, log_sd = fit.conditioned(model).mean_arguments()
        sigma, response = fit.ensemble.values["sigma"].mean(), fit.response
        return {"mu": ((response.y - mean) * sigma / np.exp(log_sd), response.weights / sigma**2)}
    jet = model.family.expand(fit.response, model.mean_arguments(), 2)
    for d, name in enumerate(model.names):
        if name in fit.structure.terms:
            found[name] = working_values(jet.derivative(d), -jet.derivative(d, d), of_mean=d == 0)
    return found
