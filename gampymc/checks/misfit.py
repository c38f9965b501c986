"""Every test of the residuals, and the likeliest cause of their failures."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from gampymc.checks import dependence, distribution
from gampymc.checks.dependence import ResidualSeries
from gampymc.checks.distribution import ResidualTest
from gampymc.checks.standardised import Residuals, few_draws
from gampymc.checks.subsample import Subsample, subsample
from gampymc.data.expression import ArrayMapper
from gampymc.data.parts import Parts
from gampymc.families.start import Batch
from gampymc.latent.structure import Structure
from gampymc.results.fitted import Fitted

TOO_NARROW = 1.3
"""Bands that should be this many times wider get a warning. At 95% they cover 87%."""

_EXACT = 1e-3  # Residuals below this share of the response's sd are not noise.


@dataclass(frozen=True, eq=False)
class Misfit:
    """The results of the tests that apply, by name, with causes before their symptoms."""

    results: dict[str, ResidualTest]
    runs: Residuals

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, fit: Fitted, rows: Subsample) -> "Misfit":
        fit = _within_one_mode(fit)
        ensemble = few_draws(fit)

        @cache
        def at(batch: Batch) -> Residuals:
            return Residuals(fit, ensemble, batch)

        runs = at(rows.runs)
        if not np.ptp(runs.response.y) or runs.raw.std() < _EXACT * runs.response.y.std():
            return cls({}, runs)
        suspects, scatter = at(rows.suspects), distribution.dispersion(runs)
        outliers = dependence.neighbours(suspects, distribution.outliers(suspects))
        variance = dependence.bonferroni(list(distribution.unequal_variance(runs)))
        windows = {axis: at(batch) for axis, batch in rows.windows.items() if len(batch)}
        excess = scatter.value - 1 if scatter else 0.0
        # One row can explain other failures only if it outweighs what they find in all the rest.
        worst = suspects.deleted.max()
        dominant = worst**2 > fit.n_rows * max(excess, 2 * dependence.LEAST_CORRELATION)
        if variance and variance.failed and not dominant:  # The noisiest rows only seem far out.
            outliers = replace(outliers, factor=1.0)
        tied = len(rows.ties) and runs.response.censoring is None  # limits tie many rows
        ranked = [
            ("repeats", dependence.repeats(at(rows.ties)) if tied else None),
            ("outliers", dominant and outliers),
            ("dispersion", excess > 0 and scatter),
            ("clusters", dependence.clusters(dict.fromkeys([runs, *windows.values()]))),
            ("autocorrelation", _autocorrelation(runs, windows)),
            ("variance", variance),
            ("outliers", outliers),
            ("zeros", runs.response.censoring is None and distribution.zeros(runs)),
            ("tails", distribution.tails(runs)),
            ("dispersion", scatter),
        ]
        return cls({name: each for name, each in ranked if isinstance(each, ResidualTest)}, runs)

    @property
    def cause(self) -> str | None:
        """The first failed test that makes the bands too narrow, or else the first that failed."""
        failed = [name for name, result in self.results.items() if result.failed]
        return min(failed, key=lambda name: self.results[name].factor < TOO_NARROW, default=None)

    def table(self) -> pd.DataFrame:
        rows = [
            (each.value, each.expected, each.p, "failed" if each.failed else "passed", _where(each))
            for each in self.results.values()
        ]
        columns = ["value", "expected", "p", "test", "where"]
        return pd.DataFrame(rows, list(self.results), columns).sort_index()


def misfit_rows(structure: Structure, rows: Parts[Batch]) -> Subsample:
    """The rows whose residuals are tested, from at most one pass."""
    first, axes = rows.sample.table.take(slice(1)), dict(dependence.orders(structure))
    return subsample(rows, [axis for axis in axes if first.numbers(axis).ndim == 1])


def _within_one_mode(fit: Fitted) -> Fitted:
    """The fit with only the draws of its heaviest mode. A mean between two modes fits neither."""
    drawn = fit.posterior
    if (modes := drawn.stats.get("mode")) is None:
        return fit
    own = modes == np.bincount(modes.ravel()).argmax()
    rho, latent = drawn.rho[own][None], drawn.latent[own][None]
    return replace(fit, posterior=replace(drawn, rho=rho, latent=latent, mean=latent[0].mean(0)))


def _autocorrelation(runs: Residuals, windows: dict[ArrayMapper, Residuals]) -> ResidualTest | None:
    """Along a covariate if it shows about as much there, since that says more than row order."""
    table, found = runs.rows.table, []
    for axis, by in dict.fromkeys(dependence.orders(runs.fit.structure)):
        if axis in windows:
            within = () if by is None else table.sources(by)
            result = ResidualSeries.along(windows[axis], axis, by).test()
            found.append(replace(result, columns=table.sources(axis), within=within))
    tabulated = runs.counts.max() > 1 and not (runs.counts % 1).any()  # a table of frequencies
    in_order = not tabulated and not dependence.sorted_by_response(runs)
    by_row = [ResidualSeries.of_rows(runs).test()] if in_order else []
    both = [each for each in map(dependence.bonferroni, (found, by_row)) if each]
    if failed := [each for each in both if each.failed]:
        least = max(each.value for each in failed) - dependence.LEAST_CORRELATION
        return next(each for each in failed if each.value >= least)
    return min(both, key=lambda each: each.p, default=None)


def _where(result: ResidualTest) -> str:
    if result.rows:
        return f"row {result.rows[0]}"
    return " within ".join(":".join(names) for names in (result.columns, result.within) if names)
