import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from gampymc.results.draws.quadrature_rule import QuadratureRule
from gampymc.results.draws.summaries import DEGREE, DrawSummary, tiled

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
    centre, sd, _, quantiles = DrawSummary.of_draws(draws, np.array([probability]))
    found, expected = quantiles[:, 0], np.quantile(draws, probability, axis=1)
    assert (np.abs(found - expected) <= 1e-6 * (sd + np.abs(expected - centre))).all()


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(2, 300), st.integers(0, 9), st.integers(0, 300), st.booleans())
def test_sums_have_the_shape_of_their_draws_whatever_is_left_of_a_tile(count, width, n, moments):
    rng, probabilities = np.random.default_rng(count), np.array([0.0, 0.03, 0.5, 0.9, 1.0])
    table, factors = rng.gamma(3, size=(12, count)), rng.uniform(1, 2, 12)
    table -= table.mean(axis=1, keepdims=True)
    value, index = rng.normal(size=(n, width)), rng.integers(12, size=(n, width), dtype=np.int32)
    entries = (table * factors[:, None])[index]
    value /= np.einsum("ia,ias->is", value, entries).std(axis=1, keepdims=True)
    draws = np.einsum("ia,ias->is", value, entries)
    sums = value, index, tiled([table], count, factors), count
    shape = DrawSummary.of_sums(np.zeros(n), np.ones(n), *sums, probabilities, moments)
    rounding = 1e-6 * np.einsum("ia,ias->is", np.abs(value), np.abs(entries)).max(initial=1)
    expected = np.quantile(draws, probabilities, axis=1).T
    assert shape.quantiles == pytest.approx(expected, abs=rounding)
    for power in range(3, (DEGREE + 1) * moments):
        error = np.abs(shape.moments[:, power] - (draws**power).mean(axis=1))
        assert (error <= power * rounding * (np.abs(draws) ** power).mean(axis=1)).all()


def test_draws_that_are_not_finite_give_no_band():
    draws = np.array([[1.0, np.inf, 2.0], [np.nan, 0.0, 1.0]])
    with np.errstate(all="ignore"):
        quantiles = DrawSummary.of_draws(draws, np.array([0.1, 0.9])).quantiles
        assert np.isnan(quantiles).all()


def test_three_points_have_the_first_four_moments():
    draws = np.random.default_rng(0).gamma([[2.0], [30.0]], size=(2, 4000))
    rule = QuadratureRule.matching(DrawSummary.of_draws(draws, np.empty(0)))
    assert (rule.weights >= 0).all()
    for power in range(5):
        found = rule.expect((rule.nodes[0] - draws.mean(axis=1)) ** power)
        assert found == pytest.approx(stats.moment(draws, power, axis=1), rel=1e-5, abs=1e-6)
