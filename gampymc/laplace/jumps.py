"""Whether a monotone curve is a staircase, and where its jumps are.

A smooth curve is rounded at a jump, and too sure of itself there. So its partial residuals are
summed in fine cells, and its evidence is set against that of a change-point model: a hidden level
that moves one way only, and seldom. The forward-backward recursion sums over all such staircases
(Chib 1998). If they win, the term becomes a `Staircase`, with its knots where they jump.
"""

from collections.abc import Iterable
from dataclasses import fields, replace
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.special import logsumexp

from gampymc.arrays import Floats
from gampymc.bases.basis import Basis
from gampymc.bases.composite import Product
from gampymc.bases.knots import quantiles
from gampymc.bases.quantile_sketch import distinct_of
from gampymc.bases.shapes import signs_of
from gampymc.bases.spline import Spline
from gampymc.data.table import Table
from gampymc.formula.smooths import LARGEST_SHAPED, Smooth
from gampymc.formula.staircase import Staircase
from gampymc.formula.term import Term, TermSpec
from gampymc.formula.varying import By
from gampymc.laplace.solution import Solution, solve_terms
from gampymc.laplace.working import Question, tally
from gampymc.latent.defaults import scale
from gampymc.latent.limits import has_room, replaced
from gampymc.priors import DefaultPrior

_CELLS, _LEVELS = 500, 400
_JUMPS = 2.0  # expected before the data are seen
# Log odds. Missed jumps spoil the bands, while false ones only add a third to the error. And noise
# about a flat curve should not be read as small steps.
_SMOOTH_ODDS, _FLAT_ODDS = -1.0, 2.0
_FLAT_KNOTS, _SPARE_KNOTS, _JUMP_KNOTS = 3, 4, 4.25
_CLOSE = 0.005  # of the values, on either side
_MOST_KNOTS = LARGEST_SHAPED - _FLAT_KNOTS - 3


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
    """The solution as it is, or solved again with each curve that jumps as a `Staircase`."""
    problem, terms = solution.problem, solution.structure.terms
    for spec in specs:
        term = _staircase(solution, spec) if _may_jump(solution, spec) else None
        if term is not None and has_room(terms, term, problem.by_rows):
            terms = replaced(terms, term)
    return solution if terms is solution.structure.terms else solve_terms(problem, terms)


def _curve(spec: TermSpec) -> Any:
    return spec.term if isinstance(spec, By) else spec


def _may_jump(solution: Solution, spec: TermSpec) -> bool:
    """Whether it is only monotone, with its basis and prior left open, and independent rows."""
    curve, structure = _curve(spec), solution.structure
    if not (isinstance(curve, Smooth) and list(signs_of(curve.shapes)) == [1]):
        return False
    name = f"{structure.names[str(spec.label)]}_sd"
    default = any(h.name == name and isinstance(h.prior, DefaultPrior) for h in structure.hypers)
    return default and curve.automatic and curve.id is None and structure.errors is None


def _staircase(solution: Solution, spec: TermSpec) -> Term | None:
    """The term as a staircase, if that has the better odds, and values to spare for its knots."""
    curve, rows = _curve(spec), solution.problem.tables
    distinct = distinct_of(rows, curve.input)
    marks = quantiles(distinct, min(len(distinct), _CELLS))
    odds, jumps, height = _weigh(solution, spec, marks)
    if not odds > 0:
        return None
    if len(distinct) > _CELLS:  # Look again, with finer cells at the likely places.
        shares = np.linspace(0, jumps.sum(), _CELLS)
        near = distinct.searchsorted(np.interp(shares, np.append(0, jumps.cumsum()), marks))
        even = np.linspace(0, len(distinct) - 1, _CELLS // 2).astype(int)
        marks = distinct[np.unique(np.r_[even, near - 1, near].clip(0, len(distinct) - 1))]
        jumps = _weigh(solution, spec, marks)[1]
    if len(knots := _knots(distinct, marks, jumps)) + 2 > len(distinct):
        return None
    given = {field.name: getattr(curve, field.name) for field in fields(curve)}
    stairs = replace(Staircase(**given), knots=tuple(knots), height=height)
    return (replace(spec, term=stairs) if isinstance(spec, By) else stairs).build(rows)


def _weigh(solution: Solution, spec: TermSpec, marks: Floats) -> tuple[float, Floats, float]:
    """The log odds of staircases, their jumps expected between the marks, and their `height`."""
    structure, point, curve = solution.structure, solution.mode.point, _curve(spec)
    part = next(part for part in structure.parts if part.labels[0] == spec.label)
    basis, span = structure.by_label[part.labels[0]].basis, structure.latent_spans[part.name]
    *by, spline = basis.parts if isinstance(basis, Product) else (basis,)
    breaks = np.concatenate([marks[:1], marks[:-1] + np.diff(marks) / 2, marks[-1:]])
    cells = _Cells(Product((*by, Spline.clamped(curve.input, breaks, 0))))
    question = Question(cells, list(structure.terms).index(part.predictor), None, 0.0)
    weights, pulls = np.reshape(tally(solution, [question])[0][0], (2, -1, len(marks)))

    sds = structure.penalty.diagonal(structure.hyperprior.to_logs(point.rho))[span] ** -0.5
    sign, rows = signs_of(curve.shapes)[1], cast(Spline, spline).at(marks).dense()
    roots = structure.root[structure.spans[part.labels[0]]][:, span]
    odds, jumps, squares = 0.0, np.zeros(len(marks) - 1), 1.0
    for copy in np.flatnonzero(weights.any(axis=1)):
        root, w = roots[copy * spline.size : (copy + 1) * spline.size], weights[copy]
        used = np.unique(root.indices)
        columns = sign * rows @ root[:, used].toarray()
        fitted = columns @ point.latent[span][used]
        fitted -= np.average(fitted, weights=w)
        gain, own = _against_smooth(w, sign * pulls[copy] + w * fitted, fitted, columns * sds[used])
        odds, jumps, squares = odds + gain, jumps + own, squares + w @ fitted**2
    unit = scale(solution.problem, part.predictor)[1]
    return odds, jumps, float(np.sqrt(squares / weights.sum()) / unit)


def _knots(distinct: Floats, marks: Floats, jumps: Floats) -> Floats:
    """Knots that follow the chances of `jumps` between the marks, with a few for the flats.

    Four knots make one increment, and no narrow stretch gets more. The data would fix the sum of
    several so much better than its parts that NUTS could not follow the ridge.
    """
    counts = jumps / jumps.sum() * min(_SPARE_KNOTS + _JUMP_KNOTS * jumps.sum(), _MOST_KNOTS)
    places = distinct.searchsorted(marks) / (len(distinct) - 1)
    middles = places[:-1] + np.diff(places) / 2
    close = np.abs(middles - middles[:, None]) <= max(_CLOSE, 1.5 / len(distinct))
    counts /= np.maximum((close * (close @ counts)).max(axis=1) / 4, 1)
    intervals = round(counts.sum()) + _FLAT_KNOTS
    along = (intervals - counts.sum()) * places + np.append(0, counts.cumsum())
    return np.interp(np.linspace(0, along[-1], intervals + 1), along, marks)


def _against_smooth(
    weights: Floats, pulls: Floats, fitted: Floats, columns: Floats
) -> tuple[float, Floats]:
    """The log odds of a rising staircase, and its chance of a jump after each cell.

    The log-likelihood of a curve f is pulls @ f − weights @ f² / 2. The smooth is a level plus
    `columns` times standard normal values, and has been `fitted`.
    """
    total, seen = weights.sum(), fitted[weights > 0]
    half, middle = 0.6 * np.ptp(seen) + 4 / np.sqrt(total), (seen.min() + seen.max()) / 2
    levels, step = np.linspace(middle - half, middle + half, _LEVELS, retstep=True)
    power = min(1.0, 4 / (total * step**2))  # No level is seen more sharply than the grid.
    weights, pulls = power * weights, power * pulls
    x = np.column_stack([np.full(len(weights), 2 * half / np.sqrt(2 * np.pi)), columns])
    precision, score = np.eye(x.shape[1]) + x.T * weights @ x, pulls @ x
    smooth = (score @ np.linalg.solve(precision, score) - np.linalg.slogdet(precision)[1]) / 2
    logs = np.outer(pulls, levels) - np.outer(weights, levels**2) / 2
    (stairs, jumps), flat = change_points(logs), logsumexp(logs.sum(axis=0), b=1 / _LEVELS)
    return stairs - max(smooth + _SMOOTH_ODDS, flat + _FLAT_ODDS), jumps


def change_points(logs: Floats) -> tuple[float, Floats]:
    """The log evidence of a rising staircase, and the chance of a jump after each cell.

    `logs` (cells, levels) are log-likelihoods. The first level is uniform. Each higher one is then
    as likely to be next, at a rate that gives `_JUMPS` jumps if all of them are higher.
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
    return float(tops.sum() + np.log(totals).sum()), jumps / (stays + jumps + 1e-300)
