"""Plots that criticise a fit: its residuals, and its certificate."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gampymc.arrays import Booleans, Floats
from gampymc.errors import GAMError
from gampymc.families.response import BINARY
from gampymc.inference.certificate import DEFAULT_SEED
from gampymc.plot.canvas import INK, against, caption, dots, interval, key, layout, shortened
from gampymc.results.fitted import Fitted
from gampymc.results.hazards import risk_scores
from gampymc.results.panels import scale_of, thinned
from gampymc.results.request import level
from gampymc.results.scores.agreement import (
    calibration,
    event_totals,
    frequencies,
    normal_quantiles,
    trend,
)
from gampymc.results.scores.residuals import residual_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def residual_plot(
    fit: Fitted, *, ci_prob: float | None = None, random_seed: Any = DEFAULT_SEED
) -> Figure:
    """Four checks by quantile residuals, which are standard normal under a right model.

    Their quantiles, of all the rows, test the family. Against the linear predictor they show a
    wrong variance, and against the row's position, autocorrelation. The last panel is a calibration
    plot for events, a rootogram for counts, and otherwise has predicted against observed values.
    Dots mark at most 3,000 rows, and everything else uses them all.

    Parameters
    ----------
    ci_prob : float, optional
        The level of the pointwise band around the quantiles, and of the calibration plot.
    random_seed : int, Generator or None
        The residuals of a discrete response are randomised.
    """
    rows, ci_prob = residual_table(fit, random_seed), level(ci_prob)
    if (family := fit.structure.family).time:  # A row's own time predicts its residual.
        rows["link"] = risk_scores(fit)
    residuals, shown = rows["quantile_residual"].to_numpy(), thinned(len(rows))
    ranks = normal_quantiles(residuals, ci_prob)
    figure, (quantiles, spread, order, agreement) = layout(4)

    expected = ranks["expected"]
    band = quantiles.fill_between(expected, ranks["lower"], ranks["upper"], alpha=0.28, lw=0)
    (line,) = quantiles.plot(expected, expected, lw=1)
    quantiles.plot(expected, ranks["observed"], "o", color=INK, ms=2.5, mew=0)
    key(quantiles, {(band, line): interval(ci_prob)}, loc="upper left")
    caption(quantiles, "Distribution", "normal quantile", "quantile residual")

    for ax, title, name, column in (
        (spread, "Against the predictor", f"predicted {scale_of(fit, 'mu')}", rows["link"]),
        (order, "In the data's order", "row", rows.index),
    ):
        values = column.to_numpy()
        dots(ax, values[shown], residuals[shown])
        ax.axhline(0, color="C0", lw=1)
        ax.plot(*trend(values, residuals), color="C1", lw=1.6)
        caption(ax, title, name, "quantile residual")
    observed, fitted = rows[["observed", "fitted"]].to_numpy().T
    response, name = fit.response, fit.observations.response_name
    whole = response.discrete and response.censoring is None
    if whole and family.support is BINARY:
        _calibration(agreement, calibration(response, fitted, ci_prob), ci_prob)
    elif whole:
        _rootogram(agreement, frequencies(fit), name, family.levels)
    elif family.time:
        events = response.weigh(observed), response.weigh(fitted)
        against(agreement, *event_totals(rows["link"].to_numpy(), *events), "events, by risk group")
    elif response.censoring is None:
        against(agreement, observed[shown], fitted[shown], name)
    else:
        _censored(agreement, observed[shown], fitted[shown], response.censoring.exact[shown], name)
    return figure


def _censored(ax: Axes, observed: Floats, fitted: Floats, exact: Booleans, name: str) -> None:
    """Predicted against observed, with the rows whose value is only bounded set apart."""
    against(ax, observed, fitted, name)
    marks = ax.scatter(observed[~exact], fitted[~exact], 14, "C1", marker="x", lw=0.7)
    key(ax, {marks: "censored"}, loc="upper left")


def _calibration(ax: Axes, groups: pd.DataFrame, ci_prob: float) -> None:
    predicted = groups["predicted"]
    (marks,) = ax.plot(predicted, groups["observed"], "o", color=INK, ms=4)
    bars = ax.vlines(predicted, groups["lower"], groups["upper"], color=INK, lw=1)
    ax.axline((predicted[0], predicted[0]), slope=1, color="C0", lw=1)
    key(ax, {(marks, bars): f"similar rows ({interval(ci_prob)})"}, loc="upper left")
    caption(ax, "Calibration", "predicted probability", "observed share")


def _rootogram(ax: Axes, counts: pd.DataFrame, name: str, levels: tuple[Any, ...]) -> None:
    """The bars hang from the expected frequencies, so they end at zero under a right model."""
    middles, width = (counts["first"] + counts["last"]) / 2, counts["last"] - counts["first"] + 1
    ax.locator_params(axis="x", integer=True)
    if levels:
        middles, width = np.arange(len(levels)), 1
        ax.set_xticks(middles, [shortened(str(level), 12) for level in levels])
    observed, expected = np.sqrt(counts[["observed", "expected"]].to_numpy().T)
    ax.use_sticky_edges = False
    bars = ax.bar(middles, observed, 0.85 * width, expected - observed, color="0.75")
    (line,) = ax.plot(middles, expected, "o-", color="C1", ms=3, lw=1.2)
    ax.axhline(0, color="C0", lw=1)
    key(ax, {bars: "observed", line: "expected"})
    caption(ax, "Rootogram", name, "√ frequency")


def certificate_plot(fit: Fitted, *, ax: Axes | None = None) -> Figure:
    """The posterior of each hyperparameter against the Laplace approximation that k̂ judges.

    Both are on the scale of ρ, where an sd appears as its log precision: larger is smoother.

    Parameters
    ----------
    ax : Axes, optional
        Where to draw, if there is only one hyperparameter.
    """
    posterior, names = fit.posterior, fit.structure.vectors["rho"].coordinates
    if not names:
        raise GAMError("The model has no free hyperparameters, so it has no certificate to plot.")
    proper = np.isfinite(posterior.hessian).all() and np.linalg.eigvalsh(posterior.hessian)[0] > 0
    sds = np.sqrt(np.diag(np.linalg.inv(posterior.hessian))) if proper else np.zeros(len(names))
    figure, axes = layout(len(names), ax, (3.8, 2.8))
    for j, (each, mode, sd) in enumerate(zip(axes, posterior.rho_hat, sds, strict=True)):
        draws = posterior.rho[..., j].ravel()
        low, high = np.quantile(draws, [0.001, 0.999])
        span = min(low, mode - 3.5 * sd), max(high, mode + 3.5 * sd)
        counts, edges = np.histogram(draws, 50, span)
        heights = counts / len(draws) / np.diff(edges)
        bars = each.stairs(heights, edges, fill=True, color="C0", alpha=0.45, lw=0)
        entries: dict[Any, str] = {bars: f"posterior ({posterior.method})"}
        if proper:
            grid = np.linspace(edges[0], edges[-1], 300)
            density = np.exp(-(((grid - mode) / sd) ** 2) / 2) / sd / np.sqrt(2 * np.pi)
            entries[each.plot(grid, density, color="C1")[0]] = "Laplace"
        each.locator_params(axis="x", nbins=6)
        caption(each, str(names[j]), "ρ", "density")
        if each is axes[0]:
            each.set_ylim(top=1.25 * each.get_ylim()[1])
            key(each, entries, loc="upper right")
    if (certificate := posterior.certificate) is not None:
        verdict = f"Pareto k = {certificate.k_hat:.2f}: {certificate.tier}"
        if ax is None:
            figure.suptitle(verdict)
        else:
            ax.set_title(verdict, loc="right", fontsize="small")
    return figure
