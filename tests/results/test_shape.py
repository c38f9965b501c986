import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from gampymc.results.mixture import Mixture
from gampymc.results.shape import shape_of_draws

SAMPLERS = [
    lambda rng, size: rng.normal(size=size),
    lambda rng, size: rng.standard_cauchy(size),
    lambda rng, size: -rng.lognormal(0, 2, size),
    lambda rng, size: rng.poisson(0.3, size).astype(float),
    lambda rng, size: rng.choice([-9.0, 9.0], size) + rng.normal(size=size),
]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.sampled_from(SAMPLERS), st.integers(1, 3000), st.floats(1e-4, 1 - 1e-4), st.integers(0, 99)
)
def test_quantiles_are_numpys_for_any_shape_and_any_ties(sampler, count, probability, seed):
    draws = sampler(np.random.default_rng(seed), (3, count))
    centre, sd, shape = shape_of_draws(draws, np.array([probability]))
    found, expected = centre + sd * shape.quantiles[:, 0], np.quantile(draws, probability, axis=1)
    assert (np.abs(found - expected) <= 1e-6 * (sd + np.abs(expected - centre))).all()


def test_three_points_have_the_first_four_moments():
    draws = np.random.default_rng(0).gamma([[2.0], [30.0]], size=(2, 4000))
    rule = Mixture.matching(*shape_of_draws(draws, np.empty(0)))
    assert (rule.weights >= 0).all()
    for power in range(5):
        found = rule.expect((rule.nodes[0] - draws.mean(axis=1)) ** power)
        assert found == pytest.approx(stats.moment(draws, power, axis=1), rel=1e-5, abs=1e-6)
