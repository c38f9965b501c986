import pickle
from dataclasses import replace

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gampymc as gm
from gampymc.data.expression import x
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula.parsing.parser import parse
from gampymc.formula.predictor import TermRequest
from gampymc.formula.specification import Specification

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "y": RNG.normal(size=120),
        "a": RNG.uniform(size=120),
        "b": RNG.uniform(1, 2, size=120),
        "g": np.tile(["u", "v", "w"], 40),
        "h": np.repeat(["p", "q"], 60),
        "diet": np.tile([1, 2, 3, 4], 30),
    }
)


def build(formula, data=FRAME):
    spec = Specification.from_formula(formula)
    table = spec.observe(data).table
    asked = spec.resolve(table)
    return {name: [each.build(table) for each in asked[name]] for name in asked}, table


def labels(formula):
    return [term.label for terms in build(formula)[0].values() for term in terms]


def design(terms, table):
    return np.hstack([term.basis.rows(table).dense() for term in terms])


@pytest.mark.parametrize(
    "right",
    ["g*h", "0 + g + h", "g:h", "0 + g:h", "a:g", "a*g", "g/a", "g + g:h:a", "C(diet) * np.log(b)"],
)
def test_parametric_columns_are_those_of_formulaic(right):
    terms, table = build(f"y ~ {right}")
    ours, theirs = design(terms["mu"], table), formulaic.model_matrix(right, FRAME).to_numpy()
    assert np.linalg.matrix_rank(ours) == ours.shape[1]
    assert_allclose(sorted(ours.T.tolist()), sorted(theirs.T.tolist()))


def test_labels_are_unique_and_name_their_parameter():
    found = labels(["y ~ s(a) + s(a, k=5)", "sigma ~ s(a)"])
    assert found == ["Intercept", "s(a)", "s(a)_2", "sigma_Intercept", "sigma_s(a)"]


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("s(a, by=g)", ["Intercept", "g"]),
        ("s(a, by=g) + s(b, by=g)", ["Intercept", "g"]),
        ("C(g) + s(a, by=g)", ["Intercept", "C(g)"]),
        ("0 + g:h + s(a, by=g)", ["g:h"]),
        ("b:g + s(a, by=g)", ["Intercept", "g", "b:g"]),
        ("re(g) + s(a, by=g)", ["Intercept"]),
        ("re(g, b) + s(a, by=g)", ["Intercept", "g"]),
        ("s(a, by=C(diet))", ["Intercept", "C(diet)"]),
        ("s(a, by=I(diet))", ["Intercept"]),
        ("0 + s(a, by=g)", ["g"]),
        ("re(h:g) + s(a, by=g:h)", ["Intercept"]),
        ("re(g:h) + s(a, by=g)", ["Intercept", "g"]),
        ("s(diet, k=3) + s(a, by=C(diet))", ["Intercept", "C(diet)"]),
    ],
)
def test_a_by_factor_smooth_gets_its_group_means_once(right, expected):
    terms = build(f"y ~ {right}")[0]["mu"]
    assert [term.label for term in terms if term.kind == "parametric"] == expected


@pytest.mark.parametrize("dtype", [int, float, "Int64"])
def test_an_integer_by_is_ambiguous(dtype):
    with pytest.raises(GAMError, match=r"ambiguous.*by=C\(diet\).*by=I\(diet\)"):
        build("y ~ s(a, by=diet)", FRAME.astype({"diet": dtype}))


@pytest.mark.parametrize("count", [2, 11])
def test_an_integer_by_with_few_or_many_values_is_a_number(count):
    terms = build("y ~ s(a, by=z, k=6)", FRAME.assign(z=np.arange(120) % count))[0]["mu"]
    assert [term.basis.size for term in terms] == [1, 6]


@pytest.mark.parametrize("right", ["t", "s(t)", "g:t", "s(a, by=t)", "log(t)"])
def test_numbers_read_as_text_never_become_a_factor(right):
    text = FRAME["b"].astype(str).mask(FRAME.index == 17, "n/a")
    with pytest.raises(GAMError, match=r"'t'.*'n/a' in row 17"):
        build(f"y ~ {right}", FRAME.assign(t=text))


@pytest.mark.parametrize(("right", "size"), [("C(t)", 3), ("re(t)", 4), ("re(t:h)", 8)])
def test_unless_a_factor_is_asked_for(right, size):
    terms = build(f"y ~ {right}", FRAME.assign(t=FRAME["diet"].astype(str)))[0]["mu"]
    assert terms[-1].basis.size == size


def test_a_date_is_one_column():
    days = pd.date_range("2020", periods=120).date
    assert build("y ~ day", FRAME.assign(day=days))[0]["mu"][-1].basis.size == 1


def test_new_data_in_another_order_give_the_same_rows():
    formula = "y ~ g*b + s(a, by=h) + re(diet)"
    terms, table = build(formula)
    new = FRAME.iloc[[8, 5, 2], :0:-1].astype({"diet": float})
    new["g"] = pd.Categorical(new["g"], ["z", "w"])
    new.loc[5, "a"] = np.nan
    fresh, complete = Specification.from_formula(formula).read(new, table)
    assert_array_equal(complete, [True, False, True])
    assert_allclose(design(terms["mu"], fresh), design(terms["mu"], table)[[8, 2]])


def test_an_exposure_is_needed_at_prediction_but_trials_only_on_request():
    spec = Specification.from_formula("p(y, diet) ~ a + offset(log(b))")
    seen = spec.observe(FRAME)
    assert_array_equal(seen.trials, FRAME["diet"])
    assert list(spec.read({"a": 1, "b": 1}, seen.table)[0].columns) == ["a", "b"]
    assert spec.read({"diet": 400}, seen.table, [spec.trials])[0].numbers(spec.trials) == [400]
    with pytest.raises(GAMError, match="Unknown column 'b'"):
        spec.read({"a": 1}, seen.table)


def test_unnamed_terms_are_numbered_by_position_and_read_arrays():
    slope = gm.Scalar() * x[:, 0]
    spec = Specification.from_formula(slope + gm.Scalar(name="level") + slope * x[:, 1])
    table = spec.observe(FRAME[["a", "b"]].to_numpy(), FRAME["y"]).table
    assert [term.label for term in spec.resolve(table)["mu"]] == ["term_0", "level", "term_2"]


def test_a_term_of_the_algebra_can_stand_among_those_of_a_string():
    written, table = parse("y ~ s(a, by=g)")[1], Table.read(FRAME)
    (own,) = gm.Polynomial([2, 3], name="own")(x["b"]).terms
    mixed = replace(written, requests=(*written.requests, TermRequest.of(own)))
    terms = [spec.build(table) for spec in mixed.resolve(table)]
    assert [term.label for term in terms] == ["Intercept", "g", "s(a, by=g)", "own"]
    assert_allclose(design(terms[-1:], table), FRAME[["b"]].to_numpy() ** [2, 3])


def test_a_specification_is_rebuilt_from_its_formula_and_pickles():
    spec = Specification.from_formula(["log(b) ~ s(a, by=g) + offset(a) + (a||h)", "sigma ~ g"])
    table = spec.observe(FRAME).table
    for again in (Specification.from_formula(spec.formula), pickle.loads(pickle.dumps(spec))):
        assert again.resolve(table) == spec.resolve(table)
    assert spec.response_name == "log(b)"


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (None, "must be a string"),
        ([], "must be a string"),
        (["y ~ a", 3], "must be a string"),
        (["y ~ a", "log(sigma) ~ a"], "names a parameter"),
        (["y ~ a", "sigma ~ a", "sigma ~ b"], "two formulas for 'sigma'"),
        ("y ~ s(dite)", "Did you mean 'diet'"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(GAMError, match=message):
        build(formula)
