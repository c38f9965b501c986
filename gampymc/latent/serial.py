"""The Gaussian likelihood with autocorrelated errors, from sums that are taken once."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from gampymc.arrays import Floats, Integers
from gampymc.bases.series import Autoregression, Timeline
from gampymc.data.parts import add
from gampymc.errors import GAMError
from gampymc.latent.lag_weights import Band, Nodes, bands, lag_weights
from gampymc.latent.likelihood import Expansion, HessianDerivatives, Quadratic, gaussian_sums
from gampymc.linalg import Symmetric, packed
from gampymc.linalg.combined import combined
from gampymc.linalg.design import Block, Design
from gampymc.parallel import slices, thread_map

MOST_SUMS = 100_000_000

_BLOCK_ROWS = 8192  # few, since each block is held three times over


@dataclass(frozen=True)
class Series:
    """The rows of a design as series of errors, with a sd of σ / √weight in each row."""

    errors: Autoregression
    timeline: Timeline

    def whitened(self, design: Design, value: float) -> Design:
        """The design whose rows are independent at this value of the parameter."""
        line = self.timeline
        r, previous = map(line.by_row, (self.errors.correlation(value, line.gaps), line.previous))

        def block(batch: Any, span: slice) -> Block:
            scale = (1 - r[span] ** 2) ** -0.5
            own, before = design.evaluate(batch, span), design.evaluate(batch, previous[span])
            return _less(own, before, r[span], scale)

        return replace(design, evaluate=block, block_rows=_BLOCK_ROWS, _cache={})

    def pair_sums(self, design: Design, centre: Floats, band: Band, lags: Floats) -> list[Floats]:
        """For each node and sign, the packed sums of rows less that sign times the row before."""
        coefficients, loadings = design.lift(centre), band.loadings(lags)

        def sums(span: slice) -> tuple[Any, ...]:
            places: Integers = band.pairs[span]
            own, before = (
                design.evaluate(design.rows, self.timeline.order[places - lag]) for lag in (0, 1)
            )
            change = _less(own, before, 1.0, np.ones(len(places)))
            return tuple(
                tuple(gaussian_sums(b, coefficients, each[span]) for b in (change, own, before))
                for each in loadings
            )

        totals = reduce(add, thread_map(sums, slices(len(band.pairs), _BLOCK_ROWS)))
        found = []
        for node in totals:
            change, own, before = (
                _packed(design.lower_gram(gram), design.lower(score), squares)
                for squares, score, gram in node
            )
            found += [change, 2 * (own + before) - change]  # (a + b)² = 2a² + 2b² − (a − b)²
        return found


def _packed(gram: Symmetric, score: Floats, squares: float) -> Floats:
    return np.concatenate([packed.pack(gram), score, [squares]])


def _less(own: Block, before: Block, share: Floats | float, scale: Floats) -> Block:
    """Rows less a share of the rows before them, which are first brought to the same weight."""
    ratio = np.sqrt(before.response.weights / own.response.weights)
    return combined(own, before, scale, -scale * share * ratio)


@dataclass(frozen=True)
class SerialQuadratic(Quadratic):
    """A `Quadratic` of independent errors, with what the correlation adds to its sums.

    φ is log σ, and then the correlation's parameter on the scale of its link.

    Attributes
    ----------
    pairs : (1 + 2K, values)
        The packed gram, the score and the squares that each of the `lag_weights` multiplies. The
        first leaves the squares to `squares`.
    """

    series: Series
    nodes: Nodes
    pairs: Floats

    @classmethod
    def of(cls, series: Series, design: Design, centre: Floats) -> "SerialQuadratic":
        plain, errors = Quadratic.from_gaussian(design, centre), series.errors
        lags = errors.lags(series.timeline.gaps)
        every = list(bands(lags, errors.odd(lags)))
        nodes = Nodes(
            np.concatenate([band.lags for band in every]),
            np.concatenate([band.counts for band in every]),
            np.concatenate([np.full(len(band.lags), band.odd) for band in every]),
            int(errors.parameter == "corrlen"),
        )
        pairs = [_packed(plain.gram, plain.score, 0.0)]
        if 2 * len(nodes.lags) * len(pairs[0]) > MOST_SUMS:
            raise GAMError(
                f"{errors.label} has gaps of too many lengths for a model of {design.size:,} "
                "coefficients. Round the times to a common step, or simplify the model."
            )
        pairs += [row for band in every for row in series.pair_sums(design, centre, band, lags)]
        sums = plain.squares, plain.score, plain.gram, plain.count
        return cls(centre, *sums, series, nodes, np.array(pairs))

    def around(self, design: Design, centre: Floats) -> "SerialQuadratic":
        return self.of(self.series, design, centre)

    def lifted(self, floor: float) -> "SerialQuadratic":
        pairs = self.pairs.copy()
        pairs[1:, -1] += 2 * floor / self.count * self.nodes.counts.repeat(2)
        return replace(self, squares=self.squares + floor, pairs=pairs)

    def _orders(self, phi: Floats) -> tuple[list[Quadratic], Floats]:
        """The sums and the log determinant at φ, each with two derivatives in its last element."""
        weights, determinant = lag_weights(self.nodes, phi[1])
        size, totals = len(self.centre), weights @ self.pairs
        totals[0, -1] += self.squares
        sums = [(row[-1], row[-1 - size : -1], packed.unpack(row, self.gram)) for row in totals]
        return [Quadratic(self.centre, *each, self.count) for each in sums], determinant

    def totals(self, u: Floats, phi: Floats) -> Floats:
        return np.array([self.expand(*draw).value for draw in zip(u, phi, strict=True)])

    def expand(self, u: Floats, phi: Floats) -> Expansion:
        (sums, first, second), determinant = self._orders(phi)
        f, tau = sums.expand(u, phi[:1]), np.exp(-2 * phi[0])
        slope, bend = (tau * float(each.residual_squares(u)) for each in (first, second))
        return f._replace(
            value=f.value + determinant[0] / 2,
            phi_gradient=np.append(f.phi_gradient, (slope + determinant[1]) / 2),
            phi_hessian=np.array(
                [[f.phi_hessian[0, 0], -slope], [-slope, (bend + determinant[2]) / 2]]
            ),
            mixed=np.vstack([f.mixed, tau * (first.gram @ (u - self.centre) - first.score)]),
        )

    def hessian_derivatives(
        self, u: Floats, phi: Floats, v: Symmetric, du: Floats, dphi: Floats
    ) -> HessianDerivatives:
        grams = [float(np.exp(-2 * phi[0])) * each.gram for each in self._orders(phi)[0]]
        trace, slope, bend = (v.product_diagonal(gram).sum() for gram in grams)
        hessian = dphi @ np.array([[4 * trace, -2 * slope], [-2 * slope, bend]])
        return HessianDerivatives(
            gradient=np.zeros(len(u)),
            phi_gradient=np.array([-2 * trace, slope]),
            hessian=np.hstack([np.zeros(du.shape), hessian]),
            changes=tuple(-2 * a * grams[0] + b * grams[1] if a or b else None for a, b in dphi),
            mixed=np.zeros((*dphi.shape, len(u))),
        )
