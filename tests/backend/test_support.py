"""Joint NUTS on posteriors that press against a wall, against sums over a grid."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import gampymc as gm
from tests.acceptance.agreement import MEAN_TOLERANCE, SD_TOLERANCE


def assert_agrees(model, data, axes, log_posterior):
    fit = model.fit(data, inference="joint_nuts", progressbar=False)
    assert not fit.idata.sample_stats["diverging"].any()
    grid = np.meshgrid(*axes.values(), indexing="ij")
    weights = special.softmax(log_posterior(*grid))
    for name, values in zip(axes, grid, strict=True):
        mean, draws = np.sum(weights * values), fit.idata.posterior[name].values
        sd = np.sqrt(np.sum(weights * (values - mean) ** 2))
        assert abs(draws.mean() - mean) < MEAN_TOLERANCE * sd
        assert abs(draws.std() / sd - 1) < SD_TOLERANCE


def test_maxima_with_an_upper_end():
    y = stats.genextreme.ppf((np.arange(30) + 0.5) / 30, 0.4)
    priors = {"Intercept": pm.Normal.dist(0, 1), "sigma": pm.HalfNormal.dist(0.5)}

    def log_posterior(mu, sigma, xi):
        rows = sum(stats.genextreme.logpdf(each, -xi, mu, sigma) for each in y)
        return rows - mu**2 / 2 - 2 * sigma**2 - 2 * xi**2

    axes = {
        "Intercept": np.linspace(-0.9, 0.9, 49),
        "sigma": np.linspace(0.5, 1.8, 51),
        "xi": np.linspace(-1.1, 0.4, 53),
    }
    assert_agrees(gm.GAM("y ~ 1", "gev", priors=priors), {"y": y}, axes, log_posterior)


def test_a_mean_near_zero_under_the_identity_link():
    x, y = np.arange(12.0), np.array([1, 0, 0, 1, 0, 2, 1, 4, 2, 3, 6, 4])
    priors = {"Intercept": pm.Normal.dist(1, 0.5), "x": pm.Normal.dist(0, 1)}

    def log_posterior(a, b):
        rows = stats.poisson.logpmf(y, a[..., None] + b[..., None] * x).sum(axis=-1)
        return np.nan_to_num(rows, nan=-np.inf) - 2 * (a - 1) ** 2 - b**2 / 2

    axes = {"Intercept": np.linspace(0, 2.5, 200), "x": np.linspace(-0.2, 0.8, 200)}
    model = gm.GAM("y ~ x", "poisson", link="identity", priors=priors)
    assert_agrees(model, {"x": x, "y": y}, axes, log_posterior)


def test_a_best_fit_on_the_edge_is_refused_with_the_link_to_use():
    data = {"x": np.arange(40.0), "y": (np.arange(40) % 4 == 0) | (np.arange(40) > 20)}
    with pytest.raises(gm.GAMError, match=r"on the edge\. Use link='logit'"):
        gm.GAM("y ~ x", "bernoulli", link="log").laplace(data)


@pytest.mark.parametrize(("link", "x"), [("identity", -3.0), ("inverse", 4.0)])
def test_a_prediction_beyond_the_edge_warns(link, x):
    near = np.linspace(0, 1, 60)
    data = {"x": near, "y": np.random.default_rng(0).gamma(20, (1 + near) / 20)}
    fit = gm.GAM("y ~ x", "gamma", link=link).fit(data, inference="plugin", progressbar=False)
    with pytest.warns(gm.GAMWarning, match="impossible mean at 1 of 3 rows, first at row 2"):
        assert fit.predict({"x": [np.nan, 0.5, x]})[2] < 0
