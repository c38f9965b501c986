"""Curves whose smoothness varies along their input."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import gampymc as gm
from tests.acceptance.smooths.recipe import TEST_FUNCTIONS
from tests.acceptance.smooths.stored import MGCV, assert_agrees
from tests.fields import curve

ADAPTIVE, PLAIN = gm.GAM("y ~ s(x, bs='ad')"), gm.GAM("y ~ s(x)")
MCYCLE = pd.read_csv(Path(__file__).parents[2] / "examples" / "data" / "mcycle.csv")


def error(model, data):
    return np.sqrt(np.mean((model.laplace(data).predict(data) - data.truth) ** 2))


@pytest.mark.filterwarnings("ignore:The residuals have unequal variance")
def test_mcycle_agrees_with_mgcv_and_is_surer_before_the_impact(tmp_path):
    gm.GAM("accel ~ s(times, bs='ad')").fit(MCYCLE).save(tmp_path / "fit.nc")
    fit = gm.load(tmp_path / "fit.nc")
    assert_agrees("mcycle", fit.predict_interval(MCYCLE, "link"))
    plain, calm = gm.GAM("accel ~ s(times)").fit(MCYCLE), MCYCLE.query("times < 12")
    own, other = (each.predict_interval(calm, "link")["sd"].mean() for each in (fit, plain))
    assert own < 0.9 * other


@pytest.mark.parametrize("name", TEST_FUNCTIONS)
def test_the_test_functions_are_followed_as_well_as_by_mgcv(name):
    assert error(ADAPTIVE, curve(name, 512, 100)) < 1.05 * MGCV[name]["mean"].item()


def test_a_plain_curve_loses_little():
    sets = [curve("sine", 200, seed, signal=1) for seed in range(100, 120)]
    assert sum(error(ADAPTIVE, each) for each in sets) < 1.08 * sum(error(PLAIN, d) for d in sets)


def test_equal_sds_give_the_plain_curve():
    data, pinned = curve("heavisine", 300), {"s(x)": 30, "sigma": 1}
    found, expected = (
        gm.GAM(f"y ~ s(x, k=200, bs={basis!r})", priors=pinned).laplace(data).predict(data)
        for basis in ("ad", "cr")
    )
    np.testing.assert_allclose(found, expected, atol=0.05)


def test_it_seldom_grows_for_red_noise():
    grown = 0
    for seed in range(100, 110):
        data = curve("sine", 300, seed, signal=1)
        data["y"] = data.truth + lfilter([0.7], [1, -0.7], data.y - data.truth)
        grown += ADAPTIVE.laplace(data).solution.structure.by_label["s(x)"].size > 75
    assert grown <= 1


@pytest.mark.parametrize(("name", "n"), [("blocks", 200), ("doppler", 200), ("bumps", 300)])
def test_few_rows_do_not_smooth_strong_detail_away(name, n):
    assert error(ADAPTIVE, curve(name, n, 100)) < 2  # mgcv's is 2.4 to 4.6


def test_a_wide_bump_is_followed_among_spikes_of_one_row():
    assert error(ADAPTIVE, curve("bumps", 256, 100)) < 5.2  # mgcv's is 5.4, and 5.2 with k=128


def test_a_rough_level_leaves_a_calm_one_smooth():
    calm, rough = curve("line", 300, 100), curve("doppler", 300, 100)
    data = pd.concat([calm.assign(g="calm"), rough.assign(g="rough")])
    laplace = gm.GAM("y ~ s(x, bs='ad', by=g, k=60)").laplace(data)
    assert np.std(laplace.predict(calm.assign(g="calm")) - calm.truth) < 0.2  # as with 12 edf


def test_a_stated_prior_is_taken_as_it_is():
    laplace = gm.GAM("y ~ s(x, bs='ad', m=3)", priors={"s( x )_sd": [1, 2, 3]}).laplace(
        curve("sine", 100)
    )
    assert [laplace.hyperparameters[f"s(x)_sd[{i}]"] for i in range(3)] == pytest.approx([1, 2, 3])


def test_each_level_has_m_sds():
    data = curve("sine", 200, signal=1).assign(g=np.resize(["u", "v"], 200))
    fit = gm.GAM("y ~ s(x, bs='ad', m=3, k=12, by=g)").fit(data, draws=50)
    assert fit.idata.posterior["s(x, by=g)_sd"].shape[-1] == 6


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("s(a, b, bs='ad')", "only a curve"),
        ("te(a, b, bs='ad')", "only for s"),
        ("s(a, g, bs='fs', xt='ad')", "only for s"),
        ("s(a, bs='ad', period=1)", "period= is not supported"),
        ("s(a, bs='ad', shape='convex')", "shape= is not supported"),
        ("s(a, bs='ad', m=0)", "m=0"),
    ],
)
def test_refusals(term, message):
    with pytest.raises(gm.GAMError, match=message):
        gm.GAM(f"y ~ {term}")
