"""Exposures, zero weights, separation, and responses with no noise or no variation."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import gampymc as gm
from tests.acceptance.agreement import assert_agree, moments

X = np.linspace(0, 1, 200)
INVERSE_LINKS = {"t": lambda eta: eta, "gamma": np.exp, "beta": expit}


def fit(y, family, formula="y ~ s(x)"):
    return gm.GAM(formula, family).fit({"x": X, "y": y}, progressbar=False)


def test_an_exposure_scales_the_mean():
    data = {"y": [2, 6, 12], "t": [2.5, 7.5, 15]}
    rates = gm.GAM("y ~ offset(log(t))", "poisson").fit(data)
    one, two = rates.predict({"t": [1, 2]})
    # Under a flat prior on its log, the rate is Gamma(20, 25).
    assert one == pytest.approx(0.8, abs=0.02)
    assert rates.predict_interval({"t": [1]})["sd"].item() == pytest.approx(20**0.5 / 25, rel=0.1)
    assert two == pytest.approx(2 * one)
    with pytest.raises(gm.GAMError, match="'t'"):
        rates.predict({"time": [1]})


def test_rows_of_weight_zero_change_nothing():
    base = pd.DataFrame({"x": X, "y": np.random.default_rng(0).normal(np.sin(2 * np.pi * X), 0.2)})
    padded = pd.concat([base.assign(w=1), base.assign(x=3 * X, y=50, w=0)])
    model = gm.GAM("y ~ s(x)")
    plain, weighted = model.fit(base), model.fit(padded, weights="w")
    assert model.laplace(padded, weights="w").rho_hat == pytest.approx(model.laplace(base).rho_hat)
    assert_agree(*(moments(each.predict_draws(base)) for each in (weighted, plain)), "the curve")
    assert_agree(*(moments(each.idata.posterior["sigma"]) for each in (weighted, plain)), "sigma")
    assert weighted.loo().elpd == pytest.approx(plain.loo().elpd, abs=0.5)


def test_a_new_binomial_row_has_the_spread_of_its_trials():
    data = {"x": X, "k": np.random.default_rng(0).binomial(400, 0.5, len(X)), "n": 400}
    counts = gm.GAM("p(k, n) ~ s(x)", "binomial").fit(data, progressbar=False)
    band = counts.predict_interval({"x": [0.5], "n": [400]}, "observation", 0.95)
    assert band[["lower", "upper"]].values[0] == pytest.approx([180, 220], abs=3)


def test_separation_ends_with_finite_draws_on_the_right_side():
    separated = fit(X > 0.5, "bernoulli")
    assert np.isfinite(separated.predict_draws(kind="link")).all()
    low, high = separated.predict({"x": [0.1, 0.9]})
    assert low < 0.1 and high > 0.9


@pytest.mark.parametrize(("family", "value"), [("bernoulli", 0), ("bernoulli", 1), ("poisson", 1)])
def test_a_discrete_response_may_never_vary(family, value):
    model = gm.GAM("y ~ s(x)", family)
    assert model.laplace({"x": X, "y": value}).predict() == pytest.approx(value, abs=0.02)


def test_counts_with_no_overdispersion_are_not_escalated_for_their_alpha():
    steady = fit(np.ones(len(X)), "negativebinomial")
    assert steady.inference == ("nuts" if steady.certificate.tier == "escalate" else "importance")
    assert np.quantile(steady.idata.posterior["alpha"], 0.05) > 20


@pytest.mark.parametrize("slope", [1, 0])
@pytest.mark.parametrize("family", INVERSE_LINKS)
def test_an_exact_fit_leaves_the_dispersion_proper(family, slope):
    y = INVERSE_LINKS[family](1 + slope * X)
    exact = fit(y, family)
    assert exact.inference != "joint_nuts"
    mean, variance = exact.predict_variance()
    assert mean == pytest.approx(y, rel=1e-6)
    assert (variance > 0).all() and (variance < 1e-10).all()


def test_an_exact_fit_leaves_a_modelled_sigma_proper():
    exact = fit(1 + X, "gaussian", ["y ~ s(x)", "sigma ~ s(x)"])
    mean, variance = exact.predict_variance()
    assert mean == pytest.approx(1 + X, rel=1e-6)
    assert (variance > 0).all() and (variance < 1e-10).all()


@pytest.mark.parametrize("family", INVERSE_LINKS)
def test_tiny_noise_is_measured(family):
    mean = INVERSE_LINKS[family](1 + X)
    y = INVERSE_LINKS[family](1 + X + np.random.default_rng(0).normal(0, 1e-5, len(X)))
    _, variance = fit(y, family).predict_variance()
    assert variance.mean() == pytest.approx(np.mean((y - mean) ** 2), rel=0.2)


@pytest.mark.parametrize(
    ("formula", "family", "column", "value", "rule"),
    [
        ("y ~ x", "poisson", "y", -1, "whole|negative|0 or more"),
        ("y ~ x", "negativebinomial", "y", 1.5, "whole"),
        ("p(y, n) ~ x", "binomial", "y", 9, "trials"),
        ("share ~ x", "beta", "share", 0, "between 0 and 1"),
        ("share ~ x", "beta", "share", 1, "between 0 and 1"),
        ("y ~ x", "gaussian", "w", -2, "negative|0 or more"),
    ],
)
def test_an_impossible_value_is_refused_by_column_row_and_rule(
    formula, family, column, value, rule
):
    data = pd.DataFrame({"x": X[:9], "y": 2.0, "n": 5, "share": 0.3, "w": 1.0})
    data.loc[7, column] = value
    with pytest.raises(gm.GAMError, match=rule) as refusal:
        gm.GAM(formula, family).fit(data, weights="w")
    assert repr(column) in str(refusal.value) and "row 7" in str(refusal.value)
