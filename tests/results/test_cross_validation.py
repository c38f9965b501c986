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
    fold[found.elpd_i["row"]] = found.elpd_i["fold"]
    covariance = 4 + np.equal.outer(site, site) + np.diag(0.64 / data.w)
    expected = np.empty(len(data))
    for k in range(3):
        training = fold < k if "time" in scheme else fold != k
        own = conditional(data.grouped.to_numpy(), covariance, training)
        expected[fold == k] = own[fold[~training] == k]
    assert np.abs(found.elpd_i - expected[fold >= 0]).mean() < 2 / np.sqrt(4000)
    if "groups" in scheme:
        assert (pd.Series(fold).groupby(site).nunique() == 1).all()
    if "time" in scheme:
        assert (np.diff(fold[np.argsort(data.x.to_numpy())]) >= 0).all()
    assert found.n_data_points == (150 if "time" in scheme else 200)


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
    formula, data = "grouped ~ s(x, k=5) + (1 + z|site)", lab.data.assign(late=lab.data.index % 2)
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
        ({"groups": "g", "folds": 2}, "fold 1 of 2"),
    ],
)
def test_refusals(lab, options, message):
    with pytest.raises(gm.GAMError, match=message):
        lab.fit("groups").cross_validate(lab.data, **options)
