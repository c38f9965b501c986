"""Dates, coded factors, overlapping terms and terms that do not exist."""

import re

import numpy as np
import pandas as pd
import pytest

import gampymc as gm
from tests.acceptance.agreement import example


@pytest.mark.parametrize("term", ["s(day)", "gp(day, corrlen=20)", "s(day, period=100)"])
def test_a_date_means_the_same_in_any_unit_and_zone(term):
    days, number = pd.date_range("2024-01-01", periods=100, unit="ns"), np.arange(100)
    y = np.random.default_rng(0).normal(np.sin(number / 50 * np.pi), 0.2)
    model = gm.GAM(f"y ~ {term}")
    fit = model.fit({"day": days, "y": y})
    expected = fit.predict({"day": days})
    for spelling in (days.as_unit("s"), days.date):
        assert fit.predict({"day": spelling}) == pytest.approx(expected, abs=1e-10)
    utc = days.tz_localize("UTC")
    elsewhere = model.fit({"day": utc, "y": y}).predict({"day": utc.tz_convert("Asia/Tokyo")})
    assert elsewhere == pytest.approx(expected, abs=1e-10)

    in_days = model.laplace({"day": number, "y": y}).predict()
    assert model.laplace({"day": days, "y": y}).predict() == pytest.approx(in_days, abs=1e-6)
    slope = fit.effect(fit.labels[-1], {"day": days[[50]]}, derivative=1)
    assert slope["mean"].item() == pytest.approx(-np.pi / 50, abs=4 * slope["sd"].item())
    assert slope["sd"].item() < 0.02


def test_a_coded_factor_is_refused_until_it_is_declared():
    chicks = example("chickweight")
    with pytest.raises(gm.GAMError, match=r"ambiguous.*by=C\(Diet\)"):
        gm.GAM("weight ~ s(Time, by=Diet)").fit(chicks)
    with pytest.warns(gm.GAMWarning, match=r"autocorrelated.*re\(group\)"):  # Chick is left out.
        fit = gm.GAM("weight ~ s(Time, by=C(Diet))").fit(chicks, progressbar=False)
    assert fit.idata.posterior["s(Time, by=C(Diet))_sd"].shape[-1] == 4
    late = chicks.query("Time == 18").groupby("Diet").weight
    predicted = fit.predict({"Time": 18, "Diet": [1, 2, 3, 4]})
    assert (np.abs(predicted - late.mean()) < late.sem()).all()


@pytest.mark.parametrize(
    ("terms", "rows"),
    [("x + s(x)", 200), ("s(x) + s(w)", 200), ("s(x, k=25) + s(w, k=25)", 30)],
)
def test_overlapping_terms_add_up_to_the_curve(terms, rows):
    x = np.linspace(0, 1, rows)
    truth = np.sin(2 * np.pi * x)
    data = {"x": x, "w": 2 * x + 1, "y": np.random.default_rng(0).normal(truth, 0.2)}
    band = gm.GAM(f"y ~ {terms}").fit(data, progressbar=False).predict_interval()
    alone = gm.GAM("y ~ s(x)").fit(data).predict_interval()
    assert (np.abs(band["mean"] - truth) < 4 * band["sd"]).all()
    assert (np.abs(band["mean"] - alone["mean"]) < 0.5 * alone["sd"]).all()
    assert band["sd"].values == pytest.approx(alone["sd"].values, rel=0.2)


@pytest.mark.parametrize(
    ("term", "named", "offered"),
    [
        ("s(times, bs='mpi')", "'mpi'", "shape='increasing'"),
        ("s(times, bs='pss')", "'pss'", "Did you mean 'ps'"),
        ("s(times, peroid=3)", "'peroid'", "Did you mean 'period'"),
        ("s(tims)", "'tims'", "Did you mean 'times'"),
    ],
)
def test_what_does_not_exist_is_refused_with_the_nearest_choice(term, named, offered):
    with pytest.raises(gm.GAMError, match=f"{re.escape(named)}.*{re.escape(offered)}"):
        gm.GAM(f"accel ~ {term}").fit(example("mcycle"))
