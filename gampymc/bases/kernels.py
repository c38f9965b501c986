"""Covariance functions of Gaussian processes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import gammaln, kve

from gampymc.arrays import Floats
from gampymc.errors import GAMError


def _matern(r: Floats, nu: float) -> Floats:
    z = np.sqrt(2 * nu) * r
    if nu == 0.5:
        return np.exp(-z)
    if nu == 1.5:
        return (1 + z) * np.exp(-z)
    if nu == 2.5:
        return (1 + z + z**2 / 3) * np.exp(-z)
    z = np.clip(z, 1e-300, 1e6)
    log = (1 - nu) * np.log(2) - gammaln(nu) + nu * np.log(z) + np.log(kve(nu, z)) - z
    return np.exp(np.minimum(log, 0))  # The Bessel function overflows only where the result is 1.


# The correlation at r length scales, given the shape parameter.
_PROFILES: dict[str, Callable[[Floats, float], Floats]] = {
    "expsquared": lambda r, _: np.exp(-0.5 * np.minimum(r, 20) ** 2),  # Subnormals are slow.
    "rationalquadratic": lambda r, alpha: (1 + r**2 / (2 * alpha)) ** -alpha,
    "matern": _matern,
    "white": lambda r, _: (r == 0).astype(float),
}


@dataclass(frozen=True)
class Stationary:
    """A kernel that depends on distance alone.

    Attributes
    ----------
    profile : "expsquared", "rationalquadratic", "matern" or "white"
    shape : float
        The rational quadratic's α, or the Matérn's ν.
    period : float, optional
        With one, the input is wound on a circle of the given `radius`, and distance is the chord.
    """

    profile: str
    corrlen: float
    variance: float = 1.0
    shape: float = 1.0
    period: float | None = None
    radius: float = 1.0

    def __call__(self, a: Floats, b: Floats) -> Floats:
        """The (n, m) covariances between (n, d) and (m, d) points."""
        return self.at(self.distances(a, b))

    def distances(self, a: Floats, b: Floats) -> Floats:
        if self.period is None:
            return cdist(a, b)
        return 2 * self.radius * np.abs(np.sin(np.pi / self.period * (a - b.T)))

    def at(self, distances: Floats) -> Floats:
        return self.variance * _PROFILES[self.profile](distances / self.corrlen, self.shape)

    def diagonal(self, a: Floats) -> Floats:
        return np.full(len(a), self.variance)


@dataclass(frozen=True)
class UserKernel:
    """The user's `function(x1, x2, **options)`, called only on columns of equal length."""

    function: Callable[..., Any]
    options: dict[str, Any]

    period = None

    def __call__(self, a: Floats, b: Floats) -> Floats:
        side = max(len(b), min(len(a), 256))
        padded = np.resize(b, (side, 1))
        result = np.empty((len(a), len(b)))
        for start in range(0, len(a), side):
            part = a[start : start + side]
            square = self._square(np.resize(part, (side, 1)), padded)
            result[start : start + side] = square[: len(part), : len(b)]
        return result

    def diagonal(self, a: Floats) -> Floats:
        parts = np.array_split(a, len(a) // 256 + 1)
        return np.concatenate([np.diag(self(part, part)) for part in parts])

    def _square(self, a: Floats, b: Floats) -> Floats:
        square = np.asarray(self.function(a, b, **self.options), dtype=float)
        if square.shape != (len(a), len(b)) or not np.isfinite(square).all():
            raise GAMError(
                f"For two columns of length {len(a)}, the kernel must give a finite {len(a)} by "
                f"{len(a)} matrix. It gave the shape {square.shape}, with "
                f"{np.sum(~np.isfinite(square))} values that are not finite."
            )
        return square


type Kernel = Stationary | UserKernel
