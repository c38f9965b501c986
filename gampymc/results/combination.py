"""Weighted sums of predictions at a few rows each: differences and derivatives, on any scale."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gampymc.arrays import Floats
from gampymc.results.draws.linear_predictor import WINDOW, LinearPredictor
from gampymc.results.draws.link_bands import IDENTITY, band_of, bounded
from gampymc.results.draws.predictive import CACHED_ROWS, Predictive, PredictiveBlock, gather_draws
from gampymc.results.draws.robust import plain_band, robust_band


@dataclass(frozen=True, eq=False)
class Combination:
    """Value i is the sum of `stencil[k]` times the `kind` of prediction at row K · i + k."""

    model: Predictive
    kind: str
    stencil: tuple[float, ...] = (1.0,)

    @classmethod
    def of(cls, linear: LinearPredictor, stencil: tuple[float, ...] = (1.0,)) -> Self:
        """That of a sum of terms, on the scale of its link."""
        return cls(Predictive({"mu": linear}, {}), "link", stencil)

    def __len__(self) -> int:
        return len(self.model.mu) // len(self.stencil)

    @cached_property
    def linear(self) -> LinearPredictor | None:
        """The same values as a sum of terms, if they are one."""
        plain = self.model.is_linear(self.kind)
        return replace(self.model.mu, stencil=self.stencil) if plain else None

    def band(self, probabilities: Floats) -> Floats:
        """The mean, sd and quantiles (n, 2 + q)."""
        if self.linear is not None:
            return band_of(self.linear, IDENTITY, probabilities)
        if self.stencil == (1.0,):
            return self.model.band(self.kind, probabilities)
        return np.concatenate(list(self.map(lambda _, draws: self.summarise(draws, probabilities))))

    def summarise(self, draws: Floats, probabilities: Floats) -> Floats:
        """The band of (m, S) draws of such values, robust unless they are linear or bounded."""
        if self.linear is not None or (self.kind == "mean" and bounded(self.model.family.link)):
            return plain_band(draws, probabilities)
        return robust_band(draws, probabilities, signed=True)

    def draws(self) -> Floats:
        """(chains, draws, n)."""
        return gather_draws(self.model.mu.ensemble, len(self), self.map)

    def map[R](self, function: Callable[[slice, Floats], R]) -> Iterator[R]:
        """`function` of each few values' span and (m, S) draws in turn, on all cores."""
        if self.linear is not None:
            return self.linear.map(lambda block: function(block.span, block.draws()), WINDOW)
        weights = np.array(self.stencil)
        return self.map_parts(lambda span, parts: function(span, weights @ parts))

    def map_parts[R](self, function: Callable[[slice, Floats], R]) -> Iterator[R]:
        """`map`, with the draws (m, K, S) of the predictions before they are summed."""
        copies, count = len(self.stencil), self.model.mu.ensemble.count

        def visit(at: PredictiveBlock) -> R:
            span = slice(at.span.start // copies, at.span.stop // copies)
            return function(span, at.draws(self.kind).T.reshape(-1, copies, count))

        return self.model.map(visit, CACHED_ROWS, copies)
