"""Detail that only a larger basis tells from noise: strong, but of no one place or speed.

The trial must remove most of the residuals' variance, account for them better than
autocorrelation from one cell to the next does, and leave none.
"""

from collections.abc import Sequence

import numpy as np
from scipy.fft import dct, dctn
from scipy.special import chdtri

from gampymc.arrays import Floats
from gampymc.laplace.basis_size.periodogram import noise_spectra
from gampymc.laplace.basis_size.residual_field import FALSE_ALARMS, ResidualField

_LEAST_SHARE = 0.4  # of the variance, that must lie above the level of the finest waves
_COVERED = 0.9  # of that excess, which the trial's waves must hold
_FULLEST = 0.75  # the most functions for each place, so that some residuals are left to judge
_LEAST_GROWTH = 1.25
_CLUMPED = 2.0  # how much more the rows may be bunched at the trial's scales than at finer ones
_COLLAPSE = 2.5  # how many times smaller the variance must become
_DEVIANCE = 7.0  # by which one spectrum must beat another
_MARGIN = 0.02  # and by which for each wave, since no noise has just the spectrum that is tried


def worth_trying(field: ResidualField) -> Floats | None:
    """How many times more functions along each axis would take most of the variance, if any."""
    field = field.capped()
    root, axes = np.sqrt(field.masses), range(len(field.functions))
    power = dctn(field.scores, axes=[axis + 1 for axis in axes], norm="ortho") ** 2
    coherent = power.sum() * root.mean() ** 2 / field.masses.mean() + 1e-300
    growth, shares = np.ones(len(axes)), np.zeros(len(axes))
    for axis, functions in enumerate(field.functions):
        places = np.count_nonzero(field.along(field.filled, axis), axis=1).max()
        along = field.along(power, axis).sum(axis=0)[:places]
        excess = np.cumsum(along - along[places // 2 :].mean()) / coherent
        shares[axis], reach = excess.max(), np.argmax(excess >= _COVERED * excess.max()) + 1
        growth[axis] = max(min(2 * reach, _FULLEST * places) / functions, 1)
    if shares.max() < _LEAST_SHARE or growth.max() < _LEAST_GROWTH:
        return None
    # Where the rows are bunched, effects of the bunches would be taken up just as well.
    axis = int(growth.argmax())
    low, high = field.functions[axis] // 2, int(growth[axis] * field.functions[axis] / 2) + 1
    clumps = field.clumps(axis)
    limit = max(_CLUMPED, chdtri(high - low, FALSE_ALARMS) / (high - low))
    return None if clumps[low:high].mean() > limit * clumps[high:].mean() else growth


def confirmed(
    before: ResidualField, fields: Sequence[ResidualField], edf_before: float, edf_after: float
) -> bool:
    """Whether the fit that left some `fields` found structure in the field `before`.

    The first of them has all the axes. Any others have one each, in finer cells.
    """
    before, after, *margins = (each.capped() for each in (before, *fields))
    low, cells = int(edf_before) + 1, np.count_nonzero(before.filled)
    spare, taken = np.count_nonzero(after.filled) - edf_after, edf_after - edf_before
    if spare < cells / 4 or taken < 1:
        return False
    total, left = (each.rms**2 * np.count_nonzero(each.filled) for each in (before, after))
    if total / (cells - edf_before) < _COLLAPSE * left / spare:
        return False

    trial = np.average(np.log([(total - left) / taken, left / spare]), weights=[taken, spare])
    for axis, line in enumerate(margins or [after]):
        _, rival, count = _spectra(before, axis, low)
        emptied = line.functions[0] if margins else edf_after
        white, red, rest = _spectra(line, 0, int(1.5 * emptied) + 1)
        if count * (rival - trial - _MARGIN) < _DEVIANCE or rest * (white - red) > _DEVIANCE:
            return False
    return True


def _spectra(field: ResidualField, axis: int, low: int) -> tuple[float, float, int]:
    """Whittle's deviance for each wave, of the best white and red spectra, and the waves' number.

    The filled cells are taken in their order along the axis, from the frequency `low`.
    """
    scores, masses = (np.moveaxis(each, axis + 1, 1) for each in (field.scores, field.masses))
    scores, masses = scores[masses > 0], masses[masses > 0]
    waves = np.pi * np.arange(low, len(scores)) / len(scores)
    if not len(waves):
        return 0.0, 0.0, 0
    shapes = noise_spectra(2 * np.sin(waves / 2), np.geomspace(waves[0] / 2, 2, 12))
    # Scores suit independent rows, and means suit correlated ones.
    series = np.stack([scores / np.sqrt(masses.mean()), scores / np.sqrt(masses)])
    power = dct(series, norm="ortho")[:, low:] ** 2 + 1e-300
    fits = np.log(power @ (1 / shapes) / len(waves)) + np.log(shapes).mean(axis=0)
    return float(np.log(power.mean(axis=1).min())), float(fits.min()), len(waves)
