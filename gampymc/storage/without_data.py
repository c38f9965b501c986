"""A fit with no training rows, for a file that others may read."""

from dataclasses import replace

import numpy as np

from gampymc.data.column import Column
from gampymc.results.fitted import Fitted
from gampymc.results.summary import from_rows
from gampymc.results.term_sizes import effect_rms

_STEPS = 16


def without_data[F: Fitted](fit: F) -> F:
    """The fit with no response, and a made-up table that new data can be compared with.

    Each column of that table keeps its kind, and its levels or its range.
    """
    seen, none = fit.observations, slice(0)
    spans = {name: _span(column) for name, column in seen.table.columns.items()}
    size = max(map(len, spans.values()), default=1)
    columns = {
        name: replace(column, values=spans[name][np.arange(size) * len(spans[name]) // size])
        for name, column in seen.table.columns.items()
    }
    observations = replace(
        seen,
        table=replace(seen.table, columns=columns, rows=np.arange(size)),
        response=seen.response[none],
        trials=None,
        censoring=None,
        untransformed=None,
        weights=seen.weights[none],
    )
    sizes, explained = from_rows(fit)
    return replace(
        fit,
        observations=observations,
        response=fit.response.take(none),
        total_rows=fit.n_rows,
        rms=fit.rms or effect_rms(fit, fit.structure.by_label.values(), seen.table),
        has_data=False,
        sizes=sizes,
        explained=explained,
    )


def _span(column: Column) -> np.ndarray:
    """Every level, or else even steps from the lowest value to the highest."""
    values = column.values
    if column.is_factor or column.kind == "boolean":
        return np.unique(values)
    steps = np.linspace(float(values.min()), float(values.max()), _STEPS)
    steps = np.rint(steps) if (values == np.rint(values)).all() else steps
    return np.multiply.outer(steps, np.ones(values.shape[1:]))
