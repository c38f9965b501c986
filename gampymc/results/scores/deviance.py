"""The share of the deviance that a model explains, from any family's log-likelihood."""

from collections.abc import Callable

import numpy as np

from gampymc.arrays import Floats
from gampymc.parallel import slices, thread_map
from gampymc.results.draws.predictive import Predictive
from gampymc.results.fitted import Fitted

_BLOCK = 16_384
_MOST_STEPS = 60
_GAIN = 1e-7  # in a row's log-likelihood, below which it is at its maximum
_EDGE = 1e-9  # how far inside its range a response at the edge is started


@np.errstate(all="ignore")
def deviance_explained(fit: Fitted) -> float | None:
    """1 − D / D₀ at the posterior mean of the link, over the rows that the fit holds.

    The saturated model has the best η for each row, and the null model the best constant beside the
    offset. In both, the family's parameters stay as they were fitted. A cox model has no saturated
    form, and so no share. For categories it is McFadden's: the null model has their frequencies.
    """
    if not fit.structure.family.generative:
        return None
    model, table = Predictive.at(fit.ensemble, fit.observations.table), fit.observations.table
    family, (eta, *linked) = model.family, model.mean_arguments()
    if family.levels:
        y, weights = fit.response.y, fit.response.weights
        masses = np.bincount(np.unique(y, return_inverse=True)[1], weights)
        fitted = family.log_likelihood(fit.response, eta, *linked).sum()
        return float(1 - fitted / (masses @ np.log(masses / masses.sum())))
    spans, offset = slices(len(eta), _BLOCK), sum(map(table.numbers, model.mu.offsets), 0 * eta)

    @np.errstate(all="ignore")
    def expand(span: slice, at: Floats) -> Floats:
        own = [each[span] if np.ndim(each) else each for each in linked]
        jet = family.expand(fit.response.take(span), [at, *own], 2)
        return np.array([jet.derivative(), jet.derivative(0), jet.derivative(0, 0)])

    @np.errstate(all="ignore")
    def fitted_and_saturated(span: slice) -> Floats:
        lower, upper = family.location_bounds
        y = fit.response.y[span]
        near = family.link.apply(np.where(y <= lower, lower + _EDGE, np.minimum(y, upper - _EDGE)))
        fitted = expand(span, eta[span])[0]
        start = np.where(expand(span, near)[0] >= fitted, near, eta[span])
        return np.array([fitted.sum(), _maximum(lambda at: expand(span, at), start).sum()])

    def constant(at: Floats) -> Floats:
        parts = thread_map(lambda span: expand(span, at + offset[span]).sum(axis=1), spans)
        return np.sum(list(parts), axis=0)[:, None]

    fitted, saturated = np.sum(list(thread_map(fitted_and_saturated, spans)), axis=0)
    # Where the support moves with η, only a constant at one end may allow every row.
    starts = (np.array([of(eta - offset)]) for of in (np.mean, np.max, np.min))
    start = next((at for at in starts if np.isfinite(constant(at)).all()), np.array([np.nan]))
    null = _maximum(constant, start)[0]
    share = float((fitted - null) / (saturated - null))
    return share if np.isfinite(share) else None


def _maximum(expand: Callable[[Floats], Floats], at: Floats) -> Floats:
    """The maxima of n functions, each of one number, whose values and two derivatives are (3, n).

    The steps are Newton's, uphill whatever the curvature, and shortened while they fail.
    """
    here, length = expand(at), np.ones(len(at))
    for _ in range(_MOST_STEPS):
        step = np.nan_to_num(length * here[1] / np.abs(here[2]), posinf=0, neginf=0)
        if not (step * here[1] > _GAIN).any():
            break
        trial = expand(at + step)
        better = trial[0] > here[0]
        at, here = np.where(better, at + step, at), np.where(better, trial, here)
        length = np.where(better, 1.0, length / 8)
    return here[0]
