"""The tests of the residuals: what they find and leave alone, and where their advice leads."""

import re
from itertools import islice
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import expit

from gampymc.families import Family
from gampymc.families.counts import Poisson
from tests.studies.misfit import (
    RIGHT,
    WRONG,
    advice_chain,
    failures,
    false_alarms,
    fitted,
    over,
    red,
    simulate,
    wrong,
)

DATA = Path(__file__).parents[2] / "examples/data"
BOSTON = Path(__file__).parents[1] / "acceptance/mgcv/boston.csv"
WARNINGS = {
    "overdispersed counts": "overdispersed.*family='negativebinomial'",
    "overdispersed trials": r"overdispersed.*p\(y, m\) ~ s\(x\) \+ re\(row_number\)",
    "outlying count": "row 17 is an outlier",
    "outlying value": "row 17 is an outlier.*family='t'",
    "repeated values": "repeated: 67%",
    "repeated counts": "repeated: 67%",
    "repeated events": "repeated: 67%",
    "clusters": r"clustered.*y ~ s\(x\) \+ re\(x\)",
    "red noise": "autocorrelated.* along t",
    "shuffled red noise": "autocorrelated.* along t",
}


def real(name):
    return pd.read_csv(DATA / f"{name}.csv").dropna()


def test_right_models_seldom_raise_an_alarm():
    alarms = [false_alarms(name, n, seed) for name in RIGHT for n in (30, 300) for seed in range(3)]
    assert sum(map(bool, alarms)) <= stats.binom.ppf(0.99, len(alarms), 0.01)


@pytest.mark.parametrize("name", WRONG)
def test_each_misfit_is_found_and_warns_once_if_the_bands_are_too_narrow(name):
    fit, said = fitted(*wrong(name, 900, 0))
    assert WRONG[name][0] in failures(fit)
    assert not fit.check().ok
    if name in WARNINGS:
        (message,) = said
        assert re.search(WARNINGS[name], message)
        assert message in fit.check().problems
    elif name != "tails":  # The farthest row of a heavy tail may pull the curve.
        assert not said


@pytest.mark.parametrize(
    ("name", "inflation"),
    [("repeated values", 3), ("clusters", 1 + 4 * 0.5), ("red noise", (1 + 0.6) / (1 - 0.6))],
)
def test_the_stated_factor_is_the_root_of_the_design_effect(name, inflation):
    (message,) = fitted(*wrong(name, 6000, 0))[1]
    factor = float(re.search(r"factor of ([\d.]+\d)", message)[1])
    assert factor == pytest.approx(np.sqrt(inflation), abs=0.2)


def test_the_table_agrees_with_textbook_statistics():
    rng = np.random.default_rng(0)
    y = over(rng, np.full(4000, 5.0), 4)
    table = fitted("y ~ 1", "poisson", {"y": y})[0].check().residuals
    assert table["value"]["dispersion"] == pytest.approx(y.var(ddof=1) / y.mean(), rel=0.03)
    assert table["expected"]["zeros"] == pytest.approx(np.exp(-y.mean()), rel=0.03)
    y = rng.logistic(size=200)
    table = fitted("y ~ 1", "gaussian", {"y": y})[0].check().residuals
    assert table["value"]["tails"] == pytest.approx(stats.kurtosis(y, fisher=False), rel=0.02)
    expected = stats.kurtosistest(y, alternative="greater").pvalue
    assert table["p"]["tails"] == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize(
    "model",
    [
        *(wrong(name, 900, 1) for name in WRONG),
        wrong("red noise", 100, 1),
        (*simulate(RIGHT["gaussian"], 300, 0), {"priors": {"sigma": 0.2}}),
        ("Ozone ~ s(Solar.R) + s(Temp)", "poisson", real("airquality")),
        ("Ozone ~ s(Temp) + s(Wind)", "gaussian", real("airquality")),
        ("log(weight) ~ s(Time) + re(Chick)", "gaussian", real("chickweight").query("Chick < 9")),
        ("medv ~ s(lstat) + s(rm)", "gaussian", pd.read_csv(BOSTON)),
        ("DriversKilled ~ s(kms) + law", "poisson", real("seatbelts")[:96]),
    ],
    ids=lambda model: f"{model[0]}, {model[1]}, {len(model[2])}",
)
def test_following_the_advice_never_brings_it_again(model):
    said = list(islice(advice_chain(model), 5))
    remedies = [
        re.sub(r"\d+", "", message.rsplit("so. ", 1)[-1].split(". ")[-1]) for message in said
    ]
    assert 0 < len(said) < 5
    assert len(set(remedies)) == len(remedies)


@pytest.mark.parametrize("name", ["gaussian", "binary", "tied counts", "rounded"])
@pytest.mark.parametrize("first", [[], ["arm"], ["dose", "arm"]])
def test_rows_sorted_by_the_response_are_no_fault(name, first):
    formula, family, data = simulate(RIGHT[name], 500, 0)
    formula += "".join(f" + {column}" for column in first if column not in formula)
    assert not failures(fitted(formula, family, data.sort_values([*first, "y"]))[0])


@pytest.mark.parametrize(
    ("name", "family"), [("tied counts", "poisson"), ("tied binary", "binomial")]
)
def test_a_frequency_table_is_no_fault(name, family):
    formula, _, data = simulate(RIGHT[name], 5000, 0)
    table = data.value_counts(["dose", "arm", "y"]).sort_index().reset_index()
    assert not failures(fitted(formula, family, table, weights="count")[0])


def test_a_series_is_seen_within_the_levels_of_a_smooth():
    rng, t = np.random.default_rng(0), np.tile(np.arange(300) / 300, 3)
    data = pd.DataFrame({"t": t + rng.random(900) / 300, "g": np.repeat(list("abc"), 300)})
    data = data.assign(y=t + red(rng, 900, 0.6)).sample(frac=1, random_state=0)
    (message,) = fitted("y ~ s(t, by=g)", "gaussian", data)[1]
    assert "along t within g" in message


def test_an_outlier_that_the_curve_chases_is_named():
    rng = np.random.default_rng(0)
    x = np.r_[rng.random(99), 1.0]
    y = np.r_[rng.poisson(20, 99), 200]
    fit, (message,) = fitted("y ~ s(x)", "poisson", {"x": x, "y": y})
    assert fit.predict()[99] > 40
    assert "row 99 is an outlier" in message


@pytest.mark.parametrize(("k", "frequency"), [(10, 30 * np.pi), (4, 12)])
def test_a_small_k_is_not_taken_for_autocorrelation(k, frequency):
    x = np.linspace(0, 1, 1000)
    y = np.sin(frequency * x) + np.random.default_rng(0).normal(0, 0.3, 1000)
    fit, (message,) = fitted(f"y ~ s(x, k={k})", "gaussian", {"x": x, "y": y})
    assert "too small" in message
    assert not any("correlat" in problem for problem in fit.check().problems)


def test_correlation_that_leaves_the_bands_alone_gives_no_warning():
    rng = np.random.default_rng(0)
    x = rng.random(2000)
    fit, said = fitted("y ~ s(x)", "gaussian", {"x": x, "y": np.sin(9 * x) + red(rng, 2000, 0.4)})
    assert failures(fit) == ["autocorrelation"]
    assert not said


def test_a_family_of_the_users_own_is_tested_if_it_has_a_cdf():
    class Own(Poisson):
        name = "own"

    class Bare(Own):
        cdf = Family.cdf

    formula, _, data = wrong("overdispersed counts", 300, 0)
    assert "times the own model's" in fitted(formula, Own, data)[1][0]
    assert not fitted(formula, Bare, data)[1]


def test_binary_groups_with_one_outcome_are_no_fault():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(20), 30)
    data = {"g": g, "y": rng.binomial(1, expit(3 * rng.normal(size=20))[g])}
    assert not failures(fitted("y ~ C(g)", "bernoulli", data)[0])


@pytest.mark.parametrize("parts", [None, 7])
@pytest.mark.parametrize(
    "name", ["overdispersed counts", "repeated values", "clusters", "shuffled red noise", None]
)
def test_many_rows_are_tested_on_a_sample(name, parts):
    n = 30_000
    formula, family, data = wrong(name, n, 0) if name else simulate(RIGHT["by"], n, 0)
    data = data.reset_index(drop=True)
    with dask.config.set(scheduler="synchronous"):
        said = fitted(formula, family, dd.from_pandas(data, parts) if parts else data)[1]
    assert len(said) == bool(name)
    assert not name or re.search(WARNINGS[name].replace("67", r"6\d"), said[0])


@pytest.mark.parametrize("parts", [None, 7])
def test_an_outlier_among_many_rows_has_its_position_in_the_whole(parts):
    formula, family, data = simulate(RIGHT["weighted poisson"], 30_000, 0)
    data.loc[23_456, "y"] = 2000
    with dask.config.set(scheduler="synchronous"):
        (message,) = fitted(formula, family, dd.from_pandas(data, parts) if parts else data)[1]
    assert "row 23456 is an outlier" in message


def test_the_check_reports_a_prior_that_conflicts_with_the_data():
    _, family, data = simulate(RIGHT["gaussian"], 200, 0)
    priors = {"t": pm.Normal.dist(5, 0.1)}
    check = fitted("y ~ s(x) + t", family, data, priors=priors)[0].check()
    assert check.priors["p_value"]["t"] < 1e-6
    assert any("conflicts with the data" in problem for problem in check.problems)


def test_a_wave_along_one_axis_of_a_surface_asks_for_a_curve():
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 400))
    data = pd.DataFrame({"a": a, "b": b, "y": rng.normal(b + 0.3 * np.sin(60 * a), 0.3)})
    (message,) = islice(advice_chain(("y ~ s(a, b)", "gaussian", data)), 3)
    assert "y ~ s(a, b) + s(a)" in message


def short_series(rng, count=1):
    x = np.tile(np.arange(100) / 100, count)
    noise = np.concatenate([red(rng, 100, 0.8) for _ in range(count)])
    g = np.repeat(list("abcdef")[:count], 100)
    return pd.DataFrame({"x": x, "g": g, "y": np.sin(6 * x) + 0.5 * noise})


def test_a_short_series_warns_though_the_curve_has_absorbed_most_of_its_noise():
    series = [short_series(np.random.default_rng(seed)) for seed in range(20)]
    said = [" ".join(fitted("y ~ s(x, k=20)", "gaussian", data)[1]) for data in series]
    assert sum("too narrow" in each for each in said) >= stats.binom.ppf(0.01, 20, 0.8)
    data = short_series(np.random.default_rng(0), 6)
    (message,) = fitted("y ~ s(x, by=g, k=20)", "gaussian", data)[1]
    assert re.search("autocorrelated.*too narrow", message)


@pytest.mark.parametrize("name", ["gaussian", "binary", "sparse counts", "weighted poisson"])
@pytest.mark.parametrize("sites", [3, 20, 150])
@pytest.mark.parametrize("ascending", [True, False])
def test_rows_sorted_within_a_column_that_the_model_lacks_are_no_fault(name, sites, ascending):
    formula, family, data = simulate(RIGHT[name], 600, 0)
    data["site"] = np.random.default_rng(0).integers(sites, size=600)
    data = data.sort_values(["site", "y"], ascending=ascending)
    assert not failures(fitted(formula, family, data)[0])


@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_long_stretches_of_a_discrete_series_are_not_taken_for_sorting(family):
    rng = np.random.default_rng(0)
    x, noise = rng.random(600), red(rng, 600, 0.9)
    y = noise + x > 0.5 if family == "bernoulli" else rng.poisson(np.exp(x + 0.5 * noise))
    assert "autocorrelation" in failures(fitted("y ~ s(x)", family, {"x": x, "y": y})[0])


@pytest.mark.parametrize(
    ("model", "advised"),
    [
        (wrong("unequal variance", 600, 0), '["y ~ s(x)", "sigma ~ s(x)"]'),
        (("accel ~ s(times)", "gaussian", real("mcycle")), '"sigma ~ s(times)"]'),
        ((["y ~ s(x)", "sigma ~ t"], *wrong("unequal variance", 600, 1)[1:]), "~ t + s(x)"),
        ((["y ~ s(x)", "~ t"], *wrong("unequal variance", 600, 1)[1:]), '"sigma ~ t + s(x)"]'),
    ],
)
def test_unequal_variance_asks_for_a_formula_for_the_dispersion(model, advised):
    fit, said = fitted(*model)
    problems = " ".join(fit.check().problems)
    assert "unequal variance" in problems
    assert advised in problems
    assert "family='t'" not in problems
    assert not said


@pytest.mark.parametrize("height", [3, -10])
def test_neighbours_that_are_far_out_together_may_be_an_event(height):
    formula, family, data = simulate(RIGHT["gaussian"], 500, 0)
    peak = data.x.sort_values().index[200:204]
    data.loc[peak, "y"] += height
    problems = " ".join(fitted(formula, family, data)[0].check().problems)
    listed = ", ".join(f"row {row}" for row in peak)
    assert re.search(f"neighbours along x: .*{listed}.*real event", problems)
    assert "family='t'" not in problems
