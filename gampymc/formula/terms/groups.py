"""Random effects: intercepts and slopes for each level of a grouping factor."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from gampymc.arrays import Floats
from gampymc.bases.basis import Basis
from gampymc.bases.composite import NamedStack, Product, distinct
from gampymc.bases.levels import Levels, LevelsWithin
from gampymc.bases.penalties import AMPLITUDE_REACH, exchangeable
from gampymc.bases.plain import Columns
from gampymc.data.expression import ArrayMapper
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.formula.term import Size, Term, describe
from gampymc.formula.terms.parametric import CodedInput, Parametric, Unsized, require_nonzero

_FAR = 2.0  # sds from a covariate's mean, beyond which zero lies outside its data
_ALIASED = 1e-12  # the share of a column that is left by rounding, where others determine it


@dataclass(frozen=True)
class RandomEffect(Unsized):
    """An independent effect for each group: an intercept, or a slope on the uncentred `slope`.

    Attributes
    ----------
    factors
        Each group has an effect for each column of their product, and each column has its own sd.
    by
        A factor with its own sds in each level. A group has an effect in each level that it is in.
    """

    group: ArrayMapper
    slope: ArrayMapper | None = None
    factors: tuple[CodedInput, ...] = ()
    by: ArrayMapper | None = None

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]:
        read = self.group, self.slope, self.by, *(factor.input for factor in self.factors)
        return distinct(input for input in read if input is not None)

    def build(self, rows: Parts[Table], size: Size | None = None) -> Term:
        table = rows.sample
        if self.by is None:
            groups = Levels.of(table, self.group, "random")
        else:
            groups = LevelsWithin.crossing(table, self.group, self.by)
        coded = Parametric(self.label, self.factors).basis(table)
        parts: list[Basis] = [groups, coded] if self.factors else [groups]
        if self.slope is not None:
            require_nonzero(self.label, table, self.slope)
            parts.append(Columns(self.slope))
        basis = Product(tuple(parts)) if len(parts) > 1 else groups

        members, shares, names = np.ones((1, groups.size)), np.ones(1), coded.names
        if isinstance(groups, LevelsWithin):
            outer = groups.outer
            members = groups.outer_codes == np.arange(outer.size)[:, None]
            counts = rows.fold(lambda part: np.bincount(outer.codes(part), minlength=outer.size))
            shares, names = counts / rows.n_rows, Product((outer, coded)).names
        prior = replace(
            exchangeable(basis.size),
            penalties=np.kron(members, np.eye(coded.size)).astype(float),
            names=names if names and len(names) > 1 else ("",),
            reach=AMPLITUDE_REACH * np.sqrt(shares).repeat(coded.size),
        )
        covariates = describe(basis, table, by=self.inputs[1:])
        return Term(self.label, "group", basis, prior, np.zeros(basis.size), covariates)


@dataclass(frozen=True)
class CorrelatedEffects(Unsized):
    """For each group, a coefficient of every column of `effects`, with one joint covariance."""

    group: ArrayMapper
    effects: tuple[Parametric, ...]

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]:
        return distinct([self.group, *(input for each in self.effects for input in each.inputs)])

    def basis(self, table: Table) -> Product:
        """The levels times the effects' columns, which run fastest."""
        bases, names = tuple(effect.basis(table) for effect in self.effects), []
        for effect, basis in zip(self.effects, bases, strict=True):
            names += [f"{effect.label}[{name}]" for name in basis.names or ()] or [effect.label]
            for factor in effect.factors:
                if factor.coding == "numeric":
                    require_nonzero(self.label, table, factor.input)
        return Product((Levels.of(table, self.group, "random"), NamedStack(bases, tuple(names))))

    def build(self, rows: Parts[Table], size: Size | None = None) -> Term:
        basis = self.basis(rows.sample)
        levels, columns = basis.parts
        centring, each = _centring(columns, rows), sparse.eye_array(levels.size)
        prior = replace(
            exchangeable(basis.size),
            root=sparse.kron(each, centring, format="csr") if np.triu(centring, 1).any() else None,
            penalties=np.tile(np.eye(columns.size), levels.size),
            names=columns.names if columns.names and columns.size > 1 else ("",),
            reach=np.full(columns.size, AMPLITUDE_REACH),
            effects=columns.size if columns.size > 1 else 0,
        )
        covariates = describe(basis, rows.sample, by=(self.group,))
        return Term(self.label, "group", basis, prior, np.zeros(basis.size), covariates)


def _centring(columns: Basis, rows: Parts[Table]) -> Floats:
    """The matrix that takes from each column its fit by the earlier ones, if it is far from zero.

    The default priors act on the columns so centred. On a calendar year as it stands, they would
    be priors on the year 0, and would outweigh the data.
    """

    def triangle(*blocks: Floats) -> Floats:
        return np.linalg.qr(np.vstack(blocks), mode="r")

    x = rows.fold(lambda part: triangle(columns.rows(part).dense()), triangle)
    centring = np.eye(columns.size)
    norms = np.linalg.norm(x, axis=0) + 1e-300
    for j in range(1, columns.size):
        slopes = np.linalg.lstsq(x[:, :j] / norms[:j], x[:, j])[0] / norms[:j]
        fitted = x[:, :j] @ slopes
        if _ALIASED * norms[j] < np.linalg.norm(x[:, j] - fitted) < np.linalg.norm(fitted) / _FAR:
            centring[:j, j] = -slopes
    return centring
