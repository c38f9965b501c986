"""Refusing draws that missed a spike in a coefficient's prior, or that never left it.

Weights cannot see a spike that no proposal hit, and NUTS neither finds nor leaves one. So the
spike's share of the posterior is found by quadrature along that coefficient, and compared.
"""

import numpy as np
from scipy.special import softmax

from gampymc.arrays import Booleans, Floats
from gampymc.errors import GAMError
from gampymc.laplace.matched_normal import Tilted
from gampymc.laplace.search import family_mask
from gampymc.laplace.solution import Solution

_SPIKE = 10.0  # a prior density this many times its average over a standard error either way
_LEAST_MASS = 0.01
_MISSED = 3.0  # the factor by which the draws' share must fall short


def refuse_missed_spikes(solution: Solution, latent: Floats) -> None:
    """Raise if the draws `latent` (chains, length, size) misjudge a spike."""
    structure, point = solution.structure, solution.mode.point
    for label in structure.non_normal:
        tilted, span = Tilted.at(structure, point, label), structure.user_prior_spans[label]
        origin = structure.prior_mean(label)
        masses = tilted.masses(_log_likelihood(solution, tilted.squares))
        for j, place in enumerate(range(span.start, span.stop)):
            grid, mass = tilted.grid[:, j] - origin[j], masses[:, j]
            spike = _spike(grid, tilted.log_prior[:, j], tilted.precision[j] ** -0.5)
            parts = [mass * spike, mass * ~spike]
            if min(map(np.sum, parts)) < 1e-12:
                continue
            errors = [_curvature_error(solution, place, part @ grid / part.sum()) for part in parts]
            expected = softmax(np.log(np.sum(parts, axis=1)) - errors)
            drawn = np.interp(latent[..., place], grid, spike).mean()
            if (
                (expected > _LEAST_MASS) & (expected > _MISSED * np.array([drawn, 1 - drawn]))
            ).any():
                raise GAMError(
                    f"The prior for {label!r} has a spike that is too narrow to sample: it holds "
                    f"about {expected[0]:.0%} of the posterior, but {drawn:.0%} of the draws. Give "
                    f"it an sd of {tilted.precision[j] ** -0.5 / 5:.1g} or more, which these data "
                    "can hardly tell from a point, or pin the coefficient and compare the fits."
                )


def _log_likelihood(solution: Solution, squares: Floats) -> Floats:
    """At so many squared standard errors. An estimated dispersion gives it Student's tails."""
    if not family_mask(solution.criterion).any():
        return -squares / 2
    freedom = max(1.0, solution.design.n_rows - solution.mode.point.edf().sum())
    return -(freedom + 1) / 2 * np.log1p(squares / freedom)


def _spike(grid: Floats, log_prior: Floats, error: float) -> Booleans:
    """The nodes at which the prior has a spike, for a likelihood with this standard error."""
    density = np.exp(log_prior - log_prior.max())
    cdf = np.cumsum(density * np.gradient(grid))
    nearby = np.interp(grid + error, grid, cdf) - np.interp(grid - error, grid, cdf)
    return density > _SPIKE * (nearby + 1e-12 * cdf[-1]) / (2 * error)


def _curvature_error(solution: Solution, place: int, value: float) -> float:
    """The exact f less its quadratic, where one coordinate has `value` and the others follow it."""
    criterion, point = solution.criterion, solution.mode.point
    column, f = point.factor.solve(np.eye(1, len(point.latent), place)[0]), point.expansion
    move = column * (value - point.latent[place]) / column[place]
    exact = criterion.likelihood.expand(point.latent + move, criterion.phi(point.rho)).value
    error = exact - f.value - move @ (f.gradient + f.curvature @ move / 2)
    return float(np.nan_to_num(error, nan=1e300))
