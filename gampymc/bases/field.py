"""A Gaussian Markov random field: a prior whose precision is sparse (Rue and Held 2005)."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gampymc.arrays import Floats, Integers

_ROUNDING = 1e-11  # of a product that should cancel, relative to the diagonal


@dataclass(frozen=True)
class FieldShape:
    """The hyperparameter `<term>_<name>` that a field has beside its sd. It sets the field's x.

    Attributes
    ----------
    limits
        (0, 1) or (−1, 1), where x is the value itself; or (0, ∞), where x = exp(−1 / value).
    prior, arguments
        Its `DefaultPrior`.
    """

    name: str
    limits: tuple[float, float]
    prior: str
    arguments: dict[str, float]


class Products(NamedTuple):
    """T'T as a sum of entries. Each is its value times two of the weights, `left` and `right`."""

    rows: Integers
    columns: Integers
    left: Integers
    right: Integers
    values: Floats


@dataclass(frozen=True)
class Field:
    """Tu is standard normal, for a sparse lower triangular T. So the precision of u is T'T.

    Each entry of T is a constant times one of M weights, x^a (1 − x^b)^c / sd. A row of T gives
    a coordinate's distribution given those before it. The solver eliminates the last coordinate
    first, so their order decides its cost. At an sd of 1, the term's variance should be about 1.

    Attributes
    ----------
    constants : (size, size)
        With sorted indices, and a positive diagonal.
    weight_of : (entries,)
        The weight of each of those entries. The diagonal's weights must be positive.
    powers : (M, 3)
        Each weight's a, b and c. If x can be negative, a must be whole and b even.
    shape : FieldShape, optional
        Without one, every weight is 1 / sd.
    """

    constants: sparse.csr_array
    weight_of: Integers
    powers: Floats
    shape: FieldShape | None

    @property
    def size(self) -> int:
        return self.constants.shape[0]

    @cached_property
    def products(self) -> Products:
        """The entries of T'T on both sides of its diagonal, without those that cancel."""
        t, count = self.constants, len(self.powers)
        keys, column = np.unique(t.indices * np.int64(count) + self.weight_of, return_inverse=True)
        apart = sparse.csr_array((t.data, column, t.indptr), (self.size, len(keys)))
        gram = sparse.coo_array(apart.T @ apart)
        scale = np.sqrt(gram.diagonal())
        kept = np.abs(gram.data) > _ROUNDING * scale[gram.row] * scale[gram.col]
        (rows, left), (columns, right) = (np.divmod(keys[i[kept]], count) for i in gram.coords)
        return Products(rows, columns, left, right, gram.data[kept])
