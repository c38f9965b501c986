"""The mean, sd and quantiles of new observations, by quadrature over the posterior."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.results.draws.linear_predictor import windows
from gampymc.results.draws.link_bands import block_band
from gampymc.results.draws.quadrature_rule import (
    QuadratureRule,
    nearly_linear,
    observation_quantiles,
)
from gampymc.results.draws.robust import robust_band
from gampymc.results.draws.summaries import NO_QUANTILES

if TYPE_CHECKING:
    from gampymc.results.draws.predictive import PredictiveBlock

# Three points a quantity stand for the draws of a row whose noise has this many times the variance
# of its mean, and whose modelled parameters have logs that reach no further than this.
_NOISE_RATIO, _LOG_REACH = 5.0, 0.25


@dataclass(frozen=True, eq=False)
class ObservationBand:
    """A new observation at each row of a block."""

    at: "PredictiveBlock"

    def values(self, probabilities: Floats) -> Floats:
        """The mean, sd and quantiles (n, 2 + q)."""
        family, (mean, sd, noise) = self.at.whole.family, self._moments
        total = np.hypot(sd, np.sqrt(noise))
        if not len(probabilities) or (self.at.whole.mu.ensemble.exact is not None and family.exact):
            quantiles = mean[:, None] + total[:, None] * ndtri(probabilities)
        else:
            quantiles = np.empty((len(mean), len(probabilities)))
            for rows, rule in self.rules():
                sizes = self.at.sizes(rows)
                quantiles[rows] = observation_quantiles(family, rule, sizes, probabilities)
        return np.column_stack([mean, total, quantiles])

    @cached_property
    def _moments(self) -> tuple[Floats, Floats, Floats]:
        """The mean and sd of an observation's expectation, and the expected variance about it."""
        family, mu = self.at.whole.family, self.at.blocks["mu"]
        trials = self.at.sizes().get("trials", 1.0)
        if family.link_gives_mean:
            mean, sd = block_band(mu, family.link, NO_QUANTILES).T
            noise = self._noise(np.clip(mean, *family.location_bounds), sd)
        else:
            mean, sd, noise = moments = np.empty((3, len(mu)))
            for rows in windows(np.ones(len(mu), bool)):
                moments[:, rows] = self._from_draws(rows).T
        return mean * trials, sd * trials, noise

    def _from_draws(self, rows: Integers) -> Floats:
        """The mean and sd of the expected response, and the expected variance about it, (m, 3)."""
        variances = self.at.whole.family.variance(*self.at.values(rows), **self.at.sizes(rows))
        variances = np.broadcast_to(variances, (len(variances), len(rows))).T.copy()
        noise = robust_band(variances, NO_QUANTILES)[:, 0]
        return np.column_stack([robust_band(self.at.means(rows), NO_QUANTILES, True), noise])

    @cached_property
    def _modelled(self) -> dict[str, QuadratureRule]:
        """Three points for each predictor but the mean's."""
        blocks = {name: block for name, block in self.at.blocks.items() if name != "mu"}
        return {k: QuadratureRule.matching(block.summary()) for k, block in blocks.items()}

    @cached_property
    def _uncertain(self) -> np.ndarray:
        """The rows at which a modelled parameter is too uncertain for three points."""
        uncertain = np.zeros(len(self.at.blocks["mu"]), bool)
        for rule in self._modelled.values():
            uncertain |= np.ptp(rule.nodes[0], axis=0) > 2 * _LOG_REACH
        return uncertain

    def _with_parameters(self, first: QuadratureRule) -> QuadratureRule:
        """`first`, then the linked parameters in order, taken as independent."""
        modelled = QuadratureRule.sparse(list(self._modelled.values()))
        joint = QuadratureRule.independent([first, self.at.whole.shared_rule, modelled])
        nodes = dict(
            zip(["mu", *self.at.whole.shared_linked, *self._modelled], joint.nodes, strict=True)
        )
        return QuadratureRule(joint.weights, tuple(nodes[name] for name in self.at.whole.names))

    def _noise(self, mean: Floats, sd: Floats) -> Floats:
        """The expected variance about the mean. That is quadratic in it, so two points suffice."""
        family = self.at.whole.family
        pair = QuadratureRule(np.full((2, 1), 0.5), (np.stack([mean - sd, mean + sd]),))
        joint = self._with_parameters(pair)
        means, *linked = joint.nodes
        noise = joint.expect(
            family.variance(means, *family.parameter_values(linked), **self.at.sizes())
        )
        for rows in windows(self._uncertain & np.isfinite(noise)):
            values = family.parameter_values(each.T for each in self.at.arguments(rows)[1:])
            both = family.variance(pair.nodes[0][:, None, rows], *values, **self.at.sizes(rows))
            noise[rows] = robust_band(np.ascontiguousarray(both.mean(axis=0).T), NO_QUANTILES)[:, 0]
        return np.maximum(noise, 0.0)

    def rules(self) -> Iterator[tuple[Booleans, QuadratureRule]]:
        """Sets of rows, each with a rule for η and the linked parameters of its observations."""
        family, rule = self.at.whole.family, QuadratureRule.matching(self.at.blocks["mu"].summary())
        _, sd, noise = self._moments
        noisy = _NOISE_RATIO * sd**2 < noise
        simple = noisy & nearly_linear(rule, family.link) & ~self._uncertain
        if simple.any():
            yield simple, self._with_parameters(rule).take(simple)
        if not simple.all():
            parts = [
                QuadratureRule.stratified(self.at.arguments(rows)) for rows in windows(~simple)
            ]
            nodes = tuple(map(np.hstack, zip(*(part.nodes for part in parts), strict=True)))
            yield ~simple, QuadratureRule(parts[0].weights, nodes)
