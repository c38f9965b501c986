"""`ar` as a latent process and `gp(kernel="ou")`, against dense process regression."""

import arviz as az
import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax

import gampymc as gm
from gampymc.formula.terms import autoregression
from tests.acceptance.agreement import MEAN_TOLERANCE, SD_TOLERANCE, moments
from tests.series import conditional, correlation, noise

RNG = np.random.default_rng(0)
TIMES = np.sort(RNG.choice(2000, 90, replace=False)) / 20
TIED = pd.DataFrame({"t": TIMES, "y": noise(RNG, TIMES, np.exp(-1 / 4))}).sample(
    150, replace=True, random_state=0
)
TIED["y"] += RNG.normal(0, 0.4, len(TIED))
PINNED = {"Intercept": pm.Normal.dist(0, 2), "sigma": 0.4, "gp(t)": 1.1}


def counts(phi, seed=0):
    rng = np.random.default_rng(seed)
    steps = [np.sort(rng.choice(50, 40, replace=False)) for _ in range(5)]
    latent = np.concatenate([noise(rng, t, phi) for t in steps])
    rows = {"t": np.concatenate(steps), "g": np.repeat(list("abcde"), 40), "latent": latent / 2}
    return pd.DataFrame(rows | {"y": rng.poisson(np.exp(4 + latent / 2))}).sample(
        frac=1, random_state=0
    )


@pytest.mark.parametrize(("option", "prior"), [(", corrlen=4", {}), ("", {"gp(t)_corrlen": 4})])
def test_the_process_is_exact_at_between_and_beyond_the_times(option, prior):
    fit = gm.GAM(f"y ~ gp(t, kernel='ou'{option})", priors=PINNED | prior).fit(TIED)
    new = np.array([TIMES[7], 103, -2, 50.01, 101, 50.02, 300, 101, 102, 20.01, TIMES[-1] + 0.01])
    whole = 4 + 1.1**2 * correlation(np.append(TIED.t, new), np.exp(-1 / 4))
    whole += np.diag(np.repeat([0.4**2, 0], [len(TIED), len(new)]))
    mean, variance = conditional(whole, len(TIED), TIED.y)
    sd, error = np.sqrt(variance.diagonal()), 4.5 / np.sqrt(4000)
    band = fit.predict_interval({"t": new})
    assert_allclose(band["mean"], mean, atol=error * sd.max())
    assert_allclose(band["sd"], sd, rtol=error)
    draws = fit.predict_draws({"t": new}).to_numpy().reshape(-1, len(new))
    assert_allclose((np.cov(draws.T) - variance) / np.outer(sd, sd), 0, atol=error * 2**0.5)


def test_a_short_length_is_learned_from_ten_years_of_days():
    rng, day = np.random.default_rng(0), np.arange(3653)
    weather = 3 * noise(rng, day, np.exp(-1 / 2.6)) + rng.normal(0, 1, len(day))
    dates = pd.date_range("2010-01-01", periods=len(day))
    data = {"date": dates, "y": 10 * np.cos(2 * np.pi * day / 365.25) + weather}
    found = gm.GAM("y ~ s(date, period=365.25, k=8) + gp(date, kernel='ou')").laplace(data)
    # The standard error of the length is about 8%.
    assert found.hyperparameters["gp(date)_corrlen"] == pytest.approx(2.6, rel=0.25)
    assert found.hyperparameters["gp(date)_sd"] == pytest.approx(3, rel=0.1)


def test_the_process_is_the_same_on_dask_and_with_rounding_in_the_times():
    model = gm.GAM("y ~ gp(t, kernel='ou')")
    plain = model.laplace(TIED).hyperparameters
    blurred = TIED.assign(t=TIED.t * (1 + 2e-16 * (np.arange(len(TIED)) % 3)))
    for data in (dd.from_pandas(TIED.reset_index(drop=True), 2), blurred):
        assert model.laplace(data).hyperparameters == pytest.approx(plain, rel=1e-4)


def test_too_many_times_get_a_truncated_process(monkeypatch):
    monkeypatch.setattr(autoregression, "MOST_TIMES", 50)
    day = np.arange(1000)
    with pytest.warns(gm.GAMWarning, match="too short for its truncated basis"):
        gm.GAM("y ~ gp(t, kernel='ou')").laplace(
            {"t": day, "y": noise(np.random.default_rng(0), day, 0.7)}
        )
    term = (
        gm.GAM("y ~ gp(t, kernel='ou', corrlen=4)").laplace(TIED).solution.structure.term("gp(t)")
    )
    assert term.shrinkage.field is None


@pytest.mark.parametrize("phi", [0.7, -0.6])
def test_large_counts_agree_with_gaussian_regression_on_their_logs(phi, tmp_path):
    """The log of a count near 55 has a variance of about 1 / count."""
    data, label = counts(phi), "ar(t, by=g)"
    priors = {"Intercept": pm.Normal.dist(4, 1), label: 0.5}
    fit = gm.GAM(f"y ~ {label}", "poisson", priors=priors).fit(data, draws=500)
    new = pd.DataFrame({"t": [50, 51, 53, 7], "g": list("aaaz")})
    both, grid = pd.concat([data, new]), np.linspace(phi - 0.29, phi + 0.29, 40)
    logs, moments = [], []
    for value in grid:
        whole = 1 + 0.25 * correlation(both.t, value, both.g) + np.diag(1 / both.y.fillna(np.inf))
        known, y = len(data), np.log(data.y) - 4
        logs.append(stats.multivariate_normal.logpdf(y, cov=whole[:known, :known]))
        mean, variance = conditional(whole, known, y)
        moments.append([[value, *mean], [value**2, *(variance.diagonal() + mean**2)]])
    mean, squares = np.average(moments, axis=0, weights=np.exp(logs - np.max(logs)))
    sd = np.sqrt(squares - mean**2)
    fit.save(tmp_path / "fit.nc")
    band = gm.load(tmp_path / "fit.nc").predict_interval(new, "link")
    corr = fit.summary().parameters.loc[f"{label}_corr"]
    assert_allclose(([corr["mean"], *(band["mean"] - 4)] - mean) / sd, 0, atol=0.25)
    assert_allclose([corr["sd"], *band["sd"]], sd, rtol=0.15)
    assert fit.check().ok
    plt.close(fit.plot())


@pytest.mark.filterwarnings("ignore:Numba will use object mode")
def test_additive_has_the_prior_of_the_process_and_goes_on_from_it():
    times = np.array([0.0, 0.5, 2.0, 2.2, 3.0, 4.0, 1.0])
    terms = gm.Additive("ar(t)", {"t": times[:4]}, priors={"ar(t)": 2, "ar(t)_corr": 0.6})
    with pm.Model():
        both = [terms.prior("f"), terms.conditional("new", {"t": times[4:]})]
        draws = np.hstack(pm.draw(both, 1500, random_seed=0, mode="FAST_COMPILE"))
    assert_allclose(np.cov(draws.T) / 4, correlation(times, 0.6), atol=4.5 * np.sqrt(2 / 1500))


@pytest.mark.parametrize("sd", [0.35, 0.15])
def test_a_modelled_noise_beside_a_process_that_could_take_all_of_it(sd):
    """Against a Kalman filter, on a dense grid of the three free parameters."""
    rng, t = np.random.default_rng(0), np.arange(300)
    z = rng.uniform(-1, 1, len(t))
    y = noise(rng, t, 0.9) + rng.normal(0, sd * np.exp(z / 2))
    priors = {
        "Intercept": pm.Normal.dist(0, 1e-3),
        "sigma_Intercept": pm.Normal.dist(0, 3),
        "sigma_z": pm.Normal.dist(0, 3),
        "gp(t)": pm.LogNormal.dist(0, 1),
    }
    model = gm.GAM(["y ~ gp(t, kernel='ou', corrlen=10)", "sigma ~ z"], priors=priors)
    fit = model.fit({"t": t, "z": z, "y": y})

    at, phi = np.mgrid[-12:0:0.125, -8:8:0.125, -0.4:0.5:0.06].reshape(3, -1).T, np.exp(-1 / 10)
    logs = stats.norm.logpdf(at, 0, [3, 3, 1]).sum(axis=1)
    mean, variance = 0.0, (stationary := np.exp(2 * at[:, 2]))
    for value, x in zip(y, z, strict=True):
        own = np.exp(2 * (at[:, 0] + x * at[:, 1]))
        total, error = variance + own, value - mean
        logs -= (error**2 / total + np.log(total)) / 2
        mean = phi * (mean + variance / total * error)
        variance = phi**2 * variance * own / total + (1 - phi**2) * stationary
    weights, drawn = softmax(logs), fit.idata.posterior
    exact = {"mean": weights @ at, "sd": np.sqrt(weights @ (at - weights @ at) ** 2)}
    ours = np.dstack([drawn["sigma_Intercept"], drawn["sigma_z"], np.log(drawn["gp(t)_sd"])])
    assert fit.posterior.problem is None
    assert az.ess(ours, chain_axis=0, draw_axis=1).min() > 400
    for key, tolerance in {"mean": MEAN_TOLERANCE, "sd": SD_TOLERANCE}.items():
        error = az.mcse(ours, method=key, chain_axis=0, draw_axis=1)
        assert np.all(np.abs(moments(ours)[key] - exact[key]) < tolerance * exact["sd"] + 2 * error)


def test_a_smooth_noise_that_vanishes_in_the_search_is_still_found():
    rng, t = np.random.default_rng(0), np.arange(300)
    z, x = rng.uniform(-1, 1, (2, len(t)))
    truth = noise(rng, t, 0.9)
    y = truth + rng.normal(0, 0.4 * np.exp(z / 2))
    model = gm.GAM(["y ~ s(x) + s(t) + gp(t, kernel='ou')", "sigma ~ s(z)"])
    found = model.laplace({"t": t, "x": x, "z": z, "y": y})
    # With no noise the ratio is 1. A Kalman smoother that knows the parameters gives about 0.65.
    assert np.std(found.predict() - truth) / np.std(y - truth) < 0.85
