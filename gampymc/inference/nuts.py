"""NUTS over ρ, with the coefficients integrated out, in coordinates whitened by the Hessian."""

from collections.abc import Callable

from gampymc.inference.chains import heavy_modes, run_until_healthy
from gampymc.inference.samplers import Care, marginal_sampler
from gampymc.inference.target import Draws, Target
from gampymc.laplace.modes import Mode

_ATTEMPTS = (Care(0.8, 200, 1, 7), Care(0.95, 400, 2, 8), Care(0.995, 600, 3, 9))


def nuts(target: Target) -> Draws:
    modes = heavy_modes(target.modes)
    runs = [_from_mode(target, mode) for mode in modes]
    return run_until_healthy(runs, modes, target.marginal.values, 4000, _ATTEMPTS, target.request)


def _from_mode(target: Target, mode: Mode) -> Callable[[Care], Draws]:
    sampler = marginal_sampler(target.marginal, mode.rho, mode.scale, target.request)

    def run(care: Care) -> Draws:
        chains = sampler(care)
        return Draws(mode.rho + chains.values @ mode.scale.T, chains.stats)

    return run
