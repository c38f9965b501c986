"""Draws of a model's parameters, in the forms that sums over rows need."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from threading import Lock
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from gampymc.arrays import Floats, Integers
from gampymc.bases.out_of_sample import TermDraws
from gampymc.bases.rows import Rows
from gampymc.jit import jit
from gampymc.latent.structure import Structure
from gampymc.linalg import Cholesky
from gampymc.parallel import one_blas_thread, slices
from gampymc.results.draw_summaries import Singles, tiled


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
    def diagonal(self) -> Floats: ...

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
            return _quadratic(rows.value, rows.columns, columns, place, self.diagonal)
        return np.einsum(
            "ij,ij->i", rows.value @ columns[np.ix_(shared, place[shared])], rows.value
        )


@dataclass(frozen=True, eq=False)
class _Sampled(Covariance):
    """That of S draws, from their `deviations` (P, S)."""

    deviations: Floats

    @once
    def diagonal(self) -> Floats:  # type: ignore[override]
        return np.vecdot(self.deviations, self.deviations) / self.deviations.shape[1]

    def columns(self, index: Integers | slice) -> Floats:
        return self.deviations @ self.deviations[index].T / self.deviations.shape[1]

    def squares(self, rows: Rows) -> Floats:
        matrix, count = rows.matrix(), self.deviations.shape[1]
        products = (matrix[span] @ self.deviations for span in slices(len(rows.value), 64))
        return np.concatenate([np.vecdot(each, each) for each in products]) / count


@dataclass(frozen=True, eq=False)
class _Exact(Covariance):
    """That of `root @ u`, where u has a factorised `precision`, and `Penalty.levels`."""

    root: csr_array
    precision: Cholesky
    levels: Integers

    @once
    def diagonal(self) -> Floats:  # type: ignore[override]
        return self.precision.variances(self.root)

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

    def coefficients(self, label: str) -> Floats:
        """The (S, size) draws of one term's coefficients."""
        structure = self.structure
        part = next(part for part in structure.parts if label in part.labels)
        own = self._latent[:, structure.latent_spans[part.name]]
        return part.coefficients(own)[:, structure.spans_in(part)[label]]

    def variables(self) -> Iterator[tuple[slice, dict[str, Floats]]]:
        """Every variable of the joint PyMC model, for a few of the S draws at a time."""
        structure, rho = self.structure, self.rho.reshape(self.count, self.rho.shape[-1])
        for span in self._spans:
            latent = self._latent[span]
            yield span, structure.variables(rho[span], latent, structure.coefficients(latent))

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

    @once
    def deviations(self) -> Floats:
        """The draws less their average, (P, S)."""
        out = np.empty((len(self.mean), self.count))
        for span in self._spans:
            out[:, span] = self.deviations_at(span)
        return out

    def deviations_at(self, draws: slice) -> Floats:
        """Some columns of `deviations`, without forming the rest."""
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
        """`deviations` in units of their sds, in single precision and in tiles."""
        sds = np.sqrt(self.covariance.diagonal)
        return tiled(self.deviations, 1 / np.where(sds > 0, sds, np.inf))

    @once
    def covariance(self) -> Covariance:
        structure = self.structure
        dense = np.ones(len(self.mean), bool)
        for each in structure.grouped:
            dense[structure.spans[each.term.label]] = False
        if self.exact is None:
            return _Sampled(np.flatnonzero(dense), self.deviations)
        return _Exact(np.flatnonzero(dense), structure.root, self.exact, structure.penalty.levels)

    def of_term(self, label: str) -> TermDraws:
        name = self.structure.names[label]
        sd = self.values.get(f"{name}_sd", np.empty((self.count, 0)))
        length = self.values.get(f"{name}_corrlen")
        shares = self.values.get(f"{name}_partial")
        coefficients = partial(self.coefficients, label)
        return TermDraws(coefficients, sd, None if length is None else length[:, 0], shares)

    @once
    def _latent(self) -> Floats:
        return self.latent.reshape(self.count, -1)

    @once
    def _latent_average(self) -> Floats:
        return self.latent.mean(axis=(0, 1))

    @property
    def _spans(self) -> list[slice]:
        """The draws in runs that take a few megabytes each."""
        return slices(self.count, 2**21 // len(self.mean))


@jit()
def _quadratic(
    value: Floats, index: Integers, columns: Floats, place: Integers, diagonal: Floats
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
                else:
                    total += value[i, b] * (diagonal[j] if j == k else np.nan)
            out[i] += value[i, a] * (2 * total + value[i, a] * diagonal[j])
    return out
