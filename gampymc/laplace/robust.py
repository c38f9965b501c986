"""Starts for a heavy-tailed likelihood, from fits that outliers at high leverage cannot reach.

Such rows can hold a fit through themselves, and the other rows then look like noise. So the mean is
also fitted to subsets that may be free of them, and each fit is refined by iteratively reweighted
least squares around a median scale, as for an S-estimator (Salibian-Barrera and Yohai 2006).
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.families.jet import Jet
from gampymc.families.links import Link
from gampymc.laplace.criterion import Criterion, Point
from gampymc.latent.likelihood import RowLikelihood
from gampymc.linalg.design import Block

_ROWS = 1000  # that are fitted, or five a coefficient if that is more
_SUBSETS = 12, 80  # the fewest and the most
_WORK = 2e8  # subsets × rows × coefficients², in one step
_STEPS = 3, 15  # for every subset, and then for the distinct fits
_REFINED = 6
_DISTINCT = 4.0  # scales, by which some row's mean must move for a fit to be another one
_MARGIN = 30.0  # a fit whose log posterior is this far below the best is dropped
_TAIL = 2.0  # where the family's other parameters start: degrees of freedom

type Guess = tuple[Floats, Floats]  # ρ and u


@dataclass(frozen=True)
class _Sample:
    """Some rows, with all but p coordinates held where they are.

    Attributes
    ----------
    columns : (D, m, p)
        Each predictor's columns of those p.
    offset : (D, m)
    y, weights : (m,)
    counts : (m,)
        How many rows each stands for.
    """

    columns: Floats
    offset: Floats
    y: Floats
    weights: Floats
    counts: Floats


def robust_starts(
    criterion: Criterion, point: Point, free: Integers, default: Integers
) -> Iterator[Guess]:
    """A start from each robust fit that differs from the mode at `point`, the best first.

    Only the `free` coordinates are fitted. The prior of the `default` ones is ignored, since far
    rows have set its scale.
    """
    rows, prior = criterion.rows, criterion.hyperprior
    units = (free[:, None] == np.arange(len(point.latent))).astype(float)
    sample, whole = _sample(rows, point, units), (point.precision @ units.T)[free]
    own = np.flatnonzero(sample.columns[0].any(axis=0))
    if not len(own):
        return
    logs, precision = prior.to_logs(point.rho), whole.copy()
    vague = np.flatnonzero(np.isin(free, default))
    precision[vague, vague] *= 1e-14
    pinned = not rows.modelled[0] and criterion.family.start not in prior.free
    regression = _Regression(
        sample,
        sample.columns[0][:, own],
        precision[np.ix_(own, own)],
        rows.family.link,
        point.edf()[free[own]].clip(0, 1).sum(),
        np.exp(logs[criterion.family.start]) if pinned else None,
        np.sqrt(rows.floor),
    )
    for fit, scale in regression.fits(point.latent[free[own]]):
        wanted = np.log([scale, *[_TAIL] * (len(rows.modelled) - 1)])
        logs[criterion.family] = wanted[np.logical_not(rows.modelled)]
        u = point.latent.copy()
        u[free] = 0
        u[free[own]] = fit
        for columns, offset, value in zip(
            sample.columns[1:], sample.offset[1:], wanted[list(rows.modelled)], strict=True
        ):
            u[free] += np.linalg.solve(columns.T @ columns + whole, (value - offset) @ columns)
        yield prior.to_rho(logs), u


def _sample(rows: RowLikelihood, point: Point, units: Floats) -> _Sample:
    """In one pass: the rows of most leverage in each block, and an even spread of the others."""
    design, p = rows.design, len(units)
    axes = design.lift(units)
    held = design.lift(point.latent * ~units.any(axis=0))
    covariance = design.lift_covariance(point.factor.inverse)
    share = max(_ROWS, 5 * p) / design.n_rows

    def some(block: Block) -> tuple[list[Floats], ...]:
        response, n = block.response, len(block.response)
        order = np.argsort(-block.matrix.leverage(covariance)[0, 0] * response.weights)
        # Strata of ranks that lengthen, so that the most extreme rows are all taken.
        ranks = np.linspace(0, 1, int(share * n) + 8)
        edges = np.unique(np.rint(n * ranks**2)) if share < 1 else np.arange(n + 1)
        taken = order[((edges[:-1] + edges[1:]) // 2).astype(int)]
        columns = np.stack([block.matrix.times(axis)[:, taken] for axis in axes], axis=-1)
        offset = block.predictors(held)[:, taken]
        return [columns], [offset], [response.y[taken]], [response.weights[taken]], [np.diff(edges)]

    columns, offset, *rest = design.sum(some)
    return _Sample(np.hstack(columns), np.hstack(offset), *map(np.concatenate, rest))


@dataclass(frozen=True)
class _Regression:
    """The mean alone, under Cauchy errors of one scale. Its methods take c fits at once, (c, k).

    Attributes
    ----------
    x : (m, k)
    precision : (k, k)
        The prior's.
    pinned : float, optional
        The scale, if it is not to be estimated.
    least : float
        The scale of rounding.
    """

    sample: _Sample
    x: Floats
    precision: Floats
    link: Link
    edf: float
    pinned: float | None
    least: float

    @np.errstate(all="ignore")  # under a log link a fit may overflow, and is then dropped
    def fits(self, known: Floats) -> list[tuple[Floats, float]]:
        """The good fits that differ from the `known` one and from each other, with their scales."""
        kept = self._subsets(known)
        fits = np.tile(known, (len(kept), 1))
        weights = kept / self._scale(self._residuals(fits[:1])) ** 2
        for _ in range(1 if self.link.name == "identity" else 4):
            fits = self._step(fits, weights)
        for steps in _STEPS:
            for _ in range(steps):
                residuals = self._residuals(fits)
                weights = 2 * self.sample.counts / (self._scale(residuals) ** 2 + residuals**2)
                fits = self._step(fits, weights)
            fits = self._distinct(fits, known)[:_REFINED]
            if not len(fits):
                return []
        return list(zip(fits, self._scale(self._residuals(fits))[:, 0], strict=True))

    def _subsets(self, known: Floats) -> Booleans:
        """All the rows; those that lie near the middle by several measures; and a few at random.

        A cluster masks its own leverage, but shows along an axis of extreme kurtosis (Tyler,
        Critchley, Dümbgen and Oja 2009).
        """
        m, k = self.x.shape
        residuals = self._residuals(known[None])
        gram = self.x.T @ self.x + self.precision * self._scale(residuals) ** 2
        values, vectors = np.linalg.eigh(gram)
        white = self.x @ vectors / np.sqrt(values.clip(1e-15 * values[-1]))
        leverage = np.vecdot(white, white)
        along = (white @ np.linalg.eigh(white.T * leverage @ white)[1]).T[::-1]
        along = np.vstack([along[:3], along[3:][-1:]])
        far = np.vstack([leverage, np.abs(along - np.median(along, axis=1, keepdims=True))])
        halves = np.vstack([far, residuals, -residuals])
        chosen = [
            np.ones((1, m), bool),
            halves <= np.median(halves, axis=1, keepdims=True),
            far <= np.quantile(far, 0.9, axis=1, keepdims=True),
        ]
        count = int(np.clip(_WORK / (m * k**2), *_SUBSETS))
        keys = np.random.default_rng(0).exponential(size=(count, m)) / self.sample.counts
        size = min(int(self.edf) + 1, m - 1)
        return np.vstack([*chosen, keys <= np.partition(keys, size, axis=1)[:, size, None]])[:count]

    def _residuals(self, fits: Floats) -> Floats:
        mean = self.link.inverse(fits @ self.x.T + self.sample.offset[0])
        return (self.sample.y - mean) * np.sqrt(self.sample.weights)

    def _scale(self, residuals: Floats) -> Floats:
        """The median size (c, 1) of the residuals, but for as many as a fit can make zero."""
        if self.pinned is not None:
            return np.full((len(residuals), 1), self.pinned)
        counts = self.sample.counts
        level = min(0.5 + self.edf / counts.sum() / 2, 0.9)
        sizes = np.nan_to_num(np.abs(residuals), nan=np.inf)
        middle = np.quantile(sizes, level, axis=1, weights=counts, method="inverted_cdf")
        return np.maximum(middle, self.least)[:, None]

    def _step(self, fits: Floats, weights: Floats) -> Floats:
        """One Gauss-Newton step of penalised least squares, with `weights` (c, m)."""
        eta = Jet.variable(fits @ self.x.T + self.sample.offset[0], 0, 1)
        slope = self.link.inverse(eta).derivative(0) * np.sqrt(self.sample.weights)
        score = (weights * slope * self._residuals(fits)) @ self.x - fits @ self.precision
        gram = np.array([self.x.T * each @ self.x for each in weights * slope**2]) + self.precision
        gram *= 1 + 1e-12 * np.eye(len(self.precision))
        return fits + np.linalg.solve(gram, score[..., None])[..., 0]

    def _distinct(self, fits: Floats, known: Floats) -> Floats:
        """In order, the fits that are near the best, or have the least scale, and are new."""
        residuals, counts = self._residuals(fits), self.sample.counts
        scale = self._scale(residuals)
        costs = np.log(scale + residuals**2 / scale) @ counts
        costs = np.nan_to_num(costs + np.vecdot(fits @ self.precision, fits) / 2, nan=np.inf)
        seen, kept = [self._residuals(known[None])[0]], []
        for i in np.argsort(costs):
            good = costs[i] < costs.min() + _MARGIN * np.sqrt(counts.mean())
            good |= i == scale.argmin()
            if good and np.abs(residuals[i] - seen).max(axis=1).min() > _DISTINCT * scale[i, 0]:
                seen.append(residuals[i])
                kept.append(i)
        return fits[kept]
