"""The interpolation of exact values, against a known function and dense algebra."""

import numpy as np
from scipy.spatial.distance import cdist

from gampymc.inference.approximate.kriging import Kriging


def correlation(kriging, left, right):
    return np.exp(-cdist(left, right, "sqeuclidean", w=kriging.relevance**2) / 2)


def test_a_function_of_two_inputs_in_nine_is_learned_from_a_hundred_values():
    x = np.random.default_rng(0).uniform(-1.5, 1.5, (600, 9))
    y = np.sin(2 * x[:, 3]) * x[:, 7]
    kriging = Kriging.fit(x[:100], y[:100])
    found = correlation(kriging, x[100:], x[:100]) @ kriging.weights(x[:100], y[:100])
    assert set(np.argsort(kriging.relevance)[-2:]) == {3, 7}
    assert np.std(found - y[100:]) < 0.03 * y.std()


def test_each_new_node_has_the_largest_variance_given_those_before_it():
    nodes, candidates = np.split(np.random.default_rng(0).normal(size=(200, 3)), [15])
    kriging, expected = Kriging(np.array([0.1, 0.5, 0.8]), 1e-4), []
    for _ in range(10):
        known = np.vstack([nodes, candidates[expected]])
        between = correlation(kriging, known, candidates)
        among = correlation(kriging, known, known) + kriging.nugget * np.eye(len(known))
        expected.append((between * np.linalg.solve(among, between)).sum(axis=0).argmin())
    assert kriging.least_known(nodes, candidates, 10).tolist() == sorted(expected)


def test_values_that_are_all_zero_get_no_weight():
    nodes = np.random.default_rng(0).normal(size=(20, 2))
    assert not Kriging.fit(nodes, np.zeros(20)).weights(nodes, np.zeros(20)).any()
