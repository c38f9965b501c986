"""Plots that criticise a fit: its residuals, and its certificate."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gampymc.inference.certificate import DEFAULT_SEED
from gampymc.plot.canvas import INK, against, caption, dots, interval, key, layout
from gampymc.results.densities import against_laplace, normal_quantiles
from gampymc.results.fitted import Fitted
from gampymc.results.panels import scale_of, thinned
from gampymc.results.request import level
from gampymc.results.residuals import residual_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def residual_plot(
    fit: Fitted, *, ci_prob: float | None = None, random_seed: Any = DEFAULT_SEED
) -> Figure:
    """Four checks by quantile residuals, which are standard normal under a right model.

    Their quantiles, of all the rows, test the family. Against the linear predictor they show a
    wrong variance, and against the row's position, autocorrelation. The last panel has predicted
    against observed values. Those three show at most 3,000 rows.

    Parameters
    ----------
    ci_prob : float, optional
        The level of the pointwise band around the quantiles.
    random_seed : int, Generator or None
        The residuals of a discrete response are randomised.
    """
    rows, ci_prob = residual_table(fit, random_seed), level(ci_prob)
    ranks = normal_quantiles(rows["quantile_residual"].to_numpy(), ci_prob)
    rows = rows.iloc[thinned(len(rows))]
    figure, (quantiles, spread, order, agreement) = layout(4)

    expected = ranks["expected"]
    band = quantiles.fill_between(expected, ranks["lower"], ranks["upper"], alpha=0.28, lw=0)
    (line,) = quantiles.plot(expected, expected, lw=1)
    quantiles.plot(expected, ranks["observed"], "o", color=INK, ms=2.5, mew=0)
    key(quantiles, {(band, line): interval(ci_prob)}, loc="upper left")
    caption(quantiles, "Distribution", "normal quantile", "quantile residual")

    for ax, title, name, values in (
        (spread, "Against the predictor", f"predicted {scale_of(fit, 'mu')}", rows["link"]),
        (order, "In the data's order", "row", rows.index),
    ):
        dots(ax, values, rows["quantile_residual"])
        ax.axhline(0, color="C0", lw=1)
        caption(ax, title, name, "quantile residual")
    observed, fitted = rows[["observed", "fitted"]].to_numpy().T
    against(agreement, observed, fitted, fit.observations.response_name)
    return figure


def certificate_plot(fit: Fitted, *, ax: Axes | None = None) -> Figure:
    """The posterior of each hyperparameter against the Laplace approximation that k̂ judges.

    Both are on the scale of ρ, where an sd appears as its log precision: larger is smoother.

    Parameters
    ----------
    ax : Axes, optional
        Where to draw, if there is only one hyperparameter.
    """
    comparisons, certificate = against_laplace(fit), fit.posterior.certificate
    figure, axes = layout(len(comparisons), ax, (3.8, 2.8))
    for each, margin in zip(axes, comparisons, strict=True):
        bars = each.stairs(margin.heights, margin.edges, fill=True, color="C0", alpha=0.45, lw=0)
        entries: dict[Any, str] = {bars: f"posterior ({fit.posterior.method})"}
        if margin.laplace is not None:
            entries[each.plot(margin.grid, margin.laplace, color="C1")[0]] = "Laplace"
        each.locator_params(axis="x", nbins=6)
        caption(each, margin.name, "ρ", "density")
        if each is axes[0]:
            each.set_ylim(top=1.25 * each.get_ylim()[1])
            key(each, entries, loc="upper right")
    if certificate is not None:
        verdict = f"Pareto k = {certificate.k_hat:.2f}: {certificate.tier}"
        if ax is None:
            figure.suptitle(verdict)
        else:
            ax.set_title(verdict, loc="right", fontsize="small")
    return figure
