import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from threadpoolctl import threadpool_info, threadpool_limits

import gampymc as gm
from gampymc import x
from gampymc.results.draws.ensemble import once

NEW = pd.DataFrame({"x": [0.1, 0.45, 0.8, 1.0, 1.1, 1.3], "g": "b", "t": 2.0, "trials": 400})
KINDS = ["mean", "link", "observation"]


def flat(array):
    return array.to_numpy().reshape(-1, *array.shape[2:])


def light_tailed(fit, draws):
    """The rows at which no draw under a log link is far enough out to be trimmed."""
    return (draws.max(axis=0) < 20 * np.median(draws, axis=0)) | (
        fit.structure.family.link.name != "log"
    )


def observation_law(name, fit, data):
    """SciPy's distribution of an observation, for each draw and row."""
    mu, posterior = flat(fit.predict_draws(data)), fit.idata.posterior

    def own(variable):
        return flat(posterior[variable]).reshape(-1, 1)

    return {
        "base": lambda: stats.norm(mu, own("sigma")),
        "scale": lambda: stats.norm(
            mu, np.exp(own("sigma_Intercept") + own("sigma_x") * data["x"].to_numpy())
        ),
        "t": lambda: stats.t(own("nu"), mu, own("sigma")),
        "poisson": lambda: stats.poisson(mu),
        "negativebinomial": lambda: stats.nbinom(own("alpha"), own("alpha") / (own("alpha") + mu)),
        "gamma": lambda: stats.gamma(own("alpha"), scale=mu / own("alpha")),
        "beta": lambda: stats.beta(own("kappa") * mu, own("kappa") * (1 - mu)),
        "binomial": lambda: stats.binom(400, mu),
        "bernoulli": lambda: stats.bernoulli(mu),
    }[name]()


FAMILIES = "base scale t poisson negativebinomial gamma beta binomial bernoulli".split()  # noqa: SIM905


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("ci_prob", [0.5, 0.95])
def test_observations_follow_the_mixture_over_all_draws(lab, name, ci_prob):
    fit = lab.fit(name)
    law, band = observation_law(name, fit, NEW), fit.predict_interval(NEW, "observation", ci_prob)
    for end, p in ("lower", (1 - ci_prob) / 2), ("upper", (1 + ci_prob) / 2):
        y, error = band[end].to_numpy(), 2 * np.sqrt(p * (1 - p) / 4000)
        before = y - fit.response.discrete
        assert (law.cdf(y).mean(axis=0) >= p - error).all()
        assert (law.cdf(before).mean(axis=0) <= p + error).all()
    means, (mean, variance) = law.mean(), fit.predict_variance(NEW)
    assert (np.abs(mean - means.mean(axis=0)) < 4 * means.std(axis=0) / np.sqrt(2000)).all()
    rows, expected = light_tailed(fit, means), law.var().mean(axis=0) + means.var(axis=0)
    assert rows[:5].all()
    assert variance[rows] == pytest.approx(expected[rows], rel=0.01)
    assert band["sd"].to_numpy() ** 2 == pytest.approx(variance)


@pytest.mark.parametrize("name", FAMILIES)
def test_drawn_observations_follow_the_same_law(lab, name):
    fit = lab.fit(name)
    law, y = observation_law(name, fit, NEW), flat(fit.predict_draws(NEW, "observation"))
    low, high = law.cdf(y - fit.response.discrete), law.cdf(y)
    uniform = low + np.random.default_rng(0).random(y.shape) * (high - low)
    assert stats.kstest(uniform[:, :4].ravel(), "uniform").pvalue > 1e-4


@pytest.mark.parametrize("name", ["base", "process", "poisson", "bernoulli"])
@pytest.mark.parametrize("kind", ["mean", "link"])
def test_bands_are_those_of_the_draws(lab, name, kind):
    fit = lab.fit(name)
    draws, band = flat(fit.predict_draws(NEW, kind)), fit.predict_interval(NEW, kind, 0.9)
    ends = np.quantile(draws, [0.05, 0.95], axis=0).T
    assert band[["lower", "upper"]].to_numpy() == pytest.approx(ends, rel=1e-3, abs=1e-5)
    rows = light_tailed(fit, draws) | (kind == "link")
    assert band["sd"].to_numpy()[rows] == pytest.approx(draws.std(axis=0)[rows], rel=0.04)
    assert (np.abs(band["mean"] - draws.mean(axis=0)) < 4 * band["sd"] / np.sqrt(2000)).all()
    assert band.attrs["ci_prob"] == 0.9


@pytest.mark.parametrize("name", ["poisson", "bernoulli", "beta"])
def test_the_mean_is_the_draws_average_unless_its_tail_is_heavy(lab, name):
    fit, data = lab.fit(name), {"x": np.linspace(-2, 3, 300), "g": "a", "t": 1.0}
    data["x"] = data["x"][light_tailed(fit, flat(fit.predict_draws(data)))]
    assert np.ptp(data["x"]) > 1.2
    draws, band = flat(fit.predict_draws(data)), fit.predict_interval(data)
    assert (np.abs(fit.predict(data) - draws.mean(axis=0)) < 2e-3 * draws.std(axis=0)).all()
    assert band["sd"].to_numpy() == pytest.approx(draws.std(axis=0), rel=5e-3)


def test_link_draws_are_the_posteriors_coefficients_plus_the_offset(lab):
    fit = lab.new("count ~ x + offset(log(t))", lab.data, family="poisson", inference="plugin")
    posterior = fit.idata.posterior
    expected = flat(posterior["Intercept"])[:, None] + np.outer(flat(posterior["x"]), NEW["x"])
    assert flat(fit.predict_draws(NEW, "link")) == pytest.approx(expected + np.log(2))
    assert fit.predict(NEW.assign(t=4.0)) == pytest.approx(2 * fit.predict(NEW), rel=1e-9)
    with pytest.raises(gm.GAMError, match="'t'"):
        fit.predict(NEW.drop(columns="t"))


@pytest.mark.parametrize("name", ["base", "poisson", "scale"])
@settings(derandomize=True, deadline=None, max_examples=8)
@given(value=st.floats(-0.3, 1.3), others=st.lists(st.floats(-0.5, 1.5), max_size=4))
def test_a_row_does_not_depend_on_the_others(lab, name, value, others):
    fit, fixed = lab.fit(name), {"g": "a", "t": 1.0}
    for kind in KINDS:
        alone = fit.predict_interval({"x": [value], **fixed}, kind).iloc[0]
        among = fit.predict_interval({"x": [*others, value], **fixed}, kind).iloc[-1]
        assert among.to_numpy() == pytest.approx(alone.to_numpy(), rel=1e-10, abs=1e-10)


@pytest.mark.parametrize("name", ["base", "process", "groups", "poisson", "scale"])
@pytest.mark.parametrize("n", [0, 1])
def test_few_rows_keep_their_dimensions(lab, name, n):
    fit, data = lab.fit(name), lab.data.head(n)
    assert fit.predict(data).shape == fit.predict_variance(data)[1].shape == (n,)
    for kind in KINDS:
        assert fit.predict_interval(data, kind).shape == (n, 4)
        assert fit.predict_draws(data, kind).sizes == {"chain": 4, "draw": 1000, "row": n}


def test_one_draw_keeps_its_dimensions(lab):
    fit = lab.new("y ~ s(x)", lab.data, draws=1, chains=1)
    assert fit.predict({"x": [0.25]}) == pytest.approx([1], abs=0.15)
    assert fit.predict_draws(NEW).shape == (1, 1, 6)
    for kind in KINDS:
        assert np.isfinite(fit.predict_interval(NEW, kind)).all(axis=None)
    assert "s(x)" in repr(fit.summary())
    assert not fit.check().ok


def test_unused_columns_and_the_order_of_levels_do_not_matter(lab):
    fit, data = lab.fit("groups"), lab.data
    expected = fit.predict(data)
    changed = data.assign(note="text", empty=np.nan, g=pd.Categorical(data.g, ["b", "a"]))
    assert fit.predict(changed.iloc[:, ::-1]) == pytest.approx(expected, abs=1e-12)
    assert fit.predict(data.loc[data.g == "b", ["site", "g", "x"]]) == pytest.approx(
        expected[data.g == "b"], abs=1e-12
    )
    assert fit.predict() == pytest.approx(expected, abs=1e-12)


def test_a_missing_covariate_gives_nan_in_its_own_row(lab):
    fit, data = lab.fit("base"), pd.DataFrame({"x": [np.nan, 0.2, np.nan, 0.7]}, list("pqqr"))
    for kind in KINDS:
        band = fit.predict_interval(data, kind)
        assert band.index.equals(data.index)
        assert band.iloc[[0, 2]].isna().all(axis=None)
        pd.testing.assert_frame_equal(band.dropna(), fit.predict_interval(data.dropna(), kind))
    assert np.isnan(fit.predict(data)).tolist() == [True, False, True, False]
    assert np.isnan(fit.predict_draws(data)[0, 0]).values.tolist() == [True, False, True, False]
    assert np.isnan(fit.predict({"x": [np.nan]})).all()


def test_rows_of_a_new_group_share_one_new_effect(lab):
    fit = lab.fit("groups")
    data = {"x": [0.2, 0.6, 0.2, 0.2], "g": "a", "site": ["new", "new", "other", "s1"]}
    effects = flat(fit.predict_draws(data) - fit.predict_draws(data, exclude="re( site )"))
    assert effects[:, 0] == pytest.approx(effects[:, 1])
    assert abs(np.corrcoef(effects[:, 0], effects[:, 2])[0, 1]) < 0.08
    sd = flat(fit.idata.posterior["re(site)_sd"])
    assert stats.kstest(effects[:, 0] / sd, "norm").pvalue > 1e-4
    band = fit.predict_interval(data)
    population = fit.predict_interval({"x": [0.2], "g": "a"}, exclude=["re(site)"]).iloc[0]
    assert band["sd"][0] ** 2 == pytest.approx(population["sd"] ** 2 + np.mean(sd**2))
    assert band["upper"][0] - band["lower"][0] > 5 * (band["upper"][3] - band["lower"][3])
    assert band.equals(fit.predict_interval(data))
    assert not band.equals(fit.predict_interval(data, random_seed=1))
    with pytest.raises(gm.GAMError, match=r"level of g.*'c'"):
        fit.predict(data | {"g": "c"})


def test_a_spline_goes_on_straight_with_a_widening_band(lab):
    noise = np.random.default_rng(1).normal(0, 0.01, 200)
    fit = lab.new("y ~ s(x)", lab.data.assign(y=3 * lab.data.x + noise))
    band = fit.predict_interval({"x": [1.0, 1.5, 2.0]})
    assert band["mean"].to_numpy() == pytest.approx([3, 4.5, 6], abs=0.2)
    assert (np.diff(band["upper"] - band["lower"]) > 0).all()


def test_a_process_returns_to_its_prior_and_a_periodic_one_repeats(lab):
    fit = lab.fit("process")
    far, posterior = fit.predict_interval({"x": [50.0]}).iloc[0], fit.idata.posterior
    prior = float(posterior["Intercept"].var() + (posterior["gp(x)_sd"] ** 2).mean())
    assert far["sd"] ** 2 == pytest.approx(prior, rel=1e-3)
    assert far["mean"] == pytest.approx(fit.mean_theta[0][0])
    periodic = lab.new("y ~ gp(x, kernel='periodic', period=1, corrlen=1)", lab.data)
    near, later = periodic.predict_interval({"x": [0.3, 7.3]}).to_numpy()
    assert later == pytest.approx(near, abs=1e-5)


def test_a_varying_coefficient_is_linear_in_its_multiplier(lab):
    fit = lab.new("I(y * z) ~ s(x, by=z)", lab.data)
    low, middle, high = fit.predict({"x": 0.25, "z": [0.0, 3.0, 6.0]})
    assert high - middle == pytest.approx(middle - low)
    assert fit.effect("s(x, by=z)").set_index("x").iloc[50]["mean"] == pytest.approx(1, abs=0.2)


def test_a_period_is_honoured_beyond_the_hours_seen(lab):
    h = np.tile(np.arange(3.0, 21), 10)
    y = np.sin(2 * np.pi * h / 24) + np.random.default_rng(2).normal(0, 0.05, len(h))
    fit = lab.new("y ~ s(h, period=24)", {"h": h, "y": y})
    f = fit.predict({"h": [0, 24, 1, 25, 3, 20]})
    assert f[[0, 2]] == pytest.approx(f[[1, 3]])
    assert f[4] - f[5] == pytest.approx(1.57, abs=0.1)
    assert np.ptp(fit.effect("s(h)")["h"]) == 24


def test_a_binomial_observation_counts_successes(lab):
    data = {"n": np.full(100, 400), "k": np.random.default_rng(3).binomial(400, 0.5, 100)}
    counted = lab.new("p(k, n) ~ 1", data, family="binomial", inference="plugin")
    weighted = lab.new("I(k / n) ~ 1", data, family="binomial", weights="n", inference="plugin")
    for fit, options in (counted, {}), (weighted, {"weights": 400}):
        band = fit.predict_interval({"n": [400]}, "observation", 0.95, **options).iloc[0]
        assert band[["lower", "mean", "upper"]].tolist() == pytest.approx([180, 200, 220], abs=4)
        assert fit.predict({"other": [1]}) == pytest.approx([0.5], abs=0.01)
    with pytest.raises(gm.GAMError, match=r"n is 2\.5 in row 1"):
        counted.predict_variance({"n": [4, 2.5]})


def test_weights_scale_the_noise_of_new_observations(lab):
    fit, data = lab.fit("weighted"), {"x": [0.5, 0.5, 0.5], "w": [1.0, 4.0, np.nan]}
    noise = fit.predict_variance(data, weights="w")[1] - fit.predict_interval(data)["sd"] ** 2
    expected = float((fit.idata.posterior["sigma"] ** 2).mean()) / np.array(data["w"])
    assert noise.to_numpy() == pytest.approx(expected, rel=1e-5, nan_ok=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "observation"}, "weights="),
        ({"kind": "observation", "weights": [1, 2]}, "2 values"),
        ({"kind": "observation", "weights": 0}, "positive"),
        ({"kind": "observation", "weights": "g"}, "labels"),
        ({"kind": "response"}, "Unknown kind"),
        ({"ci_prob": 95}, "between 0 and 1"),
        ({"exclude": "s(y)"}, r"Did you mean 's\(x\)'"),
        ({"random_seed": "a"}, "random_seed"),
    ],
)
def test_bad_options_are_refused(lab, options, message):
    with pytest.raises(gm.GAMError, match=message):
        lab.fit("weighted").predict_interval(NEW, **options)


def test_pinned_hyperparameters_give_the_closed_form(lab):
    """Sixty groups are enough to be eliminated as one block."""
    data = lab.data.assign(g=np.arange(200) % 60)
    priors = {"sigma": 0.5, "re(g)": 2.0, "Intercept": 0.0}
    fit = lab.new("y ~ re(g)", data, priors=priors)
    design = np.eye(60)[data.g]
    covariance = np.linalg.inv(design.T @ design / 0.25 + np.eye(60) / 4)
    mean = covariance @ design.T @ data.y / 0.25
    assert fit.mean_theta[1] == pytest.approx(mean)
    assert fit.covariance_theta[1:, 1:] == pytest.approx(covariance)
    band = fit.predict_interval({"g": [0, 59, 99]}, "observation", 0.9)
    sd = np.sqrt(np.array([covariance[0, 0], covariance[59, 59], 4]) + 0.25)
    assert band["upper"].to_numpy() == pytest.approx(stats.norm([*mean[[0, 59]], 0], sd).ppf(0.95))


def test_two_levels_of_a_large_factor_covary(lab):
    fit = lab.new("y ~ s(x) + re(g)", lab.data.assign(g=np.arange(200) % 60))
    data = {"x": [0.2, 0.7], "g": [3, 4]}
    draws = flat(fit.predict_draws(data))
    assert fit.predict_interval(data)["sd"].to_numpy() == pytest.approx(draws.std(axis=0))
    contrast = fit.contrast({"x": 0.2, "g": 3}, {"x": 0.7, "g": 4})
    assert contrast["sd"][0] == pytest.approx(np.std(draws[:, 0] - draws[:, 1]))


def test_the_algebra_reports_terms_as_lists(lab):
    inputs, y = lab.data.x.to_numpy(), lab.data.y.to_numpy()
    formula = gm.Scalar(prior=(0, 0.1)) * x + gm.Polynomial([0, 2], prior=(0, 0.1))(x)
    fit, design = lab.new(formula, inputs, y, priors={"sigma": 0.5}), formula.design_matrix(inputs)
    covariance = np.linalg.inv(design.T @ design / 0.25 + 0.1 * np.eye(3))
    mean = covariance @ design.T @ y / 0.25
    assert np.concatenate(fit.mean_theta) == pytest.approx(mean)
    assert fit.covariance_theta == pytest.approx(covariance)
    variance = np.einsum("ij,jk,ik->i", design, covariance, design) + 0.25
    assert fit.predict_variance(inputs)[1] == pytest.approx(variance)
    line, curve = fit.predict_marginals(inputs)
    assert line == pytest.approx(mean[0] * inputs)
    assert fit.marginal_residuals(inputs, y)[0] == pytest.approx(y - curve)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + s(x)"])
def test_bands_survive_terms_that_cancel(lab, formula):
    data = lab.data.assign(x=lab.data.x + 1e8, y=lab.data.x + 1e-4 * lab.data.y)
    fit, at = lab.new(formula, data), data.iloc[::40]
    draws, band = flat(fit.predict_draws(at)), fit.predict_interval(at, ci_prob=0.9)
    assert band["sd"].to_numpy() == pytest.approx(draws.std(axis=0), rel=1e-3)
    assert (np.abs(band["upper"] - np.quantile(draws, 0.95, axis=0)) < 1e-3 * band["sd"]).all()
    assert (band["sd"] < 1e-4).all()


def test_many_rows_hold_no_array_of_draws(lab):
    fit, data = lab.fit("base"), {"x": np.linspace(0, 1, 100_000)}
    tracemalloc.start()
    bands = [fit.predict_interval(data, kind) for kind in ("mean", "observation")]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert all((band["lower"] < band["upper"]).all() for band in bands)
    with pytest.raises(gm.GAMError, match="limit"):
        fit.predict_draws({"x": np.zeros(200_000)})


def test_cached_products_run_on_one_blas_thread():
    class Probe:
        @once
        def threads(self):
            return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2):
        assert Probe().threads == {1}


@pytest.mark.parametrize("seed", range(6))
def test_beyond_its_data_a_process_has_the_mean_of_its_draws(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=100)
    fit = gm.GAM("y ~ gp(x)").fit({"x": x, "y": 3 * x + rng.normal(0, 0.3, 100)})
    new = {"x": np.linspace(1, 2, 30)}
    draws = fit.predict_draws(new).to_numpy().reshape(-1, 30)
    assert np.all(np.abs(fit.predict(new) - draws.mean(axis=0)) < 5 * draws.std(axis=0) / 4000**0.5)
