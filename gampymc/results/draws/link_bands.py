"""The mean, sd and quantiles of a linear predictor that is put through an inverse link."""

import numpy as np

from gampymc.arrays import Floats
from gampymc.families import Link
from gampymc.families.links import LINKS
from gampymc.results.draws.linear_predictor import LinearPredictor, PredictorBlock, windows
from gampymc.results.draws.quadrature_rule import (
    QuadratureRule,
)
from gampymc.results.draws.robust import TRIM, plain_band, robust_band
from gampymc.results.draws.summaries import DEGREE

IDENTITY = LINKS["identity"]
_AGREEMENT = 2e-3  # in posterior sds, of which the Monte Carlo error is ten times as many


def band_of(linear: LinearPredictor, link: Link, probabilities: Floats) -> Floats:
    """The mean, sd and quantiles (n, 2 + q) of `link.inverse(linear)`, robust unless bounded."""
    return np.concatenate(list(linear.map(lambda block: block_band(block, link, probabilities))))


def bounded(link: Link) -> bool:
    """Whether the inverse link keeps the mean between 0 and 1."""
    return link.name in ("logit", "probit", "cloglog")


@np.errstate(all="ignore")
def block_band(block: PredictorBlock, link: Link, probabilities: Floats) -> Floats:
    """`band_of`, at one block of rows."""
    if link is IDENTITY and not len(probabilities):
        return np.column_stack([block.mean, np.sqrt(block.variance)])
    summary = block.summary(probabilities, moments=link is not IDENTITY)
    quantiles = np.sort(link.inverse(summary.quantiles), axis=1)
    if link is IDENTITY:
        return np.column_stack([block.mean, np.sqrt(block.variance), quantiles])
    # Where two polynomials agree on the moments, the draws need not go through the link.
    count = block.predictor.ensemble.count
    rules = [QuadratureRule.spanning(summary, count, degree) for degree in (DEGREE, DEGREE - 4)]
    (mean, variance), rough = (rule.moments(link.inverse(rule.nodes[0])) for rule in rules)
    agreed = np.abs(mean - rough[0]) < _AGREEMENT * np.minimum(np.abs(mean), np.sqrt(variance))
    agreed &= np.abs(variance - rough[1]) < 10 * _AGREEMENT * variance
    if not bounded(link):  # no draw may be trimmed, or lie beyond a pole
        ends = link.inverse(rules[0].nodes[0][[0, -1]]) / link.inverse(summary.mean)
        agreed &= ((ends > 0) & (ends < TRIM)).all(axis=0)
    band = np.column_stack([mean, np.sqrt(variance), quantiles])
    summarise = plain_band if bounded(link) else robust_band
    for rows in windows(~agreed):
        band[rows] = summarise(link.inverse(block.draws(rows)), probabilities)
    return band
