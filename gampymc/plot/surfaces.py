"""A term of two numbers: its mean in colour, with its uncertainty drawn over it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gampymc.arrays import Floats
from gampymc.plot.canvas import INK, caption, dots, interval, literal
from gampymc.results.panels import Panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HATCH: dict[str, Any] = {"colors": "none", "hatches": ["////"]}


def surface(ax: Axes, panel: Panel, residuals: bool, rug: bool, beside: Sequence[Panel]) -> None:
    """Hatched where the interval holds zero, with a dashed contour of the posterior sd."""
    from matplotlib import ticker

    (first, second), (mean, sd, lower, upper) = panel.axes, _near(panel)
    mesh = first.grid[0], second.grid[0]
    alike = [each for each in beside if len(each.axes) == 2 and each.quantity == panel.quantity]
    steps, scale = _colours([panel, *alike])
    filled = ax.contourf(*mesh, mean, steps, **scale)
    ticks = ticker.MaxNLocator(7, steps=[1, 2, 5, 10])
    bar = ax.figure.colorbar(filled, ax=ax, label=literal(panel.quantity), ticks=ticks)
    bar.outline.set_visible(False)

    caption(ax, panel.title, first.name, second.name)
    notes = [_sd_contour(ax, mesh, sd)]
    if panel.signed and (room := np.ma.minimum(-lower, upper)).max() > 0:
        ax.contourf(*mesh, room, [0, room.max()], **_HATCH).set(edgecolor="0.6", linewidth=0)
        notes.append(f"hatched: the {interval(panel.ci_prob)} holds 0")
    below: dict[str, Any] = {"xycoords": ax.xaxis.label, "ha": "center", "va": "top"}
    ax.annotate("\n".join(notes), (0.5, -0.2), size="small", color=INK, **below)
    if residuals and panel.partial is not None and len(first.seen) <= 500:
        ax.scatter(first.seen, second.seen, 14, panel.partial, edgecolors=INK, lw=0.4, **scale)
    elif rug:
        dots(ax, first.seen, second.seen).set_sizes([3])
    ax.set(xlim=(first.grid.min(), first.grid.max()), ylim=(second.grid.min(), second.grid.max()))
    if panel.aspect is not None:
        ax.set_aspect(panel.aspect)


def _near(panel: Panel) -> list[Any]:
    """The mean, sd, lower and upper end, masked far from the data."""
    far = False if panel.far is None else panel.far
    return [np.ma.masked_where(far, panel.band[0, ..., j]) for j in range(4)]


def _colours(panels: Sequence[Panel]) -> tuple[Floats, dict[str, Any]]:
    """Levels and a colour scale for all the panels. They span the means' usual uncertainty too."""
    from matplotlib import colors, ticker

    ends: list[float] = []
    for mean, _, lower, upper in map(_near, panels):
        ends += mean.min(), mean.max(), np.ma.median(lower), np.ma.median(upper)
    low, high = min(ends), max(ends)
    steps = np.asarray(ticker.MaxNLocator(20, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high))
    if panels[0].signed and low < 0 < high:
        return steps, {"cmap": "RdBu_r", "norm": colors.CenteredNorm(0, np.abs(steps).max())}
    ramp = "OrRd" if high > 0 else "Blues_r"
    return steps, {"cmap": ramp, "norm": colors.Normalize(steps[0], steps[-1])}


def _sd_contour(ax: Axes, mesh: tuple[Floats, Floats], sd: Any) -> str:
    """Outline the least certain fifth of the surface, and give the words for that."""
    low, edge, high = (float(f"{each:.2g}") for each in np.quantile(sd.compressed(), [0, 0.8, 1]))
    if not low < edge < high:
        return f"sd {low:g} to {high:g}"
    ax.contour(*mesh, sd, [edge], colors="0.1", linewidths=0.8, linestyles="dashed")
    return f"sd {low:g} to {high:g}, dashed at {edge:g}"
