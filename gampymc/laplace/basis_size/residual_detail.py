"""Detail in gridded residuals that stands out from their noise, and the growth that it asks for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gampymc.arrays import Floats
from gampymc.laplace.basis_size.periodogram import Periodogram
from gampymc.laplace.basis_size.residual_field import ResidualField

_FUNCTIONS_PER_HALF_WAVE = 2.5
_REDDEST = 4.0  # The most that noise can fall in an octave.


@dataclass(frozen=True)
class ResidualDetail:
    """A field, and the `slowest` cosine across each axis that the term has: 1 in an interaction."""

    field: ResidualField
    slowest: int
    peaks_only: bool

    @cached_property
    def _quick(self) -> list[Periodogram]:
        axes = range(len(self.field.functions))
        return [Periodogram.along(self.field, axis, self.slowest, quick=True) for axis in axes]

    @cached_property
    def _finer(self) -> list[Periodogram]:
        return [each for each in self._quick if each.power.shape[1] > each.functions]

    def explains(self, finest_only: bool) -> float:
        """The most signal-to-noise ratio that unmodelled noise could feign within the basis."""
        excesses = (each.excess_noise(finest_only) for each in self._finer)
        return _REDDEST * max(excesses, default=np.inf)

    def goes_on(self) -> list[bool]:
        """Along each axis, whether there is a bias for a larger basis to remove."""
        return [each.power.shape[1] > each.functions and each.goes_on() for each in self._quick]

    def _detail(self, room: float) -> list[Floats]:
        """Along each axis, the frequencies of any steady waves, or else of any other detail."""
        field, found = self.field, [np.empty(0)] * len(self._quick)
        axes = [axis for axis, each in enumerate(self._quick) if not each.looks_white()]
        if not axes and len(found) == 1:  # With more, a local feature is spread too thinly to show.
            return found
        periodograms = {axis: Periodogram.along(field, axis, self.slowest) for axis in axes}
        for axis, each in periodograms.items():
            found[axis] = each.peaks(field.window(axis))
        if self.peaks_only or any(map(len, found)):
            return found
        edges = field.features()  # They have detail at every speed, so any larger basis helps.
        found = [np.minimum(edges, room * count) for count in field.functions]
        for axis, each in periodograms.items():
            found[axis] = np.append(found[axis], each.falls(field.clumps(axis)))
        return found

    def shortfall(self, room: float) -> Floats | None:
        """How many times more functions each axis needs, or None if there is only noise.

        Detail that a basis `room` times as large could not follow asks for nothing more.
        """
        found = self._detail(room)
        if not any(map(len, found)):
            return None
        speeds = [own / count for own, count in zip(found, self.field.functions, strict=True)]
        finest = np.array([own[own <= room + 1e-9].max(initial=0) for own in speeds])
        growth = np.maximum(_FUNCTIONS_PER_HALF_WAVE * finest, 1)
        if finest.any():
            growth[finest.argmax()] = max(growth.max(), 2 ** (1 / len(growth)))
        return growth


def shortfall(residuals: list[ResidualDetail], room: float) -> Floats | None:
    """The largest that any grid shows."""
    found = [growth for each in residuals if (growth := each.shortfall(room)) is not None]
    return max(found, key=np.prod, default=None)
