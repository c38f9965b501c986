"""How predictions agree with the data: quantiles, calibration, frequencies and trends."""

import numpy as np
import pandas as pd
from scipy.special import betaincinv, ndtri

from gampymc.arrays import Floats, Integers
from gampymc.families import Response
from gampymc.families.categories import Categories
from gampymc.results.draws.predictive import Predictive, sizes_of
from gampymc.results.draws.quadrature_rule import values_at
from gampymc.results.fitted import Fitted
from gampymc.results.request import tails

_MOST_GROUPS, _MOST_BARS, _TREND_BINS = 20, 40, 200
_MOST_RANKS = 600


def normal_quantiles(residuals: Floats, ci_prob: float) -> pd.DataFrame:
    """Sorted residuals, `observed`, with the `expected`, `lower` and `upper` of a normal sample.

    The ranks are thinned in the middle, and all kept in the tails.
    """
    n = len(residuals)
    half = np.rint(np.geomspace(1, (n + 1) / 2, _MOST_RANKS // 2)).astype(int)
    ranks = np.arange(1, n + 1) if n <= _MOST_RANKS else np.union1d(half, n + 1 - half)
    shares = betaincinv(ranks[:, None], n + 1 - ranks[:, None], [0.5, *tails(ci_prob)])
    frame = pd.DataFrame(ndtri(shares), columns=["expected", "lower", "upper"])
    return frame.assign(observed=np.sort(residuals)[ranks - 1])


def calibration(response: Response, predicted: Floats, ci_prob: float) -> pd.DataFrame:
    """The `observed` share of events among rows with similar `predicted` chances.

    `lower` and `upper` are its Jeffreys interval.
    """
    groups = _bins(predicted, int(np.clip(len(predicted) ** (1 / 3), 4, _MOST_GROUPS)))
    trials = np.ones(len(response)) if response.trials is None else response.trials
    total, events, expected = (
        np.bincount(groups, response.weights * each) for each in (1, response.y, predicted)
    )
    # Weights other than the trials tell which rows count, and not how many there were.
    count = total**2 / np.bincount(groups, response.weights**2 / trials)
    seen = (count * events / total)[:, None]
    ends = betaincinv(seen + 0.5, count[:, None] - seen + 0.5, tails(ci_prob))
    frame = pd.DataFrame({"predicted": expected / total, "observed": (share := events / total)})
    return frame.assign(lower=np.fmin(ends[:, 0], share), upper=np.fmax(ends[:, 1], share))


def frequencies(fit: Fitted) -> pd.DataFrame:
    """How many rows were `observed`, and `expected`, with counts from `first` to `last`.

    These make the rootogram of Kleiber and Zeileis (2016). The rarest counts are left out.
    """
    family, response = fit.structure.family, fit.response
    values = values_at(family, Predictive.at(fit.ensemble, fit.observations.table).mean_arguments())
    low, high = np.quantile(response.observed, [0.005, 0.995], method="nearest")
    low = 0 if low < high / 2 else low
    width = (high - low) // _MOST_BARS + 1
    edges = np.arange(low, high + 2 * width + 1, width)
    if isinstance(family, Categories):
        edges = np.append(family.scores, family.scores[-1] + 1)
    below = [family.cdf(k - 1.0, *values, **sizes_of(response)) @ response.repeats for k in edges]
    observed = np.histogram(response.observed, edges - 0.5, weights=response.repeats)[0]
    columns = {"first": edges[:-1], "last": edges[1:] - 1, "observed": observed}
    return pd.DataFrame(columns | {"expected": np.maximum(np.diff(below), 0)})


def event_totals(risks: Floats, observed: Floats, expected: Floats) -> tuple[Floats, Floats]:
    """The events seen and expected in ten groups of like risk (Grønnesby and Borgan 1996)."""
    groups = _bins(risks, 10)
    return np.bincount(groups, observed), np.bincount(groups, expected)


def trend(x: Floats, y: Floats) -> Floats:
    """The (2, m) local means of `x` and `y`, under a Gaussian kernel on the ranks of `x`."""
    bins = _bins(x, _TREND_BINS)
    counts = np.bincount(bins)
    middles = (np.cumsum(counts) - counts / 2) / len(x)
    width = 0.25 * len(x) ** -0.2  # Silverman's rule, as ranks are uniform
    kernel = np.exp(-0.5 * (np.subtract.outer(middles, middles) / width) ** 2)
    return np.array([kernel @ np.bincount(bins, each) for each in (x, y)]) / (kernel @ counts)


def _bins(values: Floats, count: int) -> Integers:
    """Each value's bin, of at most `count` that hold about as many. Equal values share theirs."""
    cuts = np.quantile(values, np.arange(1, count) / count)
    return np.unique(np.searchsorted(cuts, values), return_inverse=True)[1]
