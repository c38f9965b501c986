"""What must not change a fit or a prediction, for every basis and family."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gampymc as gm
from gampymc.errors import GAMWarning
from tests.robustness.samples import BASES, FAMILIES, assert_same, base, sample

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=3)
families, seeds = st.sampled_from(FAMILIES), st.integers(0, 1000)
factors = st.integers(-9, 9).map(lambda power: 1.7 * 10.0**power)
every_basis = pytest.mark.parametrize("terms", BASES)


def model(terms, family="gaussian", unit=1.0):
    return gm.GAM("y ~ " + terms.format(unit=unit, short=unit / 3), family)


@every_basis
@seeded
@given(family=families, seed=seeds, order=st.permutations(range(5)))
def test_the_order_of_rows_and_columns(terms, family, seed, order):
    data = sample(family, seed)
    shuffled = data.sample(frac=1, random_state=seed).iloc[:, order]
    ours, theirs = (model(terms, family).laplace(each) for each in (shuffled, data))
    assert_same(ours.predict(data), theirs.predict())
    assert_same(ours.covariance, theirs.covariance, 1e-5)


@every_basis
@seeded
@given(family=families, seed=seeds, factor=factors, shift=st.sampled_from([1e6, -3.0]))
def test_the_origin_and_units_of_covariates(terms, family, seed, factor, shift):
    data = sample(family, seed)
    moved = data.assign(x=(data.x + shift) * factor, z=data.z * factor)
    ours, theirs = model(terms, family, factor).laplace(moved), model(terms, family).laplace(data)
    assert_same(ours.predict(), theirs.predict())


@every_basis
@seeded
@given(family=st.sampled_from(["gaussian", "t", "gamma"]), seed=seeds, factor=factors)
def test_the_origin_and_units_of_the_response(terms, family, seed, factor):
    data, shift = sample(family, seed), {"gaussian": 1e9, "t": 1e6, "gamma": 0}[family]
    ours = model(terms, family).laplace(data.assign(y=(data.y + shift) * factor))
    theirs = model(terms, family).laplace(data)
    assert_same(ours.predict() / factor - shift, theirs.predict())


@pytest.mark.parametrize(("index", "terms"), list(enumerate(BASES)))
def test_a_prediction_ignores_other_rows_and_survives_a_file(index, terms, tmp_path):
    family = FAMILIES[index % len(FAMILIES)]
    data = sample(family)
    with warnings.catch_warnings(action="ignore", category=GAMWarning):  # accuracy is not at issue
        fit = model(terms, family).fit(data, inference="plugin", draws=250)
    fit.save(tmp_path / "fit.nc")
    # What a process adds beyond its data is drawn for all rows jointly, with Monte Carlo error.
    new = data.head(12) if "gp" in terms else data.head(12).assign(x=np.linspace(-0.3, 1.3, 12))
    whole, means = fit.predict_interval(new), fit.predict(new)
    pd.testing.assert_frame_equal(gm.load(tmp_path / "fit.nc").predict_interval(new), whole)

    @seeded
    @given(st.lists(st.integers(0, 11), min_size=1, max_size=5))
    def check(rows):
        assert_same(fit.predict(new.iloc[rows]), means[rows], 1e-9)
        assert_same(fit.predict_interval(new.iloc[rows]).values, whole.values[rows], 1e-9)

    check()


@pytest.mark.parametrize(("index", "terms"), list(enumerate(BASES)))
def test_incomplete_rows_are_as_good_as_absent(index, terms):
    family = FAMILIES[-index % len(FAMILIES)]
    data = sample(family)
    holed = data.assign(x=data.x.mask(data.index.isin([3, 50])), y=data.y.mask(data.index == 7))
    with pytest.warns(GAMWarning, match="3 of 120 rows.*2 in 'x', 1 in 'y'") as caught:
        ours = model(terms, family).laplace(holed)
    assert len(caught) == 1
    assert_same(ours.predict(), model(terms, family).laplace(holed.dropna()).predict())


@every_basis
@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("x", np.inf, r"'x'.*row 9"),
        ("y", -np.inf, r"'y'.*row 9"),
        ("x", "n/a", r"'x'.*'n/a' in row 9"),
        ("x", "0,5", r"'x'.*'0,5' in row 9"),
        ("y", "n/a", r"'y'.*'n/a' in row 9"),
    ],
)
def test_one_bad_cell_is_named(terms, column, value, message):
    data = sample().astype({column: type(value)})
    data.loc[9, column] = value
    with pytest.raises(gm.GAMError, match=message):
        model(terms).laplace(data)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_dtype_the_index_and_the_library_of_a_frame(family):
    plain = sample(family).eval("x = (x * 64) // 1\n z = z > 0.5").astype({"y": "float32"})
    plain = plain.astype({"x": float, "z": float, "y": float, "h": float})
    gam = gm.GAM("y ~ s(x, by=z) + s(x) + g + re(h)", family)
    expected = gam.laplace(plain).predict()
    for frame in (
        plain.astype({"x": "int8", "z": bool, "y": "float32", "h": "uint8", "g": "category"}),
        plain.astype({"x": "Int64", "z": "boolean", "y": "Float64", "h": "Int32", "g": "string"}),
        plain.astype(object).set_axis(np.arange(120)[::-1] // 2),
    ):
        before = frame.copy(deep=True)
        assert_same(gam.laplace(frame).predict(frame), expected)
        pd.testing.assert_frame_equal(frame, before)
    assert_same(gam.laplace(pl.DataFrame(plain.to_dict("list"))).predict(), expected)


@pytest.mark.parametrize("name", ["flow rate (m/s)", "lambda", "draw", "sigma", "température"])
def test_the_name_of_a_column(name, tmp_path):
    data = base().assign(z=np.arange(200) % 7)
    expected = gm.GAM("y ~ z + s(x)").fit(data).predict()
    for renamed, terms in (("x", f"z + s(`{name}`)"), ("z", f"`{name}` + s(x)")):
        frame = data.rename(columns={renamed: name})
        fit = gm.GAM(f"y ~ {terms}").fit(frame)
        assert name in str(fit.summary())
        assert name in [ax.get_xlabel() for ax in fit.plot().axes]
        fit.save(tmp_path / "fit.nc")
        assert_same(gm.load(tmp_path / "fit.nc").predict(frame), expected)
