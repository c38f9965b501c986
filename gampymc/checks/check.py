"""`Fit.check`'s report of every check, and the one warning that `GAM.fit` may give."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import pandas as pd

from gampymc.checks.advice import advice
from gampymc.checks.basis_size import basis_sizes
from gampymc.checks.concurvity import concurvity
from gampymc.checks.dependence import lag_table
from gampymc.checks.misfit import TOO_NARROW, Misfit, misfit_rows
from gampymc.checks.prior_conflict import prior_conflict
from gampymc.checks.proportional_hazards import proportional_hazards
from gampymc.checks.sampler_health import sampler_health
from gampymc.checks.shape_conflict import shape_conflict
from gampymc.checks.subsample import Subsample
from gampymc.errors import warn
from gampymc.families.start import Batch
from gampymc.results.fitted import Fitted
from gampymc.results.hazards import by_episode
from gampymc.results.report import Report, Section


@dataclass(frozen=True, eq=False, repr=False)
class Check(Report):
    """What `Fit.check` found.

    Attributes
    ----------
    problems : tuple of str
        Each thing that needs attention, with what to do about it.
    basis : DataFrame
        Each penalised term's `size` and `edf`, and whether the data ask for a larger basis.
    concurvity : DataFrame
        The share of each term's posterior variance, over the training rows, that other terms
        offset, and the term that it `overlaps` most. Group effects, `ar` and `gp(kernel="ou")`,
        which by design overlap the terms that they vary about, are left out.
    residuals : DataFrame
        Each test's `value`, the one `expected` of a right model, its p-value, whether it passed,
        and `where` it looked. Only the likeliest cause of the failures is among the `problems`.
        A cox model has a test of proportional hazards for each term instead.
    autocorrelation : DataFrame
        Of the residuals in the order of the rows, by lag, with the limit for a problem.
    priors : DataFrame
        Each stated `prior`, its quantity's `posterior` median, what the `data` say under a vague
        prior, and the `p_value` of their conflict.
    sampler : DataFrame
        One row: the route, k̂, the divergences, the largest R-hat and the smallest bulk ESS.
    shapes : DataFrame
        For each stated `shape`, the `z` of the clearest move against it that the curve makes when
        left free, and `from` where `to` where.
    """

    problems: tuple[str, ...]
    basis: pd.DataFrame
    concurvity: pd.DataFrame
    residuals: pd.DataFrame
    autocorrelation: pd.DataFrame
    priors: pd.DataFrame
    sampler: pd.DataFrame
    shapes: pd.DataFrame

    @property
    def ok(self) -> bool:
        """Whether nothing needs attention."""
        return not self.problems

    def sections(self) -> Iterator[Section]:
        yield "Verdict", "\n".join(f"- {each}" for each in self.problems) or "No problems found."
        yield "Basis size", self.basis
        yield "Concurvity", self.concurvity
        yield "Residual tests", self.residuals
        yield "Residual autocorrelation", self.autocorrelation
        yield "Stated priors", self.priors
        yield "Shapes", self.shapes
        yield "Sampler health", self.sampler


def check(fit: Fitted) -> Check:
    """Each check gives its table, and a sentence for each problem."""
    if time := fit.structure.family.time:
        fitted, stretches = by_episode(fit)
        residuals, lags = proportional_hazards(fitted, stretches, time), pd.DataFrame()
    else:
        fitted, rows = fit, Batch(fit.observations.table, fit.response, {})
        misfit = Misfit.of(fit, replace(misfit_rows(fit.structure, rows), suspects=rows))
        residuals, lags = (misfit.table(), advice(misfit)), lag_table(misfit.runs)
    symptoms = {"basis": basis_sizes(fitted), "concurvity": concurvity(fit), "residuals": residuals}
    others = {
        "priors": prior_conflict(fit),
        "sampler": sampler_health(fit),
        "shapes": shape_conflict(fit),
    }
    # A wrong shape leaves its mark on the residuals, and is the cause of that.
    blamed = others if others["shapes"][1] else symptoms | others
    problems = tuple(problem for _, found in blamed.values() for problem in found)
    tables = {name: table for name, (table, _) in (symptoms | others).items()}
    return Check(problems, autocorrelation=lags, **tables)


def warn_of_misfit(fit: Fitted, rows: Subsample) -> None:
    """Give one warning if the residuals show that the bands are clearly too narrow."""
    if not fit.structure.family.generative:
        return
    with suppress(NotImplementedError):  # a family of the user's own that has only a likelihood
        misfit = Misfit.of(fit, rows)
        if misfit.cause and misfit.results[misfit.cause].factor >= TOO_NARROW:
            for message in shape_conflict(fit)[1][:1] or advice(misfit):
                warn(message)
