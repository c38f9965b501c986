"""NUTS over coefficients and hyperparameters together, started and scaled from the Laplace step."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gampymc.arrays import Floats
from gampymc.inference.chains import run_from_modes
from gampymc.inference.posterior import Draws
from gampymc.inference.samplers import NUTSOptions, native_sampler
from gampymc.inference.target import Target
from gampymc.laplace.criterion import Point
from gampymc.laplace.modes import Mode
from gampymc.linalg.symmetric import Cholesky
from gampymc.parallel import slices

if TYPE_CHECKING:
    from gampymc.backend.likelihood import CompiledLikelihood

_DRAWS_AT_ONCE = 32
_UNLIKE = 4.0  # times a variance
_ATTEMPTS = (
    NUTSOptions(0.9, 200, 1, 8, split=True),
    NUTSOptions(0.98, 250, 2, 9, split=True),
    NUTSOptions(0.998, 400, 3, 10, split=True),
)


def can_run(target: Target) -> bool:
    """Whether the rows are in memory, or sums stand for them."""
    from gampymc.backend.sufficient import sufficient_likelihood

    return target.exact.problem.in_memory or sufficient_likelihood(target.exact) is not None


def joint_nuts(target: Target) -> Draws:
    from gampymc.backend.likelihood import compile_likelihood
    from gampymc.backend.sufficient import sufficient_likelihood

    solution = target.exact

    def criterion(rho: Floats) -> Floats:
        points = (solution.criterion.at(row, solution.mode.point.latent) for row in rho)
        return np.array([np.inf if point is None else point.value for point in points])

    likelihood = sufficient_likelihood(solution)
    start = partial(_start, target, likelihood or compile_likelihood(solution))
    return run_from_modes(start, solution.modes, criterion, 500, _ATTEMPTS, target.request)


def _whitening(target: Target, mode: Mode) -> Cholesky:
    """The surrogate's factor, unless it is too unlike the mode's to be trusted.

    The surrogate averages each row's curvature over its posterior. That shortens the steps towards
    a wall, such as a zero count's, which the curvature at the mode does not see.
    """
    averaged = target.criterion.at(mode.rho, mode.point.latent) or mode.point
    unlike = np.abs(_log_variances(averaged) - _log_variances(mode.point)).max()
    return (averaged if unlike < np.log(_UNLIKE) else mode.point).factor


def _log_variances(point: Point) -> Floats:
    """Of each coordinate on its own, and given all the others."""
    precision = point.posterior_precision
    return np.log([point.factor.inverse.diagonal(), 1 / precision.diagonal()])


def _start(
    target: Target, likelihood: "CompiledLikelihood", mode: Mode, mode_partition: Floats
) -> Callable[[NUTSOptions], Draws]:
    from gampymc.backend.density import JointDensity
    from gampymc.backend.scaled import Frame

    frame = Frame(target.exact, mode, _whitening(target, mode))
    density = JointDensity(frame, likelihood, mode_partition)
    sampler = native_sampler(density.tape, target.request)

    def run(options: NUTSOptions) -> Draws:
        positions, stats = sampler(options)
        rho, latent = np.split(positions, [len(mode.rho)], axis=2)
        for part in slices(positions.shape[1], _DRAWS_AT_ONCE):  # in place, as they may be many
            rho[:, part], latent[:, part] = density.outward(positions[:, part])
        return Draws(rho.copy(), stats, latent=latent)

    return run
