"""Draws of a model's parameters, in the forms that sums over rows need."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import iadd
from threading import Lock
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from gampymc.arrays import Floats, Integers
from gampymc.bases.out_of_sample import TermDraws
from gampymc.bases.rows import Rows
from gampymc.jit import kernel
from gampymc.latent.parts import sd_name
from gampymc.latent.structure import Structure
from gampymc.latent.variables import named_draws
from gampymc.linalg import Cholesky
from gampymc.linalg.design import CACHE_BYTES
from gampymc.parallel import one_blas_thread, slices
from gampymc.results.draws.summaries import TILE, Singles, tiled

_BAND = 4  # diagonals of a covariance that are formed: enough for a row of a cubic spline


class once[T](cached_property[T]):
    """A cached property that only one thread computes, since each copy may be large.

    BLAS is held to one thread meanwhile: its threads crawl on small products if the cores are busy.
    """

    def __init__(self, function: Callable[[Any], T]) -> None:
        super().__init__(function)
        self._lock = Lock()

    def __get__(self, instance: Any, owner: Any = None) -> T:  # type: ignore[override]
        with self._lock, one_blas_thread():
            return super().__get__(instance, owner)


@dataclass(frozen=True, eq=False)
class Covariance(ABC):
    """The covariance of P coefficients.

    Attributes
    ----------
    ungrouped : (p,)
        The coefficients outside the grouped terms, whose own block is formed only on request.
    """

    ungrouped: Integers

    @property
    @abstractmethod
    def band(self) -> Floats:
        """The first diagonals (w, P): each coefficient with itself, with the next, and so on."""

    @property
    def diagonal(self) -> Floats:
        return self.band[0]

    @abstractmethod
    def columns(self, index: Integers | slice) -> Floats:
        """Some columns of the (P, P) matrix."""

    @abstractmethod
    def squares(self, rows: Rows) -> Floats:
        """Each row's variance as a sum of squares, which is slower but survives cancellation."""

    @once
    def _columns(self) -> tuple[Floats, Integers]:
        """The (P, p) columns of `ungrouped`, and each coefficient's place among them, or −1."""
        columns = self.columns(self.ungrouped)
        place = np.full(len(columns), -1)
        place[self.ungrouped] = np.arange(len(self.ungrouped))
        return columns, place

    def dense(self) -> Floats:
        """The whole (P, P) matrix."""
        return self.columns(slice(None))

    def quadratic(self, rows: Rows, shared: Integers | None) -> Floats:
        """Each row's variance from the matrix's entries; NaN where it needs one that is not formed.

        `shared` are the rows' columns, if all have the same.
        """
        columns, place = self._columns
        if shared is None:
            return _quadratic(rows.value, rows.columns, columns, place, self.band)
        return np.vecdot(rows.value @ columns[np.ix_(shared, place[shared])], rows.value)


@dataclass(frozen=True, eq=False)
class _Sampled(Covariance):
    """That of an ensemble's draws."""

    draws: "Ensemble"

    @once
    def band(self) -> Floats:  # type: ignore[override]
        functions = (own.term.basis.size // len(own.widths) for own in self.draws.structure.grouped)
        band = np.zeros((min(max([1, *functions]), _BAND), len(self.draws.mean)))
        for each in self.draws.pieces():
            for d, row in enumerate(band):
                row[: len(row) - d] += np.vecdot(each[: len(row) - d], each[d:])
        return band / self.draws.count

    def columns(self, index: Integers | slice) -> Floats:
        products = (each @ each[index].T for each in self.draws.pieces())
        return reduce(iadd, products) / self.draws.count

    def squares(self, rows: Rows) -> Floats:
        spans = slices(len(rows.value), 2**18 // self.draws.count)
        some = (Rows(rows.value[span], rows.columns[span], rows.size) for span in spans)
        squares = [np.vecdot(each, each) for each in map(self.draws.spread, some)]
        return np.concatenate(squares) / self.draws.count


@dataclass(frozen=True, eq=False)
class _Exact(Covariance):
    """That of `root @ u`, where u has a factorised `precision`, and `Penalty.levels`."""

    root: csr_array
    precision: Cholesky
    levels: Integers

    @once
    def band(self) -> Floats:  # type: ignore[override]
        return self.precision.variances(self.root)[None]

    def columns(self, index: Integers | slice) -> Floats:
        return self.root @ self.precision.solve(self.root[index].toarray().T)

    def squares(self, rows: Rows) -> Floats:
        combinations = csr_array(rows.matrix()) @ self.root
        out = self.precision.variances(combinations)
        # That holds for a row within one level. A row that joins two needs a solve of its own.
        row, column = combinations.nonzero()
        levels, last = self.levels[column], np.full(len(out), -1)
        np.maximum.at(last, row, levels)
        joined = np.unique(row[(levels >= 0) & (levels < last[row])])
        for span in slices(len(joined), 2**22 // self.precision.size):
            root = self.precision.root(combinations[joined[span]].toarray())
            out[joined[span]] = np.vecdot(root, root)
        return out


@dataclass(frozen=True, eq=False)
class Ensemble:
    """S equally weighted draws of a model's P coefficients and its hyperparameters.

    Attributes
    ----------
    rho : (chains, draws, K)
    latent : (chains, draws, size)
    latent_mean : (size,)
        The mean of the rectified draws.
    exact : Cholesky, optional
        The precision of `latent`, where that is exactly Gaussian.
    """

    structure: Structure
    rho: Floats
    latent: Floats
    latent_mean: Floats
    exact: Cholesky | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """(chains, draws)."""
        return self.latent.shape[:2]

    @property
    def count(self) -> int:
        return self.shape[0] * self.shape[1]

    def coefficients(self, label: str, draws: slice = slice(None)) -> Floats:
        """The (S, size) draws, or some of them, of one term's coefficients."""
        structure = self.structure
        part = structure.part_of(label)
        own = self._latent[draws, structure.latent_spans[part.name]]
        return part.coefficients(own)[:, structure.spans_in(part)[label]]

    def variables(self, with_z: bool = True) -> Iterator[tuple[slice, dict[str, Floats]]]:
        """Every variable of the joint PyMC model, for a few of the S draws at a time."""
        structure, rho = self.structure, self.rho.reshape(self.count, self.rho.shape[-1])
        latent = self.latent.reshape(self.count, -1)
        for span in self._spans:
            coefficients = structure.coefficients(self._latent[span])
            yield span, named_draws(structure, rho[span], latent[span], coefficients, with_z)

    @once
    def values(self) -> dict[str, Floats]:
        """Every hyperparameter (S, elements), pinned ones included."""
        return self.structure.values(self.rho.reshape(self.count, self.rho.shape[-1]))

    @once
    def mean(self) -> Floats:
        """The (P,) mean, which has less Monte Carlo error than `average`."""
        return self.structure.coefficients(self.latent_mean)

    @once
    def average(self) -> Floats:
        """The (P,) average of the draws."""
        return self.structure.coefficients(self._latent_average)

    def deviations_of(self, averaging: csr_array) -> Floats:
        """The (P, K) averages that a (K, S) matrix takes of the draws, less that of them all."""
        return (self.structure.coefficients(averaging @ self._latent) - self.average).T.copy()

    def spread(self, rows: Rows, shared: Integers | None = None) -> Floats:
        """The (m, S) draws at some rows, less their average. All may have the `shared` columns."""
        if self._deviations is None:
            combinations = csr_array(rows.matrix()) @ self.structure.root
            used = np.unique(combinations.indices)
            changes = self._latent.take(used, axis=1) - self._latent_average[used]
            return combinations[:, used] @ changes.T
        if shared is None:
            return rows.matrix() @ self._deviations
        return rows.value @ self._deviations[shared]

    def pieces(self) -> Iterator[Floats]:
        """The draws less their average, (P, S), a few columns at a time."""
        whole = self._deviations
        return map(self.deviations_at, self._spans) if whole is None else iter([whole])

    @once
    def _deviations(self) -> Floats | None:
        """All the `pieces` at once, unless that takes too much memory."""
        if 8 * len(self.mean) * self.count > CACHE_BYTES:
            return None
        out = np.empty((len(self.mean), self.count))
        for span in self._spans:
            out[:, span] = self.deviations_at(span)
        return out

    def deviations_at(self, draws: slice) -> Floats:
        """Some of the draws less their average, (P, m)."""
        structure, changes = self.structure, (self._latent[draws] - self._latent_average).T
        out = np.empty((len(self.mean), changes.shape[1]))
        for part in structure.parts:
            own, root = changes[structure.latent_spans[part.name]], part.shrinkage.root
            changed = own if root is None else root @ own
            for label, span in structure.spans_in(part).items():
                out[structure.spans[label]] = changed[span]
        return out

    @once
    def standardised(self) -> Singles:
        """The `pieces` in units of their sds, in single precision and in tiles."""
        sds = np.sqrt(self.covariance.diagonal)
        return tiled(self.pieces(), self.count, 1 / np.where(sds > 0, sds, np.inf))

    @once
    def covariance(self) -> Covariance:
        structure = self.structure
        dense = np.ones(len(self.mean), bool)
        for each in structure.grouped:
            dense[structure.spans[each.term.label]] = False
        if self.exact is None:
            return _Sampled(np.flatnonzero(dense), self)
        return _Exact(np.flatnonzero(dense), structure.root, self.exact, structure.penalty.levels)

    def of_term(self, label: str) -> TermDraws:
        name, prior = self.structure.names[label], self.structure.by_label[label].shrinkage
        sd = self.values.get(sd_name(name, prior), np.empty((self.count, 0)))
        shapes = self.values.get(f"{name}_{prior.shape}", np.empty((self.count, 0)))
        return TermDraws(partial(self.coefficients, label), sd, shapes)

    @once
    def _latent(self) -> Floats:
        """The (S, size) rectified draws."""
        return self.structure.rectifier(self.latent.reshape(self.count, -1))

    @once
    def _latent_average(self) -> Floats:
        return self._latent.mean(axis=0)

    @property
    def _spans(self) -> list[slice]:
        """The draws in runs of whole tiles, that take a few megabytes each."""
        step = TILE * max(1, 2**21 // TILE // len(self.mean))
        return [slice(start, start + step) for start in range(0, self.count, step)]


@kernel
def _quadratic(
    value: Floats, index: Integers, columns: Floats, place: Integers, band: Floats
) -> Floats:
    out = np.zeros(len(value))
    for i in range(len(value)):
        for a in range(value.shape[1]):
            j, total = index[i, a], 0.0
            for b in range(a):
                k = index[i, b]
                if place[k] >= 0:
                    total += value[i, b] * columns[j, place[k]]
                elif place[j] >= 0:
                    total += value[i, b] * columns[k, place[j]]
                elif abs(j - k) < len(band):
                    total += value[i, b] * band[abs(j - k), min(j, k)]
                else:
                    total = np.nan
            out[i] += value[i, a] * (2 * total + value[i, a] * band[0, j])
    return out
