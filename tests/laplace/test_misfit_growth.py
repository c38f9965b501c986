"""A basis grows for structure that new data would have too, and never for noise."""

import warnings
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

import gampymc as gm
from tests.misfit import MISFITS, MODELS, rmse, simulate, without_growth

DATA = Path(__file__).parents[2] / "examples" / "data"


def size(step):
    return max(np.prod(term.size or 0) for term in step.solution.structure.by_label.values())


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("misfit", MISFITS)
def test_misfit_costs_no_more_than_at_the_first_size(misfit, model, recwarn):
    gam, ratios = gm.GAM(f"y ~ {MODELS[model].terms}", MISFITS[misfit]), []
    for seed, n in enumerate([100, 100, 400, 400, 1000]):
        data = simulate(misfit, model, n, seed)
        with without_growth():
            first = rmse(gam.laplace(data), data)
        ratios.append(rmse(gam.laplace(data), data) / first)
    assert np.median(ratios) < 1.1
    assert max(ratios) < 1.5
    assert not [each for each in recwarn if "too small" in str(each.message)]


@pytest.mark.parametrize("misfit", MISFITS)
def test_misfit_never_brings_advice_to_raise_k(misfit):
    data = simulate(misfit, "curve", 1000, 0)
    with warnings.catch_warnings(record=True, action="always") as seen:
        fit = gm.GAM("y ~ s(x, k=20)", MISFITS[misfit]).fit(data, inference="plugin")
    said = [str(each.message) for each in seen] + list(fit.check().problems)
    assert not [each for each in said if "too small" in each]


@pytest.mark.parametrize("misfit", ["overdispersed counts", "repeated rows", "one outlier"])
def test_dask_grows_as_memory_does(misfit):
    data = simulate(misfit, "curve", 1000, 1)
    gam = gm.GAM("y ~ s(x)", MISFITS[misfit])
    assert size(gam.laplace(dd.from_pandas(data, npartitions=3))) == size(gam.laplace(data)) == 20


def test_overdispersed_ozone_stays_within_its_counts():
    air = pd.read_csv(DATA / "airquality.csv").dropna()
    step = gm.GAM("Ozone ~ s(Solar.R)", "poisson").laplace(air)
    assert step.predict({"Solar.R": np.arange(7, 335.0)}).max() < 100  # mgcv's peak is 62


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(12, 50), st.floats(0, 6), st.sampled_from(["white", "red", "repeated"]))
def test_a_wave_is_found_in_any_noise(cycles, phase, noise):
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 1000)
    errors = lfilter([1], [1, -0.5 * (noise == "red")], rng.normal(0, 0.4, 1000))
    truth = np.sin(2 * np.pi * cycles * x + phase)
    data = pd.DataFrame({"x": x, "y": truth + errors, "mean": truth})
    data = pd.concat([data] * (3 if noise == "repeated" else 1))
    assert rmse(gm.GAM("y ~ s(x)").laplace(data), data) < 0.42  # A flat curve has 0.71.


@pytest.mark.parametrize(
    "truth",
    [
        lambda x: 1.0 * (x > 0.47),
        lambda x: 2 * np.exp(-(((x - 0.3) / 0.01) ** 2) / 2),
        lambda x: np.sin(70 * x**2),
    ],
    ids=["step", "bump", "chirp"],
)
def test_detail_that_is_no_steady_wave_is_found(truth):
    rng = np.random.default_rng(0)
    x = rng.random(2000)
    data = pd.DataFrame({"x": x, "y": rng.normal(truth(x), 0.2), "mean": truth(x)})
    with without_growth():
        first = rmse(gm.GAM("y ~ s(x)").laplace(data), data)
    assert rmse(gm.GAM("y ~ s(x)").laplace(data), data) < 0.7 * first


@pytest.mark.parametrize(
    ("terms", "n", "truth"),
    [
        ("s(x)", 300, lambda d: np.sin(40 * np.pi * d.x**2)),
        ("s(x)", 300, lambda d: 6 * np.exp(-(((d.x - 0.4) / 0.015) ** 2))),
        ("te(x, z)", 200, lambda d: np.sin(10 * np.pi * d.x) * np.cos(2 * np.pi * d.z)),
        ("te(x, z, u)", 1000, lambda d: np.sin(4 * np.pi * d.x) * np.cos(2 * np.pi * d.z) + d.u),
    ],
    ids=["chirp", "peak", "two inputs", "three inputs"],
)
def test_strong_detail_in_few_rows_is_found(terms, n, truth):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.random((n, 3)), columns=list("xzu")).assign(mean=truth)
    data["y"] = rng.normal(data["mean"], 0.2)
    assert rmse(gm.GAM(f"y ~ {terms}").laplace(data), data) < 0.2  # the noise's own sd


@pytest.mark.parametrize("held_out", range(60, 72, 3))
def test_a_forecast_follows_the_trend_whatever_the_season(held_out):
    co2 = pd.read_csv(DATA / "co2.csv", parse_dates=["date"])
    step, later = gm.GAM("co2 ~ s(date)").laplace(co2[:-held_out]), co2[-held_out:]
    assert size(step) > 100
    assert np.sqrt(np.mean((step.predict(later) - later.co2) ** 2)) < 4  # mgcv's is 2.3 to 3


def test_a_forecasts_band_holds_the_seasons_to_come():
    co2 = pd.read_csv(DATA / "co2.csv", parse_dates=["date"])
    fit, later = gm.GAM("co2 ~ s(date)").fit(co2[:-60], draws=250), co2[-60:]
    band = fit.predict_interval(later, ci_prob=0.95)
    assert later.co2.between(band["lower"], band["upper"]).mean() > 0.8
    assert 1.5 < band["sd"].iloc[6] < band["sd"].iloc[-1] < 5  # The season's own rms is 2.1.
    assert band["mean"].to_numpy() == pytest.approx(
        fit.predict_draws(later).mean(axis=(0, 1)), abs=0.2
    )


@pytest.mark.parametrize("terms", ["s(x)", "s(x, by=g)", "s(x) + fs(x, g)", "te(x, z)"])
def test_every_grown_spline_goes_on_along_its_trend_at_both_ends(terms, tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.random(1500), "z": rng.random(1500), "g": ["a", "b"] * 750})
    data["y"] = rng.normal(3 * data.x + np.sin(30 * np.pi * data.x), 0.3)
    fit = gm.GAM(f"y ~ {terms}").fit(data, draws=200)
    beyond = {"x": [-0.3, 1.3], "z": 0.5, "g": "a"}
    # The wave's own tangent would be 28 away, and its leak into a line is under 0.3.
    assert fit.predict(beyond) == pytest.approx([-0.9, 3.9], abs=1)

    end, step = data.x.max(), 1e-6
    near = fit.predict({"x": end + step * np.array([-1, 0, 1]), "z": 0.5, "g": "a"})
    assert np.diff(near)[1] == pytest.approx(np.diff(near)[0], rel=0.01)
    fit.save(tmp_path / "fit.nc")
    assert gm.load(tmp_path / "fit.nc").predict(beyond) == pytest.approx(fit.predict(beyond))


GRID = np.linspace(0, 1, 300)


@pytest.mark.parametrize(
    ("process", "kernel"),
    [
        (gm.ExpSquared1d(GRID, 0.1, 1), lambda d: np.exp(-(d**2) / 0.02)),
        (gm.OrnsteinUhlenbeck1d(GRID, 0.1, 1), lambda d: np.exp(-d / 0.1)),
        (gm.OrnsteinUhlenbeck1d(GRID, 0.1, 1, sd=1), lambda d: np.exp(-d / 0.1)),
    ],
    ids=["smooth", "rough", "pinned"],
)
def test_the_algebras_default_truncation_leaves_the_exact_process(process, kernel):
    rng, covariance = np.random.default_rng(3), kernel(np.abs(GRID[:, None] - GRID))
    path = rng.multivariate_normal(np.zeros(300), covariance, method="eigh")
    y = rng.normal(path, 0.1, (20, 300))
    fit = gm.GAM(process, priors={"sigma": 0.1}).fit(np.tile(GRID, 20), y.ravel())

    gain = np.linalg.solve(covariance + 0.01 / 20 * np.eye(300), covariance).T
    mean, sd = gain @ y.mean(axis=0), np.sqrt(np.diag(covariance - gain @ covariance))
    band = fit.predict_interval(GRID)
    assert np.abs((band["mean"] - mean) / sd).max() < 0.25
    assert band["sd"].to_numpy() == pytest.approx(sd, rel=0.1)


def test_a_large_product_starts_small_and_grows_to_what_the_data_need():
    rng = np.random.default_rng(0)
    at, margin = rng.random((3000, 2)), gm.ExpSquared1d(GRID[::6], 0.08, 1)
    formula = gm.Kron(margin(gm.x[:, 0]), margin(gm.x[:, 1]))
    assert formula.design_matrix(at[:1]).shape[1] < 200
    truth = np.sin(25 * at[:, 0]) * np.cos(9 * at[:, 1])
    step = gm.GAM(formula).laplace(at, rng.normal(truth, 0.02))
    assert np.std(step.predict() - truth) < 0.01


def test_a_listed_prior_sets_the_number_of_functions():
    process = gm.ExpSquared1d(GRID, 0.1, 1, prior=(np.zeros(7), np.eye(7)))
    assert (
        len(gm.GAM(process).laplace(GRID, np.random.default_rng(0).normal(size=300)).coefficients)
        == 7
    )


def test_a_trend_beside_a_process_for_the_noise_stays_small():
    t = np.arange(1000) / 1000
    noise = lfilter([0.36], [1, -0.7], np.random.default_rng(0).normal(size=1000))
    gam = gm.GAM("y ~ s(t) + gp(t, kernel='ou', corrlen=0.003, energy=0.6)")
    with warnings.catch_warnings(action="ignore"):
        step = gam.laplace({"t": t, "y": np.sin(6 * t) + noise})
    assert step.solution.structure.by_label["s(t)"].size == 20


@pytest.mark.parametrize(("k", "speed"), [(3, 6), (4, 12), (5, 12)])
def test_a_stated_k_too_small_for_a_slow_curve_warns(k, speed):
    x = np.random.default_rng(0).random(1000)
    y = np.random.default_rng(1).normal(np.sin(speed * x), 0.3)
    with pytest.warns(gm.GAMWarning, match="k is too small"):
        gm.GAM(f"y ~ s(x, k={k})").laplace({"x": x, "y": y})


@pytest.mark.parametrize(
    ("misfit", "model", "n", "seed"),
    [
        ("autocorrelated counts", "by", 10_000, 5),
        ("autocorrelated counts", "fs", 10_000, 1),
        ("one outlier", "curve", 1000, 5),
    ],
)
def test_a_bump_of_skewed_red_noise_or_an_outliers_pull_is_no_feature(misfit, model, n, seed):
    gam = gm.GAM(f"y ~ {MODELS[model].terms}", MISFITS[misfit])
    assert size(gam.laplace(simulate(misfit, model, n, seed))) <= 20


def test_a_burst_of_red_noise_is_seldom_a_feature():
    grown = 0
    for seed in range(20):
        rng = np.random.default_rng([seed, 1])
        x = np.sort(rng.random(1000))
        noise = lfilter([1], [1, -0.6], rng.normal(0, 0.3, 1000)) * np.where(x // 0.15 == 2, 10, 1)
        grown += size(gm.GAM("y ~ s(x)").laplace({"x": x, "y": np.sin(6 * x) + noise})) > 20
    assert grown <= 4  # At one in 15, more has a chance of 0.01.


def test_a_narrow_hill_on_a_surface_is_found():
    rng = np.random.default_rng(0)
    x, z = rng.random((2, 2000))
    hill = 4 * np.exp(-((x - 0.3) ** 2 + (z - 0.6) ** 2) / 0.003)
    data = pd.DataFrame({"x": x, "z": z, "y": rng.normal(hill, 0.4), "mean": hill})
    with without_growth():
        first = rmse(gm.GAM("y ~ te(x, z)").laplace(data), data)
    assert rmse(gm.GAM("y ~ te(x, z)").laplace(data), data) < 0.85 * first
