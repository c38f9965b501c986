"""Training data in a Dask DataFrame: a first pass that counts and samples, and then any other."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd

from gampymc.arrays import Floats
from gampymc.data.expression import ArrayMapper, x
from gampymc.data.observations import Observations, Outcome, Screened
from gampymc.data.parts import Merge, Partitioned, append
from gampymc.data.representative_rows import Inputs, joined, representative_rows
from gampymc.data.source import Source
from gampymc.errors import GAMError
from gampymc.parallel import one_core

SAMPLE_ROWS = 10_000
"""How many rows are kept at random, beside the representative ones, for plots."""

MOST_REPRESENTATIVES = 500_000

_FAN_IN = 8


def observe_partitions(
    frame: Any,
    groups: Sequence[Inputs],
    factors: Collection[ArrayMapper],
    outcome: Outcome | None,
    y: Any,
    weights: Any,
) -> Partitioned[Observations]:
    """`observe` for a Dask DataFrame. See `representative_rows` for `groups` and `factors`."""
    for name, given in (("y", y), ("weights", weights)):
        if not isinstance(given, str | None):
            raise GAMError(
                f"With a Dask DataFrame, {name} must be the name of a column, not a "
                f"{type(given).__name__}. Add the column with assign, and give its name."
            )
    labels = frame.columns.tolist()
    names, inputs = tuple(map(str, labels)), [each for group in groups for each in group]

    def screen(fetch: Callable[[Any], Any], n_rows: int) -> Screened:
        source = Source(names, lambda j: fetch(labels[j]), n_rows)
        rows = Screened.read(source, inputs, outcome, y, weights)
        for name in rows.table.columns.keys() - rows.table.plain.keys():
            raise GAMError(f"Column {name!r} is 2-D, which needs data in memory. Call compute().")
        return rows

    def read(partition: pd.DataFrame) -> Screened:
        return screen(partition.__getitem__, len(partition))

    # Reading no rows checks the names, and finds the only columns that the workers need load.
    used: dict[Any, Floats] = {}
    screen(lambda label: used.setdefault(label, np.empty(0)), 0)
    # Dask's full optimiser would join Parquet partitions, the more the fewer columns are read.
    partitions = (
        frame[[label for label in labels if label in used]]
        .simplify()
        .to_delayed(optimize_graph=False)
    )

    def sampled(partition: pd.DataFrame, number: int) -> Screened:
        rows = read(partition)
        priorities = np.random.default_rng(number).random(rows.n_rows)
        return _thinned(replace(rows, priorities=priorities), groups, factors)

    kept = _pass(partitions, sampled, lambda a, b: _thinned(_joined(a, b), groups, factors))
    sample = kept.checked()
    levels = getattr(sample.response, "categories", None)

    def run(function: Callable[[Observations], Any], merge: Merge[Any]) -> Any:
        def visit(partition: pd.DataFrame, _: int) -> Any:
            screened = read(partition)
            return function(screened.observations(levels)) if screened.n_rows else None

        return _pass(partitions, visit, merge)

    return Partitioned(sample, kept.n_rows, run)


def _joined(a: Screened, b: Screened) -> Screened:
    """The rows of some partitions, then those of the next."""
    shifted = [replace(table, rows=table.rows + a.n_given) for table in b.tables]
    tables = a.tables if a.n_rows else shifted
    if a.n_rows and b.n_rows:
        tables = list(map(joined, a.tables, shifted))
    dropped = dict(Counter(a.dropped) + Counter(b.dropped))
    counts = a.n_dropped + b.n_dropped, a.n_given + b.n_given, a.n_rows + b.n_rows
    return Screened(tables, a.outcome, dropped, *counts, append(a.priorities, b.priorities))


def _thinned(
    rows: Screened, groups: Sequence[Inputs], factors: Collection[ArrayMapper]
) -> Screened:
    """Only the representative rows, and those with the lowest priorities."""
    if len(rows.priorities) <= SAMPLE_ROWS:
        return rows
    (table, left, weighing), outcome = rows.tables, rows.outcome
    # The ends of an interval may be infinite, which only a plain column can show.
    ends = [x[name] for name in left.columns] if outcome.form == "interval" else outcome.inputs
    sides = [(each,) for each in ends]
    found = [
        np.argpartition(rows.priorities, SAMPLE_ROWS)[:SAMPLE_ROWS],
        *representative_rows(table, groups, factors),
        *representative_rows(left, sides, () if outcome.event is None else [outcome.value]),
        *representative_rows(weighing, [(x,)] if weighing.columns else [], ()),
    ]
    kept = np.unique(np.concatenate(found))
    if len(kept) > MOST_REPRESENTATIVES:
        raise GAMError(
            f"The factors have too many levels for a Dask DataFrame: showing each takes over "
            f"{MOST_REPRESENTATIVES:,} rows. Merge levels, or leave out a column of identifiers."
        )
    return replace(
        rows, tables=[each.take(kept) for each in rows.tables], priorities=rows.priorities[kept]
    )


def _pass(partitions: list[Any], visit: Callable[[Any, int], Any], merge: Merge[Any]) -> Any:
    """Visit each partition on the active scheduler, and merge in a tree all that is not None."""
    from dask import delayed

    # As nodes of the graph, the functions travel to each worker once, and not with each task.
    job = delayed([visit, merge], traverse=False)
    level = [delayed(_visit)(job, partition, i) for i, partition in enumerate(partitions)]
    while len(level) > 1:
        level = list(map(partial(delayed(_merge), job), batched(level, _FAN_IN)))
    return level[0].compute()


def _visit(job: list[Any], partition: pd.DataFrame, number: int) -> Any:
    try:
        with one_core():
            return job[0](partition, number)
    except GAMError as error:
        raise GAMError(f"{error} (In partition {number}, whose rows count from 0.)") from None


def _merge(job: list[Any], results: Sequence[Any]) -> Any:
    found = [result for result in results if result is not None]
    return reduce(job[1], found) if found else None
