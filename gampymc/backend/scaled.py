"""The joint model in coordinates where the Laplace step says that it is standard normal.

Neither a centred nor a non-centred model suits a smooth: the data fix its first coordinates,
and the prior fixes its last. So each coordinate v, with prior sd s(ρ) and likelihood precision g,
is written as its own approximate conditional given ρ,

    v = (b + w √(g + 1/s²)) / (g + 1/s²),

which moves between the two forms as ρ does. Then (ρ, w) are whitened at the mode.
"""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.linalg import solve_triangular

from gampymc.arrays import Floats
from gampymc.assembly.solution import Solution
from gampymc.assembly.structure import ROW, Part
from gampymc.backend.variables import (
    Tensor,
    correlation_factor,
    observe,
    part_coefficients,
    prior_sds,
)
from gampymc.laplace.hyperprior import bounded
from gampymc.laplace.likelihood import Quadratic
from gampymc.laplace.modes import Mode
from gampymc.laplace.penalty import Run


@dataclass(frozen=True)
class _Centring:
    """What the parts need: the mode, a draw `near` it under ρ̂, and the hyperparameters."""

    solution: Solution
    mode: Mode
    near: Tensor
    values: dict[str, Tensor]
    noise_ratio: Tensor  # how far the likelihood's precision has moved from the mode's

    @property
    def logs(self) -> Floats:
        return self.solution.structure.hyperprior.to_logs(self.mode.rho)

    def plain(self, part: Part) -> tuple[Tensor, Tensor]:
        """A part's coordinates, and their log prior with the Jacobian."""
        structure, curvature = self.solution.structure, self.mode.point.expansion.curvature
        penalty, span = structure.penalty, structure.latent_spans[part.name]
        sds = penalty.diagonal(self.logs)[span] ** -0.5
        information, turn = np.abs(curvature.diagonal()[span]) * sds**2, None
        if span.start < penalty.head and len(part.shrinkage.penalties):
            # Coordinates under one penalty can be rotated until the data see them one by one.
            turn, own = np.eye(part.size), structure.hyper_spans[f"{part.name}_sd"]
            for k in range(own.start, own.stop):
                block = penalty.exclusive(k)
                here = block - span.start
                scaled = curvature.head[np.ix_(block, block)] * np.outer(sds[here], sds[here])
                values, turn[np.ix_(here, here)] = np.linalg.eigh(scaled)
                information[here] = np.abs(values)
        centre, offset = self.mode.point.latent[span] / sds, self.near[span] / sds
        if turn is not None:
            centre, offset = centre @ turn, pt.dot(offset, turn)
        ratio = prior_sds(part, self.values) / sds
        total = 1 + information * self.noise_ratio * ratio**2
        z = centre * (1 + information) * self.noise_ratio * ratio / total
        z += offset * pt.sqrt((1 + information) / total)
        latent = sds * (z * ratio if turn is None else pt.dot(turn, z * ratio))
        return latent, -(z**2 + pt.log(total)).sum() / 2

    def correlated(self, part: Part, i: int, run: Run) -> tuple[Tensor, Tensor]:
        """The same for a run, whose coordinates are conditioned on those before them."""
        point, length = self.mode.point, self.values[f"{part.name}_corrlen"]
        information = np.abs(point.expansion.curvature.diagonal()[run.span])
        at_mode = np.exp(self.logs[run.sd]) * run.factor(self.logs)
        lower = self.values[f"{part.name}_sd"][i] * correlation_factor(run.correlation, length)
        identity, pivots = np.eye(len(information)), pt.diagonal(lower)

        gain = information * at_mode.diagonal()
        system = solve_triangular(at_mode, identity, lower=True) + np.diag(gain)
        system /= np.sqrt(1 + gain * at_mode.diagonal())[:, None]
        w = pt.dot(system, self.near[run.span] + point.latent[run.span])
        w -= gain * point.latent[run.span] / np.sqrt(1 + gain * at_mode.diagonal())

        gains = information * self.noise_ratio * pivots
        total = 1 + gains * pivots
        right = gains * point.latent[run.span] + w * pt.sqrt(total)
        z = pt.linalg.solve_triangular(identity + gains[:, None] * lower, right, lower=True)
        return pt.dot(lower, z), -(z**2 + pt.log(total)).sum() / 2

    def linear(self, part: Part) -> tuple[Tensor, Tensor]:
        """The same for unpenalised terms, where stated priors may have bounds."""
        structure, point = self.solution.structure, self.mode.point
        free, sds = self.near + point.latent, np.sqrt(point.factor.inverse.diagonal())
        default = structure.standard_spans.get(f"{part.name}_z", slice(0))
        pieces = [free[default]]
        log_prior = -(structure.penalty.fixed[default] * free[default] ** 2).sum() / 2
        for label, own in structure.spans_in(part).items():
            if (span := structure.stated_spans.get(label)) is None:
                continue
            prior, mean = structure.stated[label], part.shrinkage.mean[own]
            assert not isinstance(prior, np.ndarray)
            (low, high), width = prior.support, sds[span]
            value = raw = free[span] + mean
            slope = pt.ones_like(raw)
            if np.isfinite(low).all():
                value = low + width * pt.softplus((raw - low) / width)
                slope = pt.sigmoid((raw - low) / width)
            if np.isfinite(high).all():
                value = value - width * pt.softplus((raw - high) / width)
                slope = slope - pt.sigmoid((raw - high) / width)
            pieces.append(value - mean)
            log_prior += (pm.logp(prior.distribution(), value) + pt.log(slope)).sum()
        return pt.concatenate(pieces), log_prior


def scaled_model(solution: Solution, mode: Mode) -> pm.Model:
    """The joint model over one vector, `position`. It records `rho` and `latent`."""
    structure, problem, factor = solution.structure, solution.problem, mode.point.factor
    count, head = len(mode.rho), len(factor.lower)
    with pm.Model(coords={ROW: problem.observations.rows}) as model:
        position = pm.Flat("position", shape=count + len(mode.point.latent))
        rho = mode.rho + pt.dot(mode.scale, position[:count]) if count else pt.zeros(0)
        near = pt.dot(factor.root, position[count : count + head])
        if structure.tail:
            near = near[head:].inc(position[count + head :] / np.sqrt(factor.tail))
        values, log_prior = _hypers(solution, rho)

        ratio = 1.0
        if isinstance(solution.criterion.likelihood, Quadratic):
            ratio = (structure.values(mode.rho)["sigma"][0] / values["sigma"][0]) ** 2
        centring = _Centring(solution, mode, near, values, ratio)
        latent, coefficients = [], {}
        for part in structure.parts:
            span = structure.latent_spans[part.name]
            runs = [run for run in structure.penalty.runs if span.start <= run.start < span.stop]
            pieces = [centring.correlated(part, i, run) for i, run in enumerate(runs)]
            pieces = pieces or [centring.linear(part) if part.linear else centring.plain(part)]
            latent.append(pt.concatenate([piece for piece, _ in pieces]))
            log_prior += sum(log for _, log in pieces)
            together = part_coefficients(part, latent[-1])
            coefficients |= {label: together[s] for label, s in structure.spans_in(part).items()}
        pm.Potential("prior", log_prior)
        pm.Deterministic("rho_latent", pt.concatenate([rho, *latent]))
        floor = structure.felt(mode.rho)
        observe(structure, problem.observations, problem.response, coefficients, values, floor)
    return model


def _hypers(solution: Solution, rho: Tensor) -> tuple[dict[str, Tensor], Tensor]:
    """The hyperparameters from ρ, and the log prior of ρ."""
    values, log_prior, k = {}, pt.constant(0.0, dtype="float64"), 0
    for hyper in solution.structure.hypers:
        if hyper.prior is None:
            values[hyper.name] = pt.constant(hyper.value)
            continue
        s, (lower, width) = hyper.power * rho[k : k + len(hyper.value)], hyper.bounds
        values[hyper.name] = value = bounded(s, lower, width)
        jacobian = 2 * pt.log(value - lower) - s
        log_prior += (pm.logp(hyper.prior.distribution(), value) + jacobian).sum()
        k += len(hyper.value)
    return values, log_prior
