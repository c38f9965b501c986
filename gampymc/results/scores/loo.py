"""Leave-one-out cross-validation by Pareto-smoothed importance sampling, a block at a time.

The method is that of Vehtari, Gelman and Gabry (2017), and the result is `arviz.loo`'s. ArviZ
smooths one row at a time, which takes five times as long, so here a block's are smoothed at once.
"""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import log_softmax, softmax

from gampymc.arrays import Floats, Integers
from gampymc.errors import GAMError, warn
from gampymc.families import Response
from gampymc.jit import jit
from gampymc.latent.names import ROW
from gampymc.results.draws.predictive import CACHED_ROWS, PredictiveBlock
from gampymc.results.fitted import Fitted
from gampymc.results.idata import log_likelihood, row_group
from gampymc.results.jacobian import log_jacobian

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDDataLOO

_FEWEST_DRAWS = 25  # a fifth of them is the shortest tail that can be fitted
_MOST_MONITORED = 600
_WIDEST = 700.0  # the exponential of this is still finite


def loo(fit: Fitted) -> "ELPDDataLOO":
    """See `Fit.loo`."""
    from arviz_stats.utils import ELPDDataLOO
    from xarray import DataArray

    from gampymc.results.on_demand import on_demand

    count, n = fit.ensemble.count, len(fit.response)
    if count < _FEWEST_DRAWS:
        raise GAMError(f"loo() needs at least {_FEWEST_DRAWS} draws, but the fit has {count}.")
    efficiency = _efficiency(fit)
    tail = int(3 * np.sqrt(count / efficiency) if count * efficiency > 225 else count / 5)
    model = fit.model_at(fit.observations.table, fit.response, "others")
    blocks = model.map(lambda at: pointwise(_logs(at, fit.response), tail), CACHED_ROWS)
    elpd, density, k = np.hstack(list(blocks))
    jacobian = log_jacobian(fit.structure, fit.observations, fit.response)
    elpd, density = elpd + jacobian, density + jacobian
    good_k = min(1 - 1 / np.log10(count), 0.7)
    if doubtful := int((k > good_k).sum()):
        warn(
            f"Pareto k is above {good_k:.2f} at {doubtful} of {n} rows, most of all at row "
            f"{fit.observations.rows[k.argmax()]}, so LOO is unreliable there. Such rows are "
            "influential: check them, or use a family with heavier tails."
        )
    coords = {ROW: fit.observations.rows}
    weights = on_demand((*fit.ensemble.shape, n), partial(_weights_at, fit, tail))
    return ELPDDataLOO(
        elpd=float(elpd.sum()),
        se=float(np.sqrt(n * elpd.var(ddof=min(1, n - 1)))),
        p=float((density - elpd).sum()),
        n_samples=count,
        n_data_points=n,
        scale="log",
        warning=bool(doubtful),
        good_k=good_k,
        elpd_i=DataArray(elpd, coords, ROW, "elpd_i"),
        pareto_k=DataArray(k, coords, ROW, "pareto_k"),
        log_weights=row_group(fit.structure, fit.observations, weights)[fit.structure.response],
    )


def _logs(at: PredictiveBlock, response: Response) -> Floats:
    """The (n, S) log-likelihoods. A draw that rules a row out counts as its worst other draw.

    Only an approximation has such draws, where the support depends on the parameters.
    """
    logs = log_likelihood(at, response).T
    if (impossible := np.isneginf(logs)).any():
        worst = logs.min(axis=1, keepdims=True, where=~impossible, initial=np.inf)
        return np.where(impossible & np.isfinite(worst), worst, logs)
    return logs


def pointwise(logs: Floats, tail: int) -> Floats:
    """Each row's elpd, log predictive density and Pareto k, (3, n), from log-likelihoods (n, S).

    The `tail` largest weights, which are those of the lowest likelihoods, are smoothed.
    """
    count = logs.shape[1]
    logs = np.partition(np.ascontiguousarray(logs), tail, axis=1)
    logs[:, :tail] = -np.sort(-logs[:, :tail], axis=1)
    lowest, highest = logs[:, tail - 1], logs.max(axis=1)
    likelihoods = np.exp(logs - highest[:, None])
    density = highest + np.log(likelihoods.mean(axis=1))
    weights, wide = likelihoods[:, tail - 1, None] / likelihoods, highest - lowest > _WIDEST
    weights[wide] = np.exp(lowest[wide, None] - logs[wide])
    raw, cutoff = weights[:, :tail], weights[:, tail, None]
    smooth, k = _smooth_tail(raw, cutoff)
    # Outside the tail, a weight times its likelihood is the lowest likelihood.
    ratios = (smooth * np.exp(np.minimum(logs[:, :tail] - lowest[:, None], _WIDEST))).sum(axis=1)
    total = smooth.sum(axis=1) + weights[:, tail:].sum(axis=1)
    elpd = lowest + np.log((count - tail + ratios) / total)
    # No fit means a tail that is flat, or one whose largest weight swamps the others.
    return np.stack(
        [elpd, density, np.where(np.isfinite(k), k, np.where(cutoff[:, 0] > 0.5, 0, np.inf))]
    )


@np.errstate(all="ignore")
def log_weights(logs: Floats, tail: int) -> Floats:
    """The normalised, smoothed log weights (n, S) behind `pointwise`, in the order of the draws."""
    ratios = logs.min(axis=1, keepdims=True) - logs
    largest = np.argsort(ratios, axis=1)[:, -tail - 1 :]
    weights = np.exp(np.take_along_axis(ratios, largest, axis=1))
    smooth, _ = _smooth_tail(weights[:, 1:], weights[:, :1])
    np.put_along_axis(ratios, largest[:, 1:], np.log(smooth), axis=1)
    return log_softmax(ratios, axis=1)


def _weights_at(fit: Fitted, tail: int, index: int | slice | Integers) -> Floats:
    """`log_weights` (chains, draws, rows) at some of the training rows."""
    rows = np.arange(len(fit.response))[index]
    response = fit.response.take(rows.ravel())
    model = fit.model_at(fit.observations.table.take(rows.ravel()), response, "others")
    weights = model.fill(lambda at: log_weights(_logs(at, response), tail).T)
    return weights.reshape(*fit.ensemble.shape, *rows.shape)


def _smooth_tail(raw: Floats, cutoff: Floats) -> tuple[Floats, Floats]:
    """Pareto quantiles for each row's largest weights, which rise from `cutoff` to 1, and its k."""
    k, scale = _fit_pareto(raw - cutoff)
    survival = 1 - (np.arange(raw.shape[1]) + 0.5) / raw.shape[1]
    smooth = cutoff + (scale / k)[:, None] * np.expm1(-k[:, None] * np.log(survival))
    return np.where(np.isfinite(smooth), np.minimum(smooth, 1.0), raw), k


def _fit_pareto(excess: Floats) -> tuple[Floats, Floats]:
    """The generalised Pareto's shape and scale for each sorted row, by Zhang and Stephens' rule."""
    size = excess.shape[1]
    points = 30 + int(np.sqrt(size))
    quartile = excess[:, int(size / 4 + 0.5) - 1, None]
    theta = 1 / excess[:, -1:] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    shapes = _mean_logs(theta, excess)
    best = (theta * softmax(size * (np.log(-theta / shapes) - shapes), axis=1)).sum(axis=1)
    k = np.log1p(-best[:, None] * excess).mean(axis=1)
    return (size * k + 5) / (size + 10), -k / best  # as if ten more points had shown 0.5


@jit(fastmath={"reassoc"})
def _mean_logs(theta: Floats, excess: Floats) -> Floats:
    """The mean of log(1 − θx) over each row's x, for each of its θ, with one log where it can."""
    out = np.empty(theta.shape)
    for i, j in np.ndindex(theta.shape):
        product = 1.0
        for x in excess[i]:
            product *= 1 - theta[i, j] * x
        if 1e-300 < product < np.inf:
            out[i, j] = np.log(product)
        else:
            out[i, j] = 0.0
            for x in excess[i]:
                out[i, j] += np.log1p(-theta[i, j] * x)
    return out / excess.shape[1]


def _efficiency(fit: Fitted) -> float:
    """The variables' average effective sample size, as a share of the draws."""
    from arviz_stats.base import array_stats

    ensemble = fit.ensemble
    if ensemble.shape[0] == 1:
        return 1.0
    monitored = []
    for _, variables in ensemble.variables():
        columns = np.hstack([each.reshape(len(each), -1) for each in variables.values()])
        monitored.append(columns[:, :: 1 + columns.shape[1] // _MOST_MONITORED].copy())
    ess = array_stats.ess(np.vstack(monitored).T.reshape(-1, *ensemble.shape), method="mean")
    return float(np.nanmean(ess)) / ensemble.count
