"""Tables made from the training rows: grids, shifted copies, and several tables dealt together."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gampymc.arrays import Floats, Integers
from gampymc.bases.markov import Times
from gampymc.data.column import Column
from gampymc.data.expression import x
from gampymc.data.parts import Parts
from gampymc.data.spelling import spelled
from gampymc.data.table import Table
from gampymc.errors import GAMError, unknown
from gampymc.formula.term import Covariate, Term
from gampymc.results.fitted import Fitted

POINTS = {1: 200, 2: 50, 3: 15, 4: 8}
"""The points along each axis of a grid, by the number of numeric axes."""

MOST_GRID_ROWS = 5_000_000


def term_grid(training: Table, terms: Sequence[Term], without: Iterable[str] = ()) -> Table:
    """A grid over the columns that the terms read, with a numeric `by` held at 1."""
    covariates = [each for term in terms for each in term.covariates]
    names = [n for n in training.sources(*(c.input for c in covariates)) if n not in without]
    ones = [
        name
        for name in names
        if all(
            c.role == "by" and c.levels is None and _is_column(training, c, name)
            for c in _reading(training, covariates, name)
        )
    ]
    table = column_grid(training, covariates, [name for name in names if name not in ones])
    return with_values(table, {name: np.ones(len(table)) for name in ones}, training)


def column_grid(training: Table, covariates: Sequence[Covariate], names: Sequence[str]) -> Table:
    """The named columns: each combination of levels that occurs, by a lattice of the numbers.

    The last numeric column varies fastest.
    """
    for name in names:
        if name not in training.columns:
            raise unknown("column", name, training.columns)
        if name not in training.plain:
            raise GAMError(f"Column {name!r} is 2-D, so it has no grid. See its term's effect().")
    factors = [name for name in names if _has_levels(training, covariates, name)]
    numbers = [name for name in names if name not in factors]
    if len(numbers) > max(POINTS):
        raise GAMError(
            f"A grid over {', '.join(numbers)} would have {len(numbers)} axes, and the limit is "
            f"{max(POINTS)}. Give the points that you want instead."
        )
    firsts = np.zeros(1, int)
    if len(names) == 1:
        training = every_level(training, covariates, names[0])
    if factors:
        codes = pd.DataFrame({name: training.columns[name].values for name in factors})
        firsts = codes.drop_duplicates().sort_values(factors).index.to_numpy()
    axes = {name: _axis(training, covariates, name, POINTS[len(numbers)]) for name in numbers}
    columns = {name: training.columns[name] for name in (*factors, *numbers)}
    return lattice(replace(training, columns=columns), firsts, axes)


def every_level(training: Table, covariates: Sequence[Covariate], name: str) -> Table:
    """The table, or else that column at each of its levels if some have no rows, as on a map."""
    column = training.columns[name]
    for each in _reading(training, covariates, name):
        levels = each.levels if _is_column(training, each, name) else None
        if levels and len(levels) > len(training.factor(each.input).categories):
            rows = np.arange(len(levels))
            if column.is_factor:
                column = replace(column, values=rows, levels=levels)
            else:
                column = replace(column, values=np.array(levels, float))
            return replace(training, columns={name: column}, rows=rows)
    return training


def lattice(table: Table, rows: Integers, axes: Mapping[str, Floats]) -> Table:
    """Each of these rows at every combination of the `axes`' values. The last varies fastest."""
    _check_size([len(rows), *map(len, axes.values())])
    mesh: list[Any] = [each.ravel() for each in np.meshgrid(rows, *axes.values(), indexing="ij")]
    repeated, *values = mesh
    base = replace(table.take(repeated), rows=np.arange(len(repeated)))
    return with_values(base, dict(zip(axes, values, strict=True)), table)


def prediction_grid(
    fit: Fitted, over: str | Sequence[str], at: Mapping[str, Any], weights: Any
) -> pd.DataFrame:
    """A grid over some columns, for each combination of the values `at`, with typical values."""
    training, trials = fit.observations.table, fit.structure.specification.trials
    if not isinstance(at, Mapping):
        raise GAMError(f"at is {at!r}. Give a dict from column names to values.")
    known = [*training.columns, *(() if trials is None else trials.columns)]
    at = {spelled(name, known): values for name, values in at.items()}
    for name in at:
        if name not in known and not (isinstance(weights, str) and name == weights):
            raise unknown("column", name, known)
    names = [spelled(name, known) for name in ([over] if isinstance(over, str) else over)]
    covariates = [each for term in fit.structure.by_label.values() for each in term.covariates]
    grid = column_grid(training, covariates, [name for name in names if name not in at])
    given = [pd.DataFrame({k: v if pd.api.types.is_list_like(v) else [v]}) for k, v in at.items()]
    _check_size([len(grid), *map(len, given)])
    frame = grid.to_frame()
    for values in reversed(given):
        frame = values.merge(frame, how="cross")
    for name, typical in fit.typical().to_frame().items():
        if name not in frame:
            frame[name] = typical.repeat(len(frame)).array
    return frame[list(dict.fromkeys([*names, *at, *frame]))]


def typical_row(rows: Parts[Table]) -> Table:
    """`Table.typical` of rows in parts, from one pass. A median is the sample's next value."""
    sample = rows.sample
    distinct = {
        name: pd.Index(column.levels if column.is_factor else np.unique(column.values))
        for name, column in sample.columns.items()
    }

    def counts(column: Column, known: pd.Index) -> Integers:
        if column.is_factor:
            places = known.get_indexer(pd.Index(column.levels))[column.values]
        else:
            places = known.searchsorted(column.values)
        return np.bincount(places, minlength=len(known))

    totals = rows.fold(lambda part: tuple(counts(part.columns[k], v) for k, v in distinct.items()))
    columns = {}
    for (name, column), total in zip(sample.columns.items(), totals, strict=True):
        median = distinct[name][np.argmax(2 * total.cumsum() >= rows.n_rows)]
        value = total.argmax() if column.is_factor else median
        columns[name] = replace(column, values=np.array([value], column.values.dtype))
    return replace(sample, columns=columns, rows=np.arange(1))


def _check_size(lengths: Sequence[int]) -> None:
    if np.prod(lengths, dtype=float) > MOST_GRID_ROWS:
        raise GAMError(
            f"A grid of {' × '.join(map(str, lengths))} points is past the limit of "
            f"{MOST_GRID_ROWS:,}. Give the points that you want instead."
        )


def with_values(table: Table, values: Mapping[str, Floats], like: Table) -> Table:
    """The table with these numeric columns, each of the kind that it has in `like`."""
    columns = {name: replace(like.columns[name], values=each) for name, each in values.items()}
    return replace(table, columns=table.columns | columns)


def held_at(table: Table, source: Table, names: Iterable[str], row: Any = 0) -> Table:
    """The table with these columns at the values that they have in one `row` of the `source`."""
    columns = {name: source.columns[name].take(np.full(len(table), row)) for name in names}
    return replace(table, columns=table.columns | columns)


def interleave(tables: Sequence[Table]) -> Table:
    """Row i of each table in turn, then row i + 1, from tables with the same columns and length."""
    columns = {}
    for name, first in tables[0].columns.items():
        parts, levels = [table.columns[name].values for table in tables], first.levels
        if first.is_factor:
            levels = tuple(dict.fromkeys(v for t in tables for v in t.columns[name].levels))
            place = {level: i for i, level in enumerate(levels)}
            parts = [
                np.array([place[level] for level in table.columns[name].levels], int)[codes]
                for table, codes in zip(tables, parts, strict=True)
            ]
        dealt = np.stack(parts, axis=1).reshape(-1, *first.values.shape[1:])
        columns[name] = replace(first, values=dealt, levels=levels)
    rows = np.column_stack([table.rows for table in tables]).ravel()
    return replace(tables[0], columns=columns, rows=rows)


def is_rough(term: Term) -> bool:
    """Whether it is an autoregression, whose paths have no derivative anywhere."""
    return isinstance(term.basis, Times)


def numeric_axes(training: Table, term: Term) -> list[str]:
    """The numeric columns that a term is a function of, apart from a `by`."""
    names = training.sources(*(each.input for each in term.covariates if each.role == "axis"))
    return [name for name in names if not _has_levels(training, term.covariates, name)]


def _reading(training: Table, covariates: Sequence[Covariate], name: str) -> list[Covariate]:
    return [each for each in covariates if name in training.sources(each.input)]


def _is_column(training: Table, covariate: Covariate, name: str) -> bool:
    """Whether a covariate is that column, untransformed."""
    node = covariate.input
    while node.op == "index":
        node = node.args[0]
    return node == x and training.sources(covariate.input) == (name,)


def _has_levels(training: Table, covariates: Sequence[Covariate], name: str) -> bool:
    column = training.columns[name]
    return (column.is_factor or column.kind == "boolean") or any(
        each.levels is not None and (each.input.op == "cross" or _is_column(training, each, name))
        for each in _reading(training, covariates, name)
    )


def _axis(training: Table, covariates: Sequence[Covariate], name: str, count: int) -> Floats:
    """Values over a column's range or a whole period, evenly spaced in a smooth's own input."""
    values = training.columns[name].values
    low, high = float(values.min()), float(values.max())
    even = np.linspace(low, high, count)
    for each in _reading(training, covariates, name):
        if _is_column(training, each, name):
            return np.linspace(low, max(high, low + (each.period or 0)), count)
        if each.levels is None and training.sources(each.input) == (name,):
            distinct, rows = np.unique(values, return_index=True)
            mapped = training.take(rows).numbers(each.input)
            mapped = mapped * np.sign(mapped[-1] - mapped[0])
            if mapped.ndim == 1 and (np.diff(mapped) > 0).all():
                even = np.interp(np.linspace(mapped[0], mapped[-1], count), mapped, distinct)
    return even
