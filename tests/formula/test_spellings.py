"""R's spellings, against the same model written out."""

import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import gampymc as gm
from gampymc.sklearn import GAMRegressor

FEW = {"inference": "plugin", "draws": 4, "chains": 2}
RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"a": 2000 + 20 * RNG.random(150), "b": RNG.random(150)})
DATA["g"] = pd.Categorical(RNG.choice(["1", "2", "3"], 150))
DATA["y"] = np.sin(DATA.a / 4) + DATA.b * DATA.g.cat.codes + RNG.normal(0, 0.1, 150)
WRITTEN = DATA.assign(
    za=(DATA.a - DATA.a.mean()) / DATA.a.std(),
    zb=(DATA.b - DATA.b.mean()) / DATA.b.std(),
    ca=DATA.a - DATA.a.mean(),
    second=1.0 * (DATA.g == "2"),
)
WRITTEN["bend"] = WRITTEN.za**2 - np.polyval(np.polyfit(WRITTEN.za, WRITTEN.za**2, 1), WRITTEN.za)


@pytest.mark.parametrize(
    ("spelled", "written"),
    [
        (".", "a + b + g"),
        (". - b", "a + g"),
        (".^2", "(a + b + g)^2"),
        ("s(a) + .", "s(a) + b + g"),
        (". + (b|g)", "a + b + (b|g)"),
        (". + ar(a, by=g)", "b + ar(a, by=g)"),
        (". + re(g, b)", "a + b + re(g, b)"),
        ("s(g, b, bs='fs')", "fs(b, g)"),
        ("s(C(b > 0.5), a, bs='fs')", "fs(a, I(b > 0.5))"),
        ("0 + scale(a)", "0 + za"),
        ("0 + scale(a, scale=F)", "0 + ca"),
        ("s(scale(a), scale(b), k=10)", "s(za, zb, k=10)"),
        ("0 + poly(scale(a), 2, raw=TRUE)", "0 + za + I(za**2)"),
        ("poly(a, 3) * g", "(ca + I(ca**2) + I(ca**3)) * g"),
        ("(0 + poly(a, degree=2) | g)", "(0 + za + bend | g)"),
        ("b:as.numeric(g == 2) + ordered(g)", "b:second + as.factor(g)"),
    ],
)
@pytest.mark.filterwarnings("ignore::gampymc.GAMWarning")
def test_a_spelling_predicts_as_the_model_written_out(spelled, written):
    found = gm.GAM(f"y ~ {spelled}").laplace(DATA).predict(DATA[:5])
    assert_allclose(
        found, gm.GAM(f"y ~ {written}").laplace(WRITTEN).predict(WRITTEN[:5]), atol=1e-3
    )


@pytest.mark.filterwarnings("ignore::gampymc.GAMWarning")
def test_what_the_data_decided_is_saved_and_is_the_same_on_dask(tmp_path):
    data = DATA.assign(w=1.0)
    model = gm.GAM("y ~ . - a + poly(a, 2) + offset(scale(b))")
    fit = model.fit(dd.from_pandas(data, 3), weights="w", **FEW)
    assert fit.labels == ["Intercept", "g", "poly(a, 2)"]
    fit.save(tmp_path / "fit.nc")
    expected = gm.GAM("y ~ g + za + I(za**2) + offset(zb)").laplace(WRITTEN).predict(WRITTEN[:5])
    assert_allclose(gm.load(tmp_path / "fit.nc").predict(DATA[:5]), expected, atol=1e-3)


def test_an_estimator_reads_the_dot():
    X = DATA[["a", "b"]]
    found, expected = (GAMRegressor(f).fit(X, DATA.y).predict(X) for f in ("y ~ .", "a + b"))
    assert_allclose(found, expected)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("scale(y) ~ a", "cannot be standardised"),
        ("y ~ te(a, b) + re(g) + .", "no other"),
        ("y ~ s(a, pc=0)", "far from the values of a"),
        ("y ~ s(log(a), by=g, pc=2010)", "far from the values of log"),
        (["y ~ s(a, id=1)", "~ s(b, id=1)"], "in two formulas"),
        ("y ~ te(a, g, bs=c('cr', 'fs'))", "takes bs='re'"),
        ("y ~ te(a, g)", "a margin with bs='re'"),
        ("y ~ ti(a, C(g))", "a margin with bs='re'"),
        ("y ~ te(a, b, bs='gp')", "only for s"),
        ("y ~ s(b, bs='re')", "b holds fractions"),
        ("y ~ (b|p|g)", "brms"),
        ("y ~ strata(g)", "baseline hazard"),
        ("y ~ s(b, knots=list(b=0.5))", "knots={'b': 0.5}"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(gm.GAMError, match=message):
        gm.GAM(formula).laplace(DATA)


@pytest.mark.filterwarnings("ignore::gampymc.GAMWarning")
def test_an_enum_is_ordered_as_it_is_in_pandas():
    data = pl.from_pandas(DATA.astype({"g": str})).cast({"g": pl.Enum(["3", "1", "2"])})
    model = gm.GAM("y ~ s(b) + s(b, by=g)")
    assert_allclose(model.laplace(data).predict(), model.laplace(data.to_pandas()).predict())
    assert gm.GAM("g ~ b", "cumulative").fit(data, **FEW).categories == ["3", "1", "2"]


def panel(ids):
    """Ten days of each subject."""
    data = pd.MultiIndex.from_product([ids, range(10)], names=["id", "day"]).to_frame(index=False)
    dates = pd.Timestamp("2021-01-05") + pd.to_timedelta(data.day, "D")
    y = data.id % 5 + np.sin(data.day / 3) + np.random.default_rng(0).normal(0, 0.1, len(data))
    return data.assign(y=y, date=dates, half=data.day / 2)


IDS = [308, 309, 310, *range(330, 338), 349, 350, 369]


@pytest.mark.parametrize(
    "data", [panel(range(1, 7)), panel(IDS), panel(IDS).sample(frac=1, random_state=0)]
)
def test_numbered_groups_that_come_first_are_not_smoothed_over_in_silence(data):
    advice = r"no variable is a factor.*Write fs\({0}, id\) for a curve in each id"
    with pytest.warns(gm.GAMWarning) as caught:
        gm.GAM("y ~ s(id, day, bs='fs')").laplace(data)
    assert sum(bool(re.search(advice.format("day"), str(w.message))) for w in caught) == 1
    for name in ("half", "date"):
        with pytest.raises(gm.GAMError, match=advice.format(name)):
            gm.GAM(f"y ~ s(id, {name}, bs='fs')").laplace(data)


@pytest.mark.parametrize(
    "term",
    ["s(day, id, bs='fs')", "s(half, id, bs='fs')", "s(C(id), day, bs='fs')", "fs(day, id)"],
)
@pytest.mark.parametrize("data", [panel(IDS), panel(IDS).sample(frac=1, random_state=0)])
@pytest.mark.filterwarnings("error::gampymc.GAMWarning")
def test_numbered_groups_that_are_plain_to_see_are_taken(term, data):
    found = gm.GAM(f"y ~ {term}").laplace(data).predict(data)
    assert_allclose(found, data.id % 5 + np.sin(data.day / 3), atol=0.2)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize(
    "term",
    [
        "s(date, pc='2021-01-10')",
        "s(date, by=C(id), pc='2021-01-10')",
        "te(date, id, k=3, pc=list(id=2, date='2021-01-10'))",
    ],
)
@pytest.mark.filterwarnings("ignore::gampymc.GAMWarning")
def test_a_smooth_is_zero_at_a_date_in_the_zone_of_its_column(term, zone):
    data = panel(range(1, 5))
    data["date"] = data.date.dt.tz_localize(zone)
    fit = gm.GAM(f"y ~ {term}").fit(data, **FEW)
    found = fit.effect(fit.labels[-1], data.query("id == 2 and day in (5, 9)"))["mean"]
    assert abs(found.iloc[0]) < 1e-9 and abs(found.iloc[1]) > 0.3


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("s(date, pc='10/1/2021')", "write the date as in"),
        ("s(date, pc='2012-01-10')", "pc=2012-01-10, far .* from 2021-01-05 to 2021-01-14"),
        ("s(day, pc='2021-01-10')", "day is no date"),
        ("s(date, knots=c('2021-01-08', '2021-01-10'))", "For dates, write knots=K"),
    ],
)
def test_a_date_that_cannot_serve_is_refused(term, message):
    with pytest.raises(gm.GAMError, match=message):
        gm.GAM(f"y ~ {term}").laplace(panel([1, 2]))
