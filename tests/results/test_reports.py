from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import signal, stats

import gampymc as gm


def test_the_summary_reports_the_posterior(lab):
    fit = lab.fit("groups")
    summary, posterior = fit.summary(0.8), fit.idata.posterior
    row = summary.terms.loc["s(x)"]
    expected = np.quantile(posterior["s(x)_sd"], [0.5, 0.1, 0.9])
    assert row[["sd", "lower", "upper"]].tolist() == pytest.approx(expected)
    assert row["rms"] == pytest.approx(np.sqrt(0.5), abs=0.06)
    assert row["edf"] == fit.edf["s(x)"]
    assert list(summary.coefficients.index) == ["Intercept", "g[b]"]
    assert summary.coefficients["sd"]["g[b]"] == pytest.approx(float(posterior["g"].std()))
    assert summary.parameters["mean"]["sigma"] == pytest.approx(0.2, abs=0.04)
    assert "80%" in repr(summary)
    assert str(fit.certificate.tier) in summary.verdict
    assert {"s(x, by=g)[a]", "s(x, by=g)[b]"} < set(lab.fit("by").summary().terms.index)


def test_the_summary_names_priors_dropped_rows_and_the_event(lab):
    data = lab.data.assign(status=np.where(lab.data.event, "case", "control"))
    data.loc[[1, 2], "x"] = np.nan
    priors = {"x": pm.Normal.dist(0, 3), "z": 0.25}
    options = {"family": "bernoulli", "priors": priors, "inference": "plugin"}
    fit = lab.new("status['case'] ~ x + z", data, **options)
    summary = fit.summary()
    assert "Event: status = case" in summary.model
    assert "198; 2 dropped for missing values (2 in x)" in summary.model
    assert summary.priors["source"].to_dict() == {
        "Intercept": "default",
        "x": "stated",
        "z": "pinned",
    }
    assert summary.coefficients.loc["z"].tolist() == [0.25, 0, 0.25, 0.25]


def test_users_text_is_escaped_in_html(lab):
    data = lab.data.assign(g=lab.data.g.map({"a": "$5_$", "b": "<b>x</b>"}), **{"<i>": lab.data.x})
    fit = lab.new("by_level ~ s(`<i>`, by=g)", data, draws=50)
    for html in fit.summary()._repr_html_(), fit.check()._repr_html_():
        assert "&lt;i&gt;" in html
        assert not any(text in html for text in ("<b>", "<i>", "$"))
    assert "&lt;b&gt;x&lt;/b&gt;" in fit.summary()._repr_html_()


@pytest.mark.parametrize("name", ["base", "by", "groups", "poisson", "scale"])
def test_a_right_model_passes_the_model_checks(lab, name):
    check = lab.fit(name).check()
    assert not [p for p in check.problems if "k̂" not in p and "certificate" not in p]


@pytest.mark.parametrize(
    ("formula", "pair"),
    [("y ~ w + s(x) + s(z)", "w and s(x)"), ("y ~ s(x) + s(z) + s(w)", "s(x) and s(w)")],
)
def test_the_check_names_overlapping_terms(lab, formula, pair):
    check = lab.new(formula, lab.data.assign(w=2 * lab.data.x + 1), draws=200).check()
    assert [p.split(" overlap")[0] for p in check.problems if "overlap" in p] == [pair]
    assert check.concurvity["concurvity"]["s(z)"] < 0.2


def test_a_process_by_a_factor_does_not_overlap_the_factors_means(lab):
    check = lab.new("by_level ~ gp(x, by=g, corrlen=0.2)", lab.data, draws=200).check()
    assert check.concurvity["concurvity"].max() < 0.5


def test_the_check_finds_a_small_basis(lab):
    x = np.linspace(0, 1, 1000)
    y = np.sin(30 * np.pi * x) + np.random.default_rng(0).normal(0, 0.3, 1000)
    check = lab.new("y ~ s(x, k=10)", {"x": x, "y": y}, draws=200).check()
    assert check.basis["basis"]["s(x)"] == "too small"
    assert "k is too small" in check.problems[0]


def test_the_check_finds_autocorrelation(lab):
    noise = signal.lfilter([1], [1, -0.7], np.random.default_rng(0).normal(size=200))
    check = lab.new("y ~ z", lab.data.assign(y=noise)).check()
    assert check.autocorrelation["correlation"]["lag 1"] == pytest.approx(0.7, abs=0.15)
    assert "autocorrelated" in check.problems[0]


def test_the_check_finds_a_sick_sampler(lab):
    fit = lab.fit("base")
    apart = fit.posterior.rho + np.arange(-1.5, 2)[:, None, None]
    diverging = np.arange(4000).reshape(4, 1000) < 7
    sick = replace(fit, posterior=replace(fit.posterior, rho=apart, stats={"diverging": diverging}))
    first, second = sick.check().problems
    assert "diverged in 7 of" in first
    assert "R-hat reaches" in second


def test_the_laplace_step_is_least_squares_under_a_vague_prior(lab):
    laplace = gm.GAM("y ~ x", priors={"sigma": 0.5}).laplace(lab.data)
    line = stats.linregress(lab.data.x, lab.data.y)
    design = np.column_stack([np.ones(200), lab.data.x])
    assert laplace.coefficients == pytest.approx([line.intercept, line.slope], rel=1e-4)
    assert laplace.covariance == pytest.approx(0.25 * np.linalg.inv(design.T @ design), rel=1e-4)
    found = laplace.predict(pd.DataFrame({"x": [2.0, np.nan]}))
    assert found == pytest.approx([line.intercept + 2 * line.slope, np.nan], rel=1e-4, nan_ok=True)
    assert laplace.hyperparameters == pytest.approx({"sigma": 0.5})
    assert laplace.edf == pytest.approx({"Intercept": 1, "x": 1}, rel=1e-4)


def test_the_laplace_step_can_be_certified(lab):
    laplace = gm.GAM("count ~ s(x) + offset(log(t))", "poisson").laplace(lab.data)
    rho, h = laplace.rho_hat, 1e-2
    before, least, after = (laplace.criterion(rho + k * h) for k in (-1, 0, 1))
    assert (after - 2 * least + before) / h**2 == pytest.approx(laplace.hessian[0, 0], rel=1e-3)
    assert laplace.predict(lab.data).sum() == pytest.approx(lab.data["count"].sum(), rel=1e-3)
    assert laplace.criterion([np.inf]) is None
    assert "s(x)_sd" in repr(laplace)
    with pytest.raises(gm.GAMError, match=r"s\(x\)_sd"):
        laplace.criterion([0.0, 1.0])


@pytest.mark.parametrize(("slope", "stated"), [(1, r"sd 2\.5 on"), (30, r"sd up to \d\d")])
def test_the_summary_says_when_the_default_prior_has_widened(slope, stated):
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    data = {"x": x, "z": rng.normal(size=2000), "y": slope * x + rng.logistic(size=2000) > 0}
    model = gm.GAM("y ~ x + z", "bernoulli", priors={"z": pm.Normal.dist(0, 100)})
    assert model.fit(data).summary().priors["prior"].iloc[:2].str.contains(stated).all()
