"""Survival curves, and a cox model's hazard ratios."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gampymc.arrays import Floats
from gampymc.data.column import read_column
from gampymc.data.expression import x
from gampymc.errors import GAMError
from gampymc.families.cox import Cox
from gampymc.parallel import slices, thread_map
from gampymc.results.fitted import Fitted
from gampymc.results.hazards import Hazards
from gampymc.results.linear_predictor import LinearPredictor
from gampymc.results.predictive import PredictiveBlock
from gampymc.results.quadrature_rule import location_at
from gampymc.results.request import COLUMNS, Labels, NewRows, Selection, at_data, seed_of, tails
from gampymc.results.robust import plain_band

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
            draws, vector = (
                fit.ensemble.coefficients(label),
                structure.vectors.get(structure.names[label]),
            )
            names = [f"{label}[{each}]" for each in vector.coordinates] if vector else [label]
            ratios = np.exp(np.quantile(draws, [0.5, *tails(ci_prob)], axis=0)).T
            found |= dict(zip(names, ratios, strict=True))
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


def _bands(survival: Floats, ends: Floats) -> Floats:
    """(m, T, 2 + q) from draws (m, T, S)."""
    return plain_band(survival.reshape(-1, survival.shape[2]), ends).reshape(*survival.shape[:2], 4)


def _of_cdf(
    fit: Fitted, data: Any, times: Floats, ends: Floats, exclude: Labels, weights: Any, seed: Any
) -> tuple[list[Floats], NewRows]:
    family = fit.structure.family
    model, rows = at_data(fit, data, "observation", exclude, weights, seed)

    def curves(at: PredictiveBlock) -> Floats:
        eta, *linked = (each[:, None] for each in at.arguments())
        values = location_at(family, eta), *family.parameter_values(linked)
        sizes = {name: size[:, None, None] for name, size in at.sizes.items()}
        some = (family.cdf(times[s, None], *values, **sizes) for s in slices(len(times), _POINTS))
        return np.concatenate([_bands(1 - below, ends) for below in some], axis=1)

    return list(model.map(curves, np.clip(_POINTS // len(times), 1, 64))), rows


def _of_hazards(
    fit: Fitted, data: Any, times: Floats, ends: Floats, exclude: Labels, _: Any, seed: Any
) -> tuple[list[Floats], NewRows]:
    family, training = fit.structure.family, fit.observations.table
    assert isinstance(family, Cox)
    kept = Selection.of(fit.structure, "link", exclude)
    columns = [x[name] for name in training.sources(*kept.inputs) if name != family.time]
    rows = NewRows.read(fit.structure, training, data, columns)
    clock = training.columns[family.time].take(np.zeros(len(rows.table), int))
    names = tuple(dict.fromkeys([*rows.table.names, family.time]))
    table = replace(rows.table, columns=rows.table.columns | {family.time: clock}, names=names)
    linear = LinearPredictor(
        fit.ensemble, kept.terms["mu"], table, kept.offsets["mu"], seed=seed_of(seed)
    )
    exposures = family.time_within(0.0, times)[None]

    @np.errstate(over="ignore")
    def curves(span: slice) -> Floats:
        hazards = Hazards.at(linear, span)
        some = (hazards.cumulative(exposures[:, s]) for s in slices(len(times), _POINTS))
        return np.concatenate([_bands(np.exp(-total), ends) for total in some], axis=1)

    spans = slices(len(table), np.clip(_POINTS // len(times), 1, 16))
    return list(thread_map(curves, spans)), rows
