"""New rows together with their responses, read so that those mean what they meant in training."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gampymc.data.observations import Observations, Screened
from gampymc.data.source import open_source
from gampymc.errors import GAMError, unknown
from gampymc.families import Response
from gampymc.families.censored import read_response
from gampymc.results.fitted import Fitted
from gampymc.results.request import NewRows, Selection, require_weights


def observed_rows(fit: Fitted, data: Any, y: Any, weights: Any) -> tuple[Response, NewRows]:
    """The response and the covariates, at the rows of `data` that are complete and have weight."""
    structure, seen = fit.structure, _read_responses(fit, data, y, weights)
    inputs = Selection.of(structure, "observation").inputs
    rows = NewRows.read(structure, fit.observations.table, data, inputs)
    if len(seen) and seen.rows[-1] >= len(rows.complete):
        raise GAMError(f"The data have {len(rows.complete)} rows, and y has more. Give one a row.")
    response = read_response(structure.family, seen, seen.response_name)
    response = response.take(rows.complete[seen.rows])
    return response, rows.only(np.isin(np.arange(len(rows.complete)), seen.rows))


def _read_responses(fit: Fitted, data: Any, y: Any, weights: Any) -> Observations:
    """The responses and weights of the rows that have them. Categories are those of training."""
    require_weights(fit, weights)
    outcome = fit.structure.specification.outcome
    screened = Screened.read(open_source(data), (), outcome, y, weights)
    known = fit.observations.response
    if fit.structure.family.levels or not isinstance(known, pd.Categorical):
        return screened.observations()
    for level in screened.tables[1].factor(screened.outcome.value).categories:
        if level not in known.categories:
            raise unknown(f"level of {screened.outcome.name}:", level, known.categories)
    return replace(screened.observations(known.categories), labels=None)
