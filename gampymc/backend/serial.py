"""The observed variable of a Gaussian model with autocorrelated errors."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from gampymc.arrays import Floats
from gampymc.bases.series import Autoregression
from gampymc.data.table import Table
from gampymc.families import Response

type Tensor = Any


def observe_series(
    name: str,
    errors: Autoregression,
    table: Table,
    response: Response,
    arguments: tuple[Tensor, Tensor, Tensor],
    dim: str,
) -> Tensor:
    """Add the response to the current model, given its mean, σ and the correlation's parameter.

    Its log density is that of each row given the one before it. Its draws are whole new series.
    Returns the mean of the diagonal of the inverse correlation matrix.
    """
    line, roots = errors.timeline(table), np.sqrt(response.weights)
    gaps, previous = line.by_row(line.gaps), line.by_row(line.previous)

    def logp(y: Tensor, mean: Tensor, sigma: Tensor, value: Tensor) -> Tensor:
        r, scaled = errors.correlation(value, gaps, pt), (y - mean) * roots
        noise = pm.Normal.dist(r * scaled[previous], sigma * pt.sqrt(1 - r**2))
        return pm.logp(noise, scaled) + np.log(roots)

    def random(mean: Floats, sigma: Floats, value: Floats, rng: Any, size: Any) -> Floats:
        links = errors.correlation(np.ravel(value)[0], line.gaps)
        noise = rng.standard_normal(len(links)) * np.sqrt(1 - links**2)
        for i in range(1, len(noise)):
            noise[i] += links[i] * noise[i - 1]
        return mean + sigma / roots * line.by_row(noise)

    pm.CustomDist(name, *arguments, logp=logp, random=random, observed=response.y, dims=dim)
    squares = errors.correlation(arguments[2], gaps, pt) ** 2
    return pt.mean((1 + squares) / (1 - squares))
