"""`mrf` against long NUTS on `pm.ICAR` and against mgcv, which `maps/` stores, and closed forms."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gampymc as gm
from gampymc.laplace.marginal import Marginal
from tests.acceptance.agreement import assert_agree, moments
from tests.maps import bym2_covariance

STORE = Path(__file__).with_name("maps")
DATA, PAIRS, MGCV = (pd.read_csv(STORE / f"{name}.csv") for name in ("counts", "pairs", "mgcv"))
COUNTS = "cases ~ x + mrf(region, graph=W) + offset(log(expected))"
LINKS = np.zeros((60, 60), bool)
LINKS[PAIRS.a, PAIRS.b] = LINKS[PAIRS.b, PAIRS.a] = PAIRS.a != PAIRS.b


@pytest.fixture(scope="module")
def fit():
    priors = {"mrf(region)_sd": pm.HalfNormal.dist(1), "mrf(region)_mix": pm.Beta.dist(2, 2)}
    priors |= {"Intercept": pm.Normal.dist(0, 2), "x": pm.Normal.dist(0, 1)}
    model = gm.GAM(COUNTS, "poisson", priors=priors, constants={"W": PAIRS})
    return model.fit(DATA, draws=2000, progressbar=False)


def test_small_counts_have_the_posterior_of_long_nuts(fit):
    theirs, ours = json.loads((STORE / "nuts.json").read_text()), fit.idata.posterior
    names = {"sd": "mrf(region)_sd", "mix": "mrf(region)_mix", "effect": "mrf(region)"}
    for name, reference in theirs.items():
        assert_agree(moments(ours[names.get(name, name)]), reference, name)


def test_a_purely_spatial_effect_is_mgcvs():
    priors = {"mrf(region)": pm.LogNormal.dist(0, 30)}
    priors |= dict.fromkeys(["Intercept", "x"], pm.Normal.dist(0, 100))
    formula, mainland = COUNTS.replace("=W", "=W, mix=1"), PAIRS[PAIRS.b < 50]
    model = gm.GAM(formula, "poisson", priors=priors, constants={"W": mainland})
    step = model.laplace(DATA[DATA.region < 50])
    every = MGCV.assign(x=0, expected=1)
    assert_allclose(np.log(step.predict(every)), MGCV.link, atol=1e-3)


def test_the_gaussian_criterion_is_the_dense_marginal_likelihood():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"region": rng.choice(DATA.region, 150), "g": np.arange(150) % 50})
    data["y"] = np.sin(data.region / 5) + rng.normal(size=50)[data.g] + rng.normal(size=150)
    priors = {"Intercept": pm.Normal.dist(0, 2)}
    model = gm.GAM("y ~ mrf(region, graph=W) + re(g)", priors=priors, constants={"W": PAIRS})
    solution = model.laplace(data).solution
    criterion, structure = solution.criterion, solution.structure

    def dense(rho):
        value = {name: own[0] for name, own in structure.values(rho).items()}
        regions = bym2_covariance(LINKS, value["mrf(region)_mix"])[np.ix_(data.region, data.region)]
        covariance = 4 + value["mrf(region)_sd"] ** 2 * regions + value["sigma"] ** 2 * np.eye(150)
        covariance += value["re(g)_sd"] ** 2 * np.equal.outer(*[data.g.to_numpy()] * 2)
        cost = criterion.hyperprior.tables(rho[None]).sum()
        return cost - stats.multivariate_normal(cov=covariance).logpdf(data.y)

    def slopes(function, rho):
        return np.array([function(rho + h) - function(rho - h) for h in 1e-4 * np.eye(4)]) / 2e-4

    rho, marginal = solution.mode.rho + 0.5, Marginal.from_criterion(criterion)
    point = criterion.at(rho, solution.mode.point.latent)
    found, (value, gradient) = criterion.derivatives(point), marginal.gradient(rho)
    assert value == pytest.approx(point.value)
    assert value - solution.mode.point.value == pytest.approx(dense(rho) - dense(rho - 0.5))
    assert_allclose([found.gradient, gradient], [slopes(dense, rho)] * 2, atol=1e-5)
    assert_allclose(found.hessian, slopes(lambda at: marginal.gradient(at)[1], rho), atol=1e-4)
    assert marginal.edf(rho[None]).sum() == pytest.approx(point.edf().sum())
