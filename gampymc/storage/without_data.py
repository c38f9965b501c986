"""A fit with no training rows, for a file that others may read."""

from dataclasses import replace

import numpy as np

from gampymc.data.column import Column
from gampymc.results.fitted import Fitted
from gampymc.results.summary import from_rows

_STEPS = 16


def without_data[F: Fitted](fit: F) -> F:
    """The fit with no response, and a made-up table that new data can be compared with.

    Each column of that table keeps its kind, and its levels or its range.
    """
    table = fit.observations.table
    spans = {name: _span(column) for name, column in table.columns.items()}
    size = max(map(len, spans.values()), default=1)
    columns = {
        name: replace(column, values=spans[name][np.arange(size) * len(spans[name]) // size])
        for name, column in table.columns.items()
    }
    rms, sizes, explained = from_rows(fit)
    bare = fit.without_rows(replace(table, columns=columns, rows=np.arange(size)))
    return replace(
        bare, total_rows=fit.n_rows, has_data=False, rms=rms, sizes=sizes, explained=explained
    )


def _span(column: Column) -> np.ndarray:
    """Every level, or else even steps from the lowest value to the highest."""
    values = column.values
    if column.is_factor or column.kind == "boolean":
        return np.unique(values)
    steps = np.linspace(float(values.min()), float(values.max()), _STEPS)
    steps = np.rint(steps) if (values == np.rint(values)).all() else steps
    return np.multiply.outer(steps, np.ones(values.shape[1:]))
