"""The joint prior of a predictor's unpenalised terms.

By default it is a g-prior: Xβ has an rms of `width` in every direction that the columns span,
around a constant. So it does not change when a covariate is shifted or scaled, when a factor
gets another reference level, or when columns are correlated.

The columns of a factor with many levels are orthogonal already. The other columns are measured
within its levels, so that no decomposition has the factor's size.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import NamedTuple, cast

import numpy as np
from scipy import sparse

from gampymc.arrays import Booleans, Floats
from gampymc.bases.levels import Levels
from gampymc.bases.shrinkage import Shrinkage
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.families.start import Batch
from gampymc.formula.term import Term
from gampymc.parallel import slices, thread_map

_FAINT, _ALIASED = 1e-6, 1e-15  # eigenvalues of the columns' correlation matrix
_SPARSE = 20  # columns for each entry of a row, from which sparse products are the quicker

type Normal = tuple[Floats, Floats]  # means and sds; an sd of zero pins the coefficient


def columns(terms: Sequence[Term], table: Table) -> Floats | sparse.csr_array:
    """The terms' columns, side by side."""
    rows = [term.basis.rows(table) for term in terms]
    if sum(each.size - _SPARSE * each.value.shape[1] for each in rows) > 0:
        return sparse.hstack([sparse.csr_array(each.matrix()) for each in rows], format="csr")
    return np.hstack([np.empty((len(table), 0)), *(each.dense() for each in rows)])


class _Scatter(NamedTuple):
    """Each level's mass (levels, 1) and mean (levels, columns), and the products about those."""

    masses: Floats
    means: Floats
    products: Floats

    def pooled(self, other: "_Scatter") -> "_Scatter":
        masses, shifts = self.masses + other.masses, other.means - self.means
        share = other.masses / np.where(masses > 0, masses, 1)
        means = np.where(self.masses > 0, self.means + share * shifts, other.means)
        between = shifts.T @ (self.masses * share * shifts)
        return _Scatter(masses, means, self.products + other.products + between)


def _moments(
    terms: Sequence[Term], factor: Levels | None, rows: Parts[Batch], along: Floats | None = None
) -> _Scatter:
    """Of the columns, or of their product with `along`, for a total mass of one.

    Without a `factor`, all the rows are of one level.
    """
    size, count = sum(term.basis.size for term in terms), len(factor.levels) if factor else 1

    def scatter(part: Batch, span: slice) -> _Scatter:
        table, w = part.table.take(span), part.response.weights[span]
        x, codes = columns(terms, table), factor.codes(table) if factor else np.zeros(len(w), int)
        x = x if along is None else x @ along
        # Measured from each level's heaviest row, little cancels, and sparse columns stay so.
        members = sparse.csc_array((w, codes, np.arange(len(w) + 1)), (count, len(w)))
        heaviest, origins = np.zeros(count), np.zeros(count, int)
        np.maximum.at(heaviest, codes, w)
        found = np.flatnonzero(w == heaviest[codes])
        origins[codes[found]] = found
        first, x = x[origins], x - x[origins[codes]]
        masses = np.bincount(codes, w, count)[:, None]
        shifts = (np.zeros(first.shape) + members @ x) / np.where(masses > 0, masses, 1)
        x = x * np.sqrt(w)[:, None]
        return _Scatter(masses, shifts + first, x.T @ x - shifts.T @ (masses * shifts))

    def of_part(part: Batch) -> _Scatter:
        spans = slices(len(part), max(2**19 // max(size, 1), 4096))
        return reduce(_Scatter.pooled, thread_map(lambda span: scatter(part, span), spans))

    constant = not (factor or any(term.inputs for term in terms))
    masses, means, products = (
        scatter(rows.sample, slice(1)) if constant else rows.fold(of_part, _Scatter.pooled)
    )
    return _Scatter(masses / masses.sum(), means, products / masses.sum())


@dataclass(frozen=True)
class Linear:
    """Unpenalised terms, of which one may be a `factor`. X holds the columns of the others.

    Attributes
    ----------
    root
        A square root R of the weighted mean of [1, X]'[1, X], less what the factor explains.
    explained : (the factor's columns, 1 + X's)
        The rows that the factor would add to R: each level's means, times its share's square root.
    """

    terms: tuple[Term, ...]
    factor: Term | None
    root: Floats
    explained: Floats
    _whitened: dict[bytes, tuple[Floats, Floats, Floats]] = field(default_factory=dict, repr=False)

    @classmethod
    def measure(cls, terms: Sequence[Term], factor: Term | None, rows: Parts[Batch]) -> "Linear":
        others = [term for term in terms if term is not factor]
        levels = cast(Levels, factor.basis) if factor else None
        shares, means, covariance = _moments(others, levels, rows)
        sds = np.sqrt(covariance.diagonal())
        scale = np.where(sds > 0, sds, 1.0)
        values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
        if (faint := values < _FAINT).sum() > (sds == 0).sum():
            # Squaring lost these directions, such as x:g beside g where x is far from zero.
            closer = _moments(others, levels, rows, vectors[:, faint] / scale[:, None]).products
            values[faint], turn = np.linalg.eigh(closer)
            vectors[:, faint] = vectors[:, faint] @ turn
        between = np.sqrt(shares) * np.hstack([np.ones_like(shares), means])
        left_out, explained = np.split(between, [len(between) - (levels.size if levels else 0)])
        root = np.zeros((len(sds) + 1, len(sds) + 1))
        root[: len(left_out)] = left_out
        root[1:, 1:] = (vectors * np.sqrt(np.where(values > _ALIASED, values, 0))).T * sds
        return cls(tuple(terms), factor, root, explained)

    @cached_property
    def _labels(self) -> np.ndarray:
        """That of each column's term."""
        return np.repeat([t.label for t in self.terms], [t.basis.size for t in self.terms])

    @cached_property
    def _in_x(self) -> Booleans:
        return self._labels != (self.factor.label if self.factor else "")

    def _split(self, stated: Mapping[str, Normal]) -> Booleans:
        """Which columns of X have the default prior."""
        return ~np.isin(self._labels[self._in_x], list(stated))

    @cached_property
    def _norms(self) -> Floats:
        """The rms of each column of X, or one in place of zero."""
        norms = np.linalg.norm(np.vstack([self.root, self.explained])[:, 1:], axis=0)
        return np.where(norms > 0, norms, 1)

    def _whiten(self, default: Booleans) -> tuple[Floats, Floats, Floats]:
        """For those columns: W that makes them orthonormal, their pseudo-inverse, null vectors."""
        if (key := default.tobytes()) in self._whitened:
            return self._whitened[key]
        root, norms = self.root[:, 1:][:, default], self._norms[default]
        left, values, right = np.linalg.svd(root / norms, full_matrices=False)
        seen = values > 1e-13
        whitener = right.T / np.where(seen, values, 1) / norms[:, None]
        self._whitened[key] = whitener, whitener[:, seen] @ left[:, seen].T, right[~seen]
        return self._whitened[key]

    def aliased(self, stated: Mapping[str, Normal]) -> list[str]:
        """The terms whose coefficients neither the data nor a stated prior can tell apart."""
        default = self._split(stated)
        null = self._whiten(default)[2]
        weights = np.zeros((len(self._labels), len(null)))
        weights[np.flatnonzero(self._in_x)[default]] = null.T
        weights[~self._in_x] = (self.explained[:, 1:] / self._norms)[:, default] @ null.T
        return list(dict.fromkeys(self._labels[(np.abs(weights) > 1e-6).any(axis=1)].tolist()))

    def spread(self, term: Term) -> Floats:
        """The sd of each of a term's columns; of a constant one, its size."""
        root = self.root[:, 1:][:, self._labels[self._in_x] == term.label]
        sds = np.linalg.norm(root[1:], axis=0)
        return np.where(sds > 0, sds, np.abs(root[0]) + (root[0] == 0))

    def spans_constant(self) -> bool:
        """Whether the columns can add up to the function 1."""
        inverse = self._whiten(self._split({}))[1]
        one = self.root[:, 0]
        return bool(np.linalg.norm(one - self.root[:, 1:] @ (inverse @ one)) < 1e-6)

    def shrinkage(
        self, stated: Mapping[str, Normal], location: float, unit: float, width: float
    ) -> Shrinkage:
        """The prior of all the columns: default coordinates first, then the stated ones in order.

        The default columns take up whatever part of the stated ones they can, so that a stated
        slope on a calendar year does not fight the intercept's default. The levels of the `factor`
        get the last coordinates, one each, and before them comes the level that it leaves out.
        """
        default, x = self._split(stated), self.root[:, 1:]
        given = [stated[term.label] for term in self.terms if term.label in stated]
        means, sds = (np.concatenate([np.empty(0), *(pair[i] for pair in given)]) for i in (0, 1))
        whitener, inverse, _ = self._whiten(default)
        if self.factor is not None:
            constant = (x @ whitener).T @ self.root[:, :1]
            whitener = whitener @ np.linalg.qr(constant, mode="complete").Q[:, ::-1]
        target = location * self.root[:, 0] - x[:, ~default] @ means
        mean = np.empty(len(default))
        mean[default], mean[~default] = inverse @ target, means
        missed = 0.0 if self.spans_constant() else location

        count, loose = default.sum(), np.flatnonzero(~default)[sds > 0]
        root = np.zeros((len(default), count + len(loose)))
        root[default] = np.hstack([whitener, -inverse @ x[:, loose]])
        root[loose, count + np.arange(len(loose))] = 1
        own = np.full(count + len(self.explained), width * np.hypot(unit, missed))
        fixed = np.insert(own, count, sds[sds > 0]) ** -2
        mean, root = self._with_levels(mean, root, location)
        return Shrinkage(mean, root, fixed, np.empty((0, len(fixed))), (), np.empty(0))

    def _with_levels(self, mean: Floats, root: Floats, location: float) -> tuple[Floats, Floats]:
        """X's prior mean and root, joined by the levels', which take up all that they can of X."""
        norms, levels = self.explained[:, 0], np.flatnonzero(~self._in_x)
        averages, count = self.explained[:, 1:] / norms[:, None], root.shape[1]
        means, roots = np.empty(len(self._in_x)), np.zeros((len(self._in_x), count + len(levels)))
        means[self._in_x], means[levels] = mean, location - averages @ mean
        roots[self._in_x, :count], roots[levels, :count] = root, -averages @ root
        roots[levels, count + np.arange(len(levels))] = 1 / norms
        return means, roots
