import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gampymc.data.expression import x
from gampymc.data.prediction import read_like
from gampymc.data.table import Table
from gampymc.errors import GAMError

A = x["a"]
DATES = pd.date_range("2020", periods=2)


def reread(old, new):
    return read_like({"a": new}, Table.read({"a": old}), [A])


def test_missing_rows_are_marked():
    table, complete = reread([1, 2], [5, None, 7])
    assert_array_equal(complete, [True, False, True])
    assert_array_equal(table.numbers(A), [5, 7])


@pytest.mark.parametrize("old", [[1, 2], ["u", "v"], DATES])
@pytest.mark.parametrize("new", [[], [None]])
def test_no_complete_rows(old, new):
    table, complete = reread(old, new)
    assert (len(table), len(table.factor(A)), len(complete)) == (0, 0, len(new))


def test_frames_match_by_the_training_names_even_for_positions():
    training = Table.read(pd.DataFrame({"a": [1], "junk": ["u"], "b": [2]}), [x[:, 2]])
    for new in (pd.DataFrame({"b": [9], "a": [0]}), {"b": 9}, [[0, 0, 9]], [9], 9):
        assert_array_equal(read_like(new, training, [x[:, 2]])[0].numbers(x[:, 2]), [9])
    with pytest.raises(GAMError, match="Unknown column 'b'"):
        read_like(pd.Series([9], name="a"), training, [x[:, 2]])


def test_arrays_keep_the_training_shape():
    assert read_like(np.ones((3, 1)), Table.read([1, 2]), [x])[0].numbers(x).shape == (3,)
    with pytest.raises(GAMError, match=r"shape \(rows, 2\)"):
        read_like(np.ones((3, 3)), Table.read(np.ones((3, 2))), [x])


def test_scalars_are_repeated():
    training = Table.read({"a": [1], "g": ["u"], "day": DATES[:1]})
    table, _ = read_like({"a": [1, 2], "g": "u", "day": DATES[0]}, training, [x])
    assert list(table.factor(x["g"])) == ["u", "u"]
    assert_array_equal(table.numbers(x["day"]), [18262, 18262])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ([1, 2], [2.0]),
        ([1.0, 2.0], pd.Categorical([2])),
        (pd.Categorical([1, 2]), np.float32([2])),
        ([False, True], [1]),
        ([0, 1], [True]),
        (pd.Categorical([False, True]), [1.0]),
        (["u", "v"], pd.Categorical(["v"], ["z", "v"])),
        (pd.Categorical(DATES), [DATES[1].date()]),
    ],
)
def test_levels_match_by_value(old, new):
    levels = Table.read({"a": old}).factor(A).categories
    assert_array_equal(levels.get_indexer(reread(old, new)[0].factor(A).categories), [1])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (DATES, [3.0], "held dates.*now holds numbers"),
        (DATES, ["2020-01-01"], "held dates.*now holds text"),
        ([1, 2], DATES, "held numbers.*now holds dates"),
        ([1, 2], ["1", "2", "n/a"], "'n/a' in row 2"),
        (["1", "2"], [1], "held text.*now holds numbers"),
        (["u", "v w"], ["v  w"], "only in spaces"),
        ([1, 2], [None, np.inf], "inf in row 1"),
    ],
)
def test_a_changed_column_is_refused(old, new, message):
    with pytest.raises(GAMError, match=message):
        reread(old, new)
