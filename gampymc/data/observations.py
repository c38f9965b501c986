"""Training data: the inputs, the response and the weights, on the rows that have all three."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.data.censoring import Censoring, read_censored, require_both_ends
from gampymc.data.column import Column, Level, read_column
from gampymc.data.expression import ArrayMapper, x
from gampymc.data.parts import InMemory
from gampymc.data.source import Source, open_source
from gampymc.data.spelling import check_levels, spelled, tidy
from gampymc.data.table import Table
from gampymc.errors import GAMError, unknown, warn


@dataclass(frozen=True)
class Outcome:
    """The left side of a formula: what is modelled, out of how many trials, and which event.

    A censored one has the name of its `form`, such as "Surv", and the `arguments` of that call.
    """

    name: str
    value: ArrayMapper
    trials: ArrayMapper | None = None
    event: Level | None = None
    form: str | None = None
    arguments: tuple[ArrayMapper, ...] = ()

    @property
    def transformed(self) -> bool:
        """Whether the value is a function of the columns, and not one of them."""
        return self.value.op != "index"

    @property
    def inputs(self) -> list[ArrayMapper]:
        """The expressions that it reads."""
        return [*(self.arguments or [self.value]), *([] if self.trials is None else [self.trials])]


@dataclass(frozen=True, eq=False)
class Observations(InMemory):
    """The rows that a model is fitted to.

    Attributes
    ----------
    table
        The columns that the terms and offsets use.
    response : (n,)
        Floats, or a categorical for a factor.
    event
        The level that counts as 1, where the formula names one.
    trials : (n,), optional
    weights : (n,)
        Positive, and ones unless `weighted`.
    dropped : dict
        The number of missing values, by column.
    n_dropped : int
        The number of rows left out for them.
    censoring : optional
        The bounds of a censored response, which then holds some value within them.
    untransformed : optional
        The columns of which a transformed response is made.
    labels : optional
        The column of a response that is a factor, with all its declared levels and no rows. A fit
        does not keep it.
    """

    table: Table
    response: Floats | pd.Categorical
    response_name: str
    event: Level | None
    trials: Floats | None
    weights: Floats
    weighted: bool
    dropped: dict[str, int]
    n_dropped: int
    censoring: Censoring | None = None
    untransformed: Table | None = None
    labels: Column | None = None

    def __len__(self) -> int:
        return len(self.table)

    @property
    def rows(self) -> Integers:
        """Each row's position in the caller's data."""
        return self.table.rows


def observe(
    data: Any, inputs: Iterable[ArrayMapper], outcome: Outcome | None, y: Any, weights: Any
) -> Observations:
    """Read and check training data, and leave out rows that are incomplete or weigh nothing.

    `y` and `weights` are column names, or values matched to the rows by position. Given with an
    `outcome`, `y` stands for the first column that it reads.
    """
    return Screened.read(open_source(data), inputs, outcome, y, weights).checked()


@dataclass(frozen=True, eq=False)
class Screened:
    """The `n_rows` complete rows that weigh something, out of `n_given`, or a sample of them.

    Attributes
    ----------
    tables
        The columns of the inputs, those of the outcome, and that of the weights if there is one.
    priorities : (n,), optional
        A random number for each row, of which a sample keeps the lowest.
    """

    tables: Sequence[Table]
    outcome: Outcome
    dropped: dict[str, int]
    n_dropped: int
    n_given: int
    n_rows: int
    priorities: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def table(self) -> Table:
        return self.tables[0]

    @classmethod
    def read(
        cls,
        source: Source,
        inputs: Iterable[ArrayMapper],
        outcome: Outcome | None,
        y: Any,
        weights: Any,
    ) -> "Screened":
        inputs = list(inputs)
        read = inputs + (outcome.inputs if outcome else [])
        mentioned = [name for each in read for name in each.mentions]
        source = source.spelled_as(mentioned)
        y = spelled(y, source.names) if isinstance(y, str) else y
        table = Table.unchecked(source, inputs)
        outcome, left = _read_outcome(source, table, outcome, y)
        if not table.columns and source.n_rows is None:
            table = replace(table, rows=left.rows)
        _check_length(f"The response {outcome.name!r}", len(left), len(table))
        weighing = _argument(source, "weights", weights, len(table))

        tables = (table.naming(mentioned), left, weighing)
        counted = _weighing_something(outcome, left, weighing)
        if outcome.form == "interval":
            require_both_ends(left.take(counted), *outcome.arguments)
        complete, dropped = counted.copy(), {}
        for part in tables:
            for name, missing in part.missing().items():
                if count := int((missing & counted).sum()):
                    dropped[name] = count
                    complete &= ~missing
        unbounded = left if outcome.form == "interval" else None
        kept = [(t.take(complete) if t is unbounded else t.keep(complete)).copy() for t in tables]
        n_rows = len(kept[0])
        return cls(kept, outcome, dropped, int(counted.sum()) - n_rows, len(table), n_rows)

    def checked(self) -> Observations:
        """The observations, after the checks that need every level at once."""
        (table, left, weighing), outcome = self.tables, self.outcome
        columns = table.columns | left.columns | weighing.columns
        dropped = {name: self.dropped[name] for name in columns if name in self.dropped}
        counts = ", ".join(f"{count} in {name!r}" for name, count in dropped.items())
        if not self.n_rows:
            reason = f"Values are missing: {counts}." if dropped else "Every weight is zero."
            raise GAMError(
                f"No rows are left to fit. {reason}" if self.n_given else "The data have no rows."
            )
        for name, column in (table.columns | left.columns).items():
            if column.is_factor:
                check_levels(name, column.pruned().levels, column.kind == "text")
        observations = replace(self.observations(), table=table.pruned(), dropped=dropped)
        if outcome.event is not None and not np.any(observations.response):
            levels = left.factor(outcome.value).categories.tolist()
            raise unknown(f"level of {outcome.value}", outcome.event, levels)
        if dropped:
            warn(f"Left out {self.n_dropped} of {self.n_given} rows for missing values: {counts}.")
        return observations

    def observations(self, levels: pd.Index | None = None) -> Observations:
        """These rows. `levels` are those of a categorical response in all the data."""
        (table, left, weighing), outcome = self.tables, self.outcome
        response: Floats | pd.Categorical
        censoring = None
        if outcome.form is not None:
            response, censoring = read_censored(outcome.form, outcome.arguments, left)
        elif levels is None:
            response = _response(left, outcome)
        else:
            response = left.factor(outcome.value).set_categories(levels)
        labelled = isinstance(response, pd.Categorical) and left.is_factor(outcome.value)
        return Observations(
            table=table,
            response=response,
            response_name=outcome.name,
            event=outcome.event,
            trials=None if outcome.trials is None else left.numbers(outcome.trials),
            weights=_weights(weighing) if weighing.columns else np.ones(len(table)),
            weighted=bool(weighing.columns),
            dropped=self.dropped,
            n_dropped=self.n_dropped,
            censoring=censoring,
            untransformed=left if outcome.transformed else None,
            labels=_declared(_labels(left, outcome)) if labelled else None,
        )


def _weighing_something(outcome: Outcome, left: Table, weighing: Table) -> Booleans:
    """The rows that have neither a weight of zero nor no trials. Missing values may be either."""
    counted = np.ones(len(left), dtype=bool)
    for column in weighing.columns.values():
        if not column.is_factor:
            counted = column.values != 0
    if outcome.trials is not None and len(known := np.flatnonzero(left.complete() & counted)):
        seen = left.take(known)
        counted[known] = (seen.numbers(outcome.trials) != 0) | (seen.numbers(outcome.value) != 0)
    return counted


def _read_outcome(
    source: Source, table: Table, outcome: Outcome | None, y: Any
) -> tuple[Outcome, Table]:
    """The outcome, made from `y` if the formula has none, and the columns that it reads."""
    if outcome is None and y is None:
        raise GAMError("There is no response. Pass y, or name it in the formula, as in 'y ~ s(x)'.")
    label = y if isinstance(y, str) else getattr(y, "name", None)
    label = label if isinstance(label, str) and label else "y"
    outcome = outcome or Outcome(label, x[label])
    first = outcome.value.columns[0]
    in_data = first if y is None and outcome.value == x[first] else y
    if isinstance(in_data, str) and in_data in table.columns and outcome.form != "Surv":
        raise GAMError(
            f"Column {in_data!r} is both the response and an input. Remove it from the terms, or "
            "pick their columns by name, as in x['name']."
        )
    given = {} if y is None else {first: _column(source, "y", y)}
    layout = Table({}, np.arange(0), (*source.names, *given))
    columns, n_rows = source.read(n for n in layout.sources(*outcome.inputs) if n not in given)
    for column in given.values():
        if columns:
            _check_length("y", len(column.values), n_rows)
        n_rows = len(column.values)
    return outcome, replace(layout, columns=given | columns, rows=np.arange(n_rows))


def _column(source: Source, name: str, values: Any) -> Column:
    return (
        source.read([values])[0][values] if isinstance(values, str) else read_column(name, values)
    )


def _argument(source: Source, name: str, values: Any, n_rows: int) -> Table:
    """A table of the one column that an argument gives or names, or of none."""
    if values is None:
        return Table({}, np.arange(n_rows), ())
    column = _column(source, name, values)
    _check_length(name, len(column.values), n_rows)
    name = values if isinstance(values, str) else name
    return Table({name: column}, np.arange(n_rows), (name,), flat=True)


def _check_length(what: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise GAMError(
            f"{what} has {length} values, but the data have {n_rows} rows. Give one a row."
        )


def _weights(table: Table) -> Floats:
    weights = table.numbers(x)
    if (negative := weights < 0).any():
        first = negative.argmax()
        raise GAMError(
            f"Column {table.names[0]!r} is {weights[first]:g} in row {table.rows[first]}, but a "
            "weight must not be negative. A weight of zero leaves a row out."
        )
    return weights


def _response(table: Table, outcome: Outcome) -> Floats | pd.Categorical:
    if outcome.event is not None:
        factor = table.factor(outcome.value)
        event, levels = tidy(outcome.event), factor.categories.tolist()
        named = (i for i, level in enumerate(levels) if level == event or str(level) == str(event))
        return (factor.codes == next(named, -1)).astype(np.float64)
    if outcome.trials is not None or not table.is_factor(outcome.value):
        return table.numbers(outcome.value)
    column = _labels(table, outcome)
    if len(column.levels) == 2:  # The declared event holds even if only one level occurs.
        return pd.Categorical.from_codes(column.values, pd.Index(column.levels))
    return column.factor()


def _declared(column: Column) -> Column:
    """Its levels, and no rows. Text declares none, so it has only those of the rows kept."""
    return (column.pruned() if column.kind == "text" else column).take(np.arange(0))


def _labels(table: Table, outcome: Outcome) -> Column:
    (name,) = table.sources(outcome.value)
    return table.columns[name]
