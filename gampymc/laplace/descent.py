"""A quasi-Newton descent, which leaves Newton's method only the check."""

from collections.abc import Callable

import numpy as np

from gampymc.arrays import Floats

_MAX_STEPS = 200
LONGEST_STEP = 3.0  # in any element of ρ
_SHRINKS = 8


@np.errstate(all="ignore")  # a gradient may overflow, which ends the descent
def descend(
    function: Callable[[Floats], tuple[float, Floats]],
    rho: Floats,
    first: tuple[float, Floats],
    inverse: Floats,
    tolerance: float,
) -> Floats:
    """BFGS on a value and its gradient, until a step is shorter than `tolerance` or gains nothing.

    `first` are those at ρ. `inverse` (K, K), a guess at the inverse Hessian, is improved in place.
    """
    value, gradient = first
    for _ in range(_MAX_STEPS):
        step = -(inverse @ gradient)
        length = np.abs(step).max()
        if not length > tolerance:
            return rho + step if length > 0 else rho
        step *= min(1.0, LONGEST_STEP / length)
        for _ in range(_SHRINKS):
            trial, slope = function(rho + step)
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
            half = ((1 + change @ moved / bend) / 2 * step - moved)[:, None] * (step / bend)
            inverse += half + half.T
        else:  # the criterion is concave here, so longer steps will do
            inverse *= 2.0
    return rho
