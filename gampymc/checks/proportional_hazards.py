"""Whether each term of a cox model has the same effect at all times."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from gampymc.arrays import Floats, Integers
from gampymc.results.draws.linear_predictor import LinearPredictor
from gampymc.results.draws.predictive import Predictive
from gampymc.results.fitted import Fitted

_LEVEL = 0.01  # shared among the terms
_LEAST_CHANGE = 0.1  # in the log hazard, for one sd of a term


def proportional_hazards(
    episodes: Fitted, stretches: Integers, time: str
) -> tuple[pd.DataFrame, list[str]]:
    """A row for each term whose columns have no effect that varies, and a sentence for each fault.

    It is the score test of Grambsch and Therneau (1994), for a multiple of the fitted term that is
    linear in the share of the events that have passed. The `value` is the change in that multiple
    from the first event to the last, times the term's sd.
    """
    structure, table, response = episodes.structure, episodes.observations.table, episodes.response
    events, eta = response.weights * response.y, Predictive.at(episodes.ensemble, table).mu.mean()
    expected = events - structure.family.expand(response, [eta], 1).derivative(0)
    masses = np.bincount(stretches, events)
    passed = ((masses.cumsum() - masses / 2) / masses.sum())[stretches]
    read = {label: set(table.sources(*term.inputs)) for label, term in structure.by_label.items()}
    varying = {name for names in read.values() if time in names for name in names}
    terms = [t for t in structure.terms["mu"] if t.kind != "group" and read[t.label] - varying]
    rows, problems = {}, []
    for term in terms:
        effect = LinearPredictor(episodes.ensemble, (term,), table).mean()
        value, p = _trend(effect, passed, stretches, events, expected)
        failed = p < _LEVEL / len(terms) and abs(value) > _LEAST_CHANGE
        rows[f"proportional {term.label}"] = value, 0.0, p, "failed" if failed else "passed", time
        if failed:
            problems.append(
                f"The hazards are not proportional: the effect of {term.label} "
                f"{'grows' if value > 0 else 'fades'} with {time} (p = {p:.1g}). Let it vary, as "
                f"in s({time}, by={min(read[term.label])})."
            )
    columns = ["value", "expected", "p", "test", "where"]
    return pd.DataFrame(list(rows.values()), list(rows), columns), problems


@np.errstate(all="ignore")
def _trend(
    effect: Floats, passed: Floats, stretches: Integers, events: Floats, expected: Floats
) -> tuple[float, float]:
    """The size of the trend, and its p-value, with the baseline and a constant multiple free."""
    means = np.bincount(stretches, expected * effect) / np.bincount(stretches, expected)
    effect = effect - means[stretches]
    squares = expected * effect**2
    trend = effect * (passed - squares @ passed / squares.sum())
    score, information = trend @ (events - expected), expected @ trend**2
    sd = np.sqrt(squares.sum() / expected.sum())
    return score / information * sd, chdtrc(1, score**2 / information)
