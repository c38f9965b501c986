"""The levels of one factor, each drawn from its own exact conditional.

Given ρ and the other coefficients, the levels are independent. Where each has little data, each is
a little skewed, and no Gaussian serves hundreds of them. So each is integrated by adaptive
quadrature, and drawn from among its nodes. The nodes are a lattice with a random shift (Cranley and
Patterson 1976). That makes the integral unbiased, so that the weights are exact with any number.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.families import Response
from gampymc.families.counts import Poisson
from gampymc.families.jet import Jet
from gampymc.inference.target import Target
from gampymc.jit import jit
from gampymc.linalg.design import Block

_COUNTS = (4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48)  # of nodes
_VARIANCE = 0.15  # that the quadrature may add to the log weights
_NARROWEST = 0.3  # a stretch that the first nodes can still measure
_SCALE = 0.5  # of the nodes' logistic density, in sds, over the root of their number


class Conditional(NamedTuple):
    """The surrogate at m draws.

    Attributes
    ----------
    prior : (m, size)
        The diagonal of the prior precision.
    mean, precision : (m, levels)
        Of each level, given all else.
    """

    prior: Floats
    mean: Floats
    precision: Floats


class Lattice(NamedTuple):
    """Each level's `nodes` and their `shares` (nodes, m, levels), and its log integral."""

    nodes: Floats
    shares: Floats
    log_integral: Floats


@dataclass(frozen=True)
class Levels:
    """The coordinates `span`, of which each row has one at most, in one `predictor`.

    Attributes
    ----------
    index, value : (n,)
        Each row's level, and its entry for it. A row with none joins the first, with a zero.
    count : int
        The number of nodes.
    offset, stretch : (levels,)
        The mean and sd of each exact conditional, in the units of the surrogate's.
    """

    target: Target
    label: str
    span: slice
    predictor: int
    index: Integers
    value: Floats
    count: int = _COUNTS[-2]
    offset: Floats | float = 0.0
    stretch: Floats | float = 1.0

    @property
    def size(self) -> int:
        return int(self.span.stop - self.span.start)

    @cached_property
    def rest(self) -> Booleans:
        """The other coordinates, but for those of a prior block."""
        rest = self.target.criterion.penalty.independent.copy()
        rest[self.span] = False
        return rest

    @cached_property
    def _blocks(self) -> list[Block]:
        return list(self.target.rows.design.map(lambda block: block))

    @cached_property
    def _information(self) -> Floats:
        return self.target.quadratic.gram.diagonal()[self.span]

    def pull(self, u: Floats) -> Floats:
        """The gradient (m, size) of the surrogate's log-likelihood."""
        f = self.target.quadratic
        return f.score - (f.gram @ (u - f.centre).T).T

    def conditional(self, rho: Floats, u: Floats) -> Conditional:
        criterion = self.target.criterion
        prior = criterion.penalty.diagonal(criterion.hyperprior.to_logs(rho))
        precision = prior[:, self.span] + self._information
        mean = (self.pull(u)[:, self.span] + self._information * u[:, self.span]) / precision
        return Conditional(prior, mean, precision)

    def predictors(self, u: Floats) -> Floats:
        """(D, m, n), without the levels."""
        coefficients = u.copy()
        coefficients[:, self.span] = 0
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
        """The predictors with these `levels` (m, levels)."""
        moved = list(eta)
        moved[self.predictor] = _with_effects(moved[self.predictor], levels, self.index, self.value)
        return moved

    @np.errstate(all="ignore")
    def lattice(self, rho: Floats, eta: Floats, at: Conditional, shifts: Floats) -> Lattice:
        """Integrate the likelihood times the levels' prior. `shifts` (m, levels) lie in (0, 1)."""
        places = (np.arange(self.count)[:, None, None] + shifts) / self.count
        sd, prior = at.precision**-0.5, at.prior[:, self.span]
        scale = _SCALE * np.sqrt(self.count) * self.stretch * sd
        nodes = at.mean + self.offset * sd + scale * np.log(places / (1 - places))
        logs = nodes**2 * (prior / -2) - np.log(places * (1 - places))
        self._add_likelihoods(eta, self._phi(rho), nodes, logs)
        logs[np.isnan(logs)] = -np.inf
        top = logs.max(axis=0)
        shares = np.exp(logs - top)
        total = shares.sum(axis=0)
        log_integral = top + np.log(total * scale * np.sqrt(prior) / self.count)
        return Lattice(nodes, shares / total, log_integral)

    def _add_likelihoods(self, eta: Floats, phi: Floats, nodes: Floats, logs: Floats) -> None:
        for own, log in zip(nodes, logs, strict=True):
            _add_by_level(self._each(self._with_levels(eta, own), phi), self.index, log)

    def _row_slopes(self, eta: Floats, phi: Floats, lattice: Lattice) -> Floats:
        """Each row's derivatives (D + F, m, n) in the predictors and φ, averaged over the nodes."""
        total = np.zeros((len(eta) + len(phi), *eta.shape[1:]))
        for nodes, shares in zip(lattice.nodes, lattice.shares, strict=True):
            moved = self._with_levels(eta, nodes)
            seeds = [Jet.variable(value, i, 1) for i, value in enumerate([*moved, *phi])]
            jet = self._each(seeds[: len(eta)], seeds[len(eta) :])
            weights = shares.take(self.index, axis=1)
            first = np.array([jet.derivative(i) for i in range(len(seeds))])
            total += np.where(weights > 0, weights * first, 0)
        return total

    @np.errstate(all="ignore")
    def slopes(self, rho: Floats, eta: Floats, lattice: Lattice) -> tuple[Floats, Floats]:
        """The log integral's derivatives in u (m, size) and in φ (m, F), by Fisher's identity."""
        design, total = self.target.rows.design, self._row_slopes(eta, self._phi(rho), lattice)
        ends = np.cumsum([len(block.response) for block in self._blocks])
        parts = zip(self._blocks, np.split(total[: len(eta)], ends, axis=2), strict=False)
        by_u = [block.matrix.transpose_times(part) for block, part in parts]
        return design.lower(np.sum(by_u, axis=0)), total[len(eta) :].sum(axis=2).T

    def resolved(self, rho: Floats, u: Floats) -> "Levels":
        """With nodes where these draws have their mass, and the fewest that integrate it well."""
        eta, at, rng = self.predictors(u), self.conditional(rho, u), self.target.request.rng
        nodes, shares, _ = self.lattice(rho, eta, at, rng.random(at.mean.shape))
        z, shares = (nodes - at.mean) * np.sqrt(at.precision), np.nan_to_num(shares) / len(rho)
        offset = (shares * z).sum(axis=(0, 1))
        stretch = np.sqrt((shares * (z - offset) ** 2).sum(axis=(0, 1))).clip(_NARROWEST)
        for count in _COUNTS:
            trial = replace(self, count=count, offset=offset, stretch=stretch)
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
        (level, value), cell = np.unique([self.index, self.value], axis=1, return_inverse=True)
        return level.astype(np.int64), value, cell

    def _add_likelihoods(self, eta: Floats, phi: Floats, nodes: Floats, logs: Floats) -> None:
        (level, value, cell), events = self._cells, self._response.weigh(self._response.y)
        rates, counts = np.zeros((eta.shape[1], len(level))), np.bincount(cell, events)
        _add_by_level(self._response.weigh(np.exp(eta[0])), cell, rates)
        logs[:, :, 0] += eta[0] @ events  # the same at every node, so any level may carry it
        for own, log in zip(nodes, logs, strict=True):
            effects = value * own.take(level, axis=1)
            _add_by_level(counts * effects - rates * np.exp(effects), level, log)

    def _row_slopes(self, eta: Floats, phi: Floats, lattice: Lattice) -> Floats:
        level, value, cell = self._cells
        shares, factors = lattice.shares[..., level], np.exp(value * lattice.nodes[..., level])
        means = np.where(shares > 0, shares * factors, 0).sum(axis=0)
        return self._response.weigh(self._response.y - np.exp(eta) * means.take(cell, axis=1))


def largest_factor(target: Target) -> Levels | None:
    """The grouped term with the most levels, of those with one independent coordinate a level.

    A field may end in such coordinates, as a map does with each region's own part of its effect.
    """
    solution, structure = target.solution, target.solution.structure
    start, found = solution.design.size - solution.design.grouped, []
    for each in structure.grouped:
        span = slice(start, start := start + int(each.widths.sum()))
        first = span.start + np.flatnonzero(~structure.penalty.unlinked[span]).max(initial=-1) + 1
        if each.widths.max() == 1 and first < span.stop:
            found.append((slice(int(first), span.stop), each))
    if not found:
        return None
    span, term = max(found, key=lambda pair: pair[0].stop - pair[0].start)
    columns = term.term.basis.rows(solution.problem.rows.sample.table).matrix()
    columns = columns if term.prior.root is None else columns @ term.prior.root
    entries = sparse.coo_array(
        sparse.csr_array(columns)[:, span.start - span.stop :].sorted_indices()
    )
    entries.eliminate_zeros()
    # Two regions that touch no others have a spatial part that is independent too. It is no level.
    skipped = int(entries.col[:-1][np.diff(entries.row) == 0].max(initial=-1)) + 1
    span, entries = slice(span.start + skipped, span.stop), entries.tocsr()[:, skipped:].tocoo()
    index, value = np.zeros(columns.shape[0], np.int64), np.zeros(columns.shape[0])
    index[entries.row], value[entries.row] = entries.col, entries.data
    predictor = [term.term.label in [t.label for t in own] for own in structure.terms.values()]
    poisson = (
        structure.family == Poisson("log") and not solution.problem.rows.sample.response.censoring
    )
    levels = (PoissonLevels if poisson else Levels)(
        target, term.term.label, span, predictor.index(True), index, value
    )
    return _with_reference(levels) if term.term.unpenalised and span.start else levels


def _with_reference(levels: Levels) -> Levels:
    """With the coordinate before them too, if it is the level that their contrast leaves out."""
    span = slice(levels.span.start - 1, levels.span.stop)
    u = np.zeros((2, levels.target.rows.design.size))
    u[0, span.start] = 1
    column = np.subtract(*levels.predictors(u)[levels.predictor])
    own = np.abs(column) > 1e-9 * np.abs(column).max()
    if not own.any() or not np.array_equal(own, levels.value == 0):
        return levels
    index, value = np.where(own, 0, levels.index + 1), np.where(own, column, levels.value)
    return replace(levels, span=span, index=index, value=value)


@jit()
def _with_effects(eta: Floats, effects: Floats, index: Integers, value: Floats) -> Floats:
    """`eta` (m, n) plus each row's `value` times its level's element of `effects` (m, levels)."""
    out = np.empty(eta.shape)
    for s in range(len(eta)):
        for i in range(len(index)):
            out[s, i] = eta[s, i] + value[i] * effects[s, np.uint64(index[i])]
    return out


@jit()
def _add_by_level(rows: Floats, index: Integers, out: Floats) -> None:
    """Add `rows` (m, n) to their levels' elements of `out` (m, levels)."""
    for s in range(len(rows)):
        for i in range(len(index)):
            out[s, np.uint64(index[i])] += rows[s, i]
