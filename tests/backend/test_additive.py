import subprocess
import sys

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import gampymc as gm

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": np.linspace(0, 1, 60), "g": np.resize(list("abcd"), 60)})
DATA["year"] = 2000 + 20 * RNG.random(60)
DATA["y"] = np.sin(6 * DATA.x) + (DATA.g == "b") + RNG.normal(0, 0.3, 60)
DRAWS = 500


def draw(*tensors, draws=DRAWS):
    return pm.draw(list(tensors), draws, random_seed=1, mode="FAST_COMPILE")


def assert_covariance(draws, expected):
    """Zero-mean Normal draws, within 4.5 standard errors in every entry."""
    variances = np.diag(expected)
    error = np.sqrt((expected**2 + np.outer(variances, variances)) / len(draws))
    assert (np.abs(draws.T @ draws / len(draws) - expected) <= 4.5 * error + 1e-12).all()


def test_importing_the_package_leaves_pymc_alone():
    code = "import sys, gampymc; gampymc.Additive; sys.exit('pymc' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_sampling_and_prediction_agree_with_a_fit():
    priors = {
        "Intercept": pm.Normal.dist(0, 2),
        "s(x)": pm.HalfNormal.dist(3),
        "re(g)": pm.HalfNormal.dist(1),
    }
    new = pd.DataFrame({"x": [0.2, 1.1, 0.5, 0.5], "g": ["a", "b", "new", "new"]})
    fit = gm.GAM("y ~ s(x, k=8) + re(g)", priors=priors | {"sigma": 0.3}).fit(DATA)
    terms = gm.Additive("1 + s(x, k=8) + re(g)", DATA, priors=priors)
    with pm.Model():
        pm.Normal("y", terms.prior("f"), 0.3, observed=DATA.y)
        idata = pm.sample(
            chains=2, target_accept=0.9, nuts={"adaptation": "low_rank"}, random_seed=1, quiet=True
        )
        terms.conditional("f_new", new)
        predicted = pm.sample_posterior_predictive(
            idata, var_names=["f_new"], random_seed=1, progressbar=False
        )
    ours = predicted.posterior_predictive["f_new"]
    np.testing.assert_array_equal(ours[..., 2], ours[..., 3])
    pairs = [(ours, fit.predict_draws(new))]
    pairs += [(idata.posterior[f"f_{n}"], fit.idata.posterior[n]) for n in ("s(x)_sd", "re(g)_sd")]
    for a, b in pairs:
        for method, moment in (("mean", np.mean), ("sd", np.std)):
            error = np.hypot(*(az.mcse(each, method=method).to_numpy() for each in (a, b)))
            difference = moment(a.to_numpy(), (0, 1)) - moment(b.to_numpy(), (0, 1))
            assert (np.abs(difference) < 4.5 * error).all()


@pytest.mark.parametrize("formula", ["gp(x, corrlen=0.3)", "gp(x)", "algebra"])
def test_a_process_has_its_kernel_within_the_data_and_beyond(formula):
    priors = {"gp(x)": 2.0} | ({"gp(x)_corrlen": 0.3} if formula == "gp(x)" else {})
    if formula == "algebra":
        process = gm.ExpSquared1d(DATA.x, 0.3, 4.0, energy=0.99999, sd=1)
        formula, priors = process(gm.x["x"]), None
    at = np.array([0.3, 0.9, 1.4, 1.6, 5.0])
    terms = gm.Additive(formula, DATA, priors=priors)
    with pm.Model():
        terms.prior("f")
        (draws,) = draw(terms.conditional("f_new", {"x": at}))
    assert_covariance(draws, 4 * np.exp(-((at - at[:, None]) ** 2) / (2 * 0.3**2)))


def test_new_groups_get_effects_of_their_own():
    terms = gm.Additive("re(g)", DATA, priors={"re(g)": 0.5})
    groups = np.array(["a", "p", "q", "p"])
    with pm.Model():
        terms.prior("f")
        (draws,) = draw(terms.conditional("f_new", {"g": groups}))
    assert_covariance(draws, 0.25 * (groups == groups[:, None]))


def test_without_an_intercept_terms_are_centred_and_priors_follow_the_scale():
    terms = gm.Additive("year + g + s(x)", DATA, scale=10)
    assert terms.labels == ["year", "g", "s(x)"]
    with pm.Model() as model:
        total = terms.prior("f")
        again = terms.conditional("again", DATA[:5])
        total, again, slope, contrasts = draw(total, again, model["f_year"], model["f_g"])
    np.testing.assert_allclose(total.mean(axis=1), 0, atol=1e-6)
    np.testing.assert_allclose(again, total[:, :5])
    columns = np.column_stack([DATA.year, pd.get_dummies(DATA.g, drop_first=True)])
    expected = 25**2 * np.linalg.inv(np.cov(columns.T, ddof=0))
    assert_covariance(np.column_stack([slope, contrasts]), expected)


def test_offsets_stated_coefficients_and_an_explicit_zero():
    terms = gm.Additive("0 + x + offset(log(year))", DATA, priors={"x": pm.Exponential.dist(2.0)})
    with pm.Model(coords={"case": DATA.index}) as model:
        total, slope = draw(terms.prior("f", dims="case"), model["f_x"])
    np.testing.assert_allclose(total, np.outer(slope, DATA.x) + np.log(DATA.year.to_numpy()))
    assert stats.kstest(slope, stats.expon(scale=0.5).cdf).pvalue > 1e-4
    assert model.named_vars_to_dims["f"] == ("case",)


def test_several_in_one_model_are_independent():
    priors = {"s(x)": pm.HalfNormal.dist(1.0)}
    with pm.Model() as model:
        for name, k in (("mean", 5), ("spread", 7)):
            gm.Additive(f"year + s(x, k={k})", DATA, priors=priors).prior(name)
    assert [len(model.coords[f"{name}_s(x)_dim"]) for name in ("mean", "spread")] == [5, 7]
    a, b = draw(model["mean_s(x)_sd"], model["spread_s(x)_sd"])
    assert stats.spearmanr(a, b).pvalue > 1e-4


@pytest.mark.parametrize(
    ("terms", "data", "options", "message"),
    [
        ("y ~ s(x)", DATA, {}, "one right side"),
        (["s(x)"], DATA, {}, "one right side"),
        ("s(x)", DATA, {"scale": 0}, "scale is 0"),
        ("s(x)", DATA, {"priors": {"sigma": 1}}, "prior label 'sigma'"),
        ("s(x)", DATA, {"priors": {"Intercept": 1}}, "prior label 'Intercept'"),
        ("s(x)", DATA[:0], {}, "no rows"),
        ("s(x)", DATA.assign(x=DATA.x.where(DATA.index != 3)), {}, "'x' is missing in row 3"),
    ],
)
def test_bad_terms_are_refused(terms, data, options, message):
    with pytest.raises(gm.GAMError, match=message):
        gm.Additive(terms, data, **options)


def test_misuse_is_refused():
    terms = gm.Additive("s(x) + g", DATA)
    with pytest.raises(gm.GAMError, match=r"with pm\.Model"):
        terms.prior("f")
    with pm.Model():
        terms.prior("f")
        with pytest.raises(gm.GAMError, match="second Additive"):
            terms.prior("h")
        with pytest.raises(gm.GAMError, match="'f' is taken"):
            terms.conditional("f", DATA)
        with pytest.raises(gm.GAMError, match="missing value in row 1"):
            terms.conditional("new", {"x": [0.5, np.nan], "g": "a"})
        with pytest.raises(gm.GAMError, match="level of g"):
            terms.conditional("other", {"x": 0.5, "g": "z"})
    with pm.Model(), pytest.raises(gm.GAMError, match="Call prior first"):
        terms.conditional("new", DATA)
