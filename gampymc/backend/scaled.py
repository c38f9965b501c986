"""The joint model in coordinates where the Laplace step says that it is standard normal.

Neither a centred nor a non-centred model suits a smooth: the data fix its first coordinates,
and the prior fixes its last. So each coordinate v, with prior sd s and likelihood precision g,
is written as its own approximate conditional,

    v = (b + w √(g + 1/s²)) / (g + 1/s²),

which moves between the two forms as s follows ρ, and as g follows the dispersion. Then (ρ, w)
are whitened at the mode. All terms share a few vector operations, which keeps compilation short.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.linalg import solve_triangular

from gampymc.arrays import Floats
from gampymc.assembly.solution import Solution
from gampymc.assembly.structure import ROW, Structure
from gampymc.backend.variables import Tensor, correlation_factor, likelihood
from gampymc.laplace.hyperprior import bounded
from gampymc.laplace.likelihood import RowLikelihood
from gampymc.laplace.modes import Mode
from gampymc.laplace.penalty import Run
from gampymc.priors import StatedPrior

_JOINT_WORK = 3e6  # rows × coefficients²


@dataclass(frozen=True)
class _Frame:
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
        curvature, p = self.mode.point.expansion.curvature, len(self.axes)
        head = (self.axes * (curvature.head @ self.axes)).sum(axis=0)
        return np.abs(np.concatenate([head, curvature.tail * self.sds[p:] ** 2]))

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


def scaled_model(solution: Solution, mode: Mode, walls: Floats) -> pm.Model:
    """The joint model over one vector, `position`. It records ρ and u as `rho_latent`.

    With several modes, it keeps to this one: logsumexp(walls @ [ρ, 1]) is taken off its density.
    """
    structure, problem, factor = solution.structure, solution.problem, mode.point.factor
    frame, penalty, count = _Frame(solution, mode), structure.penalty, len(mode.rho)
    head, centre = penalty.head, frame.inward(mode.point.latent)
    owner = np.repeat([p.predictor for p in structure.parts], [p.size for p in structure.parts])
    with pm.Model(coords={ROW: problem.observations.rows}) as model:
        position = pm.Flat("position", shape=count + len(centre))
        rho = mode.rho + pt.dot(mode.scale, position[:count]) if count else pt.zeros(0)
        near = pt.dot(frame.inward(factor.root), position[count : count + head])
        if structure.tail:
            near = near[head:].inc(
                position[count + head :] / np.sqrt(factor.tail) / frame.sds[head:]
            )
        values, log_prior = _hypers(structure, rho)
        logs = pt.log(pt.concatenate([pt.zeros(0), *values.values()]))
        precision = pt.constant(penalty.fixed)
        if len(penalty.strengths):
            precision += pt.dot(pt.exp(-2 * logs[: len(penalty.strengths)]), penalty.strengths)
        ratio = (precision * frame.sds**2) ** -0.5

        # The mean comes last, since the dispersion decides how sharply the data see it.
        v = pt.zeros(len(centre))
        predictors: dict[str, Tensor] = {}
        for d, key in reversed(list(enumerate(structure.terms))):
            own = np.flatnonzero(owner == key)
            sharpness = _sharpness(frame, predictors, logs) if key == "mu" else pt.ones(())
            if sharpness.ndim and _affordable(frame, own):
                part, density = _jointly(frame, own, position[count + own], ratio[own], sharpness)
            else:
                typical = pt.exp(pt.log(sharpness).mean())
                part, density = _conditional(frame, own, near[own], ratio[own], typical, logs)
            v, log_prior = v[own].set(part), log_prior + density
            predictors[key] = _predictor(frame, d, own, part)
        if len(walls) > 1:
            log_prior -= pt.logsumexp(pt.dot(walls[:, :-1], rho) + walls[:, -1])
        pm.Potential("prior", log_prior)
        latent = [pt.dot(frame.axes, v[:head]), v[head:] * frame.sds[head:]]
        pm.Deterministic("rho_latent", pt.concatenate([rho, *latent]))
        likelihood(structure, problem.response, predictors, values, structure.floor)
    return model


def _hypers(structure: Structure, rho: Tensor) -> tuple[dict[str, Tensor], Tensor]:
    """The hyperparameters from ρ, and the log prior of ρ."""
    values, log_prior, k = {}, pt.constant(0.0, dtype="float64"), 0
    for hyper in structure.hypers:
        if hyper.prior is None:
            values[hyper.name] = pt.constant(hyper.value)
            continue
        s, (lower, width) = hyper.power * rho[k : k + len(hyper.value)], hyper.bounds
        values[hyper.name] = value = bounded(s, lower, width)
        jacobian = 2 * pt.log(value - lower) - s
        log_prior += (pm.logp(hyper.prior.distribution(), value) + jacobian).sum()
        k += len(hyper.value)
    return values, log_prior


def _sharpness(frame: _Frame, predictors: dict[str, Tensor], logs: Tensor) -> Tensor:
    """The rows' precision on the mean, relative to that at the mode: one value, or one a row."""
    structure = frame.solution.structure
    if structure.family.discrete or not structure.family.parameters:
        return pt.constant(1.0, dtype="float64")
    dispersion = structure.family.parameters[0]
    if dispersion.name in predictors:
        return pt.exp((predictors[dispersion.name] - frame.fitted[1]) / dispersion.power)
    k = structure.hyper_spans[dispersion.name].start
    return pt.exp((logs[k] - frame.logs[k]) / dispersion.power)


def _affordable(frame: _Frame, own: np.ndarray) -> bool:
    """Whether the mean's coordinates can be conditioned jointly, at each step of the sampler."""
    structure = frame.solution.structure
    special = [run.start for run in structure.penalty.runs]
    special += [structure.stated_spans[label].start for label in structure.non_normal]
    plain = not structure.tail and not np.isin(special, own).any()
    return plain and frame.solution.design.n_rows * len(own) ** 2 < _JOINT_WORK


def _jointly(
    frame: _Frame, own: np.ndarray, w: Tensor, ratio: Tensor, sharpness: Tensor
) -> tuple[Tensor, Tensor]:
    """The mean's coordinates from their joint conditional, given each row's dispersion."""
    solution, (offsets, columns) = frame.solution, frame.columns
    rows, x = solution.criterion.likelihood, columns[0, own]
    assert isinstance(rows, RowLikelihood)
    phi = frame.logs[solution.criterion.family]
    _, first, second = rows.tensors(solution.problem.response, frame.fitted, phi, 2)
    weights = np.abs(second[0, 0])
    precision = pt.dot(x * weights * sharpness, x.T) + np.eye(len(own)) / ratio**2
    lower = pt.linalg.cholesky(precision)
    pull = pt.dot(x * (weights * (frame.fitted[0] - offsets[0]) - first[0]), sharpness)
    white = pt.linalg.solve_triangular(lower, pull, lower=True) + w
    v = pt.linalg.solve_triangular(lower.T, white, lower=False)
    return v, -((v / ratio) ** 2 / 2 + pt.log(ratio * pt.diagonal(lower))).sum()


def _conditional(
    frame: _Frame, own: np.ndarray, near: Tensor, ratio: Tensor, sharpness: Tensor, logs: Tensor
) -> tuple[Tensor, Tensor]:
    """One predictor's coordinates v, and their log prior with the Jacobian.

    `near` is the deviation from the mode that they would have at ρ̂, and `ratio` their prior sds.
    """
    structure, information = frame.solution.structure, frame.information[own]
    centre = frame.inward(frame.mode.point.latent)[own]
    gain = information * sharpness
    total = 1 + gain * ratio**2
    z = centre * (1 + gain) * ratio / total + near * pt.sqrt((1 + information) / total)
    v, density = z * ratio, -(z**2 + pt.log(total)) / 2

    def within(span: slice) -> slice:
        start = int(np.searchsorted(own, span.start))
        return slice(start, start + span.stop - span.start)

    for run in structure.penalty.runs:
        if run.start in own:
            here = within(run.span)
            part, each = _correlated(frame, run, centre[here], near[here], gain[here], logs)
            v, density = v[here].set(part), density[here].set(each)
    for label in structure.non_normal:
        if (span := structure.stated_spans[label]).start in own:
            here = within(span)
            part, each = _stated(frame, label, v[here])
            v, density = v[here].set(part), density[here].inc(each + z[here] ** 2 / 2)
    return v, density.sum()


def _correlated(
    frame: _Frame, run: Run, centre: Floats, near: Tensor, gain: Tensor, logs: Tensor
) -> tuple[Tensor, Tensor]:
    """The same for a run, where each coordinate is conditioned on those before it."""
    at_mode, identity = run.factor(frame.logs), np.eye(len(centre))
    weight = frame.information[run.span] * at_mode.diagonal()
    system = solve_triangular(at_mode, identity, lower=True) + np.diag(weight)
    w = (pt.dot(system, near + centre) - weight * centre) / np.sqrt(1 + weight * at_mode.diagonal())

    lower = correlation_factor(run.correlation, pt.exp(logs[[run.length]]))
    lower *= pt.exp(logs[run.sd] - frame.logs[run.sd])
    weights = gain * pt.diagonal(lower)
    total = 1 + weights * pt.diagonal(lower)
    right = weights * centre + w * pt.sqrt(total)
    z = pt.linalg.solve_triangular(identity + weights[:, None] * lower, right, lower=True)
    return pt.dot(lower, z), -(z**2 + pt.log(total)) / 2


def _stated(frame: _Frame, label: str, v: Tensor) -> tuple[Tensor, Tensor]:
    """Coordinates with a non-Normal prior, bent into its support, and that prior's log density."""
    structure, point = frame.solution.structure, frame.mode.point
    span, prior = structure.stated_spans[label], structure.stated[label]
    assert isinstance(prior, StatedPrior)
    mean = structure.coefficients(np.zeros(len(point.latent)))[structure.spans[label]]
    (low, high), width = prior.support, np.sqrt(point.factor.inverse.diagonal()[span])
    value = raw = mean + frame.sds[span] * v
    slope = pt.ones_like(raw)
    if np.isfinite(low).all():
        value = low + width * pt.softplus((raw - low) / width)
        slope = pt.sigmoid((raw - low) / width)
    if np.isfinite(high).all():
        value -= width * pt.softplus((raw - high) / width)
        slope -= pt.sigmoid((raw - high) / width)
    return (value - mean) / frame.sds[span], pm.logp(prior.distribution(), value) + pt.log(slope)


def _predictor(frame: _Frame, d: int, own: np.ndarray, v: Tensor) -> Tensor:
    structure, (offsets, columns) = frame.solution.structure, frame.columns
    head = own[own < len(frame.axes)]
    eta = offsets[d] + pt.dot(v[: len(head)], columns[d, head])
    if len(head) < len(own):
        group = structure.by_label[structure.parts[-1].labels[0]]
        rows = group.basis.rows(frame.solution.problem.observations.table)
        effects = v[len(head) :] * frame.sds[-structure.tail :]
        eta += rows.value[:, 0] * effects[rows.columns[:, 0]]
    return eta
