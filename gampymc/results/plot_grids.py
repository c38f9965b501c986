"""Terms over a grid that the user lays out, by limits on the input and one mapper a term."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gampymc.arrays import Floats
from gampymc.data.column import read_column
from gampymc.data.expression import ArrayMapper
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula.term import Term
from gampymc.results.fitted import Fitted
from gampymc.results.grid import with_values
from gampymc.results.panels import (
    SURFACE_POINTS,
    Axis,
    Panel,
    held_at,
    partial_residuals,
    scale_of,
    shown,
    term_band,
    thinned,
)
from gampymc.results.predictive import mean_of
from gampymc.results.request import NewRows, inputs_of, linears, per_row

_CURVE_POINTS = 300
_MOST_POINTS = 250_000


@dataclass(frozen=True, eq=False)
class Sweep:
    """The points at which one panel is drawn: a line, or a mesh of the given `shape`."""

    mapper: ArrayMapper
    table: Table
    shape: tuple[int, ...]

    def title(self, label: str, inputs: Sequence[ArrayMapper]) -> str:
        """The label, and the value of each input that the sweep does not vary."""
        varied = self.table.sources(self.mapper)
        held = [name for name in self.table.sources(*inputs) if name not in varied]
        return ", ".join([label, *held_at(self.table, held)])

    def axes(self, seen: Table) -> tuple[Axis, ...]:
        """The mapper's one or two columns, on the grid and at some rows."""
        grid, rows = (_matrix(each, self.mapper) for each in (self.table, seen))
        sources, axes = self.table.sources(self.mapper), []
        for j in range(grid.shape[1]):
            values, at = grid[:, j].reshape(1, *self.shape), rows[:, j]
            name = str(self.mapper if grid.shape[1] == 1 else self.mapper[:, j])
            for source in sources:
                if np.array_equal((column := self.table.columns[source]).values, grid[:, j]):
                    name, values, at = source, shown(column, values), shown(column, at)
                    break
            axes.append(Axis(name, values, at))
        return tuple(axes)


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


def sweeps(
    limits: Table, input_maps: Any, inputs: Sequence[Sequence[ArrayMapper]], points: int | None
) -> list[Sweep]:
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
    return [_sweep(limits, mapper, points) for mapper in maps]


def validation(
    fit: Fitted, data: Any, y: Any, grid_limits: Any, maps: Any, points: int | None, ci_prob: float
) -> tuple[Floats, Floats, list[Panel]]:
    """Observed and predicted values at some of the data's rows, and each term of the mean."""
    structure, training = fit.structure, fit.observations.table
    terms = {"mu": structure.terms["mu"]}
    limits = read_limits(grid_limits, training)
    grids = sweeps(limits, maps, [term.inputs for term in terms["mu"]], points)
    needed = [*inputs_of(structure, terms), *(sweep.mapper for sweep in grids)]
    given = NewRows.read(structure, training, data, needed)
    observed = per_row("y", y, data, len(given.complete))
    given = given.only(~np.isnan(observed))
    if not len(given.table):
        raise GAMError("The data have no complete rows to plot. Give some, with their y.")
    rows = thinned(len(given.table))
    seen, observed = given.table.take(rows), observed[given.complete][rows]

    def panel(term: Term, sweep: Sweep) -> Panel:
        band = term_band(fit, term, sweep.table, ci_prob)
        return Panel(
            sweep.title(term.label, term.inputs),
            f"effect on {scale_of(fit, 'mu')}",
            band.reshape(1, *sweep.shape, 4),
            ci_prob,
            sweep.axes(seen),
            np.zeros(len(rows), int),
            partial_residuals(fit, term, seen, observed),
        )

    predicted = mean_of(linears(fit.ensemble, terms, seen, 0)["mu"], structure.family.link)
    return observed, predicted, list(map(panel, terms["mu"], grids))


def _sweep(limits: Table, mapper: ArrayMapper, points: int | None) -> Sweep:
    names, width = limits.sources(mapper), _matrix(limits, mapper).shape[1]
    if width > 2 or len(names) not in (width, 2):
        raise GAMError(
            f"The input map {mapper} makes {width} column(s) out of {len(names)}. Give one that "
            "makes one column, such as x[:, 0], or two out of two, such as x[:, 0:2]."
        )
    if points is None:
        points = _CURVE_POINTS if len(names) == 1 else SURFACE_POINTS
    most = round(_MOST_POINTS ** (1 / len(names)))
    if not isinstance(points, int | np.integer) or not 2 <= points <= most:
        raise GAMError(f"gridsize is {points!r}. Give a whole number from 2 to {most:,}.")
    ends = {name: column.values.astype(float) for name, column in limits.columns.items()}
    mesh = np.meshgrid(*(np.linspace(ends[name][0], ends[name][1], points) for name in names))
    values = {name: np.full(mesh[0].size, pair.mean()) for name, pair in ends.items()}
    values |= dict(zip(names, map(np.ravel, mesh), strict=True))
    table = with_values(limits.take(np.zeros(mesh[0].size, int)), values, limits)
    if width == 2:
        return Sweep(mapper, table, mesh[0].shape)
    if len(names) == 2:
        table = table.take(np.argsort(_matrix(table, mapper)[:, 0]))
    return Sweep(mapper, table, (len(table),))


def _matrix(table: Table, mapper: ArrayMapper) -> Floats:
    return table.numbers(mapper).reshape(len(table), -1)
