"""The plots of the formula algebra, with gammy's names and arguments."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gampymc.arrays import Floats
from gampymc.errors import GAMError
from gampymc.formula.algebra.formulas import Formula
from gampymc.latent.variables import reported
from gampymc.plot.canvas import against, caption, layout, shortened
from gampymc.plot.panels import date_axes, draw
from gampymc.results.fitted import Fitted
from gampymc.results.panels import validation
from gampymc.results.plot_grids import PanelAxis, grids_within, read_limits
from gampymc.results.request import level

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.image import AxesImage

LARGEST_MATRIX = 4_000
"""The most coefficients in a picture of their covariance."""

_MOST_CURVES, _MOST_MAPS = 60, 16  # in a panel


def validation_plot(
    fit: Fitted,
    inputs: Any,
    y: Any,
    grid_limits: Any,
    input_maps: Sequence[Any],
    titles: Sequence[str] | None = None,
    *,
    xlabels: Sequence[str | tuple[str, str]] | None = None,
    gridsize: int | None = None,
    ci_prob: float | None = None,
) -> Figure:
    """Predicted against observed values, then each term with its band and partial residuals.

    Parameters
    ----------
    inputs
        The training data or any others. At most 3,000 rows are shown.
    y
        Their response.
    grid_limits : [low, high], one such pair an input column, or a dict of them by name
    input_maps : one mapper a term
        The axis of its panel, such as ``x[:, 0]``. One with two columns, such as ``x[:, 0:2]``,
        draws a surface. Columns that it does not read are held midway between their limits.
    titles : one a term, optional
    xlabels : one a term, optional
        A surface takes a pair of names for its axes.
    gridsize : int, optional
        The points along each axis.
    ci_prob : float, optional
        The level of the bands. ArviZ's setting by default.
    """
    observed, predicted, panels = validation(
        fit, inputs, y, grid_limits, input_maps, gridsize, level(ci_prob)
    )
    titles, xlabels = _each("titles", titles, panels), _each("xlabels", xlabels, panels)
    figure, (first, *axes) = layout(1 + len(panels))
    against(first, observed, predicted, fit.observations.response_name)
    for ax, panel, title, names in zip(axes, panels, titles, xlabels, strict=True):
        listed = [] if names is None else names if isinstance(names, list | tuple) else [names]
        named = [replace(a, name=str(name)) for a, name in zip(panel.axes, listed, strict=False)]
        sides = (*named, *panel.axes[len(named) :])
        panel = replace(panel, title=panel.title if title is None else str(title), axes=sides)
        draw(ax, panel, residuals=True, rug=len(sides) > 1)
    return figure


def gaussian1d_density_plot(fit: Fitted) -> Figure:
    """The marginal density of each coefficient, by term, and of each free hyperparameter.

    The densities are estimated from the draws, so they need not be Gaussian.
    """
    structure, ensemble = fit.structure, fit.ensemble
    variables = [(label, ensemble.coefficients(label)) for label in structure.spans]
    variables += [(h.name, h.value) for h in reported(structure, ensemble.values) if h.prior]
    figure, axes = layout(len(variables), size=(3.8, 2.6))
    for ax, (name, draws) in zip(axes, variables, strict=True):
        size, count = draws.shape[1], min(draws.shape[1], _MOST_CURVES)
        shown = draws.T[np.linspace(0, size - 1, count).astype(int)]
        for each, colour in zip(shown, _colours(count), strict=True):
            _density(ax, each, colour, count)
        ax.set_ylim(bottom=0)
        ax.locator_params(axis="x", nbins=5)
        share = f"{count} of " if count < size else ""
        caption(ax, name, "value" if size == 1 else f"{share}{size:,} values", "density")
    return figure


def _density(ax: Axes, draws: Floats, colour: Any, count: int) -> None:
    """One of `count` densities, without the far tails that would flatten the picture."""
    from arviz_stats.base import array_stats

    low, first, median, third, high = np.quantile(draws, [0.005, 0.25, 0.5, 0.75, 0.995])
    if (spread := third - first) <= 8 * np.spacing(abs(median)):
        ax.axvline(median, color=colour)
        return
    kept = draws[(draws >= min(low, first - 2 * spread)) & (draws <= max(high, third + 2 * spread))]
    grid, density, _ = array_stats.kde((kept - median) / spread, bw="silverman", bw_fct=1.3)
    curve = median + spread * grid, density / spread * len(kept) / len(draws)
    ax.plot(*curve, color=colour, lw=1.6 if count < 4 else 0.9)
    ax.fill_between(*curve, color=colour, alpha=0.25 / count**0.7, lw=0)


def covariance_plot(
    fit: Fitted, ax: Axes | None = None, linthresh: float | None = None, **imshow_options: Any
) -> tuple[Axes, AxesImage]:
    """The posterior covariance of all the coefficients, on a symmetric log scale.

    Parameters
    ----------
    linthresh : float, optional
        The size below which the colours are linear. By default, well below the median variance.
    **imshow_options
        For Matplotlib's `imshow`. With `norm`, `vmin` or `vmax` the scale is yours.
    """
    from matplotlib.colors import SymLogNorm
    from matplotlib.ticker import MaxNLocator

    spans, size = fit.structure.spans, len(fit.ensemble.mean)
    if size > LARGEST_MATRIX:
        raise GAMError(
            f"The model has {size:,} coefficients, and covariance_plot shows at most "
            f"{LARGEST_MATRIX:,}. Use fit.plot() for its terms."
        )
    covariance, options = fit.ensemble.covariance.dense(), {"cmap": "RdBu_r", **imshow_options}
    variances, ticks = np.diag(covariance), None
    if variances.any() and options.keys().isdisjoint({"norm", "vmin", "vmax"}):
        if linthresh is None:
            linthresh = 10 ** np.floor(np.log10(np.median(variances[variances > 0])) - 1)
        options["norm"] = SymLogNorm(linthresh, vmin=-variances.max(), vmax=variances.max())
        powers = np.arange(np.ceil(np.log10(linthresh)), np.log10(variances.max()))
        decades = 10 ** powers[:: -(1 + len(powers) // 5)]
        ticks = [*-decades, 0, *decades[::-1]]
    figure, (ax,) = layout(1, ax, (4.2, 3.3))
    image = ax.imshow(covariance, **options)
    figure.colorbar(image, ax=ax, label="covariance", ticks=ticks).outline.set_visible(False)

    middles = [(span.start + span.stop - 1) / 2 for span in spans.values()]
    apart = np.diff(middles, prepend=-np.inf) > size / 25
    names = [shortened(label) if room else "" for label, room in zip(spans, apart, strict=True)]
    ax.set_yticks(middles, names)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    for span in list(spans.values())[1:]:
        ax.axhline(span.start - 0.5, color="white", lw=0.8)
        ax.axvline(span.start - 0.5, color="white", lw=0.8)
    ax.spines[:].set_visible(False)
    caption(ax, x="coefficient")
    return ax, image


def basis_plot(
    formula: Formula,
    grid_limits: Any,
    input_maps: Sequence[Any],
    gridsize: int | None = None,
    *,
    ax: Axes | None = None,
) -> Figure:
    """Each term's basis functions, with `validation_plot`'s arguments. It needs no fit.

    At most the first 60 functions of a term are drawn. In two dimensions the first 16 are, each as
    a small map over the whole grid.
    """
    if not isinstance(formula, Formula):
        raise GAMError(f"basis_plot takes a formula of the algebra, not {formula!r:.80}.")
    inputs = [term.inputs for term in formula.terms]
    grids = grids_within(read_limits(grid_limits), input_maps, inputs, gridsize)
    figure, axes = layout(len(grids), ax)
    for i, (each, term, grid) in enumerate(zip(axes, formula.terms, grids, strict=True)):
        sides = grid.axes(grid.table)
        functions = term.basis.rows(grid.table).dense().T.reshape(-1, *grid.shape[1:])
        functions = functions[: _MOST_CURVES if len(sides) == 1 else _MOST_MAPS]
        if len(sides) == 1:
            for values, colour in zip(functions, _colours(len(functions)), strict=True):
                each.plot(sides[0].grid[0], values, color=colour, lw=1.2)
            date_axes(each, sides)
        else:
            _maps(each, sides, functions)
        title = grid.title(term.label or f"term_{i}", term.inputs)
        if len(functions) < term.basis.size:
            title += f", {len(functions)} of {term.basis.size:,}"
        caption(each, title, sides[0].name, sides[1].name if len(sides) > 1 else "basis function")
    return figure


def _maps(ax: Axes, sides: tuple[PanelAxis, ...], functions: Floats) -> None:
    """Fill the panel with one small map for each of the (count, m, m) functions."""
    columns = math.ceil(math.sqrt(len(functions)))
    width, height = 1 / columns, 1 / math.ceil(len(functions) / columns)
    for i, values in enumerate(functions):
        left, bottom = i % columns * width, 1 - (i // columns + 1) * height
        tile = ax.inset_axes((left, bottom, 0.95 * width, 0.95 * height), xticks=[], yticks=[])
        steps = (np.abs(values).max() or 1) * np.linspace(-1.001, 1.001, 22)
        tile.contourf(sides[0].grid[0], sides[1].grid[0], values, steps, cmap="RdBu_r")
        tile.spines[:].set_visible(False)
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_visible(False)


def _each(name: str, values: Sequence[Any] | None, panels: Sequence[Any]) -> Sequence[Any]:
    if values is None:
        return [None] * len(panels)
    if not isinstance(values, list | tuple) or len(values) != len(panels):
        raise GAMError(f"{name} is {values!r:.80}. Give a list of {len(panels)}, one a term.")
    return values


def _colours(count: int) -> list[Any]:
    """Distinct colours for a few curves, and an ordered ramp for many."""
    from matplotlib import colormaps

    if count <= 6:
        return [f"C{i}" for i in range(count)]
    return list(colormaps["viridis"](np.linspace(0, 0.9, count)))
