"""The levels of one factor, each drawn from its own exact conditional.

Given ρ and the other coefficients, the levels are independent. Where each has little data, each is
a little skewed, and no Gaussian serves hundreds of them. So each is integrated by adaptive
quadrature, and drawn from among its nodes. The nodes are a lattice with a random shift (Cranley and
Patterson 1976). That makes the integral unbiased, so that the weights are exact with any number.

A level has d coordinates: one, or an intercept and its slopes. Vectors and matrices over those have
them as their first axes, as in `stacked`.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product as choices
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.families import Response
from gampymc.families.jet import Jet
from gampymc.inference.joint.stacked import (
    diagonal_matrix,
    form,
    inverse_root,
    log_determinant,
    product,
    times,
)
from gampymc.inference.target import Target
from gampymc.jit import jit
from gampymc.linalg.design import Block

_COUNTS = (4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48)  # of nodes, doubled for each slope
_VARIANCE = 0.15  # that the quadrature may add to the log weights
_NARROWEST = 0.3  # a stretch that the first nodes can still measure
_REACH, _MOST_WIDENINGS = 1.0, 4  # a log stretch beyond which the nodes may have missed some mass
_AT_EACH_NODE, _AT_ONCE = 2**16, 2**20  # values, of which the first must stay in the cache
# The scale of the nodes' logistic density, in sds, over the root of their number an axis. It is
# listed for each number of coordinates that a level may have.
SCALES = {1: 0.5, 2: 0.6, 3: 0.7}


class Conditional(NamedTuple):
    """The surrogate at m draws.

    Attributes
    ----------
    prior : (m, size)
        The diagonal of the prior precision.
    level_prior : (d, d, m, levels or 1)
        Each level's prior precision.
    mean, precision, root : (d, m, levels) and (d, d, m, levels)
        Of each level, given all else. The root is that of the covariance.
    """

    prior: Floats
    level_prior: Floats
    mean: Floats
    precision: Floats
    root: Floats


class Rule(NamedTuple):
    """How many nodes each level has, and where.

    Attributes
    ----------
    offset, stretch : (d, 1, levels) and (d, d, 1, levels)
        The mean and a root of the covariance of each exact conditional, in the surrogate's units.
    """

    nodes: int
    offset: Floats
    stretch: Floats


class Lattice(NamedTuple):
    """Each level's `nodes` (nodes, d, m, levels), their `shares`, and its log integral."""

    nodes: Floats
    shares: Floats
    log_integral: Floats

    def drawn(self, rng: np.random.Generator) -> Floats:
        """One node (d, m, levels) of each level, by their shares."""
        left, chosen = rng.random(self.log_integral.shape), np.zeros(self.log_integral.shape, int)
        for shares in self.shares[:-1]:
            left -= shares
            chosen += left >= 0
        return np.take_along_axis(self.nodes, chosen[None, None], axis=0)[0]

    def moment(self, left: Floats, right: Floats) -> Floats:
        """Each level's mean (d, d, m, levels) of the outer product of two values at its nodes."""
        return np.einsum("kiml,kjml->ijml", self.shares[:, None] * left, right)


@dataclass(frozen=True)
class Levels:
    """Coordinates of which each row has one level's at most, in one `predictor`.

    Attributes
    ----------
    places : (d, levels)
        Where they lie in u.
    index, value : (n,) and (d, n)
        Each row's level, and its entries for it. A row with none joins the first, with zeros.
    resolution : Rule, optional
        That which was fitted to them.
    """

    target: Target
    label: str
    places: Integers
    predictor: int
    index: Integers
    value: Floats
    resolution: Rule | None = None

    @property
    def size(self) -> int:
        return self.places.size

    @property
    def rule(self) -> Rule:
        d = len(self.places)
        plain = Rule(_counts(d)[-2], np.zeros((d, 1, 1)), np.eye(d)[:, :, None, None])
        return self.resolution or plain

    @property
    def draws_at_once(self) -> int:
        return max(4, min(_AT_EACH_NODE // self._terms, _AT_ONCE // len(self.index)))

    @property
    def _terms(self) -> int:
        """How many the likelihood sums at each node."""
        return len(self.index)

    @cached_property
    def rest(self) -> Booleans:
        """The other coordinates, but for those of a prior block."""
        rest = self.target.criterion.penalty.independent.copy()
        rest[self.places] = False
        return rest

    @cached_property
    def _blocks(self) -> list[Block]:
        return list(self.target.rows.design.map(lambda block: block))

    @cached_property
    def prior_block(self) -> int | None:
        """The prior block that correlates each level's coordinates, if there is one."""
        blocks = self.target.criterion.penalty.blocks
        return next((b for b, block in enumerate(blocks) if block.start == self.places[0, 0]), None)

    @cached_property
    def _information(self) -> Floats:
        blocks = self.target.quadratic.gram.block(self.places.T)
        return np.ascontiguousarray(blocks.transpose(1, 2, 0)[:, :, None])

    def within(self, u: Floats) -> Floats:
        """The levels' part (d, m, levels) of `u` (m, size)."""
        return np.array([u.take(own, axis=1) for own in self.places])

    def put(self, u: Floats, effects: Floats) -> None:
        """Set that part."""
        u[:, self.places] = effects.swapaxes(0, 1)

    def pull(self, u: Floats) -> Floats:
        """The gradient (m, size) of the surrogate's log-likelihood."""
        f = self.target.quadratic
        return f.score - (f.gram @ (u - f.centre).T).T

    def conditional(self, rho: Floats, u: Floats) -> Conditional:
        criterion = self.target.criterion
        logs = criterion.hyperprior.to_logs(rho)
        prior = criterion.penalty.diagonal(logs)
        if self.prior_block is None:
            own = diagonal_matrix(self.within(prior))
        else:
            whiteners = np.linalg.inv([criterion.penalty.factor(self.prior_block, x) for x in logs])
            own = (whiteners.mT @ whiteners).transpose(1, 2, 0)[..., None]
        root = inverse_root(precision := own + self._information)
        score = self.within(self.pull(u)) + times(self._information, self.within(u))
        return Conditional(
            prior, own, times(root, times(root.swapaxes(0, 1), score)), precision, root
        )

    def predictors(self, u: Floats) -> Floats:
        """(D, m, n), without the levels."""
        coefficients = u.copy()
        coefficients[:, self.places] = 0
        coefficients = self.target.rows.design.lift(coefficients)
        each = [block.predictors(coefficients) for block in self._blocks]
        return np.concatenate(
            each, 2, np.empty((self.target.rows.predictors, len(u), len(self.index)))
        )

    @property
    def _response(self) -> Response:
        return self.target.solution.problem.rows.sample.response

    def _each(self, eta: Any, phi: Any) -> Any:
        return self.target.rows.each(self._response, self.target.rows.arguments(eta, phi))

    def _phi(self, rho: Floats) -> Floats:
        return self.target.criterion.phi(rho).T[:, :, None]

    def _with_levels(self, eta: Floats, levels: Floats) -> list[Floats]:
        """The predictors with these `levels` (d, m, levels)."""
        moved = list(eta)
        moved[self.predictor] = _with_effects(moved[self.predictor], levels, self.index, self.value)
        return moved

    @np.errstate(all="ignore")
    def lattice(self, rho: Floats, eta: Floats, at: Conditional, shifts: Floats) -> Lattice:
        """Integrate the likelihood times the levels' prior, with `shifts` (d, m, levels) < 1."""
        width, (count, offset, stretch) = len(shifts), self.rule
        scale = product(at.root, SCALES[width] * count ** (0.5 / width) * stretch)
        centre, halved = at.mean + times(at.root, offset), at.level_prior / -2
        nodes = np.empty((count, *shifts.shape))
        logs = np.empty_like(nodes[:, 0])
        for k, point in enumerate(_lattice_points(count, width)):
            below = shifts + point[:, None, None]
            below -= np.floor(below)
            above = 1 - below
            np.add(centre, times(scale, np.log(below / above)), out=nodes[k])
            logs[k] = form(halved, nodes[k]) - np.log((below * above).prod(axis=0))
        self._add_likelihoods(eta, self._phi(rho), nodes, logs)
        logs[np.isnan(logs)] = -np.inf
        top = logs.max(axis=0)
        shares = np.exp(logs - top)
        total = shares.sum(axis=0)
        volume = log_determinant(scale) - log_determinant(inverse_root(at.level_prior))
        return Lattice(nodes, shares / total, top + np.log(total / count) + volume)

    def _add_likelihoods(self, eta: Floats, phi: Floats, nodes: Floats, logs: Floats) -> None:
        for own, log in zip(nodes, logs, strict=True):
            _add_by_level(self._each(self._with_levels(eta, own), phi), self.index, log)

    def _row_slopes(self, eta: Floats, phi: Floats, lattice: Lattice, pulls: Floats) -> Floats:
        """Each row's derivatives (D + F, m, n) in the predictors and φ, averaged over the nodes.

        The likelihood's gradient at each node is added to `pulls`.
        """
        total = np.zeros((len(eta) + len(phi), *eta.shape[1:]))
        for nodes, shares, pull in zip(lattice.nodes, lattice.shares, pulls, strict=True):
            moved = self._with_levels(eta, nodes)
            seeds = [Jet.variable(value, i, 1) for i, value in enumerate([*moved, *phi])]
            jet = self._each(seeds[: len(eta)], seeds[len(eta) :])
            weights = shares.take(self.index, axis=1)
            first = np.array([jet.derivative(i) for i in range(len(seeds))])
            total += np.where(weights > 0, weights * first, 0)
            for value, out in zip(self.value, pull, strict=True):
                _add_by_level(value * first[self.predictor], self.index, out)
        return total

    @np.errstate(all="ignore")
    def slopes(self, rho: Floats, eta: Floats, lattice: Lattice) -> tuple[Floats, Floats, Floats]:
        """The log integral's derivatives, by Fisher's identity.

        They are in u (m, size), in φ (m, F), and in a matrix (d, d, m, levels) that multiplies each
        level's coordinates in the likelihood, where it is the identity.
        """
        design, pulls = self.target.rows.design, np.zeros(lattice.nodes.shape)
        total = self._row_slopes(eta, self._phi(rho), lattice, pulls)
        ends = np.cumsum([len(block.response) for block in self._blocks])
        parts = zip(self._blocks, np.split(total[: len(eta)], ends, axis=2), strict=False)
        by_u = design.lower(np.sum([block.matrix.transpose_times(p) for block, p in parts], axis=0))
        by_matrix = lattice.moment(np.where(lattice.shares[:, None] > 0, pulls, 0), lattice.nodes)
        return by_u, total[len(eta) :].sum(axis=2).T, by_matrix

    def resolved(self, rho: Floats, u: Floats) -> "Levels":
        """With nodes where these draws have their mass, and the fewest that integrate it well."""
        eta, at, rng = self.predictors(u), self.conditional(rho, u), self.target.request.rng
        rule = self.rule
        for _ in range(_MOST_WIDENINGS):
            lattice = replace(self, resolution=rule).lattice(
                rho, eta, at, rng.random(at.mean.shape)
            )
            before, rule = rule, _matched(lattice, at)
            if np.all(log_determinant(rule.stretch) - log_determinant(before.stretch) < _REACH):
                break
        for count in _counts(len(self.value)):
            trial = replace(self, resolution=rule._replace(nodes=count))
            first, second = (
                trial.lattice(rho, eta, at, shifts).log_integral
                for shifts in rng.random((2, *at.mean.shape))
            )
            if np.sum((first - second) ** 2) / 2 < _VARIANCE * len(rho):
                break
        return trial


class PoissonLevels(Levels):
    """Under a log link, the rows of a level that share a `value` need only their total rate.

    So one pass over the rows serves all the nodes.
    """

    @cached_property
    def _cells(self) -> tuple[Integers, Floats, Integers]:
        """The level and the value of each such set of rows, and the set of each row."""
        rows = pd.DataFrame(np.vstack([self.index, self.value]).T)
        cell = rows.groupby(list(rows)).ngroup().to_numpy(copy=True)
        first = np.unique(cell, return_index=True)[1]
        return self.index[first], self.value.take(first, axis=1), cell

    @property
    def _terms(self) -> int:
        return len(self._cells[0])

    def _totals(self, eta: Floats) -> tuple[Floats, Floats]:
        """Each set's count, and its rate (m, sets) without the levels."""
        response, (level, _, cell) = self._response, self._cells
        rates = np.zeros((eta.shape[1], len(level)))
        _add_by_level(response.weigh(np.exp(eta[0])), cell, rates)
        return np.bincount(cell, response.weigh(response.y)), rates

    def _add_likelihoods(self, eta: Floats, phi: Floats, nodes: Floats, logs: Floats) -> None:
        (level, value, _), (counts, rates) = self._cells, self._totals(eta)
        # This is the same at every node, so any level may carry it.
        logs[:, :, 0] += eta[0] @ self._response.weigh(self._response.y)
        for own, log in zip(nodes, logs, strict=True):
            effects = _with_effects(np.zeros(rates.shape), own, level, value)
            _add_by_level(counts * effects - rates * np.exp(effects), level, log)

    def _row_slopes(self, eta: Floats, phi: Floats, lattice: Lattice, pulls: Floats) -> Floats:
        (level, values, cell), (counts, rates) = self._cells, self._totals(eta)
        means = np.zeros(rates.shape)
        for nodes, shares, pull in zip(lattice.nodes, lattice.shares, pulls, strict=True):
            factors = np.exp(_with_effects(np.zeros(rates.shape), nodes, level, values))
            weights = shares.take(level, axis=1)
            means += np.where(weights > 0, weights * factors, 0)
            for value, out in zip(values, pull, strict=True):
                _add_by_level(value * (counts - rates * factors), level, out)
        return self._response.weigh(self._response.y - np.exp(eta) * means.take(cell, axis=1))


@np.errstate(all="ignore")
def _matched(lattice: Lattice, at: Conditional) -> Rule:
    """As many nodes, with each level's mean and covariance over all the draws."""
    whitener = product(at.root.swapaxes(0, 1), at.precision)
    z = np.einsum("ijml,kjml->kiml", whitener, lattice.nodes - at.mean)
    shares = np.nan_to_num(lattice.shares) / z.shape[2]
    offset = np.einsum("kml,kiml->il", shares, z)[:, None]
    covariance = np.einsum("kml,kiml,kjml->lij", shares, z - offset, z - offset)
    variances, axes = np.linalg.eigh(np.nan_to_num(covariance))
    precision = axes / variances.clip(_NARROWEST**2)[:, None] @ axes.mT
    return Rule(len(z), offset, inverse_root(precision.transpose(1, 2, 0)[:, :, None]))


def _counts(width: int) -> list[int]:
    return [count * 2 ** (width - 1) for count in _COUNTS]


@cache
def _lattice_points(count: int, width: int) -> Floats:
    """The lattice rule (count, width) of rank 1 whose points lie furthest apart."""
    generators = np.array([(1, *rest) for rest in choices(range(count // 2 + 1), repeat=width - 1)])
    points = generators[:, None] * np.arange(count)[:, None] % count / count
    distances = np.linalg.norm(points - points.round(), axis=2)
    return points[distances[:, 1:].min(axis=1).argmax()]


@jit()
def _with_effects(eta: Floats, effects: Floats, index: Integers, value: Floats) -> Floats:
    """`eta` (m, n) plus each row's `value` times its level's part of `effects` (d, m, levels)."""
    out = eta.copy()
    for s in range(len(eta)):
        for j in range(len(value)):
            for i in range(len(index)):
                out[s, i] += value[j, i] * effects[j, s, np.uint64(index[i])]
    return out


@jit()
def _add_by_level(rows: Floats, index: Integers, out: Floats) -> None:
    """Add `rows` (m, n) to their levels' elements of `out` (m, levels)."""
    for s in range(len(rows)):
        for i in range(len(index)):
            out[s, np.uint64(index[i])] += rows[s, i]
