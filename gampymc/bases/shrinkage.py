"""The Gaussian prior of a term's coefficients, in coordinates where every penalty is diagonal."""

from dataclasses import dataclass

from scipy.sparse import csr_array

from gampymc.arrays import Booleans, Floats
from gampymc.bases.field import Field

ROUGHNESS_SPREAD = 2.5
"""The prior sd of a log sd. A fast wave needs an sd of hundreds of times its own rms."""


@dataclass(frozen=True)
class Correlation:
    """A prior correlation L L' that depends on a length scale ℓ.

    L(log ℓ) is lower triangular, and is a uniform cubic B-spline in log ℓ. With
    i + f = (log ℓ − low) / step for a whole i and 0 ≤ f ≤ 1, it is the sum of `table[i : i + 4]`
    weighted by the four uniform B-splines at f. Beyond the table, L is that of the nearer end.

    Attributes
    ----------
    table : (intervals + 3, q, q)
    typical : float
        The median of the default prior on ℓ, in the covariate's units.
    shortest : float
        The shortest ℓ that the basis represents faithfully.
    """

    table: Floats
    low: float
    step: float
    typical: float
    shortest: float


@dataclass(frozen=True)
class Shrinkage:
    """coefficients = mean + root @ u, with independent u_j ~ Normal(0, 1 / precision_j).

    precision = fixed + Σ_k penalties[k] / sd_k². A coordinate with no precision from either is
    *free*, and gets the default prior, which follows the data's scale.

    Attributes
    ----------
    mean : (size,)
    root : (size, p), or None for the identity
        It is sparse where it is block diagonal, as with one block for each level.
    fixed : (p,)
        Precisions that the user stated, taken literally.
    penalties : (K, p)
    names : K names
        What tells the sds apart: a margin or a level. A lone sd has the name "".
    reach : (K,)
        The scale of each sd's default prior, as a multiple of the sd at which that penalty's
        part of the term has a prior rms, over the training rows, of one unit of the response.
    correlation : Correlation, optional
        With one, u is K consecutive runs of q coordinates. Run k is sd_k L(ℓ) z for standard
        normal z, `penalties[k]` is 1 on it and 0 elsewhere, and the runs share ℓ.
    constant : (size,), optional
        Coefficients that give the function 1, where the free coordinates can reach it.
    rough : bool
        Whether a penalty is on roughness. Such an sd may lie decades from the term's own rms, so
        the default prior is a wide log-normal with its median at `reach`, and not a half-Cauchy.
    effects : int
        If not zero, u is that many correlated effects for each level in turn, and `penalties[k]`
        is 1 on each level's k-th. See `partial_correlations`.
    field : Field, optional
        With one, u is that field, and `penalties` is one row of ones. Any `root` is sparse.
    straight : int
        So many of the last penalties are on a smooth's slopes and level, and not on its bends.
    borrowed : str, optional
        The hyperparameter that holds its sds, where they are another term's.
    spread : float
        The sd of a log sd under the `rough` default prior.
    """

    mean: Floats
    root: Floats | csr_array | None
    fixed: Floats
    penalties: Floats
    names: tuple[str, ...]
    reach: Floats
    correlation: Correlation | None = None
    constant: Floats | None = None
    rough: bool = False
    effects: int = 0
    field: Field | None = None
    straight: int = 0
    borrowed: str | None = None
    spread: float = ROUGHNESS_SPREAD

    @property
    def shape(self) -> str:
        """The suffix of any hyperparameter that sets its correlation."""
        if self.field and self.field.shape:
            return self.field.shape.name
        return "partial" if self.effects else "corrlen"

    @property
    def free(self) -> Booleans:
        """Which coordinates have neither a stated precision nor a penalty."""
        return (self.fixed == 0) & ~self.penalties.any(axis=0)
