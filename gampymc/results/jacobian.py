"""The Jacobian of a transformed response, which puts its densities on the data's own scale."""

from dataclasses import replace

import numpy as np

from gampymc.arrays import Floats
from gampymc.data.expression import ArrayMapper
from gampymc.data.observations import Observations
from gampymc.data.table import Table
from gampymc.errors import warn
from gampymc.families import Response
from gampymc.latent.structure import Structure

_SHRINK, _MOST_STEPS = 16.0, 40
_AGREEMENT = 1e-5


def log_jacobian(structure: Structure, seen: Observations, response: Response) -> Floats:
    """What to add to each row's log-likelihood, (n,): log |dz/dy|, where y is z's first column.

    A probability needs none: that of a discrete response, or of a censored row.
    """
    outcome, out = structure.specification.outcome, np.zeros(len(response))
    if outcome is None or not outcome.transformed or response.discrete:
        return out
    known, name = response.censoring, outcome.value.columns[0]
    dense = np.ones(len(response), bool) if known is None else known.exact
    if seen.untransformed is None:
        fault = "this fit was saved without the values that give its Jacobian. Fit it again"
    else:
        slopes = _slopes(seen.untransformed.take(dense), outcome.value, name)
        if (slopes > 0).all() or (slopes < 0).all():
            out[dense] = np.log(np.abs(slopes))
            return out if structure.family.precision_weights else out * response.repeats
        fault = "that has no finite slope of one sign at every row, and so no Jacobian"
    warn(
        f"These log densities are of {outcome.value}, and cannot be compared with those of a model "
        f"of {name!r}: {fault}."
    )
    return out


@np.errstate(all="ignore")
def _slopes(table: Table, value: ArrayMapper, name: str) -> Floats:
    """Central differences, each shortened until it settles; NaN where it never does."""
    column = table.columns[name]
    y, slopes = column.values.astype(float), np.full(len(table), np.nan)
    rows, last = np.arange(len(y)), slopes.copy()
    step = np.abs(y[np.isfinite(y)]).max(initial=0) / _SHRINK**2

    def at(values: Floats) -> Floats:
        moved = table.take(rows)
        columns = moved.columns | {name: replace(column, values=values)}
        return replace(moved, columns=columns).unbounded(value)

    for _ in range(_MOST_STEPS):
        above, below = y[rows] + step, y[rows] - step
        found = (at(above) - at(below)) / (above - below)
        settled = np.abs(found - last) < _AGREEMENT * np.abs(found)
        slopes[rows[settled]] = found[settled]
        rows, last, step = rows[~settled], found[~settled], step / _SHRINK
    return slopes
