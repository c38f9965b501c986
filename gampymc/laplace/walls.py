"""Rows so far out that their likelihood is a wall: it bars one side, and is flat on the other.

No quadratic stands for that. It either narrows the open side, or pushes without end towards it.
Without the row, a surrogate loses only the draws beyond the wall, and its weights are bounded.
"""

import numpy as np
from scipy.special import ndtri

from gampymc.arrays import Booleans, Floats
from gampymc.latent.likelihood import RowLikelihood
from gampymc.linalg.design import Block

STEEP = 10.0  # the posterior sd of a predictor with no units, beside which a link's bend is a step
_FAR = 5.0  # a row's posterior sd, over the one that nine rows in ten stay below
_LEAST_SHARE = 0.1  # of the draws, that all the walls together must leave
_NODES = ndtri((np.arange(64) + 0.5) / 64)[:, None]


def is_far(sds: Floats) -> Booleans:
    """Whether each row's predictor is far less certain than most, by sds along the last axis."""
    return sds > _FAR * np.quantile(sds, 0.9, axis=-1, keepdims=True)


@np.errstate(all="ignore")
def walls(rows: RowLikelihood, block: Block, phi: Floats, mode: Floats, sd: Floats) -> Booleans:
    """The rows to leave to the weights, from their one predictor's `mode` and `sd` (n,).

    Each is judged on its cavity, the Laplace approximation without it (Minka 2001).
    """
    if not (steep := sd > STEEP).any():
        return steep
    response = block.response.take(steep)
    _, (slope, *_), ((bend, *_), *_) = rows.tensors(response, mode[None, steep], phi, 2)
    variance = 1 / (sd[steep] ** -2 - bend)
    eta = mode[steep] + slope * variance + np.sqrt(variance) * _NODES
    logs = rows.each(response, rows.arguments(eta[None], phi))
    weights = np.exp(logs - logs.max(axis=0))
    shares = weights.mean(axis=0) ** 2 / (weights**2).mean(axis=0)
    return steep & (shares.prod() > _LEAST_SHARE)
