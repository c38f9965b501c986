"""Estimate the joint weights from a small pilot sample of exact ones, where there are many rows.

The likelihood is then close to quadratic, so the surrogate errs mostly in what it leaves out by
design: how the family's parameters φ go with the coefficients u. That is a short polynomial.
"""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from gampymc.arrays import Floats
from gampymc.inference.target import Target

PILOT_DRAWS = 128


@dataclass(frozen=True)
class Pilot:
    """What the exact weights of some draws show.

    Attributes
    ----------
    logs : (m,)
        The log weights.
    missed : float
        The sd of what a polynomial in φ and u leaves of each, when it is fitted to the others.
    target : Target
        The same target, but weighing draws by that polynomial.
    """

    logs: Floats
    missed: float
    target: Target

    @property
    def spread(self) -> float:
        return float(np.std(self.logs, ddof=1))


@np.errstate(invalid="ignore")
def pilot(target: Target, rho: Floats) -> Pilot | None:
    """Weigh some of the draws `rho` (m, K). None if any is infeasible."""
    surrogate, point = target.surrogate, target.solution.mode.point
    assert surrogate is not None
    model, phi = target.quadratic, surrogate.exact.phi(rho)
    free = np.ptp(phi, axis=0) > 0
    centre, unit = phi.mean(axis=0)[free], phi.std(axis=0)[free]
    factors = (combinations_with_replacement(range(len(unit)), degree) for degree in range(4))
    monomials = [list(each) for degree in factors for each in degree if len(set(each)) < 3]
    count = max(PILOT_DRAWS, 3 * (len(monomials) + 2 * len(unit)))
    rho = rho[np.linspace(0, len(rho) - 1, min(count, len(rho))).astype(int)]
    noise = target.request.rng.standard_normal((len(rho), len(point.latent)))
    u = target.draw(rho, noise)[0]
    gaps = surrogate.gap(rho, u)
    if not np.isfinite(gaps).all():
        return None
    slopes = surrogate.coupling.slopes.T
    mixed = point.expansion.mixed.T + model.gram @ slopes + point.precision @ slopes

    def terms(rho: Floats, u: Floats) -> Floats:
        move = (surrogate.exact.phi(surrogate.coupling.correlated(rho))[:, free] - centre) / unit
        tilt = (u - point.latent) @ mixed[:, free] * unit
        misfit = model.residual_squares(u)[:, None]
        products = [move[:, each].prod(axis=1) for each in monomials]
        return np.column_stack([*products, move * tilt, move * misfit])

    table, gaps = terms(rho, u), gaps - gaps.mean()
    inverse = np.linalg.pinv(table)
    weights, leverage = inverse @ gaps, np.vecdot(table, inverse.T)
    known = replace(surrogate, known_gap=lambda rho, u: terms(rho, u) @ weights)
    return Pilot(
        logs=surrogate.prior_ratio(rho) - gaps,
        missed=float(np.std((gaps - table @ weights) / (1 - leverage))),
        target=replace(target, surrogate=known),
    )
