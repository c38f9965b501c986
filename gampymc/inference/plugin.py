"""The plug-in: ρ̂, with the first-order covariance V + J H⁻¹ J' of the coefficients."""

import numpy as np

from gampymc.errors import GAMError
from gampymc.inference.posterior import Draws
from gampymc.inference.target import Target
from gampymc.parallel import slices

_VALUES_AT_ONCE = 2**21


def plugin(target: Target) -> Draws:
    request, solution = target.request, target.solution
    if labels := solution.structure.non_normal:
        raise GAMError(
            f"inference='plugin' cannot honour the non-Normal prior on {', '.join(labels)}. "
            "Use inference='auto'."
        )
    mode, shape = solution.mode, (request.chains, request.length)
    z = request.rng.standard_normal((request.total, target.dimension))
    latent = request.noise(request.total, len(mode.point.latent))
    for span in slices(request.total, _VALUES_AT_ONCE // latent.shape[1]):
        centre = mode.point.latent + z[span] @ mode.scale.T @ mode.jacobian
        latent[span] = centre + mode.point.factor.colour(latent[span])
    return Draws(
        rho=(mode.rho + z @ mode.scale.T).reshape(*shape, target.dimension),
        stats={"lp": (-mode.point.value - np.vecdot(z, z) / 2).reshape(shape)},
        latent=latent.reshape(*shape, -1),
        mean=mode.point.latent,
    )
