"""NUTS over ρ, with the coefficients integrated out, in coordinates whitened by the Hessian."""

from collections.abc import Callable

import numpy as np

from gampymc.arrays import Floats
from gampymc.inference.chains import heavy_modes, run_until_healthy
from gampymc.inference.samplers import Care, function_sampler
from gampymc.inference.target import Draws, Target
from gampymc.laplace.modes import Mode

_ATTEMPTS = (Care(0.8, 200, 1, 7), Care(0.95, 400, 2, 8), Care(0.995, 600, 3, 9))


def nuts(target: Target) -> Draws:
    modes = heavy_modes(target.modes)
    runs = [_from_mode(target, mode) for mode in modes]
    return run_until_healthy(runs, modes, target.marginal.values, 4000, _ATTEMPTS, target.request)


def _from_mode(target: Target, mode: Mode) -> Callable[[Care], Draws]:
    centre, scale, gradient = mode.rho, mode.scale, target.marginal.gradient

    def log_density(position: Floats) -> tuple[float, Floats]:
        value, slope = gradient(centre + scale @ position)
        return -value, -slope @ scale

    sampler = function_sampler(log_density, target.dimension, target.request)

    def run(care: Care) -> Draws:
        chains = sampler(care)
        return Draws(centre + np.matvec(scale, chains.values), chains.stats)

    return run
