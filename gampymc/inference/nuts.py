"""NUTS over ρ, with the coefficients integrated out, in coordinates whitened by the Hessian."""

from collections.abc import Callable
from functools import partial

from gampymc.arrays import Floats
from gampymc.inference.chains import run_from_modes
from gampymc.inference.samplers import NUTSOptions, marginal_sampler
from gampymc.inference.target import Draws, Target
from gampymc.laplace.modes import Mode

_ATTEMPTS = (
    NUTSOptions(0.8, 200, 1, 7),
    NUTSOptions(0.95, 400, 2, 8),
    NUTSOptions(0.995, 600, 3, 9),
)


def nuts(target: Target) -> Draws:
    start, values = partial(_start, target), target.marginal.values
    return run_from_modes(
        start, target.modes, values, 2 * target.request.total, _ATTEMPTS, target.request
    )


def _start(target: Target, mode: Mode, walls: Floats) -> Callable[[NUTSOptions], Draws]:
    sampler = marginal_sampler(target.marginal, mode, walls, target.request)

    def run(options: NUTSOptions) -> Draws:
        chains = sampler(options)
        return Draws(mode.rho + chains.values @ mode.scale.T, chains.stats)

    return run
