"""A model's terms, each as its covariates ask."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from gampymc.errors import GAMError
from gampymc.plot.canvas import layout
from gampymc.plot.panels import draw
from gampymc.results.effects import EffectOptions
from gampymc.results.fitted import Fitted
from gampymc.results.grid import is_rough, numeric_axes
from gampymc.results.panels import term_panels
from gampymc.results.request import level

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def term_plot(
    fit: Fitted,
    labels: str | Sequence[str] | None = None,
    *,
    derivative: int = 0,
    along: str | None = None,
    scale: str = "link",
    ci_prob: float | None = None,
    residuals: bool | None = None,
    rug: bool = True,
    ax: Axes | None = None,
) -> Figure:
    """Terms over the range of the training data.

    A term of one number is a curve with its band, or one curve a level. A term of two is a surface,
    blank far from the data, hatched where its interval holds zero, and with a dashed contour of its
    posterior sd; a third number is held at a few values. A term of factors alone has an interval a
    level, and group effects are ranked.

    Parameters
    ----------
    labels : str or list of str, optional
        By default every term but the constants, or every one that has the derivative.
    derivative, along, scale
        As in `Fit.effect`. A surface's derivative is along its first axis by default.
    ci_prob : float, optional
        The level of the pointwise intervals. ArviZ's setting by default.
    residuals : bool, optional
        Whether curves show partial residuals. By default they do, unless the response is discrete.
    rug : bool
        Whether to mark where the data are. Rugs and residuals show at most 3,000 rows.
    ax : Axes, optional
        Where to draw, if there is only one panel.
    """
    fit.require_data("A plot of terms")
    options = EffectOptions(derivative, along, scale)
    if labels is None:
        terms = [term for term in fit.structure.by_label.values() if term.inputs]
        if derivative:
            axes_of = partial(numeric_axes, fit.observations.table)
            terms = [term for term in terms if not is_rough(term)]
            terms = [term for term in terms if any(along in (None, k) for k in axes_of(term))]
            if not terms:
                raise GAMError(f"No term has a derivative along {along or 'a numeric column'}.")
        labels = [term.label for term in terms] or fit.labels
    chosen = list(labels) if isinstance(labels, list | tuple) else [str(labels)]
    if not chosen:
        raise GAMError(f"labels is empty. Choose some of {fit.labels}.")
    panels = [each for label in chosen for each in term_panels(fit, label, level(ci_prob), options)]
    residuals = not fit.response.discrete if residuals is None else residuals
    figure, axes = layout(len(panels), ax)
    for each, panel in zip(axes, panels, strict=True):
        draw(each, panel, residuals, rug, panels)
        if derivative and len(panel.axes) == 1:
            each.axhline(0, color="0.7", lw=0.8, zorder=0)
    return figure
