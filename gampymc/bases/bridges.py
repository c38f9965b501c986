"""An autoregression at new times, given its values at the nearest times that are known."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.sparse import csr_array

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.bases.gp_conditional import keyed_normals
from gampymc.bases.series import Autoregression, Neighbours, Timeline

_STRATA = 32


def bridge(before: Floats, after: Floats) -> Floats:
    """A value given its two neighbours, with which it has these correlations.

    Along a new first axis: the weight of each in its mean, and the share of variance that is left.
    """
    early, late, across = 1 - before**2, 1 - after**2, 1 - (before * after) ** 2 + 1e-300
    return np.array([before * late, after * early, early * late]) / across


@dataclass(frozen=True, eq=False)
class Bridges:
    """The rows of a `timeline` between their `known` neighbours. Methods take m of the rows.

    Attributes
    ----------
    known
        In the order of the rows.
    values : (S,)
        Draws of the process' parameter.
    """

    process: Autoregression
    timeline: Timeline
    known: Neighbours
    values: Floats
    seed: int

    def sides(self, rows: Integers) -> Integers:
        """Which of 0, for before, and 1, for after, any of the rows has a neighbour on."""
        return np.flatnonzero(np.isfinite(self.known.gaps[:, rows]).any(axis=1))

    def shares(self, rows: Integers) -> Floats:
        """`bridge`, (3, m, S)."""
        return self._shares(rows, self.values)

    @cached_property
    def strata(self) -> csr_array:
        """The (K, S) matrix that averages draws within each of a few ranges of the parameter.

        A mean is taken over these, since what the shares weigh can depend much on the parameter.
        """
        count = len(self.values)
        stratum = np.arange(count) * min(_STRATA, count) // count
        return csr_array((1 / np.bincount(stratum)[stratum], (stratum, np.argsort(self.values))))

    def stratum_shares(self, rows: Integers) -> Floats:
        """`bridge` in each of the `strata`, (3, m, K)."""
        return self._shares(rows, self.strata @ self.values)

    def _shares(self, rows: Integers, values: Floats) -> Floats:
        gaps = self.known.gaps[:, rows]
        new = np.append(True, (gaps[:, 1:] != gaps[:, :-1]).any(axis=0))  # Most are as the last.
        return bridge(*self.process.correlation(values, gaps[:, new, None]))[:, np.cumsum(new) - 1]

    def noise(self, rows: Integers) -> Floats:
        """Joint draws (m, S) of a process with an sd of 1 that is 0 at the known neighbours.

        The places between two neighbours are drawn by bisection, as in Lévy's construction of
        Brownian motion. So each needs few others, and is the same whichever rows are asked for.
        """
        line, (places, starts, stops) = self.timeline, self._runs

        @cache
        def drawn(place: int) -> Floats:
            low, high = starts[place] - 1, stops[place]
            while (middle := (low + high) // 2) != place:
                low, high = (low, middle) if place < middle else (middle, high)
            gaps = self.known.gaps[:, line.order[place]].copy()
            ends = np.zeros((2, len(self.values)))
            for side, end in enumerate((low, high)):
                if starts[place] <= end < stops[place]:
                    gaps[side], ends[side] = abs(line.times[end] - line.times[place]), drawn(end)
            early, late, left = bridge(*self.process.correlation(self.values, gaps[:, None]))
            if not gaps.all():  # a time that is asked for twice
                return ends[gaps.argmin()]
            fresh = keyed_normals(self.seed, int(place), self.values.shape)
            return early * ends[0] + late * ends[1] + np.sqrt(left) * fresh

        found = np.array([drawn(place) for place in places[rows]])
        drawn.cache_clear()  # It refers to itself, and would wait for the garbage collector.
        return found

    @cached_property
    def _runs(self) -> tuple[Integers, Integers, Integers]:
        """Each row's place, and for each place the span of those with the same neighbours."""
        line, known = self.timeline, self.known
        keys = np.vstack([known.rows, known.own])[:, line.order]
        first: Booleans = np.isinf(line.gaps) | np.diff(keys, prepend=-2).any(axis=0)
        edges, run = np.append(np.flatnonzero(first), len(first)), np.cumsum(first) - 1
        return line.by_row(np.arange(len(first))), edges[run], edges[run + 1]
