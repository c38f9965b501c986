"""The joint model in coordinates where the Laplace step says that it is standard normal.

Neither a centred nor a non-centred model suits a smooth: the data fix its first coordinates,
and the prior fixes its last. So each coordinate is written as its own approximate conditional,
which moves between the two forms as the prior follows ρ, and as the likelihood follows the
dispersion; see `conditionals`. Then those and ρ are whitened at the mode.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from gampymc.arrays import Floats, Integers
from gampymc.backend import density
from gampymc.backend.likelihood import Likelihood
from gampymc.laplace.modes import Mode
from gampymc.laplace.solution import Solution
from gampymc.latent.likelihood import RowLikelihood

_JOINT_WORK = 3e6  # rows × coefficients²

# A run cannot be rotated, so its coordinates share what the data say, and may outnumber the rows.
# Crediting each with all of that would centre too many of them, and make a funnel at large sds.
_OWN_SHARE = 0.2


@dataclass(frozen=True)
class Frame:
    """Coordinates v with u = axes @ v in the head, whose prior sds are all 1 at the mode."""

    solution: Solution
    mode: Mode

    @cached_property
    def logs(self) -> Floats:
        return self.solution.structure.hyperprior.to_logs(self.mode.rho)

    @cached_property
    def sds(self) -> Floats:
        return self.solution.structure.penalty.diagonal(self.logs) ** -0.5

    @cached_property
    def axes(self) -> Floats:
        """Coordinates under one penalty are rotated until the data see them one by one."""
        penalty, curvature = self.solution.structure.penalty, self.mode.point.expansion.curvature
        sds, turn = self.sds[: penalty.head], np.eye(penalty.head)
        for block in map(penalty.exclusive, range(len(penalty.strengths))):
            square = np.ix_(block, block)
            turn[square] = np.linalg.eigh(
                curvature.head[square] * np.outer(sds[block], sds[block])
            )[1]
        return sds[:, None] * turn

    def inward(self, u: Floats) -> Floats:
        """v from u, along the first axis."""
        p = len(self.axes)
        turn, scaled = self.axes / self.sds[:p, None], (u.T / self.sds).T
        return np.concatenate([turn.T @ scaled[:p], scaled[p:]])

    @cached_property
    def information(self) -> Floats:
        """The likelihood's precision on each coordinate. It shapes the sampler, not the model."""
        curvature, p = self.mode.point.expansion.curvature, len(self.axes)
        head = (self.axes * (curvature.head @ self.axes)).sum(axis=0)
        information = np.abs(np.concatenate([head, curvature.tail * self.sds[p:] ** 2]))
        for run in self.solution.structure.penalty.runs:
            information[run.span] *= _OWN_SHARE
        return information

    @cached_property
    def columns(self) -> tuple[Floats, Floats]:
        """The offsets (D, n), and the head's columns (D, p, n) in v."""
        design = self.solution.design
        lifted = design.lift(np.pad(self.axes.T, ((0, 0), (0, design.tail))))
        blocks = design.map(lambda block: (block.offset, block.matrix.times(lifted)))
        offsets, columns = (np.concatenate(each, axis=-1) for each in zip(*blocks, strict=True))
        return offsets, columns

    @cached_property
    def fitted(self) -> Floats:
        """The predictors (D, n) at the mode."""
        design = self.solution.design
        coefficients = design.lift(self.mode.point.latent)
        return np.hstack(list(design.map(lambda block: block.predictors(coefficients))))

    @cached_property
    def owner(self) -> Integers:
        """The place of each coordinate's predictor. In the head, the mean's come first."""
        structure = self.solution.structure
        places = [list(structure.terms).index(part.predictor) for part in structure.parts]
        return np.repeat(places, [part.size for part in structure.parts])

    def joint(self, likelihood: Likelihood, walls: Floats) -> density.Joint:
        """The model, kept to this mode: logsumexp(walls @ [ρ, 1]) is taken off its density."""
        sharpness = _sharpness(self)
        return density.Joint(
            density.Whitening(*map(np.ascontiguousarray, (self.mode.rho, self.mode.scale, walls))),
            self.solution.structure.hyperprior,
            _coordinates(self, sharpness.together),
            _predictors(self),
            sharpness,
            likelihood.function.address,
            likelihood.data,
        )

    def outward(self, joint: density.Joint, positions: Floats) -> tuple[Floats, Floats]:
        """ρ and u, from positions along the last axis."""
        count, p = len(self.mode.rho), len(self.axes)
        rho = self.mode.rho + positions[..., :count] @ self.mode.scale.T
        logs, v = joint.prior.to_logs(rho), positions[..., count:].copy()
        for draw in np.ndindex(v.shape[:-1]):
            v[draw] = density.forward(joint, logs[draw], v[draw]).v
        return rho, np.concatenate([v[..., :p] @ self.axes.T, v[..., p:] * self.sds[p:]], axis=-1)


def _coordinates(frame: Frame, together: int) -> density.Coordinates:
    penalty, point = frame.solution.structure.penalty, frame.mode.point
    p, centre, information = penalty.head, frame.inward(point.latent), frame.information
    near, spread = frame.inward(point.factor.root), np.sqrt(1 + information)
    root, shift, single = spread[:, None] * near, np.zeros(len(centre)), np.ones(len(centre), bool)
    root[:together], single[:together] = np.eye(together, p), False
    for run in penalty.runs:  # At ρ̂, v is then the mode plus `near` @ position, as it is elsewhere.
        span, lower = run.span, run.factor(frame.logs)
        weight = information[span] * lower.diagonal()
        scale = np.sqrt(1 + weight * lower.diagonal())
        root[span] = solve_triangular(lower, near[span], lower=True) + weight[:, None] * near[span]
        root[span] /= scale[:, None]
        shift[span], single[span] = solve_triangular(lower, centre[span], lower=True) / scale, False

    tables = {run.length: run.correlation.table for run in penalty.runs}
    ends = dict(zip(tables, np.cumsum([table.size for table in tables.values()]), strict=True))
    runs = [
        (run.start, table.shape[1], run.length, end - table.size, end)
        for run in penalty.runs
        for table, end in [(tables[run.length], ends[run.length])]
    ]
    grids = [(run.correlation.low, run.correlation.step) for run in penalty.runs]
    bent, bends = _bends(frame)
    return density.Coordinates(
        root=np.ascontiguousarray(root),
        tail=(spread / frame.sds)[p:] / np.sqrt(point.factor.tail),
        shift=shift,
        centre=centre,
        fixed=penalty.fixed * frame.sds**2,
        strengths=np.ascontiguousarray(penalty.strengths * frame.sds**2),
        information=information,
        owner=frame.owner,
        single=single,
        normal=~np.isin(np.arange(len(centre)), bent),
        runs=np.array(runs, dtype=np.int64).reshape(-1, 5),
        grids=np.array(grids, dtype=float).reshape(-1, 2),
        tables=np.concatenate([np.empty(0), *(table.ravel() for table in tables.values())]),
        bent=bent,
        bends=bends,
    )


def _bends(frame: Frame) -> tuple[Integers, Floats]:
    """The coordinates with a non-Normal prior, and how each is bent into its support."""
    structure, point = frame.solution.structure, frame.mode.point
    bent, bends = [np.empty(0, np.int64)], [np.empty((0, 5))]
    for label, prior in structure.non_normal.items():
        span = structure.stated_spans[label]
        mean = structure.coefficients(np.zeros(len(point.latent)))[structure.spans[label]]
        width = np.sqrt(point.factor.inverse.diagonal()[span])
        bent.append(np.arange(span.start, span.stop))
        columns = np.broadcast_arrays(mean, frame.sds[span], *prior.support, width)
        bends.append(np.column_stack(columns))
    return np.concatenate(bent), np.concatenate(bends)


def _predictors(frame: Frame) -> density.Predictors:
    structure, p, (offsets, columns) = frame.solution.structure, len(frame.axes), frame.columns
    levels, loads = np.empty(0, np.int64), np.empty(0)
    if structure.tail:
        group = structure.by_label[structure.parts[-1].labels[0]]
        rows = group.basis.rows(frame.solution.problem.observations.table)
        levels = p + rows.columns[:, 0].astype(np.int64)
        loads = rows.value[:, 0] * frame.sds[levels]
    own = np.ascontiguousarray(columns[frame.owner[:p], np.arange(p)])
    return density.Predictors(np.ascontiguousarray(offsets), own, levels, loads)


def _sharpness(frame: Frame) -> density.Sharpness:
    solution, structure = frame.solution, frame.solution.structure
    by_predictor, by_log = np.zeros(len(structure.terms)), np.zeros(len(frame.logs))
    dispersion = next((p for p in structure.family.parameters if p.link.name == "log"), None)
    if dispersion and not structure.family.discrete:
        if dispersion.name in structure.terms:
            by_predictor[list(structure.terms).index(dispersion.name)] = 1 / dispersion.power
        else:
            by_log[structure.hyper_spans[dispersion.name]] = 1 / dispersion.power
    baseline = by_predictor @ frame.fitted + by_log @ frame.logs
    if not (by_predictor.any() and _affordable(frame)):
        return density.Sharpness(by_predictor, by_log, baseline, 0, np.empty(0), np.empty(0))
    rows, phi = solution.criterion.likelihood, frame.logs[solution.criterion.family]
    assert isinstance(rows, RowLikelihood)
    _, first, second = rows.tensors(solution.problem.response, frame.fitted, phi, 2)
    weights, together = np.abs(second[0, 0]), int(np.sum(frame.owner == 0))
    pull = weights * (frame.fitted[0] - frame.columns[0][0]) - first[0]
    return density.Sharpness(by_predictor, by_log, baseline, together, weights, pull)


def _affordable(frame: Frame) -> bool:
    """Whether the mean's coordinates can be conditioned jointly, at each step of the sampler."""
    structure = frame.solution.structure
    special = [run.start for run in structure.penalty.runs]
    special += [structure.stated_spans[label].start for label in structure.non_normal]
    plain = not structure.tail and all(frame.owner[special])
    return plain and frame.solution.design.n_rows * int(np.sum(frame.owner == 0)) ** 2 < _JOINT_WORK
