"""What all the plots share: the layout of panels, literal text, and how rows are marked."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

from gampymc.errors import GAMError
from gampymc.results.panels import check_panel_count
from gampymc.results.report import percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

INK = "0.25"

_PANEL = (4.4, 3.3)  # Inches.


def layout(
    count: int, ax: Axes | None = None, size: tuple[float, float] = _PANEL
) -> tuple[Figure, list[Axes]]:
    """A new figure of `count` panels, or the user's `ax` for a single one."""
    import matplotlib.pyplot as plt
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    from gampymc.plot.figure import ShownOnce

    if ax is not None:
        if not isinstance(ax, plt.Axes):
            raise GAMError(f"ax is {ax!r:.80}. Give one Matplotlib Axes.")
        if count > 1:
            raise GAMError(f"ax holds one panel, but this plot has {count}. Leave ax out.")
        return cast("Figure", ax.figure.figure), [ax]
    check_panel_count(count)
    columns = count if count < 4 else 2 if count == 4 else 3 if count < 13 else 4
    rows, zoom = math.ceil(count / columns), 1.35 if count == 1 else 1
    inches = zoom * size[0] * columns, zoom * size[1] * rows
    engine = ConstrainedLayoutEngine(w_pad=0.1, h_pad=0.08)
    figure = plt.figure(figsize=inches, layout=engine, FigureClass=ShownOnce)
    axes = [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def literal(text: object) -> str:
    """Text that Matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def shortened(text: str, most: int = 24) -> str:
    """`literal`, cut to a length that leaves room for the panel."""
    return literal(text if len(text) <= most else text[: most - 1] + "…")


def caption(ax: Axes, title: str = "", x: str = "", y: str = "") -> None:
    """Give a panel its title and the names of its axes."""
    ax.set_title(shortened(title, 60), loc="left", fontsize="medium", fontweight="bold", wrap=True)
    ax.set(xlabel=shortened(x, 60), ylabel=shortened(y, 60))


def key(ax: Axes, entries: Mapping[Any, str], title: str = "", **options: Any) -> None:
    """A legend of artists and their names, even those that start with an underscore."""
    options |= {"fontsize": "small", "title_fontsize": "small", "edgecolor": "none"}
    options.setdefault("loc", "best")  # Stated, so that Matplotlib never warns of its cost.
    blank = [" "] * len(entries)
    legend = ax.legend(list(entries), blank, title=literal(title), **options)
    for text, name in zip(legend.get_texts(), entries.values(), strict=True):
        text.set_text(shortened(name, 40))


def dots(ax: Axes, x: Any, y: Any, colour: Any = INK) -> Any:
    """Mark rows: smaller and fainter the more there are, and as pixels if there are many."""
    crowd = max(1.0, len(x) / 150)
    size, alpha = 12 / crowd**0.4, 0.6 / crowd**0.3
    return ax.scatter(x, y, size, color=colour, alpha=alpha, lw=0, rasterized=crowd > 5)


def against(ax: Axes, observed: Any, predicted: Any, name: str) -> None:
    """Predicted against observed values, with the line on which they would agree."""
    dots(ax, observed, predicted)
    ax.axline((observed[0], observed[0]), slope=1, color="C0", lw=1)
    caption(ax, "Predicted against observed", f"observed {name}", f"predicted {name}")


def interval(ci_prob: float) -> str:
    """How a band is named."""
    return f"{percent(ci_prob)} interval"
