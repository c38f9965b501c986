"""Predictions for a Dask DataFrame: one task a partition, run when the user asks for them."""

from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any

import pandas as pd

from gampymc.data.representative_rows import levels_only
from gampymc.data.spelling import tidy
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.parallel import one_core
from gampymc.results.fitted import Fitted
from gampymc.results.request import seed_of

type Predict = Callable[[pd.DataFrame], Any]


def lazily(predict: Predict, frame: Any, training: Table, more: Iterable[str] = ()) -> Any:
    """`predict` of each partition, with its index. An array becomes a Series called "mean".

    Only the columns of `training` and those in `more` are loaded.
    """
    from dask import delayed

    # A prediction for no rows checks the arguments at once, and gives the result's form.
    meta = _partition(frame._meta, [predict])
    if training.named and not training.flat:
        wanted = set(map(tidy, [*training.columns, *more]))
        labels = [label for label in frame.columns if tidy(str(label)) in wanted]
        frame = frame[labels or list(frame.columns[:1])]  # Without columns, Parquet loses its rows.
    return frame.map_partitions(_partition, delayed([predict], traverse=False), meta=meta)


def lazy_prediction[F: Fitted](
    fit: F, method: Callable[..., Any], frame: Any, weights: Any, random_seed: Any, **options: Any
) -> Any:
    """A method of the fit, run `lazily`. The workers get its posterior, and not its rows."""
    if pd.api.types.is_list_like(weights) or hasattr(weights, "dask"):
        raise GAMError(
            f"With a Dask DataFrame, weights must be a number or the name of a column, not a "
            f"{type(weights).__name__}. Add the column with assign, and give its name."
        )
    table = levels_only(fit.observations.table)
    light = fit if fit.structure.errors else fit.without_rows(table)  # Forecasts need residuals.
    # Every partition must draw the same effect for a new group.
    seed = random_seed if isinstance(random_seed, Integral) else seed_of(random_seed)
    options |= {"weights": weights, "random_seed": seed}
    trials = fit.structure.specification.trials
    more = [*(trials.columns if trials else ()), *([weights] if isinstance(weights, str) else ())]
    return lazily(lambda partition: method(light, partition, **options), frame, table, more)


def _partition(partition: pd.DataFrame, job: list[Predict]) -> pd.DataFrame | pd.Series:
    with one_core():
        result = job[0](partition)
    if isinstance(result, pd.DataFrame):
        return result
    if result.ndim > 1:  # a column for each category, by its position
        return pd.DataFrame(result, partition.index)
    return pd.Series(result, partition.index, name="mean")
