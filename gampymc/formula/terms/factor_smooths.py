"""A smooth for each group, with sds that all groups share (Pedersen et al. 2019)."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.linalg import null_space

from gampymc.arrays import Floats
from gampymc.bases.basis import check_size
from gampymc.bases.composite import Product, distinct
from gampymc.bases.levels import Levels
from gampymc.bases.penalties import AMPLITUDE_REACH, penalised_straight, root_of
from gampymc.data.expression import ArrayMapper, crossed
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula.term import Size, Term, describe
from gampymc.formula.terms.smooths import GROUP_CURVE_SIZE, Smooth
from gampymc.formula.terms.varying import Varying


@dataclass(frozen=True)
class FactorSmooth(Varying):
    """A copy of `term` for each group. All share the sds of their wiggle, slope and level.

    Attributes
    ----------
    factors
        The groups are the combinations of their levels.
    sum_to_zero
        Whether the copies sum to zero over each factor. If not, they are random, and a new group
        gets a new one.
    """

    factors: tuple[ArrayMapper, ...]
    sum_to_zero: bool = False

    @property
    def group(self) -> ArrayMapper:
        return self.factors[0] if len(self.factors) == 1 else crossed(*self.factors)

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]:
        return distinct((*self.term.inputs, self.group))

    def build(self, rows: Parts[Table], size: Size | None = None) -> Term:
        table, term = rows.sample, self.term
        levels = Levels.of(table, self.group, "full" if self.sum_to_zero else "random")
        placed = term.place(rows, size or (GROUP_CURVE_SIZE if isinstance(term, Smooth) else None))
        basis = Product((levels, placed.basis))

        one = term.prior(placed, rows.fold(lambda own: term.sums(placed.basis, own)), True)
        level = (np.arange(len(one.fixed)) == 0) & (one.constant is not None)
        one = penalised_straight(one, one.free & ~level, "slope", AMPLITUDE_REACH)
        one = penalised_straight(one, level, "level", AMPLITUDE_REACH)
        if self.sum_to_zero:
            check_size(self.label, basis.size, "Lower k, or write fs(x, g).")
            root = np.kron(self._contrasts(levels, table), root_of(one))
        else:
            root = sparse.kron(sparse.eye_array(levels.size), root_of(one), format="csr")
        copies = root.shape[1] // len(one.fixed)
        prior = replace(
            one,
            mean=np.zeros(basis.size),
            root=root,
            fixed=np.tile(one.fixed, copies),
            penalties=np.tile(one.penalties, copies),
            constant=None,
        )
        kind = "smooth" if self.sum_to_zero else "group"
        centre, covariates = np.zeros(basis.size), describe(basis, table, by=(self.group,))
        return Term(self.label, kind, basis, prior, centre, covariates, None, placed.size, term.id)

    def _contrasts(self, levels: Levels, table: Table) -> Floats:
        """Orthonormal columns over the groups that sum to zero along each factor."""
        first = table.take(np.unique(levels.codes(table), return_index=True)[1])
        sums = []
        for factor in self.factors:
            others = [each for each in self.factors if each != factor]
            codes = first.factor(crossed(*others)).codes if others else np.zeros(len(first))
            sums.append(codes == np.unique(codes)[:, None])
        contrasts = null_space(np.vstack(sums).astype(float))
        if not contrasts.size:
            raise GAMError(
                f"{self.label} has no departures to fit, since {self.group} has too few levels "
                "to sum to zero. Leave it out."
            )
        return contrasts
