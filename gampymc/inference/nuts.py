"""NUTS over ρ, with the coefficients integrated out, in coordinates whitened by the Hessian."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gampymc.arrays import Floats
from gampymc.inference.chains import run_from_modes
from gampymc.inference.posterior import Draws
from gampymc.inference.samplers import NUTSOptions, native_sampler
from gampymc.inference.target import Target
from gampymc.laplace.modes import Mode

_ATTEMPTS = (
    NUTSOptions(0.8, 200, 1, 7),
    NUTSOptions(0.95, 400, 2, 8),
    NUTSOptions(0.995, 600, 3, 9),
)


def nuts(target: Target) -> Draws:
    start, request = partial(_start, target), target.request
    return run_from_modes(start, target.modes, target.values, 2 * request.total, _ATTEMPTS, request)


def _start(target: Target, mode: Mode, mode_partition: Floats) -> Callable[[NUTSOptions], Draws]:
    from gampymc.backend.density import Whitening
    from gampymc.inference.native import MARGINAL, PROFILED

    whitening = Whitening(*map(np.ascontiguousarray, (mode.rho, mode.scale, mode_partition)))
    model: tuple[Any, ...]
    if target.profiles is None:
        density, model = MARGINAL, (whitening, target.marginal.arrays, target.marginal.hyperprior)
    else:
        density, model = PROFILED, (whitening, target.profiles)
    sampler = native_sampler(density, model, target.dimension, target.request)

    def run(options: NUTSOptions) -> Draws:
        positions, stats = sampler(options)
        return Draws(mode.rho + positions @ mode.scale.T, stats)

    return run
