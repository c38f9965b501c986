"""What inference hands to the results, whichever method ran."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from gampymc.arrays import Floats
from gampymc.inference.certificate import Certificate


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
