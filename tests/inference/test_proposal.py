"""A proposal with excursions, against the mixture written out."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.stats import multivariate_t

from gampymc.inference.proposal import Proposal

SCALES = np.array([[[1, 0, 0], [0.9, 0.3, 0], [-2, 1, 4]], np.diag([0.1, 2, 1])])
CENTRES, SHARES, DF = np.array([[0.0, 1, 2], [3, -1, 0]]), np.array([0.7, 0.3]), 9.0
PROPOSAL = Proposal(CENTRES, SCALES, SHARES, DF).with_excursions()


def components():
    for centre, scale, share, wide in zip(
        CENTRES, SCALES, SHARES, PROPOSAL.excursions, strict=True
    ):
        yield share / 2, centre, scale @ scale.T
        for k in range(3):
            shape = scale @ scale.T
            shape[k] = shape[:, k] = 0
            shape[k, k] = wide[k] ** 2
            yield share / 6, centre, shape


def test_the_density_is_the_mixtures():
    rho = PROPOSAL.sample(200, np.random.default_rng(0))
    expected = sum(w * multivariate_t(*own, df=DF).pdf(rho) for w, *own in components())
    assert_allclose(PROPOSAL.log_density(rho), np.log(expected), rtol=1e-10)


def test_the_draws_have_the_mixtures_moments():
    rho = PROPOSAL.sample(200_000, np.random.default_rng(0))
    products = rho[:, :, None] * rho[:, None]
    expected = sum(w * (np.outer(c, c) + s * DF / (DF - 2)) for w, c, s in components())
    assert (
        abs(products.mean(axis=0) - expected) < 4 * products.std(axis=0) / len(rho) ** 0.5
    ).all()
