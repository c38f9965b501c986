import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gampymc.data.expression import x
from gampymc.data.observations import Outcome, observe
from gampymc.errors import GAMError, GAMWarning

pytestmark = pytest.mark.filterwarnings("error")

INPUTS, Y = [x["a"]], Outcome("y", x["y"])
DATA = {"a": [1.0, 2.0, 3.0], "y": [4.0, 5.0, 6.0], "w": [1.0, 0.0, 2.0]}


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame])
def test_missing_rows_go_with_one_warning(container):
    data = {"a": [None, 1.0, None, 3.0, 4.0], "y": [None, 1.0, 2.0, None, 4.0], "no": [None] * 5}
    with pytest.warns(GAMWarning, match="3 of 5 rows.*2 in 'a', 2 in 'y'") as caught:
        seen = observe(container(data), INPUTS, Y, None, None)
    assert len(caught) == 1
    assert (seen.dropped, seen.n_dropped, seen.weighted) == ({"a": 2, "y": 2}, 3, False)
    for values in (seen.rows, seen.response, seen.table.numbers(x["a"])):
        assert_array_equal(values, [1, 4])


def test_a_row_of_zero_weight_may_hold_anything():
    seen = observe(DATA | {"a": [1, np.inf, 3], "y": [4, None, 6]}, INPUTS, Y, None, "w")
    assert_array_equal(seen.rows, [0, 2])
    assert_array_equal(seen.weights, [1, 2])
    assert (seen.n_dropped, seen.weighted) == (0, True)


@pytest.mark.parametrize(
    "y",
    [
        "y",
        [4, 5, 6],
        np.array([[4], [5], [6]]),
        [[4], [5], [6]],
        pd.Series([4, 5, 6], index=[2, 1, 0]),
        pd.DataFrame({"y": [4, 5, 6]}),
        pl.Series([4, 5, 6]),
    ],
)
def test_the_response_and_the_weights_match_by_position(y):
    frame = pd.DataFrame(DATA)
    seen = observe(frame, INPUTS, None, y, y)
    assert_array_equal(seen.response, [4, 5, 6])
    assert_array_equal(seen.weights, [4, 5, 6])
    pd.testing.assert_frame_equal(frame, pd.DataFrame(DATA))


def test_y_stands_for_the_response_column():
    seen = observe({"a": [1, 2]}, INPUTS, Outcome("log(z)", np.log(x["z"])), np.exp([3, 4]), None)
    assert_allclose(seen.response, [3, 4])


def test_a_model_with_no_inputs_has_the_rows_of_its_response():
    assert len(observe({"other": [1], "y": [1, 2]}, [], Y, None, None).table) == 2


def test_binary_responses():
    labels = ["ill", "well", "ill"]
    named = observe(DATA | {"y": labels}, INPUTS, Outcome("y", x["y"], event="ill"), None, None)
    assert_array_equal(named.response, [1, 0, 1])
    declared = observe(DATA, INPUTS, None, pd.Categorical(["ill"] * 3, ["well", "ill"]), None)
    assert_array_equal(declared.response.codes, [1, 1, 1])
    assert observe(DATA, INPUTS, None, labels, None).labels.kind == "text"
    with pytest.raises(GAMError, match="Did you mean 'ill'"):
        observe(DATA, INPUTS, Outcome("y", x["y"], event="Ill"), labels, None)


@pytest.mark.parametrize(
    ("change", "y", "weights", "message"),
    [
        ({}, None, None, "no response"),
        ({}, [1, 2], None, "2 values.*3 rows"),
        ({}, np.ones((3, 2)), None, r"shape \(3, 2\)"),
        ({}, "a", None, "both the response and an input"),
        ({}, "yy", None, "Did you mean 'y'"),
        ({}, [1, 2, -np.inf], None, "'y' is -inf in row 2"),
        ({}, ["1", "2", "n/a"], None, "'n/a' in row 2"),
        ({}, "y", [1, 1], "weights has 2 values"),
        ({}, "y", [0, 0, 0], "Every weight is zero"),
        ({}, "y", ["a", "b", "c"], "'weights' is text"),
        ({"w": [0, 1, -2]}, "y", "w", "'w' is -2 in row 2.*negative"),
        ({"a": [None] * 3}, "y", None, "No rows.*3 in 'a'"),
        ({"a": [], "y": []}, "y", None, "no rows"),
        ({"a": ["u v", "u  v", "v"]}, "y", None, "'a'.*'u  v' and 'u v'"),
    ],
)
def test_refusals(change, y, weights, message):
    with pytest.raises(GAMError, match=message):
        observe(DATA | change, INPUTS, None, y, weights)
