"""Terms summed over 2-D columns: distributed lags and signal regression."""

import pickle
import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import BSpline

import gampymc as gm
from gampymc import x
from gampymc.bases.plain import Columns
from gampymc.bases.spline import Spline
from gampymc.bases.summed import Summed
from gampymc.data.table import Table
from gampymc.sklearn import GAMRegressor
from tests.acceptance.smooths.recipe import lag_data
from tests.acceptance.smooths.stored import assert_agrees
from tests.fields import lag_curve, lagged

DATA = lag_data() | {"z": np.random.default_rng(1).random(400), "g": np.resize(["u", "v"], 400)}
LABEL, LAGS = "s(lag, by=X)", {"lag": np.arange(12), "X": 1, "share": 1}
MODEL = gm.GAM(f"y ~ {LABEL}")
LISTS = {name: DATA[name].tolist() for name in ("X", "lag", "y")}


def rows(data, which):
    return {name: values[which] for name, values in data.items()}


@pytest.fixture(scope="module")
def fit():
    return gm.GAM(f"y ~ {LABEL} + z").fit(DATA)


@given(st.integers(2, 9), st.integers(1, 3000))
@settings(max_examples=10, deadline=None, derandomize=True)
def test_the_rows_are_weighted_sums_of_b_splines(width, count):
    at, by = np.random.default_rng(count).random((2, count, width))
    spline = Spline.clamped(x["at"], np.linspace(0, 1, 5))
    found = Summed((Columns(x["by"]), spline)).rows(Table.read({"at": at, "by": by}, wide=True))
    expected = np.einsum("ij,ijk->ik", by, BSpline(spline.knots, np.eye(spline.size), 3)(at))
    np.testing.assert_allclose(found.dense(), expected, atol=1e-12)


def test_the_lag_curve_and_the_cumulative_effect_are_mgcvs():
    fit, one = MODEL.fit(DATA), rows(DATA, slice(1))
    assert_agrees("curve", fit.effect(LABEL, LAGS))
    total = fit.contrast(one | {"X": np.ones((1, 12))}, one | {"X": np.zeros((1, 12))})
    assert_agrees("cumulative", total)


def test_a_curve_is_centred_as_in_mgcv_if_the_rows_of_by_have_one_total():
    for share in (DATA["share"], DATA["share"].round(4)):
        fit = gm.GAM("mix ~ s(lag, by=share)").fit(DATA | {"share": share})
        assert_agrees("shares", fit.effect("s(lag, by=share)", LAGS))


@pytest.mark.parametrize(("name", "term"), [("sum", "s(X)"), ("surface", "te(X, lag)")])
def test_counts_are_predicted_as_by_mgcv(name, term):
    fit = gm.GAM(f"count ~ {term}", "poisson").fit(DATA)
    assert_agrees(name, fit.predict_interval(rows(DATA, slice(50)), "link"))


@pytest.mark.parametrize("term", ["s(X)", "te(X, lag)", "s(X, lag)"])
def test_no_part_of_an_effect_is_left_to_the_default_prior(term):
    assert gm.GAM(f"count ~ {term}", "poisson").fit(DATA).effect(term)["sd"].max() < 0.3


def test_the_curve_does_not_depend_on_the_exposures_origin_or_unit():
    plain = MODEL.fit(DATA).effect(LABEL, LAGS)
    moved = MODEL.fit(DATA | {"X": 290 + DATA["X"] / 10}).effect(LABEL, LAGS)
    assert (abs(moved["mean"] / 10 - plain["mean"]) < 0.2 * plain["sd"]).all()


@pytest.mark.parametrize("unit", [1e-12, 1e8, 1e12])
@pytest.mark.parametrize("term", [LABEL, "te(share, lag, by=X, k=4)"])
def test_no_function_is_lost_to_the_unit_of_by(term, unit):
    model, scaled = gm.GAM(f"y ~ {term}"), DATA | {"X": DATA["X"] * unit}
    expected = model.laplace(DATA).predict(DATA)
    np.testing.assert_allclose(model.laplace(scaled).predict(scaled), expected, atol=1e-3)


def test_a_basis_grows_for_a_narrow_band_of_a_spectrum():
    rng, at = np.random.default_rng(0), np.linspace(900, 1700, 200)
    spectra, truth = 5 + rng.normal(size=(300, 200)), np.exp(-(((at - 1200) / 10) ** 2))
    data = {"nm": np.tile(at, (300, 1)), "S": spectra, "y": rng.normal(spectra @ truth, 0.5)}
    found = gm.GAM("y ~ s(nm, by=S)").fit(data).effect("s(nm, by=S)", {"nm": at, "S": 1})
    assert abs(found["mean"] - truth).max() < 0.15


def test_a_lag_curve_can_have_a_shape():
    fit = gm.GAM("y ~ s(lag, by=X, shape='concave')").fit(DATA, draws=200)
    assert np.diff(fit.effect_draws(LABEL, LAGS), 2).max() < 1e-3
    assert abs(fit.effect(LABEL, LAGS)["mean"] - lag_curve(LAGS["lag"])).max() < 0.05


@pytest.mark.parametrize(
    "data",
    [
        LISTS,
        pd.DataFrame(LISTS, index=np.arange(400)[::-1]),
        pd.DataFrame({"X": list(DATA["X"]), "lag": list(DATA["lag"]), "y": DATA["y"]}),
        pa.table(LISTS).to_pandas(types_mapper=pd.ArrowDtype),
        pa.table(LISTS),
        pl.DataFrame(LISTS),
        pl.DataFrame({name: DATA[name] for name in LISTS}),
        LISTS | {"X": pd.DataFrame(DATA["X"]).astype("Float64"), "lag": pa.array(LISTS["lag"])},
    ],
    ids=lambda data: type(data).__module__,
)
def test_every_container_gives_the_same_fit(data):
    np.testing.assert_allclose(MODEL.laplace(data).predict(data), MODEL.laplace(DATA).predict(DATA))


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_a_row_that_lacks_an_entry_is_left_out(container):
    data = container(LISTS | {"X": [None, [*LISTS["X"][1][:-1], None], *LISTS["X"][2:]]})
    with pytest.warns(gm.GAMWarning, match="2 in 'X'"):
        found = MODEL.laplace(data).predict(data)
    rest = rows(DATA, slice(2, None))
    np.testing.assert_allclose(found, [np.nan, np.nan, *MODEL.laplace(rest).predict(rest)])


@pytest.mark.parametrize(
    ("formula", "changes", "message"),
    [
        (f"y ~ {LABEL}", {"X": DATA["X"][:, :5]}, "'lag' has 12 entries, 'X' has 5"),
        (f"y ~ {LABEL}", {"X": DATA["X"].T}, "same number of rows"),
        (f"y ~ {LABEL}", {"X": [[1, 2, 3], *LISTS["X"][1:]]}, "row 1 has 12 entries"),
        (f"y ~ {LABEL}", {"X": DATA["X"].astype(str)}, "holds labels"),
        (f"y ~ {LABEL}", {"X": np.where(np.eye(400, 12, -7), np.inf, 1)}, "inf in row 7"),
        (f"y ~ {LABEL}", {"X": np.ones((400, 12))}, "adds the same to every row"),
        (f"y ~ {LABEL}", {"y": DATA["X"]}, "one value a row"),
        ("y ~ s(lag, by=scale(X))", {}, "no factor or scale"),
        ("y ~ s(lag)", {}, "adds the same to every row"),
        ("y ~ s(z, by=X)", {}, "one shape"),
        ("y ~ s(X, by=g)", {}, "no factor.*give each level a term"),
        ("y ~ s(log(X))", {}, "log.X. is nan in row"),
        *(
            (f"y ~ {term}", {}, "Only splines are summed")
            for term in ("X", "offset(X)", "gp(X)", "re(lag)", "fs(X, g)", "(X|g)", "ar(X)")
        ),
    ],
)
def test_refusals(formula, changes, message):
    with pytest.raises(gm.GAMError, match=message):
        gm.GAM(formula).laplace(DATA | changes)


def test_an_estimator_reads_columns_of_lists():
    frame = pd.DataFrame(LISTS)[["X", "lag"]]
    estimator = GAMRegressor(LABEL).fit(frame, DATA["y"])
    expected = MODEL.laplace(DATA).predict(DATA)
    np.testing.assert_allclose(estimator.predict(frame), expected, atol=0.05)
    with pytest.raises(gm.GAMError, match="'X' is missing"):
        estimator.predict(frame[:1].assign(X=[[np.nan, *range(11)]]))


def test_dask_is_refused():
    with dd.dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_pandas(pd.DataFrame(LISTS), 2)
        with pytest.raises(gm.GAMError, match="2-D, which needs data in memory"):
            MODEL.laplace(frame)
    for lists in LISTS, LISTS | {name: list(DATA[name]) for name in ("X", "lag")}:
        with pytest.raises(gm.GAMError, match=r"holds lists as text.*without Dask"):
            MODEL.laplace(dd.from_pandas(pd.DataFrame(lists), 2))


def test_new_rows_need_as_many_entries(fit):
    with pytest.raises(gm.GAMError, match="had 12 entries a row at fitting, but now has one"):
        fit.predict(LAGS | {"z": 0})
    with pytest.raises(gm.GAMError, match="contrast"):
        fit.effect(LABEL, scale="response")


def test_the_effect_of_whole_rows_is_the_sum_of_their_entries(fit):
    curve = fit.effect(LABEL, LAGS)["mean"].to_numpy()
    np.testing.assert_allclose(fit.effect(LABEL, DATA)["mean"], DATA["X"] @ curve, atol=1e-9)
    line = fit.plot(LABEL).axes[0].lines[0]
    np.testing.assert_allclose(np.interp(LAGS["lag"], *line.get_data()), curve, atol=1e-4)


def test_checks_and_scores(fit):
    assert "No problems" in str(fit.check())
    assert fit.to_idata().constant_data["X"].shape == (400, 12)
    assert fit.predict_grid("z")["mean"].notna().all()
    assert abs(fit.cross_validate(DATA).elpd - fit.loo().elpd) < 10


@pytest.mark.parametrize("with_rows", [True, False])
def test_saving(fit, tmp_path, with_rows):
    fit.save(tmp_path / "fit.nc", data=with_rows)
    loaded = pickle.loads(pickle.dumps(gm.load(tmp_path / "fit.nc")))
    np.testing.assert_allclose(loaded.predict(DATA), fit.predict(DATA))
    pd.testing.assert_frame_equal(loaded.effect(LABEL, LAGS), fit.effect(LABEL, LAGS))


def test_additive_is_linear_in_the_exposure():
    terms, unit = gm.Additive(f"0 + {LABEL}", DATA), {"X": np.eye(12), "lag": DATA["lag"][:12]}
    with pm.Model():
        both = [terms.prior("f"), terms.conditional("curve", unit)]
    total, curve = pm.draw(both, random_seed=0, mode="FAST_COMPILE")
    np.testing.assert_allclose(total, DATA["X"] @ curve, atol=1e-8)


def test_memory_does_not_grow_with_rows_by_lags_by_functions():
    data, model = lagged(2000, 50), gm.GAM("y ~ te(X, lag, k=10)")
    model.laplace(DATA)  # which compiles
    tracemalloc.start()
    model.laplace(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * 50 * 100 * 8 / 3
