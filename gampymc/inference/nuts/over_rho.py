"""NUTS over ρ, with the coefficients integrated out, in coordinates whitened by the Hessian."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from gampymc.arrays import Floats
from gampymc.backend.steps import within_mode
from gampymc.backend.tape import Tape, span, view
from gampymc.inference.approximate import profiles
from gampymc.inference.nuts.chains import run_from_modes
from gampymc.inference.nuts.samplers import NUTSOptions, native_sampler
from gampymc.inference.posterior import Draws
from gampymc.inference.target import Target
from gampymc.jit import stamped
from gampymc.laplace.kernel import differentiate
from gampymc.laplace.modes import Mode
from gampymc.laplace.scan import LOW_BARRIER

_SLIGHT = 0.1  # of an element's sd given the others: what whitening may leave out, to be sparse
_PATH = 8  # values between two modes
_CROSSED = 3.0  # a barrier that a chain still crosses, though it leaves a quarter of the ESS
_ATTEMPTS = (
    NUTSOptions(0.8, 200, 1, 7),
    NUTSOptions(0.95, 400, 2, 8),
    NUTSOptions(0.995, 600, 3, 9),
)


def nuts(target: Target) -> Draws:
    start, request = partial(_start, target), target.request
    modes = apart(target.modes, target.values)
    return run_from_modes(start, modes, target.values, 2 * request.total, _ATTEMPTS, request)


def apart(modes: Sequence[Mode], criterion: Callable[[Floats], Floats]) -> list[Mode]:
    """The modes, heaviest first, without those that a chain leaves freely for a heavier one.

    It then visits them in proportion to their mass. Each faint term that may vanish makes such a
    pair of modes, so their number can double with every term. So each further run must be earned
    by a higher barrier.
    """
    kept, along = [modes[0]], np.linspace(0, 1, _PATH + 2)[1:-1, None]
    for i, mode in enumerate(modes[1:], 1):
        nearest = min((each.rho for each in modes[:i]), key=lambda rho: float(mode.distance(rho)))
        values = criterion(np.vstack([mode.rho, mode.rho + along * (nearest - mode.rho)]))
        if not values.max() - values[0] < min(LOW_BARRIER * len(kept), _CROSSED):
            kept.append(mode)
    return kept


def _start(target: Target, mode: Mode, mode_partition: Floats) -> Callable[[NUTSOptions], Draws]:
    tape, sharpness = Tape(target.dimension), np.linalg.norm(np.linalg.inv(mode.scale), axis=0)
    scale = mode.scale * (np.abs(mode.scale.T) * sharpness > _SLIGHT / np.sqrt(len(mode.rho))).T
    within_mode(tape, rho := tape.affine(mode.rho, scale, tape.position), mode_partition)
    if target.profiles is None:
        tape.step(_exact, (target.marginal.arrays, target.marginal.hyperprior, span(rho)))
    else:
        tape.step(_profiled, (target.profiles, span(rho)))
    sampler = native_sampler(tape, target.request)

    def run(options: NUTSOptions) -> Draws:
        positions, stats = sampler(options)
        return Draws(mode.rho + positions @ scale.T, stats)

    return run


@stamped
def _exact(own: Any, x: Any, by: Any) -> float:
    arrays, prior, rho = own[0]
    value, gradient, _ = differentiate(arrays, prior, view(x, rho))
    for k in range(len(gradient)):
        by[rho[0] + k] -= gradient[k]
    return -value


@stamped
def _profiled(own: Any, x: Any, by: Any) -> float:
    approximation, rho = own[0]
    value, gradient = profiles.differentiate(approximation, view(x, rho))
    for k in range(len(gradient)):
        by[rho[0] + k] -= gradient[k]
    return -value
