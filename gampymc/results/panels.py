"""Each term as the tables that picture it: curves, surfaces, or one estimate a level."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.bases.basis import moments
from gampymc.bases.composite import leaves
from gampymc.bases.sphere import SphericalSpline
from gampymc.bases.summed import Summed
from gampymc.data.expression import ArrayMapper, x
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.families.categories import Categorical, Categories
from gampymc.families.response import BINARY
from gampymc.formula.term import Term
from gampymc.formula.terms.sphere import EAST, NORTH
from gampymc.results.draws.linear_predictor import LinearPredictor
from gampymc.results.draws.predictive import Predictive, parameter_links
from gampymc.results.effects import EffectOptions, effect_at
from gampymc.results.fitted import Fitted
from gampymc.results.grid import every_level, held_at, with_values
from gampymc.results.plot_grids import (
    PanelAxis,
    PlotGrid,
    curve_grid,
    grids_within,
    read_limits,
    surface_grids,
)
from gampymc.results.request import NewRows, Selection, per_row, tails
from gampymc.results.scores.residuals import on_link_scale

MOST_DOTS = 3_000
"""The most rows that a panel shows."""

MOST_PANELS = 64

_TOO_FAR = 0.12  # From the nearest row, as a share of the panel's side.
_LONGEST_MAP = 6.0  # The most that one side may be of the other.
_PLANES = (("x", "y"), ("easting", "northing"), ("east", "north"))
_PLAIN = EffectOptions()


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
    aspect : float, optional
        For a map, the length of a unit up over that of a unit across.
    random : bool
        Whether the levels are exchangeable groups.
    signed : bool
        Whether zero stands for no effect.
    """

    title: str
    quantity: str
    band: Floats
    ci_prob: float
    axes: tuple[PanelAxis, ...]
    level_seen: Integers
    partial: Floats | None = None
    factor: str = ""
    levels: tuple[str, ...] = ("",)
    far: Booleans | None = None
    aspect: float | None = None
    random: bool = False
    signed: bool = True


def thinned(n_rows: int) -> Integers:
    """All the rows, or a fixed random choice of `MOST_DOTS`."""
    return np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, MOST_DOTS), replace=False))


def scale_of(fit: Fitted, predictor: str) -> str:
    """What a predictor stands for, such as `log(count)`."""
    link = parameter_links(fit.structure.family)[predictor].name
    name = "hazard" if fit.structure.family.time else fit.observations.response_name
    name = name if predictor == "mu" else predictor
    return name if link == "identity" else f"{link}({name})"


def term_panels(
    fit: Fitted, label: str, ci_prob: float, options: EffectOptions = _PLAIN
) -> list[Panel]:
    """A term over the training data's range: one panel, or several if it is a family of surfaces.

    The axes are the data's own columns, so `s(log(dose))` is drawn against dose. A term that is
    multiplied by a number is shown per unit of it, and a numeric parametric term is centred.
    A derivative is along the first axis, unless the `options` name another.
    """
    term, table = fit.structure.term(label), fit.observations.table
    if summed := isinstance(term.basis, Summed):  # It is drawn for one entry.
        table, options = table.entries(*term.inputs), replace(options, scale="link")
    factors, names, by = _roles(term, table)
    plane = next((leaf for leaf in leaves(term.basis) if len(leaf.inputs) > 1), None)
    names.sort(key=lambda name: plane is None or name not in table.sources(*plane.inputs))
    named = len(names) > 1 and names[0].lower() in NORTH and names[1].lower() in EAST
    if named or isinstance(plane, SphericalSpline):
        names[:2] = names[1::-1]
    if options.derivative and len(names) > 1:
        options = replace(options, along=options.along or names[0])
    build = partial(_panel, fit, ci_prob=ci_prob, options=options)
    if term.kind == "parametric" and names and not factors:
        term = replace(term, centre=moments(term.basis, table)[0])
    if len(read := table.sources(*term.inputs)) == 1:
        table = every_level(table, term.covariates, *read)
    (codes, levels), factor = _combinations(table, factors), ":".join(map(str, factors))
    rows, examples = thinned(len(table)), table.take(np.unique(codes, return_index=True)[1])
    # The other columns are left to `effect_at`.
    examples = replace(examples, columns={name: examples.columns[name] for name in read})
    if by is not None and options.scale == "response":
        examples, by = held_at(examples, fit.typical(), table.sources(by)), None
    elif by is not None:  # held at its largest, which is not zero
        examples = held_at(examples, table, table.sources(by), np.abs(table.numbers(by)).argmax())

    if len(names) < 2 or term.shrinkage.effects:
        if len(names) > 1:  # a plane for each group, shown along each axis through the means
            means = {k: np.full(len(levels), table.columns[k].values.mean()) for k in names}
            examples = with_values(examples, means, table)
        grids = [curve_grid(table, examples, codes, name, term) for name in names]
        grids = grids or [PlotGrid(examples, (len(levels),))]
        plain = fit.predictor_of(term) == "mu" and by is None and not fit.response.censoring
        plain = plain and len(names) == 1 and not summed and options == _PLAIN
        y, random = fit.response.y[rows] if plain else None, term.kind == "group"
        built = (build(term, grid, table.take(rows), y=y, by=by) for grid in grids)
        return [
            replace(panel, level_seen=codes[rows], factor=factor, levels=levels, random=random)
            for panel in built
        ]

    check_panel_count(len(levels))
    panels, inputs = [], [x[name] for name in names]
    for code, level in enumerate(levels):
        heading = f"{term.label}, {factor} = {level}" if factors else term.label
        seen = table.take(rows[codes[rows] == code])
        grids = surface_grids(table, examples.take(slice(code, code + 1)), names, term)
        far = _far(grids[0], table.take(codes == code))
        for grid in grids:
            panel, title = build(term, grid, seen, by=by), grid.title(heading, inputs)
            panels.append(replace(panel, title=title, far=far, aspect=_aspect(term, *panel.axes)))
    return panels


def validation(
    fit: Fitted, data: Any, y: Any, grid_limits: Any, maps: Any, points: int | None, ci_prob: float
) -> tuple[Floats, Floats, list[Panel]]:
    """Observed and predicted values at some of the data's rows, and each term of the mean."""
    structure, training, terms = fit.structure, fit.observations.table, fit.structure.terms["mu"]
    limits = read_limits(grid_limits, training)
    grids = grids_within(limits, maps, [term.inputs for term in terms], points)
    needed = [*Selection.of(structure, "link").inputs, *(i for grid in grids for i in grid.inputs)]
    given = NewRows.read(structure, training, data, needed)
    observed = per_row("y", y, data, len(given.complete))
    given = given.only(~np.isnan(observed))
    if not len(given.table):
        raise GAMError("The data have no complete rows to plot. Give some, with their y.")
    rows = thinned(len(given.table))
    seen, observed = given.table.take(rows), observed[given.complete][rows]
    panels = []
    for term, grid in zip(terms, grids, strict=True):
        panel = _panel(fit, term, grid, seen, ci_prob, observed)
        panels.append(replace(panel, title=grid.title(term.label, term.inputs)))
    return observed, Predictive.at(fit.ensemble, seen).mean(), panels


def check_panel_count(count: int) -> None:
    if count > MOST_PANELS:
        raise GAMError(
            f"The plot has {count} panels, and the limit is {MOST_PANELS}. "
            f"Draw a few terms at a time with fit.plot(labels), or variables with ArviZ."
        )


def _panel(
    fit: Fitted,
    term: Term,
    grid: PlotGrid,
    seen: Table,
    ci_prob: float,
    y: Floats | None = None,
    by: ArrayMapper | None = None,
    options: EffectOptions = _PLAIN,
) -> Panel:
    """The term on a grid, per unit of `by`. With their `y`, rows `seen` get partial residuals."""
    band, residuals = effect_at(fit, term, grid.table, options).band(tails(ci_prob)), None
    quantity = _quantity(fit, fit.predictor_of(term), options)
    if by is not None:
        quantity += f" per unit {by}"
        band /= grid.table.numbers(by)[:, None]
        band[:, 1], band[:, 2:] = np.abs(band[:, 1]), np.sort(band[:, 2:])
    if y is not None and not fit.structure.family.levels:
        effect = LinearPredictor(fit.ensemble, (term,), seen, centred=True)
        residuals = effect.mean() + on_link_scale(fit, seen, y)
    band, codes = band.reshape(*grid.shape, 4), np.zeros(len(seen), int)
    panel = Panel(term.label, quantity, band, ci_prob, grid.axes(seen), codes, residuals)
    return replace(panel, signed=options.scale == "link" or options.derivative > 0)


def _quantity(fit: Fitted, predictor: str, options: EffectOptions) -> str:
    linked = options.scale == "link"
    family = fit.structure.family
    chance = family.support is BINARY or not family.ordered
    mean = "probability of" if chance else "expected"
    name = f"{mean} {fit.observations.response_name}" if predictor == "mu" else predictor
    if predictor == "mu" and family.name == "cox":
        name = "hazard"
    elif predictor == "mu" and isinstance(family, Categories):
        ends = (f"{family.levels[i]} = {family.scores[i]:g}" for i in (0, -1))
        name += "" if family.levels == tuple(family.scores) else f" ({', '.join(ends)})"
    name = scale_of(fit, predictor) if linked else name
    if isinstance(family, Categorical):
        level = family.levels[family.position_of(predictor)]
        name = f"log odds of {level} to {family.levels[0]}" if linked else f"{mean} {level}"
    if not options.derivative:
        return f"effect on {name}" if linked else name
    along = f" along {options.along}" if options.along else ""
    return f"{'slope' if options.derivative == 1 else 'curvature'} of {name}{along}"


def _aspect(term: Term, across: PanelAxis, up: PanelAxis) -> float | None:
    """A surface is a map if its columns are named as one's are, or if it measures distances."""
    if any(axis.log or axis.grid.dtype.kind == "M" for axis in (across, up)):
        return None
    names = across.name.lower(), up.name.lower()
    width, height = np.ptp(across.grid), np.ptp(up.grid)
    if names[0] in EAST and names[1] in NORTH and np.abs(up.grid).max() <= 90:
        aspect = 1 / np.cos(np.radians(up.grid.mean()))
    elif names in _PLANES or any(len(leaf.inputs) > 1 for leaf in leaves(term.basis)):
        aspect = 1.0
    else:
        return None
    return aspect if width / _LONGEST_MAP < aspect * height < width * _LONGEST_MAP else None


def _far(grid: PlotGrid, data: Table) -> Booleans:
    """Where a surface has none of the rows of `data` nearby."""
    mesh, rows = (np.column_stack([t.numbers(i) for i in grid.inputs]) for t in (grid.table, data))
    logs = [grid.table.sources(each)[0] in grid.logs for each in grid.inputs]
    mesh[:, logs], rows[:, logs] = np.log(mesh[:, logs]), np.log(rows[:, logs])
    low, sides = mesh.min(axis=0), np.ptp(mesh, axis=0)
    mesh, rows = ((each - low) / np.where(sides > 0, sides, 1) for each in (mesh, rows))
    distances = KDTree(np.unique(rows.round(2), axis=0)).query(mesh)[0]
    return distances.reshape(grid.shape[1:]) > _TOO_FAR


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
