"""Taylor arithmetic against closed forms and finite differences."""

from itertools import combinations_with_replacement

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from gampymc.errors import GAMError
from gampymc.families import Jet
from gampymc.families.jet import log_gompertz, softplus, stirling

FUNCTIONS = {
    "arithmetic": lambda a, b: (2 - a) * b / (a + b) - 1 / b + (-a),
    "powers": lambda a, b: a**3 * b**-1.5 + a**b + 2**a + np.sqrt(a * b) + np.square(a - b),
    "logs": lambda a, b: np.log(a + b) * np.log1p(a * b) + np.logaddexp(a, 2 * b),
    "exps": lambda a, b: np.exp(a * b / 4) + np.expm1(a - b) * np.reciprocal(b),
    "logistic": lambda a, b: special.expit(a - b) + special.log_expit(a * b),
    "normal": lambda a, b: special.ndtr(a - b) + special.log_ndtr(-a * b),
    "gamma": lambda a, b: special.gammaln(3 * a * b) + special.betaln(a, b),
}


def series(function, x):
    jet = function(Jet.variable(x, 0, 4))
    return np.array([jet.derivative(*[0] * k) for k in range(5)])


def slope(function, step):
    return (8 * (function(step) - function(-step)) - function(2 * step) + function(-2 * step)) / (
        12 * step
    )


@pytest.mark.parametrize("name", FUNCTIONS)
@settings(derandomize=True, max_examples=5, deadline=None)
@given(st.floats(0.5, 3), st.floats(0.5, 3))
def test_each_partial_is_the_slope_of_the_one_below(name, a, b):
    def expand(index=0, step=0.0):
        point = np.array([a, b]) + step * np.eye(2)[index]
        return FUNCTIONS[name](*(Jet.variable(v, i, 4) for i, v in enumerate(point)))

    jet = expand()
    assert_allclose(jet.derivative(), FUNCTIONS[name](a, b), atol=1e-12)
    for degree in range(1, 5):
        for last, *rest in combinations_with_replacement(range(2), degree):
            expected = slope(lambda h, i=last, rest=rest: expand(i, h).derivative(*rest), 1e-4)
            assert_allclose(jet.derivative(*rest, last), expected, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (softplus, lambda x: np.logaddexp(0, x)),
        (special.log_ndtr, special.log_ndtr),
        (log_gompertz, lambda x: np.log(-np.expm1(-np.exp(x)))),
    ],
)
def test_series_hold_in_the_tails_and_where_their_branches_meet(function, reference):
    x = np.r_[np.linspace(-40, 40, 161), np.log(0.05), np.log(750)]
    exact = series(function, x)
    assert_allclose(exact[0], reference(x), rtol=1e-13, atol=1e-15)
    assert_allclose(function(x), exact[0], rtol=1e-15)
    slopes = slope(lambda h: series(function, x + h), 1e-3)
    assert_allclose(exact[1:], slopes[:-1], rtol=1e-6, atol=1e-7)


def test_tiny_derivatives_keep_their_digits():
    tiny = np.exp(-40)
    assert_allclose(series(softplus, -40.0), tiny, rtol=1e-14)
    assert_allclose(series(softplus, 40.0)[2:], [tiny, -tiny, tiny], rtol=1e-14)
    assert_allclose(series(log_gompertz, -40.0)[2:], -tiny / 2, rtol=1e-14)
    # log Φ(−t) = −t²/2 − log t − 1/t² + ...
    assert_allclose(series(special.log_ndtr, -1e4)[3:], [2e-12, 6e-16], rtol=1e-6)
    assert_allclose(series(stirling, 40.0), tiny / 12 * (-1.0) ** np.arange(5), rtol=1e-14)


def test_log_gamma_has_the_polygammas_as_derivatives():
    x = np.r_[np.geomspace(0.01, 1e12, 60), 11.999, 12.0]
    ours = series(special.gammaln, x)
    assert_allclose(ours[0], special.gammaln(x), rtol=1e-13, atol=1e-13)
    assert_allclose(ours[1:], special.polygamma(np.arange(4)[:, None], x), rtol=1e-11)


def test_a_square_is_exact_at_zero_and_zeros_have_the_shape_of_the_value():
    expected = np.outer([0, 0, 2, 0, 0], np.ones(3))
    assert_allclose(series(lambda x: x**2, np.zeros(3)), expected)


def test_augmented_assignment_leaves_the_original_alone():
    original = total = Jet.variable(np.ones(2), 0, 1)
    total *= 3
    assert_allclose([original.derivative(0), total.derivative(0)], [[1, 1], [3, 3]])


def test_a_function_without_a_rule_is_refused_by_name():
    with pytest.raises(GAMError, match=r"'tanh'.*'log1p'"):
        np.tanh(Jet.variable(1.0, 0, 2))
