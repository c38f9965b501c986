"""Standardised residuals on a grid, and the steps and bumps in them that noise cannot explain."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dctn, fft, idctn, rfft
from scipy.ndimage import uniform_filter
from scipy.special import chdtri, stdtr

from gampymc.arrays import Booleans, Floats

FALSE_ALARMS = 1e-3
"""The chance at which each test for detail lets noise pass."""

_FEWEST = 3  # filled cells in a feature
_NEARBY = 2  # functions, over which an outlier pulls the fit
_STRETCHES = 32  # over which the noise's variance may differ


@dataclass(frozen=True)
class Field:
    """Each cell's weighted sum of residuals and its weight, both (groups, side, ..., side).

    The basis has so many `functions` along each axis.
    """

    sums: Floats
    masses: Floats
    functions: tuple[int, ...]

    @cached_property
    def filled(self) -> Booleans:
        return self.masses > 0

    @cached_property
    def scores(self) -> Floats:
        """They have a variance of 1 if the model is right, and are 0 in an empty cell."""
        return self.sums / np.sqrt(self.masses + 1e-300)

    @property
    def rms(self) -> float:
        """That of the cells' mean residuals."""
        return float(np.sqrt(np.sum(self.scores**2) / self.masses.sum()))

    @cached_property
    def scatter(self) -> Floats:
        """Each score's variance, as its square about its nearest neighbours' mean shows it."""
        count = np.rint(_box_sums(self.filled, self._narrowest)).clip(1)
        deviations = self.scores - _box_sums(self.scores, self._narrowest) / count
        squares = np.where(count > 1, deviations**2 * count / (count - 1).clip(1), self.scores**2)
        return np.where(self.filled, squares, 0.0)

    @cached_property
    def evened(self) -> Floats:
        """The scores as they would be if the rows were spread evenly, to first order.

        Uneven weights scatter a strong wave over all frequencies, where it would pass for white
        noise. So the strong waves are estimated, and what they scatter is taken out.
        """
        scores, root = self.scores, np.sqrt(self.masses)
        side, axes = scores.shape[1], tuple(range(1, scores.ndim))
        local = self._envelope
        unevenness = np.divide(root, local, np.ones_like(root), where=local > 1e-9 * root.max()) - 1
        slow = np.ones(scores.shape, bool)
        for axis in axes:
            index = np.arange(side).reshape(-1, *[1] * (len(axes) - axis))
            places = self.filled.any(axis=tuple(set(axes) - {axis}), keepdims=True)
            slow &= 2 * index < places.sum(axis, keepdims=True)
        evened = scores
        for _ in range(3):
            waves = dctn(evened, axes=axes, norm="ortho")
            noise = np.mean(waves**2, axes, keepdims=True, where=~slow)
            kept = slow * np.maximum(1 - 4 * noise / (waves**2 + 1e-300), 0)
            evened = scores - unevenness * idctn(waves * kept, axes=axes, norm="ortho")
        return evened

    def along(self, values: Floats | Booleans, axis: int) -> Floats:
        """The cells' values, summed over the other axes: (groups, side)."""
        return np.moveaxis(values, axis + 1, 1).reshape(*values.shape[:2], -1).sum(2, np.float64)

    def steadiness(self, axis: int) -> Floats:
        """The share of the axis that holds each group's noise, which is about 1 if that is steady.

        Neighbouring frequencies are dependent where the noise is concentrated in a short stretch.
        """
        scatter = self.along(self.scatter, axis)
        places = np.count_nonzero(scatter, axis=1).clip(1)
        count = int(np.clip(places.max() // 4, 1, _STRETCHES))
        sums = np.add.reduceat(scatter, np.arange(count) * scatter.shape[1] // count, axis=1)
        share = sums.sum(axis=1) ** 2 / (count * np.vecdot(sums, sums) + 1e-300)
        return np.minimum(share * (1 + 3 * count / places), 1)  # Chance alone makes them differ.

    def window(self, axis: int) -> NDArray[np.complex128]:
        """A steady wave's Fourier coefficients in `evened`, by the offset from its frequency."""
        envelope = self.along(self._envelope, axis).sum(axis=0)
        return fft(envelope, 2 * len(envelope)) / envelope.sum()

    def clumps(self, axis: int) -> Floats:
        """The power of the rows' own density, by frequency. Effects of their clusters share it."""
        density = self.along(np.sqrt(self.masses), axis)
        waves = rfft(density - density.mean(axis=1, keepdims=True), 2 * density.shape[1])
        return np.mean(np.abs(waves) ** 2, axis=0) + 1e-300

    def features(self) -> Floats:
        """The frequency in half-waves, if any, at which an edge stands out most from other places.

        Noise is much the same from place to place at any one scale, however it is correlated. So
        each scale has its own threshold, as for wavelets (Johnstone and Silverman 1997).
        """
        side = self.scores.shape[1]
        widths = side / min(self.functions) / 2.0 ** np.arange(10)
        widths = np.unique(np.maximum(widths, self._narrowest).astype(int))
        widths = widths[2 * widths < side]
        chances = np.array([self._chance(width) for width in widths])
        found = (chances == chances.min(initial=1)) & (chances * len(widths) < FALSE_ALARMS)
        return 1.5 * side / widths[found]

    @cached_property
    def _envelope(self) -> Floats:
        """The root of the weights, averaged over as short a stretch as the basis can follow."""
        width = int(2 * self.masses.shape[1] / min(self.functions)) | 1
        return uniform_filter(np.sqrt(self.masses), width, axes=range(1, self.masses.ndim))

    @cached_property
    def _narrowest(self) -> int:
        return int(((_FEWEST + 1) / self.filled.mean()) ** (1 / (self.scores.ndim - 1)) + 0.5) | 1

    def _chance(self, width: int) -> float:
        """How likely noise is to give the largest t statistic between two neighbouring boxes.

        An outlier raises the variance within its box as much as the contrast, and a step does not.
        The noise's level is the statistics' median, which other steps leave as it is.
        """
        scores = self.scores
        count = np.rint(_box_sums(self.filled, width))
        mean = _box_sums(scores, width) / count.clip(1)
        within = np.maximum(_box_sums(scores**2, width) - count * mean**2, 0)
        spare, reach = (count - 1).clip(0), int(_NEARBY * scores.shape[1] / min(self.functions))
        nearby = _box_sums(within, reach) / _box_sums(spare, reach).clip(1)
        nearby = np.maximum(nearby, within.sum() / max(spare.sum(), 1) + 1e-300)
        statistics, places = [], 0.0
        for axis in range(1, scores.ndim):
            a, b = ((*[slice(None)] * axis, each) for each in (np.s_[:-width], np.s_[width:]))
            usable = np.minimum(count[a], count[b]) >= _FEWEST
            n, m = count[a][usable], count[b][usable]
            variance = (within[a] + within[b])[usable] / (n + m - 2)
            variance = np.maximum(variance, np.maximum(nearby[a], nearby[b])[usable])
            statistics.append((mean[a] - mean[b])[usable] ** 2 / (1 / n + 1 / m) / variance)
            places += np.sum(2 / (n + m))
        if not len(squares := np.concatenate(statistics)):
            return 1.0
        level = max(np.median(squares) / chdtri(1, 0.5), 1.0)
        if 8 * squares.max() < (level - 1) * places:
            return 1.0  # A basis that followed it would take up far more of the noise elsewhere.
        # Noise that depends on one input alone has no more freedom than the places along it.
        freedom = min(places, scores.shape[1] / width)
        return float(2 * stdtr(freedom, -np.sqrt(squares.max() / level)) * 2 * (places + 1))


def _box_sums(values: Floats | Booleans, width: int) -> Floats:
    """The sum of each group's values in the box around each cell."""
    axes = tuple(range(1, values.ndim))
    return uniform_filter(values * 1.0, width, mode="constant", axes=axes) * width ** len(axes)
