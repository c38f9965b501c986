import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gampymc as gm
from gampymc import x
from gampymc.formula.parsing.constants import read_constants
from gampymc.sklearn import GAMRegressor

FEW = {"inference": "plugin", "draws": 4, "chains": 2}
RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.random((120, 3)), columns=["a", "b", "c"])
DATA["y"] = np.sin(5 * DATA.a) + 2 * DATA.b**3 + DATA.c + RNG.normal(0, 0.1, 120)


def test_an_option_may_name_a_constant_which_later_edits_do_not_reach():
    knots = np.array([0.2, 0.5, 0.8])
    model = gm.GAM("y ~ s(a, knots=K) + s(b, k=n + 1)", constants={"K": knots, "n": np.int64(4)})
    knots[:] = 0
    written = gm.GAM("y ~ s(a, knots=c(0.2, 0.5, 0.8)) + s(b, k=5)").laplace(DATA)
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).laplace(DATA).predict(DATA), written.predict(DATA)
    )


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (pd.Timedelta("36h"), 1.5),
        (np.array([7], "m8[D]").astype("m8[ns]"), (7,)),
        ({1: [2], (2, "b"): {3, 1}}, {1: (2,), (2, "b"): (1, 3)}),
        (pd.Series({"u": ["v"], "v": ["u"]}), {"u": ("v",), "v": ("u",)}),
        (pd.DataFrame({"from": [1, 2], "to": ["u", "v"]}), ((1, "u"), (2, "v"))),
        (np.array([["u", "v"]]), (("u", "v"),)),
        (pd.Series([0.5, 2.0], index=[7, 3]), (0.5, 2.0)),
        (pd.to_datetime(["1970-01-03 12:00"]), (2.5,)),
        (np.array(3), 3),
    ],
)
def test_values_become_plain_data(value, expected):
    (found,) = read_constants({"W": value, "unused": print}, ["y ~ s(a, knots=W)"]).values()
    assert (dict(found) if isinstance(expected, dict) else found) == expected
    hash(found)


def test_a_term_of_the_algebra_stands_beside_smooths_and_offsets(tmp_path):
    constants = {"cubic": gm.Function(lambda t: t**3)(x["b"]), "y": {1: [2], None: ()}}
    fit = gm.GAM("y ~ s(a) + cubic + offset(c)", constants=constants).fit(DATA, **FEW)
    assert fit.labels == ["Intercept", "s(a)", "cubic"]
    plain = gm.GAM("y ~ s(a) + I(b**3) + offset(c)").laplace(DATA)
    mixed = gm.GAM("y ~ s(a) + cubic + offset(c)", constants=constants).laplace(DATA)
    assert_allclose(mixed.predict(DATA), plain.predict(DATA), atol=1e-3)

    fit.save(tmp_path / "fit.nc")
    with pytest.raises(gm.GAMError, match="constants"):
        gm.load(tmp_path / "fit.nc")
    loaded = gm.load(tmp_path / "fit.nc", constants)
    assert_array_equal(loaded.predict(DATA), fit.predict(DATA))
    assert dict(loaded.structure.specification.constants["y"]) == {1: (2,), None: ()}


def test_the_estimators_pass_constants_on():
    named = GAMRegressor("s(a, k=K)", constants={"K": 5}).fit(DATA[["a"]], DATA.y)
    written = GAMRegressor("s(a, k=5)").fit(DATA[["a"]], DATA.y)
    assert_array_equal(named.predict(DATA[["a"]]), written.predict(DATA[["a"]]))


@pytest.mark.parametrize(
    ("formula", "constants", "message"),
    [
        ("y ~ s(a, k=K)", [5], "dict from names"),
        ("y ~ s(a, k=K)", {"K": print}, "not plain data"),
        ("y ~ s(a, k=K)", {"K": "1 + 4"}, "whole number"),
        ("y ~ s(a, k=2*K)", {"K": [1, 2]}, "single number"),
        ("y ~ s(a, k=K)", {"k": 5}, "constants={'K'"),
        ("y ~ s(f)", {"f": gm.Scalar()}, "only be added"),
        ("y ~ f:a", {"f": gm.Scalar()}, "only be added"),
    ],
)
def test_refusals(formula, constants, message):
    with pytest.raises(gm.GAMError, match=message):
        gm.GAM(formula, constants=constants)


@pytest.mark.parametrize(
    "formula", ["y ~ I(a - c0)", "y ~ s(a, by=c0)", "y ~ a + offset(log(c0))", "I(y / c0) ~ a"]
)
def test_a_constant_is_no_column(formula):
    model = gm.GAM(formula, constants={"c0": 3})
    with pytest.raises(gm.GAMError, match="'c0' as a column, but it is only in constants="):
        model.laplace(DATA)
    column = DATA.assign(c0=DATA.c + 1)
    assert_allclose(
        model.laplace(column).predict(column), gm.GAM(formula).laplace(column).predict(column)
    )
