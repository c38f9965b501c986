"""The families of zeros, categories and skew, through the public calls."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gampymc as gm
from gampymc.families import FAMILIES, Family, Parameter
from gampymc.families.other_names import _ADVICE
from tests.families.simulated import RESPONSES

FORMULA = "y ~ s(x, k=6)"
QUICK = {"inference": "plugin", "draws": 200, "chains": 2, "progressbar": False}
LEVELS = ["none", "mild", "bad", "worst", "fatal"]
pytestmark = pytest.mark.filterwarnings("ignore:The plug-in at")


def sample(family, n=300):
    rng = np.random.default_rng(0)
    x = rng.random(n)
    return pd.DataFrame({"x": x, "y": RESPONSES[family](rng, np.sin(4 * x) - 0.4)})


@pytest.mark.parametrize("family", RESPONSES)
def test_the_calls_of_a_fit_agree_with_its_draws_and_survive_saving(family, tmp_path):
    data = sample(family)
    fit, new = gm.GAM(FORMULA, family).fit(data, **QUICK), pd.DataFrame({"x": [0.3, 0.9]})
    assert stats.kstest(fit.residuals()["quantile_residual"], "norm").pvalue > 1e-3
    assert stats.kstest(fit.residuals(data)["quantile_residual"], "norm").pvalue > 1e-3

    many = fit.predict_draws(new.loc[[0, 1] * 25], "observation").to_numpy().reshape(-1, 2)
    seen = many[..., None] == fit.categories if fit.categories else many
    error = np.abs(seen.mean(axis=0) - fit.predict(new))
    assert (error < 5 * (seen.std(axis=0) + 0.01) / np.sqrt(len(many))).all()
    if family != "categorical":
        for q, quantile in fit.predict_quantiles(new, [0.04, 0.5, 0.96]).items():
            assert ((many < quantile.to_numpy()).mean(axis=0) < q + 0.025).all()
            assert ((many <= quantile.to_numpy()).mean(axis=0) > q - 0.025).all()

    assert 1 < fit.loo().p < 20
    assert family in str(fit.summary())
    fit.save(tmp_path / "fit.nc", data=False)
    for again in (gm.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert_allclose(again.predict(new), fit.predict(new))


@pytest.mark.parametrize("family", ["tweedie", "hurdle_gamma", "cumulative", "categorical"])
def test_partitions_give_the_same_fit(family):
    data, model = sample(family).sort_values("y"), gm.GAM(FORMULA, family)
    frame = dd.from_pandas(data.reset_index(drop=True), 4)
    found = model.laplace(frame).predict(frame).compute(scheduler="sync")
    assert_allclose(found, model.laplace(data).predict(), 1e-3)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("family", ["tweedie", "wald", "hurdle_gamma", "gev", "shash"])
def test_a_fit_follows_the_units_of_the_response(family, unit):
    data, model = sample(family), gm.GAM([FORMULA, "~ x"], family)
    shift = 1000 * (family in ("gev", "shash"))
    moved = model.laplace(data.assign(y=(data.y + shift) * unit)).predict() / unit - shift
    assert_allclose(moved, model.laplace(data).predict(), atol=2e-3)


@pytest.mark.parametrize("family", ["cumulative", "categorical"])
def test_results_for_categories_have_one_for_each_level_even_if_it_is_empty(family):
    data = sample("cumulative").query("y != 3 and y != 5")
    data["y"] = pd.Categorical.from_codes(data.y - 1, LEVELS, ordered=True)
    fit = gm.GAM(FORMULA, family).fit(data, **QUICK)
    assert fit.categories == LEVELS
    shares = data.y.value_counts(normalize=True, sort=False)
    assert_allclose(fit.predict().mean(axis=0), shares, atol=0.04)

    new = pd.DataFrame({"x": [0.2, np.nan, 0.8]}, index=list("abc"))
    chances, draws = fit.predict(new), fit.predict_draws(new)
    assert_allclose(chances.sum(axis=1), [1, np.nan, 1])
    assert_allclose(draws.mean(["chain", "draw"]), chances)
    band = fit.predict_interval(new, ci_prob=0.8)
    assert_allclose(band["mean"], chances)
    assert_allclose(band["upper"]["mild"], np.quantile(draws.sel(category="mild"), 0.9, (0, 1)))
    assert_allclose(fit.contrast(new[:1], new[2:])["mean"], chances[:1] - chances[2:], atol=1e-9)
    for long in (fit.predict_grid("x"), fit.effect("s(x)", scale="response")):
        assert_allclose(long.groupby("x")["mean"].sum(), 1)
        assert long["category"].unique().tolist() == LEVELS
    lazy = fit.predict_interval(dd.from_pandas(new, 2), ci_prob=0.8).compute(scheduler="sync")
    assert_allclose(lazy["upper"], band["upper"])
    assert fit.residuals(data[:1].assign(y="fatal"))["observed"].item() == 4


def test_a_term_of_unordered_categories_is_drawn_as_the_chance_of_its_own_category():
    fit = gm.GAM(FORMULA, "categorical").fit(sample("categorical"), **QUICK)
    for k, ax in enumerate(fit.plot(scale="response").axes, 1):
        x, chance = ax.lines[0].get_data()
        assert_allclose(chance, fit.predict({"x": x})[:, k], atol=1e-6)
    assert k == 2


def test_whole_numbers_are_their_own_scores_and_a_step_may_be_empty():
    data = sample("cumulative").query("y != 2").assign(y=lambda d: 10 * d.y - 30)
    fit = gm.GAM(FORMULA, "cumulative").fit(data, **QUICK)
    assert fit.categories == [-20, -10, 0, 10, 20]
    assert_array_equal(fit.residuals()["observed"], data.y)
    assert_array_equal(fit.predict_quantiles({"x": [0.95]}, [0.01, 1 - 1e-5]), [[-20, 20]])


def test_plain_text_is_sorted_for_unordered_categories():
    data, model = sample("categorical"), gm.GAM("y ~ I(x > 0.5)", "categorical")
    data["y"] = np.array(["b", "c", "a"])[data.y]
    expected = pd.crosstab(data.x > 0.5, data.y, normalize="index")
    assert_allclose(model.laplace(data).predict({"x": [0, 1]}), expected, atol=0.005)


def test_formulas_with_no_name_go_to_the_remaining_parameters_in_order(tmp_path):
    model = gm.GAM(["y ~ x", "~ x", "epsilon ~ 1", "~ I(x**2)"], "shash")
    model.fit(sample("shash"), **QUICK).save(tmp_path / "fit.nc")
    fit = gm.load(tmp_path / "fit.nc")
    assert [label for label in fit.labels if "Intercept" not in label][1:] == [
        "sigma_x",
        "delta_I(x**2)",
    ]
    assert fit.predict({"x": [0.5]}, "delta") > 0
    with pytest.raises(gm.GAMError, match="at most 2: for mu, sigma"):
        gm.GAM(["y ~ x", "~ x", "~ x"])


@pytest.mark.parametrize(
    ("family", "y", "message"),
    [
        ("beta", [0.2, 0.5, 1], "is 1 in row 2.*'ordered_beta'"),
        ("poisson", [1, 2.5, 0], "is 2.5 in row 1.*offset.*'tweedie'"),
        ("hurdle_poisson", [1, 2.5, 0], "is 2.5 in row 1.*'tweedie'"),
        ("wald", [0, 2, 1], "is 0 in row 0.*'tweedie' or 'hurdle_gamma'"),
        ("tweedie", [0, -2, 1], "is -2 in row 1.*from 0 up.*'gaussian'"),
        ("tweedie", list("abc"), "labels|text"),
        ("ordered_beta", [0, 20, 1], "is 20 in row 1.*from 0 to 1"),
        ("bernoulli", [0, 2, 1], "is 2 in row 1.*'categorical'"),
        ("bernoulli", list("aba"), "text, and the event is never guessed.*'categorical'"),
        ("cumulative", list("abc"), "order is never guessed"),
        ("cumulative", pd.Categorical(list("abc")), "order is never guessed"),
        ("cumulative", [1, 2, 99], "99 categories.*at most 24"),
        ("categorical", [1, 2.5, 3], "is 2.5 in row 1.*whole numbers"),
        ("categorical", list("aaa"), "only the level 'a'"),
    ],
)
def test_a_bad_response_names_the_row_the_rule_and_a_family(family, y, message):
    with pytest.raises(gm.GAMError, match=message):
        gm.GAM("y ~ x", family).laplace({"x": [1.0, 2, 3], "y": y})


@pytest.mark.parametrize(
    ("name", "ours"),
    {
        "tw()": "tweedie",
        "ocat(R=4)": "cumulative",
        "ziP": "hurdle_poisson",
        "multinom": "categorical",
        "gevlss": "gev",
        "quasipoisson": "negativebinomial",
        "inverse.gaussian": "wald",
        "mgcv::betar": "beta",
        "nb": "negativebinomial",
        "Gamma(link=log)": "gamma",
    }.items(),
)
def test_the_names_of_r_are_answered_with_ours(name, ours):
    with pytest.raises(gm.GAMError, match=f"family='{ours}'"):
        gm.GAM("y ~ x", name)


def test_advice_names_only_families_that_exist():
    named = pd.Series(list(_ADVICE.values())).str.findall(r"family='(\w+)'").sum()
    assert set(named) <= set(FAMILIES)


class Logistic(Family):
    name = "logistic"
    links = ("identity",)
    parameters = (Parameter("scale"),)

    def log_likelihood(self, response, eta, log_scale):
        z = (response.y - eta) * np.exp(-log_scale)
        return response.weigh(z - 2 * np.logaddexp(0, z) - log_scale)


def test_a_family_with_only_a_likelihood_is_told_what_each_call_needs():
    data, model = sample("gev"), gm.GAM("y ~ 1", Logistic)
    location, scale = stats.logistic.fit(data.y)
    step = model.laplace(data)
    assert_allclose([step.predict()[0], step.hyperparameters["scale"]], [location, scale], 0.01)
    fit = model.fit(data, **QUICK)
    calls = {
        "cdf": fit.residuals,
        "variance": fit.predict_variance,
        "random": lambda: fit.predict_draws(kind="observation"),
        "distribution": lambda: model.to_pymc(data),
    }
    for method, call in calls.items():
        with pytest.raises(gm.GAMError, match=rf"has no {method}\(\).*Add that method to Logistic"):
            call()


def test_text_in_a_row_that_is_left_out_is_no_category():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.random(60), "y": np.resize(["a", "b", "c"], 60)})
    data.loc[0] = [np.nan, "private"]
    with pytest.warns(gm.GAMWarning, match="Left out"):
        fit = gm.GAM("y ~ x", "categorical").fit(data)
    assert fit.categories == ["a", "b", "c"]
    assert b"private" not in pickle.dumps(fit)
