"""Survival curves, and a cox model's hazard ratios."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gampymc.arrays import Floats
from gampymc.data.column import read_column
from gampymc.data.expression import x
from gampymc.errors import GAMError
from gampymc.families.cox import Cox
from gampymc.parallel import slices, thread_map
from gampymc.results.draws.predictive import Predictive, PredictiveBlock
from gampymc.results.draws.quadrature_rule import values_at
from gampymc.results.draws.robust import plain_band
from gampymc.results.fitted import Fitted
from gampymc.results.grid import held_at
from gampymc.results.hazards import Hazards
from gampymc.results.request import COLUMNS, Labels, NewRows, Selection, at_data, seed_of, tails
from gampymc.results.summary import coefficient_names

_DEFAULT_TIMES = 101
_POINTS = 512  # of curves, whose draws are held at once


def survival_curves(
    fit: Fitted, data: Any, times: Any, ci_prob: float, options: tuple[Labels, Any, Any]
) -> pd.DataFrame:
    """See `Fit.predict_survival`. The `options` are `exclude`, `weights` and `random_seed`."""
    if data is None:
        fit.require_rows("A prediction without data")
    if (family := fit.structure.family).levels:
        raise GAMError(f"The {family.name} family has no survival curves. Use predict().")
    times, ends = _times(fit, times), tails(ci_prob)
    curves = _of_hazards if family.time else _of_cdf
    bands, rows = curves(fit, data, times, ends, *options)
    values = rows.spread(np.concatenate([np.empty((0, len(times), len(COLUMNS))), *bands]))
    frame = pd.DataFrame(values.reshape(-1, len(COLUMNS)), columns=list(COLUMNS))
    labels = pd.RangeIndex(len(values)) if rows.index is None else rows.index.to_flat_index()
    frame.insert(0, "time", np.tile(times, len(values)))
    frame.insert(0, "row", labels.repeat(len(times)))
    frame.attrs["ci_prob"] = ci_prob
    return frame


def hazard_ratios(fit: Fitted, ci_prob: float) -> pd.DataFrame:
    """See `Fit.hazard_ratios`."""
    structure, table = fit.structure, fit.observations.table
    if not (family := structure.family).time:
        raise GAMError(
            f"The {family.name} family has no hazard ratios. Fit family='cox', or use "
            "contrast(a, b, 'ratio') for a ratio of expected times."
        )
    found: dict[str, Floats] = {}
    for label, term in structure.by_label.items():
        if term.unpenalised and set(table.sources(*term.inputs)) - {family.time}:
            logs = np.quantile(fit.ensemble.coefficients(label), [0.5, *tails(ci_prob)], axis=0)
            found |= dict(zip(coefficient_names(fit, label), np.exp(logs).T, strict=True))
    frame = pd.DataFrame(list(found.values()), list(found), ["median", "lower", "upper"])
    frame.attrs["ci_prob"] = ci_prob
    return frame


def _times(fit: Fitted, times: Any) -> Floats:
    if times is None:
        fit.require_data("The default times of predict_survival()")
        y = fit.response.y
        return np.linspace(min(0.0, y.min()), y.max(), _DEFAULT_TIMES)
    column = read_column("times", times)
    if column.kind not in ("number", "duration") or not np.isfinite(column.values).all():
        raise GAMError(f"times is {times!r:.200}. Give finite numbers in the response's unit.")
    if not len(column.values):
        raise GAMError("times is empty. Give at least one time.")
    return column.values.astype(float)


def _bands(survival: Callable[[slice], Floats], count: int, ends: Floats) -> Floats:
    """(m, T, 4), from a function that gives the draws (m, t, S) at some of the T times."""
    bands = []
    for draws in map(survival, slices(count, _POINTS)):
        bands.append(
            plain_band(draws.reshape(-1, draws.shape[2]), ends).reshape(*draws.shape[:2], 4)
        )
    return np.concatenate(bands, axis=1)


def _of_cdf(
    fit: Fitted, data: Any, times: Floats, ends: Floats, exclude: Labels, weights: Any, seed: Any
) -> tuple[list[Floats], NewRows]:
    model, rows = at_data(fit, data, "observation", exclude, weights, seed)

    def curves(at: PredictiveBlock) -> Floats:
        values = values_at(model.family, [each[:, None] for each in at.arguments()])
        cdf = partial(model.family.cdf, **at.sizes(np.s_[:, None, None]))
        return _bands(lambda some: 1 - cdf(times[some, None], *values), len(times), ends)

    return list(model.map(curves, np.clip(_POINTS // len(times), 1, 64))), rows


def _of_hazards(
    fit: Fitted, data: Any, times: Floats, ends: Floats, exclude: Labels, _: Any, seed: Any
) -> tuple[list[Floats], NewRows]:
    family, training = fit.structure.family, fit.observations.table
    assert isinstance(family, Cox)
    kept = Selection.of(fit.structure, "link", exclude)
    columns = [x[name] for name in training.sources(*kept.inputs) if name != family.time]
    rows = NewRows.read(fit.structure, training, data, columns)
    names = tuple(dict.fromkeys([*rows.table.names, family.time]))
    table = replace(held_at(rows.table, training, [family.time]), names=names)
    linear = Predictive.at(fit.ensemble, table, kept.terms, None, seed_of(seed), kept.offsets).mu
    exposures = family.time_within(0.0, times)[None]

    @np.errstate(over="ignore")
    def curves(span: slice) -> Floats:
        cumulative = Hazards.at(linear, span).cumulative
        return _bands(lambda some: np.exp(-cumulative(exposures[:, some])), len(times), ends)

    return list(thread_map(curves, linear.blocks(np.clip(_POINTS // len(times), 1, 16)))), rows
