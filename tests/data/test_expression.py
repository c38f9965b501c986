import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from gampymc.data.expression import ArrayMapper, x
from gampymc.errors import GAMError

MATRIX = np.random.default_rng(0).uniform(1, 2, (5, 3))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x,
        lambda x: (-x)[:, 0],
        lambda x: x * 2,
        lambda x: np.float64(2) / x[:, -1] - 1,
        lambda x: 2 ** x[:, 1] % 1.5 + x[..., 0] // 0.3,
        lambda x: np.log(x)[:, 1:],
        lambda x: x[:, [2, 0]][:, 1],
        lambda x: (x * x[:, :1])[:, 2],
        lambda x: (x * np.array([1, 2, 3]))[:, 1],
        lambda x: (x @ np.array([1, -1, 2])) ** 2,
        lambda x: x[:, 0][:, None] * x,
        lambda x: np.maximum(x[:, 0], 1.5) * ((x[:, 1] > 1.2) & ~(x[:, 2] >= 1.8)),
        lambda x: expit(abs(1 - x[:, 0])),
    ],
)
def test_an_expression_gives_what_numpy_gives(function):
    assert_allclose(function(x)(MATRIX), function(MATRIX), rtol=1e-15)


@pytest.mark.parametrize(
    ("mapper", "text"),
    [
        (np.log(x["Ozone"]), "log(Ozone)"),
        (x[:, 0], "x[:, 0]"),
        (x[:, 1:], "x[:, 1:]"),
        ((x["a"] + 1) * x["b"] ** 2, "(a + 1) * b**2"),
        (x - (x - 0.5), "x - (x - 0.5)"),
        ((-x) ** 2, "(-x)**2"),
    ],
)
def test_printing(mapper, text):
    assert str(mapper) == text


TREES = st.recursive(
    st.sampled_from([x[:, 0], x[:, 1], x[:, 2]]),
    lambda trees: (
        st.builds(np.negative, trees)
        | st.builds(
            lambda op, a, b: op(a, b),
            st.sampled_from([np.add, np.subtract, np.multiply]),
            trees,
            trees | st.integers(-3, 3),
        )
        | st.builds(lambda a: a**2, trees)
    ),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None)
@given(TREES)
def test_the_printed_form_is_python_with_the_same_value(tree):
    assert_allclose(eval(str(tree), {"x": MATRIX}), tree(MATRIX), rtol=1e-12)


def test_composition_substitutes_the_input():
    assert (x**2).compose(np.log(x["a"])) == np.log(x["a"]) ** 2
    assert x["a"].compose(-x) == -x["a"]
    assert_array_equal(x[:, 1].compose(x[:, 1:])(MATRIX), MATRIX[:, 2])
    frame = pd.DataFrame(MATRIX, columns=list("abc"))
    assert_array_equal(x["c"].compose(x[["b", "c"]])(frame), MATRIX[:, 2])


def test_columns_are_listed_once_in_order():
    assert (x["b"] * np.sin(x["a"]) + x["b"]).columns == ("b", "a")


def test_a_tree_is_a_value():
    mapper = np.exp(x[:, :2])[:, 0] + 1
    assert {pickle.loads(pickle.dumps(mapper))} == {mapper}
    assert mapper != mapper + 1


def test_a_function_of_the_input():
    assert_allclose(ArrayMapper(lambda t: t.sum(axis=1))(MATRIX), MATRIX.sum(axis=1))
    assert_allclose(x[:, 0].lift(np.round)(MATRIX), MATRIX[:, 0].round())
    with pytest.raises(GAMError, match="each of 5 rows"):
        x.lift(np.sum)(MATRIX)


@pytest.mark.parametrize(
    "make",
    [
        lambda: x[0],
        lambda: x[1:],
        lambda: x[0, 1],
        lambda: x[:, 0.5],
        lambda: np.add.accumulate(x),
        lambda: ArrayMapper("load"),
        lambda: x[:, 3](MATRIX),
    ],
)
def test_what_is_not_a_function_of_one_row_is_refused(make):
    with pytest.raises(GAMError):
        make()
