"""The points at which a term is drawn: over the training data, or within limits that are given."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gampymc.arrays import Floats, Integers
from gampymc.data.column import Column, read_column
from gampymc.data.expression import ArrayMapper, x
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula.term import Term
from gampymc.results.grid import lattice, with_values

_SURFACE_POINTS = 60  # along each side
_CURVE_POINTS, _POINTS_WITHIN_LIMITS, _MOST_CURVE_POINTS = 200, 300, 2_000
_ALL_POINTS, _FEWEST_POINTS = 20_000, 30  # for the curves of all the levels, and for each
_MOST_POINTS = 250_000
_SLICES = (0.1, 0.5, 0.9)  # the quantiles at which a third axis is held


@dataclass(frozen=True, eq=False)
class PanelAxis:
    """A covariate at a `PlotGrid`, in its shape, and at some rows: as numbers or as dates."""

    name: str
    grid: NDArray[Any]
    seen: NDArray[Any]
    log: bool = False


@dataclass(frozen=True, eq=False)
class PlotGrid:
    """The points of one panel, for each of L levels.

    Attributes
    ----------
    shape : (L,), (L, m) or (1, m, m)
    inputs
        What is drawn along the axes: one column for each dimension after the first.
    logs
        The columns that are drawn on a log axis.
    """

    table: Table
    shape: tuple[int, ...]
    inputs: tuple[ArrayMapper, ...] = ()
    logs: Collection[str] = ()

    def title(self, label: str, inputs: Sequence[ArrayMapper]) -> str:
        """The label, and the value of each column of `inputs` that the grid holds fixed."""
        varied, first = self.table.sources(*self.inputs), self.table.take(slice(1))
        held = [name for name in first.sources(*inputs) if name not in varied]
        return ", ".join([label, *(f"{name} = {_text(first.columns[name])}" for name in held)])

    def axes(self, seen: Table) -> tuple[PanelAxis, ...]:
        """The `inputs`, on the grid and at some rows. One that is a column takes its name."""
        axes = []
        for mapper in self.inputs:
            name, grid, at = str(mapper), *(t.numbers(mapper).ravel() for t in (self.table, seen))
            for source in self.table.sources(mapper):
                if np.array_equal((column := self.table.columns[source]).values, grid):
                    name, grid, at = source, _shown(column, grid), _shown(column, at)
                    break
            axes.append(PanelAxis(name, grid.reshape(self.shape), at, name in self.logs))
        return tuple(axes)


def curve_grid(training: Table, levels: Table, codes: Integers, name: str, term: Term) -> PlotGrid:
    """A curve for each row of `levels`, over the range of the training rows that have its code.

    Half the points are evenly spaced, and half follow the data, as the term's basis functions do.
    """
    count = int(np.clip(_ALL_POINTS // len(levels), _FEWEST_POINTS, _CURVE_POINTS))
    if len(levels) == 1:
        count = max(count, min(8 * term.basis.size, _MOST_CURVE_POINTS))
    steps = np.linspace(0, 1, count // 2)
    groups = pd.Series(training.columns[name].values, dtype=float).groupby(codes)
    dense = groups.quantile(steps).to_numpy().reshape(len(levels), -1)
    logs = _logged(training, term)
    even = (np.geomspace if name in logs else np.linspace)(dense[:, 0], dense[:, -1], len(steps))
    points = np.sort(np.hstack([dense, even.T]))
    repeated = levels.take(np.arange(len(levels)).repeat(points.shape[1]))
    table = with_values(repeated, {name: points.ravel()}, training)
    return PlotGrid(table, points.shape, (x[name],), logs)


def surface_grids(
    training: Table, level: Table, names: Sequence[str], term: Term
) -> list[PlotGrid]:
    """A surface at the one row of `level`, for each of a few values of any third axis."""
    values = {name: training.columns[name].values for name in names}
    logs = _logged(training, term)
    sides = {
        k: (np.geomspace if k in logs else np.linspace)(
            values[k].min(), values[k].max(), _SURFACE_POINTS
        )
        for k in names[:2]
    }
    held: list[dict[str, Any]] = [{}]
    if len(names) > 2:
        medians = {name: [np.median(values[name])] for name in names[3:]}
        thirds = np.quantile(values[names[2]], _SLICES, method="nearest")
        held = [{names[2]: [value], **medians} for value in np.unique(thirds)]
    shape, inputs = (1, _SURFACE_POINTS, _SURFACE_POINTS), (x[names[0]], x[names[1]])
    return [PlotGrid(_mesh(level, sides | each), shape, inputs, logs) for each in held]


def _logged(training: Table, term: Term) -> set[str]:
    """The positive columns whose logs the term reads, as in log(dose) or log10(dose / 50)."""
    logs = (each.input for each in term.covariates if each.input.op in ("log", "log2", "log10"))
    columns = {name: training.columns[name] for name in training.sources(*logs)}
    return {k for k, own in columns.items() if own.kind == "number" and own.values.min() > 0}


def read_limits(limits: Any, like: Table | None = None) -> Table:
    """Two rows, the low and the high ends, laid out as the table `like` is."""
    if isinstance(limits, Mapping):
        pairs = dict(limits)
        like = like or Table({}, np.arange(2), tuple(limits))
    else:
        listed = list(limits) if np.iterable(limits) else [limits]
        flat = not (listed and all(map(np.iterable, listed)))
        like = like or Table.read(np.zeros(2 if flat else (2, len(listed))))
        used = [name for name in like.names if name in like.columns]
        names = like.names if len(listed) == len(like.names) else used
        if not flat and len(listed) != len(names):
            raise GAMError(
                f"grid_limits has {len(listed)} pairs, but the columns are {list(like.names)}. "
                "Give one [low, high] a column, or a dict of them by name."
            )
        pairs = dict.fromkeys(used, listed) if flat else dict(zip(names, listed, strict=True))
    columns = {name: read_column(name, pair) for name, pair in pairs.items()}
    for name, column in columns.items():
        ends = column.values
        if column.is_factor or len(ends) != 2 or not -np.inf < ends[0] < ends[1] < np.inf:
            raise GAMError(
                f"grid_limits has {pairs[name]!r:.80} for {name}. "
                "Give [low, high], as increasing numbers or dates."
            )
    return replace(like, columns=columns, rows=np.arange(2))


def grids_within(
    limits: Table, input_maps: Any, inputs: Sequence[Sequence[ArrayMapper]], points: int | None
) -> list[PlotGrid]:
    """For each term, of these `inputs`, a grid over what its mapper reads. The rest is midway."""
    maps = list(input_maps) if isinstance(input_maps, list | tuple) else [input_maps]
    if len(maps) != len(inputs) or not all(map(callable, maps)):
        raise GAMError(
            f"input_maps is {input_maps!r:.120}, but there are {len(inputs)} term(s). "
            "Give a list with one mapper for each, such as x or x[:, 0]."
        )
    maps = [each if isinstance(each, ArrayMapper) else ArrayMapper(each) for each in maps]
    for name in limits.sources(*maps, *(each for own in inputs for each in own)):
        if name not in limits.columns:
            raise GAMError(f"grid_limits has no pair for {name!r}. Give it [low, high].")
    return [_grid_within(limits, mapper, points) for mapper in maps]


def _grid_within(limits: Table, mapper: ArrayMapper, points: int | None) -> PlotGrid:
    names, width = limits.sources(mapper), _matrix(limits, mapper).shape[1]
    if width > 2 or len(names) not in (width, 2):
        raise GAMError(
            f"The input map {mapper} makes {width} column(s) out of {len(names)}. Give one that "
            "makes one column, such as x[:, 0], or two out of two, such as x[:, 0:2]."
        )
    if points is None:
        points = _POINTS_WITHIN_LIMITS if len(names) == 1 else _SURFACE_POINTS
    most = round(_MOST_POINTS ** (1 / len(names)))
    if not isinstance(points, int | np.integer) or not 2 <= points <= most:
        raise GAMError(f"gridsize is {points!r}. Give a whole number from 2 to {most:,}.")
    ends = {name: column.values.astype(float) for name, column in limits.columns.items()}
    sides = {name: np.linspace(ends[name][0], ends[name][1], points) for name in names}
    midway = {name: pair.mean(keepdims=True) for name, pair in ends.items() if name not in sides}
    table = _mesh(limits, sides | midway)
    if width == 2:
        return PlotGrid(table, (1, points, points), (mapper[:, 0], mapper[:, 1]))
    if len(names) == 2:
        table = table.take(np.argsort(_matrix(table, mapper)[:, 0]))
    return PlotGrid(table, (1, len(table)), (mapper,))


def _mesh(table: Table, axes: Mapping[str, Floats]) -> Table:
    """The `lattice` at the table's first row. The first axis varies fastest, as Matplotlib's x."""
    return lattice(table, np.zeros(1, int), dict(reversed(list(axes.items()))))


def _matrix(table: Table, mapper: ArrayMapper) -> Floats:
    return table.numbers(mapper).reshape(len(table), -1)


def _shown(like: Column, values: Floats) -> NDArray[Any]:
    return replace(like, values=values).to_numpy() if like.kind == "date" else values


def _text(column: Column) -> str:
    date = column.kind == "date"
    return str(column.to_numpy()[0].astype("datetime64[D]")) if date else f"{column.values[0]:.4g}"
