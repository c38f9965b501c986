"""The certificate: how well a Laplace approximation serves as an importance proposal."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np
from scipy.special import softmax

from gampymc.arrays import Floats
from gampymc.errors import GAMError, positive_count

DEFAULT_SEED = 2718
N_SAMPLES = 4000  # PSIS can trust a k̂ of 0.7 only from 2,155 draws
PLUG_IN_LIMIT = 0.5
K_HAT_LIMIT = 0.7
# As the sd of log weights. It bounds the shift of any mean, in its own sds, and where all of it
# is one coefficient's skew, the ends of a 95% band move by about their Monte Carlo error.
NEGLIGIBLE = 0.05

_FEWEST_WEIGHTS = 25  # a fifth of them is the shortest tail that can be fitted
_ROUNDING = 1e-6  # log weights this close are equal


class Tier(StrEnum):
    """The verdict on k̂. Each tier equals its name as a string."""

    plug_in_certified = "plug_in_certified"
    importance_correct = "importance_correct"
    escalate = "escalate"


@dataclass(frozen=True)
class Certificate:
    """Pareto-smoothed importance weights, and what their tail says of the proposal.

    Attributes
    ----------
    k_hat : float
        The shape of the weights' tail. It is infinite where no tail could be fitted.
    weights : (n_samples,)
        Smoothed, and summing to one.
    k_hat_joint : float, optional
        The same for the joint check of coefficients and hyperparameters, where one was made.
    """

    k_hat: float
    weights: Floats = field(repr=False)
    k_hat_joint: float | None = None

    @property
    def tier(self) -> Tier:
        if self.k_hat < PLUG_IN_LIMIT:
            return Tier.plug_in_certified
        return Tier.importance_correct if self.passes() else Tier.escalate

    @property
    def n_samples(self) -> int:
        return len(self.weights)

    @property
    def ess(self) -> float:
        """Kish's effective sample size."""
        return kish_ess(self.weights)

    def passes(self, least_ess: float = 0.0) -> bool:
        """Whether k̂ is within the limit for reweighting, and the ESS reaches `least_ess`."""
        return self.k_hat <= K_HAT_LIMIT and self.ess >= least_ess

    def __repr__(self) -> str:
        joint = "" if self.k_hat_joint is None else f", k_hat_joint={self.k_hat_joint:.2f}"
        return (
            f"Certificate(tier='{self.tier}', k_hat={self.k_hat:.2f}, ess={self.ess:.0f}, "
            f"n_samples={self.n_samples}{joint})"
        )


def kish_ess(weights: Floats) -> float:
    if not weights.any():
        return 0.0
    relative = weights / weights.max()
    return float(relative.sum() ** 2 / (relative**2).sum())


def psis(log_weights: Floats) -> Certificate | None:
    """Run PSIS. A log weight that is not finite counts as zero weight; None if too few are left."""
    from arviz_stats.base import array_stats

    usable = np.isfinite(log_weights)
    if usable.sum() < _FEWEST_WEIGHTS:
        return None
    logs = log_weights[usable] - log_weights[usable].max()
    tail = int(min(len(logs) / 5, 3 * np.sqrt(len(logs))))
    if np.partition(logs, -tail)[-tail] > -_ROUNDING:
        k_hat, logs = 0.0, np.where(logs > -_ROUNDING, 0.0, logs)  # bounded weights have no tail
    else:
        with np.errstate(all="ignore"):
            smoothed, k_hat = array_stats.psislw(-logs)  # it negates its input
        if np.isfinite(k_hat) and not np.isnan(smoothed).any():
            logs = smoothed
        else:
            k_hat = np.inf  # one weight dominates, and NaN would pass for small
    weights = np.zeros(len(log_weights))
    weights[usable] = softmax(logs)
    return Certificate(float(k_hat), weights)


def generator(random_seed: Any) -> np.random.Generator:
    """The stream of a `random_seed` argument."""
    try:
        return np.random.default_rng(random_seed)
    except (TypeError, ValueError) as error:
        raise GAMError(
            f"random_seed is {random_seed!r}. Give a non-negative integer, a Generator or None."
        ) from error


def psis_certificate(
    rho_hat: Any,
    hessian: Any,
    criterion: Callable[[Floats], float | None],
    n_samples: int | None = None,
    random_seed: Any = DEFAULT_SEED,
) -> Certificate | None:
    """Certify any Laplace approximation, Normal(`rho_hat`, `hessian`⁻¹).

    Parameters
    ----------
    rho_hat : (K,)
        The minimum of the criterion.
    hessian : (K, K)
        The criterion's Hessian there.
    criterion : callable
        Minus the log density, up to a constant. It takes one vector, and returns None where that
        is infeasible.
    n_samples : int, default 4,000
        With fewer than 2,155, a k̂ near 0.7 cannot be trusted.
    random_seed : int or Generator

    Returns
    -------
    Certificate or None
        None with no parameters, a Hessian that is not positive definite, an infeasible `rho_hat`,
        or too few feasible draws to fit a tail.
    """
    rho_hat, hessian = np.asarray(rho_hat, float).ravel(), np.atleast_2d(np.asarray(hessian, float))
    count = len(rho_hat)
    if count == 0:
        return None
    if hessian.shape != (count, count):
        raise GAMError(f"hessian has shape {hessian.shape}, but rho_hat needs {(count, count)}.")
    n_samples = N_SAMPLES if n_samples is None else positive_count("n_samples", n_samples)
    if not (np.isfinite(hessian).all() and np.isfinite(rho_hat).all()):
        return None
    try:
        scale = np.linalg.cholesky(np.linalg.inv((hessian + hessian.T) / 2))
    except np.linalg.LinAlgError:
        return None

    def value(rho: Floats) -> float:
        result = np.asarray(criterion(rho), dtype=float)  # None becomes NaN
        if result.size != 1:
            raise GAMError(f"criterion returned the shape {result.shape}. Return one number.")
        return result.item()

    if not np.isfinite(least := value(rho_hat.copy())):
        return None
    z = generator(random_seed).standard_normal((n_samples, count))
    values = np.array([value(rho) for rho in rho_hat + z @ scale.T])
    return psis(least - values + (z**2).sum(axis=1) / 2)
