"""Two predictions compared, row by row or on average."""

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from gampymc.arrays import Floats
from gampymc.data.source import open_source
from gampymc.errors import GAMError, unknown
from gampymc.results.combination import Combination
from gampymc.results.draws.link_bands import band_of
from gampymc.results.draws.robust import robust_band
from gampymc.results.fitted import Fitted
from gampymc.results.grid import interleave
from gampymc.results.hazards import baseline_terms
from gampymc.results.request import COLUMNS, Labels, NewRows, at_data, listed, tails


def contrast(
    fit: Fitted,
    data: tuple[Any, Any],
    kind: str,
    exclude: Labels,
    ci_prob: float,
    average: bool,
    random_seed: Any,
) -> pd.DataFrame:
    """See `Fit.contrast`."""
    if kind not in (kinds := ("difference", "ratio", "link")):
        raise unknown("kind", kind, kinds)
    needs = "link" if kind == "link" else "mean"
    if (time := fit.structure.family.time) and kind != "difference":
        exclude = _with_baseline(fit, time, data, exclude)
    (model, a), (_, b) = (
        at_data(fit, each, needs, exclude, None, random_seed, trend=True) for each in data
    )
    a, b = _paired(a, b)
    pairs = Combination(model.moved(interleave([a.table, b.table])), needs, (1.0, -1.0))
    if not average:
        band = _ratios(pairs, tails(ci_prob)) if kind == "ratio" else pairs.band(tails(ci_prob))
        return a.band(band, ci_prob)
    if not len(pairs):
        raise GAMError("No row is complete in both data_a and data_b, so there is no average.")
    frame = pd.DataFrame(_average(pairs, kind, tails(ci_prob)), columns=list(COLUMNS))
    frame.attrs["ci_prob"] = ci_prob
    return frame


def _with_baseline(fit: Fitted, time: str, data: tuple[Any, Any], exclude: Labels) -> Labels:
    """`exclude` and the baseline hazard, which cancels unless the data give times of their own."""
    if any(each is None or time in open_source(each).names for each in data):
        return exclude
    return [*listed(exclude), *baseline_terms(fit)]


def _ratios(pairs: Combination, probabilities: Floats) -> Floats:
    family = pairs.model.family
    if family.link.name == "log" and family.link_gives_mean:
        return band_of(replace(pairs.model.mu, stencil=pairs.stencil), family.link, probabilities)

    def band(_: slice, both: Floats) -> Floats:
        return robust_band(both[:, 0] / both[:, 1], probabilities, signed=True)

    return np.concatenate(list(pairs.map_parts(band)))


@np.errstate(all="ignore")
def _average(pairs: Combination, kind: str, probabilities: Floats) -> Floats:
    """The band (1, 2 + q) of the difference or the ratio of the two sides' averages."""
    if pairs.linear is not None and kind != "ratio":
        total = reduce(np.add, pairs.linear.map(lambda block: block.total()))
        return pairs.summarise(total[None] / len(pairs), probabilities)
    a, b = reduce(np.add, pairs.map_parts(lambda _, both: both.sum(axis=0)))[:, None] / len(pairs)
    if kind == "ratio":
        return robust_band(a / b, probabilities, signed=True)
    return pairs.summarise(a - b, probabilities)


def _paired(a: NewRows, b: NewRows) -> tuple[NewRows, NewRows]:
    """The rows that are complete on both sides. A single row is paired with each of the other's."""

    def repeated(one: NewRows, other: NewRows) -> NewRows:
        if len(one.complete) != 1 or len(other.complete) == 1:
            return one
        complete = np.repeat(one.complete, len(other.complete))
        return NewRows(one.table.take(np.zeros(complete.sum(), int)), complete, other.index)

    a, b = repeated(a, b), repeated(b, a)
    if len(a.complete) != len(b.complete):
        raise GAMError(
            f"data_a has {len(a.complete)} rows and data_b has {len(b.complete)}. "
            "Give both the same number, or give one of them a single row."
        )
    return a.only(b.complete), b.only(a.complete)
