"""One panel of a term: curves, a surface, or one estimate a level."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gampymc.plot.canvas import INK, caption, dots, interval, key, literal, shortened
from gampymc.results.panels import Panel
from gampymc.results.plot_grids import PanelAxis

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_COLOURED = 10  # Levels with a colour and a band of their own.
_MOST_NAMED = 25  # Levels with a tick of their own.
_MOST_BARS = 200  # Levels whose marks can be told apart.


def draw(ax: Axes, panel: Panel, residuals: bool, rug: bool) -> None:
    """Draw the panel as its number of axes asks, with its partial residuals and its rug or not."""
    if not panel.axes:
        _estimates(ax, panel)
    elif len(panel.axes) == 1:
        _curves(ax, panel, residuals, rug)
    else:
        _surface(ax, panel, residuals, rug)
    date_axes(ax, panel.axes)


def date_axes(ax: Axes, axes: tuple[PanelAxis, ...]) -> None:
    """Short tick labels wherever a covariate is a date."""
    from matplotlib import dates

    for side, axis in zip((ax.xaxis, ax.yaxis), axes, strict=False):
        if axis.grid.dtype.kind == "M":
            side.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
            side.set_major_formatter(dates.ConciseDateFormatter(locator))


def _curves(ax: Axes, panel: Panel, residuals: bool, rug: bool) -> None:
    from matplotlib.collections import LineCollection

    (axis,), count = panel.axes, len(panel.levels)
    mean, _, lower, upper = np.moveaxis(panel.band, -1, 0)
    coloured = 1 < count <= _MOST_COLOURED
    colours: Any = [f"C{code}" for code in panel.level_seen] if coloured else INK
    if residuals and panel.partial is not None:
        dots(ax, axis.seen, panel.partial, colours)
    if count > _MOST_COLOURED:
        ax.xaxis.update_units(axis.grid)
        curves = np.stack([ax.convert_xunits(axis.grid), mean], axis=-1)
        lines = LineCollection(list(curves), color="C0", lw=0.8, alpha=min(0.7, 4 / count**0.5))
        ax.add_collection(lines).set_rasterized(count > _MOST_BARS)
        ax.autoscale_view()
        key(ax, {lines: f"means of {count:,} levels"}, panel.factor)
    else:
        entries, alpha = {}, 0.18 if coloured else 0.28
        for i, level in enumerate(panel.levels):
            band = ax.fill_between(
                axis.grid[i], lower[i], upper[i], color=f"C{i}", alpha=alpha, lw=0
            )
            (line,) = ax.plot(axis.grid[i], mean[i], color=f"C{i}", lw=1.6)
            entries[band, line] = level if panel.factor else interval(panel.ci_prob)
        title = f"{panel.factor} ({interval(panel.ci_prob)})" if panel.factor else ""
        key(ax, entries, title, ncols=1 + (count > 5))
    if rug:
        ax.set_ymargin(0.08)
        alpha = min(0.7, 10 / len(axis.seen) ** 0.5)
        marks = ax.vlines(axis.seen, 0, 0.025, colours, transform=ax.get_xaxis_transform())
        marks.set(alpha=alpha, linewidth=0.6, rasterized=len(axis.seen) > 750)
    ax.set_xmargin(0.02)
    caption(ax, panel.title, axis.name, panel.quantity)


def _surface(ax: Axes, panel: Panel, residuals: bool, rug: bool) -> None:
    from matplotlib import colors, ticker

    (first, second), far = panel.axes, False if panel.far is None else panel.far
    mean, sd = (np.ma.masked_where(far, panel.band[0, ..., j]) for j in (0, 1))
    low, high = panel.extent or (float(mean.min()), float(mean.max()))
    steps = ticker.MaxNLocator(20, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high)
    scale: dict[str, Any]
    if low < 0 < high:
        scale = {"cmap": "RdBu_r", "norm": colors.CenteredNorm(0, np.abs(steps).max())}
    else:
        ramp = "OrRd" if high > 0 else "Blues_r"
        scale = {"cmap": ramp, "norm": colors.Normalize(steps[0], steps[-1])}
    filled = ax.contourf(first.grid[0], second.grid[0], mean, steps, **scale)
    ticks = ticker.MaxNLocator(7, steps=[1, 2, 5, 10])
    bar = ax.figure.colorbar(filled, ax=ax, label=literal(panel.quantity), ticks=ticks)
    bar.outline.set_visible(False)

    sds = ticker.MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(sd.min(), sd.max())
    sds = [each for each in sds if sd.min() < each < sd.max()]
    if sds and np.ptp(sd.compressed()) > 0.05 * sd.max():
        style: dict[str, Any] = {"colors": INK, "linewidths": 0.5, "linestyles": "dashed"}
        lines = ax.contour(first.grid[0], second.grid[0], sd, sds, **style)
        ax.clabel(lines, fmt="sd %g", fontsize="x-small")
    if residuals and panel.partial is not None and len(first.seen) <= 500:
        ax.scatter(first.seen, second.seen, 14, panel.partial, edgecolors=INK, lw=0.4, **scale)
    elif rug:
        dots(ax, first.seen, second.seen).set_sizes([3])
    ax.set(xlim=(first.grid.min(), first.grid.max()), ylim=(second.grid.min(), second.grid.max()))
    caption(ax, panel.title, first.name, second.name)


def _estimates(ax: Axes, panel: Panel) -> None:
    count = len(panel.levels)
    ranked = panel.random or count > _MOST_NAMED
    order = np.argsort(panel.band[:, 0]) if ranked else np.arange(count)[::-1]
    (mean, _, lower, upper), place = panel.band[order].T, np.arange(1, count + 1)
    if panel.factor:
        ax.axvline(0, color="0.7", lw=0.8, zorder=0)
    named = count <= _MOST_NAMED
    if count > _MOST_BARS:
        alpha = max(0.05, 0.5 * _MOST_BARS / count)
        ax.hlines(place, lower, upper, color="C0", alpha=alpha, lw=0.6, rasterized=True)
        ax.plot(mean, place, color=INK, lw=1.2)
    else:
        ax.hlines(place, lower, upper, color="C0", lw=1.6 if named else 0.7, alpha=0.6)
        ax.plot(mean, place, "o", color="C0", ms=4.5 if named else 2)
    if named:
        names = [shortened(panel.levels[i]) for i in order]
        ax.set_yticks(place, names, fontsize="medium" if count < 13 else "x-small")
        ax.set_ylim(0.4, count + 0.6)
    ax.locator_params(axis="x", nbins=5)
    side = panel.factor if named else f"{count:,} levels of {panel.factor}, ranked"
    caption(ax, panel.title, f"{panel.quantity:.44} ({interval(panel.ci_prob)})", side)
