"""Whether the data contradict a curve's shape, judged by the Laplace step without the shape.

The statistic is the largest z-score of a move the wrong way between any two knots: of the curve for
a direction, and of its slope for a bend.
"""

from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from gampymc.bases.composite import leaves
from gampymc.bases.shapes import SHAPES
from gampymc.bases.spline import Spline
from gampymc.checks.basis_size import term_specs
from gampymc.checks.prior_conflict import refit
from gampymc.formula.terms.shaped import ShapedSmooth
from gampymc.formula.terms.summation import smoother_of
from gampymc.laplace.solution import Solution
from gampymc.results.fitted import Fitted
from gampymc.results.report import number

_Z_LIMIT = 3.5  # high, since it is the largest of many
_OVERSHOOT = 0.1  # of its range: so far does a free spline swing back beside a step


class _Move(NamedTuple):
    z: float
    start: float
    end: float


def shape_conflict(fit: Fitted) -> tuple[pd.DataFrame, list[str]]:
    """A row for each shape of each curve, and a sentence for each that the data contradict."""
    structure, rows, problems = fit.structure, [], []
    free = refit(fit, structure) if structure.shaped and fit.has_data else None
    for label in structure.shaped if free else ():
        for shape in cast(ShapedSmooth, smoother_of(term_specs(fit)[label])).shapes:
            assert free is not None
            move = max(_moves(free, label, shape), default=_Move(0.0, np.nan, np.nan))
            rows.append((label, shape, *move))
            if move.z > _Z_LIMIT:
                problems.append(
                    f"The data contradict the shape of {label}: left free, it is not {shape} "
                    f"between {_shown(fit, label, move.start)} and {_shown(fit, label, move.end)} "
                    f"(z = {move.z:.1f}). Leave out that shape, or look for a missing covariate."
                )
    columns = ["term", "shape", "z", "from", "to"]
    return pd.DataFrame(rows, columns=columns).set_index("term").rename_axis(None), problems


def _moves(free: Solution, label: str, shape: str) -> Iterator[_Move]:
    """The clearest move the wrong way of each of the term's curves."""
    structure, point, (order, sign) = free.structure, free.mode.point, SHAPES[shape]
    [spline] = (one for one in leaves(structure.by_label[label].basis) if isinstance(one, Spline))
    x, span = spline.breaks, structure.spans[label]
    if len(x) <= order:
        x = np.linspace(x[0], x[-1], order + 1)
    rows = sign * spline.at(x).dense()
    if order == 2:
        rows = np.diff(rows, axis=0) / np.diff(x)[:, None]
    first, last = np.triu_indices(len(rows), 1)
    for start in range(span.start, span.stop, spline.size):
        combinations = rows @ structure.root[start : start + spline.size]
        values, root = combinations @ point.latent, point.factor.root(combinations)
        covariance = root @ root.T
        variances = covariance[first, first] + covariance[last, last] - 2 * covariance[first, last]
        falls = values[first] - values[last] - _OVERSHOOT * np.ptp(values)
        z = falls / np.sqrt(np.where(variances > 0, variances, np.inf))
        worst = z.argmax()
        yield _Move(z[worst], x[first[worst]], x[last[worst] + order - 1])


def _shown(fit: Fitted, label: str, value: float) -> str:
    date = fit.structure.by_label[label].covariates[0].date
    return str(np.datetime64(round(value), "D")) if date else number(value)
