"""A Gaussian surrogate for any other likelihood, so that no draw of ρ needs an inner solve.

Each row's log-likelihood is replaced by the quadratic that fits it best over that row's
posterior, which also moves the coefficients from their mode towards their mean. The family's
own parameters get a marginal density each, and a `Coupling` to the coefficients. This is only a
proposal: exact weights follow it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp

from gampymc.arrays import Floats, Integers
from gampymc.cubature import sparse_product
from gampymc.laplace.coupling import Coupling
from gampymc.laplace.criterion import Criterion, Point
from gampymc.laplace.modes import Mode, shares
from gampymc.laplace.ridge import Ridge
from gampymc.laplace.search import family_mask
from gampymc.laplace.walls import STEEP, is_far, walls
from gampymc.latent.hyperprior import Cost, Hyperprior
from gampymc.latent.likelihood import Quadratic, RowLikelihood
from gampymc.linalg import Symmetric
from gampymc.linalg.design import Block

_SWEEPS = 12
_OFFSETS = np.array([-11, -6.5, -4, -2.6, -1.6, -0.8, 0, 0.8, 1.6, 2.6, 4, 6.5, 11])  # in sds
_MOST_GAIN = 50.0  # that of a count whose predictor has an sd of about 3


@dataclass(frozen=True)
class Surrogate:
    """The exact criterion, and the quadratic one that stands in for it.

    The methods take ρ and u as `quadratic` draws them, before the `coupling` moves them.
    `known_gap`, if there is one, gives `gap` with no pass over the rows. A `ridge` gave the
    family's marginal, and draws may be moved along it.
    """

    exact: Criterion
    quadratic: Criterion
    coupling: Coupling
    ridge: Ridge | None = None
    known_gap: Callable[[Floats, Floats], Floats] | None = None

    def log_weights(self, rho: Floats, u: Floats) -> Floats:
        """log of the exact joint density over the surrogate's, at draws (m, K) and (m, size)."""
        return self.prior_ratio(rho) - (self.known_gap or self.gap)(rho, u)

    def prior_ratio(self, rho: Floats) -> Floats:
        """log of the prior on ρ over the surrogate's, which has the family's marginals in it."""
        exact = self.exact.hyperprior.tables(self.coupling.correlated(rho))
        volume = np.linalg.slogdet(self.coupling.mixing)[1]
        return (self.quadratic.hyperprior.tables(rho) - exact).sum(1) + volume

    def gap(self, rho: Floats, u: Floats) -> Floats:
        """The exact negative log-likelihood less the surrogate's, plus the prior cost of a move."""
        rows, quadratic = self.exact.rows, self.quadratic.sums
        moved, cost = self.coupling.moved(rho := self.coupling.correlated(rho), u)
        return rows.totals(moved, self.exact.phi(rho)) + cost - quadratic.residual_squares(u) / 2


def surrogate(
    criterion: Criterion, modes: Sequence[Mode], far_rows: bool, ridge: Ridge | None
) -> Surrogate:
    """Build the surrogate around `modes`, by damped fixed-point sweeps from the Laplace step.

    `far_rows` says that the prior may be wide enough for a far row to cut the posterior off.
    """
    points = [mode.point for mode in modes]
    current = replace(criterion, likelihood=points[0].expansion.quadratic(points[0].latent))
    best, smallest, damping = (current, points), np.inf, 1.0
    for _ in range(_SWEEPS):
        try:
            proposed = _average(criterion, points, modes, current, damping, far_rows)
        except np.linalg.LinAlgError:
            break
        current = replace(criterion, likelihood=proposed)
        moved = [point for old in points if (point := current.at(old.rho, old.latent))]
        if len(moved) < len(points):
            break
        step = moved[0].latent - points[0].latent
        change = float(step @ ((proposed.gram + moved[0].precision) @ step)) / damping**2
        points = moved
        if change < smallest:
            best, smallest = (current, points), change
        else:
            damping /= 2
        if change < 0.02:
            break
    current, points = best
    coupling = Coupling.at(criterion, modes[0], points[0])
    if ridge:
        hyperprior = criterion.hyperprior.replacing({ridge.k: _curve(ridge.knots, ridge.costs)})
    else:
        hyperprior = _family_marginals(criterion, modes[0], points[0], coupling)
    return Surrogate(criterion, replace(current, hyperprior=hyperprior), coupling, ridge)


def _spread(rows: RowLikelihood, block: Block, point: Point) -> tuple[Floats, Floats]:
    """The mean (D, n) of each row's predictors, and a square root (n, D, D) of their covariance."""
    design = rows.design
    covariance = block.matrix.leverage(design.lift_covariance(point.factor.inverse)).T
    if rows.predictors == 1:
        root = np.sqrt(np.maximum(covariance, 0))
    else:
        root = np.linalg.cholesky(covariance * (1 + 1e-9 * np.eye(rows.predictors)) + 1e-300)
    return block.predictors(design.lift(point.latent)), root


def _average(
    exact: Criterion,
    points: Sequence[Point],
    modes: Sequence[Mode],
    current: Criterion,
    damping: float,
    far_rows: bool,
) -> Quadratic:
    """Average each row's gradient and curvature over its predictors, by Gauss-Hermite."""
    rows, previous = exact.rows, current.sums
    design, d, mass = rows.design, rows.predictors, shares(modes)
    nodes, weights = hermegauss(5 if d == 1 and design.n_rows < 50_000 else 3)
    weights /= weights.sum()

    def sums(block: Block) -> tuple[Floats, Symmetric]:
        gradient, curvature = np.zeros_like(block.offset), np.zeros((d, *block.offset.shape))
        for point, share in zip(points, mass, strict=True):
            mean, root = _spread(rows, block, point)
            phi = exact.phi(point.rho)
            slope, bend = np.zeros_like(gradient), np.zeros_like(curvature)
            for pick, weight in sparse_product([weights] * d).items():
                chosen = list(pick)
                eta = mean + np.einsum("nab,b->an", root, nodes[chosen])
                _, first, second = rows.tensors(block.response, eta, phi, 2)
                slope += weight * first[:d]
                bend += weight * second[:d, :d]
                if not nodes[chosen].any():
                    plain = first[:d], second[:d, :d]
            trust = _trust(root, plain, (slope - plain[0], bend - plain[1]), far_rows)
            gradient += share * (plain[0] + trust * (slope - plain[0]))
            curvature += share * (plain[1] + trust * (bend - plain[1]))
        if d == 1 and not rows.family.link.has_units and root.max() > STEEP:
            mean, root = _spread(rows, block, modes[0].point)
            left_out = walls(rows, block, exact.phi(modes[0].rho), mean[0], root[:, 0, 0])
            gradient[:, left_out] = curvature[:, :, left_out] = 0
        # A level's few rows may not outweigh an outlier's negative curvature. To make their sum
        # definite afterwards would pin down the coefficients that the level shares with others.
        if d == 1 and design.grouped:
            curvature = curvature.clip(0)
        return block.matrix.transpose_times(gradient), block.matrix.gram(curvature)

    gradient, curvature = design.sum(sums)
    if not np.isfinite(gradient).all():
        raise np.linalg.LinAlgError("The posterior reaches where the likelihood is undefined.")
    centre = mass @ [point.latent for point in points]
    before = previous.score - previous.gram @ (centre - previous.centre)
    score = (1 - damping) * before - damping * design.lower(gradient)
    gram = (1 - damping) * previous.gram + damping * design.lower_gram(curvature)
    return Quadratic(centre, 0.0, score, gram.definite(), 0)


def _trust(
    root: Floats, plain: tuple[Floats, Floats], change: tuple[Floats, Floats], far_rows: bool
) -> Floats:
    """How much of the `change` that averaging makes to each row's `plain` derivatives is taken.

    Over a wide posterior, as of a level with no events, the average of a count's mean is set by the
    last node, and the sweeps would never recover. So it is held to a multiple of the plain value.

    A far row is a wall in the posterior, and its average is as large as its distance. But a wall
    only cuts a Normal, so no far row may move its own predictors by more than their sd.
    """
    sds = np.linalg.norm(root, axis=2).T
    own, size = (
        np.abs(slope * sds).sum(axis=0) + np.abs(bend * sds * sds[:, None]).sum(axis=(0, 1))
        for slope, bend in (plain, change)
    )
    most = np.where(is_far(sds).any(axis=0) & far_rows, 1, _MOST_GAIN * own + 1e-200)
    return most / np.maximum(size, most)


def _plane(mode: Mode, own: Integers, pair: list[int], sds: Floats) -> Floats:
    """ρ on a grid of a `pair` of the `own` elements, with the rest at their conditional means."""
    covariance = mode.scale[own] @ mode.scale[own[pair]].T
    steps = np.array(list(product(_OFFSETS, repeat=len(pair)))) * sds[pair]
    rho = np.tile(mode.rho, (len(steps), 1))
    rho[:, own] += steps @ np.linalg.solve(covariance[pair], covariance.T)
    return rho


def _family_marginals(exact: Criterion, mode: Mode, point: Point, coupling: Coupling) -> Hyperprior:
    """The prior on ρ, with the family's parameters' tables replaced by their posteriors'.

    Each is summed over the one other parameter with which it is most correlated. The rest follow
    those two linearly, so the cost grows only as the number of parameters does.
    """
    rows, prior, own = exact.rows, exact.hyperprior, np.flatnonzero(family_mask(exact))
    if not len(own):
        return prior
    sds = np.minimum(mode.sds[own], 1.0)
    axes = mode.rho[own, None] + sds[:, None] * _OFFSETS
    directions = mode.scale[own] / mode.sds[own, None]
    partners = (np.abs(directions @ directions.T) - 2 * np.eye(len(own))).argmax(axis=1)
    pairs = [tuple(sorted({*pair})) for pair in enumerate(partners.tolist())]
    if len(coupling.linked) == len(own):  # then all of them follow each one linearly
        pairs = [(k,) for k in range(len(own))]
    planes = {pair: _plane(mode, own, list(pair), sds) for pair in pairs}
    rho = np.vstack(list(planes.values()))
    grid, amounts, slopes = exact.phi(rho), coupling.amounts(rho), rows.design.lift(coupling.slopes)

    def sums(block: Block) -> tuple[Floats]:
        mean, root = _spread(rows, block, point)
        steps = np.sqrt(len(mean)) * root.transpose(1, 2, 0)
        eta = mean[:, None] + np.concatenate([steps, -steps], axis=1)
        # Under a Normal posterior, a row loses at most ½ a predictor by these steps. One that
        # loses far more has met a wall, or left the link's range, where the posterior does not go.
        centre, stepped = (
            rows.family.log_probability(block.response, *rows.arguments(at, coupling.centre))
            for at in (mean, eta)
        )
        eta = np.where(centre - stepped.mean(axis=0) < 2 * len(mean), eta, mean[:, None])
        moves = block.matrix.times(slopes)
        moved = (eta + (amount @ moves)[:, None] for amount in amounts)
        return (np.array([rows.values(block, *at).mean() for at in zip(moved, grid, strict=True)]),)

    cost = rows.design.sum(sums)[0] + prior.tables(rho)[:, own].sum(axis=1)
    cost += coupling.moved(rho, point.latent)[1]
    cost = np.nan_to_num(cost - np.nanmin(cost), nan=1e6, posinf=1e6)
    cost = cost.reshape(len(planes), *[len(_OFFSETS)] * len(pairs[0]))
    # The coefficients' posterior was only moved, which makes these marginals a little narrow.
    cost /= 1 + min(0.3, 3 * point.edf().sum() / rows.design.n_rows)
    # Each must also span the long axis of whatever correlation the coupling leaves.
    scale = mode.scale.copy()
    scale[coupling.linked] = np.linalg.solve(coupling.mixing, scale[coupling.linked])
    directions = scale[own] / np.linalg.norm(scale[own], axis=1, keepdims=True)
    cost /= np.linalg.norm(directions, 2) ** 2
    curves = {}
    for axis, k in enumerate(own.tolist()):
        pair = pairs[axis]
        marginal = np.moveaxis(cost[list(planes).index(pair)], pair.index(axis), 0)
        if marginal.ndim > 1:
            marginal = -logsumexp(-marginal, b=np.gradient(_OFFSETS), axis=-1)
        curves[k] = _curve(axes[axis], marginal)
    return prior.replacing(curves)


def _curve(knots: Floats, costs: Floats) -> tuple[Cost, Floats]:
    """A smooth cost through these values, and its ends."""
    # A steep wall on one side would make a spline through the raw values ring.
    heights = np.arcsinh((costs - costs.min()) / 30)
    # The end slopes go on for ever, so they must rise as the last values do.
    slopes = np.gradient(heights, knots)[[0, -1]]
    tamed = CubicSpline(knots, heights, bc_type=[(1, slope) for slope in slopes])
    return lambda r: 30 * np.sinh(tamed(r)), knots[[0, -1]]
