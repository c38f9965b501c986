"""The periodogram of gridded residuals, and the waves in it that noise cannot explain.

The noise is measured, not taken from the likelihood. It may be white at any level, as
overdispersion, outliers and repeated rows make it, plus red, as autocorrelation makes it (Mann and
Lees 1996), or it may be that of clusters of rows. None of these has a peak, or falls as steeply as
a smooth signal does. Peaks and falls are tested by Whittle's likelihood.

A frequency counts the half-waves along an axis. A basis follows about one for each function.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dctn, rfft
from scipy.special import chdtrc, chdtri, logsumexp, xlogy

from gampymc.arrays import Floats, Integers
from gampymc.laplace.basis_size.residual_field import FALSE_ALARMS, ResidualField

_ODDS = 2.5  # the log odds that a richer spectrum needs over a simpler one
_MOST_FREEDOM = 100  # of a band, since real noise follows no formula exactly
# A smooth signal ends by this frequency, and has this many places in its finest half-wave.
_FINEST, _FEWEST_PLACES = 400, 4
_ECHO = 0.05  # Beside a peak, one with less than this share of its power may be its alias.
_PEAK = 2  # half-waves on each side of a peak, which taking it out empties


@dataclass(frozen=True)
class Periodogram:
    """The power of S series along one axis. It is 1 where the noise is what the model assumes.

    The series are each group's residuals, times each cosine along any other axes; their sums over
    the groups; and last, the mean power of the first kind.

    Attributes
    ----------
    waves : complex
        The Fourier coefficients of every series but the last kind.
    power : (S, frequencies)
    freedom : (S,)
        The degrees of freedom that each frequency adds to a band.
    functions : int
        How many the basis has along the axis. The fit has emptied the frequencies below that.
    dimensions : int
    """

    waves: NDArray[np.complex128]
    power: Floats
    freedom: Floats
    functions: int
    dimensions: int

    @classmethod
    def along(
        cls, field: ResidualField, axis: int, slowest: int = 0, quick: bool = False
    ) -> "Periodogram":
        """That of a field's axis. The cosines along the other axes start at the `slowest`.

        A `quick` one takes the rows to be evenly spread.
        """
        cells = np.moveaxis(field.scores if quick else field.evened, axis + 1, -1)
        groups, side, others = len(cells), cells.shape[1], tuple(range(1, cells.ndim - 1))
        lines = dctn(cells, axes=others, norm="ortho") if others else cells
        lines = lines[:, *[slice(slowest, None)] * len(others)].reshape(groups, -1, side)

        filled = field.along(field.filled, axis)
        count, places = filled.sum(axis=1), np.count_nonzero(filled, axis=1)
        waves = rfft(lines, 2 * side)[..., : places.max()]
        waves *= np.sqrt(side ** len(others) / count.clip(1))[:, None, None]
        shares = places / places.max() + 1e-9
        own = groups * lines.shape[1]
        pooled = min(shares.sum() * lines.shape[1], count.sum() / places.max())
        if groups > 1:
            waves = np.vstack([waves, waves.sum(axis=0, keepdims=True) / np.sqrt(groups)])
            shares = np.append(shares, shares.mean())
        waves = waves.reshape(-1, places.max())
        # A cosine transform mirrors the series, so a smooth one has no jump at its ends to leak.
        cosines = (waves * np.exp(-0.5j * np.pi / side * np.arange(places.max()))).real
        power, freedom = (
            np.abs(waves) ** 2 if quick else 2 * cosines**2,
            shares.repeat(lines.shape[1]),
        )
        if own > 1:
            power, freedom = (
                np.vstack([power, power[:own].mean(axis=0)]),
                np.append(freedom, pooled),
            )
        return cls(waves, power, freedom, field.functions[axis], cells.ndim - 1)

    def excess_noise(self, finest_only: bool = False) -> float:
        """How far the power just beyond the basis surely exceeds the model's or the far end's.

        A fitted dispersion makes the model's an average of them all, which hides a slope.
        """
        band = self._finest if finest_only else slice(self.functions, 3 * self.functions)
        return max(self._least(band) / min(self._white, 1) - 1, 0.0)

    def goes_on(self) -> bool:
        """Whether twice the basis would find more power than the white noise that it would fit.

        A cubic's bias starts at one half-wave for each of its pieces, which are three fewer.
        """
        pieces = max(self.functions - 3, 1)
        return self._least(slice(pieces, pieces + self.functions)) > self._white

    def looks_white(self) -> bool:
        """Whether no band and no peak stands out even from white noise."""
        if np.count_nonzero(self._edges >= self.functions) < 2:
            return True
        edges, freedom = self._edges, self.freedom[:, None]
        level = self.power[:, self.functions :].mean(axis=1, keepdims=True) + 1e-300
        bands = chdtrc(freedom * np.diff(edges), freedom * self._sums(edges) / level)
        peaks = self.power[:, edges[0] :] / np.minimum(level, level[-1])
        return min(bands.min() * bands.size, np.exp(-peaks.max()) * peaks.size) > 0.05

    def peaks(self, window: NDArray[np.complex128]) -> Floats:
        """Each band's highest point, if it costs the noise too much likelihood to rise to it.

        The `window` is that of the `ResidualField`.
        """
        waves, edges = self.waves, self._edges
        series, power = np.arange(len(waves))[:, None], np.abs(waves) ** 2
        at = np.column_stack([a + power[:, a:b].argmax(axis=1) for a, b in pairwise(edges)])

        # The noise is measured away from each, once the wave and its side lobes are taken out.
        offsets, three = np.arange(waves.shape[1]) - at[..., None], np.arange(-1, 2)
        heights = waves[series[..., None], (at[..., None] + three).clip(0, waves.shape[1] - 1)]
        amplitudes = heights @ np.linalg.pinv(window[three[:, None] - three], rtol=1e-3).T
        lobes = sum(
            amplitudes[..., i, None] * window[offsets - step] for i, step in enumerate(three)
        )
        far, edges = np.abs(offsets) > _PEAK, edges[edges >= self.functions]
        widths, sums = (
            np.add.reduceat(each * far, edges[:-1], axis=-1)
            for each in (1, np.abs(waves[:, None] - lobes) ** 2)
        )
        # Noise never rises with the frequency, though a fit may have emptied its slower bands.
        finer = np.cumsum(sums[..., ::-1], -1) / np.cumsum(widths[..., ::-1], -1).clip(1)
        means = np.maximum(sums / widths.clip(1), finer[..., ::-1])
        shapes = self._noise(_centres(edges))
        weights = _capped(self.freedom[series, None] * widths)

        count, ratios = weights.sum(axis=-1, keepdims=True), (weights * means) @ (1 / shapes)
        logs, peak = (
            weights @ np.log(shapes),
            power[series, at, None] / self._noise(at) + 1e-300,
        )
        logs += 2 * _ODDS * (shapes[0] > 1.2 * shapes[-1])  # Red noise must earn its parameters.
        apart = _deviance(count, ratios, logs)
        together = _deviance(count + 2, ratios + 2 * peak, logs - 2 * np.log(peak))
        above = np.take_along_axis(peak * count > ratios, apart.argmin(-1, keepdims=True), -1)
        limit = chdtri(1, 2 * FALSE_ALARMS / power.size)
        found = above[..., 0] & (together.min(axis=-1) - apart.min(axis=-1) > limit)
        strengths = power[series, at][found]
        return at[found][strengths > _ECHO * strengths.max(initial=0)].astype(float)

    def falls(self, clumps: Floats) -> Floats:
        """The middle of the frequencies that a smooth signal fills, if the odds favour one.

        `clumps` are those of the `ResidualField`.
        """
        edges = self._edges[self._edges >= self.functions]
        at, weights = _centres(edges), _capped(self.freedom[:, None] * np.diff(edges))
        count, sums = (
            weights.sum(axis=1, keepdims=True),
            weights * self._sums(edges) / np.diff(edges),
        )

        def evidence(shapes: Floats) -> Floats:
            """The log likelihood (S, ...) of shapes (bands, ..., m), averaged over the last m."""
            flat = shapes.reshape(len(at), -1)
            fits = _deviance(count, sums @ (1 / flat), weights @ np.log(flat))
            fits = fits.reshape(-1, *shapes.shape[1:])
            return logsumexp(-fits / 2, axis=-1) - np.log(shapes.shape[-1])

        # For each end, signals of many heights that drop steeply, to meet the noise there.
        finest = min(_FINEST, edges[-1] * self.dimensions / _FEWEST_PLACES)
        ends, heights = edges[1:][edges[1:] <= finest], np.geomspace(2, 1e5, 16)
        if not len(ends):
            return np.empty(0)
        signal = 1 / (1 / heights + (at[:, None] / ends)[..., None] ** 8)
        noise = self._noise(at, self.dimensions + 1)
        red = (noise / noise[-1])[:, None, ::3, None]
        over_red = evidence((red + signal[:, :, None]).reshape(len(at), len(ends), -1))
        by_end = np.maximum(evidence(1 + signal), over_red - _ODDS)
        # Clusters of neighbouring rows, and moving averages, have the spectrum of a box.
        nulls = np.geomspace(edges[0], edges[-1], 2 * len(edges))
        within = np.geomspace(edges[:-1], edges[1:], 8)[..., None]
        boxes = 1 + (np.sinc(within / nulls) ** 2).mean(axis=0)[..., None] * heights
        null = np.logaddexp(evidence(np.ones((len(at), 1))), evidence(noise))
        clumps = np.add.reduceat(clumps[: edges[-1]], edges[:-1]) / np.diff(edges)
        clusters = 1 + np.outer(clumps / clumps.max(), heights)
        null = np.logaddexp(null, evidence(clusters))
        null = np.logaddexp(null, evidence(boxes.reshape(len(at), -1)) - _ODDS)
        odds = logsumexp(by_end, axis=1) - np.log(len(ends)) - null
        return ends[by_end.argmax(axis=1)[odds > 2 * _ODDS + np.log(len(odds))]] / 2.5

    def _least(self, band: slice) -> float:
        """A power that some series probably exceeds in this band."""
        power = self.power[:, band]
        freedom = np.maximum(self.freedom * power.shape[1], 1)
        return float(np.max(power.mean(axis=1) * freedom / chdtri(freedom, 0.2 / len(freedom))))

    @property
    def _finest(self) -> slice:
        return slice(max(self.functions, self.power.shape[1] // 2), None)

    @property
    def _white(self) -> float:
        return float(self.power[-1, self._finest].mean() + 1e-300)

    def _noise(self, at: Floats | Integers, power: int = 2) -> Floats:
        return noise_spectra(at, np.geomspace(self.functions / 4, self.power.shape[1], 8), power)

    @cached_property
    def _edges(self) -> Integers:
        """Half-octave bands, from half the basis' own resolution to that of the data."""
        count = self.power.shape[1]
        steps = np.arange(-2, 2 * np.log2(count / self.functions) - 0.5)
        return np.unique(np.append(np.ceil(self.functions * 2 ** (steps / 2)), count).astype(int))

    def _sums(self, edges: Integers) -> Floats:
        return np.add.reduceat(self.power, edges[:-1], axis=1)


def noise_spectra(at: Floats | Integers, corners: Floats, power: int = 2) -> Floats:
    """The spectra (..., shapes) that noise may have, up to their level, at some frequencies.

    Each is white plus red, which falls from one of the `corners` as this `power` of the frequency.
    The last corner is the highest frequency.
    """
    slope = -power / 2
    red = (1 + (at[..., None] / corners) ** 2) ** slope
    floors = np.geomspace((1 + (corners[-1] / corners) ** 2) ** slope / 10, 10, 14)
    return (red[..., None, :] + floors).reshape(*at.shape, -1)


def _centres(edges: Integers) -> Floats:
    return np.sqrt(edges[:-1] * edges[1:])


def _deviance(freedom: Floats, ratios: Floats, logs: Floats) -> Floats:
    """Whittle's, at the best level of a spectrum, from the sums of power / it and of its log."""
    return xlogy(freedom, ratios / (freedom + 1e-300) + 1e-300) + logs


def _capped(freedom: Floats) -> Floats:
    return freedom / (1 + freedom / _MOST_FREEDOM)
