"""Each term as the tables that picture it: curves, surfaces, or one estimate a level."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.bases.basis import moments
from gampymc.data.column import Column
from gampymc.data.expression import ArrayMapper, x
from gampymc.data.table import Table
from gampymc.formula.term import Term
from gampymc.results.fitted import Fitted
from gampymc.results.grid import with_values
from gampymc.results.linear import Linear
from gampymc.results.predictive import IDENTITY, band_of
from gampymc.results.request import linears, tails
from gampymc.results.residuals import on_link_scale

MOST_DOTS = 3_000
"""The most rows that a panel shows."""

SURFACE_POINTS = 60
_CURVE_POINTS, _FEWEST_POINTS, _ALL_POINTS = 200, 30, 20_000
_TOO_FAR = 0.12  # From the nearest row, as a share of the panel's side.
_SLICES = (0.1, 0.5, 0.9)


@dataclass(frozen=True, eq=False)
class Axis:
    """A covariate at a panel's grid and at its k rows, as numbers or as dates.

    The grid has the shape of the panel's band, without the last dimension.
    """

    name: str
    grid: NDArray[Any]
    seen: NDArray[Any]


@dataclass(frozen=True, eq=False)
class Panel:
    """A term on a grid, for each of L levels.

    Attributes
    ----------
    quantity : str
        What the values measure.
    band : (L, 4), (L, m, 4) or (1, m, m, 4)
        The mean, sd, lower and upper end, with one dimension more for each of `axes`.
    factor
        What the levels are of.
    levels
        Their names. A term with no factor has one, with no name.
    level_seen : (k,)
        Each row's level.
    partial : (k,)
        Each row's partial residual, where that has a meaning.
    far : (m, m), optional
        Where a surface has no data nearby.
    extent : (low, high), optional
        The range of the mean over all the term's surfaces, so that they can share their colours.
    random : bool
        Whether the levels are exchangeable groups.
    """

    title: str
    quantity: str
    band: Floats
    ci_prob: float
    axes: tuple[Axis, ...]
    level_seen: Integers
    partial: Floats | None = None
    factor: str = ""
    levels: tuple[str, ...] = ("",)
    far: Booleans | None = None
    extent: tuple[float, float] | None = None
    random: bool = False


def thinned(n_rows: int) -> Integers:
    """All the rows, or a fixed random choice of `MOST_DOTS`."""
    return np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, MOST_DOTS), replace=False))


def shown(like: Column, values: Floats) -> NDArray[Any]:
    """Numbers as an axis takes them: as dates, if that is what the column holds."""
    return replace(like, values=values).to_numpy() if like.kind == "date" else values


def held_at(table: Table, names: list[str]) -> list[str]:
    """`name = value` for each of these columns, at the table's first row."""
    values = {name: table.columns[name].take(slice(1)) for name in names}
    return [
        f"{name} = {own.to_numpy()[0].astype('datetime64[D]')}"
        if own.kind == "date"
        else f"{name} = {own.values[0]:.4g}"
        for name, own in values.items()
    ]


def term_band(fit: Fitted, term: Term, table: Table, ci_prob: float) -> Floats:
    """The (n, 4) mean, sd and interval of a term's effect."""
    return band_of(Linear(fit.ensemble, (term,), table, centred=True), IDENTITY, tails(ci_prob))


def partial_residuals(fit: Fitted, term: Term, table: Table, y: Floats) -> Floats:
    """The (n,) effect of a term of the mean, plus the working residuals."""
    eta = linears(fit.ensemble, {"mu": fit.structure.terms["mu"]}, table, 0)["mu"].mean()
    effect = Linear(fit.ensemble, (term,), table, centred=True).mean()
    return effect + on_link_scale(fit.structure.family.link, y, eta)


def scale_of(fit: Fitted, predictor: str) -> str:
    """What a predictor stands for, such as `log(count)`."""
    link, name = fit.structure.family.link.name, fit.observations.response_name
    if predictor != "mu":
        return f"log({predictor})"
    return name if link == "identity" else f"{link}({name})"


def term_panels(fit: Fitted, label: str, ci_prob: float) -> list[Panel]:
    """A term over the training data's range: one panel, or several if it is a family of surfaces.

    The axes are the data's own columns, so `s(log(dose))` is drawn against dose. A term that is
    multiplied by a number is shown per unit of it, and a numeric parametric term is centred.
    """
    term, table = fit.structure.term(label), fit.observations.table
    predictor = next(k for k, terms in fit.structure.terms.items() if any(t is term for t in terms))
    factors, names, by = _roles(term, table)
    if term.kind == "parametric" and names and not factors:
        term = replace(term, centre=moments(term.basis, table)[0])

    codes, levels = _combinations(table, factors)
    rows, partial = thinned(len(table)), None
    if predictor == "mu" and by is None and len(names) == 1:
        partial = partial_residuals(fit, term, table.take(rows), fit.response.y[rows])
    quantity = f"effect on {scale_of(fit, predictor)}" + ("" if by is None else f" per unit {by}")
    factor = ":".join(map(str, factors))
    blank = Panel(term.label, quantity, np.empty(0), ci_prob, (), codes[rows], partial)
    sheet = _Sheet(fit, term, by, codes, rows, blank)
    if len(names) > 1:
        return sheet.surfaces(names, [f"{factor} = {level}" if factors else "" for level in levels])
    panel = sheet.curves(names[0]) if names else sheet.estimates()
    return [replace(panel, factor=factor, levels=levels, random=term.kind == "group")]


@dataclass(frozen=True, eq=False)
class _Sheet:
    """A term being tabulated. Every point of a grid is a training row with its axes replaced.

    Attributes
    ----------
    codes : (n,)
        Each training row's combination of levels.
    rows : (k,)
        The rows to show.
    """

    fit: Fitted
    term: Term
    by: ArrayMapper | None
    codes: Integers
    rows: Integers
    blank: Panel

    @property
    def table(self) -> Table:
        return self.fit.observations.table

    def estimates(self) -> Panel:
        return replace(self.blank, band=self._band(self._grid(self._examples(), {})))

    def curves(self, name: str) -> Panel:
        column, examples = self.table.columns[name], self._examples()
        count = int(np.clip(_ALL_POINTS // len(examples), _FEWEST_POINTS, _CURVE_POINTS))
        if len(examples) == 1:
            count = max(count, min(8 * self.term.basis.size, 2_000))
        # Half the points are evenly spaced, and half follow the data, as the knots do.
        steps = np.linspace(0, 1, count // 2)
        groups = pd.Series(column.values, dtype=float).groupby(self.codes)
        dense = groups.quantile(steps).to_numpy().reshape(len(examples), -1)
        grid = np.sort(np.hstack([dense, np.linspace(dense[:, 0], dense[:, -1], len(steps)).T]))
        band = self._band(self._grid(examples.repeat(grid.shape[1]), {name: grid}))
        axis = Axis(name, shown(column, grid), shown(column, column.values[self.rows]))
        return replace(self.blank, band=band.reshape(*grid.shape, 4), axes=(axis,))

    def surfaces(self, names: list[str], notes: list[str]) -> list[Panel]:
        """One for each level, and for each of a few values of a third axis."""
        columns = {name: self.table.columns[name] for name in names}
        points = np.column_stack([columns[name].values for name in names[:2]]).astype(float)
        low, high = points.min(axis=0), points.max(axis=0)
        unit = np.stack(np.meshgrid(*[np.linspace(0, 1, SURFACE_POINTS)] * 2), axis=-1)
        mesh = dict(zip(names, np.moveaxis(low + unit * (high - low), -1, 0), strict=False))
        medians = {name: np.median(columns[name].values) for name in names[3:]}
        slices: list[dict[str, Any]] = [{}]
        if len(names) > 2:
            thirds = np.quantile(columns[names[2]].values, _SLICES, method="nearest")
            slices = [{names[2]: value, **medians} for value in np.unique(thirds)]

        panels, means = [], []
        for code, (example, note) in enumerate(zip(self._examples(), notes, strict=True)):
            own = (points[self.codes == code] - low) / np.where(high > low, high - low, 1)
            far = KDTree(np.unique(own.round(2), axis=0)).query(unit)[0] > _TOO_FAR
            rows = self.rows[self.codes[self.rows] == code]
            axes = tuple(
                Axis(k, shown(columns[k], grid[None]), shown(columns[k], columns[k].values[rows]))
                for k, grid in mesh.items()
            )
            for held in slices:
                values = mesh | {name: np.full(far.size, value) for name, value in held.items()}
                grid = self._grid(np.full(far.size, example), values)
                title = ", ".join(filter(None, [self.term.label, note, *held_at(grid, names[2:])]))
                band, seen = self._band(grid).reshape(1, *far.shape, 4), np.zeros(len(rows), int)
                means.append(band[0, ~far, 0])
                panels.append(
                    replace(self.blank, title=title, band=band, axes=axes, level_seen=seen, far=far)
                )
        extent = min(map(np.min, means)), max(map(np.max, means))
        return [replace(panel, extent=extent) for panel in panels]

    def _examples(self) -> Integers:
        """A training row of each level."""
        return np.unique(self.codes, return_index=True)[1]

    def _grid(self, rows: Integers, values: Mapping[str, Any]) -> Table:
        """These rows with new axes, and with any multiplier at its largest."""
        numbers = {name: np.ravel(each) for name, each in values.items()}
        if self.by is not None:
            largest = np.full(len(rows), np.abs(self.table.numbers(self.by)).argmax())
            for name in self.table.sources(self.by):
                numbers[name] = self.table.columns[name].values[largest]
        return with_values(self.table.take(rows), numbers, self.table)

    def _band(self, grid: Table) -> Floats:
        band = term_band(self.fit, self.term, grid, self.blank.ci_prob)
        if self.by is not None:
            band /= grid.numbers(self.by)[:, None]
            band[:, 1], band[:, 2:] = np.abs(band[:, 1]), np.sort(band[:, 2:])
        return band


def _roles(term: Term, table: Table) -> tuple[list[ArrayMapper], list[str], ArrayMapper | None]:
    """A term's factors, the columns that are its axes, and the number that multiplies it."""
    factors = [each.input for each in term.covariates if each.levels is not None]
    numbers = [each for each in term.covariates if each.levels is None]
    axes = table.sources(*(each.input for each in numbers if each.role == "axis"))
    by = next((each.input for each in numbers if each.role == "by"), None)
    if by is not None and (term.kind == "algebra" or _shares(table, by, axes, factors)):
        axes, by = table.sources(*(each.input for each in numbers)), None
    # A flag, or a comparison such as g == 'a', is a number whose column has levels.
    levelled = [k for k in axes if table.columns[k].kind in ("text", "category", "boolean")]
    factors = list(dict.fromkeys([*factors, *(x[name] for name in levelled)]))
    return factors, [name for name in axes if name not in levelled], by


def _shares(table: Table, by: ArrayMapper, axes: tuple[str, ...], factors: list[Any]) -> bool:
    """Whether the multiplier cannot be held fixed apart from the rest."""
    taken = {*axes, *table.sources(*factors)}
    return any(name in taken or table.columns[name].is_factor for name in table.sources(by))


def _combinations(table: Table, factors: list[ArrayMapper]) -> tuple[Integers, tuple[str, ...]]:
    """Each row's combination of levels, and the names of those that occur."""
    if not factors:
        return np.zeros(len(table), int), ("",)
    crossed = table.factor(factors[0] if len(factors) == 1 else ArrayMapper("cross", (*factors,)))
    return crossed.codes, tuple(map(str, crossed.categories))
