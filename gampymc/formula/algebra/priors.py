"""The priors of the algebra: a tree that mirrors a term's basis, and becomes its `Shrinkage`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy.linalg import block_diag

from gampymc.arrays import Booleans, Floats
from gampymc.bases import penalties
from gampymc.bases.basis import Basis, moments
from gampymc.bases.composite import Product, Stack
from gampymc.bases.penalties import kron
from gampymc.bases.shrinkage import Shrinkage
from gampymc.bases.spline import Spline
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.errors import GAMError

VAGUE = 1e-6
"""The precision that an unstated prior shows as."""

type TrainingRows = Parts[Table] | None  # None until there are any
type MeanPrecision = tuple[Floats, Floats]


class AlgebraPrior(ABC):
    """The prior on the coefficients of a basis, before any rows are seen."""

    @abstractmethod
    def shrinkage(self, basis: Basis, rows: TrainingRows) -> Shrinkage:
        """The prior as a term holds it."""

    def shown(self, basis: Basis) -> MeanPrecision:
        """The prior as `Formula.prior` gives it, with every learned sd at one."""
        prior = self.shrinkage(basis, None)
        inverse = np.linalg.inv(penalties.root_of(prior))
        precision = prior.fixed + prior.penalties.sum(axis=0) + VAGUE * prior.free
        return prior.mean, (inverse.T * precision) @ inverse


@dataclass(frozen=True)
class Unstated(AlgebraPrior):
    """The default, which follows the data's scale. `constant` is as in `Shrinkage`."""

    constant: Floats | None = None

    def shrinkage(self, basis: Basis, rows: TrainingRows) -> Shrinkage:
        return penalties.unpenalised(basis.size, self.constant)


@dataclass(frozen=True)
class Stated(AlgebraPrior):
    """A Gaussian prior, taken literally."""

    mean: Floats
    precision: Floats

    @classmethod
    def read(cls, owner: str, prior: Any, size: int) -> "Stated":
        """Check a user's `(mean, precision)`: scalars, vectors, or a precision matrix."""
        try:
            mean, precision = (np.array(part, dtype=float) for part in prior)
            mean = np.broadcast_to(mean.reshape(-1), size).copy()
            if precision.shape != (size, size):
                precision = np.diag(np.broadcast_to(precision.squeeze(), size))
        except (TypeError, ValueError):
            raise GAMError(
                f"The prior of {owner} must be (mean, precision) for {size} coefficient(s): "
                f"numbers, vectors of that length, or a {size} by {size} precision. "
                f"It is {prior!r:.120}."
            ) from None
        if not (np.isfinite(mean).all() and np.isfinite(precision).all()):
            raise GAMError(f"The prior of {owner} is not finite. Give a finite mean and precision.")
        scale = np.sqrt(np.abs(np.diag(precision)) + (np.diag(precision) == 0))
        unit = precision / scale / scale[:, None]
        if np.abs(unit - unit.T).max() > 1e-8 or np.linalg.eigvalsh(unit)[0] < -1e-8:
            raise GAMError(
                f"The precision of {owner} is not valid. Give one that is symmetric and positive "
                "semi-definite."
            )
        return cls(mean, precision)

    @staticmethod
    def length(prior: Any) -> int | None:
        """How many coefficients a user's prior lists, or None if it is the same for any number."""
        try:
            longest = max(max(np.shape(part), default=1) for part in prior)
        except (TypeError, ValueError):  # `read` says what is wrong with it
            return None
        return longest if longest > 1 else None

    def shown(self, basis: Basis) -> MeanPrecision:
        return self.mean, self.precision

    def shrinkage(self, basis: Basis, rows: TrainingRows) -> Shrinkage:
        return penalties.stated(self.mean, self.precision)


@dataclass(frozen=True)
class Amplitude(AlgebraPrior):
    """Independent weights with one learned sd."""

    def shrinkage(self, basis: Basis, rows: TrainingRows) -> Shrinkage:
        return penalties.exchangeable(basis.size)


@dataclass(frozen=True)
class Rough(AlgebraPrior):
    """A spline's roughness penalty. Until there are data, its grid stands in for them."""

    def shrinkage(self, basis: Basis, rows: TrainingRows) -> Shrinkage:
        spline = cast(Spline, basis)
        if rows is None:
            ranks = np.arange(len(spline.breaks))
            even = spline.at(np.interp(np.arange(0.05, ranks[-1], 0.1), ranks, spline.breaks))
            gram = (even.matrix().T @ even.dense()) / len(even.value)
        else:
            gram = moments(spline, rows)[1]
        return penalties.roughness(*spline.penalty_root(), gram)


@dataclass(frozen=True)
class Composite(AlgebraPrior):
    """One prior for each of the first parts of a `Product` or a `Stack`."""

    parts: tuple[AlgebraPrior, ...]

    def pairs(self, basis: Basis) -> list[tuple[Basis, AlgebraPrior]]:
        return list(zip(cast(Product | Stack, basis).parts, self.parts, strict=False))

    def shown(self, basis: Basis) -> MeanPrecision:
        return side_by_side([prior.shown(part) for part, prior in self.pairs(basis)])

    def each_shrinkage(self, basis: Basis, rows: TrainingRows) -> list[Shrinkage]:
        pairs = self.pairs(basis)
        if rows is None:
            return [prior.shrinkage(part, None) for part, prior in pairs]
        return list(rows.each(lambda own, pair: pair[1].shrinkage(pair[0], own), pairs))


class Multiplied(Composite):
    """The prior of a basis that has since been multiplied by an input."""

    @property
    def part(self) -> AlgebraPrior:
        return self.parts[0]

    def shrinkage(self, basis: Basis, rows: TrainingRows) -> Shrinkage:
        return replace(self.each_shrinkage(basis, rows)[0], constant=None)


class Joined(Composite):
    """Independent priors for the parts of a `Stack`."""

    def shrinkage(self, basis: Basis, rows: TrainingRows) -> Shrinkage:
        parts = self.each_shrinkage(basis, rows)
        return penalties.joined(parts, [str(i) for i in range(len(parts))])


class Crossed(Composite):
    """The prior of a `Product`.

    Precisions multiply, and one sd is learned if any factor's is. With a penalised spline among
    the factors they add instead, each along its own margin and with its own sd. A factor with no
    stated prior counts as if its functions had an rms of one, so that its units do not matter.
    """

    def shown(self, basis: Basis) -> MeanPrecision:
        if is_rough(self.shrinkage(basis, None)).any():
            return AlgebraPrior.shown(self, basis)
        means, precisions = zip(*(p.shown(part) for part, p in self.pairs(basis)), strict=True)
        return kron(means), kron(precisions)

    def shrinkage(self, basis: Basis, rows: TrainingRows) -> Shrinkage:
        bases = cast(Product, basis).parts
        factors = self.each_shrinkage(basis, rows)
        precisions = [_precision(f, part, rows) for f, part in zip(factors, bases, strict=True)]
        if any(is_rough(factor).any() for factor in factors):
            margins = [
                factor if is_rough(factor).any() else _standardised(factor, precision)
                for factor, precision in zip(factors, precisions, strict=True)
            ]
            names = [", ".join(map(str, part.inputs)) for part in bases]
            return penalties.kronecker_sum(margins, names)

        precision = kron(precisions)
        free = kron([factor.free for factor in factors])
        stated = kron([factor.fixed > 0 for factor in factors])
        learned = ~kron([~factor.penalties.any(axis=0) for factor in factors])
        constants = [factor.constant for factor in factors if factor.constant is not None]
        plain = all(factor.root is None for factor in factors)
        prior = replace(
            penalties.unpenalised(basis.size),
            mean=kron([factor.mean for factor in factors]),
            root=None if plain else kron(map(penalties.root_of, factors)),
            fixed=precision * np.where(stated, 1, VAGUE) * ~(free | learned),
            constant=kron(constants) if len(constants) == len(factors) else None,
        )
        if not learned.any():
            return prior
        reach = np.array([penalties.AMPLITUDE_REACH])
        return replace(prior, penalties=(precision * learned)[None], names=("",), reach=reach)


def is_rough(prior: Shrinkage) -> Booleans:
    """Which of the penalties are a spline's."""
    return prior.reach == penalties.ROUGHNESS_REACH


def side_by_side(parts: list[MeanPrecision]) -> MeanPrecision:
    """The joint distribution of independent Gaussians."""
    means, precisions = zip(*parts, strict=True)
    return np.concatenate(means), block_diag(*precisions)


def _precision(prior: Shrinkage, basis: Basis, rows: TrainingRows) -> Floats:
    """Each coordinate's precision at sd = 1. For a free one, its function's mean square."""
    precision = prior.fixed + prior.penalties.sum(axis=0)
    if rows is not None and prior.free.any():
        root = penalties.root_of(prior)
        precision += prior.free * np.sum(root * (moments(basis, rows)[1] @ root), axis=0)
    return np.where(precision > 0, precision, 1)


def _standardised(prior: Shrinkage, precision: Floats) -> Shrinkage:
    root = penalties.root_of(prior) / np.sqrt(precision)
    scaled = prior.penalties / precision
    return replace(prior, root=root, fixed=prior.fixed / precision, penalties=scaled)
