"""One panel of a term: curves, or one estimate a level. Surfaces have their own file."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gampymc.arrays import Floats
from gampymc.plot.canvas import INK, caption, dots, interval, key, shortened
from gampymc.plot.surfaces import surface
from gampymc.results.panels import Panel
from gampymc.results.plot_grids import PanelAxis

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_COLOURED = 10  # Levels with a colour and a band of their own.
_MOST_NAMED = 25  # Levels with a tick of their own.
_MOST_BARS = 200  # Levels whose marks can be told apart.
_ROOM = 0.75  # For partial residuals on each side of the band, as a share of its height.


def draw(ax: Axes, panel: Panel, residuals: bool, rug: bool, beside: Sequence[Panel] = ()) -> None:
    """Draw the panel as its number of axes asks, with its partial residuals and its rug or not.

    A surface shares its colours with those `beside` it that show the same quantity.
    """
    for set_scale, axis in zip((ax.set_xscale, ax.set_yscale), panel.axes, strict=False):
        if axis.log:
            set_scale("log")
    if not panel.axes:
        _estimates(ax, panel)
    elif len(panel.axes) == 1:
        _curves(ax, panel, residuals, rug)
    else:
        surface(ax, panel, residuals, rug, beside)
    date_axes(ax, panel.axes)


def date_axes(ax: Axes, axes: tuple[PanelAxis, ...]) -> None:
    """Short tick labels wherever a covariate is a date, and plain ones on a log axis."""
    from matplotlib import dates, ticker

    for side, axis in zip((ax.xaxis, ax.yaxis), axes, strict=False):
        if axis.grid.dtype.kind == "M":
            side.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
            side.set_major_formatter(dates.ConciseDateFormatter(locator))
        elif axis.log and (ratio := axis.grid.max() / axis.grid.min()) < 1e5:
            decades = ticker.LogLocator(subs=(1, 2, 5) if ratio < 500 else (1,))
            side.set_major_locator(decades if ratio > 10 else ticker.MaxNLocator(5))
            side.set_major_formatter("{x:g}")
            side.set_minor_formatter(ticker.NullFormatter())


def _curves(ax: Axes, panel: Panel, residuals: bool, rug: bool) -> None:
    from matplotlib.collections import LineCollection

    (axis,), count = panel.axes, len(panel.levels)
    mean, _, lower, upper = np.moveaxis(panel.band, -1, 0)
    coloured = 1 < count <= _MOST_COLOURED
    colours: Any = [f"C{code}" for code in panel.level_seen] if coloured else INK
    shown = panel.partial if residuals else None
    hidden = {} if shown is None else _partial_residuals(ax, panel, shown, colours)
    if count > _MOST_COLOURED:
        ax.xaxis.update_units(axis.grid)
        curves = np.stack([ax.convert_xunits(axis.grid), mean], axis=-1)
        lines = LineCollection(list(curves), color="C0", lw=0.8, alpha=min(0.7, 4 / count**0.5))
        ax.add_collection(lines).set_rasterized(count > _MOST_BARS)
        ax.autoscale_view()
        key(ax, {lines: f"means of {count:,} levels"} | hidden, panel.factor)
    else:
        entries, alpha = {}, 0.18 if coloured else 0.28
        for i, level in enumerate(panel.levels):
            band = ax.fill_between(
                axis.grid[i], lower[i], upper[i], color=f"C{i}", alpha=alpha, lw=0
            )
            (line,) = ax.plot(axis.grid[i], mean[i], color=f"C{i}", lw=1.6)
            entries[band, line] = level if panel.factor else interval(panel.ci_prob)
        title = f"{panel.factor} ({interval(panel.ci_prob)})" if panel.factor else ""
        key(ax, entries | hidden, title, ncols=1 + (count > 5))
    if rug:
        ax.set_ymargin(0.08)
        alpha = min(0.7, 10 / len(axis.seen) ** 0.5)
        marks = ax.vlines(axis.seen, 0, 0.025, colours, transform=ax.get_xaxis_transform())
        marks.set(alpha=alpha, linewidth=0.6, rasterized=len(axis.seen) > 750)
    ax.set_xmargin(0.02)
    caption(ax, panel.title, axis.name, panel.quantity)


def _partial_residuals(ax: Axes, panel: Panel, values: Floats, colours: Any) -> dict[Any, str]:
    """Those that would flatten the curve are left off the axis, and counted for the legend."""
    marks = dots(ax, panel.axes[0].seen, values, colours)
    low, high = panel.band[..., 2].min(), panel.band[..., 3].max()
    low, high = low - _ROOM * (high - low), high + _ROOM * (high - low)
    shown = np.r_[panel.band[..., 2:].ravel(), values.clip(low, high)]
    low, high = shown.min() - 0.05 * np.ptp(shown), shown.max() + 0.05 * np.ptp(shown)
    if low < high and (beyond := np.count_nonzero((values < low) | (values > high))):
        ax.set_ylim(low, high)
        return {marks: f"{beyond:,} of {len(values):,} are off the axis"}
    return {}


def _estimates(ax: Axes, panel: Panel) -> None:
    count = len(panel.levels)
    ranked = panel.random or count > _MOST_NAMED
    order = np.argsort(panel.band[:, 0]) if ranked else np.arange(count)[::-1]
    (mean, _, lower, upper), place = panel.band[order].T, np.arange(1, count + 1)
    if panel.factor and panel.signed:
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
