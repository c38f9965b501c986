"""Quantiles, parameters, rates, z-scores, averages and slopes, against the draws and SciPy."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import gampymc as gm

NEW = pd.DataFrame({"x": [0.1, 0.45, 0.8], "g": "a", "t": [1.0, 2, 4]}, index=[7, 3, 5])


def flat(draws):
    return draws.to_numpy().reshape(-1, draws.shape[-1])


def assert_band(band, draws):
    expected = [draws.mean(0), draws.std(0), *np.quantile(draws, [0.055, 0.945], axis=0)]
    errors = band[["mean", "sd", "lower", "upper"]].to_numpy() - np.column_stack(expected)
    assert np.abs(errors / draws.std(0)[:, None]).max() < 4 / np.sqrt(len(draws))


def test_quantiles_are_those_of_the_mixture_over_the_draws(lab):
    fit, q = lab.fit("gamma"), [0.03, 0.5, 0.97]
    found = fit.predict_quantiles(NEW, q)
    assert list(found) == q and list(found.index) == [7, 3, 5]
    alpha = fit.idata.posterior["alpha"].to_numpy().reshape(-1, 1)
    mixture = stats.gamma(alpha, scale=flat(fit.predict_draws(NEW)) / alpha)
    for each in q:
        assert mixture.cdf(found[each].to_numpy()).mean(0) == pytest.approx(each, abs=1e-3)


@pytest.mark.parametrize("q", [0, 50, [], "half", [0.5, np.nan]])
def test_other_quantiles_are_refused(lab, q):
    with pytest.raises(gm.GAMError, match="between 0 and 1"):
        lab.fit("base").predict_quantiles(NEW, q)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.floats(0.001, 0.999), st.floats(-0.5, 1.5))
def test_z_scores_invert_quantiles(lab, q, x):
    for name, response in ("scale", "spread"), ("gamma", "positive"):
        at = lab.fit(name).predict_quantiles({"x": [x]}, q)[q]
        z = lab.fit(name).residuals({"x": [x], response: at})["quantile_residual"]
        assert z.item() == pytest.approx(stats.norm.ppf(q), abs=1e-4)


def test_z_scores_of_new_groups_allow_for_their_effects(lab):
    fit, rng, n = lab.fit("groups"), np.random.default_rng(1), 400
    new = pd.DataFrame({"x": rng.random(n), "g": "a", "site": [f"new{i}" for i in range(n)]})
    new["grouped"] = fit.predict_draws(new, "observation")[0].to_numpy()[range(n), range(n)]
    assert fit.residuals(new)["quantile_residual"].std() == pytest.approx(1, abs=4 / np.sqrt(2 * n))


def test_z_scores_of_counts_lie_within_their_step_and_skip_incomplete_rows(lab):
    fit, new = lab.fit("poisson"), NEW.assign(count=[3, np.nan, 0])
    found = fit.residuals(new)
    assert found.loc[3].isna().all()
    mixture = stats.poisson(flat(fit.predict_draws(new)))
    low, high = (mixture.cdf(new["count"].to_numpy() - k).mean(0)[[0, 2]] for k in (1, 0))
    share = stats.norm.cdf(found["quantile_residual"][[7, 5]])
    assert ((low < share) & (share < high)).all()


def test_new_responses_keep_the_event_and_need_the_weights(lab):
    status = pd.Categorical(np.where(lab.data.event, "case", "well"), ["well", "case"])
    fit = lab.new("y ~ x", lab.data.assign(y=status), family="bernoulli", inference="plugin")
    assert fit.residuals(NEW.assign(y=["case", "well", "case"]))["observed"].tolist() == [1, 0, 1]
    with pytest.raises(gm.GAMError, match="level of y: 'ill'"):
        fit.residuals(NEW.assign(y="ill"))
    with pytest.raises(gm.GAMError, match="fitted with weights"):
        lab.fit("weighted").residuals(lab.data)


@pytest.mark.parametrize(
    ("left", "family"),
    [
        ("count", "poisson"),
        ("positive", "weibull"),
        ("event", "bernoulli"),
        ("p(successes, trials)", "binomial"),
    ],
)
def test_weights_that_only_count_rows_are_not_needed_for_new_ones(lab, left, family):
    options = {"family": family, "weights": "w", "inference": "plugin", "draws": 50}
    fit, new = lab.new(f"{left} ~ x", lab.data, **options), lab.data[:9]
    for call in (
        fit.predict_quantiles,
        fit.predict_variance,
        fit.residuals,
        partial(fit.predict_draws, kind="observation"),
        partial(fit.predict_survival, times=[0.5, 2]),
    ):
        np.testing.assert_allclose(call(new), call(new, weights="w"))
    with pytest.raises(gm.GAMError, match="refits need them"):
        fit.cross_validate(lab.data)


def test_any_parameter_is_predicted(lab):
    fit, posterior = lab.fit("scale"), lab.fit("scale").idata.posterior
    intercept, slope = (
        posterior[k].to_numpy().reshape(-1, 1) for k in ("sigma_Intercept", "sigma_x")
    )
    sigma = np.exp(intercept + slope * NEW.x.to_numpy())
    np.testing.assert_allclose(flat(fit.predict_draws(NEW, "sigma")), sigma)
    assert_band(fit.predict_interval(NEW, "sigma"), sigma)
    np.testing.assert_allclose(fit.predict(NEW, kind="sigma"), sigma.mean(0), rtol=1e-3)
    shared = lab.fit("t").idata.posterior["nu"].to_numpy().reshape(-1, 1).repeat(3, 1)
    np.testing.assert_allclose(flat(lab.fit("t").predict_draws(NEW, "nu")), shared)
    assert_band(lab.fit("t").predict_interval(NEW, "nu"), shared)
    with pytest.raises(gm.GAMError, match="'mu', 'sigma'"):
        fit.predict(NEW, "alpha")


@pytest.mark.parametrize("label", ["offset", "offset(log(t))", "offset( np.log(t) )"])
def test_a_rate_needs_no_exposure(lab, label):
    fit = lab.fit("poisson")
    rate = fit.predict(NEW.drop(columns="t"), exclude=label)
    np.testing.assert_allclose(rate * NEW.t, fit.predict(NEW), rtol=1e-6)


@pytest.mark.parametrize("name", ["poisson", "groups", "bernoulli"])
@pytest.mark.parametrize("kind", ["difference", "ratio", "link"])
def test_an_average_contrast_is_taken_draw_by_draw(lab, name, kind):
    fit, a = lab.fit(name), lab.data.assign(x=lab.data.x / 2, site="new")
    b = a.assign(x=a.x / 2 + 0.1, g="b", site="s1")
    needs = "link" if kind == "link" else "mean"
    first, second = (flat(fit.predict_draws(each, needs)).mean(1)[:, None] for each in (a, b))
    found = fit.contrast(a, b, kind, average=True)
    if (name, kind) == ("groups", "ratio"):  # whose tails are heavy
        assert found["upper"].item() == pytest.approx(np.quantile(first / second, 0.945))
    else:
        assert_band(found, first / second if kind == "ratio" else first - second)


@pytest.mark.parametrize("derivative", [0, 1])
def test_an_effect_summarises_its_draws(lab, derivative):
    fit, label = lab.fit("by"), "s(x, by=g)"
    draws, band = (
        fit.effect_draws(label, None, derivative),
        fit.effect(label, derivative=derivative),
    )
    assert_band(band, flat(draws))
    assert draws["g"].to_numpy().tolist() == band["g"].tolist()
    np.testing.assert_array_equal(draws["x"], band["x"])


def test_a_slope_on_the_response_scale_follows_the_chain_rule(lab):
    fit = lab.fit("poisson")
    mean = flat(fit.predict_draws(NEW))
    first, second = (flat(fit.effect_draws("s(x)", NEW, k)) for k in (1, 2))
    for order, expected in enumerate([mean, mean * first, mean * (second + first**2)]):
        draws = flat(fit.effect_draws("s(x)", NEW, order, scale="response"))
        np.testing.assert_allclose(draws, expected, atol=1e-4 * np.abs(expected).max())
        assert_band(fit.effect("s(x)", NEW, derivative=order, scale="response"), expected)


def test_the_response_scale_holds_other_columns_and_leaves_out_their_groups(lab):
    fit = lab.fit("groups")
    expected = fit.predict_grid("x", exclude="re(site)")["mean"]
    np.testing.assert_allclose(fit.effect("s(x)", scale="response")["mean"], expected)
    sigma = lab.fit("scale").effect("sigma_x", NEW, scale="response")["mean"]
    np.testing.assert_allclose(sigma, lab.fit("scale").predict(NEW, "sigma"))


def test_a_simultaneous_band_of_a_probability_stays_in_range(lab):
    fit = lab.fit("bernoulli")
    band = fit.effect("s(x)", scale="response", simultaneous=True)
    draws = flat(fit.effect_draws("s(x)", scale="response"))
    inside = (band["lower"].to_numpy() <= draws) & (draws <= band["upper"].to_numpy())
    assert 0.89 <= inside.all(axis=1).mean() < 0.92
    assert band["lower"].min() > 0 and band["upper"].max() < 1
