"""Independent group effects against lme4, whose fits `lme4/recipe.R` stored, and against PyMC."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import gampymc as gm
from gampymc.data import partitions
from tests.acceptance.agreement import assert_agree, moments
from tests.distributed.frames import assert_same, awkwardly

STORE = Path(__file__).with_name("lme4")
DATA, LME4 = (pd.read_csv(STORE / f"{name}.csv") for name in ("groups", "fits"))
MODELS = {
    "slopes": "(1 + x + z||g)",
    "contrasts": "(x + f||g)",
    "levels": "(0 + f||g)",
    "nested": "re(g, by=h)",
    "crossed": "(1|g) + re(g, x, by=f)",
}
MIXED = "y ~ x + re(g, by=h) + (0 + x:z + f:x||g)"


@pytest.fixture(scope="module")
def fit():
    return gm.GAM(MIXED).fit(DATA, progressbar=False)


@pytest.mark.parametrize("name", MODELS)
def test_the_mode_under_flat_priors_is_lme4s_reml_fit(name):
    formula = f"y ~ x + {MODELS[name]}"
    hypers = {each.split("[")[0] for each in gm.GAM(formula).laplace(DATA).hyperparameters}
    step = gm.GAM(formula, priors=dict.fromkeys(hypers, pm.LogNormal.dist(0, 30))).laplace(DATA)
    theirs = LME4[LME4.model == name].groupby("quantity").value
    found = step.hyperparameters
    sds = [found[key] for label in step.labels for key in found if key.startswith(f"{label}_sd")]
    assert_allclose([*sds, found["sigma"]], theirs.get_group("sd"), rtol=2e-3)
    assert_allclose(step.predict(DATA[::24]), theirs.get_group("fitted"), atol=2e-3)


def test_the_posterior_is_that_of_the_model_written_in_pymc():
    data = DATA[DATA.g.between(35, 46)][::3]
    groups, outer = data.g.to_numpy() - 35, np.repeat([0, 1], 6)
    contrasts = np.column_stack([data.f == "v", data.f == "w"])
    with pm.Model():
        sd, contrast_sd = pm.Gamma("sd", 6, 6, shape=2), pm.Gamma("contrast_sd", 6, 6, shape=2)
        level = pm.Deterministic("level", sd[outer] * pm.Normal("a", shape=12))
        slope = pm.Deterministic("slope", contrast_sd * pm.Normal("b", shape=(12, 2)))
        own = 0.3 * pm.Normal("c", shape=12) + level
        mean = pm.Normal("Intercept", 0, 3) + own[groups] + (slope[groups] * contrasts).sum(axis=1)
        pm.Normal("y", mean, pm.Gamma("sigma", 6, 6), observed=data.y.to_numpy())
        theirs = pm.sample(3000, tune=600, chains=2, random_seed=1, progressbar=False).posterior

    priors = dict.fromkeys(["re(g, by=h)", "re(g, f)", "sigma"], pm.Gamma.dist(6, 6))
    priors |= {"Intercept": pm.Normal.dist(0, 3), "re(g)": 0.3}
    model = gm.GAM("y ~ re(g, by=h) + (f||g)", priors=priors)
    ours = model.fit(data, draws=3000, progressbar=False).idata.posterior
    names = {"re(g, by=h)": "level", "re(g, by=h)_sd": "sd", "re(g, f)": "slope"}
    names |= {"re(g, f)_sd": "contrast_sd", "Intercept": "Intercept", "sigma": "sigma"}
    for name, other in names.items():
        assert_agree(moments(ours[name]), moments(theirs[other]), name)

    written = model.to_pymc(data)
    sds, effects = pm.draw([written["re(g, by=h)_sd"], written["re(g, by=h)"]], 2000, random_seed=0)
    assert_allclose((effects / sds[:, outer]).std(axis=0), 1, atol=0.07)


def test_a_new_group_has_the_sds_of_its_own_level(fit):
    new = pd.DataFrame({"g": [99, 99, 1], "h": list("pqq"), "x": [0, 2, 0], "z": 0, "f": "w"})
    typical = fit.predict_draws(new, exclude=fit.labels[2:])
    spread = np.reshape(np.asarray(fit.predict_draws(new) - typical), (-1, 3)).std(axis=0)
    posterior = fit.idata.posterior
    p, q = (posterior["re(g, by=h)_sd"] ** 2).mean(["chain", "draw"]).values
    w = (posterior["re(g, f:x)_sd"] ** 2).mean(["chain", "draw"]).values[2]
    assert q > 2 * p
    assert_allclose(spread, np.sqrt([p, q + 4 * w, q]), rtol=0.07)
    with pytest.raises(gm.GAMError, match="level of h"):
        fit.predict(new.assign(h="r"))


def test_effects_summaries_and_plots(fit):
    means = fit.idata.posterior.mean(["chain", "draw"])
    assert_allclose(fit.effect("re(g, by=h)")["mean"], means["re(g, by=h)"], atol=0.05)
    slopes = fit.effect("re(g, f:x)", {"g": 7, "f": list("uvw"), "x": 1})["mean"]
    assert_allclose(slopes, means["re(g, f:x)"][18:21], atol=0.05)
    assert "re(g, by=h)[q]" in str(fit.summary())
    fit.check()
    fit.plot().draw_without_rendering()
    plt.close("all")


def test_a_saved_fit_predicts_the_same(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    new = DATA[::100].assign(g=[1, 99] * 4)
    assert_frame_equal(
        gm.load(tmp_path / "fit.nc").predict_interval(new), fit.predict_interval(new)
    )


def test_dask_gives_the_fit_in_memory(monkeypatch):
    monkeypatch.setattr(partitions, "SAMPLE_ROWS", 5)
    data, model = DATA.assign(h=(DATA.h == "q") * 7), gm.GAM(MIXED)
    assert_same(model.laplace(awkwardly(data)), model.laplace(data), data)


def test_fractions_are_not_taken_for_levels():
    with pytest.raises(gm.GAMError, match=r"re\(g, z\)"):
        gm.GAM("y ~ re(g, by=z)").laplace(DATA)
    halves = gm.GAM("y ~ re(g, by=C(z))").laplace(DATA.assign(z=(DATA.h == "q") / 2))
    assert_allclose(halves.rho_hat, gm.GAM("y ~ re(g, by=h)").laplace(DATA).rho_hat)
