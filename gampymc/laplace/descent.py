"""A quasi-Newton descent of a quadratic criterion, which leaves Newton's method only the check.

It is compiled with the criterion, since a step takes less time than a Python optimiser's overhead.
"""

import numpy as np

from gampymc.arrays import Floats
from gampymc.laplace.kernel import Arrays, differentiate, kernel
from gampymc.latent.hyperprior import Hyperprior

_MAX_STEPS = 200
_LONGEST_STEP = 3.0  # in any element of ρ
_SHRINKS = 8


@kernel
def descend(a: Arrays, prior: Hyperprior, rho: Floats, inverse: Floats, tolerance: float) -> Floats:
    """BFGS from ρ, until a step is shorter than `tolerance` or gains nothing.

    `inverse` (K, K) is a guess at the inverse Hessian, and is improved in place.
    """
    value, gradient, _ = differentiate(a, prior, rho)
    for _ in range(_MAX_STEPS):
        step = -(inverse @ gradient)
        length = np.abs(step).max()
        if not length > tolerance:
            return rho + step if length > 0 else rho
        step *= min(1.0, _LONGEST_STEP / length)
        for _ in range(_SHRINKS):
            trial, slope, _ = differentiate(a, prior, rho + step)
            # Rounding in the criterion can hide a small gain; the gradient still shows the way.
            if trial < value + 1e-10 + 1e-13 * abs(value):
                break
            step *= 0.3
        else:
            break
        change = slope - gradient
        rho, value, gradient = rho + step, trial, slope
        bend, moved = step @ change, inverse @ change
        if bend > 0:
            along = (1 + change @ moved / bend) / 2 * step - moved
            for i, j in np.ndindex(inverse.shape):
                inverse[i, j] += (along[i] * step[j] + step[i] * along[j]) / bend
        else:  # the criterion is concave here, so longer steps will do
            inverse *= 2.0
    return rho
