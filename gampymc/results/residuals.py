"""Residuals at the posterior mean, for checks and plots."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gampymc.arrays import Floats
from gampymc.families import Jet, Link
from gampymc.inference.certificate import generator
from gampymc.laplace.working import working_values
from gampymc.results.fitted import Fitted
from gampymc.results.linear import Linear
from gampymc.results.mixture import valid_mean
from gampymc.results.request import NewRows, at_training


def residual_table(fit: Fitted, random_seed: Any) -> pd.DataFrame:
    """See `Fit.residuals`."""
    fit.require_rows("Each row's residual")
    family, response = fit.structure.family, fit.response
    eta, *logs = _arguments(fit)
    mean, values = valid_mean(family, eta), [np.exp(log) for log in logs]
    sizes: dict[str, Any] = {"weights": response.weights, "trials": response.trials}
    below = family.cdf(response.observed, mean, *values, **sizes)
    if family.discrete:
        before = family.cdf(response.observed - 1, mean, *values, **sizes)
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
    name = next(key for key, terms in structure.terms.items() if any(t is term for t in terms))
    if name == "mu":
        residuals = on_link_scale(structure.family.link, fit.response.y, _arguments(fit)[0])
    else:
        residuals = working(fit)[name][0]
    effect = Linear(fit.ensemble, (term,), table, centred=True).mean()
    rows = NewRows.read(structure, table, None, ())
    values = np.column_stack([effect, effect + residuals])
    return rows.frame(values, ["effect", "partial_residual"], table.sources(*term.inputs))


@np.errstate(all="ignore")
def on_link_scale(link: Link, y: Floats, eta: Floats) -> Floats:
    """(y − μ) dη/dμ."""
    mean = link.inverse(Jet.variable(eta, 0, 1))
    residual = y - mean.derivative()
    return np.where(residual == 0, 0.0, residual / mean.derivative(0))  # the slope can underflow


def working(fit: Fitted) -> dict[str, tuple[Floats, Floats]]:
    """Each predictor's (n,) working residuals and weights."""
    family, found = fit.structure.family, {}
    jet = family.expand(fit.response, _arguments(fit), 2)
    for d, name in enumerate(["mu", *(parameter.name for parameter in family.parameters)]):
        if name in fit.structure.terms:
            found[name] = working_values(jet.derivative(d), -jet.derivative(d, d), of_mean=d == 0)
    return found


def _arguments(fit: Fitted) -> list[Any]:
    """The posterior means of η and of the logs of the family's parameters: (n,), or one number."""
    model = at_training(fit.ensemble, fit.observations, fit.response)
    found: dict[str, Any] = {name: logs.mean() for name, logs in model.shared_logs.items()}
    found |= {name: linear.mean() for name, linear in model.predictors.items()}
    return [found["mu"], *(found[parameter.name] for parameter in model.family.parameters)]
