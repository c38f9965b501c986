"""Joint draws in which the levels of one factor come from their exact conditionals.

With those levels integrated out, the surrogate is still somewhat off in the other coefficients, too
sure of the levels' sd, and blind to how the two go together. So its draws are first moved by an
affine map. That is fitted by variational inference on a few fixed draws (Giordano, Ingram and
Broderick 2024), with the surrogate's own score as a control variate. Exact weights follow.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import minimize

from gampymc.arrays import Floats, Integers
from gampymc.inference.joint.levels import Conditional, Levels
from gampymc.inference.joint.stacked import form, inverse_root, log_determinant, product
from gampymc.laplace.search import family_mask
from gampymc.latent.blocks import add_gradient
from gampymc.latent.hyperprior import Hyperprior, unpack
from gampymc.latent.hypers import SD_POWER
from gampymc.parallel import slices, thread_map
from gampymc.progress import track

_FITTED_DRAWS, _MOST_STEPS = 24, 12


@dataclass(frozen=True)
class LevelProposal:
    """The map adds [1, x] @ `by_rho` to the `own` elements of ρ, and [1, x] @ `by_latent` to u.

    It also stretches u about its mode, and the `others` with it, by exp([1, x] @ `by_scale`): the
    more that binary groups differ, the larger all other effects must be to show.

    Attributes
    ----------
    own : (W,)
        Any sds and correlations that the levels have to themselves, and the family's parameters.
    others
        The sds of other terms that are in no block.
    centre, unit : (W,)
        x is the `own` elements, standardised by these.
    by_scale, by_rho, by_latent : (1 + W,), (1 + W, W) and (1 + W, size)
        A coefficient's shift also follows its conditional variance, as that changes with ρ.
    """

    levels: Levels
    own: Integers
    others: Integers
    centre: Floats
    unit: Floats
    by_scale: Floats
    by_rho: Floats
    by_latent: Floats

    @classmethod
    def fit(cls, levels: Levels, rho: Floats) -> "LevelProposal":
        """For the draws `rho` (m, K) from the surrogate."""
        target = levels.target
        criterion, size, rng = target.criterion, target.solution.design.size, target.request.rng
        penalty, free = criterion.penalty, criterion.hyperprior.free
        used, inside = penalty.strengths > 0, np.isin(np.arange(size), levels.places)
        ours, theirs = (
            np.isin(free, np.flatnonzero(used.any(axis=1) & ~used[:, ~within].any(axis=1)))
            for within in (inside & ~penalty.in_field, levels.rest)
        )
        if levels.prior_block is not None:
            ours |= np.isin(free, penalty.blocks[levels.prior_block].shapes)
        own, others = np.flatnonzero(ours | family_mask(criterion)), np.flatnonzero(theirs)
        some = rho[np.linspace(0, len(rho) - 1, _FITTED_DRAWS + 8 * len(own)).astype(int)]
        u = target.draw(some, rng.standard_normal((len(some), size)))[0]
        zeros = (np.zeros((1 + len(own), *shape)) for shape in ([], [len(own)], [size]))
        moments = rho[:, own].mean(axis=0), rho[:, own].std(axis=0)
        start = cls(levels.resolved(some[::8], u[::8]), own, others, *moments, *zeros)
        fitted = _Objective(start, some, u).minimised()
        return replace(fitted, levels=levels.resolved(*fitted.moved(some[::4], u[::4])))

    @cached_property
    def _variances(self) -> tuple[Floats, Floats]:
        """The likelihood's precisions, and the whole at the mode where a coordinate is shifted."""
        target = self.levels.target
        penalty, information = target.criterion.penalty, target.quadratic.gram.diagonal()
        whole = information + penalty.diagonal(
            target.criterion.hyperprior.to_logs(target.modes[0].rho)
        )
        return information, whole * self.levels.rest

    def features(self, rho: Floats) -> tuple[Floats, Floats]:
        """[1, x] of shape (m, 1 + W), and the scale (m, size) of each coefficient's shift."""
        criterion, (information, whole) = self.levels.target.criterion, self._variances
        prior = criterion.penalty.diagonal(criterion.hyperprior.to_logs(rho))
        x = (rho[:, self.own] - self.centre) / self.unit
        return np.insert(x, 0, 1, axis=1), whole / (information + prior)

    def moved(self, rho: Floats, u: Floats) -> tuple[Floats, Floats]:
        (x, scale), rho = self.features(rho), rho.copy()
        rho[:, self.own] += x @ self.by_rho
        log_stretch = x @ self.by_scale[:, None]
        rho[:, self.others] += log_stretch / SD_POWER
        return rho, u + np.expm1(log_stretch) * self.deviations(u, scale) + scale * (
            x @ self.by_latent
        )

    def deviations(self, u: Floats, scale: Floats) -> Floats:
        return u * self.levels.rest - scale * self.levels.target.modes[0].point.latent

    def redraw(self, rho: Floats, latent: Floats) -> tuple[Floats, Floats, Floats]:
        """Move the surrogate's draws, `latent` in place.

        Gives the new ρ, the log of the posterior's density there over the surrogate's at the old
        draw, both without the levels, and the squared length of the noise in the old levels.
        """
        parts = slices(len(rho), self.levels.draws_at_once)
        seeds = self.levels.target.request.rng.integers(2**63, size=len(parts))
        done = thread_map(
            lambda i: self._redraw(rho[parts[i]], latent[parts[i]], seeds[i]), range(len(parts))
        )
        each = zip(*track(done, len(parts), "Integrating the levels"), strict=True)
        moved, logs, squares = map(np.concatenate, each)
        return moved, logs, squares

    @np.errstate(all="ignore")
    def _redraw(self, rho: Floats, u: Floats, seed: int) -> tuple[Floats, Floats, Floats]:
        levels, rng = self.levels, np.random.default_rng(seed)
        target, at = levels.target, levels.conditional(rho, u)
        squares = form(at.precision, levels.within(u) - at.mean).sum(axis=1)
        levels.put(u, at.mean)
        drawn = _log_prior(levels, target.criterion.hyperprior, at, rho, u)
        drawn -= target.quadratic.residual_squares(u) / 2
        volume = log_determinant(at.root) - log_determinant(inverse_root(at.level_prior))
        drawn += (volume - form(at.level_prior, at.mean) / 2).sum(axis=1)

        drawn -= levels.rest.sum() * (self.features(rho)[0] @ self.by_scale)  # the Jacobian
        rho, u[:] = self.moved(rho, u)
        at = levels.conditional(rho, u)
        lattice = levels.lattice(rho, levels.predictors(u), at, rng.random(at.mean.shape))
        levels.put(u, lattice.drawn(rng))
        exact = _log_prior(levels, target.solution.structure.hyperprior, at, rho, u)
        return rho, exact + lattice.log_integral.sum(axis=1) - drawn, squares


def _log_prior(
    levels: Levels, hyperprior: Hyperprior, at: Conditional, rho: Floats, u: Floats
) -> Floats:
    """Of ρ and the other coefficients, less all that the map leaves as it is."""
    prior, u = at.prior[:, levels.rest], u[:, levels.rest]
    return (np.log(prior) - prior * u**2).sum(axis=1) / 2 - hyperprior.tables(rho).sum(axis=1)


def _without_rotation(by_rho: Floats) -> Floats:
    """The divergence barely changes as ρ turns, so that the draws' noise would turn it far."""
    return np.vstack([by_rho[0], (by_rho[1:] + by_rho[1:].T) / 2])


def _covariance(at: Conditional) -> Floats:
    return product(at.root, at.root.swapaxes(0, 1))


def _centred(at: Conditional, squares: Floats) -> Floats:
    """The last of `Levels.slopes`, from the prior and each level's expected outer product."""
    return product(at.level_prior, squares) - np.eye(len(squares))[:, :, None, None]


class _Objective:
    """The map's divergence from the posterior at the draws (ρ, u), in whitened parameters."""

    def __init__(self, start: LevelProposal, rho: Floats, u: Floats) -> None:
        self.start, self.rho, self.u = start, rho, u
        levels, target = start.levels, start.levels.target
        self.factor, at = target.modes[0].point.factor, levels.conditional(rho, u)
        self.shifts = target.request.rng.random(at.mean.shape)
        levels.put(u, at.mean)
        self.by_u = levels.pull(u) - at.prior * u
        squares = at.mean[:, None] * at.mean + _covariance(at)
        self.by_rho = self._by_rho(
            target.criterion.hyperprior, rho, at, u, _centred(at, squares), 0.0
        )
        edf = target.modes[0].point.edf()[levels.rest].sum()
        self.scale_unit = (1 + 2 * edf) ** -0.5

    def minimised(self) -> LevelProposal:
        size = self.start.by_scale.size + self.start.by_rho.size + self.start.by_latent.size
        options = {"maxfun": _MOST_STEPS, "gtol": 0.03, "ftol": 0}
        found = minimize(self, np.zeros(size), method="L-BFGS-B", jac=True, options=options)
        return self._proposal(found.x) if np.isfinite(found.fun) else self.start

    def _proposal(self, parameters: Floats) -> LevelProposal:
        count = len(self.start.own)
        by_scale, by_rho, by_latent = np.hsplit(parameters.reshape(1 + count, -1), [1, 1 + count])
        return replace(
            self.start,
            by_scale=by_scale[:, 0] * self.scale_unit,
            by_rho=_without_rotation(by_rho) * self.start.unit,
            by_latent=self.factor.colour(by_latent),
        )

    def _by_rho(
        self,
        prior: Hyperprior,
        rho: Floats,
        at: Conditional,
        u: Floats,
        by_matrix: Floats,
        by_phi: Floats | float,
    ) -> Floats:
        """A log density's gradient in ρ, from that in a matrix that multiplies each level.

        It leaves out the prior blocks of other terms.
        """
        levels = self.start.levels
        criterion, penalty = levels.target.criterion, levels.target.criterion.penalty
        logs, chain, cost = map(np.array, zip(*(unpack(prior, row) for row in rho), strict=True))
        strengths, by_logs, excess = (
            penalty.arrays.strengths,
            np.zeros(logs.shape),
            at.prior * u**2 - 1,
        )
        levels.put(excess, np.einsum("ii...->i...", by_matrix))
        by_strengths = excess / at.prior @ strengths.T
        by_logs[:, : len(strengths)] = by_strengths * np.exp(-2 * logs[:, : len(strengths)])
        if (b := levels.prior_block) is not None:
            for total, own, out in zip(by_matrix.sum(axis=3).T, logs, by_logs, strict=True):
                by_factor = np.linalg.solve(penalty.factor(b, own), total).T
                add_gradient(penalty.couplings.blocks, b, own, np.ascontiguousarray(by_factor), out)
        by_logs[:, criterion.family] = by_phi
        return chain[:, 0] * by_logs[:, prior.free] - cost[:, 1]

    @np.errstate(all="ignore")
    def __call__(self, parameters: Floats) -> tuple[float, Floats]:
        proposal, levels = self._proposal(parameters), self.start.levels
        prior, (x, scale) = levels.target.solution.structure.hyperprior, proposal.features(self.rho)
        rho, u = proposal.moved(self.rho, self.u)

        def some(part: slice) -> tuple[Floats, Floats, Floats]:
            at, eta = levels.conditional(rho[part], u[part]), levels.predictors(u[part])
            lattice = levels.lattice(rho[part], eta, at, self.shifts[:, part])
            by_u, by_phi, by_matrix = levels.slopes(rho[part], eta, lattice)
            # Either form would do. Each is precise where the other's density is the narrower.
            centred = _centred(at, lattice.moment(lattice.nodes, lattice.nodes))
            shrinkage = product(at.level_prior, _covariance(at))
            by_matrix = centred + product(shrinkage, by_matrix - centred)
            return (
                lattice.log_integral.sum(axis=1)
                + _log_prior(levels, prior, at, rho[part], u[part]),
                by_u - at.prior * u[part],
                self._by_rho(prior, rho[part], at, u[part], by_matrix, by_phi),
            )

        parts = slices(len(rho), min(levels.draws_at_once, len(rho) // 2))
        logs, by_u, by_rho = map(np.concatenate, zip(*thread_map(some, parts), strict=True))
        logs -= np.vecdot(self.by_u, u - self.u) + np.vecdot(self.by_rho, rho - self.rho)
        by_u, by_rho = by_u - self.by_u, by_rho - self.by_rho

        # The control variate's mean is minus the map's divergence, which offsets its Jacobian.
        shear = np.eye(len(proposal.own)) + proposal.by_rho[1:] / proposal.unit
        log_stretch, count = x @ proposal.by_scale, levels.rest.sum()
        logs += count * (log_stretch - np.expm1(log_stretch))
        value = logs.mean() + np.linalg.slogdet(shear)[1] - shear.trace()
        by_scale = np.exp(log_stretch) * np.vecdot(by_u, proposal.deviations(self.u, scale))
        by_scale += by_rho[:, proposal.others].sum(axis=1) / SD_POWER - count * np.expm1(
            log_stretch
        )
        by_own = x.T @ by_rho[:, proposal.own] * proposal.unit / len(x)
        by_own[1:] += np.linalg.pinv(shear).T - np.eye(len(shear))
        gradients = (
            x.T @ by_scale * self.scale_unit / len(x),
            _without_rotation(by_own),
            self.factor.root(x.T @ (by_u * scale) / len(x)),
        )
        return -np.nan_to_num(value, nan=-np.inf), -np.column_stack(gradients).ravel()
