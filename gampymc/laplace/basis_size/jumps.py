"""How likely a monotone curve is to jump, and where.

A smooth curve is rounded at a jump, and too sure of itself there. So its partial residuals are
summed in fine cells, and its evidence is set against that of a change-point model: a hidden level
that moves one way only, and seldom. The forward-backward recursion sums over all such staircases
(Chib 1998). Unless they lose clearly, the term becomes a `Staircase` with their chances of jumps.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.ndimage import median_filter
from scipy.special import expit, logsumexp

from gampymc.arrays import Floats
from gampymc.bases.basis import Basis
from gampymc.bases.composite import Product
from gampymc.bases.knots import quantiles
from gampymc.bases.quantile_sketch import distinct_of
from gampymc.bases.shapes import signs_of
from gampymc.bases.spline import Spline
from gampymc.data.table import Table
from gampymc.formula.term import Term, TermSpec
from gampymc.formula.terms.shaped import LARGEST_SHAPED, ShapedSmooth
from gampymc.formula.terms.smooths import CURVE_SIZE
from gampymc.formula.terms.staircase import Jumps, Staircase
from gampymc.formula.terms.varying import By
from gampymc.laplace.basis_size.working import Question, tally
from gampymc.laplace.linearised import linearised
from gampymc.laplace.solution import Solution, solve_terms
from gampymc.latent.defaults import scale
from gampymc.latent.limits import has_room, replaced
from gampymc.latent.parts import Part
from gampymc.priors import DefaultPrior

_CELLS, _LEVELS = 500, 400
_FEW_VALUES = 8  # Over so few, any curve is a staircase, and the smooth follows it as well.
_JUMPS = 12.0  # a rate, at which a staircase has two or three jumps on average
# Log odds against a staircase, by the smooth's `_resolution`. A faint curve often rivals a
# staircase by chance, and a clear one hardly ever, so it needs no such guard.
_RESOLUTIONS, _SMOOTH_ODDS = (16.5, 18.5), (2.5, -0.5)
_FLAT_ODDS = 6.0  # Noise about a flat curve should not be read as small steps.
_LEAST_ODDS = -1.0  # below which it is left as a smooth
_WORTH_KNOTS = 0.25  # a chance
_CORNERS = np.array([0.02, 0.3, 0.7, 0.98])  # quantiles of a jump's place
_CLOSE = 0.005, 0.03  # of the values, on either side: the least and the most
_MOST_JUMPS = (LARGEST_SHAPED - CURVE_SIZE) // 4


class _Cells(NamedTuple):
    """A term's basis, with narrow cells in place of its spline."""

    basis: Basis

    def tally(self, table: Table, residuals: Floats, weights: Floats) -> tuple[Floats, ...]:
        """Each cell's weight, and its weighted sum of residuals."""
        rows = self.basis.rows(table)
        return tuple(
            np.bincount(rows.columns.ravel(), (weights[:, None] * own).ravel(), rows.size)
            for own in (rows.value**2, rows.value * residuals[:, None])
        )


def with_jumps(solution: Solution, specs: Iterable[TermSpec]) -> Solution:
    """The solution as it is, or solved again with each curve that may jump as a `Staircase`."""
    problem, terms = solution.problem, solution.structure.terms
    curves = [spec for spec in specs if _may_jump(solution, spec)]
    smooth = linearised(solution) if curves else solution
    for term in (_staircase(smooth, spec) for spec in curves):
        if term is not None and has_room(terms, term, problem.by_rows):
            terms = replaced(terms, term)
    return solution if terms is solution.structure.terms else solve_terms(problem, terms)


def _curve(spec: TermSpec) -> Any:
    return spec.term if isinstance(spec, By) else spec


def _may_jump(solution: Solution, spec: TermSpec) -> bool:
    """Whether it is only monotone, with its basis and prior left open, and independent rows."""
    curve, structure = _curve(spec), solution.structure
    if not (isinstance(curve, ShapedSmooth) and list(signs_of(curve.shapes)) == [1]):
        return False
    name = f"{structure.names[str(spec.label)]}_sd"
    default = any(h.name == name and isinstance(h.prior, DefaultPrior) for h in structure.hypers)
    return default and curve.automatic and curve.id is None and structure.errors is None


def _staircase(solution: Solution, spec: TermSpec) -> Term | None:
    """The term as a staircase, if its odds are worth it."""
    curve, rows = _curve(spec), solution.problem.tables
    distinct = distinct_of(rows, curve.input)
    if len(distinct) <= _FEW_VALUES:
        return None
    part = next(part for part in solution.structure.parts if part.labels[0] == spec.label)
    marks = quantiles(distinct, min(len(distinct), _CELLS))
    odds, jumps, rise = _weigh(solution, part, curve, marks)
    if not odds > _LEAST_ODDS:
        return None
    if len(distinct) > _CELLS:  # Look again, with finer cells at the likely places.
        shares = np.linspace(0, jumps.sum(), _CELLS)
        near = distinct.searchsorted(np.interp(shares, np.append(0, jumps.cumsum()), marks))
        even = np.linspace(0, len(distinct) - 1, _CELLS // 2).astype(int)
        marks = distinct[np.unique(np.r_[even, near - 1, near].clip(0, len(distinct) - 1))]
        jumps = _weigh(solution, part, curve, marks)[1]
    corners, located, elsewhere = _located(distinct, marks, expit(odds) * jumps)
    height, unit = rise / max(jumps.sum(), 1), scale(solution.problem, part.predictor)[1]
    stairs = Staircase(**vars(curve), jumps=Jumps(corners, located, marks, elsewhere, height, unit))
    return (replace(spec, term=stairs) if isinstance(spec, By) else stairs).build(rows)


def _weigh(
    solution: Solution, part: Part, curve: ShapedSmooth, marks: Floats
) -> tuple[float, Floats, float]:
    """The log odds of staircases, their jumps expected between the marks, and the whole rise."""
    structure, point = solution.structure, solution.mode.point
    basis, span = structure.by_label[part.labels[0]].basis, structure.latent_spans[part.name]
    *by, spline = basis.parts if isinstance(basis, Product) else (basis,)
    breaks = np.concatenate([marks[:1], marks[:-1] + np.diff(marks) / 2, marks[-1:]])
    cells = _Cells(Product((*by, Spline.clamped(curve.input, breaks, 0))))
    question = Question(cells, list(structure.terms).index(part.predictor), None, 0.0)
    weights, pulls = np.reshape(tally(solution, [question])[0][0], (2, -1, len(marks)))

    sds = structure.penalty.diagonal(structure.hyperprior.to_logs(point.rho))[span] ** -0.5
    sign, rows = signs_of(curve.shapes)[1], cast(Spline, spline).at(marks).dense()
    roots = structure.root[structure.spans[part.labels[0]]][:, span]
    coefficients = part.coefficients(point.latent[span]).reshape(len(weights), -1)
    odds, jumps, rise = 0.0, np.zeros(len(marks) - 1), 0.0
    for copy in np.flatnonzero(weights.any(axis=1)):
        root, w = roots[copy * spline.size : (copy + 1) * spline.size], weights[copy]
        used = np.unique(root.indices)
        columns = sign * rows @ root[:, used].toarray()
        fitted = sign * rows @ coefficients[copy]
        fitted -= np.average(fitted, weights=w)
        smooth = fitted - columns @ point.latent[span][used], columns * sds[used]
        gain, own = _against_smooth(w, sign * pulls[copy] + w * fitted, fitted, *smooth)
        odds, jumps = odds + gain, jumps + own
        rise += np.ptp(fitted[w > 0]) + w.sum() ** -0.5
    return odds, jumps, rise


def _located(distinct: Floats, marks: Floats, chances: Floats) -> tuple[Floats, Floats, Floats]:
    """Four knots for each narrow stretch that may well hold a jump, its chance, and what is left.

    Four knots make one increment. The data would fix the sum of several so much better than its
    parts that NUTS could not follow the ridge.
    """
    places = distinct.searchsorted(marks) / (len(distinct) - 1)
    middles = places[:-1] + np.diff(places) / 2
    close = np.abs(middles - middles[:, None]) <= np.clip(1.5 / len(distinct), *_CLOSE)
    left, free, corners = chances.copy(), np.ones(len(chances), bool), []
    located: list[float] = []
    while len(located) < _MOST_JUMPS and (near := free * (close @ left)).max() > _WORTH_KNOTS:
        own = close[near.argmax()]
        along = np.append(0, (own * left).cumsum())
        corners.append(np.interp(_CORNERS * along[-1], along, marks))
        located.append(along[-1])
        left[own], free[close[own].any(axis=0)] = 0, False
    return np.reshape(corners, (-1, 4)), np.array(located), left


def _against_smooth(
    weights: Floats, pulls: Floats, fitted: Floats, mean: Floats, columns: Floats
) -> tuple[float, Floats]:
    """The log odds of a rising staircase, and its chance of a jump after each cell.

    The log-likelihood of a curve f is pulls @ f − weights @ f² / 2. The smooth, in its tangent
    model, is a level plus `mean` plus `columns` times standard normal values. It has been `fitted`.
    """
    total, seen = weights.sum(), fitted[weights > 0]
    half, middle = 0.6 * np.ptp(seen) + 4 / np.sqrt(total), (seen.min() + seen.max()) / 2
    levels, step = np.linspace(middle - half, middle + half, _LEVELS, retstep=True)
    power = min(1.0, 4 / (total * step**2))  # No level is seen more sharply than the grid.
    weights, pulls = power * weights, power * pulls
    mean = mean - np.average(mean, weights=weights)
    x = np.column_stack([np.full(len(weights), 2 * half / np.sqrt(2 * np.pi)), columns])
    precision, score = np.eye(x.shape[1]) + x.T * weights @ x, (pulls - weights * mean) @ x
    smooth = (score @ np.linalg.solve(precision, score) - np.linalg.slogdet(precision)[1]) / 2
    smooth += pulls @ mean - weights @ mean**2 / 2
    logs = np.outer(pulls, levels) - np.outer(weights, levels**2) / 2
    (stairs, jumps), flat = change_points(logs), logsumexp(logs.sum(axis=0), b=1 / _LEVELS)
    # Jumps on a trend, if that fits better, so that its slope is not taken for many more of them.
    trend = _trend(fitted, weights)
    raised = levels + trend[:, None]
    sloped, fewer = change_points(pulls[:, None] * raised - weights[:, None] * raised**2 / 2)
    doubt = np.interp(_resolution(fitted, weights), _RESOLUTIONS, _SMOOTH_ODDS)
    if sloped - np.log1p(weights @ trend**2) / 2 - doubt > stairs:
        jumps = fewer
    return stairs - max(smooth + doubt, flat + _FLAT_ODDS), jumps


def _resolution(fitted: Floats, weights: Floats) -> float:
    """Σ (weight × rise²)^⅓ over the cells. A staircase needs steps in proportion, to mimic it."""
    return float(np.cbrt(weights * np.gradient(fitted) ** 2).sum())


def _trend(fitted: Floats, weights: Floats) -> Floats:
    """The curve without its sudden rises: it has the running median of the slopes by weight."""
    places, even = weights.cumsum() - weights / 2, np.linspace(0, weights.sum(), 64)
    slopes = median_filter(np.diff(np.interp(even, places, fitted)), 31, mode="mirror")
    trend = np.interp(places, even, np.append(0, slopes.cumsum()))
    return trend - np.average(trend, weights=weights)


def change_points(logs: Floats) -> tuple[float, Floats]:
    """The log evidence of a rising staircase, and the chance of a jump after each cell.

    `logs` (cells, levels) are log-likelihoods. The first level is uniform. Each higher one is then
    as likely to be next, at a rate that gives `_JUMPS` jumps if all of them are higher. This
    prior is scaled to sum to one.
    """
    cells, levels = logs.shape
    tops = logs.max(axis=1)
    likelihoods, rate = np.exp(logs - tops[:, None]) + 1e-200, _JUMPS / (cells + _JUMPS)
    (stayed, arrived), totals = np.zeros((2, cells, levels)), np.empty(cells)
    forward = np.full(levels, 1 / levels)
    for cell, own in enumerate(likelihoods):
        if cell:
            stayed[cell] = (1 - rate) * forward
            arrived[cell, 1:] = rate / levels * forward[:-1].cumsum()
            forward = stayed[cell] + arrived[cell]
        totals[cell] = forward @ own
        forward = forward * own / totals[cell]
    backward, later = np.ones(levels), np.empty((cells, levels))
    for cell in reversed(range(cells)):
        later[cell] = backward * likelihoods[cell] / (backward @ likelihoods[cell])
        backward = (1 - rate) * later[cell]
        backward[:-1] += rate / levels * later[cell, :0:-1].cumsum()[::-1]
    stays, jumps = np.vecdot(stayed, later)[1:], np.vecdot(arrived, later)[1:]
    k = np.arange(1, min(cells, levels))
    more = np.cumprod(_JUMPS * (1 - k / cells) * (1 - k / levels) / (k * (k + 1)))  # than none
    mass = (cells - 1) * np.log1p(-rate) + np.log1p(more.sum())
    return float(tops.sum() + np.log(totals).sum() - mass), jumps / (stays + jumps + 1e-300)
