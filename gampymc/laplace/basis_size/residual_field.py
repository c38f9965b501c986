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
_HEAVIEST = 4.0  # times the geometric mean weight, which evenly weighted rows seldom pass
_NEARBY = 2  # functions, over which an outlier pulls the fit


@dataclass(frozen=True)
class ResidualField:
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

    def capped(self) -> "ResidualField":
        """With no cell weighing much more than the filled ones around it.

        Where other terms make a few counts huge, their noise is most of the variance, and any
        large basis takes it up.
        """
        logs = self._nearby(np.log(np.where(self.filled, self.masses, 1)))
        typical = np.exp(self.filled * logs / self._nearby(np.sign(self.masses)).clip(1e-9))
        masses = np.minimum(self.masses, _HEAVIEST * typical)
        return ResidualField(self.sums * (masses / (self.masses + 1e-300)), masses, self.functions)

    def along(self, values: Floats | Booleans, axis: int) -> Floats:
        """The cells' values, summed over the other axes: (groups, side)."""
        return np.moveaxis(values, axis + 1, 1).reshape(*values.shape[:2], -1).sum(2, np.float64)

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
        """The frequency in half-waves, if any, at which one place stands out most from the others.

        Noise is much the same from place to place at any one scale, however it is correlated. So
        each scale has its own threshold, as for wavelets (Johnstone and Silverman 1997).
        """
        side = self.scores.shape[1]
        widths = side / min(self.functions) / 2.0 ** np.arange(10)
        narrowest = ((_FEWEST + 1) / self.filled.mean()) ** (1 / len(self.functions))
        widths = np.unique(np.maximum(widths, int(narrowest + 0.5) | 1).astype(int))
        widths = widths[2 * widths < side]
        chances = np.array([self._chance(width) for width in widths])
        found = (chances == chances.min(initial=1)) & (chances * len(widths) < FALSE_ALARMS)
        return 1.5 * side / widths[found]

    @cached_property
    def _envelope(self) -> Floats:
        return self._nearby(np.sqrt(self.masses))

    def _nearby(self, values: Floats) -> Floats:
        """The average over as short a stretch as the basis can follow."""
        width = int(2 * self.masses.shape[1] / min(self.functions)) | 1
        return uniform_filter(values, width, axes=range(1, self.masses.ndim))

    def _chance(self, width: int) -> float:
        """How likely noise is to give the largest t statistic between a box and its neighbour.

        On a line that is the next box, and otherwise the ring around it. The noise's level is the
        median against the ring, which neither slopes nor other steps raise.
        """
        side, axes = self.scores.shape[1], len(self.functions)
        moments = np.stack([self.filled, self.scores, self.scores**2])
        boxes = _box_sums(moments, width, axes)
        ring = self._contrasts(boxes, _box_sums(moments, 3 * width, axes) - boxes)
        pairs = self._contrasts(boxes[..., :-width], boxes[..., width:]) if axes == 1 else ring
        if not (ring[0].size and pairs[0].size):
            return 1.0
        squares, variances, counts = pairs
        # A variance below the typical one is chance, where the data are sparse counts.
        statistics = squares / variances.clip(variances.mean())
        median = max(np.median(statistics), np.median(ring[0] / ring[1]))
        level, places = max(median / chdtri(1, 0.5), 1.0), np.sum(1 / counts)
        expected = 1 / max(variances.mean(), 1)  # the level that the model allows for
        if 3 * statistics.max() < (level - expected) * places:
            return 1.0  # A basis that followed it would take up far more of the noise elsewhere.
        # Noise that depends on one input alone has no more freedom than the places along it.
        freedom = min(places, axes * side / width)
        return float(2 * stdtr(freedom, -np.sqrt(statistics.max() / level)) * 2 * (places + 1))

    def _contrasts(self, one: Floats, other: Floats) -> tuple[Floats, Floats, Floats]:
        """From two boxes' counts, sums and squares: squared contrasts, variances, and counts.

        An outlier raises the variance within its box as much as the contrast, and a step does not.
        """
        counts, sums, squares = np.stack([one, other], axis=1)
        usable, counts = counts.min(axis=0) > _FEWEST - 0.5, counts.clip(1)
        means = sums / counts
        within = np.stack([squares - sums * means, counts - 1]).sum(axis=1)
        reach = int(_NEARBY * self.scores.shape[1] / min(self.functions))
        nearby = _box_sums(within, reach, len(self.functions))
        variances = np.maximum(np.divide(*within[:, usable]), np.divide(*nearby[:, usable]))
        contrasts = (means[0] - means[1]) ** 2 / (1 / counts).sum(axis=0)
        return contrasts[usable], variances.clip(1e-12), counts[0][usable]


def _box_sums(values: Floats, width: int, axes: int) -> Floats:
    """The sum of the values in the box around each cell, along so many of the last axes."""
    return uniform_filter(values, width, mode="constant", axes=range(-axes, 0)) * width**axes
