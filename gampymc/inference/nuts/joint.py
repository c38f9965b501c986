"""NUTS over coefficients and hyperparameters together, started and scaled from the Laplace step."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gampymc.arrays import Floats
from gampymc.inference.nuts.chains import run_from_modes
from gampymc.inference.nuts.over_rho import apart
from gampymc.inference.nuts.samplers import NUTSOptions, native_sampler
from gampymc.inference.posterior import Draws, middles
from gampymc.inference.target import Target
from gampymc.laplace.criterion import Point
from gampymc.laplace.modes import Mode
from gampymc.linalg.symmetric import Cholesky
from gampymc.parallel import slices, thread_map
from gampymc.progress import track

if TYPE_CHECKING:
    from gampymc.backend.likelihood import CompiledLikelihood

_DRAWS_AT_ONCE = 32
_UNLIKE = 4.0  # times a variance
_PILOT, _PILOT_DRAWS = NUTSOptions(0.8, 80, 1, 6, split=True), 600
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

    def value(rho: Floats) -> float:
        point = solution.criterion.at(rho, solution.mode.point.latent)
        return np.inf if point is None else point.value

    def criterion(rho: Floats) -> Floats:
        return np.array(list(track(thread_map(value, list(rho)), len(rho), "Weighing the modes")))

    likelihood = sufficient_likelihood(solution)
    start = partial(_start, target, likelihood or compile_likelihood(solution))
    modes = apart(solution.modes, criterion)
    return run_from_modes(start, modes, criterion, 500, _ATTEMPTS, target.request)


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


def _some(positions: Floats) -> Floats:
    """A copy of a few of the draws, chain after chain."""
    chains, length = positions.shape[:2]
    return positions[np.divmod(middles(chains * length, _PILOT_DRAWS), length)]


def _start(
    target: Target, likelihood: "CompiledLikelihood", mode: Mode, mode_partition: Floats
) -> Callable[[NUTSOptions], Draws]:
    """Each run fits its `Preconditioner` to the last that ended, and the first to a short one."""
    from gampymc.backend.density import JointDensity
    from gampymc.backend.scaled import Frame
    from gampymc.backend.walls import without_walls

    frame = without_walls(Frame(target.exact, mode, _whitening(target, mode)))
    request = target.request
    last = JointDensity(frame, likelihood, mode_partition)
    pilot = _PILOT._replace(length=-(-_PILOT_DRAWS // request.chains))
    seen = _some(native_sampler(last.tape, request)(pilot)[0])

    def run(options: NUTSOptions) -> Draws:
        nonlocal last, seen
        density = last.refitted(seen)
        positions, stats = native_sampler(density.tape, request)(options)
        last, seen = density, _some(positions)
        rho, latent = np.split(positions, [len(mode.rho)], axis=2)
        for part in slices(positions.shape[1], _DRAWS_AT_ONCE):  # in place, as they may be many
            rho[:, part], latent[:, part] = density.outward(positions[:, part])
        return Draws(rho.copy(), stats, latent=latent)

    return run
