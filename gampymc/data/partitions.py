"""Training data in a Dask DataFrame: a first pass that takes a census, and then any other."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd

from gampymc.arrays import Floats
from gampymc.data.expression import ArrayMapper, x
from gampymc.data.observations import Observations, Outcome, Screened
from gampymc.data.parts import Merge, Partitioned
from gampymc.data.representative_rows import Inputs, joined, witnesses
from gampymc.data.source import Source
from gampymc.errors import GAMError
from gampymc.parallel import one_core

SAMPLE_ROWS = 10_000
"""How many rows are kept at random, beside the witnesses, for plots and typical values."""

MOST_WITNESSES = 500_000

_FAN_IN = 8


def observe_partitions(
    frame: Any,
    groups: Sequence[Inputs],
    factors: Collection[ArrayMapper],
    outcome: Outcome | None,
    y: Any,
    weights: Any,
) -> Partitioned[Observations]:
    """`observe` for a Dask DataFrame. `groups` and `factors` are as for `witnesses`."""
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
        return Screened.read(source, inputs, outcome, y, weights)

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
    census = _pass(
        partitions,
        lambda partition, number: _Census.of(read(partition), number).thinned(groups, factors),
        lambda first, second: first.then(second).thinned(groups, factors),
    )
    sample = census.kept.checked(census.n_rows)
    levels = getattr(sample.response, "categories", None)

    def run(function: Callable[[Observations], Any], merge: Merge[Any]) -> Any:
        def visit(partition: pd.DataFrame, _: int) -> Any:
            screened = read(partition)
            return function(screened.observations(levels)) if len(screened.table) else None

        return _pass(partitions, visit, merge)

    return Partitioned(sample, census.n_rows, run)


@dataclass(frozen=True, eq=False)
class _Census:
    """Some of the `n_rows` complete rows of consecutive partitions, each with a random `draw`."""

    kept: Screened
    draw: Floats
    n_rows: int

    @classmethod
    def of(cls, rows: Screened, seed: int) -> "_Census":
        return cls(rows, np.random.default_rng(seed).random(len(rows.table)), len(rows.table))

    def then(self, later: "_Census") -> "_Census":
        a, b = self.kept, later.kept
        shifted = [replace(table, rows=table.rows + a.n_given) for table in b.tables]
        tables = shifted if not self.n_rows else a.tables
        if self.n_rows and later.n_rows:
            tables = list(map(joined, a.tables, shifted))
        dropped = dict(Counter(a.dropped) + Counter(b.dropped))
        kept = Screened(
            tables, a.outcome, dropped, a.n_dropped + b.n_dropped, a.n_given + b.n_given
        )
        return _Census(kept, np.concatenate([self.draw, later.draw]), self.n_rows + later.n_rows)

    def thinned(self, groups: Sequence[Inputs], factors: Collection[ArrayMapper]) -> "_Census":
        """Only the witnesses, and the rows with the lowest draws."""
        if len(self.draw) <= SAMPLE_ROWS:
            return self
        (table, left, weighing), outcome = self.kept.tables, self.kept.outcome
        sides = [(each,) for each in outcome.inputs]
        found = [
            np.argpartition(self.draw, SAMPLE_ROWS)[:SAMPLE_ROWS],
            *witnesses(table, groups, factors),
            *witnesses(left, sides, () if outcome.event is None else [outcome.value]),
            *witnesses(weighing, [(x,)] if weighing.columns else [], ()),
        ]
        rows = np.unique(np.concatenate(found))
        if len(rows) > MOST_WITNESSES:
            raise GAMError(
                f"The factors have too many levels for a Dask DataFrame: showing each takes over "
                f"{MOST_WITNESSES:,} rows. Merge levels, or leave out a column of identifiers."
            )
        kept = replace(self.kept, tables=[each.take(rows) for each in self.kept.tables])
        return _Census(kept, self.draw[rows], self.n_rows)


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
