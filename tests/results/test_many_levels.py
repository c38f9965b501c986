"""Results of models with many levels: right, and with no needless copy of all the draws."""

import pickle
import tracemalloc
from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import gampymc as gm


def panel(levels, rows=6):
    rng, n = np.random.default_rng(0), levels * rows
    g, h, x = np.arange(n) % levels, rng.permutation(n) % levels, rng.random(n)
    y = rng.normal(size=levels)[g] + rng.normal(size=levels)[h] + rng.normal(x, 0.5)
    return pd.DataFrame({"g": g, "h": h, "x": x, "y": y})


@pytest.mark.parametrize("terms", [("re(g)", "re(h)"), ("re(g)", "re(g, x)"), ("re(h)",)])
def test_exact_sds_are_the_closed_form_at_pairs_of_levels_that_never_met(terms):
    data = panel(150)
    priors = dict.fromkeys(terms, 1.0) | {"sigma": 0.5, "Intercept": pm.Normal.dist(0, 1)}
    fit = gm.GAM("y ~ " + " + ".join(terms), priors=priors).fit(data, draws=10)
    new = data.assign(h=np.roll(data.h, 1))

    def design(rows):
        g, h = np.eye(150)[rows.g], np.eye(150)[rows.h]
        slopes = g * rows[["x"]].to_numpy()
        columns = {"re(g)": g, "re(h)": h, "re(g, x)": slopes}
        return np.column_stack([np.ones(len(rows)), *(columns[term] for term in terms)])

    seen, asked = design(data), design(new)
    covariance = np.linalg.inv(seen.T @ seen / 0.25 + np.eye(seen.shape[1]))
    expected = np.sqrt(np.vecdot(asked @ covariance, asked))
    np.testing.assert_allclose(fit.predict_interval(new)["sd"], expected)


def test_exact_sds_of_each_subjects_curve_agree_with_the_draws():
    data = panel(150)
    fit = gm.GAM("y ~ fs(x, g, k=4)", priors={"fs(x, g)": 1.0, "sigma": 1.0}).fit(data)
    sds = fit.predict_draws(data).std(("chain", "draw"))
    np.testing.assert_allclose(fit.predict_interval(data)["sd"], sds, rtol=5 / np.sqrt(2 * 4000))


@pytest.fixture(scope="module")
def large():
    return gm.GAM("y ~ x + re(g)").fit(panel(5000, 3), inference="plugin")


@pytest.mark.parametrize(
    ("call", "copies"),
    [("predict", 0.1), ("summary", 0.1), ("residuals", 0.1), ("check", 0.7), ("to_idata", 2.7)],
)
def test_the_draws_are_copied_only_where_they_are_given_out(large, call, copies):
    getattr(replace(large), call)()  # so that nothing is imported or compiled below
    tracemalloc.start()
    try:
        getattr(replace(large), call)()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < copies * large.posterior.latent.nbytes


def test_a_large_variable_takes_memory_only_once_it_is_read(large, monkeypatch):
    monkeypatch.setattr("gampymc.results.idata.CACHE_BYTES", 10**8)
    replace(large).to_idata()
    tracemalloc.start()
    try:
        posterior = replace(large).idata.posterior
        before = tracemalloc.get_traced_memory()[0]
        posterior["re(g)"].to_numpy()
        after = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert before < 0.05 * large.posterior.latent.nbytes
    assert after == pytest.approx(large.posterior.latent.nbytes, rel=0.05)


def test_a_variable_that_is_read_on_demand_behaves_as_any_other(monkeypatch, tmp_path):
    fit = gm.GAM("y ~ x + re(g)").fit(panel(20), draws=50)
    eager = fit.to_idata()
    monkeypatch.setattr("gampymc.results.idata.CACHE_BYTES", 0)
    for index in (3, [7, 2, 2], slice(None, None, -2)):
        ours, theirs = (each.posterior["re(g)"][1, ::5, index] for each in (fit.idata, eager))
        xr.testing.assert_identical(ours, theirs)
    pd.testing.assert_frame_equal(az.summary(fit.to_idata()), az.summary(eager))
    xr.testing.assert_identical(pickle.loads(pickle.dumps(fit)).idata, eager)
    fit.save(tmp_path / "fit.nc")
    xr.testing.assert_equal(gm.load(tmp_path / "fit.nc").idata["posterior"], eager["posterior"])
    changed = fit.idata.copy(deep=True).posterior["re(g)"]
    changed[0] = 0
    xr.testing.assert_identical(fit.idata, eager)


@pytest.mark.parametrize("cache", [0, 10**9])
def test_intervals_are_those_of_the_coefficients_draws_whether_or_not_a_copy_fits(
    cache, monkeypatch
):
    monkeypatch.setattr("gampymc.results.draws.ensemble.CACHE_BYTES", cache)
    data = panel(150)
    for formula in ("y ~ x + fs(x, g, k=30)", "y ~ re(g) + re(h)"):
        fit = gm.GAM(formula).fit(data, inference="plugin", draws=300)
        draws = sum(
            term.basis.rows(fit.observations.table).matrix() @ fit.ensemble.coefficients(label).T
            for label, term in fit.structure.by_label.items()
        )
        found = fit.predict_interval(ci_prob=0.8)
        np.testing.assert_allclose(fit.predict_draws().to_numpy().reshape(1200, -1).T, draws)
        np.testing.assert_allclose(found["sd"], draws.std(axis=1))
        np.testing.assert_allclose(found["upper"], np.quantile(draws, 0.9, axis=1), atol=1e-4)
