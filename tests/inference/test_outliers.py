"""Student-t outliers at high leverage: the heaviest mode is found, and modes are weighed."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

import gampymc as gm
from tests.distributed.frames import cut


def contaminated(rows=80, covariates=1, outliers=5, far=4.0, clusters=1, mean=np.positive, seed=0):
    """A plane with noise of sd 0.1, then clusters that lie far along its slope and far off it."""
    rng = np.random.default_rng(seed)
    x = rng.random((rows + outliers, covariates))
    eta = 2 * x.sum(axis=1) / covariates**0.5
    side = (-1.0) ** (np.arange(outliers) % clusters)
    x[rows:] = 0.5 + side[:, None] * rng.normal(far, 0.1, x[rows:].shape) / covariates**0.5
    eta[rows:] = eta[:rows].mean() - side
    frame = pd.DataFrame(x).add_prefix("x").assign(g=rng.choice(list("abcdefgh"), len(x)))
    return frame.assign(y=rng.normal(mean(eta), 0.1)), mean(eta[:rows])


def plane(count):
    return "y ~ " + " + ".join(f"x{i}" for i in range(count))


CASES = {
    "a line": (plane(1), {}, {}),
    "one row that also sets the prior's scale": (plane(1), {}, {"outliers": 1, "far": 1000}),
    "two clusters": (plane(3), {}, {"covariates": 3, "outliers": 12, "clusters": 2}),
    "a masked cluster": (plane(20), {}, {"rows": 300, "covariates": 20, "outliers": 40}),
    "pinned nu": (plane(1), {"priors": {"nu": 4}}, {}),
    "a modelled sigma": (["y ~ x0", "sigma ~ g"], {}, {}),
    "a modelled nu": (["y ~ x0", "nu ~ 1"], {}, {}),
    "a log link": (plane(1), {"link": "log"}, {"mean": np.exp}),
    "groups": ("y ~ x0 + re(g)", {}, {}),
    "a smooth beside": ("y ~ s(x0, k=6) + x1", {}, {"rows": 200, "covariates": 2, "outliers": 10}),
    "many rows": (plane(1), {}, {"rows": 20_000, "outliers": 3, "far": 500}),
}


@pytest.mark.parametrize("name", CASES)
def test_the_search_finds_the_fit_to_the_other_rows(name):
    formula, options, design = CASES[name]
    frame, truth = contaminated(**design)
    fitted = gm.GAM(formula, "t", **options).laplace(frame).predict()[: len(truth)]
    assert np.std(fitted - truth) < 0.1  # a fit through the outliers is off by 0.5


def test_a_fifth_of_the_rows_as_outliers_beside_little_noise():
    frame, truth = contaminated(rows=240, outliers=60)
    frame["y"] -= 0.9 * np.r_[frame.y[:240] - truth, np.zeros(60)]
    assert np.std(gm.GAM("y ~ x0", "t").laplace(frame).predict()[:240] - truth) < 0.01


def test_outliers_in_one_partition():
    frame, truth = contaminated(rows=3000, outliers=3, far=200)
    step = gm.GAM("y ~ x0", "t").laplace(cut(frame, 0.3, 0.9))
    assert np.std(step.predict(frame[:3000]) - truth) < 0.02


def slope_cdf(frame, intercepts, slopes, sigmas, nus):
    """By quadrature on these grids, under the default priors as the manual gives them."""
    x, y = frame.x0.to_numpy(), frame.y.to_numpy()
    eta = intercepts[:, None, None] + slopes[:, None] * x
    prior = -np.mean((eta - y.mean()) ** 2, axis=-1) / (10 * y.std()) ** 2 / 2
    squares, logs = (y - eta) ** 2, []
    for sigma, nu in np.broadcast(sigmas[:, None], nus):
        rows = len(y) * stats.t.logpdf(0, nu, scale=sigma)
        rows -= (nu + 1) / 2 * np.log1p(squares / (nu * sigma**2)).sum(axis=-1)
        hyper = stats.t.logpdf(sigma / y.std(), 3) + stats.gamma.logpdf(nu, 2, scale=10)
        logs.append(logsumexp(rows + prior, axis=0) + hyper + np.log(sigma * nu))
    return np.cumsum(softmax(logsumexp(logs, axis=0)))


def assert_follows(fit, slopes, cdf):
    draws = fit.idata.posterior["x0"].to_numpy().ravel()
    edges = slopes + (slopes[1] - slopes[0]) / 2
    # The 0.1% point of Kolmogorov's statistic, at the least ESS that a fit accepts.
    assert np.abs(np.mean(draws[:, None] < edges, axis=0) - cdf).max() < 1.95 / np.sqrt(1000)


@pytest.mark.parametrize("inference", ["auto", "joint_nuts"])
def test_two_modes_are_weighed_as_by_quadrature(inference):
    frame, _ = contaminated(rows=30, outliers=6, far=3.0, seed=3)
    slopes = np.arange(-0.6, 2.6, 0.025)
    grids = np.geomspace(0.02, 1.2, 24), np.geomspace(0.25, 150, 20)
    cdf = slope_cdf(frame, np.arange(-0.35, 1.7, 0.025), slopes, *grids)
    assert 0.15 < cdf[np.searchsorted(slopes, 1)] < 0.85
    with warnings.catch_warnings(action="error", category=gm.GAMWarning):
        fit = gm.GAM("y ~ x0", "t").fit(frame, inference=inference)
    assert_follows(fit, slopes, cdf)
    # The residuals from a line between the two modes would look overdispersed.
    assert (fit.check().residuals["test"] == "passed").all()


@pytest.mark.parametrize("on_dask", [False, True])
def test_two_modes_at_the_same_hyperparameters(on_dask):
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(0, 0.01, 30), 1, 1, 1, 1]
    frame = pd.DataFrame({"x0": x, "y": rng.normal(np.r_[np.zeros(30), 1, 1, -1, -1], 0.1)})
    slopes = np.arange(-2, 2, 0.01)
    cdf = slope_cdf(frame, np.arange(-0.15, 0.15, 0.005), slopes, np.array([0.1]), np.array([3.0]))
    assert 0.1 < cdf[np.searchsorted(slopes, 0)] < 0.9
    model = gm.GAM("y ~ x0", "t", priors={"sigma": 0.1, "nu": 3})
    assert_follows(model.fit(cut(frame, 0.5) if on_dask else frame), slopes, cdf)
