"""The k̂ of variances, against tails of a known shape."""

import numpy as np
import pytest

from gampymc.inference.lost_tails import variance_k_hat


@pytest.mark.parametrize("others", [0, 50])
def test_the_tail_of_the_squares_adds_to_that_of_the_weights(others):
    """With p uniform, p^−0.3 has the shape 0.3, and times (±p^−0.25)² it has 0.8."""
    rng, shape = np.random.default_rng(0), (4, 10_000)
    p, latent = rng.uniform(size=shape), rng.choice([-1.0, 1.0], (*shape, others + 2))
    weights, groups = (p**-0.3 / (p**-0.3).sum()).T, list(np.arange(others + 2)[:, None])
    error = 1.8 / np.sqrt(600)  # (1 + k) / √draws in the tail
    assert variance_k_hat(latent, weights, groups) == pytest.approx(0.3, abs=3 * error)
    latent[..., 1] *= p**-0.25
    assert variance_k_hat(latent, weights, groups) == pytest.approx(0.8, abs=3 * error)
