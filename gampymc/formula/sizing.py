"""Whether a fitted term's basis is too small for the data, and what size would do."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gampymc.arrays import Floats
from gampymc.bases.basis import Basis, column
from gampymc.bases.composite import leaves, summands
from gampymc.bases.eigenbasis import NUGGET, Eigenbasis
from gampymc.bases.levels import Levels
from gampymc.bases.shrinkage import Shrinkage
from gampymc.bases.spectrum import Axis, shortfall
from gampymc.bases.spline import Spline, wrap
from gampymc.bases.thin_plate import ThinPlate
from gampymc.data.table import Table
from gampymc.formula.smooths import Smoother, Tensor
from gampymc.formula.term import Size, Term, TermSpec
from gampymc.formula.varying import By, FactorSmooth

CROWDED = 0.75
"""A basis that sizes itself grows once a penalty leaves this share of its coordinates in use."""

_HEADROOM = 1.5  # A new basis follows length scales this many times shorter than was asked for.
_LONGEST_JUMP = 3.0  # A length scale far below what its basis can show is only a guess.
_BUSY = 0.15  # Above this edf each, a process' finest functions show its truncation.
_FAR_TOO_COARSE = 2.0  # A process at its limit warns if it needs to be this many times finer.
_RESOLUTION = 30 * math.sqrt(NUGGET)  # Residuals below this share of a process' sd are rounding.
_MARKS = 7


class Learned(NamedTuple):
    """Of a process: a low quantile of its length scale's posterior, and its smallest sd."""

    corrlen: float
    sd: float


def resize(
    spec: TermSpec,
    term: Term,
    table: Table,
    residuals: Floats,
    weights: Floats,
    edf: Floats,
    learned: Learned | None = None,
) -> Size | None:
    """A larger size for the term, if the data ask for one. At the limit, it is the term's own.

    They ask when the residuals hold a pattern that is too fine for the basis, or when a learned
    length scale is too short for it. Any other basis that sizes itself also grows when it is nearly
    used up; one that the user chose does not, since that is often why it was chosen.

    Parameters
    ----------
    residuals : (n,)
        The working residuals of the term's predictor.
    weights : (n,)
        Its working weights.
    edf : (p,)
        The effective degrees of freedom of each of the term's coordinates.
    learned : Learned, optional
        For a process whose length scale is learned.
    """
    if term.kind == "algebra":
        return _algebra_size(term, table, residuals, weights)
    smoother = spec.term if isinstance(spec, By | FactorSmooth) else spec
    if not isinstance(smoother, Smoother) or term.size is None:
        return None

    if learned and np.sqrt(np.average(residuals**2, weights=weights)) < _RESOLUTION * learned.sd:
        return None

    parts, prior = list(leaves(term.basis)), term.shrinkage
    interaction = isinstance(smoother, Tensor) and smoother.interaction_only
    growth = _shortfall(parts, term, table, residuals, weights, interaction)
    even = np.ones(len(smoother.inputs))
    finer = _finer(prior, edf, learned.corrlen) if learned else 1.0
    missed = growth is not None or finer > _FAR_TOO_COARSE
    if finer > 1:
        growth = np.maximum(even * finer, even if growth is None else growth)
    may_crowd = spec.automatic and prior.correlation is None
    if growth is None and may_crowd and _crowded(term, edf, isinstance(spec, FactorSmooth)):
        growth = even * 2 ** (1 / len(even))
    if growth is None:
        return None
    copies = math.prod(part.size for part in parts if isinstance(part, Levels))
    larger = smoother.enlarged(term.size, growth, table, copies)
    count = np.prod(term.size)
    if np.prod(larger) > count:
        return larger
    full = count + count // np.max(term.size) > smoother.largest(copies)
    return term.size if missed and full else None


def at_limit(term: Term) -> str:
    """The warning for a term that the data outgrow, when `resize` can offer nothing larger."""
    advice = (
        "If the detail is real, set a larger k, or model it with another term, such as a cycle."
    )
    if not term.shrinkage.rough:
        advice = "Use s(), which follows the data's spacing, or transform a skewed covariate."
    return (
        f"The basis of {term.label} is too small for the data, and does not grow by itself beyond "
        f"its {term.basis.size} functions. {advice}"
    )


def _finer(prior: Shrinkage, edf: Floats, corrlen: float) -> float:
    """How many times finer a learned process' basis should be: 1 if its truncation is unseen."""
    assert prior.correlation is not None
    runs = edf.reshape(len(prior.penalties), -1)
    busy = runs[:, -max(1, runs.shape[1] // 10) :].mean(axis=1).max() > _BUSY
    # Where the data cannot see the finest functions, they cannot see a slight truncation either.
    strain = prior.correlation.shortest / corrlen / (1 if busy else 2)
    if strain > 1:
        return min(_HEADROOM * strain, _LONGEST_JUMP)
    return _HEADROOM if busy else 1.0


def _crowded(term: Term, edf: Floats, first_only: bool) -> bool:
    penalised = term.shrinkage.penalties[: 1 if first_only else None] > 0
    return bool((penalised @ edf > CROWDED * penalised.sum(axis=1)).any())


def _algebra_size(term: Term, table: Table, residuals: Floats, weights: Floats) -> int | None:
    for parts in summands(term.basis):
        truncated = any(isinstance(part, Eigenbasis) and part.lost > 1e-9 for part in parts)
        penalised = term.shrinkage.names and any(isinstance(part, Spline) for part in parts)
        if truncated or penalised:
            growth = _shortfall(list(parts), term, table, residuals, weights, False)
            if growth is not None:
                return math.ceil(term.basis.size * growth.prod())
    return None


def _shortfall(
    parts: list[Basis],
    term: Term,
    table: Table,
    residuals: Floats,
    weights: Floats,
    interaction_only: bool,
) -> Floats | None:
    """Test the product of some bases. Those that have no axis choose a group, or multiply."""
    axes: list[Axis] = []
    groups = None
    for part in parts:
        if isinstance(part, Spline | ThinPlate | Eigenbasis):
            axes += _axes(part, term, table)
        elif isinstance(part, Levels):
            groups = part.codes(table)
        else:
            by = part.rows(table).value[:, 0]
            residuals = np.divide(residuals, by, np.zeros(len(by)), where=by != 0)
            weights = weights * by**2
    if any(axis.marks[0] == axis.marks[-1] for axis in axes):
        return None
    return shortfall(axes, residuals, weights, groups, interaction_only)


def _axes(basis: Spline | ThinPlate | Eigenbasis, term: Term, table: Table) -> Iterator[Axis]:
    ranges = {each.input: np.array([each.low, each.high]) for each in term.covariates}
    for input in basis.inputs:
        axis = Axis(column(table, input), ranges[input], basis.size ** (1 / len(basis.inputs)))
        if isinstance(basis, Spline):
            # A few of the knots follow the data's density, and leave a steady wave coherent.
            ranks = np.arange(len(basis.breaks))
            marks = np.interp(np.linspace(0, ranks[-1], _MARKS), ranks, basis.breaks)
            axis = replace(axis, marks=marks)
        elif isinstance(basis, Eigenbasis) and basis.period:
            axis = replace(axis, marks=axis.marks[0] + np.array([0, basis.period]))
        if period := getattr(basis, "period", None):
            axis = replace(axis, values=wrap(axis.values, axis.marks[0] - 1e-7 * period, period))
        yield axis
