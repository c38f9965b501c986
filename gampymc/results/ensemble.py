"""Draws of a model's parameters, in the forms that sums over rows need."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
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
        product = rows.matrix() @ self.deviations
        return np.vecdot(product, product) / self.deviations.shape[1]


@dataclass(frozen=True, eq=False)
class _Exact(Covariance):
    """That of `root @ u`, where u has a factorised `precision`."""

    root: csr_array
    precision: Cholesky

    @once
    def diagonal(self) -> Floats:  # type: ignore[override]
        return self.precision.variances(self.root)

    def columns(self, index: Integers | slice) -> Floats:
        return self.root @ self.precision.solve(self.root[index].toarray().T)

    def squares(self, rows: Rows) -> Floats:
        combinations = csr_array(rows.matrix()) @ self.root
        spans = slices(len(rows.value), 2**22 // self.precision.size)
        roots = (self.precision.root(combinations[span].toarray()) for span in spans)
        return np.concatenate([np.vecdot(root, root) for root in roots])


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

    @once
    def coefficients(self) -> Floats:
        """(S, P)."""
        return self.structure.coefficients(self.latent.reshape(self.count, -1))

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
        return self.structure.coefficients(self.latent.mean(axis=(0, 1)))

    @once
    def deviations(self) -> Floats:
        """The draws less their average, (P, S)."""
        return self._lift((self.latent - self.latent.mean(axis=(0, 1))).reshape(self.count, -1).T)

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
        return _Exact(np.flatnonzero(dense), structure.root, self.exact)

    def of_term(self, label: str) -> TermDraws:
        name = self.structure.names[label]
        sd = self.values.get(f"{name}_sd", np.empty((self.count, 0)))
        length = self.values.get(f"{name}_corrlen")
        shares = self.values.get(f"{name}_partial")
        coefficients = self.coefficients[:, self.structure.spans[label]]
        return TermDraws(coefficients, sd, None if length is None else length[:, 0], shares)

    def _lift(self, changes: Floats) -> Floats:
        """The changes (P, m) in the coefficients that these (size, m) in u make."""
        structure, out = self.structure, np.empty((len(self.mean), changes.shape[1]))
        for part in structure.parts:
            own, root = changes[structure.latent_spans[part.name]], part.shrinkage.root
            lifted = own if root is None else root @ own
            for label, span in structure.spans_in(part).items():
                out[structure.spans[label]] = lifted[span]
        return out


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
