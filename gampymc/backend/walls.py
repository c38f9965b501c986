"""Move the walls of far rows out of the sampler's way.

Given ρ, the other rows may leave a far row's predictor an sd of hundreds. A zero count or a binary
outcome there cuts that Normal off within a unit or two. Steps that suit the Normal diverge at the
cut, and no fixed map can follow it, since it moves with ρ.

So the `Frame` is that of the model without those rows, and each then shifts the coefficients back.
Let d be how far its predictor lies beyond the cut, and W a share of its sd. The predictor moves by

    −(W − 1) softplus(d / W),

which leaves the open side alone and stretches the cut over W. The coefficients follow as in a
Normal that is conditioned on the predictor, and on those of the rows before it (Genz 1992,
Numerical computation of multivariate normal probabilities). With the Jacobian, this is exact.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from gampymc.arrays import Integers
from gampymc.backend import steps
from gampymc.backend.scaled import Frame, Wall
from gampymc.backend.tape import Tape, records
from gampymc.jit import stamped
from gampymc.laplace.criterion import Point
from gampymc.laplace.walls import is_far
from gampymc.latent.likelihood import Quadratic, RowLikelihood

_SHARE = 0.25  # of the sd, in W. More makes a funnel, since the shift's direction turns with ρ.
_LEAST_SD = 2.0  # of a predictor with no units, below which a link's bend is no wall
_MOST_WALLS = 8  # since each costs a pass over the dense coordinates for each one before it
_FARTHEST = 2.5  # sds by which the walls may have moved the mode; beyond, it lies on them
_ETAS = np.linspace(-30, 30, 241)


def without_walls(frame: Frame) -> Frame:
    """The frame that leaves them out, if there are any. One may hide another until it is gone."""
    cavity = frame
    while (found := _walls(cavity)) and len(walls := cavity.walls + found) <= _MOST_WALLS:
        if (point := _cavity(frame, [wall.row for wall in walls])) is None:
            break
        cavity = Frame(frame.solution, replace(frame.mode, point=point), point.factor, walls)
    return cavity


def _cavity(frame: Frame, rows: list[int]) -> Point | None:
    """The mode of the working model without these rows, if it is near the mode with them."""
    design, point = frame.solution.design, frame.mode.point
    slopes, weights = (each.copy() for each in frame.working)
    slopes[:, rows] = weights[:, rows] = 0
    score = -design.lower(frame.block.matrix.transpose_times(slopes))
    gram = design.lower_gram(frame.block.matrix.gram(weights[None])).definite()
    likelihood = Quadratic(point.latent, 0.0, score, gram, 0)
    found = replace(frame.solution.criterion, likelihood=likelihood).at(point.rho, point.latent)
    if found is None:
        return None
    move = found.latent - point.latent
    return found if move @ (found.posterior_precision @ move) < _FARTHEST**2 else None


@np.errstate(all="ignore")
def _walls(frame: Frame) -> tuple[Wall, ...]:
    """The further rows that are far, and whose likelihood is flat on one side."""
    criterion, structure = frame.solution.criterion, frame.solution.structure
    rows = criterion.likelihood
    if not isinstance(rows, RowLikelihood) or rows.predictors > 1:
        return ()
    if structure.shaped or rows.family.link.has_units:
        return ()
    sds = frame.predictor_sds[0]
    far = is_far(sds) & (sds > _LEAST_SD)
    far[[wall.row for wall in frame.walls]] = False
    arguments = rows.arguments(_ETAS[None, :, None], criterion.phi(frame.mode.rho))
    logs = rows.each(frame.block.response.take(far), arguments)
    allowed = logs > np.nanmax(logs, axis=0) - 1
    return tuple(
        Wall(row, 1, _ETAS[own].max()) if own[0] else Wall(row, -1, _ETAS[own].min())
        for row, own in zip(np.flatnonzero(far).tolist(), allowed.T, strict=True)
        if own[0] != own[-1]
    )


def recede(
    tape: Tape, frame: Frame, each: np.ndarray, v: Integers, columns: sparse.csr_array
) -> Integers:
    """The new places of v, given its coordinates' records and the design's `columns` (n, size).

    Only dense coordinates with independent Normal priors move. The nearest row goes first.
    """
    penalty, design = frame.solution.structure.penalty, frame.solution.design
    dense = np.arange(len(v)) < design.size - design.grouped
    free = np.flatnonzero(dense & penalty.independent & (each["normal"] > 0))
    to_w, precisions = frame.to_w[free], each["precision"][free]
    covariance = to_w @ frame.factor.solve(to_w.T.toarray())
    sds = steps.power(tape, _sum(tape, precisions, each["gain"][free]), -0.5)
    before, v, earlier = v[free], v.copy(), list[tuple[Integers, Integers]]()
    for row, sign, edge in sorted(frame.walls, key=lambda wall: frame.predictor_sds[0, wall.row]):
        own = sign * columns[[row]]
        seen = own[:, free].toarray()
        way = steps.product(tape, sds, tape.affine(0.0, covariance * seen, sds))  # Cov(v, d)
        for other, inverse in earlier:
            share = steps.product(tape, tape.affine(0.0, -seen, other), inverse)
            way = _sum(tape, way, steps.product(tape, other, share))
        beyond = tape.affine(sign * (frame.block.offset[0, row] - edge), own, v)
        amount = _amount(tape, beyond, tape.affine(0.0, seen, way))
        v[free] = _sum(tape, v[free], steps.product(tape, way, amount))
        # As if seen with unit noise, since two rows may share their predictor.
        earlier.append((way, steps.power(tape, tape.affine(1.0, seen, way), -1.0)))
    steps.normal_ratio(tape, before, v[free], precisions)
    return v


def _sum(tape: Tape, left: Integers, right: Integers) -> Integers:
    both = sparse.hstack([sparse.eye_array(len(left))] * 2)
    return tape.affine(0.0, both, np.append(left, right))


def _amount(tape: Tape, beyond: Integers, variance: Integers) -> Integers:
    """The predictor's move over its variance, with the log Jacobian."""
    amount = tape.new([0.0])
    slopes = {"by_d": tape.slopes(amount, beyond), "by_variance": tape.slopes(amount, variance)}
    tape.step(_stretch, records(amount=amount, d=beyond, variance=variance, **slopes))
    return amount


@stamped
def _stretch(own: Any, x: Any, by: Any) -> float:
    at = own[0][0]
    width = np.sqrt(1 + _SHARE**2 * x[at.variance])
    t, widening = x[at.d] / width, _SHARE**2 / (2 * width)
    ramp, past = np.logaddexp(0.0, t), 1 / (1 + np.exp(-t))
    scale, lost = -(_SHARE**2) / (1 + width), 1 - 1 / width
    x[at.amount], x[at.by_d] = scale * ramp, scale * past / width
    x[at.by_variance] = -widening * scale * (past * t / width + ramp / (1 + width))
    jacobian, bend = 1 - lost * past, lost * past * (1 - past) / width
    by[at.d] -= bend / jacobian
    by[at.variance] += widening * (bend * t - past / width**2) / jacobian
    return np.log(jacobian)
