"""`Draws`, which pass from one step of inference to the next, and the finished `Posterior`."""

from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csr_array

from gampymc.arrays import Floats, Integers
from gampymc.inference.certificate import Certificate


def middles(length: int, count: int) -> Integers:
    """The middle position in each of `count` equal stretches of a sequence."""
    return (2 * np.arange(count) + 1) * length // (2 * count)


@dataclass(frozen=True)
class Draws:
    """Equally weighted draws, with `Request.length` in each chain.

    Attributes
    ----------
    rho : (chains, length, K)
    stats : arrays of shape (chains, length)
    flaw : str, optional
        Why they should not be trusted as they stand.
    latent : (chains, length, size), optional
        The coefficients, if the method has drawn them too.
    mean : (size,), optional
        Their mean, if the method knows it better than their average does.
    """

    rho: Floats
    stats: dict[str, np.ndarray] = field(default_factory=dict)
    flaw: str | None = None
    latent: Floats | None = None
    mean: Floats | None = None

    def take(self, index: Integers) -> "Draws":
        """The draws at `index` (chains, m), each within its own chain."""
        chain = np.arange(len(index))[:, None]
        latent = None if self.latent is None else self.latent[chain, index]
        stats = {name: values[chain, index] for name, values in self.stats.items()}
        return Draws(self.rho[chain, index], stats, self.flaw, latent, self.mean)


@dataclass(frozen=True)
class Posterior:
    """Equally weighted draws, and the record of how they were made.

    Attributes
    ----------
    rho : (chains, draws, K)
    latent : (chains, draws, size)
    mean : (size,)
        The mean of `latent`, with less Monte Carlo error than the draws' own average.
    exact : (size, size), optional
        The precision of `latent`, where its posterior is exactly Gaussian.
    edf : (size,)
        The posterior mean edf of each coordinate; see `Structure.edf`.
    stats : arrays of shape (chains, draws)
        ArviZ's `sample_stats`, under PyMC's names.
    method : str
        A value of `inference=`.
    reason : str
        One line on what was done, and why.
    problem : str, optional
        The warning, if the draws came with one.
    rho_hat : (K,)
        The heaviest mode.
    hessian : (K, K)
        The criterion's Hessian there.
    """

    rho: Floats
    latent: Floats
    mean: Floats
    exact: csr_array | None
    edf: Floats
    stats: dict[str, np.ndarray]
    method: str
    reason: str
    problem: str | None
    certificate: Certificate | None
    rho_hat: Floats
    hessian: Floats
