"""Tests that rows are independent: copies, clusters and autocorrelation.

Fitting takes the hat matrix H from the residuals' covariance, so each sum of products has H's sum
added back. Correlations R among the rows multiply the bands' average variance by tr(HR) / tr(H).
So they matter only as far as the correlated rows inform the same parts of the curves.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd
from scipy import sparse, special
from scipy.ndimage import label, minimum_filter1d

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.checks.distribution import ResidualTest, skewed_tail, upper_tail
from gampymc.checks.standardised import LEVEL, Residuals
from gampymc.checks.subsample import hashes
from gampymc.data.expression import ArrayMapper
from gampymc.latent.structure import Structure

LAGS = 5
LEAST_CORRELATION = 0.1
NEGLIGIBLE = 0.05  # the autocorrelation of rows that are as good as independent

_LAG_SHARES = np.array([4, 1, 1, 1, 1]) / 8  # of a test's level
_HAT_LAGS = 30  # over which the bands' variance is summed
_TIE_ODDS = 10  # Clusters and coarse rounding may multiply the odds of a tie by this much.
_NEARLY = 0.8  # the net share of steps that go one way, in rows that are nearly sorted
_NEARBY = 21  # distinct values, whose smallest gap is taken for the response's rounding


def repeats(residuals: Residuals) -> ResidualTest | None:
    """The share of the rows that copy an earlier one in every column that the model reads.

    Given the earlier rows with its covariates, a row ties with one of them by a known chance.
    """
    cells, _ = pd.factorize(
        hashes(residuals.rows.table) + residuals.response.weights.view(np.uint64)
    )
    later = pd.Index(cells).duplicated()
    if not later.any():
        return None
    distinct, values = np.unique(residuals.response.observed, return_inverse=True)
    pairs, _ = pd.factorize(cells * len(distinct) + values)
    copied = pd.Index(pairs).duplicated()
    gaps = minimum_filter1d(np.diff(distinct, append=np.inf), _NEARBY)
    lower, upper = (residuals.cdf((distinct + side * gaps / 2)[values]) for side in (-1, 1))
    # A value that other cells share, such as 0 or a limit of detection, is likely in any model.
    others = np.maximum(len(cells) - np.bincount(cells)[cells], 1)
    common = (np.bincount(values)[values] - np.bincount(pairs)[pairs]) / others
    new = np.where(copied, 0, np.maximum(upper - lower, common))
    chances = np.minimum(pd.Series(new).groupby(cells).cumsum().to_numpy() - new, 1)[later]
    generous = _TIE_ODDS * chances / (1 + (_TIE_ODDS - 1) * chances)
    p = upper_tail(copied.sum() - chances.sum() - 0.5, 1.0, chances)
    share = later.mean() * max(copied.sum() - chances.sum(), 0) / max(np.sum(1 - chances), 1)
    large = share > 0.05 and copied.sum() > generous.sum()
    return ResidualTest(copied.mean(), chances.sum() / len(cells), p, large, (1 - share) ** -0.5)


def clusters(subsets: Iterable[Residuals]) -> ResidualTest | None:
    """The correlation among rows that share the value of one column, or of all: the clearest."""
    return bonferroni([result for residuals in subsets for result in _clusters(residuals)])


def _clusters(residuals: Residuals) -> Iterator[ResidualTest]:
    table = residuals.rows.table
    keys: dict[tuple[str, ...], np.ndarray] = {(k,): c.values for k, c in table.plain.items()}
    if len(keys) == len(table.columns) > 1:
        keys[tuple(table.columns)] = hashes(table)
    for names, key in keys.items():
        cells, distinct = pd.factorize(key)
        if not 1 < len(distinct) < len(cells):
            continue
        yield replace(_intraclass(residuals, cells), columns=names)


def _intraclass(residuals: Residuals, cells: Integers) -> ResidualTest:
    """The sum of products within cells is a quadratic form, with known moments."""
    scores, trace = residuals.scores, residuals.leverage.sum()
    sizes, squares = np.bincount(cells), np.bincount(cells, scores**2)
    fitted = np.sum(_totals(cells, residuals.hat_root) ** 2) - trace
    products = np.sum(np.bincount(cells, scores) ** 2 - squares) + fitted
    pairs, variances = sizes * (sizes - 1.0), np.maximum(squares / sizes, 1)
    p = skewed_tail(products, 2 * pairs @ variances**2, 8 * (pairs * (sizes - 2)) @ variances**3)
    value = min(products / pairs.sum(), 1.0)
    # However weak, a correlation matters in cells that are large enough.
    large = products / len(cells) > 2 * LEAST_CORRELATION
    return ResidualTest(value, 0.0, p, large, np.sqrt(1 + max(value, 0) * max(fitted / trace, 0)))


def bonferroni(results: list[ResidualTest]) -> ResidualTest | None:
    """The most significant of some tests of one kind, with Bonferroni's correction."""
    if not results:
        return None
    best = min(results, key=lambda each: (not each.large, each.p))
    return replace(best, p=min(1.0, best.p * len(results)))


@dataclass(frozen=True, eq=False)
class ResidualSeries:
    """Residuals in some order, with the rows that share a place in it pooled.

    Attributes
    ----------
    places : (n,)
        Each row's place.
    groups : (places,)
        The series that each place belongs to.
    """

    residuals: Residuals
    places: Integers
    groups: Integers

    @classmethod
    def of_rows(cls, residuals: Residuals) -> "ResidualSeries":
        return cls(residuals, np.arange(len(residuals)), np.zeros(len(residuals), int))

    @classmethod
    def along(
        cls, residuals: Residuals, axis: ArrayMapper, by: ArrayMapper | None
    ) -> "ResidualSeries":
        table = residuals.rows.table
        distinct, ranks = np.unique(table.numbers(axis), return_inverse=True)
        levels = 0 if by is None else table.factor(by).codes.astype(np.int64)
        keys, places = np.unique(levels * len(distinct) + ranks, return_inverse=True)
        return cls(residuals, places, keys // len(distinct))

    def at_lag(self, lag: int) -> tuple[float, float, float]:
        """The autocorrelation, its standard error under independence, and H's sum at that lag."""
        values, root, trace = self._pooled
        paired = self.groups[lag:] == self.groups[:-lag]
        products, count = (values[lag:] * values[:-lag])[paired], max(paired.sum(), 1)
        fitted = np.vecdot(root[lag:], root[:-lag]) @ paired
        # Fitting also narrows the sum's spread (Durbin and Watson 1950), here to first order.
        spare = max(1 - trace / len(values), 0.5)
        error = np.sqrt(np.maximum(products @ products, count * spare**2)) / count
        return (products.sum() + fitted) / count, error, fitted

    def first_lags(self) -> Floats:
        """`at_lag` for each of the lags that are tested, (3, LAGS)."""
        return np.array([self.at_lag(lag + 1) for lag in range(LAGS)]).T

    def clearest_lag(self) -> tuple[int, ResidualTest]:
        correlations, errors, _ = self.first_lags()
        chances = special.ndtr(-correlations / errors) / _LAG_SHARES
        best = np.lexsort([chances, correlations <= LEAST_CORRELATION])[0]
        value = correlations[best]
        return best + 1, ResidualTest(
            value, 0.0, min(chances[best], 1.0), value > LEAST_CORRELATION
        )

    def test(self) -> ResidualTest:
        """That of the `clearest_lag`, with how much a failure matters and how far it reaches."""
        first, result = self.clearest_lag()
        if not result.failed:
            return result
        lags = np.unique(np.geomspace(first, len(self.groups), 60).astype(int)).tolist()
        faded = (lag for lag in lags if self.at_lag(lag)[0] < NEGLIGIBLE)
        return replace(result, factor=self._factor(), span=next(faded, len(self.groups)))

    def _factor(self) -> float:
        """How many times too narrow the bands are, given what the fit has taken of the noise.

        A curve absorbs the slow part of correlated noise, so the residuals understate both its
        correlation and its variance. The noise is taken to be at least as correlated as the AR(1)
        process that would leave these residuals, whose covariance is about (I − H)R.
        """
        count, trace = len(self.groups), self._pooled[2]
        lags = np.arange(1, _HAT_LAGS + 1)
        measured, _, fitted = np.array([self.at_lag(lag) for lag in lags.tolist()]).T
        # Noise that is slower than the curve cannot be told from it.
        phi = np.linspace(0, max(1 - trace / count, measured[0]), 100)[:, None]
        shifted = (phi ** (lags - 1) + phi ** (lags + 1)) @ fitted + phi[:, 0] * trace
        left = count - trace - 2 * phi**lags @ fitted
        pairs = np.sum(self.groups[1:] == self.groups[:-1])
        expected = (pairs * phi[:, 0] - shifted) / left
        seen = (pairs * measured[0] - fitted[0]) / (count - trace)
        likeliest = np.argmin(np.where(left > 0, np.abs(expected - seen), np.inf))
        shared = max(measured[:LAGS] @ fitted[:LAGS], phi[likeliest] ** lags @ fitted)
        inflation = 1 + 2 * shared / self.residuals.leverage.sum()
        return np.sqrt(np.fmax(inflation * (count - trace) / left[likeliest], 1))

    @cached_property
    def _pooled(self) -> tuple[Floats, Floats, float]:
        """The places' scores, scaled as `scores` are, and the hat matrix's root and trace."""
        scores, sizes = self.residuals.scores, np.sqrt(np.bincount(self.places))
        values = np.bincount(self.places, scores - scores.mean()) / sizes
        root = _totals(self.places, self.residuals.hat_root) / sizes[:, None]
        left = max(len(values) - (trace := float(np.sum(root**2))), 0)
        return values * np.sqrt(left / (values @ values or 1.0)), root, trace


def lag_table(residuals: Residuals) -> pd.DataFrame:
    """The autocorrelation in the order of the rows, and the limit above which it is a fault."""
    correlations, errors, _ = ResidualSeries.of_rows(residuals).first_lags()
    limits = np.maximum(LEAST_CORRELATION, -special.ndtri(LEVEL * _LAG_SHARES) * errors)
    lags = [f"lag {lag + 1}" for lag in range(LAGS)]
    return pd.DataFrame({"correlation": correlations, "limit": limits}, lags)[: len(residuals) - 1]


def orders(structure: Structure) -> Iterator[tuple[ArrayMapper, ArrayMapper | None]]:
    """Each smooth's axes, overall and within its factor, and any axis within each group effect."""
    terms = structure.terms["mu"]
    groups = [c.input for t in terms if t.kind == "group" for c in t.covariates if c.levels]
    for term in terms:
        axes = [c.input for c in term.covariates if c.role == "axis" and not c.levels]
        factors = [c.input for c in term.covariates if c.levels]
        smooth = term.size is not None or term.kind == "algebra"
        yield from product(axes, [None, *factors, *groups] if smooth else groups)
    if structure.errors:
        yield structure.errors.time, structure.errors.by


def sorted_by_response(residuals: Residuals) -> bool:
    """Whether the rows seem sorted by the response, within blocks that the model may not know.

    They do if the response moves one way but where some columns change their value, or nearly
    always though its fitted mean does not, or in stretches that behave as sorted blocks do.
    """
    steps = np.sign(np.diff(residuals.response.y))
    trend = np.sign(np.diff(residuals.mean)).mean()
    changes = [np.diff(column.values) != 0 for column in residuals.rows.table.plain.values()]
    breaks = [np.zeros(len(steps), bool), *(each for each in changes if each.mean() <= 0.5)]

    def one_way(between: Booleans, share: float = 1.0) -> bool:
        inside = steps[~between]
        return bool(abs(inside.sum()) >= share * np.count_nonzero(inside) > 0)

    return (
        any(map(one_way, breaks))
        or one_way(np.any(breaks, axis=0), _NEARLY if abs(trend) < _NEARLY / 2 else 1.0)
        or any(_sorted_blocks(residuals, steps == back) for back in (-1, 1))
    )


def _sorted_blocks(residuals: Residuals, ends: Booleans) -> bool:
    """Whether the stretches between `ends` are long, and yet sum as independent rows do.

    Sorting a block leaves its total alone. Autocorrelation spreads the totals, or links them.
    """
    if special.bdtr(ends.sum(), len(ends), 0.5) > LEVEL:
        return False
    blocks = np.append(0, np.cumsum(ends))
    squares = np.bincount(blocks, residuals.scores) ** 2 / np.bincount(blocks)
    totals = ResidualSeries(residuals, blocks, np.zeros(len(squares), int))
    return (
        special.chdtrc(len(squares), squares.sum()) > LEVEL and not totals.clearest_lag()[1].failed
    )


def neighbours(residuals: Residuals, outliers: ResidualTest) -> ResidualTest:
    """The outliers, or the rows around the worst along a smooth, if those are far out with it."""
    if not outliers.failed:
        return outliers
    table = residuals.rows.table
    worst = np.flatnonzero(table.rows == outliers.rows[0])[0]
    sizes = residuals.studentised
    far = (residuals.raw * residuals.raw[worst] > 0) & (sizes > 1)
    for axis, by in orders(residuals.fit.structure):
        if table.numbers(axis).ndim > 1:
            continue
        order = np.argsort(ResidualSeries.along(residuals, axis, by).places, kind="stable")
        stretches, _ = label(far[order])
        rows = order[far[order] & (stretches == stretches[order == worst])]
        others = sizes[rows[rows != worst]]
        if others.sum() > -special.ndtri(LEVEL) * np.sqrt(len(others)):
            found = tuple(table.rows[rows].tolist())
            return replace(outliers, rows=found, columns=table.sources(axis))
    return outliers


def _totals(cells: Integers, values: Floats) -> Floats:
    """The sums of the rows of `values` in each cell."""
    count = len(cells)
    return sparse.csc_array((np.ones(count), cells, np.arange(count + 1))) @ values
