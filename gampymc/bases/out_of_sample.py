"""What a term's coefficients leave out at new rows: new groups, and processes beyond their grids.

Either is a function that the basis lacks, whose weights have the same prior as those it has. In a
product it is multiplied by the other parts, which together are its `multiplier`. A grown spline
beyond its data adds the errors of its trend.
"""

import hashlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from typing import Protocol, cast

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.bases.basis import Basis, column
from gampymc.bases.bridges import Bridges
from gampymc.bases.composite import Product, Stack, leaves
from gampymc.bases.eigenbasis import Eigenbasis
from gampymc.bases.gp_conditional import ProcessConditional, keyed_normals
from gampymc.bases.levels import Levels, LevelsWithin
from gampymc.bases.markov import NewTimes, Times
from gampymc.bases.partial_correlations import correlation_root
from gampymc.bases.plain import Constant
from gampymc.bases.shrinkage import Shrinkage
from gampymc.bases.spline import Spline
from gampymc.bases.trend import TrendErrors
from gampymc.data.table import Table


@dataclass(frozen=True)
class TermDraws:
    """S posterior draws of one term.

    Attributes
    ----------
    coefficients : function
        It gives their (S, size) draws, which are seldom needed and may be large.
    sd : (S, K)
    shape : (S, k), optional
        The hyperparameter that `Shrinkage.shape` names, where the term has one.
    """

    coefficients: Callable[[], Floats]
    sd: Floats
    shape: Floats = field(default_factory=lambda: np.empty((0, 0)))


class _Source(Protocol):
    """One source of error. Its methods take positions of rows that it touches.

    One that is uncorrelated with the coefficients also has a `variance`.
    """

    @property
    def rows(self) -> Booleans: ...

    def draws(self, rows: Integers) -> Floats: ...

    def mean(self, rows: Integers) -> Floats: ...


@dataclass(frozen=True)
class OutOfSample:
    """What to add to a term's draws. However the table is cut, its blocks share the same draws.

    Attributes
    ----------
    rows : (n,)
        Which rows of the table get anything.
    independent
        Whether it is uncorrelated with the coefficients, so that `variance` adds to theirs.
    """

    rows: Booleans
    count: int
    parts: tuple[_Source, ...]
    independent: bool

    def draws(self, block: slice) -> Floats:
        """(rows in the block, S), with zeros in the rows that get nothing."""
        return self._total("draws", block, self.count)

    def mean(self, block: slice) -> Floats:
        """The (rows in the block,) mean. It is zero if it is `independent`."""
        return self._total("mean", block)

    def variance(self, block: slice) -> Floats:
        """The (rows in the block,) variance given the coefficients, averaged over the draws."""
        return self._total("variance", block)

    def _total(self, what: str, block: slice, *shape: int) -> Floats:
        rows = np.arange(*block.indices(len(self.rows)))
        total = np.zeros((len(rows), *shape))
        for part in self.parts:
            touched = part.rows[rows]
            if touched.any():
                total[touched] += getattr(part, what)(rows[touched])
        return total


@dataclass(frozen=True)
class _NewGroups:
    """A fresh draw from the prior for each unseen level.

    Attributes
    ----------
    groups : (n,)
        Each row's level.
    root : (multiplier's size, p)
    spread : (S, p)
        The prior sd of each of one level's coordinates.
    lower : (S, p, p), optional
        The Cholesky factor of their correlation.
    """

    table: Table
    groups: pd.Categorical
    multiplier: Basis
    root: Floats
    spread: Floats
    lower: Floats | None
    seed: int
    rows: Booleans

    def _loadings(self, rows: Integers) -> Floats:
        return self.multiplier.rows(self.table.take(rows)).matrix() @ self.root

    def draws(self, rows: Integers) -> Floats:
        loadings, codes = self._loadings(rows), self.groups.codes[rows]
        result = np.empty((len(rows), len(self.spread)))
        for code in np.unique(codes):
            key = _key(self.groups.categories[code])
            effects = keyed_normals(self.seed, key, self.spread.shape)
            effects = self.spread * (
                effects if self.lower is None else np.matvec(self.lower, effects)
            )
            result[codes == code] = loadings[codes == code] @ effects.T
        return result

    def mean(self, rows: Integers) -> Floats:
        return np.zeros(len(rows))

    def variance(self, rows: Integers) -> Floats:
        loadings = self._loadings(rows)
        if self.lower is None:
            return loadings**2 @ np.mean(self.spread**2, axis=0)
        root = self.spread[:, :, None] * self.lower
        return np.vecdot(loadings @ np.mean(root @ root.mT, axis=0), loadings)


def out_of_sample(
    basis: Basis, prior: Shrinkage, table: Table, draws: TermDraws, rng: np.random.Generator
) -> OutOfSample | None:
    """What the coefficients leave out at the table's rows, or None if that is nothing."""
    if isinstance(basis, Times):
        return _new_times(basis, table, draws, int(rng.integers(2**63)))
    beyond = {id(leaf): rows for leaf in leaves(basis) if (rows := _beyond(leaf, table)).any()}
    if not beyond:
        return None
    corrlen = draws.shape[:, 0] if draws.shape.size and not prior.effects else None
    parts: list[_Source] = [
        TrendErrors(table, basis, leaf, draws.coefficients(), beyond.pop(id(leaf)))
        for leaf in leaves(basis)
        if isinstance(leaf, Spline) and id(leaf) in beyond
    ]
    for lacking, factors, index in _expand(basis, set(beyond)):
        if not lacking:
            continue
        rows = reduce(np.logical_and, (beyond[id(leaf)] for leaf in lacking))
        multiplier = Product((Constant(), *factors))
        root, coordinates = _block(prior, index)
        penalties = prior.penalties[:, coordinates]
        precision = prior.fixed[coordinates] + draws.sd**-2.0 @ penalties
        variances = np.divide(1, precision, np.zeros_like(precision), where=precision > 0)
        if isinstance(lacking[0], Levels):
            groups, seed = table.factor(lacking[0].input), int(rng.integers(2**63))
            lower = correlation_root(draws.shape, prior.effects) if prior.effects else None
            parts.append(
                _NewGroups(table, groups, multiplier, root, np.sqrt(variances), lower, seed, rows)
            )
            continue
        # Coordinates that share their sds make one process, with one amplitude in each draw.
        processes = cast(tuple[Eigenbasis, ...], lacking)
        kinds = np.unique(np.vstack([precision[0], *penalties]) > 0, axis=1, return_inverse=True)[1]
        for kind in np.unique(kinds):
            own = kinds.ravel() == kind
            weights = None
            if processes[0].learned:  # Its root is the identity, and its weights are consecutive.
                last = coordinates[own][0]
                weights = draws.coefficients()[:, last + 1 - processes[0].size : last + 1]
            shared = table, rows, processes, multiplier, root[:, own], variances[:, own]
            parts.append(ProcessConditional(*shared, corrlen, weights, rng))
    touched = reduce(np.logical_or, (part.rows for part in parts))
    extra = OutOfSample(touched, len(draws.sd), tuple(parts), corrlen is None)
    return extra if touched.any() else None


def _new_times(basis: Times, table: Table, draws: TermDraws, seed: int) -> OutOfSample | None:
    line, count = basis.process.timeline(table), len(draws.sd)
    known = basis.timeline.neighbours(line, basis.tied)
    if (known.own >= 0).all():
        return None
    values = draws.shape[:, 0] if draws.shape.size else np.full(count, basis.pinned)
    bridges = Bridges(basis.process, line, known, values, seed)
    part = NewTimes(bridges, draws.coefficients(), draws.sd[:, 0])
    return OutOfSample(part.rows, count, (part,), independent=False)


def last_coordinates(basis: Basis, prior: Shrinkage, process: Eigenbasis) -> Integers:
    """The coordinates that involve a process' last function, whose prior is nearest the next's."""
    lasts = [index for lacking, _, index in _expand(basis, {id(process)}) if lacking]
    return _block(prior, np.concatenate(lasts))[1]


def _key(level: object) -> int:
    """A hash that is the same in every process. Levels match by value, so 1.0 has that of 1."""
    whole = isinstance(level, float | np.floating) and level.is_integer()
    text = str(int(cast(float, level)) if whole else level)
    return int.from_bytes(hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:8])


def _beyond(leaf: Basis, table: Table) -> Booleans:
    if isinstance(leaf, Levels) and leaf.coding == "random":
        return leaf.codes(table) < 0
    if isinstance(leaf, Eigenbasis):
        return leaf.beyond(leaf.locate(table)) > 0
    if isinstance(leaf, Spline) and leaf.trend is not None:
        values = column(table, leaf.input)
        return (values < leaf.breaks[0]) | (values > leaf.breaks[-1])
    return np.zeros(0, bool)


def _expand(
    basis: Basis, open_ended: set[int]
) -> Iterator[tuple[tuple[Basis, ...], tuple[Basis, ...], Integers]]:
    """Multiply out a basis in which each open-ended leaf is its functions plus what they lack.

    Each summand is the leaves that contribute what they lack, the leaves that contribute their
    functions, and the coefficients whose prior it has. A leaf's last function stands for the rest,
    and a new level within an outer one has the prior of the others there.
    """
    if isinstance(basis, Stack) and any(id(leaf) in open_ended for leaf in leaves(basis)):
        start = 0
        for part in basis.parts:
            for lacking, factors, index in _expand(part, open_ended):
                yield lacking, factors, start + index
            start += part.size
    elif isinstance(basis, Product):
        sizes = [part.size for part in basis.parts]
        for chosen in itertools.product(*(_expand(part, open_ended) for part in basis.parts)):
            all_lacking, all_factors, indices = zip(*chosen, strict=True)
            index = np.ravel_multi_index(np.ix_(*indices), sizes).ravel()
            yield sum(all_lacking, ()), sum(all_factors, ()), index
    else:
        yield (), (basis,), np.arange(basis.size)
        if id(basis) in open_ended and isinstance(basis, LevelsWithin):
            yield (basis,), (basis.outer,), np.unique(basis.outer_codes, return_index=True)[1]
        elif id(basis) in open_ended:
            yield (basis,), (), np.array([basis.size - 1])


def _block(prior: Shrinkage, index: Integers) -> tuple[Floats, Integers]:
    """The root of some coefficients, and the coordinates that its columns belong to."""
    if prior.root is None:
        return np.eye(len(index)), index
    root = csr_array(prior.root[index])
    coordinates = np.unique(root.nonzero()[1])
    return root[:, coordinates].toarray(), coordinates
