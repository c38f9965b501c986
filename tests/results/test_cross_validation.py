"""Held-out scores, against closed forms and against fits to the other rows."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import logsumexp

import gampymc as gm

pytestmark = pytest.mark.filterwarnings("ignore::gampymc.GAMWarning")


def conditional(y, covariance, training):
    """The log density of each element of a centred normal vector, given the `training` ones."""
    cross = covariance[np.ix_(~training, training)]
    gain = np.linalg.solve(covariance[np.ix_(training, training)], cross.T).T
    variance = covariance.diagonal()[~training] - np.sum(gain * cross, axis=1)
    return stats.norm.logpdf(y[~training], gain @ y[training], np.sqrt(variance))


@pytest.mark.parametrize("scheme", [{}, {"groups": "site"}, {"time": "x"}])
def test_scores_are_those_of_the_joint_normal(lab, scheme):
    data = lab.data.sample(frac=1, random_state=0)
    priors = {"Intercept": pm.Normal.dist(0, 2), "re(site)": 1.0, "sigma": 0.8}
    fit = lab.new("grouped ~ re(site)", data, priors=priors, weights="w")
    found = fit.cross_validate(data, 3, weights="w", **scheme)
    site, fold = data.site.to_numpy(), np.full(len(data), -1)
    if "groups" in scheme:
        fold = found.elpd_i["fold"].sel(groups=site).to_numpy()
    else:
        fold[found.elpd_i["row"]] = found.elpd_i["fold"]
    covariance = 4 + np.equal.outer(site, site) + np.diag(0.64 / data.w)
    expected = np.empty(len(data))
    for k in range(3):
        training = fold < k if "time" in scheme else fold != k
        own = conditional(data.grouped.to_numpy(), covariance, training)
        expected[fold == k] = own[fold[~training] == k]
    expected = (
        pd.Series(expected).groupby(site).sum() if "groups" in scheme else expected[fold >= 0]
    )
    error = np.abs(found.elpd_i.to_numpy() - expected).sum() / (fold >= 0).sum()
    assert error < 2 / np.sqrt(4000)
    if "time" in scheme:
        assert (np.diff(fold[np.argsort(data.x.to_numpy())]) >= 0).all()
    assert found.n_data_points == (150 if "time" in scheme else 12 if scheme else 200)


def test_compare_takes_groups_as_the_independent_units(lab):
    fits = {term: lab.new(f"grouped ~ {term}", lab.data, draws=100) for term in ("x", "re(site)")}
    results = {term: fit.cross_validate(lab.data, 3, "site") for term, fit in fits.items()}
    gaps = results["x"].elpd_i - results["re(site)"].elpd_i
    assert sorted(gaps["groups"].to_numpy()) == sorted(set(lab.data.site))
    table = az.compare(results, round_to="none")
    assert table["dse"].max() == pytest.approx(np.sqrt(12 * gaps.var().item()))


def test_totals_that_overflow_arvizs_stacking_are_named(lab):
    data = lab.data.assign(y=1e6 * lab.data.y)
    with pytest.warns(gm.GAMWarning, match="BB-pseudo-BMA"):
        lab.new("y ~ x", data, draws=50).cross_validate(data, 2, "g")


@pytest.mark.parametrize(
    ("right", "others"),
    [("x * h", "ab"), ("s(x, by=h, k=4)", "ab"), ("x + h", "a"), ("s(x, by=h, k=4)", "a")],
)
def test_a_level_that_a_refit_lacks_is_an_average_of_the_others(lab, right, others):
    data = lab.data.assign(h=np.resize(list(others), 200), fold=np.arange(200) // 2 % 2)
    data = data.assign(y=data.x + (data.h == "b") + lab.data.y / 3)
    data.loc[(data.fold == 1) & (data.index % 5 == 0), "h"] = "rare"
    found = lab.new(f"y ~ {right}", data).cross_validate(data, 1, time=data.fold + data.x / 2)
    early, late = data[data.fold == 0], data[data.fold == 1]
    alone = right.replace(" + h", "").replace(" by=h,", "") if others == "a" else right
    fit, densities = lab.new(f"y ~ {alone}", early), []
    for level in others:
        rows = late.replace({"h": {"rare": level}})
        mean, sigma = (fit.predict_draws(rows, kind).to_numpy() for kind in ("mean", "sigma"))
        densities.append(stats.norm.pdf(late.y, mean, sigma).mean((0, 1)))
    assert np.abs(found.elpd_i - np.log(np.mean(densities, axis=0))).mean() < 2 / np.sqrt(4000)


def test_random_folds_score_a_level_of_one_row(lab):
    data = lab.data.assign(h=["rare"] + ["usual"] * 199)
    priors = {"h": pm.Normal.dist(0, 1)}
    found = lab.new("y ~ x + h", data, priors=priors, draws=100).cross_validate(data, 2)
    plain = lab.new("y ~ x", data, draws=100).cross_validate(data, 2)
    np.testing.assert_array_equal(found.elpd_i["fold"], plain.elpd_i["fold"])
    assert found.elpd_i.item(0) == pytest.approx(plain.elpd_i.item(0), abs=0.2)


def test_nothing_is_learned_from_later_rows(lab):
    wild = lab.data.assign(
        y=lab.data.y.where(lab.data.index < 134, 1e3),
        x=lab.data.x.where(lab.data.index < 134, 50 * lab.data.x),
    )
    quick = {"inference": "plugin"}
    model = gm.GAM("y ~ s(z) + scale(x)", priors={"scale(x)": pm.Normal.dist(0, 0.1)})
    first, second = (
        model.fit(data, draws=100, **quick).cross_validate(data, 2, time="x", **quick).elpd_i
        for data in (lab.data, wild)
    )
    np.testing.assert_array_equal(first[first.fold == 0], second[second.fold == 0])


def test_stated_priors_reach_the_refits(lab):
    priors = {
        "re(site, 1 + z)_corr": pm.LKJCorr.dist(n=2, eta=50),
        "re(site, 1 + z)": [0.5, 0.1],
        "s(x)": 0.01,
        "sigma": pm.LogNormal.dist(0, 0.01),
    }
    formula = "grouped ~ s(x, k=5) + (1 + z|site)"
    data = lab.data.assign(late=lab.data.index % 2 + lab.data.x / 2)
    found = lab.new(formula, data, priors=priors).cross_validate(data, 1, time="late")
    early, late = lab.new(formula, data[::2], priors=priors), data[1::2]
    mean, sigma = (early.predict_draws(late, kind).to_numpy() for kind in ("mean", "sigma"))
    expected = logsumexp(stats.norm.logpdf(late.grouped, mean, sigma), (0, 1)) - np.log(4000)
    assert np.abs(found.elpd_i - expected).mean() < 0.5 / np.sqrt(1000)


def test_compare_takes_the_results_and_rows_may_be_missing(lab):
    data = lab.data.assign(y=lab.data.y.where(lab.data.index != 3))
    fits = {term: lab.new(f"y ~ {term}", data, draws=100) for term in ("x", "s(x)")}
    results = {term: fit.cross_validate(data, 3) for term, fit in fits.items()}
    assert az.compare(results).index[0] == "s(x)"
    np.testing.assert_array_equal(*(each.elpd_i["fold"] for each in results.values()))
    assert 3 not in results["x"].elpd_i["row"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "2 or more"),
        ({"folds": 13, "groups": "site"}, "only 12"),
        ({"groups": "site", "time": "x"}, "not both"),
        ({"time": "site"}, "numbers or dates"),
        ({"groups": [1, 2]}, "2 values"),
    ],
)
def test_refusals(lab, options, message):
    with pytest.raises(gm.GAMError, match=message):
        lab.fit("groups").cross_validate(lab.data, **options)


def test_a_fold_that_cannot_be_fitted_is_named(lab):
    data = lab.data.assign(y=np.where(lab.data.x > 0.9, "case", "well"))
    fit = lab.new("y['case'] ~ z", data, family="bernoulli", inference="plugin")
    with pytest.raises(gm.GAMError, match="fold 1 of 2"):
        fit.cross_validate(data, 2, time="x")
