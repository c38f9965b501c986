"""Tests of the residuals' distribution: dispersion, unequal variance, zeros, tails, outliers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from gampymc.arrays import Floats
from gampymc.checks.standardised import LEVEL, Residuals
from gampymc.inference.certificate import kish_ess

_LEAST_RATIO = 1.2  # A variance or a count this near to the model's is of no consequence.
_LEAST_KURTOSIS = 4.0  # that of Student's t with 10 degrees of freedom
_FEWEST_FOR_TAILS = 20
_LEAST_SD_RATIO = 2.0
_BINS = 5  # of a covariate, whose spreads are compared
_FEWEST_IN_BIN = 5


@dataclass(frozen=True)
class ResidualTest:
    """What one test found.

    Attributes
    ----------
    value, expected : float
        The statistic, and what a right model gives.
    p : float
        The chance of such a value under a right model, at most.
    large : bool
        Whether the departure is large enough to matter.
    factor : float
        How many times too narrow it makes the bands. It is worked out only for a failed test.
    columns, within : names of columns
        Those that the statistic runs along, and those whose levels it stays within.
    rows : positions in the data
        The rows at fault.
    span : int
        The lag at which an autocorrelation has died out.
    """

    value: float
    expected: float
    p: float
    large: bool | np.bool = True
    factor: float = 1.0
    columns: tuple[str, ...] = ()
    within: tuple[str, ...] = ()
    rows: tuple[int, ...] = ()
    span: int = 1

    @property
    def failed(self) -> bool:
        return bool(self.large and self.p < LEVEL)


def dispersion(residuals: Residuals) -> ResidualTest | None:
    """The scatter over the model's, without outliers. A single trial has no dispersion.

    The size is Pearson's. The test is on quantile residuals, which are chi-square even for sparse
    counts. Fitting takes a share h of a row's variance, and of a count's at most that.
    """
    if not (counts := _ordinary(residuals)).any():
        return None
    squares, left = residuals.quantile**2, 1 - residuals.leverage
    size = kish_ess(counts)
    ratio, spare = np.average(squares, weights=counts), np.average(left, weights=counts)
    if ratio < spare:
        p = special.chdtr(size * spare, size * ratio)
        return ResidualTest(ratio / spare, 1.0, p, ratio / spare < 1 / _LEAST_RATIO)
    value = max(ratio, np.average(residuals.pearson**2, weights=counts)) / spare
    p = special.chdtrc(size, size * ratio)
    return ResidualTest(value, 1.0, p, value > _LEAST_RATIO, np.sqrt(value))


def unequal_variance(residuals: Residuals) -> Iterator[ResidualTest]:
    """For each column that the dispersion ignores, the largest sd over the smallest, among bins.

    The test is Kruskal and Wallis's (1952) on the residuals' sizes, which outliers cannot sway.
    """
    structure, table = residuals.fit.structure, residuals.rows.table
    if residuals.response.discrete or not structure.family.parameters:
        return
    terms = structure.terms.get(structure.family.parameters[0].name, ())
    known = {name for term in terms for name in table.sources(*term.inputs)}
    if residuals.response.censoring:
        sizes = pd.Series(abs(residuals.quantile))
    else:
        sizes = pd.Series(abs(residuals.interior) if structure.family.atoms else residuals.deleted)
    ranks = sizes.rank(pct=True)
    for name, column in table.plain.items():
        if name in known:
            continue
        places = pd.Series(column.values).rank(pct=True)
        bins = column.values if column.is_factor else np.ceil(_BINS * places).to_numpy()
        counts = sizes.groupby(bins).count()
        if len(counts := counts[counts >= _FEWEST_IN_BIN]) < 2:
            continue
        shifts = ranks.groupby(bins).mean()[counts.index] - ranks.mean()
        p = special.chdtrc(len(counts) - 1, 12 * counts @ shifts**2)
        spreads = sizes.groupby(bins).median()[counts.index]
        ratio = spreads.max() / spreads.min()
        yield ResidualTest(ratio, 1.0, p, ratio > _LEAST_SD_RATIO, columns=(name,))


def zeros(residuals: Residuals) -> ResidualTest | None:
    """The share of the counts that are 0."""
    if not residuals.response.discrete or not (counts := _ordinary(residuals)).any():
        return None
    chances = residuals.chance_of_zero()
    seen, expected = float(counts @ (residuals.response.observed == 0)), float(counts @ chances)
    p = upper_tail(seen - expected - 0.5 * counts.max(), counts, chances)
    total = counts.sum()
    return ResidualTest(seen / total, expected / total, p, seen - expected > 0.02 * total)


def tails(residuals: Residuals) -> ResidualTest | None:
    """The quantile residuals' kurtosis, less an outlier, by Anscombe and Glynn's test (1983)."""
    counts = _ordinary(residuals) if residuals.response.discrete else residuals.counts.copy()
    counts[residuals.deleted.argmax()] *= ~residuals.outlying.any()
    counts[residuals.outlying & (residuals.leverage == 0)] = 0
    if (n := kish_ess(counts)) < _FEWEST_FOR_TAILS:
        return None
    # The moments are those of each residual plus the normal part, of variance h, that was fitted.
    squares = (residuals.quantile - np.average(residuals.quantile, weights=counts)) ** 2
    fitted = residuals.leverage * min(np.average(squares / (1 - residuals.leverage.mean())), 1)
    second, fourth = squares + fitted, squares**2 + 6 * squares * fitted + 3 * fitted**2
    kurtosis = np.average(fourth, weights=counts) / np.average(second, weights=counts) ** 2
    variance = 24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    skew = 6 * (n * n - 5 * n + 2) / ((n + 7) * (n + 9))
    skew *= np.sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
    df = 6 + 8 / skew * (2 / skew + np.sqrt(1 + 4 / skew**2))
    excess = (kurtosis - 3 * (n - 1) / (n + 1)) * np.sqrt(2 / (df - 4) / variance)
    p = special.chdtr(df, (df - 2) / np.maximum(1 + excess, 1e-9))
    return ResidualTest(kurtosis, 3.0, p, kurtosis > _LEAST_KURTOSIS)


def outliers(residuals: Residuals) -> ResidualTest:
    """The largest leave-one-out residual, and the rows that chance cannot explain, worst first.

    Rows that the family discounts, as t does, have no leverage, and are no fault. Nor are those
    that are far out only because the worst has pulled the curve away from them.
    """
    sizes, limit = residuals.studentised, residuals.critical_value(LEVEL)
    far = np.flatnonzero(residuals.outlying & (residuals.leverage > 0))
    far = far[np.argsort(-sizes[far])]
    pull = np.max(residuals.dffits[far] * (1 - limit / sizes[far]), initial=0)  # beyond chance
    own = sizes[far] - pull * np.sqrt(residuals.leverage[far]) > limit
    named = [*far[:1], *far[1:][own[1:]]]
    return ResidualTest(
        sizes.max(),
        residuals.critical_value(0.5),
        min(residuals.n_tests * special.stdtr(residuals.residual_df, -sizes.max()), 1.0),
        large=bool(named),
        factor=np.hypot(1, pull),
        rows=tuple(residuals.rows.table.rows[named].tolist()),
    )


def upper_tail(excess: float, weights: Floats | float, chances: Floats) -> float:
    """The chance that a weighted count of independent events passes its mean by `excess`."""
    variances = weights**2 * chances * (1 - chances)
    return skewed_tail(excess, variances.sum(), np.sum(variances * weights * (1 - 2 * chances)))


def skewed_tail(excess: float, variance: float, third: float) -> float:
    """The chance of passing the mean by `excess`, by a chi-square with these central moments."""
    if excess <= 0:
        return 1.0
    variance = max(variance, 1e-12)
    df = 8 / max(third / variance**1.5, 1e-3) ** 2
    return special.chdtrc(df, df + excess * np.sqrt(2 * df / variance))


def _ordinary(residuals: Residuals) -> Floats:
    """Each row's count, or 0 for an outlier and for a response that is 0 or 1, or a category."""
    response = residuals.response
    family = residuals.fit.structure.family
    binary = bool(family.levels) or (family.support.upper == 1 and response.discrete)
    varied = not binary or (response.trials is not None and response.trials > 1)
    return residuals.counts * ~residuals.outlying * varied
