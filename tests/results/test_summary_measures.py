"""The deviance explained and the terms' sizes."""

from dataclasses import replace

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy.special import xlogy

import gampymc as gm

DEVIANCES = {
    "weighted": lambda y, mu, d: d.w * (y - mu) ** 2,
    "poisson": lambda y, mu, d: xlogy(y, y / mu) - y + mu,
    "gamma": lambda y, mu, d: y / mu - 1 - np.log(y / mu),
    "bernoulli": lambda y, mu, d: -np.log(np.where(y, mu, 1 - mu)),
    "binomial": lambda y, mu, d: d.trials * (xlogy(y, y / mu) + xlogy(1 - y, (1 - y) / (1 - mu))),
}


@pytest.mark.parametrize("name", DEVIANCES)
def test_the_deviance_explained_is_the_textbooks(lab, name):
    fit, data = lab.fit(name), lab.data
    y, mu = fit.residuals()[["observed", "fitted"]].to_numpy().T
    null = np.average(y, weights={"weighted": data.w, "binomial": data.trials}.get(name))
    null = data.t * y.sum() / data.t.sum() if name == "poisson" else null
    expected = 1 - DEVIANCES[name](y, mu, data).sum() / DEVIANCES[name](y, null, data).sum()
    assert fit.summary().deviance_explained == pytest.approx(expected, abs=1e-6)
    assert f"Deviance explained: {expected:.1%}" in repr(fit.summary())


def test_a_size_is_the_rms_of_the_effect_draw_by_draw(lab):
    data = lab.data.assign(z=lab.data.z + 1e8)
    fit = lab.new("grouped ~ s(x, by=g) + z + g + re(site)", data, draws=100)
    sizes = fit.summary(0.8).sizes
    assert list(sizes.index) == [label for label in fit.labels if label != "Intercept"]
    for label, row in sizes.iterrows():
        draws = fit.effect_draws(label, data)
        rms = draws.std("row") if label in ("z", "g") else np.sqrt((draws**2).mean("row"))
        expected = np.quantile(rms, [0.5, 0.1, 0.9])
        assert row[["median", "lower", "upper"]].tolist() == pytest.approx(expected, rel=1e-5)


def test_every_printed_sd_is_a_posterior_sd(lab):
    tables = [body for _, body in lab.fit("groups").summary().sections() if "sd" in list(body)]
    assert [list(table.index) for table in tables] == [["Intercept", "g[b]"], ["sigma"]]


def test_a_file_without_data_keeps_both(lab, tmp_path):
    lab.fit("poisson").save(tmp_path / "fit.nc", data=False)
    assert repr(gm.load(tmp_path / "fit.nc").summary()) == repr(lab.fit("poisson").summary())


def test_the_certificate_does_not_contradict_a_route_that_went_further(lab):
    fit = lab.fit("base")
    passed = replace(fit.certificate, k_hat=0.6)
    for method, promised in ("importance", True), ("nuts", False):
        posterior = replace(fit.posterior, method=method, certificate=passed)
        assert ("close enough" in replace(fit, posterior=posterior).summary().verdict) == promised


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("prior", [{}, {"s(x)": pm.HalfNormal.dist(0.01)}])
def test_the_manuals_sensitivity_recipe_flags_only_a_prior_that_matters(lab, prior):
    fit = lab.new("y ~ s(x)", lab.data, priors=prior)
    idata = fit.to_idata(["log_likelihood", "log_prior"])
    table = az.psense_summary(idata, var_names=fit.labels, prior_var_names=["s(x)_sd", "sigma"])
    assert (table["prior"] > 0.05).any() == bool(prior)
