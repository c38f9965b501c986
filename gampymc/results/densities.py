"""Distributions to plot: the parameters, ρ beside its Laplace approximation, and residuals."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import betaincinv, ndtri

from gampymc.arrays import Floats
from gampymc.errors import GAMError
from gampymc.results.fitted import Fitted
from gampymc.results.request import tails

MOST_CURVES = 60
"""A longer vector shows this many of its elements, evenly spaced."""

_TRIMMED = 0.005  # Of each tail, so that a heavy one does not flatten the picture.
_BINS = 50
_MOST_RANKS = 600


@dataclass(frozen=True, eq=False)
class Marginals:
    """The densities of some of a variable's `size` elements.

    Attributes
    ----------
    curves : (2, points) arrays
        Values and their density. An element that does not vary has one point.
    """

    name: str
    size: int
    curves: list[Floats]


@dataclass(frozen=True, eq=False)
class Comparison:
    """One element of ρ: a histogram of its draws, and the Laplace density at `grid`, if any."""

    name: str
    edges: Floats
    heights: Floats
    grid: Floats
    laplace: Floats | None


def marginals(fit: Fitted) -> list[Marginals]:
    """Each term's coefficients, then each hyperparameter that is not pinned."""
    structure, ensemble = fit.structure, fit.ensemble
    draws = [(label, ensemble.coefficients(label)) for label in structure.spans]
    draws += [(h.name, h.value) for h in structure.reported(ensemble.values) if h.prior is not None]
    found = []
    for name, values in draws:
        size = values.shape[1]
        shown = np.linspace(0, size - 1, min(size, MOST_CURVES)).astype(int)
        found.append(Marginals(name, size, [_density(values[:, j]) for j in shown]))
    return found


def against_laplace(fit: Fitted) -> list[Comparison]:
    """The posterior of each element of ρ, beside its margin of Normal(ρ̂, H⁻¹)."""
    posterior, names = fit.posterior, fit.structure.vectors["rho"].coordinates
    if not names:
        raise GAMError("The model has no free hyperparameters, so it has no certificate to plot.")
    proper = np.isfinite(posterior.hessian).all() and np.linalg.eigvalsh(posterior.hessian)[0] > 0
    sds = np.sqrt(np.diag(np.linalg.inv(posterior.hessian))) if proper else np.zeros(len(names))
    found = []
    for j, (name, mode, sd) in enumerate(zip(names, posterior.rho_hat, sds, strict=True)):
        draws = posterior.rho[..., j].ravel()
        low, high = np.quantile(draws, [_TRIMMED / 5, 1 - _TRIMMED / 5])
        span = min(low, mode - 3.5 * sd), max(high, mode + 3.5 * sd)
        counts, edges = np.histogram(draws, _BINS, span)
        grid = np.linspace(edges[0], edges[-1], 300)
        laplace = np.exp(-(((grid - mode) / sd) ** 2) / 2) / sd / np.sqrt(2 * np.pi) if sd else None
        heights = counts / len(draws) / np.diff(edges)
        found.append(Comparison(str(name), edges, heights, grid, laplace))
    return found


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


def _density(draws: Floats) -> Floats:
    from arviz_stats.base import array_stats

    low, first, median, third, high = np.quantile(draws, [_TRIMMED, 0.25, 0.5, 0.75, 1 - _TRIMMED])
    spread = third - first
    if spread <= 8 * np.spacing(abs(median)):
        return np.array([[median], [np.inf]])
    kept = draws[(draws >= min(low, first - 2 * spread)) & (draws <= max(high, third + 2 * spread))]
    grid, density, _ = array_stats.kde((kept - median) / spread, bw="silverman", bw_fct=1.3)
    return np.array([median + spread * grid, density / spread * len(kept) / len(draws)])
