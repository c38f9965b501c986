"""Means under unbounded links, which a few draws must not decide."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gampymc.results.draws.robust import robust_band

ENDS = np.array([0.055, 0.945])
SCORES = np.random.default_rng(0).permutation(stats.norm.ppf((np.arange(4000) + 0.5) / 4000))


def flat(array):
    return array.to_numpy().reshape(-1, array.shape[-1])


def inside(band):
    return ((band["lower"] <= band["mean"]) & (band["mean"] <= band["upper"])).all()


@pytest.fixture(scope="module")
def sparse(lab):
    """Counts with a mean of 0.3 between 0.5 and 0.7, and none elsewhere."""
    x = np.linspace(0, 1, 300)
    y = np.random.default_rng(0).poisson(0.3 * (np.abs(x - 0.6) < 0.1))
    return lab.new("y ~ s(x, k=10)", {"x": x, "y": y}, family="poisson", inference="plugin")


@pytest.mark.parametrize("sd", [0.0, 0.1, 0.5, 1.0])
def test_a_well_determined_mean_is_the_log_normals(sd):
    draws = np.exp(sd * SCORES)
    mean, spread, *ends = robust_band(draws[None], ENDS)[0]
    assert mean == pytest.approx(np.exp(sd**2 / 2), rel=2e-3)
    assert [mean, spread, *ends] == pytest.approx(
        [draws.mean(), draws.std(), *np.quantile(draws, ENDS)]
    )


@pytest.mark.parametrize("sd", [4, 20, 250])
def test_a_very_wide_log_normal_gives_its_median(sd):
    with np.errstate(over="ignore"):
        mean, spread = robust_band(np.exp(sd * SCORES)[None], ENDS)[0, :2]
    assert abs(np.log(mean)) < 4 * sd * np.sqrt(np.pi / 2 / 1000)
    assert spread > np.exp(sd)


@pytest.mark.parametrize("wild", [1e9, -1e9, np.inf, np.nan])
@pytest.mark.parametrize(("centre", "signed"), [(1, False), (0, True)])
def test_a_few_wild_draws_change_nothing(wild, centre, signed):
    draws = centre + 0.1 * SCORES
    draws[:3] = wild
    assert robust_band(draws[None], ENDS, signed)[0, :2] == pytest.approx([centre, 0.1], abs=1e-3)


def test_a_minor_mode_cannot_pull_the_mean_out_of_its_interval():
    draws = np.exp(0.05 * SCORES)
    draws[:120] *= 30
    mean, _, lower, upper = robust_band(draws[None], ENDS)[0]
    assert lower < mean < upper


def test_sparse_counts_are_predicted_inside_their_intervals(sparse):
    data = {"x": np.linspace(-0.5, 1.5, 201)}
    point, band = sparse.predict(data), sparse.predict_interval(data)
    assert flat(sparse.predict_draws(data)).mean(axis=0).max() > 100
    assert 0.2 < point.max() < 0.7
    assert inside(band)
    assert (band["sd"] < 10 * band["upper"]).all()
    observation = sparse.predict_interval(data, "observation")
    for mean in band["mean"], observation["mean"], sparse.predict_variance(data)[0]:
        assert np.asarray(mean) == pytest.approx(point, rel=1e-12, abs=0)
    alone = [sparse.predict({"x": [x]})[0] for x in data["x"][::20]]
    assert alone == pytest.approx(point[::20], rel=1e-9, abs=0)


def test_an_observation_far_from_sparse_counts_may_still_be_zero(sparse):
    data = {"x": [-30.0, -5.0, 5.0]}
    assert (np.exp(-flat(sparse.predict_draws(data))).mean(axis=0) > 0.1).all()
    assert (sparse.predict_interval(data, "observation")["lower"] == 0).all()


def test_the_curve_has_no_jump_between_the_mean_and_the_median(sparse):
    point = sparse.predict({"x": np.linspace(0, 1, 10_000)})
    assert np.abs(np.diff(np.log(point))).max() < 0.03


@pytest.mark.parametrize("kind", ["difference", "ratio"])
def test_contrasts_of_sparse_counts_stay_inside_their_intervals(sparse, kind):
    data, peak = {"x": np.linspace(-0.5, 1.5, 41)}, {"x": [0.62]}
    band = sparse.contrast(data, peak, kind)
    compare = np.divide if kind == "ratio" else np.subtract
    draws = compare(flat(sparse.predict_draws(data)), flat(sparse.predict_draws(peak)))
    assert band[["lower", "upper"]].to_numpy() == pytest.approx(
        np.quantile(draws, ENDS, axis=0).T, rel=0.02
    )
    assert inside(band)
    assert band["mean"].abs().max() < 2
    same = sparse.contrast(data, data, kind)
    assert same[["mean", "sd"]].to_numpy() == pytest.approx(np.tile([kind == "ratio", 0], (41, 1)))


def test_a_new_group_keeps_the_log_normals_mean(lab):
    rng, g = np.random.default_rng(1), np.arange(200) % 40
    data = {"g": g, "y": rng.poisson(np.exp(1 + rng.normal(size=40)[g]))}
    fit = lab.new("y ~ re(g)", data, family="poisson", priors={"re(g)": 1.0, "Intercept": 1.0})
    means = fit.predict({"g": 100 + np.arange(100)})
    assert means.mean() == pytest.approx(np.exp(1.5), rel=4 * np.sqrt((np.e - 1) / 400_000))


@pytest.mark.filterwarnings("ignore:The inverse link gives an impossible mean")
def test_draws_near_the_pole_of_the_inverse_link_leave_no_spikes(lab):
    x = np.linspace(0, 0.9, 30)
    data = {"x": x, "y": np.random.default_rng(2).gamma(2, 0.5 / (1.1 - x))}
    fit = lab.new("y ~ x", data, family="gamma", link="inverse", inference="plugin")
    grid = pd.DataFrame({"x": np.linspace(0.5, 1.5, 2000)})
    crossed = (flat(fit.predict_draws(grid)) < 0).mean(axis=0)
    band = fit.predict_interval(grid[crossed < 0.3])
    assert crossed.max() > 0.3
    assert inside(band)
    assert np.abs(np.diff(np.log(band["mean"]))).max() < 0.1


def test_a_few_draws_of_a_modelled_sigma_do_not_decide_the_variance(lab):
    fit, data = lab.fit("scale"), {"x": np.array([2.0, 30.0])}
    intercept, slope = (np.ravel(fit.idata.posterior[f"sigma_{k}"]) for k in ("Intercept", "x"))
    near, far = 2 * (intercept + np.outer(data["x"], slope))
    noise = fit.predict_variance(data)[1] - fit.predict_interval(data)["sd"].to_numpy() ** 2
    assert noise[0] == pytest.approx(np.exp(near).mean())
    assert abs(np.log(noise[1]) - np.median(far)) < 4 * far.std() * np.sqrt(np.pi / 2 / 1000)
