"""Estimate the joint weights from a small pilot sample of exact ones, where there are many rows.

The likelihood is then close to quadratic, so the surrogate errs mostly in what it leaves out by
design: how the family's parameters φ go with the coefficients u. That is a short polynomial.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from gampymc.arrays import Floats
from gampymc.inference.target import Target
from gampymc.latent.likelihood import Quadratic

PILOT_DRAWS = 128


@dataclass(frozen=True)
class Pilot:
    """What the exact weights of some draws show.

    Attributes
    ----------
    spread : float
        The sd of their logs.
    missed : float
        The sd of what a polynomial in φ and u leaves of each, when it is fitted to the others.
    target : Target
        The same target, but weighing draws by that polynomial.
    """

    spread: float
    missed: float
    target: Target


@np.errstate(invalid="ignore")
def pilot(target: Target, rho: Floats) -> Pilot | None:
    """Weigh some of the draws `rho` (m, K). None if any is infeasible."""
    surrogate, point = target.surrogate, target.solution.mode.point
    assert surrogate is not None
    model = surrogate.quadratic.likelihood
    assert isinstance(model, Quadratic)
    rho = rho[np.linspace(0, len(rho) - 1, PILOT_DRAWS).astype(int)]
    noise = target.request.rng.standard_normal((len(rho), len(point.latent)))
    phi, u = surrogate.exact.phi(rho), target.draw(rho, noise)[0]
    gaps = surrogate.gap(phi, u)
    if not np.isfinite(gaps).all():
        return None
    free = np.ptp(phi, axis=0) > 0
    centre, unit = phi.mean(axis=0)[free], phi.std(axis=0)[free]
    powers = [each for each in product(range(4), repeat=len(unit)) if sum(each) <= 3]

    def terms(phi: Floats, u: Floats) -> Floats:
        move = (phi[:, free] - centre) / unit
        tilt = (u - point.latent) @ point.expansion.mixed[free].T * unit
        misfit = model.residual_squares(u)[:, None]
        monomials = [(move**each).prod(axis=1) for each in powers]
        return np.column_stack([*monomials, move * tilt, move * misfit])

    table, gaps = terms(phi, u), gaps - gaps.mean()
    inverse = np.linalg.pinv(table)
    weights, leverage = inverse @ gaps, np.vecdot(table, inverse.T)
    known = replace(surrogate, known_gap=lambda phi, u: terms(phi, u) @ weights)
    return Pilot(
        spread=float(np.std(surrogate.prior_ratio(rho) - gaps, ddof=1)),
        missed=float(np.std((gaps - table @ weights) / (1 - leverage))),
        target=replace(target, surrogate=known),
    )
