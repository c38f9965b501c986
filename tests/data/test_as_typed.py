"""Tables as people keep them give the fit of the clean table, or a message that names the cause."""

import datetime as dt
import pickle
import unicodedata
import warnings
from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gampymc as gm
from gampymc import x
from gampymc.data.column import Column, read_column
from gampymc.data.prediction import read_like
from gampymc.data.table import Table

pytestmark = pytest.mark.filterwarnings("error::gampymc.GAMWarning")

N = 120
QUICK = {"inference": "plugin", "draws": 200, "progressbar": False}
ZONE = "America/New_York"
HOURS = pd.Series(pd.date_range("2021-01-01", periods=N, freq="h"))
AMOUNTS = pd.Series(5000 * np.random.default_rng(1).random(N))


def small(**columns):
    rng = np.random.default_rng(0)
    at = rng.random(N)
    return pd.DataFrame({"x": at, "y": np.sin(6 * at) + rng.normal(0, 0.2, N), **columns})


@pytest.fixture(params=["memory", "dask"])
def held(request):
    return (lambda frame: frame) if request.param == "memory" else lambda f: dd.from_pandas(f, 3)


def computed(values):
    return np.asarray(values.compute() if hasattr(values, "dask") else values)


def test_nothing_is_kept_of_rows_and_columns_that_were_not_used(held, tmp_path):
    names = ["WITHDRAWN", "FILTERED", "INCOMPLETE", *np.resize(["c", "a", "b"], N - 3)]
    data = small(UNUSED=0, name=names, kind=pd.Categorical(names), w=1.0)
    data.index = ["INDEXED", *map(str, range(N - 1))]
    data.loc["INDEXED", ["w", "x"]] = 0, 1234.5678
    data.loc["1", "y"] = np.nan
    data, model = held(data[data.name != "FILTERED"]), gm.GAM("y ~ x + re(name) + re(kind, x)")
    with pytest.warns(gm.GAMWarning):
        fit, step = model.fit(data, weights="w", **QUICK), model.laplace(data, weights="w")
    fit.save(tmp_path / "fit.nc")
    stored = (tmp_path / "fit.nc").read_bytes() + pickle.dumps(fit)
    stored += pickle.dumps(step.solution.problem.observations)
    secrets = [b"WITHDRAWN", b"FILTERED", b"INCOMPLETE", b"UNUSED", b"INDEXED"]
    assert not [each for each in [*secrets, np.float64(1234.5678).tobytes()] if each in stored]


def test_positions_still_count_the_unused_columns():
    data = small(UNUSED=0)[["UNUSED", "x", "y"]]
    step = gm.GAM(gm.Scalar() + gm.Scalar() * x[:, 1]).laplace(data, "y")
    expected = np.polyval(np.polyfit(data.x, data.y, 1), data.x)
    for new in (data, data[["x"]], data.to_numpy()):
        assert_allclose(step.predict(new), expected, atol=1e-4)


@pytest.mark.parametrize("zoned_at_fitting", [True, False])
def test_zoned_and_naive_times_do_not_mix(held, zoned_at_fitting):
    old, new = (HOURS.dt.tz_localize(ZONE), HOURS)[:: 1 if zoned_at_fitting else -1]
    step = gm.GAM("y ~ t").laplace(held(small(t=old)))
    for data in (held(small(t=new)), pl.from_pandas(small(t=new)), {"t": new.tolist()}):
        with pytest.raises(gm.GAMError, match=f"'t' has times with a time zone .{ZONE}"):
            computed(step.predict(data))


def test_the_same_instants_in_any_zone_are_the_same():
    zoned = HOURS.dt.tz_localize("UTC").dt.tz_convert(ZONE)
    days = 18628 + np.arange(N) / 24
    for old, new in [
        (zoned, zoned.dt.tz_convert("Asia/Tokyo")),
        (HOURS, zoned.dt.tz_convert("UTC")),
    ]:
        for a, b in [(old, new), (new, old)]:
            table, _ = read_like({"t": b}, Table.read({"t": a}), [x["t"]])
            assert_allclose(table.numbers(x["t"]), days, rtol=1e-14)


def test_zoned_times_in_results_read_back_and_survive_saving(tmp_path):
    fit = gm.GAM("y ~ x + t").fit(small(t=HOURS.dt.tz_localize(ZONE)), progressbar=False)
    fit.save(tmp_path / "fit.nc")
    fit = gm.load(tmp_path / "fit.nc")
    assert fit.effect("t")["t"][0] == pd.Timestamp("2021-01-01", tz=ZONE)
    for over in ("t", "x"):
        grid = fit.predict_grid(over)
        assert_allclose(fit.predict(grid), grid["mean"])
    with pytest.raises(gm.GAMError, match="time zone"):
        fit.predict(small(t=HOURS))


def test_a_date_in_a_formula_is_in_the_zone_of_its_column():
    later = gm.ArrayMapper("greater_equal", (x["t"], "2021-01-02"))
    assert_array_equal(later({"t": HOURS.dt.tz_localize(ZONE)}), np.arange(N) >= 24)
    with pytest.raises(gm.GAMError, match="time zone"):
        gm.ArrayMapper("less", (x["t"], "2021-01-02T00:00+02:00"))({"t": HOURS})


def test_one_column_does_not_mix_zoned_and_naive_times():
    with pytest.raises(gm.GAMError, match="time zone"):
        Table.read({"t": [dt.datetime(2021, 1, 1), pd.Timestamp("2021-01-01", tz=ZONE)]})


@pytest.mark.parametrize("formula", ["y ~ v", "y ~ x:v", "y ~ s(x, by=v)"])
@pytest.mark.parametrize("form", ["{:.1f} kg", "USD {:.0f}", "({:.0f})"])
def test_text_with_a_level_a_row_is_refused(held, formula, form):
    with pytest.raises(gm.GAMError, match=r"'v' is text.*a level a row"):
        gm.GAM(formula).laplace(held(small(v=AMOUNTS.map(form.format))))


@pytest.mark.parametrize(
    "form", ["%d%b%Y", "%a %d %b %Y", "%d/%m/%y", "%b-%y", "%Y-%m", "%d.%m.%Y", "%j:%M"]
)
def test_dates_as_text_are_refused_even_when_they_repeat(form):
    days = pd.date_range("2021-01-01", periods=4, freq="MS" if "j" not in form else "D")
    with pytest.raises(gm.GAMError, match="to_datetime"):
        Table.read({"v": days.strftime(form).repeat(30)}).is_factor(x["v"])


@pytest.mark.parametrize(
    "labels",
    ["5mg 10mg", "30m 60m", "2020Q1 2020Q2", "0-9 10-19 20+", "T1 T2", "1st 2nd", "1:1 1:2"],
)
def test_labels_with_digits_are_factors(labels):
    assert Table.read({"v": labels.split() * 30}).is_factor(x["v"])


@pytest.mark.parametrize(
    "form",
    [
        "{} kg",
        "{}kg",
        "-{},5 °C",
        "{} m2",
        "1\u202f{}0 kg",
        "~{}",
        "USD {}",
        "USD{}",
        "EUR 1.{}0",
        "-CHF {}.-",
        "₹{}",
        "R$ {},50",
        "Rs. {}",
        "(US$ {})",
    ],
)
def test_amounts_as_text_are_refused_even_when_they_repeat(held, form):
    data = small(v=[form.format(i) for i in np.random.default_rng(0).integers(50, 100, N)])
    with pytest.raises(gm.GAMError, match="'v' holds amounts as text"):
        gm.GAM("y ~ v").laplace(held(data))
    assert gm.GAM("y ~ re(v)")._specification.resolve(Table.read(data))


@pytest.mark.parametrize(
    "form",
    [
        "S{0}",
        "plot {0}",
        "{0}-{1}",
        "{0}{2}",
        "20{0}Q{3}",
        "site {0}",
        "{2}{0}",
        "E{0}.{3}",
        "#{0}",
        "CAD0{0}",
        "PEN {0}",
    ],
)
def test_many_numbered_labels_are_a_factor(form):
    labels = [form.format(i, i + 4, "ABC"[i % 3], 1 + i % 4) for i in range(40, 80)]
    assert Table.read({"v": labels * 3}).is_factor(x["v"])


def test_what_may_have_about_a_level_a_row():
    ids = [f"id{i}" for i in range(N)]
    data = small(id=ids, declared=pd.Categorical(ids), pair=sorted(ids[:61] * 2)[1:-1])
    for terms in ("re(id)", "s(id, x, bs='re')", "C(id)", "declared", "pair"):
        assert gm.GAM(f"y ~ {terms}")._specification.resolve(Table.read(data))


@pytest.mark.parametrize("dtype", ["str", "category"])
def test_spaces_and_the_encoding_of_accents_make_no_difference(held, dtype):
    clean = small(région=np.resize(["né", "ouest", "est"], N), ill=np.resize(["no", "yes"], N))
    typed = clean.copy()
    typed.loc[::2, "région"] = " " + typed["région"][::2].str.normalize("NFD") + "\xa0"
    typed.loc[1:9:2, "ill"] = " yes"
    typed = typed.astype({"région": dtype, "ill": dtype})
    typed.columns = [unicodedata.normalize("NFD", f" {name} ") for name in typed]
    for model in (
        gm.GAM("y ~ x + région + x:I(région == 'né')"),
        gm.GAM("ill['yes'] ~ x + re(région)", "bernoulli"),
    ):
        expected, step = model.laplace(clean), model.laplace(held(typed))
        assert_allclose(step.coefficients, expected.coefficients, atol=1e-6)
        for found in (step.predict(clean), expected.predict(held(typed))):
            assert_allclose(computed(found), expected.predict(), atol=1e-6)


def test_a_name_that_matches_exactly_comes_first():
    data = {"a": [1], "a ": [2]}
    assert (x["a"](data), x["a "](data)) == (1, 2)
    with pytest.raises(gm.GAMError, match="several columns"):
        x[" a"](data)


def test_untidy_levels_of_a_saved_fit_keep_their_spelling():
    saved = Column(np.array([0, 2]), "text", (" a", "a", "e\u0301"))  # The second is in no row.
    training = replace(Table.read({"g ": [0, 0]}), columns={"g ": saved})
    table, _ = read_like({"g": ["é", "a", " a"]}, training, [x["g "]])
    assert list(table.factor(x["g "])) == ["e\u0301", " a", " a"]


def test_levels_that_differ_only_in_case_are_named(held):
    model, clean = gm.GAM("y ~ re(g)"), np.resize(["north", "south"], N)
    mixed = small(g=[*clean[:-1], "North"])
    with pytest.warns(gm.GAMWarning, match="'North' and 'north'"):
        model.laplace(held(mixed))
    model.laplace(held(mixed.astype({"g": "category"})))
    step = model.laplace(small(g=clean))
    with pytest.warns(gm.GAMWarning, match="'north' and 'North'"):
        computed(step.predict(held(mixed)))


def test_blank_cells_are_not_silently_a_level(held):
    with pytest.warns(gm.GAMWarning, match="'g' has blank cells"):
        gm.GAM("y ~ g").laplace(held(small(g=np.resize(["a", "b", " "], N))))


def test_a_column_that_differs_only_in_case_is_suggested(held):
    with pytest.raises(gm.GAMError, match="Did you mean 'AGE'"):
        gm.GAM("y ~ age").laplace(held(small(AGE=1.0, wage=1.0)))


@pytest.mark.parametrize(
    "term",
    [
        "s(x, by=g)",
        "s(x, by=g, period=1.05)",
        "s(x, z, by=g, k=20)",
        "te(x, z, by=g, k=(6, 3))",
        "gp(x, by=g, corrlen=0.3)",
        "fs(x, g)",
    ],
)
def test_a_level_with_one_row_has_a_wide_curve(term):
    warnings.simplefilter("ignore", gm.GAMWarning)  # The bases are small, and the method forced.
    data = small(g=["solo", *np.resize(["a", "b"], N - 1)], z=AMOUNTS)
    model = gm.GAM(f"y ~ {term}")
    fit = model.fit(data, **QUICK)
    assert abs(fit.predict(data[:1])[0] - data.y[0]) < 0.2
    solo, usual = (fit.predict_interval(data.assign(g=g))["sd"].median() for g in ("solo", "a"))
    assert 3 * usual < solo < 10 * data.y.std()
    assert_allclose(
        model.laplace(dd.from_pandas(data, 3)).predict(data),
        model.laplace(data).predict(),
        atol=1e-4,
    )


@pytest.mark.parametrize(
    "family", ["t", "poisson", "negativebinomial", "gamma", "beta", "bernoulli", "binomial"]
)
def test_a_level_with_one_row_leaves_the_others_alone(family):
    data, rng = small(g=[*np.resize(["a", "b"], N - 1), "solo"]), np.random.default_rng(2)
    share = 1 / (1 + np.exp(-data.y))
    binary = 1 * (rng.random(N) < share)
    drawn = {"t": data.y, "beta": share, "bernoulli": binary, "binomial": binary}
    data["y"] = drawn.get(family, 1 + rng.poisson(10 * share))
    model = gm.GAM("y ~ s(x, by=g, k=10)", family)
    step, without = model.laplace(data), model.laplace(data[:-1])
    assert_allclose(step.predict(data[:-1]), without.predict(), atol=0.05 * data.y.std())
    assert np.isfinite(step.predict(data.assign(g="solo"))).all()


@pytest.mark.parametrize("failures", ["m - k", "I(-k + m)", "400 - k", "m - k - j + j"])
def test_trials_are_predicted_without_the_successes(held, failures):
    data = small(m=400, j=3, k=np.resize([190, 210], N))
    fit = gm.GAM(f"cbind(k, {failures}) ~ 1", "binomial").fit(held(data), **QUICK)
    band = computed(fit.predict_interval(held(data[["m"]][:3]), "observation", 0.95))
    assert_allclose(band[0, 2:], stats.binom.interval(0.95, 400, 0.5), atol=1.5)


@pytest.mark.parametrize("ordered", [True, False])
def test_arrow_dictionaries_keep_their_order_if_they_have_one(ordered):
    levels = ["low", "mid", "high"]
    array = pa.DictionaryArray.from_arrays([2, None, 0, 1], levels, ordered=ordered)
    table = pa.table({"a": array})
    for data in (table, {"a": array}, table.to_pandas(types_mapper=pd.ArrowDtype)):
        with pytest.warns(gm.GAMWarning, match="1 in 'a'"):
            seen = gm.GAM("y ~ a")._specification.observe(data, np.arange(4))
        factor = seen.table.factor(x["a"])
        assert list(factor) == ["high", "low", "mid"]
        assert list(factor.categories) == (levels if ordered else sorted(levels))


def test_a_frame_from_categorize():
    data = small(g=np.resize(["a", "b"], N))[["g", "y", "x"]]
    frame, model = dd.from_pandas(data, 3).categorize(), gm.GAM("y ~ x + g")
    expected = model.laplace(data).predict()
    assert_allclose(model.laplace(frame).predict(frame).compute(), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pl.Series([1, None, -3], dtype=pl.Int128), [1, np.nan, -3]),
        (pl.Series([1, 2**100], dtype=pl.Int128), [1, 2.0**100]),
        (np.array([12, "NaT"], "timedelta64[M]"), [365.2425, np.nan]),
        (np.array([1], "timedelta64[Y]"), [365.2425]),
        ([np.timedelta64(12, "M"), None, dt.timedelta(1)], [365.2425, np.nan, 1]),
        (np.ma.array([12, 1], "timedelta64[M]", mask=[0, 1]), [365.2425, np.nan]),
        (np.timedelta64(12, "M"), [365.2425]),
    ],
)
def test_wide_integers_and_months(values, expected):
    assert_allclose(read_column("a", values).values, expected)


def test_long_identifiers_are_never_merged():
    with pytest.raises(gm.GAMError, match="cannot tell apart"):
        read_column("a", pl.Series([2**100, 2**100 + 1], dtype=pl.Int128))


def test_amounts_in_several_currencies_are_refused():
    amounts = [f"{('USD', 'EUR', 'GBP')[i % 3]} {i}" for i in range(40, 80)]
    with pytest.raises(gm.GAMError, match="holds amounts as text, such as 'EUR 40'"):
        Table.read({"v": amounts * 3}).is_factor(x["v"])
