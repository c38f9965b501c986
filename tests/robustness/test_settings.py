"""Fits beside the user's own PyMC model, and under their settings of PyTensor and ArviZ."""

import warnings

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytest
import xarray as xr

import gampymc as gm
from gampymc.results.idata import GROUPS

RNG = np.random.default_rng(0)
DATA = {"x": RNG.random(60), "z": RNG.normal(size=60)}
DATA["y"] = np.sin(4 * DATA["x"]) + DATA["z"] + RNG.normal(0, 0.3, 60)
FORMULA = "y ~ s(x, k=5) + z"
ROUTES = [
    ("importance", "nutpie"),
    ("nuts", "nutpie"),
    ("nuts", "pymc"),
    ("joint_nuts", "nutpie"),
    ("joint_nuts", "pymc"),
]


@pytest.fixture(autouse=True)
def short_chains(no_unexpected_warning):
    warnings.simplefilter("ignore", gm.GAMWarning)


def stated():
    return gm.GAM(FORMULA, priors={"s(x)": pm.HalfNormal.dist(2.0), "z": pm.Laplace.dist(0, 2.0)})


def fitted(model, inference, sampler):
    options = {"inference": inference, "nuts_sampler": sampler, "progressbar": False}
    return model.fit(DATA, draws=150, chains=2, **options)


@pytest.fixture(scope="module")
def plain():
    return stated().fit(DATA)


def assert_agrees(fit, plain):
    """To five Monte Carlo errors, were only a third of the 300 draws effective."""
    expected = plain.predict_interval()
    assert (np.abs(fit.predict() - expected["mean"]) < 0.5 * expected["sd"]).all()


@pytest.mark.parametrize(("inference", "sampler"), ROUTES)
def test_a_fit_ignores_an_open_model_and_all_settings(plain, inference, sampler):
    with (
        pytensor.config.change_flags(floatX="float32"),
        az.rc_context({"data.sample_dims": ["sample"], "data.index_origin": 1}),
        pm.Model("own", coords={"row": [0, 1]}, check_bounds=False) as own,
    ):
        pm.Normal("y")
        fit = fitted(stated(), inference, sampler)
        assert pm.modelcontext(None) is own
        assert fit.to_idata(GROUPS).posterior["sigma"].dims == ("chain", "draw")
        fit.summary(), fit.check(), fit.loo()
    assert (list(own.named_vars), own.coords) == (["own::y"], {"row": (0, 1)})
    assert_agrees(fit, plain)


def test_our_models_are_not_part_of_an_open_one(plain, tmp_path):
    with pm.Model("own") as own:
        scale = pm.HalfNormal("sigma", 2.0)
        model = gm.GAM(FORMULA, priors={"s(x)": scale})
        plain.save(tmp_path / "fit.nc")
        models = [model.to_pymc(DATA), model.to_pymc(DATA, marginal=True)]
        models.append(gm.load(tmp_path / "fit.nc").pymc_model)
        prior = model.prior_predictive(DATA, draws=5)
    assert list(own.named_vars) == ["own::sigma"] and not own.coords
    assert all(each.parent is None and "s(x)_sd" in each.named_vars for each in models)
    xr.testing.assert_identical(prior, model.prior_predictive(DATA, draws=5))


@pytest.mark.parametrize("marginal", [False, True])
def test_our_models_have_the_same_density_in_single_precision(marginal):
    def density():
        priors = {"sigma": pm.HalfNormal.dist(2.0), "s(x)": pm.LogitNormal.dist(0.0, 1.0)}
        model = gm.GAM("y ~ s(x, k=5) + gp(z)", priors=priors).to_pymc(DATA, marginal=marginal)
        point = {name: np.full_like(at, 0.3) for name, at in model.initial_point().items()}
        return [f(mode="FAST_COMPILE")(point) for f in (model.compile_logp, model.compile_dlogp)]

    expected = density()
    with pytensor.config.change_flags(floatX="float32"):
        found = density()
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)
