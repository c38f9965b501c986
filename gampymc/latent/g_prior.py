"""The joint prior of a predictor's unpenalised terms.

By default it is a g-prior: Xβ has an rms of `width` in every direction that the columns span,
around a constant. So it does not change when a covariate is shifted or scaled, when a factor
gets another reference level, or when columns are correlated.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
from scipy import sparse

from gampymc.arrays import Floats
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
    return np.hstack([each.dense() for each in rows])


type _Scatter = tuple[float, Floats, Floats]  # the mass, the mean, and the products about it


def _moments(
    terms: Sequence[Term], rows: Parts[Batch], along: Floats | None = None
) -> tuple[Floats, Floats]:
    """The weighted mean and covariance of the columns, or of their product with `along`."""
    size = sum(term.basis.size for term in terms)

    def scatter(part: Batch, span: slice) -> _Scatter:
        x, w = columns(terms, part.table.take(span)), part.response.weights[span]
        x = x if along is None else x @ along
        # Measured from the heaviest row, little cancels, and sparse columns stay so.
        origin = np.full(len(w), w.argmax())
        first, x = np.ones(1) @ x[origin[:1]], x - x[origin]
        shift, x = w @ x / w.sum(), x * np.sqrt(w)[:, None]
        return w.sum(), first + shift, x.T @ x - w.sum() * np.outer(shift, shift)

    def of_part(part: Batch) -> _Scatter:
        spans = slices(len(part), max(2**19 // size, 4096))
        return reduce(_pooled, thread_map(lambda span: scatter(part, span), spans))

    constant = not any(term.inputs for term in terms)
    mass, mean, products = (
        scatter(rows.sample, slice(1)) if constant else rows.fold(of_part, _pooled)
    )
    return mean, products / mass


def _pooled(first: _Scatter, second: _Scatter) -> _Scatter:
    mass, shift = first[0] + second[0], second[1] - first[1]
    between = np.outer(shift, shift) * (first[0] * second[0] / mass)
    return mass, first[1] + shift * (second[0] / mass), first[2] + second[2] + between


@dataclass(frozen=True)
class Linear:
    """Unpenalised terms, with a square root R of the weighted mean of [1, X]'[1, X]."""

    terms: tuple[Term, ...]
    root: Floats
    _whitened: dict[bytes, tuple[Floats, Floats, Floats]] = field(default_factory=dict, repr=False)

    @classmethod
    def measure(cls, terms: Sequence[Term], rows: Parts[Batch]) -> "Linear":
        mean, covariance = _moments(terms, rows)
        sds = np.sqrt(covariance.diagonal())
        scale = np.where(sds > 0, sds, 1.0)
        values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
        if (faint := values < _FAINT).sum() > (sds == 0).sum():
            # Squaring lost these directions, such as x:g beside g where x is far from zero.
            _, closer = _moments(terms, rows, vectors[:, faint] / scale[:, None])
            values[faint], turn = np.linalg.eigh(closer)
            vectors[:, faint] = vectors[:, faint] @ turn
        root = np.zeros((len(mean) + 1, len(mean) + 1))
        root[0] = 1, *mean
        root[1:, 1:] = (vectors * np.sqrt(np.where(values > _ALIASED, values, 0))).T * sds
        return cls(tuple(terms), root)

    def _split(self, stated: Mapping[str, Normal]) -> np.ndarray:
        """Which columns have the default prior."""
        return np.concatenate([np.full(t.basis.size, t.label not in stated) for t in self.terms])

    def _owned(self, term: Term) -> np.ndarray:
        """Which columns are a term's."""
        return np.concatenate([np.full(t.basis.size, t is term) for t in self.terms])

    def _levels_last(self, whitener: Floats, factor: Term) -> Floats:
        """Turn orthonormal columns until the last are the factor's, which are orthogonal too.

        Before them comes what is left of the constant: the level that a contrast leaves out.
        """
        x, own = self.root[:, 1:], self._owned(factor)
        levels = np.eye(len(own))[:, own] / np.linalg.norm(x[:, own], axis=0)
        wanted = np.column_stack([x @ levels, self.root[:, 0]])
        turn = np.linalg.qr((x @ whitener).T @ wanted, mode="complete").Q
        return np.hstack([whitener @ turn[:, own.sum() :][:, ::-1], levels])

    def _whiten(self, default: np.ndarray) -> tuple[Floats, Floats, Floats]:
        """For those columns: W that makes them orthonormal, their pseudo-inverse, null vectors."""
        if (key := default.tobytes()) in self._whitened:
            return self._whitened[key]
        root = self.root[:, 1:][:, default]
        norms = np.linalg.norm(root, axis=0)
        norms[norms == 0] = 1
        left, values, right = np.linalg.svd(root / norms, full_matrices=False)
        seen = values > 1e-13
        whitener = right.T / np.where(seen, values, 1) / norms[:, None]
        self._whitened[key] = whitener, whitener[:, seen] @ left[:, seen].T, right[~seen]
        return self._whitened[key]

    def aliased(self, stated: Mapping[str, Normal]) -> list[str]:
        """The terms whose coefficients neither the data nor a stated prior can tell apart."""
        default = self._split(stated)
        if not len(null := self._whiten(default)[2]):
            return []
        labels = np.repeat([t.label for t in self.terms], [t.basis.size for t in self.terms])
        involved = (np.abs(null) > 1e-6).any(axis=0)
        return list(dict.fromkeys(labels[default][involved].tolist()))

    def spread(self, term: Term) -> Floats:
        """The sd of each of a term's columns; of a constant one, its size."""
        root = self.root[:, 1:][:, self._owned(term)]
        sds = np.linalg.norm(root[1:], axis=0)
        return np.where(sds > 0, sds, np.abs(root[0]) + (root[0] == 0))

    def spans_constant(self) -> bool:
        """Whether the columns can add up to the function 1."""
        inverse = self._whiten(self._split({}))[1]
        one = self.root[:, 0]
        return bool(np.linalg.norm(one - self.root[:, 1:] @ (inverse @ one)) < 1e-6)

    def shrinkage(
        self,
        stated: Mapping[str, Normal],
        location: float,
        unit: float,
        width: float,
        factor: Term | None = None,
    ) -> Shrinkage:
        """The prior of all the columns: default coordinates first, then the stated ones in order.

        The default columns take up whatever part of the stated ones they can, so that a stated
        slope on a calendar year does not fight the intercept's default. The levels of a `factor`
        get the last default coordinates, one each.
        """
        default, x = self._split(stated), self.root[:, 1:]
        given = [stated[term.label] for term in self.terms if term.label in stated]
        means, sds = (np.concatenate([np.empty(0), *(pair[i] for pair in given)]) for i in (0, 1))
        whitener, inverse, _ = self._whiten(default)
        if factor is not None:
            whitener = self._levels_last(whitener, factor)
        target = location * self.root[:, 0] - x[:, ~default] @ means
        mean = np.empty(len(default))
        mean[default], mean[~default] = inverse @ target, means
        missed = 0.0 if self.spans_constant() else location

        count, loose = default.sum(), np.flatnonzero(~default)[sds > 0]
        root = np.zeros((len(default), count + len(loose)))
        root[default] = np.hstack([whitener, -inverse @ x[:, loose]])
        root[loose, count + np.arange(len(loose))] = 1
        fixed = np.concatenate([np.full(count, width * np.hypot(unit, missed)), sds[sds > 0]]) ** -2
        return Shrinkage(mean, root, fixed, np.empty((0, len(fixed))), (), np.empty(0))
